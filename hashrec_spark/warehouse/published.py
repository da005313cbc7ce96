"""The tables that readers query, which hold the lists of the current publication."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from hashrec_spark.lists.public import for_delta
from hashrec_spark.warehouse.lists import read_lists
from hashrec_spark.warehouse.records import Forgetting
from hashrec_spark.warehouse.registry import Registry

RECOMMENDATIONS = "recommendations"
TABLES = (RECOMMENDATIONS, "similar_items", "bought_together", "trending", "users")


def write_tables(registry: Registry) -> None:
    """Each write has the sequence number of the latest publication or `forget`, so a slow run can
    neither undo a newer one's lists nor bring a user back."""
    pointer, lists = registry.current, registry.current_lists
    if pointer is None or lists is None:
        return
    pending = [own for own in registry.all(Forgetting) if own.pending]
    sequence = max(record.sequence for record in (pointer, *pending))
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
