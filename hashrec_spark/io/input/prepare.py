"""Shape valid rows into what the model trains on."""

from collections.abc import Sequence
from functools import reduce
from operator import and_

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from hashrec_spark.io.input.settings import GENRE, InputSettings
from hashrec_spark.layout import TRUSTEE, TRUSTER, VALUE, key_columns

_ONE_TASK = 1_000_000
"""Below this many rows, the shuffles of a round cost more than its work."""


def prepare(rows: DataFrame, settings: InputSettings, genres: DataFrame | None) -> DataFrame:
    """Add the genres, then keep the commonest values, then the core."""
    keys = key_columns(len(settings.names))
    if genres is not None:
        key = next(key for key in keys if key not in rows.columns)
        rows = with_genres(rows, genres).withColumnRenamed(GENRE, key)
    for name, n in sorted(settings.commonest.items()):
        rows = commonest(rows, keys[settings.names.index(name)], n)
    if settings.core > 1:
        rows = core(rows, keys, settings.core, by_posts=settings.core_by == "posts")
    return rows.select(*keys, *(name for name in rows.columns if name not in keys))


def with_genres(rows: DataFrame, genres: DataFrame) -> DataFrame:
    """A row for each genre of its item. ``genres`` has the items' key, then a list or flags."""
    item, *kinds = genres.columns
    if kinds == [GENRE]:
        listed = F.split(F.col(GENRE).cast("string"), r"\s*\|\s*")
    else:
        listed = F.array(*(F.when(genres[kind].cast("string") == "1", kind) for kind in kinds))
    pairs = genres.select(F.col(item).cast("string").alias("of"), F.explode(listed).alias(GENRE))
    pairs = pairs.where(~F.col(GENRE).isin("", "(no genres listed)")).distinct()
    return rows.join(pairs, F.col(item).cast("string") == F.col("of")).drop("of")


def commonest(rows: DataFrame, key: str, n: int) -> DataFrame:
    """Rows with one of the ``n`` commonest values of a column. Ties go by the id's text."""
    ranked = rows.groupBy(key).count().orderBy(F.desc("count"), F.col(key).cast("string"))
    return rows.join(ranked.limit(n), key, "semi")


def core(rows: DataFrame, keys: Sequence[str], p: int, by_posts: bool) -> DataFrame:
    """The most rows in which every id occurs in ``p`` distinct rows, or in ``p`` posts.

    A post is one combination of the sources. With one source, posts say nothing, so rows count.
    """
    sources, one = keys[:-1], F.lit(1)
    opens_post = F.row_number().over(Window.partitionBy(*sources).orderBy(keys[-1])) == 1
    share = opens_post.cast("int") if by_posts and len(sources) > 1 else one
    enough = {
        f"{key}_stays": F.sum("share" if key in sources else one).over(Window.partitionBy(key)) >= p
        for key in keys
    }
    left, before = rows.select(*keys).distinct(), None
    # Each round is materialised, or the plan would grow with every one.
    while (count := (left := left.localCheckpoint(eager=False)).count()) != before:
        if count < _ONE_TASK:
            left = left.coalesce(1)
        marked = left.withColumn("share", share).withColumns(enough)
        left, before = marked.where(reduce(and_, map(F.col, enough))).select(*keys), count
    return rows.join(left, list(keys), "semi")


def both_ways(links: DataFrame) -> DataFrame:
    ends = [F.col(TRUSTER), F.col(TRUSTEE)]
    if len({kind for name, kind in links.dtypes if name != VALUE}) > 1:
        ends = [end.cast("string") for end in ends]
    pairs = (F.struct(a.alias(TRUSTER), b.alias(TRUSTEE)) for a, b in (ends, ends[::-1]))
    return links.select(F.inline(F.array(*pairs)), VALUE)
