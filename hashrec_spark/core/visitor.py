"""What a caller says of one visitor, as the arrays that the batch would have made of it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import NO_TIME, Array, Csr
from hashrec_spark.core.attributes import tokens
from hashrec_spark.core.folder import Ids
from hashrec_spark.core.history import History
from hashrec_spark.core.rules import as_text
from hashrec_spark.errors import DataError
from hashrec_spark.layout import EVENT, ITEM, USER, Layout

Event = str | int | Mapping[str, Any]
"""An item's id, or ``item`` with any of ``timestamp``, ``event`` and ``rating``."""

TIMESTAMP, RATING = "timestamp", "rating"
_KEYS = {ITEM, TIMESTAMP, EVENT, RATING}
_STEP = 60_000  # milliseconds between events that have an order and no times


@dataclass(frozen=True)
class Visitors:
    ids: Ids
    layout: Layout
    usual: float
    """The value of an event that has none."""
    now: int
    """The latest time that training saw, or ``NO_TIME``."""
    profile: pa.Schema
    """The columns of the profiles, without the id."""

    def indexes(self, items: Iterable[Any]) -> Array:
        """int32, with -1 for an unknown item. ``7.0`` is ``7``, unless an item is spelled so."""
        texts = [
            str(item) if type(item) in (str, int) else as_text(item)
            for item in listed(items, "items")
        ]
        found = self.ids.find(texts)
        for row, text in enumerate(texts):
            if "." in text and found[row] < 0 and (whole := re.fullmatch(r"(-?\d+)\.0+", text)):
                found[row] = self.ids.find([whole[1]])[0]
        return found

    def history(self, given: Iterable[Event]) -> History:
        """Unknown items are left out. Where no event has a time, the order stands in for them."""
        rows = [self._event(event) for event in listed(given, "A history")]
        ids, *others = zip(*rows, strict=True) if rows else [()] * 4
        values, times, kinds = map(np.array, others, (np.float32, np.int64, np.uint8))
        items = self.indexes(ids)
        if self.now != NO_TIME and not np.count_nonzero(times != NO_TIME):
            times = np.arange(self.now - _STEP * (len(rows) - 1), self.now + 1, _STEP)
        known = items >= 0
        columns = (column[known] for column in (items, values, times, kinds))
        return History.of(1, np.zeros(np.count_nonzero(known), np.int32), *columns)

    def traits(self, profile: Mapping[str, Any] | None) -> Csr:
        cells = [self._tokens(n, value) for n, value in (profile or {}).items() if n != USER]
        if not cells:
            return Csr.empty(1)
        found = np.unique(np.concatenate(cells))
        return Csr(np.array([0, len(found)]), found, np.ones(len(found), np.float32))

    @cached_property
    def _bare(self) -> tuple[float, int, int]:
        return self._event({ITEM: None})[1:]

    def _event(self, event: Event) -> tuple[Any, float, int, int]:
        """Its item, value, time and type."""
        if isinstance(event, str | int) or not isinstance(event, Mapping):
            return event, *self._bare
        if not event.keys() <= _KEYS or ITEM not in event:
            raise DataError(
                f"An event has `item`, and may have `timestamp`, `event` and `rating`. This one "
                f"has {', '.join(map(str, event)) or 'nothing'}."
            )
        value, time = self._value(event.get(RATING)), _time(event.get(TIMESTAMP))
        return event[ITEM], value, time, self._kind(event.get(EVENT))

    def _tokens(self, name: str, value: Any) -> Array:
        if name not in self.profile.names:
            columns = ", ".join(self.profile.names) or "none"
            raise DataError(f"The model's profiles have no column {name!r}. They have: {columns}.")
        kind = self.profile.field(name).type
        several = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
        if pa.types.is_nested(kind) and not pa.types.is_list(kind):
            return np.empty(0, np.int32)  # training reads no maps or structs
        try:
            return _tokens_of(name, kind, *(value if several else [value]))
        except (pa.ArrowException, TypeError):
            raise DataError(f"The profile's {name} must be a {kind}, not {value!r}.") from None

    def _kind(self, name: Any) -> int:
        events = self.layout.events
        if _is_missing(name):
            return events.index((self.layout.goal or events)[0]) if events else 0
        if (text := as_text(name).strip().lower()) not in events:
            known = f"It knows {', '.join(events)}." if events else "It was trained without types."
            raise DataError(f"The model knows no event {name!r}. {known}")
        return events.index(text)

    def _value(self, value: Any) -> float:
        if _is_missing(value):
            return self.usual
        with suppress(TypeError, ValueError):
            if math.isfinite(number := float(value)):
                return min(max(number, -3e38), 3e38)
        raise DataError(f"A rating must be a finite number, not {value!r}.")


@lru_cache(4096, typed=True)
def _tokens_of(name: str, kind: pa.DataType, *values: Any) -> Array:
    """Values such as a country come again and again. A list has the tokens of its members."""
    kind = kind.value_type if pa.types.is_list(kind) else kind
    return tokens(
        pa.RecordBatch.from_pydict({name: pa.array(values, from_pandas=True).cast(kind)})
    )[1]


def listed(values: Any, what: str) -> list[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise DataError(f"{what} must be a list, such as [{values!r}].")
    return list(values)


def _is_missing(value: Any) -> bool:
    return value is None or bool(value != value)


def _time(value: Any) -> int:
    """Milliseconds. A time without a zone is in UTC, and a number's size tells its unit."""
    if _is_missing(value):
        return int(NO_TIME)
    with suppress(TypeError, ValueError, OverflowError):
        if isinstance(value, date | np.datetime64) or (isinstance(value, str) and "-" in value[1:]):
            moment = datetime.fromisoformat(str(value))
            return math.floor(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000 + 1e-3)
        size = abs(number := float(value))
        scale = 1e3 if size < 1e11 else 1 if size < 1e14 else 1e-3 if size < 1e17 else 1e-6
        return int(np.int64(round(number * scale)))
    raise DataError(f"A timestamp must be a datetime, ISO text or time since 1970, not {value!r}.")
