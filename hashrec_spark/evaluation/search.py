"""Search a grid of settings within a budget of trials."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.settings import ModelSettings

Point = dict[str, Any]
Grid = Mapping[str, Sequence[Any]]


def usual_grid(settings: ModelSettings, rerank: bool, trust: bool) -> Grid:
    """The keys that matter most come first, since the budget may end before the last."""
    grid: dict[str, list[float]]
    if not isinstance(settings, DTMFSettings):
        grid = {
            "learning_rate": [0.05, 0.1, 0.2, 0.3, 0.5, 1],
            "iterations": [5, 10, 20, 40],
            "mu": [0, 0.25, 0.5, 1],
        }
        ranking = settings.objective == "ranking"
        return grid | ({"dropout": [0, 0.1, 0.25, 0.4, 0.6]} if ranking else {})
    if settings.objective == "paper":
        grid = {
            "ridge": [settings.bits * times for times in (1, 2, 4, 7, 12, 24, 48)],
            "bias_ridge": [1, 2, 3, 5, 10],
        }
        return grid | ({"trust_weight": [0, 0.1, 1, 10, 100]} if trust else {})
    grid = {
        "factors": [16, 32, 64, 128] if rerank else [16, 32, 48, 64],
        "confidence": [1, 2, 4, 7, 12, 20, 35],
        "ridge_per_like": [0, 0.05, 0.12, 0.25, 0.5, 1, 2],
        "relaxed_iterations": [7, 14],
        "ridge": [3, 7, 14, 27, 50, 100, 200],
    }
    return grid | ({"trust_weight": [0, 0.03, 0.1, 0.3, 1]} if trust else {})


def search(
    grid: Grid, start: Point, score: Callable[[Point], float], trials: int
) -> list[tuple[Point, float]]:
    """Score ``start``, then the whole grid if it fits the budget; else climb one key at a time.

    Return every trial in order. Of equal scores the first is the best.
    """
    tried: list[tuple[Point, float]] = []

    def improves(point: Point) -> bool:
        if len(tried) == trials or any(point == earlier for earlier, _ in tried):
            return False
        tried.append((point, score(point)))
        return best(tried) is point

    improves(start)
    on_grid = all(start[key] in values for key, values in grid.items())
    if math.prod(map(len, grid.values())) + (not on_grid) <= trials:
        for chosen in product(*grid.values()):
            improves(dict(zip(grid, chosen, strict=True)))
        return tried
    before = 0
    while before < len(tried):
        before = len(tried)
        for key, values in grid.items():
            origin = best(tried)
            for way in _ways(values, origin[key]):
                while (value := next(way, None)) is not None and improves(origin | {key: value}):
                    pass
                if best(tried) is not origin:
                    break
    return tried


def best(tried: list[tuple[Point, float]]) -> Point:
    return max(tried, key=lambda trial: trial[1])[0]


def _ways(values: Sequence[Any], current: Any) -> list[Iterator[Any]]:
    """Up from a number, and down. An unset one stands in the middle, and words have no order."""
    if not all(isinstance(value, int | float) for value in values):
        return [iter([value]) for value in values]
    ordered = sorted(values)
    if current is None and len(ordered) < 3:
        return [iter([value]) for value in ordered]
    middle = ordered[len(ordered) // 2] if current is None else current
    return [(v for v in ordered if v > middle), (v for v in reversed(ordered) if v < middle)]
