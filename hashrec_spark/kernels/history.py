"""Tell whether an entity's interactions have changed, without keeping them."""

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.kernels.bits import mix
from hashrec_spark.kernels.jit import jit


@jit
def digest(entries: Csr, hashes: Array) -> Array:
    """A uint64 for each row, from its values and its columns' id hashes. An empty row gives 0."""
    digests = np.zeros(len(entries.indptr) - 1, np.uint64)
    values = entries.values.view(np.uint32)
    for row in range(len(digests)):
        for entry in range(entries.indptr[row], entries.indptr[row + 1]):
            digests[row] += mix(hashes[entries.columns[entry]] + np.uint64(values[entry]))
    return digests


@jit
def row_digests(hashes: Array, values: Array) -> Array:
    """A uint64 for each row of a tensor, from its ids' (n, order) hashes and its value's bits."""
    digests = np.empty(len(values), np.uint64)
    for row in range(len(values)):
        state = np.uint64(values[row])
        for column in range(hashes.shape[1]):
            state = mix(state + hashes[row, column])
        digests[row] = state
    return digests


@jit
def kept_events(
    indptr: Array, items: Array, values: Array, times: Array, events: Array, kept: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """The same arrays for the events that a mask keeps. Each is copied, so nothing branches."""
    count = 0
    for flag in kept:
        count += flag
    ends, room, at = np.zeros(len(indptr), np.int64), count + 1, np.uint64(0)
    own_items, own_values = np.empty(room, items.dtype), np.empty(room, values.dtype)
    own_times, own_events = np.empty(room, times.dtype), np.empty(room, events.dtype)
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            own_items[at], own_values[at] = items[entry], values[entry]
            own_times[at], own_events[at] = times[entry], events[entry]
            at += np.uint64(kept[entry])
        ends[row + 1] = at
    return ends, own_items[:count], own_values[:count], own_times[:count], own_events[:count]
