"""The relaxed problem: a few conjugate-gradient steps on each row's loss (see ``terms``)."""

from functools import cache

import numpy as np

from hashrec_spark.arrays import Array, aligned, realigned
from hashrec_spark.kernels.jit import jit_in_place
from hashrec_spark.kernels.lanes import (
    FOLD,
    Width,
    folded,
    load,
    load_first,
    load_paired,
    paired_order,
    prefetch,
    store,
    total,
    totals,
    width,
    zeros,
)
from hashrec_spark.kernels.terms import Term, padded

_AHEAD, _RUN = 24, 64
_FOLDED, _SQUARE = width(FOLD), width(FOLD * FOLD)


def solve(
    terms: list[Term],
    gram: Array,
    linear: Array,
    ridges: Array,
    factors: Array,
    steps: int,
    overshoot: float = 1,
) -> float:
    """Improve float32 (n, f) ``factors`` in place, and return the sum of the rows' losses.

    The terms' other sides are bfloat16. ``gram`` is (f, f), ``linear`` (n, f) or (1, f), and
    ``ridges`` (n,) adds to each row's diagonal. A row moves ``overshoot`` times as far as the steps
    say: below 2 its loss still falls, and alternating with the other side converges sooner.
    """
    (order, back), size = _orders(factors.shape[1]), width(factors.shape[1])
    given = (
        gram.take(order, 0).take(order, 1),
        linear.take(order, 1),
        ridges,
        factors.take(order, 1),
    )
    gram, linear, ridges, rows = (np.ascontiguousarray(a, np.float32) for a in given)
    scratch = tuple(
        aligned((count,), np.float32) for count in (len(size), _RUN, (_RUN + FOLD) * FOLD)
    )
    moving = steps, float(overshoot)
    loss = _solve(padded(terms), realigned(gram), linear, ridges, rows, *moving, size, scratch)
    factors[:] = rows.take(back, 1)
    return loss


@cache
def _orders(count: int) -> tuple[Array, Array]:
    return np.array(paired_order(count)), np.argsort(paired_order(count))


@jit_in_place
def _solve(
    terms: tuple[Term, ...],
    gram: Array,
    linear: Array,
    ridges: Array,
    factors: Array,
    steps: int,
    overshoot: float,
    size: Width,
    scratch: tuple[Array, ...],
) -> float:
    f, loss = len(size), 0.0
    vector, scales, partials = scratch
    for row in range(len(factors)):
        x = load(factors, row * f, size)
        pushed = load(linear, min(row, len(linear) - 1) * f, size)
        direction, residual, norm = x, x, np.float32(0)
        # Step 0 multiplies x by the row's matrix, to find the residual; the others, the direction.
        for step in range(steps + 1):
            store(vector, 0, direction)
            product = direction * ridges[row]
            for k in range(f):
                product = product + load(gram, k * f, size) * vector[k]
            first = np.float32(step == 0)
            pulls, bends, curvature = zeros(_FOLDED), zeros(_FOLDED), total(direction * product)
            for indptr, columns, values, other, coefficients in terms:
                base, slope = coefficients[0, 0], coefficients[0, 1]
                pull_base, pull_slope = first * coefficients[1, 0], first * coefficients[1, 1]
                last = len(columns) - 1
                # In short loops, no instruction waits long, and the registers suffice.
                for start in range(indptr[row], indptr[row + 1], _RUN):
                    run = min(_RUN, indptr[row + 1] - start)
                    for i in range(run):
                        ahead = np.int64(columns[np.uint64(min(start + i + _AHEAD, last))]) * f
                        for line in range(0, f, 32):
                            prefetch(other, ahead + line)
                        y = load_paired(other, np.int64(columns[np.uint64(start + i)]) * f, size)
                        store(partials, i * FOLD, folded(y * direction))
                    store(partials, run * FOLD, zeros(_SQUARE))
                    for i in range(0, run, FOLD):
                        value = load_first(values, start + i, run - i)
                        s = totals(partials, i * FOLD)
                        pull = value * pull_slope + pull_base
                        scale = (value * slope + base) * s - pull
                        store(scales, i, scale)
                        pulls, bends = pulls + pull * s, bends + scale * s
                    if step < steps:  # the last step needs only its curvature
                        for i in range(run):
                            at = np.int64(columns[np.uint64(start + i)]) * f
                            product = product + load_paired(other, at, size) * scales[i]
            if step == 0:
                residual = pushed - product
                loss -= total(x * (residual + pushed)) + total(pulls)
                direction, norm = residual, total(residual * residual)
            else:
                curvature += total(bends)
                if curvature <= 0:
                    break
                length = norm / curvature
                loss -= length * norm * overshoot * (2 - overshoot)
                x = x + direction * (length * overshoot)
                residual = residual - product * length
                before, norm = norm, total(residual * residual)
                direction = residual + direction * (norm / before)
            if norm < 1e-16:
                break
        store(factors, row * f, x)
    return loss
