"""Gather the rows that were bought into baskets, in blocks that depend on the data alone."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hashrec_spark.arrays import NO_TIME, Array
from hashrec_spark.engine.base import Blocks
from hashrec_spark.engine.chunks import Chunk
from hashrec_spark.engine.spaces import Relation, Space, read
from hashrec_spark.families.cooccurrence import Histories
from hashrec_spark.families.data import GUESTS, INTERACTIONS, Data
from hashrec_spark.kernels.bits import hash_ids
from hashrec_spark.kernels.grouping import Merge, group, split
from hashrec_spark.kernels.timeline import latest
from hashrec_spark.layout import BASKET, EVENT, ITEM, TIME, USER, VALUE, Layout

_PAUSE = 3_600_000  # milliseconds without an event, which end a visit
_LONGEST_VISIT = 50  # events, after which the next moment begins another
_LONGEST = 200  # a longer basket is sampled, so that its pairs are not quadratic in its rows


class _Lines(NamedTuple):
    owners: Array
    """uint64: a hash of the user, or of a guest's basket."""
    baskets: Array
    """int64, or ``NO_TIME`` for none, like ``times``."""
    times: Array
    items: Array
    values: Array


def baskets(data: Data, positive_above: float) -> Blocks[Histories]:
    """A basket is one user's rows with one ``basket`` or, where that is null, close in time."""
    assert data.interactions is not None
    nets = data.layout.values == "count" and positive_above >= 0
    bought = partial(_bought, data.layout, positive_above, nets)
    relations = {INTERACTIONS: Relation(data.interactions, (USER, ITEM), convert=bought)}
    if data.guests is not None:
        relations[GUESTS] = Relation(data.guests, (ITEM,), convert=bought)
    items, count = data.spaces[ITEM], data.blocks.count
    chunks = read(data.engine, relations)
    chunks.release()  # they are read once
    return chunks.exchange(partial(_by_owner, items, count), partial(_gathered, items, nets), count)


def _bought(
    layout: Layout, positive_above: float, nets: bool, batch: pa.RecordBatch
) -> pa.RecordBatch:
    """If returns net against purchases, those too."""
    kept = pc.greater(batch[VALUE], positive_above)
    if nets:
        kept = pc.or_(kept, pc.less(batch[VALUE], 0))
    if layout.since is not None:
        kept = pc.and_(kept, pc.greater_equal(batch[TIME], layout.since).fill_null(True))
    if layout.goal and EVENT in batch.schema.names:
        kept = pc.and_(kept, pc.is_in(batch[EVENT], pa.array(layout.goal)))
    return batch.filter(kept)


def _by_owner(items: Space, count: int, chunk: Chunk) -> Iterator[tuple[int, _Lines]]:
    found = items.find(chunk.ids[-1]).take(chunk.positions[-1])
    numbers, times = (chunk.payload.get(n, np.full(len(found), NO_TIME)) for n in (BASKET, TIME))
    if chunk.relation == GUESTS:
        owners = numbers.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    else:
        owners = hash_ids(chunk.ids[0]).take(chunk.positions[0])
    blocks = (owners >> np.uint64(32)) % np.uint64(count)
    order, starts = split(blocks.astype(np.int32), count)
    lines = _Lines(owners, numbers, times, found, chunk.payload[VALUE])
    for block in np.flatnonzero(np.diff(starts)):
        own = order[starts[block] : starts[block + 1]]
        yield int(block), _Lines(*(column[own] for column in lines))


def _gathered(items: Space, nets: bool, number: int, pieces: list[_Lines]) -> Histories:
    none = _Lines(*(np.empty(0, kind) for kind in ("u8", "i8", "i8", "i4", "f4")))
    lines = _Lines(*map(np.concatenate, zip(none, *pieces, strict=True)))
    order = np.lexsort((lines.times, lines.baskets, lines.owners))
    if nets:
        order = order[_not_returned(lines)[order]]
    lines = _Lines(*(column[order] for column in lines))
    firsts = _firsts(lines)
    rows, count = np.cumsum(firsts, dtype=np.int32) - 1, int(firsts.sum())
    entries = group(count, [rows, lines.items], np.ones(len(rows), np.float32), None, Merge.LATEST)
    at_once = np.zeros(len(entries.columns), np.int64)
    sampled = latest(entries.indptr, entries.columns, at_once, items.hashes.whole(), _LONGEST)
    seeds = np.random.default_rng(number).integers(2**64, size=count, dtype=np.uint64)
    return Histories(number, entries.where(sampled), seeds)


def _not_returned(lines: _Lines) -> Array:
    """Mark the purchases of items of which their owner has kept some."""
    kept = lines.values > 0
    if not kept.all():
        pairs = np.unique(lines.owners, return_inverse=True)[1] << 32 | lines.items
        pairs = np.unique(pairs, return_inverse=True)[1]
        kept &= np.bincount(pairs, lines.values)[pairs] > 0
    return np.asarray(kept)


def _firsts(lines: _Lines) -> Array:
    """Of sorted lines, those that begin a basket. The events of one moment stay together."""
    owners, numbers, times, *_ = lines
    places, loose = np.arange(len(owners)), numbers == NO_TIME
    pauses = np.diff(times.astype(np.float64), prepend=0) * loose
    firsts = (places == 0) | (owners != np.roll(owners, 1)) | (numbers != np.roll(numbers, 1))
    firsts |= pauses > _PAUSE
    visit, moment = (np.maximum.accumulate(places * own) for own in (firsts, firsts | (pauses > 0)))
    return np.asarray(firsts | (np.diff((moment - visit) // _LONGEST_VISIT, prepend=0) > 0))
