"""The two objectives: how each starts, samples, descends and turns relaxed codes into bits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.linalg  # noqa: F401  # loads the library that is to be limited
from threadpoolctl import threadpool_limits

from hashrec_spark.arrays import Array
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.errors import ConfigError
from hashrec_spark.families.lhtd.rounds import Local
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.kernels import tensor_paper, tensor_ranking

Descent = Callable[[Local, np.random.Generator], float]
BATCH = 128
SHARPEST = 4.0


class Objective(ABC):
    stored_as: type[np.generic]
    """The type of the tables between rounds."""
    spreads: tuple[float, float]
    """The greatest first value of a code, and of an operator."""

    def __init__(self, settings: LHTDSettings, mass: list[Sharded]) -> None:
        """``mass`` has one array for each column."""
        self.settings, self.mass = settings, mass

    @property
    @abstractmethod
    def operator_width(self) -> int: ...

    @property
    def dictionary_rows(self) -> int:
        return 0

    @abstractmethod
    def sample(self, rows: int, random: np.random.Generator) -> Array:
        """Negative targets for a block of this many rows."""

    @abstractmethod
    def descent(self, done: int, tables: list[Sharded], blocks: int) -> tuple[Descent, float]:
        """What each block does in the next round, and the part of the loss that none sees."""

    @abstractmethod
    def thresholds(self, table: Sharded) -> Array:
        """For each bit, the relaxed value above which it is +1."""


def logit_scale(settings: LHTDSettings) -> float:
    """The logit of a target that agrees with a query in every bit."""
    return float(3 * settings.bits**0.5)


def eased(settings: LHTDSettings, values: Array) -> Array:
    """Relaxed values as the last round used them in place of their signs."""
    if settings.objective == "paper":
        return values
    sharpened = np.float32(SHARPEST) * values
    return np.asarray(sharpened / np.sqrt(1 + sharpened * sharpened))


class Ranking(Objective):
    """A softmax over the targets. The codes sharpen each round, so that the signs lose little."""

    stored_as = np.uint16
    spreads = (0.17, 0.5)

    @property
    def operator_width(self) -> int:
        return self.settings.atoms if self.settings.mu else 0

    @property
    def dictionary_rows(self) -> int:
        return 2 * self.operator_width * (len(self.mass) - 1)

    def sample(self, rows: int, random: np.random.Generator) -> Array:
        """Evenly spaced draws from a random offset: they vary less than independent ones."""
        ends, count = np.cumsum(self._chances()), self.settings.negatives
        offsets = random.random(-(-rows // BATCH))
        order = np.argsort(offsets)  # a search for ascending values stays in the cache
        drawn = np.empty((len(offsets), count), np.int32)
        drawn[order] = np.searchsorted(
            ends[:-1], (np.arange(count)[:, None] + offsets[order]) / count
        ).T
        return drawn

    def descent(self, done: int, tables: list[Sharded], blocks: int) -> tuple[Descent, float]:
        return partial(self._descend, SHARPEST ** (done / max(self.settings.iterations - 1, 1))), 0

    def thresholds(self, table: Sharded) -> Array:
        return np.zeros(self.settings.bits, np.float32)

    def batches(self, local: Local, random: np.random.Generator) -> tensor_ranking.Batches:
        s, order = self.settings, random.permutation(len(local.values))
        expected = s.negatives * self._chances()[local.members[-1]]
        gain = logit_scale(s) / (s.bits * (len(self.mass) - 1) * (1 + s.mu) * (1 - s.dropout))
        gains = (random.random((BATCH, s.bits)) >= s.dropout) * np.float32(gain)
        rows, weights = local.rows.take(order, axis=0), local.values.take(order)
        logs = np.log(expected).astype(np.float32)
        return tensor_ranking.Batches(rows, weights, local.sampled, logs, gains)

    def _chances(self) -> Array:
        roots: Array = np.sqrt(np.maximum(self.mass[-1].whole(), 1), dtype=np.float64)
        roots /= roots.sum()
        return roots

    def _descend(self, sharpness: float, local: Local, random: np.random.Generator) -> float:
        tables = tensor_ranking.Tables(local.sources, local.targets, local.dictionary)
        mu, rate = float(self.settings.mu), float(self.settings.learning_rate)
        with threadpool_limits(1):  # SciPy's BLAS, which numba calls, is not NumPy's
            return tensor_ranking.run(tables, self.batches(local, random), sharpness, mu, rate)


def check_operators(settings: LHTDSettings, entities: int) -> None:
    """Refuse full operator matrices for more source entities than they can be held for."""
    needed = entities * settings.bits**2 * 4 / 2**20
    if settings.objective == "paper" and settings.mu and needed > settings.operator_mb:
        raise ConfigError(
            f"The paper's operator matrices need {needed:,.1f} MB for {entities:,} source "
            f"entities at {settings.bits} bits, and model.operator_mb is "
            f"{settings.operator_mb:,g}. Use model.objective=ranking, which shares a small "
            "dictionary; model.mu=0, which has no operators; fewer bits; or a higher limit."
        )


class Paper(Objective):
    """Equation 8 over the observed rows and sampled zeros, then equation 15: bits by the median."""

    stored_as = np.float32  # rounder values would tie at the median
    spreads = (0.17, 0)

    @property
    def operator_width(self) -> int:
        return self.settings.bits**2 if self.settings.mu else 0

    def sample(self, rows: int, random: np.random.Generator) -> Array:
        return random.integers(len(self.mass[-1]), size=(rows, self.settings.negatives), dtype="i4")

    def descent(self, done: int, tables: list[Sharded], blocks: int) -> tuple[Descent, float]:
        sums = np.zeros((len(self.mass), self.settings.bits))
        for total, table in zip(sums, tables, strict=False):
            for shard in table:
                total += shard[:, : len(total)].sum(axis=0, dtype=np.float64)
        return partial(self._descend, sums, blocks), self.settings.theta2 * np.square(sums).sum()

    def thresholds(self, table: Sharded) -> Array:
        codes = np.concatenate([shard[:, : self.settings.bits].copy() for shard in table])
        medians: Array = np.median(codes, axis=0)
        return medians

    def _descend(
        self, sums: Array, blocks: int, local: Local, random: np.random.Generator
    ) -> float:
        s, order = self.settings, random.permutation(len(local.values))
        targets = np.column_stack([local.rows[:, -1], unobserved(local.rows, local.sampled)])
        shares = [
            1 / np.maximum(m.take(own), 1) for m, own in zip(self.mass, local.members, strict=True)
        ]
        rows = tensor_paper.Observations(
            local.rows[:, :-1].take(order, axis=0),
            targets.take(order, axis=0),
            local.values[order],
            np.concatenate(shares[:-1]),
            shares[-1],
        )
        weights = tensor_paper.Weights(*map(float, (s.mu, s.ridge, s.theta1, s.theta2)))
        rate = float(s.learning_rate)
        return tensor_paper.run(
            local.sources, local.targets, rows, sums.copy(), weights, rate, blocks
        )


def unobserved(rows: Array, sampled: Array) -> Array:
    """Put -1 for a sampled target that its row's query has. A query's rows are together, sorted."""
    starts = np.concatenate(([False], (rows[1:, :-1] != rows[:-1, :-1]).any(axis=1)))
    queries = np.cumsum(starts) << 32
    observed, asked = queries + rows[:, -1], queries[:, None] + sampled
    found = observed[np.searchsorted(observed[:-1], asked)]
    return np.where(found == asked, np.int32(-1), sampled)
