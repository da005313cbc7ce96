"""Move the doubtful bits of a user's code, so that its nearest items are those the factors prefer.

With ``q`` the softmax of the code's inner products with some nearby items, and ``p`` shares that
fall with an item's rank by the factors, the loss is the cross-entropy of ``p`` and ``q``, less
``anchors . code``. A bit is flipped only if that lowers the loss.
"""

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.kernels.bits import popcount
from hashrec_spark.kernels.jit import jit
from hashrec_spark.kernels.lanes import load, negate_where_set, total, width

NEARBY = 64
_N = width(NEARBY)


@jit
def sharpen(
    codes: Array,
    anchors: Array,
    nearby: Array,
    shares: Array,
    items: Array,
    heat: float,
    sweeps: int,
) -> None:
    """Change ``codes`` in place. ``nearby`` (n, NEARBY) indexes the codes ``items``, or is -1."""
    bits, words = anchors.shape[1], codes.shape[1]
    inverted, odds = np.empty((2 * words, NEARBY), np.uint32), np.empty(NEARBY, np.float32)
    cosh, sinh = np.float32(np.cosh(2 / heat)), np.float32(np.sinh(2 / heat))
    for row in range(len(codes)):
        if nearby[row, 0] < 0:
            continue
        for at in range(NEARBY):
            differing = 0
            for w in range(words):
                word = items[max(nearby[row, at], 0), w]
                differing += popcount(word ^ codes[row, w])
                inverted[2 * w, at], inverted[2 * w + 1, at] = ~word, ~word >> np.uint64(32)
            odds[at] = (nearby[row, at] >= 0) * np.exp(
                np.float32((bits / 2 - 2 * differing) / heat)
            )
        wanted, q = load(shares, row * NEARBY, _N), load(odds, 0, _N)
        q = q * (np.float32(1) / total(q))
        for turn in range(sweeps * bits):
            k = turn % bits
            piece, bit = (k >> 5) * NEARBY, k & 31
            sign = np.float32(2 * ((codes[row, k >> 6] >> np.uint64(k & 63)) & np.uint64(1))) - 1
            signed = negate_where_set(q, inverted, piece, bit)
            growth = cosh - sinh * sign * total(signed)
            pull = total(negate_where_set(wanted, inverted, piece, bit)) / heat + anchors[row, k]
            if np.log(growth) + 2 * sign * pull < 0:
                codes[row, k >> 6] ^= np.uint64(1) << np.uint64(k & 63)
                q = (q * cosh - signed * (sinh * sign)) * (np.float32(1) / growth)
