"""Users whose ids and arrays stay in their blocks, against users who are shared."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from hashrec_spark.engine.packing import divided
from hashrec_spark.engine.routes import Routes
from hashrec_spark.engine.shipping import partition_keys
from hashrec_spark.engine.spaces import Relation
from hashrec_spark.families import stored
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.update import fold_in
from hashrec_spark.lists import matches
from tests.local_engine import LocalEngine
from tests.support import RATINGS, by_id, fit, lists, planted, selecting, table

QUICK = {"relaxed_iterations": 3, "bits": 64}


def rows_and_trust():
    """The first users only trust."""
    rows, trust = planted()
    return rows.filter(pc.field("user") > 5), trust


def arrays(data, parameters):
    return {key: by_id(data, parameters, *key) for key in parameters.entities}


@pytest.mark.parametrize(
    "settings",
    [{}, {"blend": False, "trust_model": "distance"}, {"objective": "paper", "iterations": 2}],
)
def test_models_and_lists_are_the_same(settings):
    found = []
    for apart in (False, True):
        data, fitted, trained = fit(
            *rows_and_trust(), engine=LocalEngine(apart), **QUICK | settings
        )
        assert data.spaces["user"].apart == apart
        made = lists(data, fitted.parameters, trained).to_csv()
        found.append(
            (arrays(data, fitted.parameters), fitted.figures["steps"][-1]["objective"], made)
        )
    assert found[0] == found[1]


def test_the_driver_shares_nothing_that_grows_with_the_users(monkeypatch):
    engine, lengths = LocalEngine(apart=True), []
    share = engine.share

    def watched(value):
        lengths.append(len(value) if hasattr(value, "nbytes") else 0)
        return share(value)

    monkeypatch.setattr(engine, "share", watched)
    data, fitted, trained = fit(*rows_and_trust(), engine=engine, **QUICK)
    lists(data, fitted.parameters, trained)
    assert max(lengths) == len(data.spaces["item"]) < len(data.spaces["user"])


def test_a_stored_model_is_loaded_and_updated_alike():
    data, fitted, trained = fit(*rows_and_trust(), **QUICK)
    saved, about = stored.to_rows(data, fitted.parameters), stored.describe(fitted.parameters)
    rows, trust = planted()
    rows, trust = rows.filter(pc.field("user") < 390), trust[:200]
    found = []
    for apart in (False, True):
        later = prepare(LocalEngine(apart), RATINGS, rows, trust)
        updated = fold_in(later, trained, stored.load(later, about, selecting(saved)))
        found.append((arrays(later, updated.parameters), updated.figures))
        found[-1] += (stored.to_rows(later, updated.parameters).frame().to_pylist(),)
    assert found[0] == found[1]


def test_ids_are_marked_where_they_are():
    data = prepare(LocalEngine(apart=True), RATINGS, planted()[0])
    marked = data.marking({"queries": Relation(table(user=["7", "nobody", "301"]), ("user",))})
    users = marked.spaces["user"]
    assert set(users.ids.whole().filter(pa.array(users.occurs_in("queries"))).to_pylist()) == {
        "7",
        "301",
    }
    assert matches.report(marked)[0][2:] == (3, 2, "nobody")


def test_a_task_cannot_read_rows_that_it_was_not_brought():
    data = prepare(LocalEngine(apart=True), RATINGS, planted()[0])
    users, last = data.spaces["user"], np.array([399])
    brought = Routes(data.blocks, users, lambda _: last).bring(users.hashes)
    assert set(data.blocks.map(lambda _: brought.take(last)[0])) == {users.hashes.whole()[-1]}
    for array, rows in ((users.hashes, last), (brought, last - 1)):
        with pytest.raises(LookupError):
            list(data.blocks.map(lambda _, array=array, rows=rows: array.take(rows)))


@pytest.mark.parametrize("apart", [False, True])
def test_scoring_has_a_task_for_every_core(apart, monkeypatch):
    monkeypatch.setattr("hashrec_spark.engine.packing._FEWEST_ROWS", 1)
    data, fitted, trained = fit(*rows_and_trust(), engine=LocalEngine(apart), **QUICK)
    expected = lists(data, fitted.parameters, trained).to_csv()
    data.engine.cores = 16
    spans = list(divided(data.blocks).map(lambda block: block.span))
    assert data.blocks.count < 16 <= len(spans)
    assert sum(span.size for span in spans) == 400
    assert lists(data, fitted.parameters, trained).to_csv() == expected


def test_each_partition_has_a_key_that_spark_sends_there(spark):
    keys = spark.createDataFrame([(key,) for key in partition_keys(7)], "key int")
    assert [row[0] for row in keys.selectExpr("pmod(hash(key), 7)").collect()] == list(range(7))
