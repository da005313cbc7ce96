"""The relaxed problem: a few conjugate-gradient steps on each row's loss (see ``terms``)."""

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.kernels.jit import jit
from hashrec_spark.kernels.lanes import Width, load, prefetch, store, total, width
from hashrec_spark.kernels.terms import Term, two

_AHEAD = 12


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
    gram, linear, ridges = (np.ascontiguousarray(a, np.float32) for a in (gram, linear, ridges))
    size = width(factors.shape[1])
    return _solve(two(terms), gram, linear, ridges, factors, steps, float(overshoot), size)


@jit
def _solve(
    terms: tuple[Term, Term],
    gram: Array,
    linear: Array,
    ridges: Array,
    factors: Array,
    steps: int,
    overshoot: float,
    size: Width,
) -> float:
    f = len(size)
    loss = 0.0
    vector = np.empty(f, np.float32)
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
            pulled = np.float32(0)
            for indptr, columns, values, other, shape in terms:
                base, slope = shape[0, 0], shape[0, 1]
                pull_base, pull_slope = first * shape[1, 0], first * shape[1, 1]
                last = len(columns) - 1
                for entry in range(indptr[row], indptr[row + 1]):
                    at = np.uint64(entry)
                    ahead = np.int64(columns[np.uint64(min(entry + _AHEAD, last))]) * f
                    for line in range(0, f, 32):
                        prefetch(other, ahead + line)
                    y = load(other, np.int64(columns[at]) * f, size)
                    s = total(y * direction)
                    pull = pull_base + pull_slope * values[at]
                    pulled += pull * s
                    product = product + y * ((base + slope * values[at]) * s - pull)
            if step == 0:
                residual = pushed - product
                loss -= total(x * (residual + pushed)) + pulled
                direction, norm = residual, total(residual * residual)
            else:
                curvature = total(direction * product)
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
