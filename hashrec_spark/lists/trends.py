"""How much each item is wanted of late, by everyone and by each segment of the users."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import NO_TIME, Array, Csr
from hashrec_spark.engine.base import Blocks, Shared
from hashrec_spark.engine.packing import Block, Span, spans
from hashrec_spark.engine.sources import Source
from hashrec_spark.engine.spaces import Space
from hashrec_spark.families.data import INTERACTIONS, Data, history_of, is_goal, liked
from hashrec_spark.families.dtmf.survey import FIRST_DATE
from hashrec_spark.kernels.grouping import Merge, group
from hashrec_spark.layout import USER
from hashrec_spark.lists.rules import as_tables, indexes_of, values_of
from hashrec_spark.lists.scored import within

FEWEST_USERS = 5
"""A smaller segment has no list, which would show what one person did."""
_HALF_LIFE_IN_SPANS, _LONGEST_HALF_LIFE = 0.02, 7 * 86_400_000
_LEAST = 2.0**-20  # what an old event still counts, so that popularity orders the items of no trend
_STRAY = 0.001  # the share of the times, at either end, that may be wrong
_TIMES_A_BLOCK = 2000


class Labels(NamedTuple):
    """The values of one column."""

    texts: list[str]
    members: Csr
    """For each entity, the places of its values in ``texts``."""


def labels(data: Data, space: Space, source: Source) -> Labels:
    """``source`` has ``id`` as text, and the column."""
    scanned = space.near(data.engine.scan([(source, as_tables)]))
    pieces = list(scanned.consume(partial(_own_labels, space)))
    texts = sorted({text for _, _, own in pieces for text in own})
    numbers, found = {text: n for n, text in enumerate(texts)}, [np.empty((2, 0), np.int32)]
    for entities, places, own in pieces:
        found.append(np.stack((entities, np.array([numbers[t] for t in own], np.int32)[places])))
    keys = list(np.concatenate(found, axis=1))
    return Labels(texts, group(len(space), keys, np.ones(len(keys[0]), "f4"), None, Merge.LATEST))


def _own_labels(space: Space, table: pa.Table) -> tuple[Array, Array, list[str]]:
    rows, places, texts = values_of(table.column(1))
    entities = indexes_of(space, table)[rows]
    return entities[entities >= 0], places[entities >= 0], texts


class Trends(NamedTuple):
    """Some segments, and each one's items with their merits."""

    segments: Array
    merits: Csr


def trends(data: Data, positive_above: float, columns: Sequence[Labels]) -> Blocks[Trends]:
    """Segment 0 is everyone, and the values of the users' ``columns`` follow in turn.

    A user counts once for an item, however often they come back to it, and not at all once they
    have returned it.
    """
    users = data.spaces[USER]
    everyone = np.arange(len(users), dtype=np.int32)
    rows, numbers, count = [everyone], [np.zeros_like(everyone)], 1
    for texts, members in columns:
        rows.append(members.rows)
        numbers.append(members.columns + np.int32(count))
        count += len(texts)
    keys = [np.concatenate(rows), np.concatenate(numbers)]
    segments = group(len(users), keys, np.ones(len(keys[0]), np.float32), None, Merge.SUM)

    surveys = list(data.blocks.map(partial(_survey, positive_above)))
    times, active = (np.concatenate(own) for own in zip(*surveys, strict=True))
    sizes = np.bincount(segments.columns[active[segments.rows]], minlength=count)
    segments = segments.where((segments.columns == 0) | (sizes[segments.columns] >= FEWEST_USERS))
    parts = {
        s: data.engine.share(segments.take(everyone[s.start : s.stop])) for s in spans([users])
    }
    blocks = min(count, data.blocks.count)
    tally = _Tally(parts, is_goal(data.layout), positive_above, *_clock(times), blocks)
    return data.blocks.exchange(tally, _summed, blocks)


def _survey(positive_above: float, block: Block) -> tuple[Array, Array]:
    """Some times, and whether each user has a like."""
    times = history_of(block).times
    times = times[times != NO_TIME]
    active = liked(block.part(INTERACTIONS), positive_above).lengths > 0
    return times[:: max(1, len(times) // _TIMES_A_BLOCK)], active


def _clock(times: Array) -> tuple[float, float]:
    """The present, and the half-life. Without dates nothing decays."""
    first, last = (
        np.quantile(times, (_STRAY, 1 - _STRAY), method="nearest") if len(times) else (0, 0)
    )
    if last < FIRST_DATE or first == last:
        return 0, np.inf
    return float(last), min(_HALF_LIFE_IN_SPANS * float(last - first), _LONGEST_HALF_LIFE)


@dataclass(frozen=True)
class _Tally:
    segments: dict[Span, Shared[Csr]]
    goal: Array
    positive_above: float
    now: float
    half_life: float
    blocks: int

    def __call__(self, block: Block) -> Iterator[tuple[int, Any]]:
        history = history_of(block)
        history = history.where(self.goal[history.events] & (history.values > self.positive_above))
        ages = np.maximum(self.now - history.times, 0) / self.half_life
        keys, weights = [history.entries.rows, history.items], np.exp2(-ages) + _LEAST
        latest = group(block.span.size, keys, weights.astype("f4"), history.times, Merge.LATEST)
        latest = latest.where(within(latest, liked(block.part(INTERACTIONS), self.positive_above)))
        members = self.segments[block.span].load(keep=False)
        entries = latest.take(members.rows)
        segments, merits = _sums(members.columns[entries.rows], entries.columns, entries.values)
        for number in np.unique(segments % self.blocks):
            own = np.flatnonzero(segments % self.blocks == number)
            yield int(number), (block.span.start, Trends(segments[own], merits.take(own)))


def _summed(_: int, pieces: list[tuple[int, Trends]]) -> Trends:
    found = [trends for _, trends in sorted(pieces, key=lambda piece: piece[0])]
    merits = Csr.stack([Csr.empty(0), *(own.merits for own in found)])
    segments = np.concatenate([np.empty(0, np.int32), *(own.segments for own in found)])
    return _sums(segments[merits.rows], merits.columns, merits.values)


def _sums(segments: Array, items: Array, merits: Array) -> Trends:
    present = np.flatnonzero(np.bincount(segments)).astype(np.int32)
    rows = np.searchsorted(present, segments).astype(np.int32)
    return Trends(present, group(len(present), [rows, items], merits, None, Merge.SUM))
