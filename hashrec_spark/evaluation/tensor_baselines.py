"""Lists for tensor queries from counting alone. They are hard to beat on tags."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from hashrec_spark.layout import VALUE


def by_counts(
    rows: DataFrame,
    queries: DataFrame,
    keys: Sequence[str],
    counted: Sequence[str],
    k: int,
    exclude_seen: bool = True,
    positive_above: float = 0,
) -> DataFrame:
    """``(*keys, rank, score)``: the ``k`` best targets for each distinct query.

    A score is the sum, over the ``counted`` sources, of the target's share of that entity's liked
    rows. Popularity breaks ties and fills short lists, so counting no source gives popularity.
    """
    *sources, target = keys
    likes = rows.where(F.col(VALUE) > positive_above).select(*keys).distinct()
    seen = rows.select(*keys).distinct()
    asked = queries.select(*sources).distinct()
    popularity = likes.groupBy(target).agg(F.count("*").alias("likes"))
    ties = [F.desc("likes"), F.col(target).cast("string")]

    longest = (
        seen.groupBy(*sources).count().agg(F.max("count")).collect()[0][0] if exclude_seen else 0
    )
    fillers = popularity.orderBy(*ties).limit(k + (longest or 0)).select(target)
    votes = [asked.crossJoin(fillers).withColumn("share", F.lit(0.0))]
    for source in counted:
        share = F.col("count") / F.sum("count").over(Window.partitionBy(source))
        shares = likes.groupBy(source, target).count().select(source, target, share.alias("share"))
        votes.append(asked.join(shares, source))
    # Rounded, so that the order of the sum cannot break a tie.
    score = F.round(F.sum("share"), 12).alias("score")
    scored = reduce(DataFrame.unionByName, votes).groupBy(*keys).agg(score)
    if exclude_seen:
        scored = scored.join(seen, list(keys), "left_anti")
    rank = F.row_number().over(Window.partitionBy(*sources).orderBy(F.desc("score"), *ties))
    ranked = scored.join(popularity, target).select(*keys, rank.alias("rank"), "score")
    return ranked.where(F.col("rank") <= k)


def source_sets(keys: Sequence[str]) -> list[tuple[str, ...]]:
    """What the usual baselines count: nothing, each source alone, and all of them."""
    return [(), *((source,) for source in keys[:-1]), tuple(keys[:-1])]
