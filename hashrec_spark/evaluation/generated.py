"""Generated interactions with planted tastes, for the demo, the tests and the benchmarks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import Array

_OWN_SHARE = 0.7  # of a user's interactions and links, inside their group
_LIGHTEST, _HEAVIEST = 3, 0.2  # a user's interactions: this many, up to this share of the items


class Size(NamedTuple):
    users: int
    items: int
    ratings: int
    links: int
    groups: int

    def times(self, factor: float) -> Size:
        return Size._make([*(round(count * factor) for count in self[:4]), self.groups])


DOUBAN = Size(129_490, 58_541, 16_830_839, 1_692_952, 50)
"""The size of the Douban set of Ma et al. (2011)."""


def ratings(size: Size, seed: int = 0, users: range | None = None) -> pa.Table:
    """``user``, ``item`` and ``rating`` for a range of users, with no pair repeated.

    Activity is log-normal, and an item's popularity falls as 1 / (id + 30). A user's or an item's
    group is its id modulo ``size.groups``. Items of a user's own group are chosen more often and
    rated higher.
    """
    users = users or range(size.users)
    random = np.random.default_rng([seed, users.start])
    wanted = round(size.ratings * len(users) / size.users)
    activity = random.lognormal(0, 1.3, len(users))
    activity = np.clip(activity * wanted / activity.sum(), _LIGHTEST, _HEAVIEST * size.items)
    weights = np.cumsum(1 / (np.arange(size.items) + 30))
    pairs = np.empty(0, np.int64)
    while (missing := wanted - len(pairs)) > 0:
        draws = random.multinomial(missing * 3 // 2 + 10, activity / activity.sum())
        user = np.repeat(np.arange(users.start, users.stop), draws)
        item = np.searchsorted(weights, random.random(len(user)) * weights[-1])
        item = _towards_group(item, user, size.items, size.groups, random)
        pairs = _distinct(np.concatenate((pairs, user * size.items + item)))
    user, item = np.divmod(random.permutation(pairs)[:wanted], size.items)
    own = user % size.groups == item % size.groups
    stars = np.clip(np.rint(random.normal(np.where(own, 4.3, 2.8), 0.9)), 1, 5)
    return pa.table({"user": user, "item": item, "rating": stars})


def tags(size: Size, count: int, seed: int = 0) -> pa.Table:
    """``user``, ``item`` and one of ``count`` tags, mostly of the group of either."""
    pairs, random = (
        ratings(size, seed).select(["user", "item"]),
        np.random.default_rng([seed, 2, 1]),
    )
    owner = np.where(random.random(len(pairs)) < 0.5, pairs["user"], pairs["item"])
    tag = _towards_group(random.integers(count, size=len(pairs)), owner, count, size.groups, random)
    return pairs.append_column("tag", [tag])


def links(size: Size, seed: int = 0) -> pa.Table:
    """``truster`` and ``trustee``, mostly of one group."""
    random = np.random.default_rng([seed, 1, 1])
    truster, trustee = random.integers(0, size.users, (2, size.links * 5 // 4))
    trustee = _towards_group(trustee, truster, size.users, size.groups, random)
    pairs = _distinct((truster * size.users + trustee)[truster != trustee])
    truster, trustee = np.divmod(random.permutation(pairs)[: size.links], size.users)
    return pa.table({"truster": truster, "trustee": trustee})


def _towards_group(
    ids: Array, owners: Array, count: int, groups: int, random: np.random.Generator
) -> Array:
    moved = ids - ids % groups + owners % groups
    return np.where((random.random(len(ids)) < _OWN_SHARE) & (moved < count), moved, ids)


def _distinct(values: Array) -> Array:
    values = np.sort(values)
    return np.asarray(values[np.diff(values, prepend=-1) > 0])
