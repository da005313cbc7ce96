"""Discrete coordinate descent on each row's loss (see ``terms``): equations 3 to 5 of DTMF."""

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.kernels.bits import distances, popcount, unpack
from hashrec_spark.kernels.jit import jit
from hashrec_spark.kernels.lanes import load, negate_where_set, prefetch, store, total, width, zeros
from hashrec_spark.kernels.terms import Term, padded

_LANES, _AHEAD = 16, 16
_U = np.uint64  # an unsigned index is not checked for being negative
_SIZE = width(_LANES)


def descend(
    terms: list[Term], gram: Array, linear: Array, codes: Array, sweeps: int
) -> tuple[float, int]:
    """Improve packed ``codes`` in place; return the sum of the rows' losses and the bits changed.

    A bit takes the sign of its update, and stays where that is zero. A row is swept until no bit
    moves, at most ``sweeps`` times. ``gram`` is (r, r), and ``linear`` (n, r) or (1, r).
    """
    gram, linear = np.ascontiguousarray(gram, np.float32), np.ascontiguousarray(linear, np.float32)
    longest = int(np.diff(sum(term.indptr for term in terms)).max(initial=0))
    before = codes.copy()
    signs = unpack(codes, len(gram))
    loss = _descend(padded(terms), gram, linear, codes, signs, signs @ gram, sweeps, longest)
    return loss, int(distances(before, codes).sum())


@jit
def _descend(
    terms: tuple[Term, ...],
    gram: Array,
    linear: Array,
    codes: Array,
    signs: Array,
    products: Array,
    sweeps: int,
    longest: int,
) -> float:
    bits, words = len(gram), codes.shape[1]
    stride = longest + _LANES
    # For each entry: pull - weight * s, its weight, and its code inverted, in 32-bit pieces.
    residuals, weights = np.empty(stride, np.float32), np.empty(stride, np.float32)
    inverted = np.zeros((2 * words, stride), np.uint32)
    loss = 0.0
    for row in range(len(codes)):
        # The residuals add at most `reach` to an update. A turned bit adds `widening` to that.
        size, weight_sum, reach, widening = 0, np.float32(0), np.float32(0), np.float32(0)
        for indptr, columns, values, other, coefficients in terms:
            base, slope, last = coefficients[0, 0], coefficients[0, 1], len(columns) - 1
            pull_base, pull_slope = coefficients[1, 0], coefficients[1, 1]
            for entry in range(indptr[row], indptr[row + 1]):
                differing, value, end = 0, values[_U(entry)], _U(size)
                prefetch(other, np.int64(columns[_U(min(entry + _AHEAD, last))]) * words)
                for w in range(words):
                    word = other[_U(columns[_U(entry)]), w]
                    differing += popcount(word ^ codes[row, w])
                    inverted[2 * w, end], inverted[2 * w + 1, end] = ~word, ~word >> _U(32)
                s = np.float32(bits - 2 * differing)
                weight, pull = base + slope * value, pull_base + pull_slope * value
                weights[end], residuals[end] = weight, pull - weight * s
                weight_sum += weight
                reach, widening = reach + abs(pull - weight * s), widening + 2 * abs(weight)
                loss += (weight * s - 2.0 * pull) * s
                size += 1
        store(residuals, size, zeros(_SIZE))
        store(weights, size, zeros(_SIZE))
        own = min(row, len(linear) - 1)
        for k in range(bits):
            loss += signs[row, k] * (products[row, k] - 2.0 * linear[own, k])

        settled = 0
        for turn in range(sweeps * bits):
            k = turn % bits
            piece, bit, sign = (k >> 5) * stride, k & 31, signs[row, k]
            update = linear[own, k] - products[row, k] + sign * (weight_sum + gram[k, k])
            if update * sign <= reach:
                sums = zeros(_SIZE)
                for at in range(0, size, _LANES):
                    own_residuals = load(residuals, at, _SIZE)
                    sums = sums + negate_where_set(own_residuals, inverted, piece + at, bit)
                update += total(sums)
            settled += 1
            if update * sign < 0:
                settled, reach = 1, reach + widening
                loss -= 4.0 * abs(update)
                signs[row, k] = -sign
                codes[row, k >> 6] ^= _U(1) << _U(k & 63)
                twice = np.float32(2) * sign
                for at in range(0, size, _LANES):
                    moved = negate_where_set(load(weights, at, _SIZE), inverted, piece + at, bit)
                    store(residuals, at, load(residuals, at, _SIZE) + moved * twice)
                for j in range(bits):
                    products[row, j] -= twice * gram[k, j]
            if settled == bits:
                break
    return loss
