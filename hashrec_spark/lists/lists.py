"""Lists as a task makes them, and as rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import Array
from hashrec_spark.core.candidates import Origin, Reasons
from hashrec_spark.engine.base import BlockRows, Blocks
from hashrec_spark.engine.packing import divided
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.families.data import Data
from hashrec_spark.layout import LIST_COLUMNS, key_columns

REASON, BECAUSE = "reason", "because"


class Ranked(NamedTuple):
    """The ranker's ``Lists`` for n queries, with the queries. Everything is an index."""

    queries: list[Array]
    """(n,) for each column of a query."""
    targets: Array
    """int32 (n, k), best first. A list that has run out of eligible targets ends in -1."""
    scores: Array
    """float32 (n, k)."""
    origins: Array
    """uint8 (n, k)."""
    reasons: Reasons | None = None

    @classmethod
    def blank(cls, queries: list[Array], k: int) -> Ranked:
        shape = len(queries[0]), k
        targets, origins = np.full(shape, -1, np.int32), np.zeros(shape, np.uint8)
        return cls(queries, targets, np.zeros(shape, np.float32), origins)


@dataclass(frozen=True)
class Lister:
    """How to make a set of lists. Nothing runs until ``rank`` is mapped over ``blocks``."""

    blocks: Blocks[Any]
    rank: Callable[[Any], Iterable[Ranked]]
    spaces: tuple[str, ...]
    """Of each column of a query, then of the targets."""
    explains: bool = False

    def rows(self, data: Data) -> BlockRows:
        """``layout.key_columns`` as text, ``rank``, ``score``, ``origin``, and any explanation."""
        keys = key_columns(len(self.spaces))
        why = (REASON, BECAUSE) if self.explains else ()
        names = [*keys, *LIST_COLUMNS, *why]
        types = {"rank": "int", "score": "float"}
        schema = ", ".join(f"`{name}` {types.get(name, 'string')}" for name in names)
        ids = [data.spaces[name].ids for name in self.spaces]
        ids[-1] = ids[-1].everywhere(data.engine)  # users may be what is listed
        return BlockRows(divided(self.blocks), partial(_rows, self.rank, names, ids), schema)


def _rows(
    rank: Callable[[Any], Iterable[Ranked]], names: list[str], ids: list[Sharded], block: Any
) -> Iterator[pa.RecordBatch]:
    origins = pa.array([origin.name for origin in Origin])
    for ranked in rank(block):
        at = rows, places = np.nonzero(ranked.targets >= 0)
        if not len(rows):
            continue
        indexes = [*(query[rows] for query in ranked.queries), ranked.targets[at]]
        columns = [own.take(i).cast(pa.string()) for own, i in zip(ids, indexes, strict=True)]
        columns += [(places + 1).astype("i4"), ranked.scores[at], origins.take(ranked.origins[at])]
        if ranked.reasons:
            because = ranked.reasons.because[at]
            texts = ids[-1].take(np.maximum(because, 0)).cast(pa.string())
            columns += [
                pa.array(ranked.reasons.names).take(ranked.reasons.signals[at]),
                texts.take(pa.array(np.arange(len(rows)), mask=because < 0)),
            ]
        yield pa.record_batch(columns, names)
