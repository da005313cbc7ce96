"""The two objectives, as coefficients of the row loss in ``kernels.terms``."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.families.data import INTERACTIONS, TRUST
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.sides import ITEMS, TRUSTEES, USERS, Side, Summary
from hashrec_spark.kernels.projection import Moments, Projection, project

Pairs = list[tuple[str, Side]]
"""A side's parts, each with the side that it is fitted against."""
_RIDGE, _RIDGE_WITH_BIASES = 4, 7  # `paper`, for each bit


@dataclass(frozen=True)
class Quadratic:
    """The part of a row's loss that its entries do not give."""

    gram: Array
    linear: Array
    anchor: Projection | None = None
    """What a row is held to, times ``anchor_weight``: its X, Y or Z, or else its own factors."""
    anchor_weight: float = 0
    ridge: float = 0
    ridge_per_entry: float = 0
    """For each entry of the side's first part."""
    centre: Array | None = None
    """Where the ridge pulls a row, if not to zero."""


class Objective(ABC):
    def __init__(self, settings: DTMFSettings, summaries: dict[str, Summary]) -> None:
        self.settings, self.summaries = settings, summaries
        self.weights = {INTERACTIONS: 1.0, TRUST: settings.trust_weight}

    @abstractmethod
    def coefficients(self, part: str, discrete: bool) -> Array:
        """``Term.coefficients`` for the entries of a part."""

    @abstractmethod
    def quadratic(
        self, side: Side, pairs: Pairs, moments: dict[Side, Moments], discrete: bool
    ) -> Quadratic: ...

    @abstractmethod
    def constant(self, part: str, cells: int, discrete: bool) -> float:
        """What the rows' losses leave out of a part's squared errors."""

    @property
    def link_weight(self) -> float:
        """DTMF-D: the cost of one bit of distance between two linked users."""
        return self.settings.trust_weight


class Ranking(Objective):
    """A like pulls its pair up, and every pair, liked or not, is pulled down with weight 1."""

    def __init__(self, settings: DTMFSettings, summaries: dict[str, Summary]) -> None:
        super().__init__(settings, summaries)
        likes = summaries[INTERACTIONS]
        # A ridge above the data's largest singular value leaves every factor at zero. The root of
        # the popularity of an average like's item is a lower bound of that value.
        bound = (1 + settings.confidence) * np.sqrt(likes.pairs_in_rows / likes.count)
        self.ridge = min(27.0, 0.45 * float(bound)) if settings.ridge is None else settings.ridge

    def _targets(self, discrete: bool) -> tuple[float, float, float]:
        """A like's extra weight, its target, and the target of other pairs."""
        s = self.settings
        return (
            (s.code_confidence, s.bits, -s.code_margin * s.bits)
            if discrete
            else (s.confidence, 1, 0)
        )

    def coefficients(self, part: str, discrete: bool) -> Array:
        extra, high, low = self._targets(discrete)
        slope = extra * self.summaries[part].count / self.summaries[part].total
        return np.asarray(self.weights[part] * np.array([[0, slope], [high - low, slope * high]]))

    def quadratic(
        self, side: Side, pairs: Pairs, moments: dict[Side, Moments], discrete: bool
    ) -> Quadratic:
        gram = np.sum([self.weights[part] * moments[other].gram for part, other in pairs], axis=0)
        sums = np.sum([self.weights[part] * moments[other].sums for part, other in pairs], axis=0)
        linear = self._targets(discrete)[2] * sums[None]
        if discrete:
            return Quadratic(gram, linear, anchor_weight=self.settings.code_anchor * gram[0, 0])
        weight = self.weights[pairs[0][0]]
        per_entry = weight * self.settings.ridge_per_like
        return Quadratic(gram, linear, ridge=weight * self.ridge, ridge_per_entry=per_entry)

    def constant(self, part: str, cells: int, discrete: bool) -> float:
        extra, high, low = self._targets(discrete)
        likes = self.summaries[part].count
        return self.weights[part] * (likes * (1 + extra) * high**2 + (cells - likes) * low**2)

    @property
    def link_weight(self) -> float:
        """In step with the pull of a like, which grows with the bits and the confidence."""
        return 4 * self.settings.trust_weight * self.settings.bits * self.settings.code_confidence


class Paper(Objective):
    """Equation 2, softened: observed values alone, scaled from -r to r."""

    def scale(self, part: str) -> tuple[float, float]:
        """S or T as ``offset + slope * value``. Values that are all equal become r."""
        bits, summary = self.settings.bits, self.summaries[part]
        least = summary.least if part == INTERACTIONS else 0
        slope = 2 * bits / (summary.greatest - least) if summary.greatest > least else 0
        return bits - slope * summary.greatest, slope

    def coefficients(self, part: str, discrete: bool) -> Array:
        return np.asarray(self.weights[part] * np.array([[1, 0], self.scale(part)]))

    def quadratic(
        self, side: Side, pairs: Pairs, moments: dict[Side, Moments], discrete: bool
    ) -> Quadratic:
        s = self.settings
        weight = {USERS: s.alpha, ITEMS: s.beta, TRUSTEES: s.gamma}[side]
        usual = s.bits * (_RIDGE_WITH_BIASES if s.bias_ridge else _RIDGE)
        ridge = 0 if discrete else weight + (usual if s.ridge is None else s.ridge)
        gram, linear = np.zeros((s.bits, s.bits)), np.zeros((1, s.bits))
        centre = self._centre(side, ridge)
        return Quadratic(gram, linear, project(moments[side]), weight, ridge, centre=centre)

    def _centre(self, side: Side, ridge: float) -> Array | None:
        """Biases as factors. Users stay near (c, e, 0, ...) and items near (e, c, 0, ...).

        2ce is the mean of S. An item's first factor, times c, is then its bias, and costs
        ridge / c^2; a user's second likewise.
        """
        if not (self.settings.bias_ridge and ridge) or side == TRUSTEES:
            return None
        (offset, slope), of = self.scale(INTERACTIONS), self.summaries[INTERACTIONS]
        c = np.sqrt(ridge / self.settings.bias_ridge)
        pair = [c, (offset + slope * of.total / of.count) / (2 * c)]
        return np.pad(pair if side == USERS else pair[::-1], (0, self.settings.bits - 2))

    def constant(self, part: str, cells: int, discrete: bool) -> float:
        (offset, slope), of = self.scale(part), self.summaries[part]
        squares = of.count * offset**2 + 2 * offset * slope * of.total + slope**2 * of.squares
        return self.weights[part] * squares
