"""Spark MLlib's ALS, on rows and ids of ours."""

from __future__ import annotations

from functools import reduce

from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from hashrec_spark.evaluation.settings import ALSSettings
from hashrec_spark.evaluation.splits import is_goal
from hashrec_spark.layout import ITEM, TIME, USER, VALUE, Layout

_TIER = 4  # users whose histories differ by less than this factor are asked for together
_INT = 2**31
_GOAL = "goal"


def merged(rows: DataFrame, layout: Layout) -> DataFrame:
    """One row a pair, by the rule that packing follows, and whether the pair reached the goal."""
    if layout.values == "rating" and TIME in rows.columns:
        latest = F.max(TIME).over(Window.partitionBy(USER, ITEM))
        rows = rows.withColumn("latest", latest).where(F.col(TIME).eqNullSafe(F.col("latest")))
    merge = F.mean if layout.values == "rating" else F.sum
    return rows.groupBy(USER, ITEM).agg(
        merge(VALUE).alias(VALUE), F.max(is_goal(layout)).alias(_GOAL)
    )


class Baseline:
    """Fits on ``(user, item, value)`` with no pair repeated. All are seen, or those of ``goal``."""

    def __init__(
        self,
        rows: DataFrame,
        settings: ALSSettings,
        counts: bool = False,
        positive_above: float | None = 0,
    ) -> None:
        """Implicit ALS on the values above ``positive_above``; explicit ALS if that is None."""
        self._numbers = _numbers(rows)
        rows = self._seen = self._numbered(rows)
        if positive_above is not None:
            rows = rows.where(F.col(VALUE) > positive_above)
            rows = rows.withColumn(VALUE, F.col(VALUE) - positive_above)
        if counts and settings.log_counts:
            rows = rows.withColumn(VALUE, F.log1p(F.greatest(VALUE, F.lit(0))))
        self.model = ALS(
            rank=settings.rank,
            maxIter=settings.max_iter,
            regParam=settings.reg_param,
            alpha=settings.alpha,
            numUserBlocks=settings.blocks,
            numItemBlocks=settings.blocks,
            implicitPrefs=positive_above is not None,
            ratingCol=VALUE,
            coldStartStrategy="drop",
            seed=0,
        ).fit(rows)

    def top_k(self, k: int, users: DataFrame | None = None, exclude_seen: bool = True) -> DataFrame:
        """``(user, item, rank, score)``, for all users or for those of ``users`` that it knows."""
        if exclude_seen:
            return self._named(self._unseen(k, users))
        if users is None:
            return self._named(_flat(self.model.recommendForAllUsers(k)))
        asked = self._numbered(users.select(USER))
        return self._named(_flat(self.model.recommendForUserSubset(asked, k)))

    def predict(self, pairs: DataFrame) -> DataFrame:
        """``(user, item, prediction)``, for the pairs whose user and item it knows."""
        return self._named(self.model.transform(self._numbered(pairs.select(USER, ITEM))))

    def _unseen(self, k: int, users: DataFrame | None) -> DataFrame:
        """MLlib cannot leave items out, so ask for as many more as a user has seen."""
        item = F.when(F.col(_GOAL), F.col(ITEM)) if _GOAL in self._seen.columns else F.col(ITEM)
        seen = self._seen.groupBy(USER).agg(F.collect_list(item).alias("seen"))
        if users is not None:
            seen = seen.join(self._numbered(users.select(USER)), USER, "left_semi")
        seen = seen.withColumn("tier", F.ceil(F.log(float(_TIER), F.size("seen") + k)))
        found = seen.groupBy("tier").agg(F.max(F.size("seen"))).collect()
        tiers = {row[0]: row[1] for row in found} or {0: 0}
        parts = (
            self.model.recommendForUserSubset(seen.where(F.col("tier") == tier), k + longest)
            for tier, longest in tiers.items()
        )
        new = F.filter("recommendations", lambda entry: ~F.array_contains("seen", entry[ITEM]))
        lists = reduce(DataFrame.union, parts).join(seen, USER)
        return _flat(lists.withColumn("recommendations", F.slice(new, 1, k)))

    def _numbered(self, rows: DataFrame) -> DataFrame:
        for key in {USER, ITEM} & set(rows.columns):
            if key in self._numbers:
                rows = rows.join(self._numbers[key], key).drop(key).withColumnRenamed("number", key)
            else:
                rows = rows.withColumn(key, F.expr(f"try_cast(`{key}` AS int)")).dropna(subset=key)
        return rows

    def _named(self, rows: DataFrame) -> DataFrame:
        columns = [USER, ITEM, *(name for name in rows.columns if name not in (USER, ITEM))]
        for key, numbers in self._numbers.items():
            rows = rows.withColumnRenamed(key, "number").join(numbers, "number").drop("number")
        return rows.select(columns)


def _numbers(rows: DataFrame) -> dict[str, DataFrame]:
    """MLlib takes 32-bit ids. Number the id columns that hold any other."""
    types = dict(rows.dtypes)
    keys = [key for key in (USER, ITEM) if types[key] == "string"]
    if long := [key for key in (USER, ITEM) if types[key] == "bigint"]:
        fit = rows.agg(*(F.every(F.col(key).between(-_INT, _INT - 1)) for key in long)).collect()
        keys += [key for key, fits in zip(long, fit[0], strict=True) if not fits]
    place = {key: F.row_number().over(Window.orderBy(key)) for key in keys}
    return {key: rows.select(key).distinct().withColumn("number", place[key]) for key in keys}


def _flat(lists: DataFrame) -> DataFrame:
    entries = lists.select(USER, F.posexplode("recommendations"))
    rank, score = (F.col("pos") + 1).alias("rank"), F.col("col.rating").alias("score")
    return entries.select(USER, F.col(f"col.{ITEM}"), rank, score)
