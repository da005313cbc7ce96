"""Learn the blend while the factors still lack the held-out rows, and judge it on other users."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core import learning, reasons
from hashrec_spark.core.holdout import uniform
from hashrec_spark.core.item_side import ItemSide
from hashrec_spark.core.item_tables import POPULARITY
from hashrec_spark.core.learning import Examples
from hashrec_spark.core.signals import Catalogue, Pooled, Signals, Users
from hashrec_spark.engine.base import Blocks, Engine, Shared, one_thread
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.families.data import traits_of
from hashrec_spark.families.dtmf.item_tables import Visible
from hashrec_spark.families.dtmf.trustees import Choices
from hashrec_spark.kernels.features import TASTES, Network, logits
from hashrec_spark.kernels.ranking import first_allowed

P: dict[str, Any] = dict(  # noqa: C408
    depth=200, judged=0.15, usable=np.ones(120, bool)
)
_FEWEST_USERS = 100
_K = 10


class Sample(NamedTuple):
    """The users of one block who are examples."""

    users: Users
    hashes: Array
    seen: Csr
    chosen: Csr
    """What they went on to like, with its gain."""

    def take(self, rows: Array) -> Sample:
        parts = (self.seen.take(rows), self.chosen.take(rows))
        return Sample(self.users.take(rows), self.hashes[rows], *parts)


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
    trial = _Trial(engine.share(side), seed)
    found = list(samples.map(trial.examples))
    repeating = sum(repeats for repeats, _ in found) >= _FEWEST_USERS
    networks, taught = {}, 0
    for number, name in enumerate(("unseen", "repeats")[: 1 + repeating]):
        parts = [part for _, own in found for part in own[number]]
        if (users := sum(len(part.gains) for part in parts)) >= _FEWEST_USERS:
            examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
            with one_thread():
                networks[name] = learning.learned_network(examples, seed, P["usable"])
            taught = taught or users
    network = networks.setdefault("unseen", learning.fixed_network())
    judged = [part for own in samples.map(partial(trial.judge, network)) for part in own]
    trial.side.release()
    return networks, _figures(judged, taught)


@dataclass(frozen=True)
class _Trial:
    side: Shared[ItemSide]
    seed: int

    @cached_property
    def _prepared(self) -> tuple[Signals, Catalogue, Array]:
        signals = self.side.load().signals
        popularity = signals.tables.features[:, POPULARITY]
        order = np.argsort(-popularity, kind="stable").astype(np.int32)
        return signals, signals.catalogue(order), order

    def __getstate__(self) -> dict[str, Any]:
        return {"side": self.side, "seed": self.seed}

    def examples(self, sample: Sample) -> tuple[int, list[list[Examples]]]:
        """How many users repeat an item, and the examples without and with what they have seen."""
        sample, hashes = self._part(sample, judged=False), self._prepared[0].hashes
        repeats = np.unique(sample.chosen.rows[_among(sample.chosen, sample.seen)])
        found: list[list[Examples]] = [[], []]
        for own, excluded in zip(found, (sample.seen, Csr.empty(len(sample.hashes))), strict=True):
            for pooled, gains in self._pooled(sample, excluded):
                draws = uniform(
                    sample.hashes[pooled.rows, None] ^ hashes[pooled.items], self.seed + 2
                )
                own.append(learning.thinned(pooled.features, pooled.items, gains, draws))
            if not len(repeats):
                break
        return len(repeats), found

    def judge(self, network: Network, sample: Sample) -> list[tuple[Array, Array]]:
        """Each user's NDCG by the blend, popularity and the factors; and what each signal adds."""
        sample = self._part(sample, judged=True)
        sample = sample._replace(chosen=sample.chosen.where(~_among(sample.chosen, sample.seen)))
        sample, found = sample.take(np.flatnonzero(sample.chosen.lengths)), []
        popular = _gains(sample.chosen, first_allowed(self._prepared[2], sample.seen, _K))
        discounts = 1 / np.log2(np.arange(_K) + 2)
        ideal = np.cumsum(discounts)[np.minimum(sample.chosen.lengths, _K) - 1]
        for pooled, gains in self._pooled(sample, sample.seen):
            factors = np.where(pooled.items < 0, -np.inf, pooled.features[:, :, TASTES])
            best = [
                np.argsort(-scores, axis=1, kind="stable")[:, :_K]
                for scores in (logits(pooled.features, pooled.items, network), factors)
            ]
            blend, alone = (np.take_along_axis(gains, places, 1) for places in best)
            hits = np.stack((blend, popular[pooled.rows], alone)) > 0
            added = np.maximum(reasons.added(pooled, best[0], network), 0).sum(axis=(1, 2))
            found.append((hits @ discounts / ideal[pooled.rows], added))
        return found

    def _part(self, sample: Sample, judged: bool) -> Sample:
        draws = uniform(sample.hashes, self.seed + 1)
        return sample.take(np.flatnonzero((draws < P["judged"]) == judged))

    def _pooled(self, sample: Sample, excluded: Csr) -> Iterator[tuple[Pooled, Array]]:
        signals, catalogue, _ = self._prepared
        for pooled in signals.pooled(catalogue, sample.users, excluded, P["depth"]):
            rows = np.arange(len(sample.hashes))[pooled.rows]
            yield pooled, _gains(sample.chosen.take(rows), pooled.items)


def _keys(entries: Csr) -> Array:
    return np.asarray(entries.rows.astype(np.int64) << 32 | entries.columns)


def _among(entries: Csr, others: Csr) -> Array:
    return np.isin(_keys(entries), _keys(others))


def _gains(chosen: Csr, items: Array) -> Array:
    """The value that each row of ``chosen``, which is sorted, has for each of its items, or 0."""
    keys, wanted = np.append(_keys(chosen), 2**62), np.arange(len(items))[:, None] << 32 | items
    places = np.searchsorted(keys, wanted)
    return np.where(keys[places] == wanted, np.append(chosen.values, 0)[places], 0)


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
