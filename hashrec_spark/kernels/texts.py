"""Find a few texts among many, without building a dictionary of them."""

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.kernels.jit import jit

Texts = tuple[Array, Array, Array]
"""Their uint64 hashes, where each starts, and their bytes."""


@jit
def find(among: Texts, wanted: Texts) -> Array:
    """int32 places in ``among``, whose hashes ascend, and -1 for a text that is not there."""
    (hashes, starts, letters), (own_hashes, own_starts, own_letters) = among, wanted
    found = np.full(len(own_hashes), -1, np.int32)
    for row in range(len(found)):
        at, first = np.searchsorted(hashes, own_hashes[row]), own_starts[row]
        length = own_starts[row + 1] - first
        while at < len(hashes) and hashes[at] == own_hashes[row]:  # two texts may share a hash
            same = starts[at + 1] - starts[at] == length
            for place in range(length * same):
                same &= letters[starts[at] + place] == own_letters[first + place]
            if same:
                found[row] = at
            at += 1
    return found
