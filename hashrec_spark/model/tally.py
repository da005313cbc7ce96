"""What sets of stored lists hold, from one pass over their rows that needs no shuffle."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hashrec_spark.arrays import Array
from hashrec_spark.kernels.bits import hash_ids

INTEGERS = {"tinyint": pa.int8(), "smallint": pa.int16(), "int": pa.int32(), "bigint": pa.int64()}
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Tally(NamedTuple):
    """Of some rows of one set of lists. Those of its parts add, wherever the rows were cut."""

    origins: Counter[str]
    lists: int
    full: int
    """The lists that have all ``k`` items."""
    misfits: set[str]
    """The id columns that hold an id which their type of integer cannot."""
    counts: pa.Table
    """``item``, and ``count``: the number of lists that hold it."""
    sample: Array
    """uint64 (rows, 3): the hashes of a query and an item, and the rank."""


def tally(
    k: int, types: Mapping[str, str], share: float | None, batches: Iterable[pa.RecordBatch]
) -> Tally:
    """``types`` are the SQL types of a query's columns and then the item. A ``share`` of the
    queries is sampled. With none, the items are not counted either."""
    return add(NOTHING, *(_of(k, types, share, batch) for batch in batches))


def add(*parts: Tally) -> Tally:
    origins, lists, full, misfits, counts, samples = zip(*parts, strict=True)
    summed = pa.concat_tables(counts).group_by("item", use_threads=False)
    found = summed.aggregate([("count", "sum")]).select(["item", "count_sum"])
    counted = sum(origins, Counter[str]()), sum(lists), sum(full), set[str]().union(*misfits)
    return Tally(*counted, found.rename_columns(["item", "count"]), np.concatenate(samples))


_NO_COUNTS = pa.schema({"item": pa.large_string(), "count": pa.int64()}).empty_table()
NOTHING = Tally(Counter(), 0, 0, set(), _NO_COUNTS, np.empty((0, 3), np.uint64))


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


def _of(k: int, types: Mapping[str, str], share: float | None, batch: pa.RecordBatch) -> Tally:
    batch = batch.filter(pc.greater(batch["rank"], 0))
    ranks, names = np.asarray(batch["rank"]), pc.value_counts(batch["origin"]).flatten()
    origins = Counter(dict(zip(*(own.to_pylist() for own in names), strict=True)))
    misfits = {
        key for key, kind in types.items() if kind in INTEGERS and not _fit(batch[key], kind)
    }
    found = Tally(origins, int((ranks == 1).sum()), int((ranks == k).sum()), misfits, *NOTHING[-2:])
    if share is None or not len(batch):
        return found
    *sources, items = (batch[key].cast(pa.large_string()) for key in types)
    queries = np.zeros(len(batch), np.uint64)
    for column in sources:
        queries = queries * _MIX + hash_ids(column)
    rows = np.flatnonzero(queries <= np.uint64(min(int(share * 2**64), 2**64 - 1)))
    sample = queries[rows], hash_ids(items.take(rows)), ranks[rows].astype(np.uint64)
    counts = pa.table(pc.value_counts(items).flatten(), ["item", "count"])
    return found._replace(counts=counts, sample=np.stack(sample, axis=1))


def _fit(ids: pa.Array, kind: str) -> bool:
    """`007` is a number too, but would not come back as it is."""
    try:
        return bool(ids.cast(INTEGERS[kind]).cast(ids.type).equals(ids))
    except pa.ArrowInvalid:
        return False
