"""The tables that readers query, which hold the lists of the current publication."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from hashrec_spark.io.table import for_delta
from hashrec_spark.warehouse.lists import read_lists
from hashrec_spark.warehouse.registry import Registry

RECOMMENDATIONS = "recommendations"
TABLES = (RECOMMENDATIONS, "similar_items", "bought_together", "trending", "users")


def write_tables(registry: Registry, erased: int = 0) -> None:
    """Each write has the publication's sequence number, so a slow run cannot undo a newer one's
    lists. Nor can it bring users back: a `forget` that has ``erased`` them gives its number."""
    pointer, lists = registry.current, registry.current_lists
    if pointer is None or lists is None:
        return
    sequence = max(pointer.sequence, erased)
    current = {RECOMMENDATIONS: lists} | {own.mode: own for own in lists.further}

    def write(name: str) -> None:
        table = registry.warehouse.table(name)
        if name in current:
            table.replace(for_delta(read_lists(registry, current[name])), sequence)
        else:  # an earlier publication had this list, and its rows must not pass for current
            rows, spark = table.find(), table.spark
            schema = "rank int" if rows is None else rows.schema
            table.replace(spark.createDataFrame([], schema), sequence)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, (RECOMMENDATIONS, *pointer.tables)))
