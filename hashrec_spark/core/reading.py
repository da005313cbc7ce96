"""What values and event types mean: likes, dislikes and evidence, and how much each weighs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.history import History
from hashrec_spark.kernels.grouping import Merge, group
from hashrec_spark.kernels.timeline import DISLIKE, EVIDENCE, KINDS, LIKE, places_back, preferences


@dataclass(frozen=True)
class Reading:
    counts: bool
    """Whether values are counts, of which the logarithm is used."""
    positive_above: float | None
    """Where a like's strength starts. None keeps every value, as the paper's objective does."""
    like_above: float = -np.inf
    """The end of the low ratings, where the values are a scale."""
    usual: tuple[float, float] = (-3e38, 3e38)
    """The least and the greatest strength, outliers aside."""
    mean: float = 1
    """The mean strength of a like."""
    kinds: tuple[int, ...] = (LIKE,)
    """For each event type of the layout."""
    worth: tuple[float, ...] = (0, 0, *(0.1,) * (KINDS - 2))
    """What each kind of evidence counts for in training, where an average like counts 1."""
    recency: tuple[float, float, float] = (1, 0, 1)
    """As ``kernels.timeline.preferences`` takes it."""

    def strengths(self, values: Array) -> Array:
        """A value far outside the usual ones counts as the nearest of them."""
        values = values - np.float32(self.positive_above or 0)
        if self.counts:
            values = np.log1p(np.maximum(values, 0))
        values, (least, most) = np.asarray(values), fence(*self.usual)
        values[values > min(most, 3e38)] = self.usual[1]
        values[values < max(least, -3e38)] = self.usual[0]
        return values

    def is_like(self, values: Array) -> Array:
        if self.positive_above is None:
            return np.ones(len(values), np.bool_)
        return values > np.float32(max(self.positive_above, self.like_above))

    def kinds_of(self, history: History) -> Array:
        """A value speaks of the goal alone: a view with no quantity is still a view."""
        kinds, liked = self._types(history), self.is_like(history.values)
        if np.count_nonzero(liked) == len(liked):
            return kinds
        disliked = (kinds == LIKE) & ~liked
        if self.counts and disliked.any():  # a return nets against the purchases of its item
            pairs = history.entries.rows.astype(np.int64) << 32 | history.items
            pairs, goal = np.unique(pairs, return_inverse=True)[1], kinds == LIKE
            net = np.bincount(pairs, np.where(goal, history.values, 0))
            disliked = goal & ~self.is_like(net)[pairs]
        return np.asarray(kinds + disliked * np.uint8(DISLIKE))

    def _types(self, history: History) -> Array:
        table = bytes(self.kinds).ljust(256, b"\0")  # far faster than indexing by bytes
        return np.frombuffer(bytearray(history.events.tobytes()).translate(table), np.uint8)

    def merged(self, history: History) -> Csr:
        """The goal's events, with repeats merged."""
        goal = history.where(self._types(history) == LIKE)
        keys, merge = [goal.entries.rows, goal.items], Merge.SUM if self.counts else Merge.LATEST
        return group(len(goal.indptr) - 1, keys, goal.values, goal.times, merge)

    def preferences(self, merged: Csr, history: History | None) -> Csr:
        """What the factors are fitted to: each user's liked items, with their weights."""
        likes = merged.where(self.is_like(merged.values))
        likes = likes._replace(values=self.strengths(likes.values))
        if history is None or self.positive_above is None:
            return likes
        worth = np.array(self.worth, np.float32) * np.float32(self.mean)
        back, size = places_back(history.indptr, history.times), history.items.max(initial=0) + 1
        recency = np.array(self.recency, np.float32)
        kinds = self.kinds_of(history)
        return preferences(likes, history.entries, kinds, back, worth, recency, int(size))

    def relative(self, history: History, kinds: Array) -> Array:
        """Each event's weight in a history, where an average like has 1."""
        liked = np.minimum(self.strengths(history.values) / np.float32(self.mean), 4)
        liked *= kinds == LIKE
        if kinds.max(initial=0) >= EVIDENCE:
            liked += np.array(self.worth, np.float32).take(kinds)
        return np.asarray(liked)


def fence(low: float, high: float) -> tuple[float, float]:
    """Beyond these two, a value is no part of the scale that runs from ``low`` to ``high``."""
    room = 3 * max(high - low, abs(high), abs(low))
    return low - room, high + room
