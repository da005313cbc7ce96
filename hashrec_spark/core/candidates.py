"""What a model family plugs into the ranker: candidates, with their scores."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels.topk import Builder


class Origin(IntEnum):
    model = 0
    partial = 1
    trust = 2
    popular = 3
    new = 4


class Candidates(NamedTuple):
    """For each of n queries, items in no particular order. Of equal scores, the earlier wins."""

    items: Array
    """int32 (n, c), with -1 in unused places. A query that cannot be served has only those.
    An item that is there twice counts once, with its better score."""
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

    @classmethod
    def only(cls, name: str, lists: Array) -> Reasons:
        """For a score that has one signal."""
        return cls((name,), np.zeros(lists.shape, np.uint8), np.full(lists.shape, -1, np.int32))


class Queries(Protocol):
    """Whatever a family needs to know of n queries."""

    def __len__(self) -> int: ...

    def take(self, rows: Array) -> Self: ...


Q = TypeVar("Q", bound=Queries, contravariant=True)


class Scorer(Protocol[Q]):
    """A query's result never depends on the other queries of a call."""

    @property
    def log_odds(self) -> float:
        """What a unit of score is worth in log-odds, or 0 if scores are themselves like odds."""
        ...

    def catalogue(self, order: Array, build: Builder = ...) -> Any:
        """Prepare to retrieve among the eligible items, which come most popular first.

        Codes are laid out by ``build``, which must be given the same array on every call.
        """
        ...

    def candidates(
        self, catalogue: Any, queries: Q, excluded: Csr, depth: int, also: Array | None = None
    ) -> Candidates:
        """About ``depth`` items of the catalogue a query, none from its row of ``excluded``.

        The items of int32 (n, e) ``also`` are scored beside them. They are -1, or were that
        query's candidates in a part of this catalogue.
        """
        ...

    def explain(
        self, catalogue: Any, queries: Q, excluded: Csr, depth: int, lists: Array
    ) -> Reasons:
        """For int32 (n, k) ``lists`` of candidates of these arguments, with -1 anywhere."""
        ...
