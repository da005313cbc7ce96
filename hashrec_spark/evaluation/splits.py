"""Split interactions by time or by a hash of their ids, so that row order changes nothing.

Only goal rows are tested. Other events train, unless they came after the rows that are held out:
an item that was carted in training and bought in the test is a hit.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from hashrec_spark.errors import DataError
from hashrec_spark.evaluation.settings import EvaluateSettings
from hashrec_spark.families.dtmf.survey import FIRST_DATE, plausible_times
from hashrec_spark.layout import EVENT, TIME, Layout

_STEPS = 2**30
_TIMES = 100_000  # the sample whose quantile is the cut in time
_DAY = 86_400_000
_NO_TIMES = (
    "This split needs times, and the interactions have none. Map a timestamp column in "
    "input.columns, or set evaluate.split to random or per_user."
)


class Split(NamedTuple):
    training: DataFrame
    test: DataFrame
    kind: str
    """A value of ``evaluate.split`` other than ``auto``, or ``given``."""
    held_out: str
    """The test rows, in words."""


def split(
    rows: DataFrame, layout: Layout, settings: EvaluateSettings, seed: int, repeats: bool = False
) -> Split:
    """With ``repeats``, a split by time also tests the items that a user comes back to."""
    kind, share = settings.kind, settings.test_share
    times = _some_times(rows, layout) if kind in ("auto", "time", "last") else []
    known = sorted(time for time in times if time is not None)
    if kind == "auto":
        kind = _suited(known, len(times), settings)
    if kind == "random":
        words = f"a random {share * 100:g}% of the interactions, seed {seed}"
        return Split(*at_random(rows, layout, share, seed), kind, words)
    if kind == "per_user":
        words = f"a random {share * 100:g}% of each one's interactions, seed {seed}"
        return Split(*per_user(rows, layout, share, seed), kind, words)
    if not known:
        raise DataError(_NO_TIMES)
    if kind == "last":
        return Split(*last_out(rows, layout, seed, repeats), kind, "each one's last interaction")
    if not (settings.test_days or settings.cutoff):
        moment, words = _cut(known, share), f"the latest {share * 100:g}% of the interactions"
    elif known[-1] < FIRST_DATE:
        raise DataError("evaluate.test_days and cutoff need dates, and these times are positions.")
    elif settings.moment is not None:
        moment, words = settings.moment, "the later interactions"
    else:
        days = settings.test_days or 0
        real = rows.where(F.col(TIME) <= plausible_times(np.array(known))[1])
        moment = real.agg(F.max(TIME)).collect()[0][0] - round(days * _DAY)
        words = f"the last {days:g} days"
    if known[-1] >= FIRST_DATE:
        words += f" (after {str(np.datetime64(moment // 1000, 's')).replace('T', ' ')} UTC)"
    return Split(*by_time(rows, layout, moment, repeats), kind, words)


def for_tuning(
    first: Split, layout: Layout, settings: EvaluateSettings, repeats: bool = False
) -> Split:
    """Split the training rows again, in the same way. The seed is negative, as no test's is."""
    kind = "auto" if first.kind == "given" else first.kind
    same = settings.model_copy(update={"split": kind, "cutoff": None, "test": None})
    return split(first.training, layout, same, ~settings.seed, repeats)


def draw(keys: Sequence[str], seed: int) -> Column:
    """Uniform on [0, 1), and the same for every repeat of one interaction."""
    hashed = F.xxhash64(F.lit(seed).cast("long"), *(F.col(key).cast("string") for key in keys))
    return F.pmod(hashed, F.lit(_STEPS)) / _STEPS


def is_goal(layout: Layout) -> Column:
    return F.col(EVENT).isin(*layout.goal) if layout.goal else F.lit(True)


def at_random(
    rows: DataFrame, layout: Layout, test_share: float, seed: int
) -> tuple[DataFrame, DataFrame]:
    """Training rows and test rows."""
    held_out = is_goal(layout) & (draw(layout.keys, seed) < test_share)
    return rows.where(~held_out), rows.where(held_out)


