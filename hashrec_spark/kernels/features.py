"""The numbers that the blend sees of a candidate, and the small network that scores them."""

from typing import Any, NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels.columns import (
    COSINE,
    INVERSE_LENGTH,
    PLAIN,
    PRODUCT_SCALE,
    USER_INVERSE_LENGTH,
)
from hashrec_spark.kernels.jit import jit
from hashrec_spark.kernels.lanes import (
    Width,
    load,
    maximum,
    minimum,
    prefetch,
    rough_log,
    store,
    total,
    width,
    zeros,
)
from hashrec_spark.kernels.signals import GROUP, SUMS

ALIKE, TASTES = SUMS, SUMS + GROUP
"""After the sums: likeness of attributes to the history, and products with the user's vectors."""
LOGS = TASTES + GROUP
"""All of those again, as the logarithm of each plus ``FLOOR``."""
ITEM, OWN, USER, FEATURES = 2 * LOGS, 2 * LOGS + 16, 2 * LOGS + 32, 2 * LOGS + 40
FLOOR = 0.02
VECTORS = 4
HIDDEN = 16

_G, _S, _L, _16, _H = (width(n) for n in (GROUP, SUMS, LOGS, 16, HIDDEN))
_ALIKE_ITEMS = 60


class Network(NamedTuple):
    """``linear . x + out . max(0, x hidden + bias)``, where x is the ``used`` features."""

    used: Array
    linear: Array
    """(FEATURES,), of which the plain sums and the user's own features play no part."""
    hidden: Array
    """(used, HIDDEN)."""
    bias: Array
    out: Array


@jit
def likeness(own: Csr, weights: Array, attributes: Csr, found: Array, sums: Array) -> Array:
    """(n, c, GROUP): each candidate's mean cosine to the latest own items, under each weighting.

    The rows of ``attributes`` have length 1. ``sums`` (tokens, GROUP) is zero before and after.
    """
    result, mass = np.zeros((*found.shape, GROUP), np.float32), np.empty(GROUP, np.float32)
    indptr, tokens, values = attributes
    for user in range(len(found)):
        start = own.indptr[user]
        stop, added = min(own.indptr[user + 1], start + _ALIKE_ITEMS), zeros(_G)
        for entry in range(start, stop):
            weight = load(weights, entry * GROUP, _G)
            added = added + weight
            for at in range(indptr[own.columns[entry]], indptr[own.columns[entry] + 1]):
                place = tokens[at] * GROUP
                store(sums, place, load(sums, place, _G) + weight * values[at])
        store(mass, 0, added)
        for lane in range(GROUP):
            mass[lane] = 1 / mass[lane] if mass[lane] else 0
        for column, item in enumerate(found[user]):
            if item >= 0:
                added = zeros(_G)
                for at in range(indptr[item], indptr[item + 1]):
                    added = added + load(sums, tokens[at] * GROUP, _G) * values[at]
                store(result, (user * found.shape[1] + column) * GROUP, added * load(mass, 0, _G))
        for entry in range(start, stop):
            for at in range(indptr[own.columns[entry]], indptr[own.columns[entry] + 1]):
                store(sums, tokens[at] * GROUP, zeros(_G))
    return result


@jit
def directions(own: Csr, weights: Array, lanes: Array, factors: Array, size: Width) -> Array:
    """(n, lanes, f): the unit vector of the weighted mean direction of each user's items."""
    f = len(size)
    result = np.zeros((len(own.indptr) - 1, len(lanes), f), np.float32)
    for user in range(len(result)):
        for entry in range(own.indptr[user], min(own.indptr[user + 1], own.indptr[user] + 100)):
            y = load(factors, np.int64(own.columns[entry]) * f, size)
            ahead = np.int64(own.columns[min(entry + 8, len(own.columns) - 1)]) * f
            for line in range(0, f, 32):
                prefetch(factors, ahead + line)
            y = y * (np.float32(1) / np.sqrt(total(y * y) + np.float32(1e-20)))
            for at, lane in enumerate(lanes):
                place = (user * len(lanes) + at) * f
                store(result, place, load(result, place, size) + y * weights[entry, lane])
        for place in range(user * len(lanes) * f, (user + 1) * len(lanes) * f, f):
            y = load(result, place, size)
            store(result, place, y * (np.float32(1) / np.sqrt(total(y * y) + np.float32(1e-20))))
    return result


