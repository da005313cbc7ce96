"""How much each signal adds to the blend's score, and which of a user's own items is behind it."""

from __future__ import annotations

import numpy as np

from hashrec_spark.arrays import Array, Csr, from_half
from hashrec_spark.core.item_tables import NEW
from hashrec_spark.core.signals import Pooled, Signals, Users
from hashrec_spark.kernels import features as f
from hashrec_spark.kernels import signals as s
from hashrec_spark.kernels import timeline as t
from hashrec_spark.kernels.explaining import strongest


def _with_logs(*lanes: int) -> list[int]:
    return [*lanes, *(f.LOGS + lane for lane in lanes)]


SIGNALS = {
    "popular": [f.ITEM + column for column in (0, 1, 2, 7, 8, 9, 10, 11, 13)],
    "taste": _with_logs(f.TASTES, f.TASTES + 4, f.TASTES + 5),
    "recent_taste": _with_logs(f.TASTES + 1, f.TASTES + 2),
    "neighbours": _with_logs(t.FLAT, t.SLOW, t.FAST, t.LAST, 5, 6, 7, s.SECOND_HOP),
    "next": _with_logs(*(s.NEXT + lane for lane in (t.FLAT, t.SLOW, t.FAST, t.LAST))),
    "attributes": [
        *_with_logs(s.ATTRIBUTE, *(f.ALIKE + lane for lane in (0, 1, 2, 3, 5, 6, 7))),
        f.ITEM + NEW,
    ],
    "trending": [f.ITEM + column for column in (3, 4, 5, 6, 12)],
    "interest": [f.OWN + column for column in (3, 4, 5, 6, 7, 8, 11)],
    "repeat": [f.OWN + column for column in (0, 1, 2, 9, 10, 13, 14, 15)],
    "dislikes": [
        *_with_logs(t.DISLIKED, f.ALIKE + t.DISLIKED, f.TASTES + 3),
        f.OWN + 12,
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
                    units = from_half(signals.factors[own]) * signals.item_features[own, 15:]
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
