"""What sets of stored lists hold, from one pass over their rows that needs no shuffle."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hashrec_spark.arrays import Array
from hashrec_spark.kernels.bits import hash_ids

_MIX = np.uint64(0x9E3779B97F4A7C15)


class Tally(NamedTuple):
    """Of some rows of one set of lists. Those of its parts add, wherever the rows were cut."""

    lists: int
    full: int
    """The lists that have all ``k`` items."""
    counts: pa.Table
    """``item``, and ``count``: the number of lists that hold it."""
    sample: Array
    """uint64 (rows, 3): the hashes of a query and an item, and the rank."""


def tally(
    label: int, k: int, share: float, batches: Iterable[pa.RecordBatch]
) -> Iterator[tuple[int, Tally]]:
    """A batch has a query's columns, the item and the rank. A ``share`` of queries is sampled."""
    if parts := [_of(k, share, batch) for batch in batches if len(batch)]:
        yield label, total(parts)


def total(parts: Iterable[Tally]) -> Tally:
    lists, full, counts, samples = zip(*parts, strict=True)
    summed = pa.concat_tables(counts).group_by("item", use_threads=False)
    found = summed.aggregate([("count", "sum")]).select(["item", "count_sum"])
    return Tally(
        sum(lists), sum(full), found.rename_columns(["item", "count"]), np.concatenate(samples)
    )


def concentration(counts: Array, catalogue: int) -> float:
    """The Gini coefficient: 0 if all items are listed alike, near 1 if a few fill all lists."""
    places = np.arange(catalogue - len(counts), catalogue) + 1
    return float((2 * places - catalogue - 1.0) @ np.sort(counts) / catalogue / counts.sum())


def changes(now: Array, before: Array) -> tuple[float, float] | None:
    """Of the queries in both samples: the share whose list differs, and of entries that are new."""
    now, before = now[np.isin(now[:, 0], before[:, 0])], before[np.isin(before[:, 0], now[:, 0])]
    if not len(now):
        return None
    pairs, earlier = (rows[:, 0] * _MIX + rows[:, 1] for rows in (now, before))
    placed = np.concatenate((pairs * _MIX + now[:, 2], earlier * _MIX + before[:, 2]))
    _, firsts, times = np.unique(placed, return_index=True, return_counts=True)
    changed = np.unique(np.concatenate((now[:, 0], before[:, 0]))[firsts[times == 1]])
    return len(changed) / len(np.unique(now[:, 0])), float(np.mean(~np.isin(pairs, earlier)))


def _of(k: int, share: float, batch: pa.RecordBatch) -> Tally:
    *sources, items = (column.cast(pa.large_string()) for column in batch.columns[:-1])
    ranks, queries = np.asarray(batch.columns[-1]), np.zeros(len(batch), np.uint64)
    for column in sources:
        queries = queries * _MIX + hash_ids(column)
    rows = np.flatnonzero(queries <= np.uint64(min(int(share * 2**64), 2**64 - 1)))
    sample = queries[rows], hash_ids(items.take(rows)), ranks[rows].astype(np.uint64)
    counts = pa.table(pc.value_counts(items).flatten(), ["item", "count"])
    return Tally(int((ranks == 1).sum()), int((ranks == k).sum()), counts, np.stack(sample, axis=1))
