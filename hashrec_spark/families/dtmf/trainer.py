"""Algorithm 1 of DTMF: relaxed iterations on factors, then discrete ones on codes."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any

import numpy as np

from hashrec_spark.arrays import Array, Csr, from_half
from hashrec_spark.core import content
from hashrec_spark.core.item_side import NETWORKS, SOLVER, TABLES, ItemSide, prefixed, within
from hashrec_spark.engine.base import one_thread
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.errors import TrainingError
from hashrec_spark.families.base import CODES, LIKES, Parameters, Step, Trainer
from hashrec_spark.families.data import INTERACTIONS, TRUST, Data
from hashrec_spark.families.dtmf import blending, item_tables, starts
from hashrec_spark.families.dtmf.alternation import Alternation
from hashrec_spark.families.dtmf.finishing import USER_GRAM, finished
from hashrec_spark.families.dtmf.item_side import (
    DETAILS,
    as_details,
    details_of,
)
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.sides import FACTORS, ITEMS, USERS, Packed
from hashrec_spark.families.dtmf.trustees import Choices
from hashrec_spark.kernels.bits import pack
from hashrec_spark.kernels.columns import POPULARITY
from hashrec_spark.kernels.embedding import Embedding, fit_embedding
from hashrec_spark.layout import ITEM
from hashrec_spark.progress import log

SCALE = "scale"
"""`paper`: the values that inner products of -r and r stand for."""
_SAMPLE = 2000  # users, and popular items, that the embedding is fitted on
_OVERSHOOT = 1.5


class DTMFTrainer(Trainer):
    """``packed`` may be shared by trainers with the same objective and ``positive_above``."""

    def __init__(
        self,
        data: Data,
        settings: DTMFSettings,
        start: Parameters | None = None,
        packed: Packed | None = None,
    ) -> None:
        data.require_room(ITEM, settings.bits)
        self.settings = settings
        self.state = Alternation(data, settings, packed or Packed(data, settings))
        self.total = settings.relaxed_iterations + settings.iterations
        self.done, self.last = 0, np.inf
        self.learned: dict[str, Array] = {}
        self.figures: dict[str, Any] = {}
        """The blend's networks and what it measured, once it is learned."""
        self.state.holding_out = self.state.packed.holds_out
        if start and "done" in start.shared:
            self._resume(start)
            return
        self.state.begin(starts.Kept(self.state.rows_in(start, False), starts.noise), False)
        if self.discrete:
            self.state.begin(starts.ones, discrete=True)

    @property
    def discrete(self) -> bool:
        return self.done >= self.settings.relaxed_iterations

    def step(self) -> Step:
        settings, discrete = self.settings, self.discrete
        # The first iteration starts from noise, and the last should land rather than overshoot.
        midway = settings.objective == "ranking" and 0 < self.done < settings.relaxed_iterations - 1
        objective, changed = self.state.sweep(discrete, _OVERSHOOT if midway else 1)
        if not np.isfinite(objective):
            raise TrainingError("Training diverged: the objective is not finite.")
        self.done += 1
        if discrete:
            share = changed / (settings.bits * sum(m.count for m in self.state.moments.values()))
            self.done = self.total if share <= settings.tolerance else self.done
            return Step("discrete", objective, share)
        state, relaxed = self.state, settings.relaxed_iterations
        # The last iterations fold the held-out rows back in.
        end = max(1, relaxed - 1 - (relaxed > 5)) if state.holding_out else relaxed
        if abs(self.last - objective) <= settings.tolerance * abs(objective):
            self.done = end
        self.last = objective
        if state.holding_out and self.done == end:
            self._learn_blend()
            state.holding_out, self.last = False, np.inf
            if self.discrete:
                state.sweep(discrete=False)
        if self.discrete:
            if settings.objective == "ranking":
                state.embedding = self._embedding()
            state.begin(state.signs(), discrete=True)
        return Step("relaxed", objective)

    def parameters(self) -> Parameters:
        state, survey = self.state, self.state.packed.survey
        shared = state.embedding._asdict() if state.embedding else {}
        shared |= self.learned | {DETAILS: as_details(self._details(survey.now))}
        if self.settings.objective == "paper":
            values = state.packed.summaries[INTERACTIONS]
            shared[SCALE] = np.array([values.least, values.greatest])
        if self.done < self.total:
            shared |= {"done": np.array([self.done]), "objective": np.array([self.last])}
            return Parameters(dict(state.arrays), shared | {USER_GRAM: state.user_gram})
        if not self.settings.relaxed_iterations:
            arrays = {k: rows for k, rows in state.arrays.items() if not k[1].endswith(FACTORS)}
            return Parameters(arrays, shared)
        return finished(state, shared, self._details(survey.now), self._attributes)

    def check(self) -> dict[str, Any]:
        items = self.state.moments[ITEMS].first(self.settings.bits)
        balance = items.sums / items.count
        if items.count > self.settings.bits and np.all(np.abs(balance) == 1):
            raise TrainingError(
                "The model collapsed: every item has the same code. Check that the values differ, "
                "or lower model.ridge."
            )
        blend = {"blend": self.figures} if self.figures.get("users") else {}
        return {"bit_balance": np.round(balance, 4).tolist(), **blend}

    def _resume(self, checkpoint: Parameters) -> None:
        shared, state = checkpoint.shared, self.state
        self.done, self.last = int(shared["done"][0]), float(shared["objective"][0])
        if self.discrete:
            state.arrays |= {s.key(False): checkpoint.entities[s.key(False)] for s in state.pairs}
        state.embedding = embedding_of(checkpoint)
        state.user_gram = shared.get(USER_GRAM, state.user_gram)
        self.learned = prefixed(within(shared, NETWORKS), NETWORKS)
        self.figures = details_of(checkpoint).get("blend", {})
        state.holding_out &= not self.learned
        blank = starts.ones if self.discrete else starts.zeros
        state.begin(starts.Kept(state.rows_in(checkpoint, self.discrete), blank), self.discrete)

    @cached_property
    def _attributes(self) -> Csr:
        return content.tf_idf(self.state.data.attributes())

    def _details(self, now: int) -> dict[str, Any]:
        return self.state.packed.survey.details(self.state.data.layout, now) | {
            "blend": self.figures
        }

    def _embedding(self) -> Embedding:
        arrays, settings = self.state.arrays, self.settings
        # Indexes follow the ids' hashes, so the first users are a random sample.
        users = from_half(arrays[USERS.key(False)].slice(0, _SAMPLE))
        popular = np.argsort(-arrays[ITEM, LIKES].whole(), kind="stable")[:_SAMPLE]
        items = from_half(arrays[ITEMS.key(False)].take(popular))
        if not np.abs(items).max() > 1e-6:
            raise TrainingError("The model collapsed: the factors are zero. Lower model.ridge.")
        with one_thread():
            return fit_embedding(users, items, settings.bits, settings.seed)

    def _learn_blend(self) -> None:
        state, packed = self.state, self.state.packed
        data, survey, embedding = state.data, packed.survey, self._embedding()
        tables = item_tables.build(data, survey, self._attributes, survey.holdout)
        factors = state.arrays[ITEMS.key(False)].whole()
        with one_thread():
            codes = pack(embedding(from_half(factors), is_query=False))
            factors, codes = content.with_new_items(tables, embedding, factors, codes)
        arrays = {FACTORS: factors, CODES: codes, "hashes": data.spaces[ITEM].hashes.whole()}
        arrays |= prefixed(state.solver()._asdict(), SOLVER)
        arrays |= embedding._asdict() | prefixed(tables.arrays(), TABLES)
        details = self._details(survey.now_under(survey.holdout))
        choices = None
        if TRUST in packed.summaries:
            popularity = Sharded.of(data.engine, [tables.features[:, POPULARITY].copy()])
            choices = Choices.of(data, packed.visible, popularity)
        users = state.arrays[USERS.key(False)]
        samples = data.blocks.derive(partial(blending.sample, packed.visible, users, choices))
        networks, self.figures = blending.learn(
            data.engine, samples, ItemSide(arrays, details), self.settings.seed
        )
        samples.release()
        log.info("%s", blending.summary(self.figures))
        for name, network in networks.items():
            self.learned |= prefixed(network._asdict(), f"{NETWORKS}{name}.")


def embedding_of(model: Parameters) -> Embedding | None:
    shared = model.shared
    return Embedding(shared["rotation"], shared["levels"]) if "rotation" in shared else None
