"""What a task does to one block. One half-step serves users, items and trustees, in both phases."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr, from_half, to_half
from hashrec_spark.core.fold_in import Solver
from hashrec_spark.engine.packing import Block, Span
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.families.data import TRUST
from hashrec_spark.families.dtmf.objectives import Quadratic
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.sides import Side
from hashrec_spark.kernels.bits import noise, unpack
from hashrec_spark.kernels.dcd import descend
from hashrec_spark.kernels.least_squares import solve
from hashrec_spark.kernels.projection import Moments
from hashrec_spark.kernels.terms import term

_SLICE = 4096  # rows at a time, so that their unpacked bits stay in cache


class Result(NamedTuple):
    side: Side
    rows: Array
    moments: Moments
    loss: float = 0
    penalty: float = 0
    """The part of the loss that no other side shares: the ridge and the anchor."""
    changed: int = 0


@dataclass(frozen=True)
class RowReader:
    """Reads one side's stored rows, packed codes or bfloat16 factors, as floats."""

    side: Side
    settings: DTMFSettings
    hashes: Sharded

    def floats(self, rows: Array) -> Array:
        return unpack(rows, self.settings.bits) if rows.dtype == np.uint64 else from_half(rows)

    def noise(self, span: Span, purpose: int) -> Array:
        seed = 4 * self.settings.seed + 2 * purpose + bool(self.side.prefix)
        return noise(self.hashes.slice(span.start, span.stop), seed, self.settings.width)

    def features(self, floats: Array, span: Span) -> Array:
        """What the moments are taken of. A projection needs noise beside the row."""
        if self.settings.objective == "ranking":
            return floats
        return np.concatenate((floats, self.noise(span, 1)), 1, dtype=np.float64)


@dataclass(frozen=True)
class HalfStep:
    """Updates a side's rows against fixed other sides."""

    reader: RowReader
    own: Sharded
    terms: list[tuple[tuple[str, ...], Sharded, Array]]
    """For each relation: its parts, the other side, and the coefficients."""
    quadratic: Quadratic
    chosen: Callable[[Span], Array] | None = None
    """Which rows may change, if not all."""
    links: tuple[float, Sharded] | None = None
    """DTMF-D: the cost of a bit of distance to a row in the trust part, and those rows."""
    embedded: Callable[[Span], Array] | None = None
    """The rows' factors in the space of the codes, where those are the anchor."""
    overshoot: float = 1

    def __call__(self, block: Block) -> Result:
        span, q = block.span, self.quadratic
        rows = self.own.slice(span.start, span.stop).copy()
        parts = [block.part(part) for own, _, _ in self.terms for part in own]
        lengths = np.sum([block.part(part).lengths for part in self.terms[0][0]], axis=0)
        ridges = q.ridge + q.ridge_per_entry * lengths
        anchor = self._anchor(rows, span)
        linear = q.linear if anchor is None else anchor + q.linear.astype(anchor.dtype)
        if q.centre is not None:
            linear = linear + q.ridge * q.centre
        if self.links:
            linear = linear + self.links[0] / 4 * neighbour_sums(self.reader, self.links[1], block)

        if self.chosen is None:
            loss, changed = self._improve(rows, parts, linear, ridges)
        else:
            at = np.flatnonzero(self.chosen(span))
            some, parts = rows[at], [entries.take(at) for entries in parts]
            loss, changed = self._improve(some, parts, _rows_of(linear, at), ridges[at])
            rows[at] = some
        floats = self.reader.floats(rows)
        penalty = float(np.einsum("ij,ij->i", floats, floats) @ ridges)
        if q.centre is not None:
            fixed = q.ridge * len(floats) * float(q.centre @ q.centre)
            loss += fixed
            penalty += fixed - 2 * q.ridge * float(floats.sum(axis=0, dtype=float) @ q.centre)
        if anchor is not None:
            penalty -= 2 * float(np.einsum("ij,ij->i", floats, anchor).sum(dtype=float))
            if self.embedded:  # count only the bits that have left their factors' side
                base = 2 * float(np.abs(anchor).sum(axis=1).sum(dtype=float))
                loss, penalty = loss + base, penalty + base
        moments = Moments.of(self.reader.features(floats, span))
        return Result(self.reader.side, rows, moments, loss, penalty, changed)

    def fold_in(self, solver: Solver, block: Block) -> Result:
        assert self.chosen
        rows, at = self.own.slice(*block.span[1:]).copy(), np.flatnonzero(self.chosen(block.span))
        ((part, *_), items, _), *others = self.terms
        further = [
            term(*other.against(block.part(name).take(at)), coefficients)
            for names, other, coefficients in others
            for name in names
        ]
        rows[at] = solver.factors(*items.against(block.part(part).take(at)), further)
        return Result(self.reader.side, rows, Moments.of(from_half(rows)))

    def _anchor(self, rows: Array, span: Span) -> Array | None:
        weight, projection = float(self.quadratic.anchor_weight), self.quadratic.anchor
        if projection is not None:
            return weight * projection(self.reader.features(self.reader.floats(rows), span))
        return weight * self.embedded(span) if self.embedded else None

    def _improve(
        self, rows: Array, parts: list[Csr], linear: Array, ridges: Array
    ) -> tuple[float, int]:
        settings, gram = self.reader.settings, self.quadratic.gram
        others = [(other, factor) for own, other, factor in self.terms for _ in own]
        terms = [
            term(*other.against(entries), coefficients)
            for entries, (other, coefficients) in zip(parts, others, strict=True)
        ]
        loss, changed = 0.0, 0
        for start in range(0, len(rows), _SLICE):
            at = slice(start, start + _SLICE)
            own = [t._replace(indptr=t.indptr[start : start + _SLICE + 1]) for t in terms]
            pushed = _rows_of(linear, at)
            if rows.dtype == np.uint64:
                part_loss, moved = descend(own, gram, pushed, rows[at], settings.sweeps)
                loss, changed = loss + part_loss, changed + moved
            else:
                factors, steps = from_half(rows[at]), settings.solver_steps
                loss += solve(own, gram, pushed, ridges[at], factors, steps, self.overshoot)
                rows[at] = to_half(factors)
        return loss, changed


def _rows_of(linear: Array, at: Array | slice) -> Array:
    return linear[at] if len(linear) > 1 else linear


def neighbour_sums(reader: RowReader, codes: Sharded, block: Block) -> Array:
    """For each user, the weighted sum of the codes of the users in their trust part."""
    from scipy.sparse import csr_array

    links, table = codes.against(block.part(TRUST))
    shape = block.span.size, len(table)
    return np.asarray(csr_array(links[::-1], shape=shape) @ reader.floats(table))


def link_distance(reader: RowReader, codes: Sharded, linked: Sharded, block: Block) -> float:
    """The Hamming distance over a block's links, each of which both of its ends list."""
    own = reader.floats(codes.slice(block.span.start, block.span.stop))
    agreement = np.vdot(own.astype(np.float64), neighbour_sums(reader, linked, block))
    return float(reader.settings.bits * block.part(TRUST).values.sum(dtype=float) - agreement) / 4
