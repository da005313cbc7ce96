"""What the blend asks of the scan and of the tables, for each user.

For one user, the same steps in NumPy would take longer to call than to do.
"""

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels import columns as c
from hashrec_spark.kernels.jit import jit
from hashrec_spark.kernels.lanes import Width, load, store, total, zeros

_TOKEN_ITEMS = 5


@jit
def tastes(
    factors: Array, directions: Array, gram: Array, recently: float, context: Array, size: Width
) -> tuple[Array, Array]:
    """Each user's factors before their ``directions``, and the (n, f) vector to scan with.

    This also fills in what ``context`` says of the factors: the spread of their products with all
    items, one over their length, and the scale of those products.
    """
    users, count, f = directions.shape
    vectors, queries = np.empty((users, count + 1, f), np.float32), np.empty((users, f), np.float32)
    for user in range(users):
        own, first, product = load(factors, user * f, size), user * (count + 1) * f, zeros(size)
        store(vectors, first, own)
        for at in range(count):
            store(vectors, first + (at + 1) * f, load(directions, (user * count + at) * f, size))
        for k in range(f):
            product = product + load(gram, k * f, size) * vectors[user, 0, k]
        spread = max(total(product * own), 0)
        context[user, c.SPREAD], context[user, c.PRODUCT_SCALE] = (
            np.log2(spread + 1e-4),
            5 / np.sqrt(spread + 1e-12),
        )
        context[user, c.USER_INVERSE_LENGTH] = 1 / max(np.sqrt(total(own * own)), 1e-6)
        store(
            queries,
            user * f,
            own * context[user, c.USER_INVERSE_LENGTH] + load(vectors, first + f, size) * recently,
        )
    return vectors, queries


@jit
def budgets(own: Csr, figures: Array, reads: int) -> tuple[Array, Array, Array]:
    """For each own item: how many of its neighbours to read, how many of the items that follow it,
    and its claim to be a candidate, by recent repeats and by evidence of interest.

    The values of ``own`` are places back. Half of ``reads`` is shared evenly, and half by recency.
    """
    count = len(own.values)
    near, following = np.empty(count, np.float32), np.empty(count, np.float32)
    claims = np.empty(count, np.float32)
    for user in range(len(own.indptr) - 1):
        start, stop, whole = own.indptr[user], own.indptr[user + 1], 0.0
        for at in range(start, stop):
            whole += 1 / (1 + own.values[at] / 2)
        for at in range(start, stop):
            slow = 1 / (1 + own.values[at] / 2)
            near[at] = (1 / (stop - start) + slow / whole) * (reads / 2) + 1
            following[at] = min(near[at], 8 * reads * slow * slow / whole + 5)
            evidence = np.float32(0)
            for column in c.EVIDENCE_RECENCIES:
                evidence = max(evidence, figures[at, column])
            met = figures[at, c.EVIDENCE_COUNTS[0]] > 0
            claims[at] = 2 * figures[at, c.LATELY_CHOSEN] + 4 * evidence + met
    return near, following, claims


def latest_tokens(own: Csr, attributes: Csr) -> Csr:
    """The tokens of each user's last few items, weighed by how far back those lie."""
    latest = own.where(np.arange(len(own.values)) - own.indptr[own.rows] < _TOKEN_ITEMS)
    tokens = attributes.take(latest.columns)
    weights = tokens.values * (1 / (1 + latest.values / 2)).repeat(tokens.lengths)
    return Csr(tokens.indptr[latest.indptr], tokens.columns, weights)
