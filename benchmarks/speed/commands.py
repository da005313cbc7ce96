"""The other commands and options, one after another on one warehouse of Douban's size."""

from pyspark.sql import functions as F

from benchmarks.speed import common
from hashrec_spark.engine.session import get_session
from hashrec_spark.evaluation.generated import DOUBAN


def commands(options):
    inputs, spark = common.planted(options, "douban"), get_session()
    ratings = common.read(inputs["input.interactions"])
    late = (F.col("user") % 100 == 0) & (F.xxhash64("user", "item") % 3 == 0)
    earlier = inputs | {
        "input.interactions": common.delta(options, "earlier", lambda: ratings.where(~late))
    }
    today = inputs | {
        "input.interactions": common.delta(options, "today", lambda: ratings.where(late))
    }
    stock = common.delta(options, "stock", lambda: spark.range(0, DOUBAN.items, 2).toDF("item"))
    few = common.delta(options, "few", lambda: spark.range(0, DOUBAN.users, 20).toDF("user"))
    common.warm_up(options)
    with common.scratch() as out:
        steps = {
            "run": ("run", earlier),
            **{
                f"export {name}": ("export", {"export.path": f"{out}/lists.{name}"})
                for name in ("csv", "jsonl", "parquet", "delta")
            },
            "update, 1% of users": ("update", today | {"input.append": True}),
            "recommend": ("recommend", {}),
            "recommend, half in stock": ("recommend", {"recommend.allow": stock}),
            "recommend, k = 1,000 for 5% of users": (
                "recommend",
                {"recommend.k": 1000, "recommend.queries": few},
            ),
            "recommend, similar items": ("recommend", {"recommend.mode": "similar_items"}),
        }
        return {
            name: common.command(verb, f"{out}/warehouse", given)
            for name, (verb, given) in steps.items()
        }
