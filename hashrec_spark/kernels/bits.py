"""Packed codes, and numbers seeded from ids.

A code is a row of uint64 words. Bit ``k`` is bit ``k % 8`` of byte ``k // 8``, and is set for +1.
Bits past the code's length are zero.
"""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from hashrec_spark.arrays import Array
from hashrec_spark.kernels.jit import jit


def pack(values: Array) -> Array:
    """The signs of (n, bits) values as (n, ceil(bits / 64)) uint64. Zero counts as -1."""
    rows, bits = values.shape
    packed = np.zeros((rows, -(-bits // 64) * 8), np.uint8)
    packed[:, : -(-bits // 8)] = np.packbits(values > 0, axis=1, bitorder="little")
    return packed.view(np.uint64)


def unpack(codes: Array, bits: int) -> Array:
    """(n, words) codes as (n, bits) float32 of +1 and -1."""
    flags = np.unpackbits(codes.view(np.uint8), axis=1, count=bits, bitorder="little")
    return (flags.view(np.int8) * np.int8(2) - np.int8(1)).astype(np.float32)


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


def distances(codes: Array, others: Array) -> Array:
    """Hamming distances along the last axis, between arrays of codes that broadcast."""
    differing = np.ascontiguousarray(codes ^ others)
    return _count_ones(differing.reshape(-1, differing.shape[-1])).reshape(differing.shape[:-1])


@jit
def _count_ones(codes: Array) -> Array:
    counts = np.empty(len(codes), np.int64)
    for i in range(len(codes)):
        counts[i] = 0
        for word in codes[i]:
            counts[i] += popcount(word)
    return counts


@jit
def mix(value: Any) -> Any:
    """SplitMix64's finaliser: scramble a uint64."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def hash_ids(ids: Any) -> Array:
    """A uint64 for each text of an Arrow array of the type ``large_string``."""
    _, offsets, data = ids.buffers()
    starts = np.frombuffer(offsets, np.int64, len(ids) + 1, ids.offset * 8)
    return hash_texts(starts.copy(), np.frombuffer(data or b"", np.uint8).copy())


@jit
def hash_texts(offsets: Array, data: Array) -> Array:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for i in range(len(hashes)):
        value = np.uint64(0xCBF29CE484222325)
        for at in range(offsets[i], offsets[i + 1]):
            value = (value ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        hashes[i] = mix(value)
    return hashes


@jit
def noise(hashes: Array, seed: int, columns: int) -> Array:
    """(n, columns) float32, uniform on [-1, 1). A row depends on its hash and the seed alone."""
    values = np.empty((len(hashes), columns), np.float32)
    for i in range(len(hashes)):
        state = mix(hashes[i] ^ mix(np.uint64(seed + 1)))
        for j in range(columns):
            state += np.uint64(0x9E3779B97F4A7C15)
            values[i, j] = np.int32(mix(state) >> np.uint64(40)) / np.float32(2**23) - np.float32(1)
    return values
