"""Measure what an index loses of the finished lists, and choose how widely it searches."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.kernels.topk import Index

SLACKS = (-2, 0, 2, 4, 8, 16)
KEPT = 0.99
FEWEST = 200
"""A smaller sample says too little."""


class Width(NamedTuple):
    """A search, and the shares of the exact lists' NDCG and items that it kept in a sample."""

    slack: int | None = None
    ndcg: float = 1
    recall: float = 1
    queries: int = 0

    def __str__(self) -> str:
        if self.slack is None:
            return f"no narrower search was shown to keep {KEPT} of NDCG, so the scan is exact"
        return (
            f"in a sample of {self.queries:,}, lists keep {self.ndcg:.4f} of the exact lists' NDCG "
            f"and {self.recall:.4f} of their items, at a slack of {self.slack} bits"
        )


def trial(index: Index, lists: Callable[[], Array]) -> Array:
    """``kept`` for each of ``SLACKS``, as (slacks, 2, n). ``lists`` ranks a sample by ``index``."""
    index.slack = None
    exact = lists()
    shares = np.ones((len(SLACKS), 2, np.count_nonzero(exact[:, 0] >= 0) if index.used else 0))
    for own, slack in zip(shares, SLACKS if shares.size else (), strict=False):
        index.slack = slack
        own[:] = kept(exact, lists())
        if own.min() == 1:
            break
    index.slack = None
    return shares


def kept(exact: Array, found: Array) -> Array:
    """(2, n): the NDCG and the recall of each (n, k) list whose exact one is not empty.

    An item is worth the discount of its place in the exact list, and the others nothing.
    """
    rows = np.arange(len(exact), dtype=np.int64)[:, None] << 32
    listed, served = exact >= 0, exact[:, 0] >= 0
    hits = np.isin(rows + exact, rows + found) & listed
    discounts = 1 / np.log2(np.arange(exact.shape[1]) + 2)
    worths = np.stack((discounts, np.ones_like(discounts)))[:, None]
    return np.asarray((hits[served] * worths).sum(axis=2) / (listed[served] * worths).sum(axis=2))


def narrowest(shares: Array) -> Width:
    """The first search of a ``trial`` that keeps enough, by two standard errors."""
    count = shares.shape[2]
    for slack, (ndcg, recall) in zip(SLACKS, shares, strict=True):
        if count >= FEWEST and ndcg.mean() - 2 * ndcg.std() / np.sqrt(count) >= KEPT:
            return Width(slack, float(ndcg.mean()), float(recall.mean()), count)
    return Width(queries=count)