@jit
def assemble(
    pooled: tuple[Array, Array, Array, Array],
    alike: Array,
    vectors: Array,
    factors: Array,
    items: Array,
    own: Array,
    users: Array,
    size: Width,
) -> Array:
    """(n, c, FEATURES), unset where there is no candidate.

    ``vectors`` (n, VECTORS, f) starts with the user's factors, and ``users`` (n, 8) ends with the
    scale of their products. ``items`` (items, 16) ends with one over the length of the factors.
    """
    (found, shares, entries, _), f = pooled, len(size)
    most = found.shape[1]
    result = np.empty((len(found), most, FEATURES), np.float32)
    for user in range(len(found)):
        for column in range(most):
            item = np.int64(found[user, column])
            if item < 0:
                break
            ahead = np.int64(max(found[user, min(column + 6, most - 1)], 0))
            prefetch(items, ahead * 16)
            for line in range(0, f, 32):
                prefetch(factors, ahead * f + line)
            cell = user * most + column
            place, x = cell * FEATURES, result[user, column]
            store(result, place, minimum(load(shares, cell * SUMS, _S), zeros(_S) + 3))
            store(result, place + ALIKE, load(alike, cell * GROUP, _G) if len(alike) else zeros(_G))
            store(result, place + TASTES, zeros(_G))
            y = load(factors, item * f, size)
            for at in range(VECTORS):
                x[TASTES + at] = total(load(vectors, (user * VECTORS + at) * f, size) * y)
            x[TASTES + PLAIN] = x[TASTES]
            x[TASTES + COSINE] = (
                x[TASTES] * items[item, INVERSE_LENGTH] * users[user, USER_INVERSE_LENGTH]
            )
            x[TASTES] *= users[user, PRODUCT_SCALE]
            for at in range(1, VECTORS):
                x[TASTES + at] *= items[item, INVERSE_LENGTH]
            store(result, place + ITEM, load(items, item * 16, _16))
            entry = entries[user, column]
            store(result, place + OWN, load(own, entry * 16, _16) if entry >= 0 else zeros(_16))
            store(result, place + USER, load(users, user * GROUP, _G))
        for cell in range(user * most, user * most + _filled(found, user)):
            positive = maximum(load(result, cell * FEATURES, _L), zeros(_L))
            store(result, cell * FEATURES + LOGS, rough_log(positive + FLOOR))
    return result


@jit
def logits(features: Array, found: Array, network: Network) -> Array:
    """(n, c), and minus infinity where ``found`` has no candidate."""
    used, linear, hidden, bias, out = network
    result = np.full(found.shape, -np.inf, np.float32)
    for user in range(len(found)):
        count, x = _filled(found, user), features[user]
        for a in range(0, count, 4):  # four at a time keep the multipliers busy
            b, c, d = min(a + 1, count - 1), min(a + 2, count - 1), min(a + 3, count - 1)
            first = second = third = fourth = load(bias, 0, _H)
            for row in range(len(used)):
                weights, at = load(hidden, row * HIDDEN, _H), np.uint64(used[row])
                first = first + weights * x[np.uint64(a), at]
                second = second + weights * x[np.uint64(b), at]
                third = third + weights * x[np.uint64(c), at]
                fourth = fourth + weights * x[np.uint64(d), at]
            result[user, a] = _logit(x, a, first, linear, out)
            result[user, b] = _logit(x, b, second, linear, out)
            result[user, c] = _logit(x, c, third, linear, out)
            result[user, d] = _logit(x, d, fourth, linear, out)
    return result


@jit
def _filled(found: Array, user: int) -> int:
    count = 0
    for column in range(found.shape[1]):
        count += found[user, column] >= 0
    return count


@jit
def _logit(x: Array, column: int, sums: Any, linear: Array, out: Array) -> Any:
    both = maximum(sums, zeros(_H)) * load(out, 0, _H)
    for step in range(SUMS, FEATURES - GROUP, HIDDEN):
        both = both + load(x, column * FEATURES + step, _H) * load(linear, step, _H)
    return total(both)
