"""Algorithm 1 of DTMF: relaxed iterations on factors, then discrete ones on codes."""

from __future__ import annotations

from typing import Any

import numpy as np

from hashrec_spark.arrays import from_half
from hashrec_spark.engine.base import one_thread
from hashrec_spark.errors import TrainingError
from hashrec_spark.families.base import LIKES, Parameters, Step, Trainer
from hashrec_spark.families.data import INTERACTIONS, Data
from hashrec_spark.families.dtmf import starts
from hashrec_spark.families.dtmf.alternation import Alternation
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.sides import FACTORS, ITEMS, USERS, Packed
from hashrec_spark.kernels.embedding import Embedding, fit_embedding
from hashrec_spark.layout import ITEM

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
        if start and "done" in start.shared:
            self._resume(start)
            return
        self.state.begin(starts.Kept(self.state.rows_in(start, False), starts.noise), False)
        data.require_fit(self.state.arrays.values())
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
        if abs(self.last - objective) <= settings.tolerance * abs(objective):
            self.done = settings.relaxed_iterations
        self.last = objective
        if self.discrete:
            self._take_signs()
        return Step("relaxed", objective)

    def parameters(self) -> Parameters:
        shared = self.state.embedding._asdict() if self.state.embedding else {}
        if self.settings.objective == "paper":
            values = self.state.packed.summaries[INTERACTIONS]
            shared[SCALE] = np.array([values.least, values.greatest])
        if self.done < self.total:
            shared |= {"done": np.array([self.done]), "objective": np.array([self.last])}
        arrays = self.state.arrays
        if not self.settings.relaxed_iterations and self.done == self.total:
            arrays = {key: rows for key, rows in arrays.items() if not key[1].endswith(FACTORS)}
        return Parameters(dict(arrays), shared)

    def check(self) -> dict[str, Any]:
        items = self.state.moments[ITEMS].first(self.settings.bits)
        balance = items.sums / items.count
        if items.count > self.settings.bits and np.all(np.abs(balance) == 1):
            raise TrainingError(
                "The model collapsed: every item has the same code. Check that the values differ, "
                "or lower model.ridge."
            )
        return {"bit_balance": np.round(balance, 4).tolist()}

    def _resume(self, checkpoint: Parameters) -> None:
        shared, state = checkpoint.shared, self.state
        self.done, self.last = int(shared["done"][0]), float(shared["objective"][0])
        if self.discrete:
            state.arrays |= {s.key(False): checkpoint.entities[s.key(False)] for s in state.pairs}
        state.embedding = embedding_of(checkpoint)
        blank = starts.ones if self.discrete else starts.zeros
        state.begin(starts.Kept(state.rows_in(checkpoint, self.discrete), blank), self.discrete)

    def _take_signs(self) -> None:
        state, settings = self.state, self.settings
        if settings.objective == "ranking":
            # Indexes follow the ids' hashes, so the first users are a random sample.
            users = from_half(state.arrays[USERS.key(False)].slice(0, _SAMPLE))
            popular = np.argsort(-state.arrays[ITEM, LIKES].whole(), kind="stable")[:_SAMPLE]
            items = from_half(state.arrays[ITEMS.key(False)].take(popular))
            if not np.abs(items).max() > 1e-6:
                raise TrainingError("The model collapsed: the factors are zero. Lower model.ridge.")
            with one_thread():
                state.embedding = fit_embedding(users, items, settings.bits, settings.seed)
        state.begin(state.signs(), discrete=True)


def embedding_of(model: Parameters) -> Embedding | None:
    shared = model.shared
    return Embedding(shared["rotation"], shared["levels"]) if "rotation" in shared else None
