"""Read histories: how far back each event lies, and what a user's items weigh."""

import numpy as np

from hashrec_spark.arrays import NO_TIME, Array, Csr
from hashrec_spark.kernels import columns as c
from hashrec_spark.kernels.bits import mix
from hashrec_spark.kernels.jit import jit
from hashrec_spark.kernels.lanes import prefetch

LIKE, DISLIKE, EVIDENCE = 0, 1, 2
"""The kinds of event. From ``EVIDENCE`` on, they are the types other than the goal."""
KINDS = 5

FLAT, SLOW, FAST, LAST, DISLIKED = range(5)
"""The ways to weigh a history. The last three of the eight are the kinds of evidence."""
WEIGHTINGS = 8

OWN = 16
"""What a user did with an item itself: figures on repeats, and two a kind of evidence."""
CONTEXT = 8

USERS, GOALS, DISLIKES = range(3)
LATELY, TRENDS, EARLY, STRENGTH, AGE, TALLIES = 6, 7, 10, 11, 12, 13
"""What is counted of an item. Columns 3 to 5 are the kinds of evidence, and there are 3 trends."""
_ONE, _LOG_2 = np.float32(1), np.log(np.float32(2))
_LOGGED = (c.TIMES_CHOSEN, c.LATELY_CHOSEN, c.DUE, *c.EVIDENCE_COUNTS, c.TIME_SINCE)
_TREND_SPANS = (0.005, 0.02, 0.1)


@jit
def places_back(indptr: Array, times: Array) -> Array:
    """How many events followed each. Those of one visit share the mean of their places."""
    back = np.empty(len(times), np.float32)
    for row in range(len(indptr) - 1):
        start, end = indptr[row], indptr[row + 1]
        for stop in range(start + 1, end + 1):
            if stop == end or times[stop] != times[start]:
                for entry in range(start, stop):
                    back[entry] = end - stop + (stop - start - 1) / 2
                start = stop
    return back


def latest(indptr: Array, items: Array, times: Array, hashes: Array, limit: int) -> Array:
    """Mark about the last ``limit`` events of each row. A visit that is too long is sampled."""
    return latest_of_each(indptr, items, times, hashes, np.full(len(indptr) - 1, limit))


@jit
def latest_of_each(
    indptr: Array, items: Array, times: Array, hashes: Array, limits: Array
) -> Array:
    kept = np.zeros(len(items), np.bool_)
    for row in range(len(indptr) - 1):
        first, end = indptr[row], indptr[row + 1]
        start = stop = max(first, end - limits[row])
        while first < start < end and times[start - 1] == times[start]:
            start -= 1
        cut = stop
        while start < cut and stop < end and times[stop] == times[start]:
            stop += 1
        for entry in range(start, stop):
            draw = mix(hashes[items[entry]] + np.uint64(end - first)) % np.uint64(stop - start)
            kept[entry] = draw < stop - cut
        for entry in range(stop, end):
            kept[entry] = True
    return kept


@jit
def _place(places: Array, columns: Array, item: int, first: int, count: int) -> int:
    """Where ``columns[first:count]`` has the item, or -1. ``places`` need never be cleared, which
    for one user would take longer than all the rest."""
    at = np.int64(places[item])
    return int(at) if first <= at < count and columns[at] == item else -1


@jit
def preferences(
    likes: Csr, events: Csr, kinds: Array, back: Array, worth: Array, recency: Array, size: int
) -> Csr:
    """Add the evidence to the goal's likes, and weigh each item by when the user last met it.

    An item gains ``worth[kind]`` once for each kind of evidence. Its weight is then multiplied by
    ``recency[0] + recency[1] / (1 + places back / recency[2])``.
    """
    indptr = np.zeros(len(likes.indptr), np.int64)
    room = len(likes.columns)
    for kind in kinds:
        room += kind >= EVIDENCE
    columns, values = np.empty(room, np.int32), np.empty(room, np.float32)
    nearest, had = np.empty(room, np.float32), np.zeros(room, np.uint8)
    places, count = np.empty(size, np.int32), 0
    for row in range(len(indptr) - 1):
        first = count
        for entry in range(likes.indptr[row], likes.indptr[row + 1]):
            columns[count], values[count] = likes.columns[entry], likes.values[entry]
            places[columns[count]] = count
            count += 1
        for entry in range(events.indptr[row], events.indptr[row + 1]):
            item, kind = events.columns[entry], kinds[entry]
            at = _place(places, columns, item, first, count)
            if kind >= EVIDENCE and at < 0:
                columns[count], values[count], places[item], at = item, 0, count, count
                count += 1
            if at >= 0:
                nearest[at] = back[entry]
                if kind >= EVIDENCE and not had[at] >> kind & 1:
                    values[at] += worth[kind]
                    had[at] |= 1 << kind
        for own in range(first, count):
            values[own] *= recency[0] + recency[1] / (1 + nearest[own] / recency[2])
        indptr[row + 1] = count
    return Csr(indptr, columns[:count], values[:count])


