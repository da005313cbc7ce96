"""The seam between the models and Spark: run this function over these blocks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar

from threadpoolctl import ThreadpoolController

from hashrec_spark.engine.settings import EngineSettings

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import DataFrame

    from hashrec_spark.engine.sources import Source

T = TypeVar("T")
R = TypeVar("R")
Value_co = TypeVar("Value_co", covariant=True)
Reader = Callable[[Iterator["pa.RecordBatch"]], Iterable[T]]


class Held(Protocol):
    def release(self) -> None: ...


class Shared(Held, Protocol[Value_co]):
    """A value that tasks can read."""

    def load(self, keep: bool = True) -> Value_co:
        """Unless ``keep``, the process forgets the value once the caller does."""
        ...


class Blocks(ABC, Generic[T]):
    """Values that stay on the executors."""

    count: int
    """How many there are; for scanned blocks, how many partitions they came from."""

    @abstractmethod
    def map(self, function: Callable[[T], R], result_bytes: int = 0) -> Iterator[R]:
        """The results in block order. Past the budget, ``result_bytes`` arrive in several waves."""

    def consume(self, function: Callable[[T], R], result_bytes: int = 0) -> Iterator[R]:
        """``map``, for blocks that are needed this once, and so need never be kept."""
        self.release()
        return self.map(function, result_bytes)

    @abstractmethod
    def derive(self, function: Callable[[T], R]) -> Blocks[R]:
        """New blocks that stay on the executors, one from each of these."""

    @abstractmethod
    def exchange(
        self,
        split: Callable[[T], Iterable[tuple[int, Any]]],
        merge: Callable[[int, list[Any]], R],
        count: int,
    ) -> Blocks[R]:
        """Send numbered pieces to ``count`` new blocks. Pieces arrive in no particular order."""

    @abstractmethod
    def frame(self, function: Callable[[T], Iterable[pa.RecordBatch]], schema: str) -> DataFrame:
        """The rows that ``function`` makes of each block, computed when they are used."""

    @abstractmethod
    def release(self) -> None: ...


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
        self.held: set[Held] = set()

    @abstractmethod
    def share(self, value: T) -> Shared[T]: ...

    @abstractmethod
    def scan(self, sources: Sequence[tuple[Source, Reader[T]]]) -> Blocks[T]:
        """What each reader makes of each partition of its source."""

    @abstractmethod
    def spread(self, values: Sequence[T]) -> Blocks[T]:
        """Small values of the driver's, as one block each."""

    def require_room(self, values: Iterable[Shared[Any]]) -> None:  # noqa: B027
        """Refuse a model of these values, if this engine has a limit and they are past it."""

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


def one_thread() -> Any:
    """Hold BLAS to one thread: Spark owns the cores, and sums must not depend on their number."""
    return _libraries().limit(limits=1, user_api="blas")


@cache
def _libraries() -> ThreadpoolController:
    import numpy  # noqa: F401  # loads the library that is to be limited

    return ThreadpoolController()
