"""Where a phase's first rows come from. Each function runs in a task, for one span of one side."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hashrec_spark.arrays import Array, from_half, to_half
from hashrec_spark.engine.packing import Span
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.families.dtmf.half_step import Result, RowReader
from hashrec_spark.families.dtmf.sides import USERS, Side
from hashrec_spark.kernels.bits import pack
from hashrec_spark.kernels.embedding import Embedding
from hashrec_spark.kernels.projection import Moments

Start = Callable[[RowReader, Span], Array]


def run(readers: list[RowReader], start: Start, span: Span) -> list[Result]:
    """For each side of the span's space."""
    found = [(reader, start(reader, span)) for reader in readers if reader.side.space == span.space]
    return [
        Result(reader.side, rows, Moments.of(reader.features(reader.floats(rows), span)))
        for reader, rows in found
    ]


@dataclass(frozen=True)
class Kept:
    """The rows of an earlier model, and those of another start for entities that it lacks."""

    earlier: dict[Side, tuple[Sharded, Sharded]]
    """Rows, and whether each is known."""
    otherwise: Start

    def __call__(self, reader: RowReader, span: Span) -> Array:
        rows = self.otherwise(reader, span)
        if reader.side in self.earlier:
            stored, known = (a.slice(span.start, span.stop) for a in self.earlier[reader.side])
            rows[known] = stored[known]
        return rows


def noise(reader: RowReader, span: Span) -> Array:
    return to_half(0.1 * reader.noise(span, 0))


def zeros(reader: RowReader, span: Span) -> Array:
    return np.zeros((span.size, reader.settings.width), np.uint16)


def ones(reader: RowReader, span: Span) -> Array:
    return pack(np.ones((span.size, reader.settings.bits), np.int8))


@dataclass(frozen=True)
class Signs:
    """Codes from factors, through the embedding where the objective has one."""

    factors: dict[Side, Sharded]
    embedding: Embedding | None

    def floats(self, side: Side, span: Span) -> Array:
        rows = from_half(self.factors[side].slice(span.start, span.stop))
        return self.embedding(rows, is_query=side == USERS) if self.embedding else rows

    def __call__(self, reader: RowReader, span: Span) -> Array:
        return pack(self.floats(reader.side, span))
