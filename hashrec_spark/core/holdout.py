"""Which rows a training holds out, so that the blend learns on a task like the one it will face."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hashrec_spark.arrays import NO_TIME, Array
from hashrec_spark.core.history import History

_NEVER = np.iinfo(np.int64).max
_RANDOM_SHARE = 0.12


@dataclass(frozen=True)
class Holdout:
    """Everyone's events after ``cut``; and, of a share of the other users, their last visit with a
    like of the goal. Of a user with only one visit, it is some of those likes, at random."""

    cut: int = _NEVER
    returning: float = 0
    """The share of the users with events on both sides of the cut who become examples."""
    others: float = 0
    seed: int = 0

    def split(
        self, history: History, liked: Array, user_hashes: Array, item_hashes: Array
    ) -> tuple[Array, Array]:
        """Mark the events that are held out, and the users who are examples."""
        rows, times, users = history.entries.rows, history.times, len(user_hashes)
        held, draws = times > self.cut, uniform(user_hashes, self.seed)
        later = np.bincount(rows[held], minlength=users) > 0
        sampled = ~later & (draws < self.others)
        at = np.flatnonzero(sampled[rows])
        own, when, likes = rows[at], times[at], liked[at]
        last = np.full(users, NO_TIME)
        np.maximum.at(last, own[likes], when[likes])
        ordered = last[own] > times[history.indptr[own]]
        drawn = (
            uniform(user_hashes[own] ^ item_hashes[history.items[at]], self.seed) < _RANDOM_SHARE
        )
        held[at] = np.where(ordered, when >= last[own], likes & drawn)
        kept = np.bincount(rows[held], minlength=users) < history.entries.lengths
        held[at] &= kept[own]
        targets = np.bincount(rows[held & liked], minlength=users) > 0
        return held, targets & kept & (sampled | (draws < self.returning))


def uniform(hashes: Array, seed: int) -> Array:
    """On [0, 1), from the hash and the seed alone."""
    mixed = (hashes + np.uint64(seed)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray((mixed >> np.uint64(40)) / 2**24)
