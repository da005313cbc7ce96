"""Every other command, input format and call of the Python API, on a small and a large input.

Neither is shaped like the data that the defaults were chosen on: ids are text, there are times,
and items outnumber users.
"""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.speed import common
from hashrec_spark import DTMF, DTMFModel
from hashrec_spark.api import commands as pipeline
from hashrec_spark.config import load_config
from hashrec_spark.engine.session import get_session
from hashrec_spark.evaluation import generated
from tests.platform.conftest import connect_server

SIZES = {
    "small": generated.Size(1000, 2000, 20_000, 5000, 8),
    "large": generated.Size(50_000, 120_000, 3_000_000, 300_000, 20),
}
TENSOR = {"name": "tags", "input.sources": "user,item", "input.target": "tag"}


def commands(_):
    _of_size(SIZES["small"])
    return {name: _of_size(size) for name, size in SIZES.items()}


def connect(_):
    wanted = ("ingest parquet", "train", "recommend", "export parquet", "update")
    wanted += ("API fit", "API lists for all")
    with (
        common.scratch() as folder,
        connect_server(Path(folder), "8g", JAVA_TOOL_OPTIONS="") as env,
    ):
        os.environ["SPARK_REMOTE"] = env["SPARK_REMOTE"]
        _of_size(SIZES["small"], wanted)
        figures = {name: _of_size(size, wanted) for name, size in SIZES.items()}
        get_session().stop()
    return figures


def _of_size(size, wanted=None):
    with common.scratch() as folder:
        steps = _steps(folder, size)
        return {name: common.seconds(steps[name], name=name) for name in wanted or steps}


def _as_text(rows):
    def text(name):
        noun = {"item": "sku", "tag": "tag"}.get(name, "member")
        return pc.binary_join_element_wise(noun, rows[name].cast("string"), "-")

    return pa.table({n: rows[n] if n == "rating" else text(n) for n in rows.column_names})


def _write_inputs(folder, size):
    numbered = generated.ratings(size, seed=5)
    times = 1_700_000_000 + np.arange(len(numbered))
    rows = _as_text(numbered).append_column("timestamp", [times])
    late = numbered["user"].to_numpy() % 100 == 0
    pq.write_table(rows.filter(late), f"{folder}/today.parquet")
    rows = rows.filter(~late)
    pq.write_table(rows, f"{folder}/in.parquet", row_group_size=2**18)
    csv.write_csv(rows, f"{folder}/in.csv", csv.WriteOptions(quoting_style="none"))
    csv.write_csv(rows, f"{folder}/quoted.csv")
    rows.to_pandas().to_json(f"{folder}/in.jsonl", orient="records", lines=True)
    get_session().read.parquet(f"{folder}/in.parquet").write.format("delta").save(f"{folder}/delta")
    pq.write_table(_as_text(generated.links(size, seed=5)), f"{folder}/trust.parquet")
    for name, column, step in (("stock", "item", 2), ("few", "user", 20)):
        ids = pa.table({column: pc.unique(rows[column])[::step]})
        pq.write_table(ids, f"{folder}/{name}.parquet")
    tagged = _as_text(generated.tags(size.times(0.1), 500, seed=5))
    pq.write_table(tagged[len(tagged) // 100 :], f"{folder}/tags.parquet")
    pq.write_table(tagged[: len(tagged) // 100], f"{folder}/new-tags.parquet")


def _steps(folder, size):
    _write_inputs(folder, size)
    spark, models = get_session(), []

    def config(settings):
        return load_config(None, {"warehouse": f"{folder}/warehouse", **settings}.items())

    def command(verb, settings=(), run=pipeline.execute):
        return lambda: run(verb, config(dict(settings)))

    def reading(name, trust=True):
        links = {"input.trust": f"{folder}/trust.parquet"} if trust else {}
        return {"input.interactions": f"{folder}/{name}", **links}

    def drain(make):
        return lambda: make(models[0]).write.format("noop").mode("append").save()

    def parquet(name):
        return spark.read.parquet(f"{folder}/{name}.parquet")

    formats = {"csv": "in.csv", "quoted csv": "quoted.csv", "jsonl": "in.jsonl", "delta": "delta"}
    few = {"recommend.queries": f"{folder}/few.parquet"}
    return {
        **{
            f"ingest {kind}": command("ingest", reading(name))
            for kind, name in (formats | {"parquet": "in.parquet"}).items()
        },
        "train": command("train"),
        "recommend": command("recommend"),
        "recommend, allow-list": command(
            "recommend", {"recommend.allow": f"{folder}/stock.parquet"}
        ),
        "recommend, k = 1,000 for 5%": command("recommend", few | {"recommend.k": 1000}),
        "similar items": command("recommend", {"recommend.mode": "similar_items"}),
        **{
            f"export {kind}": command("export", {"export.path": f"{folder}/lists.{kind}"})
            for kind in ("csv", "jsonl", "parquet", "delta")
        },
        "export arrays": command(
            "export", {"export.path": f"{folder}/arrays.parquet", "export.shape": "arrays"}
        ),
        "export codes": command(
            "export", {"export.path": f"{folder}/codes.parquet", "export.content": "codes"}
        ),
        "update": command("update", reading("today.parquet") | {"input.append": True}),
        "rollback": lambda: pipeline.models(config({}), "rollback"),
        "evaluate, without ALS": command(
            "evaluate",
            {"evaluate.baselines": "popularity", "evaluate.report": f"{folder}/report.html"},
            pipeline.study,
        ),
        "tune, 3 trials": command(
            "tune", {"tune.trials": 3, "tune.output": f"{folder}/tuned.toml"}, pipeline.study
        ),
        "forget": lambda: pipeline.forget(config({}), ["member-7"]),
        "LHTD run": command("run", reading("tags.parquet", trust=False) | TENSOR),
        "LHTD update": command(
            "update", reading("new-tags.parquet", trust=False) | TENSOR | {"input.append": True}
        ),
        "API fit": lambda: models.append(DTMF(trust=parquet("trust")).fit(parquet("in"))),
        "API lists for all": drain(lambda model: model.recommendForAllUsers(10)),
        "API lists for 5%": drain(lambda model: model.recommendForUserSubset(parquet("few"), 10)),
        "API transform": drain(lambda model: model.transform(parquet("in"))),
        "API save": lambda: models[0].save(f"{folder}/model"),
        "API load": lambda: DTMFModel.load(f"{folder}/model"),
    }
