"""How a function, and all that it refers to, reaches the tasks of a Spark Connect server.

There are no broadcasts. Small shared values travel inside the function. Large ones, and the blocks
that a function has beside it, are rows that are shuffled to each task ahead of its own blocks.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, chain, count
from typing import Any

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from hashrec_spark.arrays import realigned
from hashrec_spark.engine.base import Shared, T
from hashrec_spark.engine.tasks import Row, Task, cut_task_overhead, referred

REQUEST_BYTES = 48 * 2**20
"""The most data in one request. Connect takes 128 MB, and a plan may hold several functions."""
SCHEMA = StructType().add("number", "integer").add("blob", "binary")
JOINED = StructType().add("number", "integer").add("origin", "integer").add("blob", "binary")
OWN = 2**31 - 1
"""In the column ``origin``, a task's own blocks. Other numbers are places in ``Task.besides`` or,
where ``number`` is negative, in ``Shipment.large``."""


class Pickled(Shared[T]):
    def __init__(self, blob: bytes | bytearray) -> None:
        self.blob = blob
        self.rows: DataFrame | None = None
        """Its numbered pieces, once it has been too large for a request."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Pickled, (self.blob,)

    @cached_property
    def _value(self) -> Any:
        return realigned(pickle.loads(self.blob))

    def load(self, keep: bool = True) -> T:
        value: T = self._value if keep or not self.blob else pickle.loads(self.blob)
        return value

    def unpack(self) -> None:
        """In a task: hold the value alone, and not its bytes as well."""
        self.load()
        self.blob = b""

    def release(self) -> None:
        """Nothing but Python and the block store holds it."""


def too_large(function: object) -> list[Pickled[Any]]:
    """The shared values that a request has no room for, once it holds the smaller ones."""
    values = sorted(referred(function, Pickled), key=lambda value: len(value.blob))
    totals = accumulate(len(value.blob) for value in values)
    return [value for value, total in zip(values, totals, strict=True) if total > REQUEST_BYTES]


class Shipment:
    """A task as a function of Arrow batches, without the shared values that are too large."""

    def __init__(self, task: Task) -> None:
        self.large = large = too_large(task)

        class Pickler(cloudpickle.CloudPickler):
            def reducer_override(self, value: Any) -> Any:
                if isinstance(value, Pickled) and value in large:
                    return Pickled, (bytearray(),)
                return super().reducer_override(value)  # type: ignore[no-untyped-call]

        Pickler(file := io.BytesIO()).dump((task, large))  # type: ignore[no-untyped-call]
        self.function = file.getvalue()


def run(function: bytes, batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    task, large = pickle.loads(function)
    rows = (
        (number, origin, blob.as_buffer())
        for batch in batches
        for number, origin, blob in zip(
            batch["number"].to_pylist(), batch["origin"].to_pylist(), batch["blob"], strict=True
        )
    )
    for number, origin, blob in rows:
        if number < 0:
            large[origin].blob += blob
            continue
        for value in large:
            value.unpack()
        yield from task(_rows(task, chain([(number, origin, blob)], rows)))
    cut_task_overhead()


def _rows(task: Task, rows: Iterable[tuple[int, int, Any]]) -> Iterator[Row]:
    for number, origin, blob in rows:
        yield number, ("" if origin == OWN else task.besides[origin].tag, pickle.loads(blob))


def batch(number: int, blob: bytes | bytearray) -> pa.RecordBatch:
    return pa.RecordBatch.from_pydict({"number": pa.array([number], pa.int32()), "blob": [blob]})


def partition_keys(partitions: int) -> list[int]:
    """For each partition, an integer that ``repartition`` sends there. Numbers as they are would
    leave a third of the tasks idle, and give others several blocks."""
    found: dict[int, int] = {}
    for key in count():
        found.setdefault(_murmur3(key) % partitions, key)
        if len(found) == partitions:
            break
    return [found[partition] for partition in range(partitions)]


def _murmur3(value: int) -> int:
    """Spark's ``hash`` of an int."""

    def times(a: int, b: int, turn: int = 0) -> int:
        product = a * b & 0xFFFFFFFF
        return (product << turn | product >> 32 - turn) & 0xFFFFFFFF

    state = times(42 ^ times(times(value, 0xCC9E2D51, 15), 0x1B873593), 1, 13)
    state = times(state * 5 + 0xE6546B64, 1) ^ 4
    state = times(state ^ state >> 16, 0x85EBCA6B)
    state = times(state ^ state >> 13, 0xC2B2AE35)
    state ^= state >> 16
    return state - (state >> 31 << 32)


def integers(values: list[Any]) -> Column:
    """A list of integers, or of lists of them, as one literal."""
    kind = "array<int>" if isinstance(values[0], list) else "int"
    return F.from_json(F.lit(str(values)), f"array<{kind}>")