def per_user(
    rows: DataFrame, layout: Layout, test_share: float, seed: int
) -> tuple[DataFrame, DataFrame]:
    """That share of each user's (or query's) items, rounded at random. One always trains."""
    placed = _placed(rows, layout, seed)
    rounded = F.floor(F.col("_places") * test_share + draw(layout.keys[:-1], seed))
    held_out = is_goal(layout) & (F.col("_place") <= F.least(rounded, F.col("_places") - 1))
    return placed.where(~held_out).select(rows.columns), placed.where(held_out).select(rows.columns)


def by_time(
    rows: DataFrame, layout: Layout, moment: int, repeats: bool = False
) -> tuple[DataFrame, DataFrame]:
    """What came after ``moment``. Rows without a time train."""
    later = F.coalesce(F.col(TIME) > moment, F.lit(False))
    return given(rows.where(~later), rows.where(later), layout, repeats)


def given(
    training: DataFrame, later: DataFrame, layout: Layout, repeats: bool = False
) -> tuple[DataFrame, DataFrame]:
    """Of ``later`` rows, test those of the goal; without ``repeats``, only the new pairs."""
    test = later.where(is_goal(layout)) if EVENT in later.columns else later
    if not repeats:
        texts = (F.col(key).cast("string").alias(f"_{key}") for key in layout.keys)
        seen = training.where(is_goal(layout)).select(*texts)
        same = [F.col(key).cast("string") == F.col(f"_{key}") for key in layout.keys]
        test = test.join(seen, same, "left_anti")
    return training, test


def last_out(
    rows: DataFrame, layout: Layout, seed: int, repeats: bool = False
) -> tuple[DataFrame, DataFrame]:
    """The item that each user (or query) with two or more came to last. A draw breaks ties.

    Whatever that user did afterwards goes to neither side.
    """
    goal, time = is_goal(layout), F.col(TIME)
    pair = Window.partitionBy(*layout.keys)
    came = time if repeats else F.min(F.when(goal, time)).over(pair)
    placed = _placed(rows.withColumn("_came", came), layout, seed, F.desc_nulls_last("_came"))
    last = goal & (F.col("_place") == 1) & (F.col("_places") > 1) & F.col("_came").isNotNull()
    own = Window.partitionBy(*layout.keys[:-1])
    placed = placed.withColumn("_moment", F.max(F.when(last, F.col("_came"))).over(own))
    after = F.when(goal, time > F.col("_moment")).otherwise(time >= F.col("_moment"))
    training = placed.where(~last & ~F.coalesce(after, F.lit(False)))
    return training.select(rows.columns), placed.where(last).select(rows.columns)


def _placed(rows: DataFrame, layout: Layout, seed: int, *first: Column) -> DataFrame:
    """With each item's ``_place`` among its user's goal items, and the number of ``_places``."""
    keys = layout.keys
    own = Window.partitionBy(*keys[:-1], "_goal")
    order = own.orderBy(*first, draw(keys, seed), F.col(keys[-1]).cast("string"))
    rows = rows.withColumn("_goal", is_goal(layout)).withColumn(
        "_place", F.dense_rank().over(order)
    )
    return rows.withColumn("_places", F.max("_place").over(own))


def _some_times(rows: DataFrame, layout: Layout) -> list[int | None]:
    """Spark's approximate quantiles depend on the partitioning; a sample by hash does not."""
    if TIME not in rows.columns:
        return []
    sample = rows.where(is_goal(layout)).orderBy(draw([*layout.keys, TIME], 0), TIME).limit(_TIMES)
    return [row[0] for row in sample.select(TIME).collect()]


def _cut(times: list[int], test_share: float) -> int:
    return times[max(round(len(times) * (1 - test_share)) - 1, 0)]


def _suited(times: list[int], sampled: int, settings: EvaluateSettings) -> str:
    """By date, else by last item, else at random."""
    if 2 * len(times) <= sampled or times[0] == times[-1]:
        return "random"
    if times[-1] < FIRST_DATE:
        return "random" if settings.share_given else "last"
    return "time" if _cut(times, settings.test_share) < times[-1] else "random"
