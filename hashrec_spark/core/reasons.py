"""How much each signal adds to the blend's score, and which of a user's own items is behind it."""

from __future__ import annotations

import numpy as np

from hashrec_spark.arrays import Array, Csr, from_half
from hashrec_spark.core.signals import Pooled, Signals, Users
from hashrec_spark.kernels import columns as c
from hashrec_spark.kernels import features as f
from hashrec_spark.kernels import signals as s
from hashrec_spark.kernels import timeline as t
from hashrec_spark.kernels.explaining import strongest


def _with_logs(*lanes: int) -> list[int]:
    return [*lanes, *(f.LOGS + lane for lane in lanes)]


def _of(group: int, *columns: int) -> list[int]:
    return [group + column for column in columns]


_LIKED = t.FLAT, t.SLOW, t.FAST, t.LAST
_ALL_BUT_DISLIKED = [lane for lane in range(t.WEIGHTINGS) if lane != t.DISLIKED]
SIGNALS = {
    "popular": [
        *_of(f.ITEM, c.POPULARITY, c.GOAL_RATE, c.DISLIKE_RATE, *c.EVIDENCE_RATES),
        *_of(f.ITEM, c.EARLINESS, c.MEAN_STRENGTH, c.LOG_LENGTH),
    ],
    "taste": _with_logs(*_of(f.TASTES, c.SCALED, c.PLAIN, c.COSINE)),
    "recent_taste": _with_logs(*_of(f.TASTES, c.TO_LAST, c.TO_RECENT)),
    "neighbours": _with_logs(*_ALL_BUT_DISLIKED, s.SECOND_HOP),
    "next": _with_logs(*_of(s.NEXT, *_LIKED)),
    "attributes": [*_with_logs(s.ATTRIBUTE, *_of(f.ALIKE, *_ALL_BUT_DISLIKED)), f.ITEM + c.NEW],
    "trending": _of(f.ITEM, c.RECENCY, c.TREND, c.QUICK_TREND, c.SLOW_TREND, c.ITEM_AGE),
    "interest": _of(f.OWN, *c.EVIDENCE_COUNTS, *c.EVIDENCE_RECENCIES, c.JUST_MET),
    "repeat": [
        *_of(f.OWN, c.TIMES_CHOSEN, c.LATELY_CHOSEN, c.DUE, c.EVER_CHOSEN, c.SHARE_OF_VISITS),
        *_of(f.OWN, c.TIME_SINCE, c.OWN_STRENGTH, c.PLACES_BACK),
    ],
    "dislikes": [
        *_with_logs(t.DISLIKED, f.ALIKE + t.DISLIKED, f.TASTES + c.TO_DISLIKED),
        f.OWN + c.OWN_DISLIKE,
    ],
    "trust": _with_logs(s.TRUST),
    "profile": _with_logs(s.SEGMENT),
}
"""The features of each signal."""


def added(pooled: Pooled, places: Array, network: f.Network) -> Array:
    """(signals, n, k): how far the log odds of some candidates would fall if one signal said of
    them what it says of the user's average candidate."""
    present = pooled.items >= 0
    usual = np.where(present[:, :, None], pooled.features, 0).sum(axis=1)
    usual /= np.maximum(present.sum(axis=1, keepdims=True), 1)
    listed = pooled.features[np.arange(len(places))[:, None], places]
    listed[~present.any(axis=1)] = 0
    everything = np.zeros(places.shape, np.int32)
    whole, falls = f.logits(listed, everything, network), []
    for columns in SIGNALS.values():
        without = listed.copy()
        without[:, :, columns] = usual[:, None, columns]
        falls.append(whole - f.logits(without, everything, network))
    return np.stack(falls)


def because(signals: Signals, users: Users, lists: Array, chosen: Array) -> Array:
    """For each listed item, the own item that gave most to its ``chosen`` signal, or -1."""
    lines, tables, names = signals.timelines(users.history), signals.tables, list(SIGNALS)
    found = np.full(lists.shape, -1, np.int32)
    flat, slow, fast = (lines.weights[:, lane] for lane in (t.FLAT, t.SLOW, t.FAST))
    for name, table, weights in (
        ("neighbours", tables.neighbours, flat + slow),
        ("next", tables.following, slow + fast),
    ):
        wanted = np.where(chosen == names.index(name), lists, -1)
        found = np.maximum(found, strongest(lines.own._replace(values=weights), table, wanted))
    for name, weights in (("taste", flat), ("recent_taste", slow), ("attributes", flat + slow)):
        for row in np.flatnonzero(((chosen == names.index(name)) & (lists >= 0)).any(axis=1)):
            places = np.flatnonzero((chosen[row] == names.index(name)) & (lists[row] >= 0))
            entries = slice(*lines.own.indptr[row : row + 2])
            if len(own := lines.own.columns[entries]):
                if name == "attributes":
                    alike = _cosines(tables.attributes, lists[row, places], own)
                else:
                    inverse = signals.item_features[own, c.INVERSE_LENGTH, None]
                    units = from_half(signals.factors[own]) * inverse
                    alike = from_half(signals.factors[lists[row, places]]) @ units.T
                alike = alike * weights[entries]
                found[row, places] = np.where(alike.max(axis=1) > 0, own[alike.argmax(axis=1)], -1)
    itself = np.isin(chosen, [names.index("interest"), names.index("repeat")])
    return np.where(itself, lists, found)


def _cosines(attributes: Csr, first: Array, second: Array) -> Array:
    both = attributes.take(np.concatenate((first, second)))
    tokens, columns = np.unique(both.columns, return_inverse=True)
    dense = np.zeros((len(both.lengths), len(tokens)), np.float32)
    dense[both.rows, columns] = both.values
    return np.asarray(dense[: len(first)] @ dense[len(first) :].T)
