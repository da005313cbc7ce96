"""The seam between the models and Spark: run this function over these blocks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, Self, TypeVar
from uuid import uuid4

from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.engine.tasks import Beside, Step, Task, referred
from hashrec_spark.engine.tasks import Shared as Shared
from hashrec_spark.engine.tasks import one_thread as one_thread

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import DataFrame

    from hashrec_spark.engine.sources import Source

T = TypeVar("T")
R = TypeVar("R")
Reader = Callable[[Iterator["pa.RecordBatch"]], Iterable[T]]
_BLOCKS_A_TASK = 8
_BYTES_A_USER = 256  # about what the id and all the arrays of a user take


class Span(NamedTuple):
    """The entities of one block."""

    space: str
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


Labels = Sequence[Span] | range
"""What each block is about: a span of entities, or only its number."""


class Held(Protocol):
    def release(self) -> None: ...


class Blocks(ABC, Generic[T]):
    """Numbered values that stay on the executors. An engine supplies the abstract methods."""

    def __init__(self, engine: Engine, labels: Labels) -> None:
        self.engine, self.labels, self.tag = engine, labels, uuid4().hex

    @property
    def count(self) -> int:
        """How many there are; for scanned blocks, how many partitions they came from."""
        return len(self.labels)

    def map(self, function: Callable[[T], R], result_bytes: int = 0) -> Iterator[R]:
        """The results in block order. Many ``result_bytes`` arrive in several waves."""
        waves = max(1, -(-result_bytes // self.engine.wave_bytes))
        return self._collect(self._task(lambda _, value: [function(value)]), waves)

    def consume(self, function: Callable[[T], R], result_bytes: int = 0) -> Iterator[R]:
        """``map``, for blocks that are needed this once, and so need never be kept."""
        self.release()
        return self.map(function, result_bytes)

    def derive(self, function: Callable[[T], R]) -> Blocks[R]:
        """New blocks that stay on the executors, one from each of these."""
        return self._derive(self._task(lambda number, value: [(number, function(value))]))

    def settle(self, function: Callable[[T], R]) -> Blocks[R]:
        """``derive``, for values that later ones are derived from in turn, however often. They
        rest on disk, not in the cache, and the work that made them is no part of later tasks."""
        task = self._task(lambda number, value: [(number, function(value))])
        return self._send(task, self.labels, settled=True)

    def send(self, split: Callable[[T], Iterable[tuple[int, R]]], labels: Labels) -> Blocks[R]:
        """Numbered pieces as blocks. A number may have many, in no particular order, or none."""
        return self._send(self._task(lambda _, value: split(value)), labels, settled=False)

    def exchange(
        self,
        split: Callable[[T], Iterable[tuple[int, Any]]],
        merge: Callable[[int, list[Any]], R],
        targets: int | Sequence[Span],
    ) -> Blocks[R]:
        """Send numbered pieces to new blocks. Pieces arrive in no particular order."""
        labels = range(targets) if isinstance(targets, int) else targets
        pieces = Beside(self.send(split, labels))
        return self.engine._given(range(len(labels)), labels).derive(partial(_merge, merge, pieces))

    def frame(self, function: Callable[[T], Iterable[pa.RecordBatch]], schema: str) -> DataFrame:
        """The rows that ``function`` makes of each block, computed when they are used."""
        return self._frame(self._task(lambda _, value: function(value)), schema)

    def one(self, number: int, function: Callable[[T], R]) -> R:
        """The result for one of the blocks that ``settle`` made."""
        result: R
        (result,) = self._collect(self._task(lambda _, value: [function(value)]), 1, number)
        return result

    @abstractmethod
    def union(self, other: Blocks[R]) -> Blocks[T | R]:
        """The values of both, with no labels, to be read once."""

    @abstractmethod
    def release(self) -> None:
        """They still work afterwards, and may be made again each time."""

    def _task(self, step: Step) -> Task:
        return Task(step, referred(step, Beside))

    @abstractmethod
    def _collect(self, task: Task, waves: int, only: int | None = None) -> Iterator[Any]: ...

    @abstractmethod
    def _derive(self, task: Task) -> Blocks[Any]: ...

    @abstractmethod
    def _send(self, task: Task, labels: Labels, settled: bool) -> Blocks[Any]: ...

    @abstractmethod
    def _frame(self, task: Task, schema: str) -> DataFrame: ...


def _merge(merge: Callable[[int, list[Any]], R], pieces: Beside[Any], number: int) -> R:
    return merge(number, pieces.values or [])


@dataclass(frozen=True)
class BlockRows:
    """The rows that ``function`` makes of each block, when they are used or stored."""

    blocks: Blocks[Any]
    function: Callable[[Any], Iterable[pa.RecordBatch]]
    schema: str

    def frame(self) -> DataFrame:
        return self.blocks.frame(self.function, self.schema)


class Engine(ABC):
    """Makes blocks and shared values, and frees those that are left when it closes."""

    def __init__(self, settings: EngineSettings) -> None:
        self.settings = settings
        self.budget = int(settings.broadcast_mb * 2**20)
        self.wave_bytes = max(self.budget // 2, 1)
        """About the most that one job returns to the driver."""
        self.most_shared_users = self.budget // _BYTES_A_USER
        """With more users than this, their ids and arrays stay on the executors."""
        self.keeps_apart = False
        """Whether that has happened."""
        self.held: set[Held] = set()

    @property
    @abstractmethod
    def cores(self) -> int:
        """How many tasks can run at this moment."""

    @abstractmethod
    def share(self, value: T) -> Shared[T]: ...

    @abstractmethod
    def scan(self, sources: Sequence[tuple[Source, Reader[T]]]) -> Blocks[T]:
        """What each reader makes of each partition of its source."""

    def spread(self, values: Sequence[T]) -> Blocks[T]:
        """Small values of the driver's, as one block each. Spans, or their ``span``, label them."""
        spans: list[Any] = [getattr(value, "span", value) for value in values]
        labelled = all(isinstance(span, Span) for span in spans)
        return self._given(values, spans if labelled else range(len(values)))

    def fits_a_udf(self, function: object) -> bool:
        """Whether Spark can run it by itself, with nothing brought beside it."""
        return not referred(function, Beside)

    def tasks(self, blocks: int) -> int:
        """Every task has a fixed cost, so each core gets one, of several blocks, where it can."""
        cores = self.cores
        return max(1, min(blocks, -(-blocks // (cores * _BLOCKS_A_TASK)) * cores))

    @abstractmethod
    def _given(self, values: Sequence[T], labels: Labels) -> Blocks[T]: ...

    def uncache(self) -> None:
        """Release the blocks alone. They still work, and are made again each time."""
        for held in list(self.held):
            if isinstance(held, Blocks):
                held.release()

    def close(self) -> None:
        for held in list(self.held):
            held.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
