"""Every command, kind of list, rule and estimator method, on a small and a large shop.

Neither is shaped like the data that the defaults were chosen on: ids are text, and there are event
types, baskets, an item table and profiles.
"""

import os
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.speed import common
from hashrec_spark import DTMF, DTMFModel
from hashrec_spark.api import commands as pipeline
from hashrec_spark.config import load_config
from hashrec_spark.engine.session import get_session
from hashrec_spark.evaluation import generated
from hashrec_spark.lists.settings import RecommendSettings
from tests.platform.conftest import connect_server

SIZES = {"small": (500, 1000), "large": (20_000, 30_000)}  # users and items
TENSOR = {"name": "tags", "input.sources": "user,item", "input.target": "tag"}
RULES = {
    "where": "in_stock AND price < 80",
    "match": {"country": "sold_in"},
    "max_per": {"category": 3},
    "boost": "1 + price / 100",
    "promote": {"where": "is_new", "slots": 2},
    "group": "product",
    "explain": True,
}
MODES = ("similar_items", "bought_together", "trending", "users")


def commands(_):
    _of_size(SIZES["small"], ("run", "LHTD run"))  # compiles the kernels, and starts the workers
    return {name: _of_size(size) for name, size in SIZES.items()}


def connect(options):
    with (
        common.scratch() as folder,
        connect_server(Path(folder), "8g", JAVA_TOOL_OPTIONS="") as env,
    ):
        os.environ["SPARK_REMOTE"] = env["SPARK_REMOTE"]
        figures = commands(options)
        get_session().stop()
    return figures


def _of_size(size, wanted=None):
    with common.scratch() as folder:
        steps = _steps(folder, size)
        return {name: common.seconds(steps[name], name=name) for name in wanted or steps}


def _as_text(rows):
    for name, noun in (("user", "member"), ("item", "sku"), ("tag", "tag")):
        if name in rows.column_names:
            text = pc.binary_join_element_wise(noun, rows[name].cast("string"), "-")
            rows = rows.set_column(rows.column_names.index(name), name, text)
    return rows


def _write_inputs(folder, users, items):
    shop = generated.shop(users, items, seed=5)
    late, events = shop.events["user"].to_numpy() % 100 == 0, _as_text(shop.events)
    tags = _as_text(generated.tags(generated.Size(users, items, 10 * users, 0, 8), 500, seed=5))
    tables = {
        "in": events.filter(~late),
        "today": events.filter(late),
        "items": _as_text(shop.items),
        "profiles": _as_text(shop.profiles),
        "few": _as_text(shop.profiles).select(["user"])[::20],
        "tags": tags[len(tags) // 100 :],
        "new-tags": tags[: len(tags) // 100],
    }
    for name, table in tables.items():
        pq.write_table(table, f"{folder}/{name}.parquet", row_group_size=2**18)
    csv.write_csv(tables["in"], f"{folder}/in.csv")
    print(f"{len(events):,} events, {len(tags):,} tags", flush=True)


def _steps(folder, size):
    _write_inputs(folder, *size)
    spark, models = get_session(), []

    def config(settings):
        return load_config(None, {"warehouse": f"{folder}/warehouse", **settings}.items())

    def command(verb, settings=(), run=pipeline.execute):
        return lambda: run(verb, config(dict(settings)))

    def with_only(rules):
        """A command inherits the published lists' rules, unless it is given others."""
        return command(
            "recommend", {"recommend": RecommendSettings().model_dump(include={*RULES}) | rules}
        )

    def reading(name):
        return {"input.interactions": f"{folder}/{name}"}

    def export(name, **settings):
        return command("export", {"export": {"path": f"{folder}/{name}", **settings}})

    def parquet(name):
        return spark.read.parquet(f"{folder}/{name}.parquet")

    def drain(make):
        return lambda: make(models[0]).write.format("noop").mode("append").save()

    shop = {f"input.{name}": f"{folder}/{name}.parquet" for name in ("items", "profiles")}
    shop["input.goal"] = "buy"
    estimator = DTMF(timestampCol="timestamp", eventCol="event", goal="buy", ratingCol="")
    return {
        "ingest CSV": command("ingest", reading("in.csv") | shop | {"name": "text"}),
        "run": command("run", reading("in.parquet") | shop),
        "update": command("update", reading("today.parquet") | {"input.append": True}),
        "rollback": lambda: pipeline.models(config({}), "rollback"),
        **{f"recommend with {rule}": with_only({rule: own}) for rule, own in RULES.items()},
        "recommend": with_only({}),
        **{
            mode: command(
                "recommend", {"recommend.mode": mode, "export.path": f"{folder}/{mode}.csv"}
            )
            for mode in MODES
        },
        "export CSV": export("lists.csv"),
        "export Parquet": export("lists.parquet"),
        "export codes": export("codes.parquet", content="codes"),
        "export model": export("served", content="model"),
        "show": lambda: pipeline.show(config({}), ["member-7"]),
        "report": lambda: pipeline.report(config({}), f"{folder}/health.html"),
        "evaluate, without ALS": command(
            "evaluate",
            {"evaluate.baselines": "popularity", "evaluate.report": f"{folder}/report.html"},
            pipeline.study,
        ),
        "tune, 2 trials": command(
            "tune", {"tune.trials": 2, "tune.output": f"{folder}/tuned.toml"}, pipeline.study
        ),
        "forget": lambda: pipeline.forget(config({}), ["member-7"]),
        "LHTD run": command("run", reading("tags.parquet") | TENSOR),
        "LHTD update": command(
            "update", reading("new-tags.parquet") | TENSOR | {"input.append": True}
        ),
        "fit": lambda: models.append(estimator.fit(parquet("in"))),
        "recommendForAllUsers": drain(lambda model: model.recommendForAllUsers(10)),
        "recommendForUserSubset": drain(
            lambda model: model.recommendForUserSubset(parquet("few"), 10)
        ),
        "recommendForAllItems": drain(lambda model: model.recommendForAllItems(10)),
        "transform": drain(lambda model: model.transform(parquet("in"))),
        "save": lambda: models[0].save(f"{folder}/model"),
        "load": lambda: DTMFModel.load(f"{folder}/model"),
    }