@jit
def summarise(
    events: Csr, times: Array, kinds: Array, now: int, span: float, size: int
) -> tuple[Csr, Array, Array, Array]:
    """Each user's distinct items, latest first, with the places back of their last event.

    Also return their (entries, WEIGHTINGS) weights, their (entries, OWN) figures, and each user's
    (CONTEXT,) figures. The values of ``events`` are strengths.
    """
    users, room = len(events.indptr) - 1, len(times)
    indptr, columns = np.zeros(users + 1, np.int64), np.empty(room, np.int32)
    nearest, back = np.empty(room, np.float32), places_back(events.indptr, times)
    weights, own = np.zeros((room, WEIGHTINGS), np.float32), np.zeros((room, OWN), np.float32)
    context, bought = np.zeros((users, CONTEXT), np.float32), np.empty((room, 2), np.int64)
    places, count = np.empty(size, np.int32), 0
    for row in range(users):
        first, start, end = count, events.indptr[row], events.indptr[row + 1]
        visits, fast, slowly, last_size = 0, np.float32(2), np.float32(1 / 0.9), 0
        for entry in range(end - 1, start - 1, -1):
            if entry == end - 1 or times[entry] != times[entry + 1]:
                visits, fast, slowly = visits + 1, fast * np.float32(visits < 30) / 2, slowly * 0.9
            last_size += visits == 1
            item, kind, strength = events.columns[entry], kinds[entry], events.values[entry]
            if _place(places, columns, item, first, count) < 0:
                columns[count], nearest[count], places[item] = item, back[entry], count
                count += 1
            at, slow = places[item], np.float32(1) / (1 + back[entry] / np.float32(2))
            if kind == DISLIKE:
                weights[at, DISLIKED] = 1
                continue
            if kind == LIKE and own[at, c.TIMES_CHOSEN] == 0 and weights[at, DISLIKED]:
                continue  # a later rating holds
            weights[at, FLAT] = max(weights[at, FLAT], strength)
            weights[at, SLOW] = max(weights[at, SLOW], strength * slow)
            weights[at, FAST] = max(weights[at, FAST], strength * fast)
            weights[at, LAST] = max(weights[at, LAST], strength * (visits == 1))
            if kind >= EVIDENCE:
                weights[at, DISLIKED + kind - 1] = max(weights[at, DISLIKED + kind - 1], slow)
                own[at, c.EVIDENCE_COUNTS[kind - EVIDENCE]] += 1
                recency = c.EVIDENCE_RECENCIES[kind - EVIDENCE]
                own[at, recency] = max(own[at, recency], slow)
            elif strength > 0 and (own[at, c.TIMES_CHOSEN] == 0 or bought[at, 0] != times[entry]):
                bought[at, 1] = bought[at, 1] if own[at, c.TIMES_CHOSEN] else times[entry]
                bought[at, 0] = times[entry]
                own[at, c.TIMES_CHOSEN] += 1
                own[at, c.LATELY_CHOSEN] += slowly
        indptr[row + 1] = count
        if count == first:
            continue
        moment = max(now, times[end - 1])
        dated = span > 0 and times[end - 1] != NO_TIME
        for at in range(first, count):
            own[at, c.EVER_CHOSEN] = own[at, c.TIMES_CHOSEN] > 0
            own[at, c.SHARE_OF_VISITS] = own[at, c.TIMES_CHOSEN] / visits
            own[at, c.JUST_MET], own[at, c.OWN_DISLIKE] = weights[at, FAST], weights[at, DISLIKED]
            if dated and own[at, c.TIMES_CHOSEN] and bought[at, 1] != NO_TIME:
                own[at, c.TIME_SINCE] = 100 * (moment - bought[at, 1]) / span
            if dated and own[at, c.TIMES_CHOSEN] > 1 and bought[at, 0] != NO_TIME:
                rhythm = (bought[at, 1] - bought[at, 0]) / (own[at, c.TIMES_CHOSEN] - 1)
                own[at, c.DUE] = (moment - bought[at, 1] + 1) / rhythm  # 1 when it is due
            for column in _LOGGED:
                if own[at, column] == 1:
                    own[at, column] = _LOG_2
                elif own[at, column] != 0:
                    own[at, column] = np.log(_ONE + own[at, column])  # faster than log1p
            own[at, c.OWN_STRENGTH] = weights[at, FLAT]
            own[at, c.PLACES_BACK] = np.log(_ONE + nearest[at])
            context[row, c.REPEATING] += (own[at, c.TIMES_CHOSEN] - _LOG_2) / (count - first)
        context[row, c.ITEMS_MET], context[row, c.VISITS] = np.log(count - first), np.log(visits)
        context[row, c.LAST_VISIT_SIZE] = np.log(last_size)
        context[row, c.IDLE_TIME] = np.log1p(100 * (moment - times[end - 1]) / span) if dated else 0
    return Csr(indptr, columns[:count], nearest[:count]), weights[:count], own[:count], context


