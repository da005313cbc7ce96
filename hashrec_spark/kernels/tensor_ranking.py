"""SGD on a sampled softmax over codes that are nearly binary.

With ``soft(x) = s x / sqrt(1 + (s x)^2)``, which tends to the sign as the sharpness ``s`` grows,
and ``h = soft(relaxed code)``, a query is the sum over its sources of

    h_k + mu soft(sum over j != k of T_j h_k),      T_j = sum over a of c_ja u_a v_a'

The operator T of an entity is its few coefficients ``c`` on a dictionary of rank-one atoms. Rows
go in batches that share their negatives, so that nearly all of the work is matrix products.
"""

from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.kernels.adagrad import CODE_SUM, OPERATOR_SUM, SUMS, descend
from hashrec_spark.kernels.jit import jit


class Tables(NamedTuple):
    """Laid out as ``kernels.adagrad`` says."""

    sources: Array
    targets: Array
    dictionary: Array
    """For each source column, a row for every atom's v, then one for every atom's u."""


class Batches(NamedTuple):
    rows: Array
    """int32 (n, order): rows of ``sources``, then one of ``targets``."""
    weights: Array
    negatives: Array
    """int32 (batches, m): rows of ``targets``."""
    log_expected: Array
    """For each row of ``targets``, the log of how often a batch is expected to draw it."""
    gains: Array
    """float32 (batch size, bits): turns a query's bits into logits; 0 drops a bit."""


@jit
def _soften(table: Array, rows: Array, bits: int, sharpness: float) -> tuple[Array, Array]:
    """``soft`` of the first columns of some rows, and its slope."""
    codes = np.empty((len(rows), bits), np.float32)
    slopes = np.empty((len(rows), bits), np.float32)
    s = np.float32(sharpness)
    for i in range(len(rows)):
        row = rows[i]
        for b in range(bits):
            x = s * table[row, b]
            r = np.float32(1) / np.sqrt(np.float32(1) + x * x)
            codes[i, b], slopes[i, b] = x * r, s * r * r * r
    return codes, slopes


@jit
def _times(a: Array, b: Array) -> Array:
    """Loops like this compile far faster than array expressions do."""
    product = np.empty_like(a)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            product[i, j] = a[i, j] * b[i, j]
    return product


@jit
def _add(total: Array, part: Array, weight: float) -> None:
    for i in range(total.shape[0]):
        for j in range(total.shape[1]):
            total[i, j] += np.float32(weight) * part[i, j]


@jit
def _columns(table: Array, rows: Array, first: int, count: int, scale: float) -> Array:
    chosen = np.empty((len(rows), count), np.float32)
    for i in range(len(rows)):
        row = table[rows[i], first:]
        for j in range(count):
            chosen[i, j] = np.float32(scale) * row[j]
    return chosen


@jit
def _softmax(
    queries: Array, codes: Array, members: Array, weights: Array, log_expected: Array
) -> tuple[float, Array, Array]:
    """The loss and its gradients. ``codes`` are each query's own target, then the negatives."""
    n, bits = queries.shape
    negatives, drawn = codes[n:], members[n:]
    shares = np.dot(queries, negatives.T)
    pulls = np.empty(n, np.float32)
    loss = 0.0
    for i in range(n):
        own = np.float32(0)
        for b in range(bits):
            own += queries[i, b] * codes[i, b]
        top = own
        for j in range(len(drawn)):
            shares[i, j] -= log_expected[drawn[j]]
            top = max(top, shares[i, j])
        others = np.float32(0)
        for j in range(len(drawn)):
            # The floor keeps clear of subnormal numbers, on which a CPU is very slow.
            share = np.exp(max(shares[i, j] - top, np.float32(-30)))
            shares[i, j] = share if drawn[j] != members[i] else np.float32(0)
            others += shares[i, j]
        total = others + np.exp(max(own - top, np.float32(-30)))
        loss += weights[i] * (np.log(total) + top - own)
        scale = weights[i] / total
        pulls[i] = -scale * others
        for j in range(len(drawn)):
            shares[i, j] *= scale
    by_query, by_code = np.dot(shares, negatives), np.zeros(codes.shape, np.float32)
    _add(by_code[n:], np.dot(shares.T, queries), 1.0)
    for i in range(n):
        for b in range(bits):
            by_query[i, b] += pulls[i] * codes[i, b]
            by_code[i, b] = pulls[i] * queries[i, b]
    return loss, by_query, by_code


