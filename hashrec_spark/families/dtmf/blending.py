"""Learn the blend while the factors still lack the held-out rows, and judge it on other users."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core import learning, reasons
from hashrec_spark.core.examples import Sample, Trial
from hashrec_spark.core.item_side import ItemSide
from hashrec_spark.core.learning import Examples
from hashrec_spark.core.signals import Users
from hashrec_spark.engine.base import Blocks, Engine, Shared, one_thread
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.families.data import traits_of
from hashrec_spark.families.dtmf.item_tables import Visible
from hashrec_spark.families.dtmf.trustees import Choices
from hashrec_spark.kernels.features import Network

_FEWEST_USERS = 100


def sample(visible: Visible, factors: Sharded, choices: Choices | None, block: Block) -> Sample:
    (history, held, examples), reading = visible.split(block), visible.reading
    rows = np.flatnonzero(examples)
    indexes, held = rows + block.span.start, held[history.entries.places_of(rows)[1]]
    before, after = (history.take(rows).where(own) for own in (~held, held))
    voters = choices.voters(block, rows) if choices else (Csr.empty(len(rows)), Csr.empty(0))
    users = Users(before, factors.take(indexes), traits_of(block).take(rows), *voters)
    chosen = reading.preferences(reading.merged(after), None)
    gains = np.ones_like(chosen.values) if reading.counts else chosen.values / reading.mean
    chosen = chosen._replace(values=np.minimum(gains, 4))
    return Sample(users, visible.user_hashes.take(indexes), reading.merged(before), chosen)


def learn(
    engine: Engine, samples: Blocks[Sample], side: ItemSide, seed: int
) -> tuple[dict[str, Network], dict[str, Any]]:
    """A network for items that are new to a user and, if users repeat, one for all; and figures."""
    shared = engine.share(Trial(side, seed))
    found, networks, taught = list(samples.map(partial(_examples, shared))), {}, 0
    for name in ("unseen", "repeats"):
        parts = [part for _, own in found for part in own.get(name, ())]
        users = sum(len(part.gains) for part in parts)
        if min(users, sum(n for n, _ in found) if name == "repeats" else users) >= _FEWEST_USERS:
            examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
            with one_thread():
                networks[name] = learning.learned_network(examples, seed)
            taught = taught or users
    network = networks.setdefault("unseen", learning.fixed_network())
    judged = samples.map(lambda sample: shared.load().judge(network, sample))
    figures = _figures([part for own in judged for part in own], taught)
    shared.release()
    return networks, figures


def _examples(trial: Shared[Trial], sample: Sample) -> tuple[int, dict[str, list[Examples]]]:
    """How many users repeat an item, and the examples of each network."""
    found = {"unseen": trial.load().examples(sample, repeats=False)}
    if repeating := len(np.unique(sample.chosen.rows[sample.repeats])):
        found["repeats"] = trial.load().examples(sample, repeats=True)
    return repeating, found


def _figures(parts: list[tuple[Array, Array]], taught: int) -> dict[str, Any]:
    if not parts:
        return {"learned_from": taught, "users": 0}
    scores = np.concatenate([own for own, _ in parts], axis=1)
    added = np.sum([own for _, own in parts], axis=0)
    shares = zip(reasons.SIGNALS, added / max(added.sum(), 1e-9), strict=True)
    root = np.sqrt(scores.shape[1])
    return {
        "learned_from": taught,
        "users": scores.shape[1],
        **dict(zip(("ndcg", "popularity", "factors"), scores.mean(axis=1).tolist(), strict=True)),
        "error": float(scores[0].std() / root),
        "error_against_popularity": float((scores[0] - scores[1]).std() / root),
        "shares": {
            name: round(float(s), 3)
            for name, s in sorted(shares, key=lambda p: -p[1])
            if s >= 0.0005
        },
    }


def summary(figures: dict[str, Any]) -> str:
    taught = figures["learned_from"]
    text = (
        f"learned from {taught:,} held-out examples" if taught else "fixed weights (too few rows)"
    )
    if figures["users"]:
        shares = ", ".join(f"{name} {s:.0%}" for name, s in figures["shares"].items() if s >= 0.005)
        text += (
            f". Shares: {shares}. NDCG@10 on {figures['users']:,} other users: "
            f"{figures['ndcg']:.4f}, against {figures['popularity']:.4f} for popularity and "
            f"{figures['factors']:.4f} for the factors alone"
        )
    return f"blend: {text}"
