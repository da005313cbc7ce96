"""What users did, in the order of time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import NO_TIME, Array, Csr
from hashrec_spark.kernels.grouping import in_order_of_time
from hashrec_spark.kernels.timeline import kept_events


class History(NamedTuple):
    """Each user's events, oldest first, with repeats as they came.

    The events of one time are a visit, and have no order among themselves. Events without a time
    are one visit, before all others.
    """

    indptr: Array
    items: Array
    values: Array
    times: Array
    """int64 milliseconds, or ``NO_TIME``."""
    events: Array
    """uint8: a place in the layout's events."""

    @classmethod
    def of(
        cls,
        users: int,
        rows: Array,
        items: Array,
        values: Array,
        times: Array | None = None,
        events: Array | None = None,
    ) -> History:
        """From loose events, whose order makes no difference."""
        times = np.full(len(rows), NO_TIME) if times is None else times
        events = np.zeros(len(rows), np.uint8) if events is None else events
        order, indptr = in_order_of_time(users, rows, times, items, events, values)
        return cls(indptr, *(column.take(order) for column in (items, values, times, events)))

    @classmethod
    def untimed(cls, entries: Csr) -> History:
        count = len(entries.values)
        return cls(*entries, np.full(count, NO_TIME), np.zeros(count, np.uint8))

    @property
    def entries(self) -> Csr:
        return Csr(self.indptr, self.items, self.values)

    def take(self, rows: Array) -> History:
        indptr, places = self.entries.places_of(rows)
        return History(indptr, *(column.take(places) for column in self[1:]))

    def where(self, kept: Array) -> History:
        if np.count_nonzero(kept) == len(kept):
            return self
        return History(*kept_events(*self, kept))
