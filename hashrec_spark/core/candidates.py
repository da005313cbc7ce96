"""What a model family plugs into the ranker: candidates, with their scores."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from hashrec_spark.arrays import Array, Csr


class Origin(IntEnum):
    model = 0
    partial = 1
    trust = 2
    popular = 3
    new = 4


class Candidates(NamedTuple):
    """For each of n queries, distinct items in no particular order. Of equals, the earlier wins."""

    items: Array
    """int32 (n, c), with -1 in unused places. A query that cannot be served has only those."""
    scores: Array
    """float32 (n, c). Higher is better. Where they are odds, they are positive."""
    origins: Array
    """uint8 (n, c)."""


class Reasons(NamedTuple):
    """Why each item of (n, k) lists is there."""

    names: tuple[str, ...]
    signals: Array
    """(n, k): the place in ``names`` of the signal that added most."""
    because: Array
    """int32 (n, k): the query's own item behind that signal, or -1."""


class Queries(Protocol):
    """Whatever a family needs to know of n queries."""

    def __len__(self) -> int: ...

    def take(self, rows: Array) -> Self: ...


Q = TypeVar("Q", bound=Queries, contravariant=True)


class Scorer(Protocol[Q]):
    """A query's result never depends on the other queries of a call."""

    def catalogue(self, order: Array) -> Any:
        """Prepare to retrieve among the eligible items, which come most popular first."""
        ...

    def candidates(self, catalogue: Any, queries: Q, excluded: Csr, depth: int) -> Candidates:
        """About ``depth`` items of the catalogue a query, none from its row of ``excluded``."""
        ...

    def explain(
        self, catalogue: Any, queries: Q, excluded: Csr, depth: int, lists: Array
    ) -> Reasons:
        """For int32 (n, k) ``lists`` that were chosen from the candidates of these arguments."""
        ...
