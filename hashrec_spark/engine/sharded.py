"""An array with a row for each entity, held in shards.

A shard is a shared value that fits the broadcast budget or, in a space that is apart, the rows of
one block, which stay on the executors.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import Array, Csr, aligned
from hashrec_spark.engine.base import Engine, Shared, Span
from hashrec_spark.engine.tasks import Beside

Key = tuple[str, str]
"""An array's space and name."""


@dataclass(frozen=True)
class Sharded:
    """Rows of a NumPy or Arrow array. No process keeps more than one of several shards."""

    shards: tuple[Shared[Any], ...]
    starts: tuple[int, ...]
    """The first row of each shard, then the number of rows."""
    blank: Any
    """The array with no rows, for its type and width."""

    @classmethod
    def of(cls, engine: Engine, parts: Iterable[Any]) -> Sharded:
        """Join consecutive ranges of rows."""
        builder = ShardBuilder(engine)
        for part in parts:
            builder.add(part)
        return builder.finish()

    @property
    def apart(self) -> bool:
        """Whether a task can read only the rows of its own block."""
        return any(isinstance(shard, Resident) for shard in self.shards[:1])

    def everywhere(self, engine: Engine) -> Sharded:
        """The same rows, of which any task can read all. They pass through the driver for that."""
        return Sharded.of(engine, self) if self.apart else self

    def __len__(self) -> int:
        return self.starts[-1]

    def __iter__(self) -> Iterator[Any]:
        return map(self._load, range(len(self.shards)))

    @property
    def nbytes(self) -> int:
        """Of a NumPy array."""
        return int(len(self) * self.blank.itemsize * np.prod(self.blank.shape[1:]))

    def whole(self) -> Any:
        """Every row at once. For arrays that are known to be small."""
        return self.slice(0, len(self))

    def slice(self, start: int, stop: int) -> Any:
        """Consecutive rows, which the caller must not change."""
        parts = [
            self._load(number)[max(start - first, 0) : stop - first]
            for number, first in enumerate(self.starts[:-1])
            if first < stop and start < self.starts[number + 1]
        ]
        return joined(parts or [self.blank])

    def take(self, rows: Array) -> Any:
        """A copy of the given rows, in that order."""
        table, rows = self.gather(rows)
        return table[rows] if isinstance(table, np.ndarray) else table.take(rows)

    def gather(self, rows: Array) -> tuple[Any, Array]:
        """An array that holds at least ``rows``, and where in it they are."""
        if len(self.shards) == 1:
            return self._load(0), rows
        if rows.size:
            first, last = np.searchsorted(self.starts, (rows.min(), rows.max()), "right") - 1
            if first == last >= 0:
                return self._load(first), rows - np.int32(self.starts[first])
        places: Array
        if len(self) <= 16 * rows.size:
            wanted = np.zeros(len(self), np.bool_)
            wanted[rows] = True
            needed, places = np.flatnonzero(wanted), (np.cumsum(wanted, dtype=np.int32) - 1)[rows]
        else:
            needed, places = np.unique(rows, return_inverse=True)
        cuts = np.searchsorted(needed, self.starts)
        parts = []
        for number in np.flatnonzero(np.diff(cuts)):
            shard = self._load(int(number))
            local = needed[cuts[number] : cuts[number + 1]] - self.starts[number]
            parts.append(shard[local] if isinstance(shard, np.ndarray) else shard.take(local))
        return joined(parts or [self.blank]), places.astype(np.int32).reshape(rows.shape)

    def against(self, entries: Csr) -> tuple[Csr, Array]:
        """``gather`` for the columns of sparse rows: the entries, and the array that they index."""
        table, columns = self.gather(entries.columns)
        return entries._replace(columns=columns), table

    def release(self) -> None:
        for shard in self.shards:
            shard.release()

    def _load(self, number: int) -> Any:
        return self.shards[number].load(keep=len(self.shards) == 1)


@dataclass(frozen=True)
class Resident(Shared[Any]):
    """One block's rows of one array."""

    made: Beside[tuple[Span, Any, dict[Key, Any]]]
    number: int
    span: Span
    key: Key
    opaque = False

    def load(self, keep: bool = True) -> Any:
        key = self.key
        if self.made.values is None:  # on the driver
            return self.made.blocks.one(self.number, lambda value: value[2][key])
        for span, _, arrays in self.made.values:
            if span == self.span:
                return arrays[key]
        raise LookupError(f"A task has read {key} in {self.span}, which is not its own block.")

    def release(self) -> None:
        """Later blocks may have to be made again from these."""


class ShardBuilder:
    """Takes ranges of rows as they arrive, and holds at most one shard of them."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._shards: list[Shared[Any]] = []
        self._starts = [0]
        self._waiting: list[Any] = []
        self._blank: Any = None

    def add(self, part: Any) -> None:
        budget = self._engine.budget
        self._blank = blank_of(part)
        step = max(1, len(part) * budget // max(part.nbytes, 1))
        for start in range(0, len(part), step):
            piece = part[start : start + step]
            if sum(waiting.nbytes for waiting in self._waiting) + piece.nbytes > budget:
                self._flush()
            self._waiting.append(piece)

    def finish(self) -> Sharded:
        self._flush()
        return Sharded(tuple(self._shards), tuple(self._starts), self._blank)

    def _flush(self) -> None:
        if self._waiting:
            arrow = not isinstance(self._blank, np.ndarray)  # a slice would pickle its whole buffer
            shard = pa.concat_arrays(self._waiting) if arrow else joined(self._waiting)
            self._shards.append(self._engine.share(shard))
            self._starts.append(self._starts[-1] + len(shard))
            self._waiting = []


def blank_of(rows: Any) -> Any:
    return rows[:0].copy() if isinstance(rows, np.ndarray) else pa.array([], rows.type)


def joined(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if not isinstance(first := parts[0], np.ndarray):
        return pa.concat_arrays(parts)
    return np.concatenate(parts, out=aligned((sum(map(len, parts)), *first.shape[1:]), first.dtype))
