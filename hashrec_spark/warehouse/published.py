"""The tables that readers query, which hold the lists of the current publication."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.engine.threads import thread_pool
from hashrec_spark.io.table import GONE, Table, for_delta
from hashrec_spark.locations import quote
from hashrec_spark.warehouse.layers import MOST_USERS
from hashrec_spark.warehouse.lists import read_lists
from hashrec_spark.warehouse.records import Forgetting
from hashrec_spark.warehouse.registry import Registry

RECOMMENDATIONS = "recommendations"
TABLES = (RECOMMENDATIONS, "similar_items", "bought_together", "trending", "users")


def write_tables(registry: Registry, erased: int = 0, few_changes: bool = False) -> None:
    """Each write has the publication's sequence number, so a slow run cannot undo a newer one's
    lists. Nor can it bring users back: a `forget` that has ``erased`` them gives its number.

    With ``few_changes``, only the users' lists that differ are written, if there are any.
    """
    pointer, lists = registry.current, registry.current_lists
    if pointer is None or lists is None:
        return
    sequence, warehouse = max(pointer.sequence, erased), registry.warehouse
    current = {RECOMMENDATIONS: lists} | {own.mode: own for own in lists.further}

    def write(name: str) -> bool:
        table = warehouse.table(name)
        if name in current:
            rows = for_delta(read_lists(registry, current[name]))
        else:  # an earlier publication had this list, and its rows must not pass for current
            held = table.find()
            rows = table.spark.createDataFrame([], "rank int" if held is None else held.schema)
        if few_changes and name == RECOMMENDATIONS and len(lists.layout.keys) == 2:
            return _write_changes(table, rows, sequence)
        table.replace(rows, sequence, feed=True)
        return False

    with thread_pool(warehouse.spark) as pool:
        merged = any(list(pool.map(write, (RECOMMENDATIONS, *pointer.tables))))
    # SQL gives a merge no sequence number, so one that was overtaken is put right here.
    if merged and _state(now := Registry(warehouse)) != _state(registry):
        write_tables(now, few_changes=True)


def _state(registry: Registry) -> object:
    return registry.current, {own.id for own in registry.all(Forgetting)}


def _write_changes(table: Table, rows: DataFrame, sequence: int) -> bool:
    """Compare with what the table holds, whichever lists those are. Return whether it merged."""
    held, user = table.find(), rows.columns[0]
    differing = _differing(held, rows) if held and held.dtypes == rows.dtypes else None
    if differing is None:
        table.replace(rows, sequence, feed=True)
        return False
    table.append(rows.limit(0), sequence)  # from now on, no older run replaces the table
    if not differing:
        return False
    users = table.spark.createDataFrame(differing, rows.select(quote(user), "rank").schema)
    ranks = users.withColumn("rank", F.explode(F.sequence(F.lit(1), "rank")))
    new = rows.join(F.broadcast(users.select(quote(user))), [user], "semi")
    changes = ranks.join(new, [user, "rank"], "left").withColumn(GONE, F.col("score").isNull())
    table.merge(changes, [user, "rank"])
    return True


def _differing(held: DataFrame, rows: DataFrame) -> list[tuple[object, int]] | None:
    """The users whose lists differ, each with the longer's length. None if they are very many."""
    cells = (F.to_json(quote(n)) if "map<" in kind else F.col(quote(n)) for n, kind in rows.dtypes)
    user, digest = F.col(quote(rows.columns[0])).alias("user"), F.xxhash64(*cells).alias("digest")
    both = held.select(user, "rank", digest).union(rows.select(user, "rank", digest))
    lists = both.groupBy("user").agg(F.max("rank"), F.expr("bit_xor(digest) AS digest"))
    found = lists.where("digest != 0").coalesce(1).take(MOST_USERS + 1)
    return [(row[0], row[1]) for row in found] if len(found) <= MOST_USERS else None
