"""Lists as a task makes them, and as rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import Array
from hashrec_spark.engine.base import BlockRows, Blocks
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.families.data import Data
from hashrec_spark.layout import key_columns


class Origin(IntEnum):
    model = 0
    partial = 1
    trust = 2
    popular = 3


class Ranked(NamedTuple):
    """The lists of n queries, by index."""

    queries: list[Array]
    """(n,) for each column of a query."""
    targets: Array
    """int32 (n, k), best first. A list that has run out of eligible targets ends in -1."""
    scores: Array
    """float32 (n, k)."""
    origins: Array
    """uint8 (n, k)."""

    @classmethod
    def blank(cls, queries: list[Array], k: int) -> Ranked:
        shape = len(queries[0]), k
        targets, origins = np.full(shape, -1, np.int32), np.zeros(shape, np.uint8)
        return cls(queries, targets, np.zeros(shape, np.float32), origins)

    def put(self, rows: Array, targets: Array, scores: Array, origin: Origin) -> None:
        self.targets[rows], self.scores[rows], self.origins[rows] = targets, scores, origin


@dataclass(frozen=True)
class Scorer:
    """How to make a set of lists. Nothing runs until ``rank`` is mapped over ``blocks``."""

    blocks: Blocks[Any]
    rank: Callable[[Any], Iterable[Ranked]]
    spaces: tuple[str, ...]
    """Of each column of a query, then of the targets."""

    def rows(self, data: Data) -> BlockRows:
        """Rows of ``layout.key_columns`` as text, ``rank``, ``score`` and ``origin``."""
        keys = key_columns(len(self.spaces))
        schema = ", ".join(f"`{key}` string" for key in keys)
        rows = partial(_rows, self.rank, keys, [data.spaces[name].ids for name in self.spaces])
        return BlockRows(self.blocks, rows, f"{schema}, rank int, score float, origin string")


def _rows(
    rank: Callable[[Any], Iterable[Ranked]], keys: tuple[str, ...], ids: list[Sharded], block: Any
) -> Iterator[pa.RecordBatch]:
    for ranked in rank(block):
        rows, places = np.nonzero(ranked.targets >= 0)
        if len(rows):
            indexes = [*(query[rows] for query in ranked.queries), ranked.targets[rows, places]]
            columns = [own.take(at).cast(pa.string()) for own, at in zip(ids, indexes, strict=True)]
            origins = pa.array([origin.name for origin in Origin]).take(
                ranked.origins[rows, places]
            )
            columns += [(places + 1).astype(np.int32), ranked.scores[rows, places], origins]
            yield pa.record_batch(columns, [*keys, "rank", "score", "origin"])
