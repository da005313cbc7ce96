"""Split interactions by a hash of their ids, so that partitioning and row order change nothing."""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

_STEPS = 2**30


def draw(keys: Sequence[str], seed: int) -> Column:
    """Uniform on [0, 1), and the same for every repeat of one interaction."""
    hashed = F.xxhash64(F.lit(seed).cast("long"), *(F.col(key).cast("string") for key in keys))
    return F.pmod(hashed, F.lit(_STEPS)) / _STEPS


def at_random(
    rows: DataFrame, keys: Sequence[str], test_share: float, seed: int
) -> tuple[DataFrame, DataFrame]:
    """Training rows and test rows."""
    held_out = draw(keys, seed) < test_share
    return rows.where(~held_out), rows.where(held_out)
