"""``hashrec demo``: the whole pipeline on generated data."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from hashrec_spark.api.commands import execute
from hashrec_spark.config import load_config
from hashrec_spark.evaluation import generated
from hashrec_spark.warehouse.warehouse import Warehouse

_TASTES = np.array(["jazz", "metal", "folk", "techno", "opera", "soul"])
_SIZE = generated.Size(users=3000, items=1200, ratings=90_000, links=15_000, groups=len(_TASTES))
_TAGGED, _TAGS = _SIZE._replace(users=600, items=300, ratings=12_000), 60


def demo(spark: SparkSession, warehouse: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        ratings, trust = Path(scratch, "ratings.csv"), Path(scratch, "trust.csv")
        csv.write_csv(_labelled(generated.ratings(_SIZE)), ratings)
        csv.write_csv(_labelled(generated.links(_SIZE)), trust)
        inputs = {"input.interactions": str(ratings), "input.trust": str(trust)}
        _show(
            spark,
            warehouse,
            "demo",
            "Albums for fans; each id starts with its planted taste",
            inputs,
        )
        tags = Path(scratch, "tags.csv")
        csv.write_csv(_labelled(generated.tags(_TAGGED, _TAGS)), tags)
        inputs = {
            "input.interactions": str(tags),
            "input.sources": "user,item",
            "input.target": "tag",
        }
        title = "Tags for a fan and an album; a planted tag tells the taste of one of the two"
        _show(spark, warehouse, "demo_tags", title, {**inputs, "model.iterations": "10"})


def _show(
    spark: SparkSession, warehouse: str, name: str, title: str, given: dict[str, str]
) -> None:
    settings = {"warehouse": warehouse, "name": name, "recommend.k": 5, **given}
    seconds = execute("run", load_config(None, settings.items()), spark)
    table = Warehouse(spark, warehouse, name).table("recommendations")
    lists = table.read()
    print(f"\n{title}:")
    query = lists.columns[:-4]
    lists.where("rank <= 3").orderBy(F.hash(*query), *query, "rank").show(9, truncate=False)
    print(f"The lists are in {table.location}, beside the other tables.")
    print(
        "Seconds:", ", ".join(f"{stage} {took:.1f}" for stage, took in seconds.items()), end="\n\n"
    )


def _labelled(rows: pa.Table) -> pa.Table:
    """Turn id 7 into ``metal-fan-7`` or ``metal-album-7``."""
    for place, column in enumerate(rows.column_names):
        if column == "rating":
            continue
        ids = rows[column].to_numpy()
        noun = {"item": "-album-", "tag": "-tag-"}.get(column, "-fan-")
        rows = rows.set_column(
            place, column, [_TASTES[ids % len(_TASTES)] + noun + ids.astype(str)]
        )
    return rows
