"""From factors to the first codes, so that Hamming distance follows the inner product.

Signs of rotated factors keep only their angle, and so rank a niche item level with a hit. An inner
product is the angle's cosine times the item's length. The last bits of a code therefore hold that
length like a thermometer: an item has one set for each level that it reaches, and a user has them
all set.
"""

from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.kernels.jit import jit

_LENGTH_SHARE = 0.27  # of the bits
_LENGTH_RANGE = 2.5  # the natural logarithm of the top level over the bottom one
_FIRM = 9.0  # how sure a length bit is, where an angle bit is about 1


class Embedding(NamedTuple):
    rotation: Array
    """(factors, angle bits)."""
    levels: Array
    """(length bits,)."""

    @property
    def bits(self) -> int:
        return int(self.rotation.shape[1]) + len(self.levels)

    def __call__(self, factors: Array, is_query: bool) -> Array:
        """(n, bits) floats whose signs are the codes, and whose sizes say how sure each bit is."""
        count = self.rotation.shape[1]
        angles = self.turned(factors)[:, :count] if is_query else factors @ self.rotation
        angles = _unit(angles) * np.float32(np.sqrt(count))
        reached = (np.linalg.norm(factors, axis=1, keepdims=True) > self.levels) | is_query
        return np.concatenate((angles, np.where(reached, _FIRM, -_FIRM)), 1, dtype=np.float32)

    def turned(self, queries: Array) -> Array:
        """(n, bits) floats with the signs of the queries' codes."""
        rows, turn = (np.ascontiguousarray(own, np.float32) for own in (queries, self.rotation))
        return _turn(rows, turn, self.bits)


@jit
def _turn(queries: Array, rotation: Array, bits: int) -> Array:
    """Unlike BLAS, this rounds a query the same way whatever rows stand beside it."""
    result = np.empty((len(queries), bits), np.float32)
    for row in range(len(queries)):
        for bit in range(bits):
            result[row, bit] = bit >= rotation.shape[1]
        for k in range(len(rotation)):
            value = queries[row, k]
            for bit in range(rotation.shape[1]):
                result[row, bit] += value * rotation[k, bit]
    return result


def fit_embedding(users: Array, popular_items: Array, bits: int, seed: int) -> Embedding:
    """Fit on samples of the factors."""
    count = round(bits * _LENGTH_SHARE)
    lengths = np.sort(np.linalg.norm(popular_items, axis=1))
    levels = lengths[-1 - len(lengths) // 100] * np.exp(
        -_LENGTH_RANGE * (np.arange(count) + 0.5) / count
    )
    turn = rotation(_unit(np.vstack((users, popular_items))), bits - count, seed)
    return Embedding(turn, levels.astype(np.float32))


def rotation(sample: Array, bits: int, seed: int, rounds: int = 12) -> Array:
    """The (f, bits) rotation under which taking signs loses least of (n, f) rows (ITQ)."""
    target = np.random.default_rng(seed).standard_normal((sample.shape[1], bits))
    for _ in range(rounds + 1):
        left, _, right = np.linalg.svd(target, full_matrices=False)
        matrix = (left @ right).astype(np.float32)
        target = sample.T @ np.sign(sample @ matrix)
    return np.asarray(matrix)


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-20))
