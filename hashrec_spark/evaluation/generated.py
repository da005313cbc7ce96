"""Generated interactions with planted tastes, for the demo, the tests and the benchmarks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import Array

_OWN_SHARE = 0.7  # of a user's interactions and links, inside their group
_START, _DAY, _SPAN = 1_735_689_600, 86_400, 365  # times are seconds, in the year 2025
_STRAY_SHARE = 0.2  # of a user's items, which come at no particular place in their order
_LIGHTEST, _HEAVIEST = 3, 0.2  # a user's interactions: this many, up to this share of the items
_CATEGORIES = ("books", "games", "garden", "kitchen", "music", "shoes", "tools", "toys")
_BRANDS, _COUNTRIES = ("Alder", "Birch", "Cedar", "Elm", "Fir"), ("DE", "FR", "GB", "US")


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


def ratings(size: Size, seed: int = 0, users: range | None = None, timed: bool = False) -> pa.Table:
    """``user``, ``item`` and ``rating`` for a range of users, with no pair repeated.

    Activity is log-normal, and an item's popularity falls as 1 / (id + 30). A user's or an item's
    group is its id modulo ``size.groups``. Items of a user's own group are chosen more often and
    rated higher. ``timed`` adds a ``timestamp`` in seconds: items have places on a circle, and each
    user goes round it from a place of their own, so that the last items tell of the next.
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
    columns = {"user": user, "item": item, "rating": stars}
    if timed:
        places = np.random.default_rng([seed, 3, 1]).random(size.items)
        columns["timestamp"] = _times(places[item], user - users.start, len(users), random)
    return pa.table(columns)


class Shop(NamedTuple):
    events: pa.Table
    """``user``, ``item``, ``event`` (view, cart or buy), ``timestamp``, and ``basket`` of a buy."""
    items: pa.Table
    """``item``, ``title``, ``category``, ``brand``, ``product``, ``price``, ``margin``,
    ``in_stock``, ``is_new`` and the list ``sold_in``. The new items have no events."""
    profiles: pa.Table
    """``user``, ``country`` and ``interest``. The last twentieth have no events."""


def shop(users: int = 400, items: int = 200, seed: int = 0) -> Shop:
    """A year of a small shop.

    A user looks mostly at one category, carts half of what they see and buys most of that, some
    of it on a later visit. The items ``i`` and ``i + 8``, where ``i % 16 < 8``, are often bought
    together. ``i`` and ``i + 16``, where ``i % 32 < 16``, are variants of one product.
    """
    random, groups = np.random.default_rng([seed, 4, 1]), len(_CATEGORIES)
    active, sold = users - users // 20, items - items // 20
    seen = ratings(Size(active, sold, active * min(20, sold // 6), 0, groups), seed, timed=True)
    user, item, time = (seen[name].to_numpy() for name in ("user", "item", "timestamp"))
    visit = time - (time - _START) % (14 * _DAY) + user % 14 * _DAY
    carted = random.random(len(user)) < np.where(user % groups == item % groups, 0.7, 0.2)
    bought = carted & (random.random(len(user)) < 0.8)
    paid = visit + 1800 + 14 * _DAY * (random.random(len(user)) < 0.3)
    paired = bought & (random.random(len(user)) < 0.6) & (item ^ groups < sold)
    parts = [
        ("view", user, item, visit + random.integers(600, size=len(user))),
        ("cart", user[carted], item[carted], visit[carted] + 900),
        ("buy", user[bought], item[bought], paid[bought]),
        ("buy", user[paired], item[paired] ^ groups, paid[paired]),
    ]
    event = np.repeat([part[0] for part in parts], [len(part[1]) for part in parts])
    user, item, time = (np.concatenate([part[n] for part in parts]) for n in (1, 2, 3))
    basket = np.unique(time * users + user, return_inverse=True)[1]
    events = {"user": user, "item": item, "event": event, "timestamp": time}
    events["basket"] = pa.array(basket, mask=event != "buy")
    ids = np.arange(users)
    profiles = {"user": ids, "country": random.choice(_COUNTRIES, users)}
    profiles["interest"] = np.take(_CATEGORIES, ids % groups)
    return Shop(pa.table(events), _catalogue(items, sold, random), pa.table(profiles))


def _catalogue(count: int, sold: int, random: np.random.Generator) -> pa.Table:
    item, groups = np.arange(count), len(_CATEGORIES)
    category, product = np.take(_CATEGORIES, item % groups), item & ~(2 * groups)
    brand = np.take(_BRANDS, product // groups % len(_BRANDS))
    markets = random.random((count, len(_COUNTRIES))) < 0.7
    return pa.table(
        {
            "item": item,
            "title": [f"{b} {c} {i}" for b, c, i in zip(brand, category, item, strict=True)],
            "category": category,
            "brand": brand,
            "product": product,
            "price": random.lognormal(3, 0.8, count).round(2),
            "margin": random.uniform(0.05, 0.5, count).round(2),
            "in_stock": random.random(count) < 0.9,
            "is_new": item >= sold,
            "sold_in": [np.compress(own, _COUNTRIES).tolist() for own in markets],
        }
    )


def _times(places: Array, user: Array, users: int, random: np.random.Generator) -> Array:
    """Each user is active for a quarter of the span or more."""
    origin, length, start = random.random((3, users))
    length = 0.25 + 0.75 * length
    stray = random.random(len(user)) < _STRAY_SHARE
    progress = np.where(stray, random.random(len(user)), (places - origin[user]) % 1)
    share = (start * (1 - length))[user] + progress * length[user]
    return np.asarray(_START + (share * _SPAN * _DAY).astype(np.int64))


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
