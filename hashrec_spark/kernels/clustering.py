"""Divide codes into clusters of a bounded size, by k-means in Hamming space from the top down."""

import math
from itertools import pairwise

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.kernels.bits import distances, popcount
from hashrec_spark.kernels.jit import jit

_BRANCHES, _SAMPLE, _ROUNDS = 256, 24, 3  # the sample is for each branch
_HEAD, _GROWTH = 64, 4  # in clusters, the first of the ranges that are divided apart
_FEW = 12  # a part that fills no more clusters than this is packed tightly


def clusters(codes: Array, room: int) -> Array:
    """int32 (clusters, room): each cluster's rows of ``codes``, padded with -1.

    The codes come most popular first. The few at the head are in most lists, so they get clusters
    of their own rather than be outvoted by the long tail.
    """
    cuts = [cut for power in range(12) if (cut := room * _HEAD * _GROWTH**power) < len(codes)]
    waiting: list[Array] = []
    found: list[Array] = []
    for rows in np.split(np.arange(len(codes), dtype=np.int32), cuts)[::-1]:
        waiting += _divided(codes, rows, 2 * math.ceil(len(rows) / room), len(rows))
    while waiting:
        rows = waiting.pop()
        if (count := math.ceil(len(rows) / room)) <= _FEW:
            found += _divided(codes, rows, count, room) if count > 1 else [rows]
        else:  # equal codes must be parted too
            waiting += _divided(codes, rows, count // 4, len(rows) * 3 // 4)
    members = np.full((len(found), room), -1, np.int32)
    for own, rows in zip(members, found, strict=True):
        own[: len(rows)] = rows
    return members


def balls(codes: Array, sizes: Array, room: int) -> tuple[Array, Array]:
    """The centre and the radius of each cluster, whose codes start a run of ``room`` rows."""
    own = np.compress((np.arange(room) < sizes[:, None]).ravel(), codes, axis=0)
    centres = majorities(own, np.arange(len(sizes), dtype=np.int32).repeat(sizes), len(sizes))
    apart = distances(own, centres.repeat(sizes, axis=0))
    return centres, np.maximum.reduceat(apart, np.cumsum(sizes) - sizes)


def _divided(codes: Array, rows: Array, count: int, room: int) -> list[Array]:
    count = min(count, _BRANCHES)
    own, step = codes.take(rows, axis=0), max(1, len(rows) // (count * _SAMPLE))
    sample = np.ascontiguousarray(own[::step])
    centres = far_apart(sample, count)
    for _ in range(_ROUNDS):
        centres = majorities(sample, assigned(sample, centres, len(rows)), count)
    labels = assigned(own, centres, room).astype(np.uint8)
    rows, ends = rows[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels)).tolist()
    return [rows[start:end] for start, end in pairwise([0, *ends]) if end > start]


@jit
def far_apart(codes: Array, count: int) -> Array:
    """The first code, and then again and again the one farthest from those that were taken."""
    taken, gaps = np.zeros((count, codes.shape[1]), np.uint64), np.zeros(len(codes), np.int64)
    chosen = 0
    for centre in range(count):
        for word in range(codes.shape[1]):
            taken[centre, word] = codes[chosen, word]
        widest = -1
        for row in range(len(codes)):
            gap = 0
            for word in range(codes.shape[1]):
                gap += popcount(codes[row, word] ^ taken[centre, word])
            gaps[row] = min(gaps[row], gap) if centre else gap
            if gaps[row] > widest:
                widest, chosen = gaps[row], row
    return taken


@jit
def assigned(codes: Array, centres: Array, room: int) -> Array:
    """int32: for each code in turn, the first of the nearest centres that still has room."""
    labels, sizes = np.empty(len(codes), np.int32), np.zeros(len(centres), np.int64)
    bases, keys = np.empty(len(centres), np.int32), np.empty(len(centres), np.int32)
    words, closed = np.zeros((codes.shape[1], len(centres)), np.uint64), np.int32(1 << 30)
    for centre in range(len(centres)):
        bases[centre] = centre
        for word in range(codes.shape[1]):
            words[word, centre] = centres[centre, word]
    for row in range(len(codes)):
        for centre in range(len(keys)):
            keys[centre] = bases[centre]
        for word in range(codes.shape[1]):
            own = codes[row, word]
            for centre in range(words.shape[1]):
                keys[centre] += popcount(own ^ words[word, centre]) * _BRANCHES
        least = closed
        for centre in range(len(keys)):
            least = min(least, keys[centre])
        labels[row] = label = least % _BRANCHES
        sizes[label] += 1
        if sizes[label] == room:
            bases[label] = closed
    return labels


@jit
def majorities(codes: Array, labels: Array, count: int) -> Array:
    """For each label, the bits that more than half of its codes have."""
    words = codes.shape[1]
    ones, sizes = np.zeros((count, words, 64), np.int64), np.zeros(count, np.int64)
    for row in range(len(codes)):
        label = np.uint64(labels[row])
        sizes[label] += 1
        for word in range(words):
            value = np.int64(codes[row, word])
            for bit in range(ones.shape[2]):
                ones[label, word, bit] += np.int64(np.uint64(value) >> np.uint64(bit)) & 1
    centres = np.zeros((count, words), np.uint64)
    for own in range(count):
        for bit in range(64 * words):
            if 2 * ones[own, bit >> 6, bit & 63] > sizes[own]:
                centres[own, bit >> 6] |= np.uint64(1) << np.uint64(bit & 63)
    return centres
