"""Metrics as sums over queries, so that those of two blocks add."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from hashrec_spark.arrays import Array, Csr

_GREATEST_EXPONENT = 500  # keeps the gains' sums finite
BUCKETS = 1024
"""Users fall into these by index, so that pairing two methods costs nothing a user."""


@dataclass(frozen=True)
class Totals:
    """Of one group of queries. A query that was given no list counts, and adds nothing."""

    queries: int = 0
    rows: int = 0
    """Their test rows."""
    sums: dict[str, Array] = field(default_factory=dict)
    """For each metric, its sum at the cutoffs 1 to k."""
    listed: Array = field(default_factory=lambda: np.empty(0, np.int32))
    """The distinct targets in their lists."""
    buckets: Array = field(default_factory=lambda: np.zeros((2, BUCKETS)))
    """For each bucket of users, its number of queries and their sum of NDCG."""

    def __add__(self, other: Totals) -> Totals:
        names = self.sums | other.sums
        sums = {name: np.add(self.sums.get(name, 0), other.sums.get(name, 0)) for name in names}
        listed, buckets = np.union1d(self.listed, other.listed), self.buckets + other.buckets
        return Totals(self.queries + other.queries, self.rows + other.rows, sums, listed, buckets)

    def curve(self, metric: str) -> Array:
        """The mean at each cutoff; 0 where there is nobody to take it over."""
        by_row = metric in ("row_recall", "rmse")
        mean = self.sums[metric] / max(self.rows if by_row else self.queries, 1)
        return np.asarray(np.sqrt(mean) if metric == "rmse" else mean)

    def __getitem__(self, metric: str) -> float:
        """The mean at the whole length of a list."""
        return float(self.curve(metric)[-1])


class Lift(NamedTuple):
    """One method's NDCG over another's, with a 95% interval."""

    ratio: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.ratio:.2f} ({self.low:.2f} to {self.high:.2f})"


def lift(ours: Totals, theirs: Totals) -> Lift | None:
    """Paired over users, by the delta method on the ratio's logarithm. None without two to pair."""
    tested = ours.buckets[0] > 0
    a, b, n = ours.buckets[1, tested], theirs.buckets[1, tested], int(tested.sum())
    if n < 2 or not (a.any() and b.any()):
        return None
    error = np.linalg.norm(a / a.sum() - b / b.sum()) * (n / (n - 1)) ** 0.5
    ratio, reach = float(a.sum() / b.sum()), float(np.exp(stdtrit(n - 1, 0.975) * error))
    return Lift(ratio, ratio / reach, ratio * reach)


def bucketed(users: Array, queries: float, ndcg: Array | float) -> Array:
    """``Totals.buckets``, where each of ``users`` adds that many queries and that NDCG."""
    weights = (np.broadcast_to(own, users.shape) for own in (queries, ndcg))
    return np.stack([np.bincount(users % BUCKETS, own, BUCKETS) for own in weights])


def catalogue_metrics(hits: Array, relevant: Array) -> dict[str, Array]:
    """Each at the cutoffs 1 to k, as (n, k).

    ``hits`` is bool (n, k), and ``relevant`` (n,) counts each query's liked test rows.
    NDCG's gain is 1 for any like. As in MLlib, average precision is over the possible hits.
    """
    cutoffs = np.arange(1, hits.shape[1] + 1)
    discounts, found = 1 / np.log2(cutoffs + 1), np.cumsum(hits, axis=1)
    possible = np.minimum(relevant[:, None], cutoffs)
    return {
        "ndcg": np.cumsum(hits * discounts, axis=1) / np.cumsum(discounts)[possible - 1],
        "recall": found / relevant[:, None],
        "precision": found / cutoffs,
        "map": np.cumsum(hits * found / cutoffs, axis=1) / possible,
        "hit_rate": found > 0,
        "row_recall": found,
    }


def gains(values: Array, counts: bool) -> Array:
    """2^rating - 1, as in the DTMF paper. A count is its own gain."""
    values = np.maximum(values, 0, dtype=np.float64)
    return np.asarray(values if counts else np.exp2(np.minimum(values, _GREATEST_EXPONENT)) - 1)


def own_items_sums(test: Csr, scores: Array, k: int) -> Array:
    """The sum of the rows' NDCG at 1 to ``k``, with each row's own entries ordered by ``scores``.

    The values are gains, and every row has one above 0. Tied entries share their gains, which gives
    the mean over all of their orders: short codes tie often.
    """
    rows, gain = test.rows, test.values
    order = np.lexsort((-scores, rows))
    starts = np.ones(len(rows), np.bool_)
    starts[1:] = (np.diff(rows) != 0) | (np.diff(scores[order]) != 0)
    ties = np.cumsum(starts) - 1
    shared = (np.bincount(ties, gain[order]) / np.bincount(ties))[ties]
    best = gain[np.lexsort((-gain, rows))]
    lengths, sums = test.lengths, np.zeros(k)
    reached, ideal = np.zeros((2, len(lengths)))
    for place in range(min(k, lengths.max(initial=0))):
        long = np.flatnonzero(lengths > place)
        reached[long] += shared[test.indptr[long] + place] / np.log2(place + 2)
        ideal[long] += best[test.indptr[long] + place] / np.log2(place + 2)
        sums[place:] = (reached / ideal).sum()
    return sums
