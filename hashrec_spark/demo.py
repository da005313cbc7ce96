"""``hashrec demo``: the whole pipeline on a generated shop."""

from __future__ import annotations

import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from hashrec_spark.api import BatchRecommender
from hashrec_spark.evaluation import generated
from hashrec_spark.warehouse.warehouse import Warehouse

_USERS, _ITEMS = 3000, 800


def demo(spark: SparkSession, warehouse: str) -> None:
    shop = generated.shop(_USERS, _ITEMS)
    pipeline = BatchRecommender(warehouse, spark=spark, name="demo")
    print(
        f"A year of a made-up shop: {len(shop.events):,} views, carts and purchases of "
        f"{_ITEMS} items by {_USERS:,} customers, each with a favourite category."
    )
    with tempfile.TemporaryDirectory() as scratch:
        events, items = Path(scratch, "events.parquet"), Path(scratch, "items.parquet")
        pq.write_table(shop.events, events)
        pq.write_table(shop.items, items)
        pipeline.run(events, items=items, goal="buy", where="in_stock", explain=True)
    table = Warehouse(spark, warehouse, "demo").table("recommendations")
    print(f"\nThe lists are in {table.location}, and hold only items in stock.")
    print(f"Here are three. `hashrec show --name demo --user 42` shows any.\n\n{pipeline.show()}")
