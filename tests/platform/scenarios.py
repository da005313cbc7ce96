"""Work that is done twice: on classic Spark in the test's process, and by a Spark Connect client.

python -m tests.platform.scenarios NAME INPUTS OUTPUT
"""

import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.parquet as pq

from hashrec_spark import DTMF, DTMFModel
from hashrec_spark.cli import main
from hashrec_spark.engine import base, connect, shipping
from hashrec_spark.engine.choice import engine_for
from hashrec_spark.engine.session import get_session, is_connect
from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.engine.threads import thread_pool
from hashrec_spark.evaluation import generated
from tests import bundle


def workflows(inputs, output):
    """Both Databricks jobs, with catalog names wherever a name can stand."""
    spark, schema = get_session(), f"`{output.name}`"
    spark.sql(f"CREATE SCHEMA {schema} LOCATION '{output / 'schema'}'")
    ratings = spark.read.parquet(str(inputs / "ratings.parquet"))
    ratings.where("user > 2").write.format("delta").saveAsTable(f"{schema}.ratings")
    spark.read.parquet(str(inputs / "trust.parquet")).write.saveAsTable(f"{schema}.links")
    (output / "hashrec.toml").write_text(
        f'input.trust = "spark_catalog.{schema}.links"\n'
        "model.relaxed_iterations = 3\n"
        f'mlflow = {{ experiment = "jobs", tracking_uri = "sqlite:///{output}/mlflow.db" }}\n'
    )
    jobs = bundle.jobs(
        "prod",
        files=output,
        catalog="spark_catalog",
        schema=output.name,
        interactions=f"spark_catalog.{schema}.ratings",
        export=output / "updated.parquet",
    )
    for task in jobs["train"]["tasks"]:
        bundle.call(task, "101")
    shutil.copy(output / "updated.parquet", output / "trained.parquet")
    ratings.where("user <= 2").write.format("delta").saveAsTable(f"{schema}.ratings", mode="append")
    bundle.call(jobs["update"]["tasks"][0], "102")
    published = spark.table(f"{schema}.hashrec_recommendations").orderBy("user", "rank")
    pq.write_table(published.toArrow(), output / "published.parquet")
    if spark.catalog.tableExists(blocks := f"{schema}.hashrec_blocks"):
        (output / "blocks").write_text(str(spark.table(blocks).count()))


def tensor(inputs, output):
    main(
        [
            *("run", f"--interactions={inputs / 'tags.csv'}", "--sources=user,item"),
            *("--target=tag", "--set=model.iterations=2", "--k=3"),
            *(f"--warehouse={output / 'warehouse'}", f"--export={output / 'tags.csv'}"),
        ]
    )


def estimator(inputs, output):
    ratings = get_session().read.parquet(str(inputs / "ratings.parquet"))
    model = DTMF(relaxedIterations=2).fit(ratings)
    model.write().overwrite().save(str(output / "model"))
    lists = DTMFModel.load(str(output / "model")).recommendForUserSubset(ratings, 3)
    pq.write_table(lists.orderBy("user").toArrow(), output / "lists.parquet")
    scores = model.transform(ratings).orderBy("user", "item")
    pq.write_table(scores.toArrow(), output / "scores.parquet")
    with mock.patch.object(base, "_BYTES_A_USER", 2**30):  # so that the users stay apart
        joined = DTMFModel.load(str(output / "model")).transform(ratings).orderBy("user", "item")
    assert repr(joined.collect()) == repr(scores.collect())


SHOP = """
model.relaxed_iterations = 2
input.goal = "buy"

[recommend]
k = 4
where = "in_stock"
match = { country = "sold_in" }
max_per = { category = 3 }
boost = "1 + margin"
promote = { where = "is_new", slots = 1 }
group = "product"
explain = true
trending_by = ["country"]
publish = ["similar_items", "bought_together", "trending", "users"]
"""
SHOP_TABLES = "recommendations", "similar_items", "bought_together", "trending", "users"


def shop(_, output):
    """Every rule and every further list. On Connect it goes as the largest data would: the users
    stay apart, and the item side is too large for a request."""
    spark, given = get_session(), [f"--warehouse={output / 'warehouse'}"]
    for flag, rows in zip(("interactions", "items", "profiles"), generated.shop(), strict=True):
        pq.write_table(rows, output / f"{flag}.parquet")
        given.append(f"--{flag}={output / flag}.parquet")
    (output / "shop.toml").write_text(SHOP)
    with (
        mock.patch.object(connect, "MOST_SHARED_USERS", 0),
        mock.patch.object(shipping, "REQUEST_BYTES", 150_000),
    ):
        main(["run", str(output / "shop.toml"), *given])
    for name in SHOP_TABLES:
        rows = spark.read.format("delta").load(str(output / "warehouse" / "hashrec" / name))
        pq.write_table(rows.orderBy(*rows.columns).toArrow(), output / f"{name}.parquet")
    if is_connect(spark):
        spark.addTag("nightly")
        with thread_pool(spark) as pool:
            assert pool.submit(spark.getTags).result() == {"nightly"}


def large_values():
    """Past the 128 MB of a message: one value that all tasks read, and one result."""
    with engine_for(get_session(), EngineSettings()) as engine:
        values = np.arange(17_000_000)
        shared, blocks = engine.share(values), engine.spread([1, 2]).derive(lambda n: n + 1)
        assert list(blocks.map(str, 2 * engine.wave_bytes)) == ["2", "3"]
        found = list(blocks.map(lambda n: shared.load() if n == 3 else shared.load()[n]))
        assert found[0] == 2
        assert np.array_equal(found[1], values)


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
