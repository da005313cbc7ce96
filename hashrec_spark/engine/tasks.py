"""What a task runs, and how values that stay on the executors reach it."""

from __future__ import annotations

import gc
import io
import sys
import zipimport
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from threadpoolctl import ThreadpoolController

if TYPE_CHECKING:
    from hashrec_spark.engine.base import Blocks

T = TypeVar("T")
Value_co = TypeVar("Value_co", covariant=True)
Step = Callable[[int, Any], Iterable[Any]]
"""Is given a block's number and its value."""
Row = tuple[int, tuple[str, Any]]
"""A block's number, the ``tag`` of the blocks that the value is from, and the value."""


class Shared(ABC, Generic[Value_co]):
    """A value of the driver's that tasks can read."""

    opaque = True
    """Whether it is pickled with no reference to other shared values or blocks."""

    @abstractmethod
    def load(self, keep: bool = True) -> Value_co:
        """Unless ``keep``, the process may forget the value once the caller does."""

    @abstractmethod
    def release(self) -> None: ...


class Beside(Generic[T]):
    """Blocks that a function may refer to. For each block that it is run on, the engine brings it
    those with the same label. They do not pass through the driver."""

    def __init__(self, blocks: Blocks[T]) -> None:
        """``blocks`` were made by ``send`` or ``settle``."""
        self.blocks, self.tag = blocks, blocks.tag
        self.values: list[T] | None = None
        """In a task, what came for the block at hand."""

    def __getstate__(self) -> dict[str, Any]:
        return {"tag": self.tag, "values": []}

    def targets(self, labels: Sequence[Any]) -> list[list[int]]:
        """For each of these blocks, the places of its label in ``labels``."""
        places: dict[Any, list[int]] = {}
        for place, label in enumerate(labels):
            places.setdefault(label, []).append(place)
        return [places.get(label, []) for label in self.blocks.labels]


@dataclass(frozen=True)
class Task:
    step: Step
    besides: list[Beside[Any]]

    def __call__(self, rows: Iterable[Row]) -> Iterator[Any]:
        """The rows of one number come together, and those of ``besides`` first."""
        with one_thread():
            for number, own in groupby(rows, itemgetter(0)):
                arrived: dict[str, list[Any]] = {beside.tag: [] for beside in self.besides}
                for beside in self.besides:
                    beside.values = arrived[beside.tag]
                for _, (tag, value) in own:
                    if tag in arrived:
                        arrived[tag].append(value)
                    else:
                        yield from self.step(number, value)
        for beside in self.besides:
            beside.values = None


def referred(function: object, kind: type[T]) -> list[T]:
    """The objects of a kind that ``function`` holds, outside any shared value."""
    from pyspark import cloudpickle

    found: dict[int, T] = {}

    class Finder(cloudpickle.CloudPickler):
        def persistent_id(self, value: object) -> int | None:
            if isinstance(value, kind):
                found[id(value)] = value
            return 0 if isinstance(value, Shared) and value.opaque else None

    Finder(io.BytesIO()).dump(function)  # type: ignore[no-untyped-call]
    return list(found.values())


def one_thread() -> Any:
    """Hold BLAS to one thread: Spark owns the cores, and sums must not depend on their number."""
    return _libraries().limit(limits=1, user_api="blas")


@cache
def _libraries() -> ThreadpoolController:
    import numpy  # noqa: F401  # loads the library that is to be limited

    return ThreadpoolController()


def cut_task_overhead() -> None:
    """Between tasks a worker collects garbage, which walks all of numba, and reads the index of
    every archive on its path again. Together they cost more than a small pass does."""
    _freeze(len(sys.modules))


@cache
def _freeze(_modules: int) -> None:
    """Again whenever more has been imported."""
    gc.freeze()
    for finder in sys.path_importer_cache.values():
        if isinstance(finder, zipimport.zipimporter):
            finder.invalidate_caches = lambda: None  # type: ignore[method-assign]
