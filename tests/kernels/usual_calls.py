"""python -m tests.kernels.usual_calls [FILE]: list the kernels' usual argument types again.

They are those of default runs on ratings with trust and on a shop's events, of serving, and of
building an index.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hashrec_spark.core.rules import Rules
from hashrec_spark.evaluation import generated
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.kernels import jit, signatures, topk
from hashrec_spark.layout import Layout
from hashrec_spark.lists import modes
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.model import folder
from hashrec_spark.model.model import Model
from hashrec_spark.serving import Recommender
from tests.local_engine import LocalEngine


def rows_of(events, values):
    rows = events.select(["user", "item"]).append_column("value", [values])
    return rows.append_column("time", pc.multiply(events["timestamp"], 1000))


def run(data):
    model, settings = Model.fit(data, DTMFSettings()), RecommendSettings()
    model.rows().frame()
    modes.lister(data, model.parameters, model.settings, settings).rows(data).frame()
    with tempfile.TemporaryDirectory() as path:
        folder.write(model, settings, Rules(), pa.schema([]), Path(path))
        Recommender.load(path).recommend([1, 2], exclude=[3])


def usual_calls():
    calls, compile_for = [], jit._Kernel._compile_for_args

    def record(kernel, *arguments):
        kinds = (signatures.described(kernel.typeof_pyval(argument)) for argument in arguments)
        calls.append([kernel.cache.name, *kinds])
        return compile_for(kernel, *arguments)

    jit._Kernel._compile_for_args = record
    size = generated.Size(1500, 600, 30_000, 5000, 6)
    ratings, links = generated.ratings(size, timed=True), generated.links(size)
    links = links.append_column("value", [np.ones(len(links))])
    rows = rows_of(ratings, ratings["rating"].to_numpy())
    run(prepare(LocalEngine(), Layout(values="rating"), rows, links))
    events, items, profiles = generated.shop()
    rows = rows_of(events, np.ones(len(events))).append_column("event", events["event"])
    layout = Layout(events=("buy", "cart", "view"), goal=("buy",))
    run(prepare(LocalEngine(), layout, rows, items=items, profiles=profiles))
    codes, order = np.arange(999, dtype=np.uint64)[:, None], np.arange(999, dtype=np.int32)
    topk.INDEXED_FROM = 0
    topk.Index(order).catalogue(codes, 64, order)
    return calls


if __name__ == "__main__":
    lines = ",\n".join(map(json.dumps, usual_calls()))
    Path(*sys.argv[1:] or [signatures.LISTED]).write_text(f"[\n{lines}\n]\n")
