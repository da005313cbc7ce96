"""Where ``input.window`` begins."""

from __future__ import annotations

import time

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.errors import DataError
from hashrec_spark.families.dtmf.survey import FIRST_DATE, plausible_times
from hashrec_spark.layout import TIME
from hashrec_spark.progress import log

_DAY, _SAMPLE = 86_400_000, 10_000


def window_start(rows: DataFrame, length: int) -> int:
    """``length`` milliseconds before the newest real event."""
    days = []
    if TIME in rows.columns:
        dated = rows.where(F.col(TIME) >= FIRST_DATE).groupBy(F.expr(f"{TIME} DIV {_DAY}"))
        days = sorted(tuple(row[1:]) for row in dated.agg(F.max(TIME), F.count("*")).collect())
    if not days:
        raise DataError(
            "input.window needs dates, and the interactions have none. Name their column with "
            "--set input.columns.timestamp=NAME, or leave the window out."
        )
    newest = newest_real(days, length)
    ends = (
        str(np.datetime64(own // 1000, "s")).replace("T", " ") for own in (newest - length, newest)
    )
    log.info("The window runs from %s to %s UTC. Earlier events only count as seen", *ends)
    return newest - length


def newest_real(days: list[tuple[int, ...]], length: int) -> int:
    """Of each day's latest time and number of events, in order, the last time that is no mistake:
    neither in the future, nor far beyond nearly all others."""
    tomorrow = time.time() * 1000 + _DAY
    times, counts = np.array([day for day in days if day[0] <= tomorrow] or days).T
    # Without the very last event, since in a small table one stray is more than any quantile cuts.
    places = np.linspace(1, max(counts.sum() - 1, 1), _SAMPLE)
    _, end = plausible_times(times[np.searchsorted(np.cumsum(counts), places)])
    return int(times[times <= end + max(length // 10, _DAY)].max())