@jit
def gradients(
    tables: Tables, batches: Batches, number: int, sharpness: float, mu: float
) -> tuple[float, Array, Array, Array, Array, Array, Array]:
    """One batch's loss; its sources (a column at a time) with the gradients of their codes and
    coefficients; its targets with those of their codes; and the gradient of the dictionary."""
    size, bits = batches.gains.shape
    rows = batches.rows[number * size : (number + 1) * size]
    n, order = len(rows), rows.shape[1] - 1
    atoms = tables.sources.shape[1] - bits - SUMS
    sources = np.empty(order * n, np.int32)
    targets = np.empty(n + batches.negatives.shape[1], np.int32)
    for i in range(len(sources)):
        sources[i] = rows[i % n, i // n]
    for i in range(len(targets)):
        targets[i] = rows[i, order] if i < n else batches.negatives[number, i - n]

    codes, slopes = _soften(tables.sources, sources, bits, sharpness)
    coefficients = _columns(tables.sources, sources, bits, atoms, 1.0)
    norm = bits**-0.5
    every = np.arange(max(n, len(tables.dictionary)), dtype=np.int32)
    dictionary = _columns(tables.dictionary, every[: len(tables.dictionary)], 0, bits, norm)
    queries = np.zeros((n, bits), np.float32)
    kept = []
    for k in range(order):
        own = codes[k * n : (k + 1) * n]
        _add(queries, own, 1.0)
        if atoms:
            pair = dictionary[2 * k * atoms : 2 * (k + 1) * atoms]
            mixed = np.zeros((n, atoms), np.float32)
            for j in range(order):
                _add(mixed, coefficients[j * n : (j + 1) * n], 1.0 * (j != k))
            seen = np.dot(own, pair[:atoms].T)
            operated = np.dot(_times(seen, mixed), pair[atoms:])
            auxiliary, slope = _soften(operated, every[:n], bits, sharpness)
            _add(queries, auxiliary, mu)
            kept.append((seen, mixed, slope))

    target_codes, target_slopes = _soften(tables.targets, targets, bits, sharpness)
    weights = batches.weights[number * size : (number + 1) * size]
    loss, by_query, by_target = _softmax(
        _times(queries, batches.gains), target_codes, targets, weights, batches.log_expected
    )
    by_query = _times(by_query, batches.gains)
    by_code = np.zeros(codes.shape, np.float32)
    by_coefficient = np.zeros(coefficients.shape, np.float32)
    by_atom = np.zeros(dictionary.shape, np.float32)
    for k in range(order):
        _add(by_code[k * n : (k + 1) * n], by_query, 1.0)
        if atoms:
            seen, mixed, slope = kept[k]
            pair = dictionary[2 * k * atoms : 2 * (k + 1) * atoms]
            by_pair = by_atom[2 * k * atoms : 2 * (k + 1) * atoms]
            by_operated = _times(by_query, slope)
            by_product = np.dot(by_operated, pair[atoms:].T)
            by_seen, by_mixed = _times(by_product, mixed), _times(by_product, seen)
            _add(by_code[k * n : (k + 1) * n], np.dot(by_seen, pair[:atoms]), mu)
            _add(by_pair[:atoms], np.dot(by_seen.T, codes[k * n : (k + 1) * n]), mu * norm)
            _add(by_pair[atoms:], np.dot(_times(seen, mixed).T, by_operated), mu * norm)
            for j in range(order):
                _add(by_coefficient[j * n : (j + 1) * n], by_mixed, mu * (j != k))
    by_code, by_target = _times(by_code, slopes), _times(by_target, target_slopes)
    return loss, sources, by_code, by_coefficient, targets, by_target, by_atom


@jit
def run(tables: Tables, batches: Batches, sharpness: float, mu: float, rate: float) -> float:
    """Step through the batches, changing the tables. Return the sum of their losses."""
    bits, total = batches.gains.shape[1], 0.0
    for number in range(len(batches.negatives)):
        loss, sources, by_code, by_coefficient, targets, by_target, by_atom = gradients(
            tables, batches, number, sharpness, mu
        )
        total += loss
        first, code_sum, operator_sum = np.int64(0), np.int64(CODE_SUM), np.int64(OPERATOR_SUM)
        for i in range(len(sources)):
            descend(tables.sources[sources[i]], first, code_sum, by_code[i], rate)
            descend(tables.sources[sources[i]], bits, operator_sum, by_coefficient[i], rate)
        for i in range(len(targets)):
            descend(tables.targets[targets[i]], first, code_sum, by_target[i], rate)
        for i in range(len(by_atom)):
            descend(tables.dictionary[i], first, code_sum, by_atom[i], rate)
    return total
