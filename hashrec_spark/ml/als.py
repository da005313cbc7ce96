"""The params of MLlib's ``ALS``, as settings of DTMF."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import Field
from pydantic.alias_generators import to_camel

from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.settings import Settings

_LARGEST_ALS_BLOCK = 65_536  # ALS's blockSize is 4096; a block here holds millions of interactions


class ALSParams(Settings):
    """`DTMF` only: the params of MLlib's `ALS`, so that a script for it runs as it is."""

    rank: int | None = Field(None, ge=1)
    """Sets `factors`."""
    max_iter: int | None = Field(None, ge=0)
    """Sets `relaxedIterations`."""
    reg_param: float | None = Field(None, ge=0)
    """Sets `ridgePerLike`, up to 0.3."""
    implicit_prefs: bool | None = None
    """If false, `transform` predicts ratings. As in ALS, that is the default once any param of
    ALS's own is set."""
    nonnegative: bool | None = None
    """Has no effect: factors may be negative."""
    num_user_blocks: int | None = Field(None, ge=1)
    """Has no effect: blocks follow the size of the data."""
    num_item_blocks: int | None = Field(None, ge=1)
    """Has no effect: blocks follow the size of the data."""
    checkpoint_interval: int | None = Field(None, ge=-1)
    """Has no effect: no lineage grows with the iterations."""
    intermediate_storage_level: str | None = None
    """Has no effect: blocks are kept in memory, and spill to disk."""
    final_storage_level: str | None = None
    """Has no effect: factors are broadcasts."""


class _Counterpart(NamedTuple):
    key: str
    least: float
    most: float


# Past the ends of the last two, and of the ridge, results were far worse on validation rows.
_ITERATIONS = _Counterpart("relaxed_iterations", 1, float("inf"))
_RANKING = {
    "rank": _Counterpart("factors", 2, 256),
    "max_iter": _ITERATIONS,
    "reg_param": _Counterpart("ridge_per_like", 0, 0.3),
    "alpha": _Counterpart("confidence", 2, 20),
}
_PAPER = {
    "rank": _Counterpart("bits", 8, 256),
    "max_iter": _ITERATIONS,
    "reg_param": _Counterpart("ridge", 0.07, 1),
}
_RIDGE_A_BIT = 40  # `paper` scales ratings to the bits, and ALS its ridge to each row's ratings


class Translation(NamedTuple):
    settings: DTMFSettings
    rater: DTMFSettings | None
    """Of a second model, for predicting ratings. Such a model makes poor lists."""
    notes: list[str]


def conflicts(given: Mapping[str, Any]) -> list[str]:
    """``given`` has the params that were set, in snake case."""
    paper = given.get("objective") == "paper"
    found = [
        f"{to_camel(name)} and {to_camel(other.key)} set the same thing. Give one of them."
        for name, other in (_PAPER if paper else _RANKING).items()
        if name in given and other.key in given
    ]
    if paper and given.get("implicit_prefs"):
        found.append('objective="paper" fits ratings, so it cannot go with implicitPrefs=True.')
    return found


def is_block_of_als(size: object) -> bool:
    return isinstance(size, int) and 0 < size <= _LARGEST_ALS_BLOCK


def translate(
    params: ALSParams, own: DTMFSettings, given: Mapping[str, Any], has_values: bool
) -> Translation:
    als, paper = params.model_dump(exclude_none=True), own.objective == "paper"
    if "alpha" in given and not paper:
        als["alpha"] = own.alpha
        own = own.model_copy(update={"alpha": DTMFSettings().alpha})
    counterparts = _PAPER if paper else _RANKING
    settings, notes = _applied(als, counterparts, own)
    rater = None
    if als and has_values and not (paper or params.implicit_prefs):
        start = DTMFSettings(
            objective="paper", iterations=1, seed=own.seed, positive_above=own.positive_above
        )
        rater, _ = _applied(als, _PAPER, start)
        notes.append(
            "As in ALS without implicitPrefs=True, transform predicts ratings; its first call "
            "trains a second model for that."
        )
    unused = [name for name in als if name not in (*counterparts, "implicit_prefs")]
    if unused := unused + ["block_size"] * is_block_of_als(given.get("block_size")):
        notes.append(f"These have no effect here: {', '.join(map(to_camel, unused))}.")
    return Translation(settings, rater, notes)


def _applied(
    als: Mapping[str, Any], counterparts: Mapping[str, _Counterpart], start: DTMFSettings
) -> tuple[DTMFSettings, list[str]]:
    settings, notes = start.model_dump(), []
    for name, (key, least, most) in counterparts.items():
        if name in als:
            value = min(max(als[name], least), most)
            settings[key] = value * _RIDGE_A_BIT * settings["bits"] if key == "ridge" else value
            held = "" if value == als[name] else ", the nearest that trains well"
            notes.append(
                f"{to_camel(name)}={als[name]:g} sets {to_camel(key)}={settings[key]:g}{held}."
            )
    return DTMFSettings(**settings), notes
