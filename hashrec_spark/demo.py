"""``hashrec demo``: the whole pipeline on a generated shop."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from hashrec_spark.api import BatchRecommender
from hashrec_spark.evaluation import generated
from hashrec_spark.warehouse.warehouse import Warehouse

_USERS, _ITEMS = 3000, 800
# The generated customers tend to buy the two goods of a pair together.
_GOODS = {
    "books": "novel,bookmark,atlas,globe,cookbook,book stand",
    "games": "chess set,chess clock,card deck,poker chips,puzzle,puzzle mat",
    "garden": "trowel,seed tray,hose,hose reel,planter,compost",
    "kitchen": "teapot,tea cups,knife,whetstone,wok,spatula",
    "music": "guitar,strings,turntable,stylus,drum,drumsticks",
    "shoes": "boots,boot wax,trainers,insoles,loafers,shoehorn",
    "tools": "drill,drill bits,saw,saw blades,hammer,nails",
    "toys": "train,train track,doll,doll's house,kite,kite line",
}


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
        pq.write_table(_with_titles(shop.items), items)
        pipeline.run(events, items=items, goal="buy", where="in_stock", explain=True)
    table = Warehouse(spark, warehouse, "demo").table("recommendations")
    print(f"\nThe lists are in {table.location}, and hold only items in stock.")
    print(f"Here are three. `hashrec show --name demo --user 42` shows any.\n\n{pipeline.show()}")


def _with_titles(items: pa.Table) -> pa.Table:
    def title(row: dict[str, Any]) -> str:
        goods, place = _GOODS[row["category"]].split(","), row["product"] // len(_GOODS)
        return f"{row['brand']} {goods[(place // 4 * 2 + place % 2) % len(goods)]}"

    titles = [title(row) for row in items.to_pylist()]
    return items.set_column(items.column_names.index("title"), "title", [titles])
