"""The nearest balanced, decorrelated matrix to a set of codes: equations 6 to 8 of DTMF."""

from dataclasses import dataclass

import numpy as np

from hashrec_spark.arrays import Array


@dataclass(frozen=True)
class Moments:
    """What a projection needs to know of a set of rows. Those of two blocks add."""

    count: int
    sums: Array
    gram: Array

    @classmethod
    def of(cls, rows: Array) -> "Moments":
        sums = np.ones(len(rows), rows.dtype) @ rows
        return cls(len(rows), sums.astype(np.float64), (rows.T @ rows).astype(np.float64))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.count + other.count, self.sums + other.sums, self.gram + other.gram)

    def first(self, columns: int) -> "Moments":
        return Moments(self.count, self.sums[:columns], self.gram[:columns, :columns])


@dataclass(frozen=True)
class Projection:
    """X, Y or Z as a linear map, so that each block can work out its own rows."""

    mean: Array
    matrix: Array
    trace: float
    """tr(B'X), which the projection maximises."""

    def __call__(self, rows: Array) -> Array:
        """(n, 2r) codes and their noise to (n, r)."""
        return np.asarray((rows - self.mean) @ self.matrix)


def project(moments: Moments) -> Projection:
    """``moments`` are those of rows that hold a code and then as many columns of noise.

    Where constant or equal bits lower the rank, the noise completes the basis. With r rows or fewer
    the constraints cannot hold, and the projection is zero.
    """
    count, bits = moments.count, len(moments.sums) // 2
    mean = moments.sums / max(count, 1)
    if count <= bits:
        return Projection(mean, np.zeros((2 * bits, bits)), 0.0)
    scatter = moments.gram - count * np.outer(mean, mean)
    squares, vectors = np.linalg.eigh(scatter[:bits, :bits])
    spanned = squares > 1e-9 * max(squares[-1], 1e-9 * count)
    singular = np.sqrt(squares[spanned])
    # The centred rows times `basis` are the paper's Q, and times `extra` its Q-hat.
    basis = np.vstack((vectors[:, spanned] / singular, np.zeros((bits, len(singular)))))
    matrix = basis @ vectors[:, spanned].T
    if missing := bits - len(singular):
        extra = np.eye(2 * bits)[:, bits:] - basis @ (basis.T @ scatter[:, bits:])
        lengths, directions = np.linalg.eigh(extra.T @ scatter @ extra)
        extra = extra @ (directions[:, -missing:] / np.sqrt(lengths[-missing:]))
        matrix += extra @ vectors[:, ~spanned].T
    return Projection(mean, np.sqrt(count) * matrix, float(np.sqrt(count) * singular.sum()))
