"""What a family gives the batch driver, and the plug that any model with codes can use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.core.candidates import Queries, Scorer
from hashrec_spark.core.item_side import blends
from hashrec_spark.core.nearest import Nearest, Vectors, first_bits
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.families.base import CODES, LIKES, Parameters
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.layout import ITEM


class Plug(Protocol):
    """Made on the driver and sent to the tasks, so it holds large arrays only as shared values."""

    @property
    def numbers_a_query(self) -> int:
        """Roughly how much memory a query takes beside its candidates. It sets the batch size."""
        ...

    def scorer(self) -> Scorer[Any]:
        """Called once in each task."""
        ...

    def queries(self, block: Block, keys: Array) -> Queries:
        """``keys`` is int32 (sources, n): indexes, of which the first row lies in the block."""
        ...


@dataclass(frozen=True)
class NearestPlug:
    """For each entity of one space, the nearest of another. Within one space, the most alike."""

    model: Parameters
    asking: str
    listed: str
    bits: int
    rerank: bool
    part: tuple[int, int] | None = None
    """If set, only this range of entities is listed, and they are numbered from 0."""
    numbers_a_query: int = 0

    def scorer(self) -> Nearest:
        start, stop = self.part or (0, len(self.model.entities[self.listed, CODES]))
        codes, likes = (
            self.model.entities[self.listed, name].slice(start, stop) for name in (CODES, LIKES)
        )
        factors = self._factors(self.listed)
        return Nearest(
            first_bits(codes, self.bits),
            self.bits,
            likes,
            _Shifted(factors, start) if factors and start else factors,
            cosine=self.asking == self.listed,
        )

    def queries(self, block: Block | None, keys: Array) -> Vectors:
        codes, likes = (self.model.entities[self.asking, n].take(keys[0]) for n in (CODES, LIKES))
        stored = self._factors(self.asking)
        factors = stored.take(keys[0]) if stored else None
        known = likes > 0
        if factors is not None and self.asking == ITEM and blends(self.model.shared):
            known |= factors.any(axis=1)  # a new item has factors from its attributes
        return Vectors(first_bits(codes, self.bits), factors, known)

    def _factors(self, space: str) -> Sharded | None:
        return self.model.entities.get((space, FACTORS)) if self.rerank else None


@dataclass(frozen=True)
class _Shifted:
    rows: Sharded
    start: int

    def gather(self, rows: Array) -> tuple[Array, Array]:
        return self.rows.gather(rows + np.int32(self.start))


def alike(model: Parameters, space: str, bits: int, rerank: bool) -> NearestPlug:
    # Alike means at a small angle, so the last bits, which tell of length, are left out.
    return NearestPlug(model, space, space, bits - len(model.shared.get("levels", ())), rerank)