@jit
def tally(events: Csr, times: Array, kinds: Array, now: int, span: float, size: int) -> Array:
    """(size, TALLIES). Those of two blocks add, but for ``AGE``, where the greater holds."""
    sums, owner = np.zeros((size, TALLIES), np.float32), np.full(size, -1, np.int32)
    back = places_back(events.indptr, times)
    for row in range(len(events.indptr) - 1):
        length = events.indptr[row + 1] - events.indptr[row]
        for entry in range(events.indptr[row + 1] - 1, events.indptr[row] - 1, -1):
            item, kind = events.columns[entry], kinds[entry]
            ahead = np.int64(events.columns[min(entry + length, len(kinds) - 1)])
            prefetch(sums, ahead * TALLIES)
            prefetch(sums, ahead * TALLIES + TALLIES - 1)
            sums[item, 1 + kind] += 1
            if kind == DISLIKE or owner[item] == row:
                continue
            owner[item] = row
            sums[item, USERS] += 1
            sums[item, LATELY] += 1 / (1 + back[entry] / 2)
            sums[item, EARLY] += 1 / (1 + (length - 1 - back[entry]) / 10)
            sums[item, STRENGTH] += events.values[entry]
            if span > 0 and times[entry] != NO_TIME:
                age = np.float32(max(now - times[entry], 0) / span)
                sums[item, AGE] = max(sums[item, AGE], age)
                for trend in range(3):
                    if age < 12 * _TREND_SPANS[trend]:
                        sums[item, TRENDS + trend] += np.exp(-age / np.float32(_TREND_SPANS[trend]))
    return sums


@jit
def last_of_each(events: Csr) -> Array:
    """Mark the last event that a row has of each item."""
    kept, size = np.empty(len(events.columns), np.bool_), 0
    for item in events.columns:
        size = max(size, item + 1)
    owner = np.full(size, -1, np.int32)
    for row in range(len(events.indptr) - 1):
        for entry in range(events.indptr[row + 1] - 1, events.indptr[row] - 1, -1):
            kept[entry], owner[events.columns[entry]] = owner[events.columns[entry]] != row, row
    return kept


@jit
def kept_events(
    indptr: Array, items: Array, values: Array, times: Array, events: Array, kept: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """The same arrays for the events that a mask keeps. Each is copied, so nothing branches."""
    count = 0
    for flag in kept:
        count += flag
    ends, room, at = np.zeros(len(indptr), np.int64), count + 1, np.uint64(0)
    own_items, own_values = np.empty(room, items.dtype), np.empty(room, values.dtype)
    own_times, own_events = np.empty(room, times.dtype), np.empty(room, events.dtype)
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            own_items[at], own_values[at] = items[entry], values[entry]
            own_times[at], own_events[at] = times[entry], events[entry]
            at += np.uint64(kept[entry])
        ends[row + 1] = at
    return ends, own_items[:count], own_values[:count], own_times[:count], own_events[:count]
