"""Score candidates by their factors, by popularity, or by trustees' votes."""

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels.jit import jit
from hashrec_spark.kernels.lanes import Width, load, prefetch, total, width


def products(queries: Array, table: Array, candidates: Array, unit: bool = False) -> Array:
    """Each query's inner products with its candidates' rows of ``table``; cosines, if ``unit``.

    ``queries`` (n, f) and ``table`` are bfloat16, ``candidates`` int32 (n, c) and never negative.
    """
    return _products(queries, table, candidates, unit, width(table.shape[1]))


@jit
def _products(queries: Array, table: Array, candidates: Array, unit: bool, size: Width) -> Array:
    f, count = len(size), candidates.shape[1]
    scores = np.empty(candidates.shape, np.float32)
    for row in range(len(queries)):
        x = load(queries, row * f, size)
        for at in range(count):
            for line in range(0, f, 32):
                prefetch(table, np.int64(candidates[row, min(at + 8, count - 1)]) * f + line)
            y = load(table, np.int64(candidates[row, at]) * f, size)
            scores[row, at] = total(x * y)
            if unit:
                scores[row, at] /= max(np.sqrt(total(x * x) * total(y * y)), np.float32(1e-30))
    return scores


@jit
def first_allowed(order: Array, excluded: Csr, count: int) -> Array:
    """(n, count): the first items of ``order`` that are not in each row of ``excluded``, or -1."""
    found = np.full((len(excluded.indptr) - 1, count), -1, np.int32)
    for row in range(len(found)):
        held, end = 0, excluded.indptr[row + 1]
        for item in order:
            low, high = excluded.indptr[row], end
            while low < high:
                middle = (low + high) // 2
                if excluded.columns[middle] < item:
                    low = middle + 1
                else:
                    high = middle
            if low == end or excluded.columns[low] != item:
                found[row, held] = item
                held += 1
                if held == count:
                    break
    return found


@jit
def most_voted(
    voters: Csr, choices: Array, excluded: Csr, prior: Array, gain: Array, start: Array, more: int
) -> tuple[Array, Array]:
    """For each row, the items of ``start`` and the ``more`` best others, by prior + gain * votes.

    A row's entries are its voters, who each give their weight to every item in their row of
    ``choices``. That and ``start`` are padded with -1. An item whose ``gain`` is 0 is not eligible.
    """
    rows, given = start.shape
    found = np.full((rows, given + more), -1, np.int32)
    scores = np.full(found.shape, -np.inf, np.float32)
    votes, owner = np.zeros(len(prior), np.float32), np.full(len(prior), -1, np.int32)
    touched = np.empty(len(prior), np.int32)
    for row in range(rows):
        count = 0
        for entry in range(excluded.indptr[row], excluded.indptr[row + 1]):
            owner[excluded.columns[entry]] = row
        for item in start[row]:
            if item >= 0:
                owner[item], votes[item] = row, 0
        for entry in range(voters.indptr[row], voters.indptr[row + 1]):
            for item in choices[voters.columns[entry]]:
                if item < 0:
                    break
                if owner[item] != row and gain[item] > 0:
                    owner[item], votes[item], touched[count] = row, 0, item
                    count += 1
                votes[item] += voters.values[entry]
        for at in range(given):
            item = start[row, at]
            found[row, at], scores[row, at] = item, prior[item] + gain[item] * votes[item]
        for item in touched[:count]:
            score, at = np.float32(prior[item] + gain[item] * votes[item]), given + more - 1
            if score > scores[row, at]:
                while at > given and score > scores[row, at - 1]:
                    found[row, at], scores[row, at] = found[row, at - 1], scores[row, at - 1]
                    at -= 1
                found[row, at], scores[row, at] = item, score
    return found, scores
