"""DTMF's matrices during training, and the sweep that updates each against the others."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from hashrec_spark.arrays import Array, from_half
from hashrec_spark.core.fold_in import Solver
from hashrec_spark.engine.base import Blocks, one_thread
from hashrec_spark.engine.packing import Block, Span, spans
from hashrec_spark.engine.routes import Made, Routes
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.families.base import KNOWN, Parameters
from hashrec_spark.families.data import INTERACTIONS, TRUST, Data
from hashrec_spark.families.dtmf import starts
from hashrec_spark.families.dtmf.half_step import HalfStep, Result, RowReader, link_distance
from hashrec_spark.families.dtmf.objectives import Pairs, Paper, Ranking
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.sides import (
    AFTER,
    BEFORE,
    ITEMS,
    TRUSTEES,
    USERS,
    Packed,
    Relation,
    Side,
)
from hashrec_spark.kernels.embedding import Embedding
from hashrec_spark.kernels.projection import Moments
from hashrec_spark.layout import USER

Chooser = Callable[[Span], Array]
_TURNS = 4  # DTMF-D: linked users that move together could swap codes for ever


class Alternation:
    def __init__(self, data: Data, settings: DTMFSettings, packed: Packed) -> None:
        self.data, self.settings, self.packed = data, settings, packed
        kind = Ranking if settings.objective == "ranking" else Paper
        self.objective = kind(settings, packed.summaries)
        self.relations = [Relation(INTERACTIONS, USERS, ITEMS, (INTERACTIONS, AFTER))]
        self.neighbours = None
        if TRUST in packed.summaries and settings.trust_weight > 0:
            if settings.trust_model == "factor":
                self.relations.append(Relation(TRUST, USERS, TRUSTEES, (TRUST,)))
            else:
                self.neighbours = packed.neighbours(data)
        self.pairs: dict[Side, Pairs] = {}
        for name, rows, columns, _ in self.relations:
            self.pairs.setdefault(rows, []).append((name, columns))
            self.pairs.setdefault(columns, []).append((name, rows))
        self.holding_out = False
        """Whether the sweeps go without the held-out rows."""
        self.readers = {s: RowReader(s, settings, data.spaces[s.space].hashes) for s in self.pairs}
        self.arrays = dict(packed.arrays)
        self.moments: dict[Side, Moments] = {}
        self.user_gram = np.empty(0)
        """Of the users' latest factors."""
        self.embedding: Embedding | None = None
        self.chosen: dict[Side, Chooser] = {}
        """Which rows of a side may change, if not all."""

    def rows_in(
        self, model: Parameters | None, discrete: bool
    ) -> dict[Side, tuple[Sharded, Sharded]]:
        """What ``starts.Kept`` can use of a loaded model."""
        stored = model.entities if model else {}
        width = -(-self.settings.bits // 64) if discrete else self.settings.width
        return {
            side: (rows, stored[side.space, KNOWN])
            for side in self.pairs
            if (rows := stored.get(side.key(discrete))) and rows.blank.shape[1] == width
        }

    def signs(self) -> starts.Signs:
        return starts.Signs({s: self.arrays[s.key(False)] for s in self.pairs}, self.embedding)

    def begin(self, start: starts.Start, discrete: bool) -> None:
        """Set every side's codes, or factors, to what ``start`` gives."""
        spaces = [self.data.spaces[name] for name in dict.fromkeys(s.space for s in self.pairs)]
        run = partial(starts.run, list(self.readers.values()), start)
        for own in [[space] for space in spaces] if self.data.spaces[USER].apart else [spaces]:
            self._keep(self.data.engine.spread(spans(own)), run, discrete)

    def sweep(self, discrete: bool, overshoot: float = 1) -> tuple[float, int]:
        """Update the users, then the items and trustees. Return the objective and the bits moved.

        The anchors stay those of the sweep's start, as in Algorithm 1.
        """
        if discrete and self.neighbours:
            penalty, changed = self._take_turns()
        else:
            update = self._step(USERS, discrete, overshoot)
            results = self._keep(self.packed.rows, partial(_by_space, {USER: update}), discrete)
            penalty, changed = sum(r.penalty for r in results), sum(r.changed for r in results)

        results = []
        for blocks, routes in self.packed.columns:
            spaces = {span.space for span in blocks.labels if isinstance(span, Span)}
            others = [side for side in self.pairs if side != USERS and side.space in spaces]
            if steps := {s.space: self._step(s, discrete, overshoot, routes) for s in others}:
                results += self._keep(blocks, partial(_by_space, steps), discrete)
        users = self.moments[USERS].count
        constant = sum(
            self.objective.constant(part, users * self.moments[other].count, discrete)
            for part, other in self.pairs[USERS]
        )
        objective = penalty + sum(result.loss for result in results) + constant
        return float(objective), changed + sum(result.changed for result in results)

    def solver(self) -> Solver:
        """The users' loss against the other sides' factors."""
        moments = {}
        with one_thread():
            for _, other in self.pairs[USERS]:
                each = self.data.over(other.space, partial(_moments, self.arrays[other.key(False)]))
                moments[other] = reduce(add, each)
            q = self.objective.quadratic(USERS, self.pairs[USERS], moments, discrete=False)
        coefficients = self.objective.coefficients(INTERACTIONS, discrete=False)
        return Solver(q.gram, q.linear, coefficients, np.array([q.ridge, q.ridge_per_entry]))

    def fold_in_users(self) -> None:
        """Solve the chosen users' factors afresh, exactly as serving does."""
        step = self._step(USERS, discrete=False)
        solve = partial(step.fold_in, self.solver())
        self._keep(self.packed.rows, partial(_by_space, {USER: solve}), discrete=False)

    def _step(
        self, side: Side, discrete: bool, overshoot: float = 1, routes: Routes | None = None
    ) -> HalfStep:
        """``routes`` are those of the side's blocks, if these are not the users' own."""

        def rows_of(other: Side) -> Sharded:
            rows = self.arrays[other.key(discrete)]
            return (routes or self.data.trustees).bring(rows) if rows.apart else rows

        parts = {
            name: tuple(BEFORE if self.holding_out and part == AFTER else part for part in own)
            for name, _, _, own in self.relations
        }
        terms = [
            (parts[name], rows_of(other), self.objective.coefficients(name, discrete))
            for name, other in self.pairs[side]
        ]
        with one_thread():
            quadratic = self.objective.quadratic(side, self.pairs[side], self.moments, discrete)
        embedded = None
        if discrete and self.embedding:
            own = starts.Signs({side: self.arrays[side.key(False)]}, self.embedding)
            embedded = partial(own.floats, side)
        rows, chosen = self.arrays[side.key(discrete)], self.chosen.get(side)
        return HalfStep(
            self.readers[side], rows, terms, quadratic, chosen, None, embedded, overshoot
        )

    def _take_turns(self) -> tuple[float, int]:
        """DTMF-D's update of the users. Return their terms of the objective, and the bits moved."""
        assert self.neighbours is not None
        reader, weight, changed = self.readers[USERS], self.objective.link_weight, 0
        blocks, routes = self.neighbours
        for turn in range(_TURNS):
            chosen = partial(_in_turn, reader.hashes, turn, self.chosen.get(USERS))
            links = weight, routes.bring(self.arrays[USERS.key(True)])
            update = replace(self._step(USERS, True), chosen=chosen, links=links)
            results = self._keep(blocks, partial(_by_space, {USER: update}), True)
            changed += sum(result.changed for result in results)
        codes = self.arrays[USERS.key(True)]
        distances = blocks.map(partial(link_distance, reader, codes, routes.bring(codes)))
        return weight * sum(distances) + sum(result.penalty for result in results), changed

    def _keep(
        self, blocks: Blocks[Any], function: Callable[[Any], list[Result]], discrete: bool
    ) -> list[Result]:
        """Make the rows and moments of the blocks' results current, and return their figures."""
        made = partial(_made, function, discrete)
        figures, arrays = self.data.arrays(blocks, made, 2 * self.settings.width)
        for key in arrays.keys() & self.arrays.keys():
            self.arrays[key].release()
        self.arrays |= arrays
        results = [result for own in figures for result in own]
        for side in dict.fromkeys(result.side for result in results):
            self.moments[side] = reduce(add, (r.moments for r in results if r.side == side))
            if side == USERS and not discrete:
                self.user_gram = self.moments[side].gram
        return results


def _made(function: Callable[[Any], list[Result]], discrete: bool, block: Block | Span) -> Made:
    results = function(block)
    figures = [result._replace(rows=np.empty(0)) for result in results]
    span = block if isinstance(block, Span) else block.span
    return span, figures, {result.side.key(discrete): result.rows for result in results}


def _by_space(steps: Mapping[str, Callable[[Block], Result]], block: Block) -> list[Result]:
    return [steps[block.span.space](block)] if block.span.space in steps else []


def _moments(factors: Sharded, span: Span) -> Moments:
    return Moments.of(from_half(factors.slice(span.start, span.stop)))


def _in_turn(hashes: Sharded, turn: int, among: Chooser | None, span: Span) -> Array:
    own = hashes.slice(span.start, span.stop) % _TURNS == turn
    return np.asarray(own if among is None else own & among(span))
