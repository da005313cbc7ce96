"""Algorithm 1 of DTMF: relaxed iterations on factors, then discrete ones on codes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from hashrec_spark.arrays import Array, from_half
from hashrec_spark.engine.base import one_thread
from hashrec_spark.engine.packing import Block, Span, spans
from hashrec_spark.engine.sharded import ShardBuilder, Sharded
from hashrec_spark.errors import TrainingError
from hashrec_spark.kernels.projection import Moments, rotation
from hashrec_spark.layout import ITEM
from hashrec_spark.models.base import KNOWN, LIKES, Parameters, Step, Trainer
from hashrec_spark.models.data import INTERACTIONS, TRUST, Data
from hashrec_spark.models.dtmf import half_step
from hashrec_spark.models.dtmf.half_step import HalfStep, Maker, Result, Rows
from hashrec_spark.models.dtmf.objectives import Pairs, Paper, Ranking
from hashrec_spark.models.dtmf.settings import DTMFSettings
from hashrec_spark.models.dtmf.sides import ITEMS, TRUSTEES, USERS, Packed, Side

_TURNS = 4  # DTMF-D: linked users that move together could swap codes for ever
_SAMPLE = 2000  # rows of each side that the rotation is fitted on


class DTMFTrainer(Trainer):
    def __init__(
        self,
        data: Data,
        settings: DTMFSettings,
        start: Parameters | None = None,
        packed: Packed | None = None,
    ) -> None:
        self.data, self.settings = data, settings
        self.packed = packed or Packed(data, settings)
        kind = Ranking if settings.objective == "ranking" else Paper
        self.objective = kind(settings, self.packed.summaries)
        trust = TRUST in self.packed.summaries and settings.trust_weight > 0
        self.pairs: dict[Side, Pairs] = {
            USERS: [(INTERACTIONS, ITEMS)],
            ITEMS: [(INTERACTIONS, USERS)],
        }
        if trust and settings.trust_model == "factor":
            self.pairs[USERS].append((TRUST, TRUSTEES))
            self.pairs[TRUSTEES] = [(TRUST, USERS)]
        linked = trust and settings.trust_model == "distance"
        self.neighbours = self.packed.neighbours(data) if linked else None
        self.readers = {s: Rows(s, settings, data.spaces[s.space].hashes) for s in self.pairs}
        self.arrays: dict[tuple[str, str], Sharded] = {(ITEM, LIKES): self.packed.popularity}
        self.moments: dict[Side, Moments] = {}
        self.total = settings.relaxed_iterations + settings.iterations
        self.done, self.last = 0, np.inf
        self._begin(start)

    @property
    def discrete(self) -> bool:
        return self.done >= self.settings.relaxed_iterations

    def step(self) -> Step:
        discrete, tolerance = self.discrete, self.settings.tolerance
        with one_thread():
            objective, changed = self.sweep(discrete)
        if not np.isfinite(objective):
            raise TrainingError("Training diverged: the objective is not finite.")
        self.done += 1
        if discrete:
            share = changed / (self.settings.bits * sum(m.count for m in self.moments.values()))
            self.done = self.total if share <= tolerance else self.done
            return Step("discrete", objective, share)
        if abs(self.last - objective) <= tolerance * abs(objective):
            self.done = self.settings.relaxed_iterations
        self.last = objective
        if self.discrete:
            self._take_signs()
        return Step("relaxed", objective)

    def parameters(self) -> Parameters:
        where = {"done": np.array([self.done]), "objective": np.array([self.last])}
        return Parameters(dict(self.arrays), where if self.done < self.total else {})

    def check(self) -> dict[str, Any]:
        items = self.moments[ITEMS].first(self.settings.bits)
        balance = items.sums / items.count
        if items.count > self.settings.bits and np.all(np.abs(balance) == 1):
            raise TrainingError(
                "The model collapsed: every item has the same code. Check that the values differ, "
                "or lower model.ridge."
            )
        return {"bit_balance": np.round(balance, 4).tolist()}

    def sweep(
        self, discrete: bool, chosen: dict[Side, Callable[[Span], Array]] | None = None
    ) -> tuple[float, int]:
        """Update the users, then the items and trustees. Return the objective and the bits moved.

        The anchors stay those of the sweep's start, as in Algorithm 1.
        """
        steps = partial(self._half_step, discrete=discrete, chosen=chosen or {})
        if discrete and self.neighbours:
            user_terms, changed = self._take_turns(steps(USERS))
        else:
            users = steps(USERS)
            update = partial(_composed, self.packed.reading, users)
            results = self._keep(self.packed.rows.map(update, self._bytes([USERS])), discrete)
            changed = sum(result.changed for result in results)
            lengths = np.trace(self.moments[USERS].first(len(users.quadratic.gram)).gram)
            user_terms = sum(r.anchored for r in results) + users.quadratic.ridge * lengths

        others = {side.space: steps(side) for side in self.pairs if side != USERS}
        size = self._bytes([side for side in self.pairs if side != USERS])
        found = self.packed.columns.map(partial(_by_space, others), size)
        results = self._keep((result for result in found if result), discrete)
        constant = sum(
            self.objective.constant(
                part, self.moments[USERS].count * self.moments[s].count, discrete
            )
            for part, s in self.pairs[USERS]
        )
        objective = user_terms + sum(result.loss for result in results) + constant
        return float(objective), changed + sum(result.changed for result in results)

    def make(self, make: Maker, discrete: bool) -> None:
        """Replace every side's codes or factors by what ``make`` gives."""
        work = [
            (side, span) for side in self.pairs for span in spans([self.data.spaces[side.space]])
        ]
        blocks = self.data.engine.spread(work)
        results = blocks.map(partial(half_step.made, self.readers, make), self._bytes(self.pairs))
        self._keep(results, discrete)
        blocks.release()

    def _begin(self, start: Parameters | None) -> None:
        stored = start.entities if start else {}
        if start and "done" in start.shared:
            self.done, self.last = int(start.shared["done"][0]), float(start.shared["objective"][0])
            self.arrays |= {side.key(False): stored[side.key(False)] for side in self.pairs}
            current = {side: stored[side.key(self.discrete)] for side in self.pairs}
            self.make(partial(half_step.as_stored, current), self.discrete)
            return
        earlier = {
            side: (factors, stored[side.space, KNOWN])
            for side in self.pairs
            if (factors := stored.get(side.key(False)))
            and factors.blank.shape[1] == self.settings.width
        }
        self.make(partial(half_step.first_factors, earlier), discrete=False)
        if self.discrete:
            self._take_signs()

    def _take_signs(self) -> None:
        factors = {side: self.arrays[side.key(False)] for side in self.pairs}
        turn = None
        if self.settings.objective == "ranking":
            # Indexes follow the ids' hashes, so the first rows are a random sample.
            sample = from_half(np.vstack([factors[s].slice(0, _SAMPLE) for s in (USERS, ITEMS)]))
            with one_thread():
                turn = rotation(sample, self.settings.bits, self.settings.seed)
        self.make(partial(half_step.first_codes, factors, turn), discrete=True)

    def _half_step(
        self, side: Side, discrete: bool, chosen: dict[Side, Callable[[Span], Array]]
    ) -> HalfStep:
        terms = [
            (part, self.arrays[other.key(discrete)], self.objective.shape(part, discrete))
            for part, other in self.pairs[side]
        ]
        quadratic = self.objective.quadratic(side, self.pairs[side], self.moments, discrete)
        own = self.arrays[side.key(discrete)]
        return HalfStep(self.readers[side], own, terms, quadratic, chosen.get(side))

    def _take_turns(self, step: HalfStep) -> tuple[float, int]:
        """DTMF-D's update of the users. Return their terms of the objective, and the bits moved."""
        assert self.neighbours is not None
        weight, changed = self.objective.link_weight, 0
        for turn in range(_TURNS):
            chosen = partial(_in_turn, step.reader.hashes, turn, step.chosen)
            step_now = self._half_step(USERS, True, {USERS: chosen})
            update = HalfStep(**{**vars(step_now), "link_weight": weight})
            results = self._keep(self.neighbours.map(update, self._bytes([USERS])), True)
            changed += sum(result.changed for result in results)
        distance = partial(half_step.link_distance, step.reader, self.arrays[USERS.key(True)])
        links = weight * sum(self.neighbours.map(distance))
        return links + sum(result.anchored for result in results), changed

    def _keep(self, results: Iterable[Result], discrete: bool) -> list[Result]:
        """Make the results' rows and moments current, and return their figures."""
        builders: dict[Side, ShardBuilder] = {}
        moments: dict[Side, Moments] = {}
        figures = []
        for result in results:
            side = result.side
            builders.setdefault(side, ShardBuilder(self.data.engine)).add(result.rows)
            moments[side] = moments[side] + result.moments if side in moments else result.moments
            figures.append(result._replace(rows=np.empty(0)))
        for side, builder in builders.items():
            if old := self.arrays.get(side.key(discrete)):
                old.release()
            self.arrays[side.key(discrete)] = builder.finish()
        self.moments |= moments
        return figures

    def _bytes(self, sides: Iterable[Side]) -> int:
        return 2 * self.settings.width * sum(len(self.data.spaces[side.space]) for side in sides)


def _composed(reading: Callable[[Block], Block], step: HalfStep, block: Block) -> Result:
    return step(reading(block))


def _by_space(steps: dict[str, HalfStep], block: Block) -> Result | None:
    return steps[block.span.space](block) if block.span.space in steps else None


def _in_turn(
    hashes: Sharded, turn: int, among: Callable[[Span], Array] | None, span: Span
) -> Array:
    own = hashes.slice(span.start, span.stop) % _TURNS == turn
    return np.asarray(own if among is None else own & among(span))
