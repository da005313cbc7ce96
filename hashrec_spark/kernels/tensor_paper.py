"""SGD on equation 8 of LHTD, with the gradients of equations 9 to 14.

Each penalty is spread evenly over the rows of its entity, so that the gradients of all rows add up
to that of the whole loss. An operator is a bits x bits matrix, stored row by row.
"""

from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.kernels.adagrad import CODE_SUM, OPERATOR_SUM, SUMS, descend
from hashrec_spark.kernels.jit import jit


class Observations(NamedTuple):
    sources: Array
    """int32 (n, order - 1): rows of the sources' table."""
    targets: Array
    """int32 (n, 1 + zeros): the observed target, then those taken as 0, or -1 for none."""
    values: Array
    """R, from 0 to 1."""
    source_shares: Array
    """For each row of the sources' table, one over the number of its observed rows."""
    target_shares: Array


class Weights(NamedTuple):
    mu: float
    ridge: float
    """Lambda."""
    theta1: float
    theta2: float


@jit
def _penalise(code: Array, sums: Array, share: float, weights: Weights, gradient: Array) -> float:
    """Add the gradients of both terms of equation 7. Return the first term."""
    binary, balance = np.float32(share * weights.theta1), np.float32(2 * share * weights.theta2)
    loss = np.float32(0)
    for b in range(len(gradient)):
        off = code[b] * code[b] - np.float32(1)
        loss += binary * off * off
        gradient[b] += np.float32(4) * binary * off * code[b] + balance * sums[b]
    return float(loss)


@jit
def gradients(
    sources: Array,
    targets: Array,
    rows: Observations,
    i: int,
    sums: Array,
    weights: Weights,
    by_code: Array,
    by_operator: Array,
    by_target: Array,
) -> float:
    """Fill in the gradients of row ``i``. Return its loss, without the balance term.

    ``sums`` (order, bits) is H1 of each kind of entity.
    """
    order, bits = by_code.shape
    mu = np.float32(weights.mu)
    lines = bits if by_operator.shape[1] else 0
    query, pull = np.zeros(bits, np.float32), np.zeros(bits, np.float32)
    others = np.zeros((order, bits), np.float32)
    for k in range(order):
        code = sources[rows.sources[i, k]]
        for b in range(bits):
            query[b] += code[b]
    for k in range(order):
        for b in range(bits):
            others[k, b] = query[b] - sources[rows.sources[i, k], b]
    for j in range(order):
        for a in range(lines):
            line, operated = sources[rows.sources[i, j], (a + 1) * bits :], np.float32(0)
            for b in range(bits):
                operated += line[b] * others[j, b]
            query[a] += mu * operated

    # Sigma times equation 3 is a half plus this much of the inner product.
    scale = np.float32(1 / (2 * bits * order * (1 + weights.mu)))
    loss = 0.0
    for t in range(len(by_target)):
        if rows.targets[i, t] < 0:
            continue
        code, product = targets[rows.targets[i, t]], np.float32(0)
        for b in range(bits):
            product += query[b] * code[b]
        error = (rows.values[i] if t == 0 else np.float32(0)) - np.float32(0.5) - scale * product
        loss += error * error
        slope = np.float32(-2) * scale * error
        for b in range(bits):
            by_target[t, b] = slope * query[b]
            pull[b] += slope * code[b]
    own = rows.targets[i, 0]
    loss += _penalise(targets[own], sums[order], rows.target_shares[own], weights, by_target[0])

    for k in range(order):
        for b in range(bits):
            by_code[k, b] = pull[b]
    for j in range(order):
        own = rows.sources[i, j]
        ridge = np.float32(weights.ridge * rows.source_shares[own])
        back, squares = np.zeros(bits, np.float32), np.float32(0)
        for a in range(lines):
            line, by_line = sources[own, (a + 1) * bits :], by_operator[j, a * bits :]
            along = mu * pull[a]
            for b in range(bits):
                back[b] += along * line[b]
                squares += line[b] * line[b]
                by_line[b] = along * others[j, b] + np.float32(2) * ridge * line[b]
        for k in range(order):
            for b in range(bits if k != j else 0):
                by_code[k, b] += back[b]
        loss += float(ridge * squares)
        loss += _penalise(sources[own], sums[j], rows.source_shares[own], weights, by_code[j])
    return loss


@jit
def _move(row: Array, gradient: Array, rate: float, sums: Array, blocks: int) -> None:
    for b in range(len(sums)):
        sums[b] -= blocks * np.float64(row[b])
    descend(row, np.int64(0), np.int64(CODE_SUM), gradient, rate)
    for b in range(len(sums)):
        sums[b] += blocks * np.float64(row[b])


@jit
def run(
    sources: Array,
    targets: Array,
    rows: Observations,
    sums: Array,
    weights: Weights,
    rate: float,
    blocks: int,
) -> float:
    """Step through the rows, changing the tables and ``sums``. Return the sum of their losses.

    ``sums`` moves as if all ``blocks`` did what this one does. Left as it was, it would have every
    block correct the whole imbalance, and swing further each round.
    """
    order, bits = rows.sources.shape[1], sums.shape[1]
    by_code = np.empty((order, bits), np.float32)
    by_operator = np.empty((order, sources.shape[1] - bits - SUMS), np.float32)
    by_target = np.empty((rows.targets.shape[1], bits), np.float32)
    total = 0.0
    for i in range(len(rows.values)):
        total += gradients(
            sources, targets, rows, i, sums, weights, by_code, by_operator, by_target
        )
        for k in range(order):
            row = sources[rows.sources[i, k]]
            _move(row, by_code[k], rate, sums[k], blocks)
            # An operator's numbers add up over the bits, so each takes a smaller step.
            descend(row, bits, np.int64(OPERATOR_SUM), by_operator[k], rate / bits)
        for t in range(len(by_target)):
            if rows.targets[i, t] >= 0:
                _move(targets[rows.targets[i, t]], by_target[t], rate, sums[order], blocks)
    return total
