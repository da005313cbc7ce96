"""Small made-up data, and shortcuts through the layers."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema
from scipy import sparse

from hashrec_spark.arrays import Csr
from hashrec_spark.evaluation import generated
from hashrec_spark.families import base, stored
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.trainer import DTMFTrainer
from hashrec_spark.layout import Layout
from hashrec_spark.lists import filters
from hashrec_spark.lists.modes import lister
from hashrec_spark.lists.settings import RecommendSettings
from tests.local_engine import LocalEngine

SIZE = generated.Size(users=400, items=240, ratings=8000, links=1600, groups=4)
RATINGS = Layout(values="rating")


def planted(size=SIZE):
    """Ratings and trust, as ingest stores them. An id's taste group is the id modulo 4."""
    links = generated.links(size)
    return (
        generated.ratings(size).rename_columns(["user", "item", "value"]),
        links.append_column("value", [np.ones(len(links))]),
    )


def code_blocks(page, language):
    text = (Path(__file__).parents[1] / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def table(**columns):
    return pa.table({name: list(values) for name, values in columns.items()})


def csr(dense):
    rows = sparse.csr_array(np.asarray(dense))
    return Csr(rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data.astype("f4"))


def fit(rows, trust=None, layout=RATINGS, engine=None, **settings):
    """The data, the fitted model and its settings."""
    data = prepare(engine or LocalEngine(), layout, rows, trust)
    chosen = DTMFSettings(**settings)
    return data, base.train(DTMFTrainer(data, chosen)), chosen


def by_id(data, parameters, space, name):
    ids = data.spaces[space].ids.whole().to_pylist()
    rows = parameters.entities[space, name].whole()
    return {id_: row.tobytes() for id_, row in zip(ids, rows, strict=True)}


def reload(data, parameters, rows, trust=None, mode="items", **sides):
    """Store a model, and line it up with these rows and side inputs."""
    saved, description = stored.to_rows(data, parameters), stored.describe(parameters)
    relations, views = filters.side_relations(data.layout, mode, sides)
    relations |= stored.relations(selecting(saved), description)
    again = prepare(LocalEngine(), data.layout, rows, trust, relations, views)
    return again, stored.load(again, description)


def start_from(data, parameters, rows, trust=None):
    """Store a model, and load what it has for these rows."""
    saved, description = stored.to_rows(data, parameters), stored.describe(parameters)
    again = prepare(LocalEngine(), data.layout, rows, trust)
    return again, stored.load(again, description, selecting(saved))


def lists(data, parameters, trained, **settings):
    scorer = lister(data, parameters, trained, RecommendSettings(**settings))
    return scorer.rows(data).frame().to_pandas().sort_values(["user", "rank"], ignore_index=True)


def selecting(saved):
    """Read a stored model's rows from an Arrow table."""
    rows = saved.frame()
    return lambda columns, space: rows.filter(pa.compute.field("space") == space).select([*columns])


def as_frame(spark, table):
    """Spark 3.5 takes no Arrow table."""
    columns = (column.to_pylist() for column in table.columns)
    return spark.createDataFrame([*zip(*columns, strict=True)], from_arrow_schema(table.schema))
