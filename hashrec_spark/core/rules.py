"""The business rules, as plain arrays with a row for each item. docs/lists.md describes them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.errors import ConfigError
from hashrec_spark.kernels.selection import Caps, ruled_out

Segment = tuple[tuple[int, ...], ...]
"""For each pair of ``match``, the numbers of the values that a profile shares with any item."""

_MOST_TIERS = 4
_NO_STARTS, _NOTHING = np.zeros(1, np.int64), np.empty(0, np.int32)
_NO_CAPS = Caps(_NOTHING, _NO_STARTS, _NOTHING, _NO_STARTS, _NOTHING)


def as_text(value: Any) -> str:
    """What two values must share in order to match: 7, 7.0 and "7" do. Empty if it is missing."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating | Decimal):
        if not np.isfinite(number := float(value)):
            return ""
        return str(int(value)) if number.is_integer() else repr(number)
    return "" if value is None else str(value)


@dataclass(frozen=True)
class Rules:
    """To save them, save the two fields. Nothing writes to either, and no rule needs to be set."""

    arrays: Mapping[str, Array] = field(default_factory=dict)
    """``eligible`` and ``promoted`` (bool), ``boost`` (positive float32), the fields of ``Caps``,
    and for the n-th pair of ``match`` each value's items as ``starts_n`` and ``items_n``."""
    spec: Mapping[str, Any] = field(default_factory=dict)
    """Fit for JSON: ``slots``; ``match``, each profile column with its item column's values;
    ``capped``, the first label of each capped column and then their number; and ``grouped``,
    whether the last of those columns names products."""

    @cached_property
    def caps(self) -> Caps:
        if "limits" not in self.arrays:
            return _NO_CAPS
        return Caps(*(np.asarray(self.arrays[name]) for name in Caps._fields))

    @cached_property
    def boost(self) -> Array | None:
        return np.asarray(self.arrays["boost"]) if "boost" in self.arrays else None

    @cached_property
    def numbers(self) -> dict[str, dict[str, int]]:
        """For each profile column of ``match``, the number of each value."""
        pairs = self.spec.get("match", ())
        return {column: {text: n for n, text in enumerate(texts)} for column, texts in pairs}

    def segment(self, profile: Mapping[str, Any] | None) -> Segment:
        """``profile`` has a value, or a list of them, for each profile column of ``match``."""
        found = []
        for column, numbers in self.numbers.items():
            if not profile or column not in profile:
                raise ConfigError(f"recommend.match needs a profile with a value for `{column}`.")
            given = profile[column]
            several = isinstance(given, Iterable) and not isinstance(given, str)
            texts = map(as_text, given if several else [given])
            found.append(tuple(sorted({numbers[text] for text in texts if text in numbers})))
        return tuple(found)

    def matching(self, order: Array, segment: Segment, size: int) -> Array:
        """Those of ``order`` that share a value with the segment in every pair."""
        for pair, values in enumerate(segment):
            starts, items = self.arrays[f"starts_{pair}"], self.arrays[f"items_{pair}"]
            shared = np.zeros(size, np.bool_)
            for value in values:
                shared[items[starts[value] : starts[value + 1]]] = True
            order = order[shared[order]]
        return order

    def meeting(self, condition: str, order: Array) -> Array:
        """Those of ``order`` that are ``eligible``, or ``promoted``. All, without such a rule."""
        return order[self.arrays[condition][order]] if condition in self.arrays else order

    def tiers(self, order: Array) -> list[Array]:
        """Parts of ``order`` with like boosts. Only the least boosted items are in none."""
        if self.boost is None or not len(order):
            return []
        halvings = np.log2(self.boost[order].max() / self.boost[order]).astype(np.int32)
        levels = np.array_split(np.unique(halvings)[:-1], _MOST_TIERS)
        return [order[np.isin(halvings, own)] for own in levels if len(own)]

    def boosted(self, items: Array, scores: Array, log_odds: float) -> Array:
        if self.boost is None:
            return scores
        factors = self.boost[items]
        if log_odds:
            return np.asarray(scores + np.log(factors) / np.float32(log_odds))
        return np.where(scores < 0, scores / factors, scores * factors)

    def longest(self, order: Array, size: int) -> int:
        """No list of these items can be longer, so no search need try to make one."""
        caps, longest = self.caps, len(order)
        present = np.zeros(size, np.bool_)
        present[order] = True
        for first, last in pairwise(self.spec.get("capped", ())):
            starts = caps.member_starts[first : last + 1]
            members = caps.members[starts[0] : starts[-1]]
            before = np.concatenate(([0], np.cumsum(present[members])))
            capped = np.minimum(np.diff(before[starts - starts[0]]), caps.limits[first:last])
            free = present.copy()
            free[members] = False
            longest = min(longest, int(capped.sum() + np.count_nonzero(free)))
        return longest

    def excluded(self, seen: Csr, others: Csr | None, size: int) -> Csr:
        """The items of both, and every variant of a product that was seen."""
        if self.spec.get("grouped"):
            return self._ruled_out(seen, others or seen, self.spec["capped"][-2], size)
        if others is None:
            return seen
        return self._ruled_out(seen, others, len(self.caps.limits), size)

    def blocked(self, lists: Array, excluded: Csr, size: int) -> Csr:
        """``excluded``, and whatever cannot be added to these (n, k) lists."""
        return self._ruled_out(as_rows(lists), excluded, 0, size)

    def _ruled_out(self, held: Csr, others: Csr, first_label: int, size: int) -> Csr:
        indptr, items = ruled_out(held[:2], others[:2], self.caps, first_label, size)
        return Csr(indptr, items, np.ones(len(items), np.float32))


def as_rows(lists: Array) -> Csr:
    """(n, k) lists that end in -1, as sparse rows in the lists' order."""
    present = lists >= 0
    indptr = np.concatenate(([0], np.cumsum(present.sum(axis=1))))
    return Csr(indptr, lists[present].astype(np.int32), np.ones(indptr[-1], np.float32))
