"""Lists through the index. Its thresholds are lowered, so that a small catalogue has one."""

import logging
import re

import numpy as np
import pyarrow as pa
import pytest

from hashrec_spark.core import recall
from hashrec_spark.core.rules import Rules
from hashrec_spark.engine.choice import engine_for
from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.evaluation import generated
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.kernels import topk
from hashrec_spark.lists import driver, modes
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.model import folder
from hashrec_spark.model.model import Model
from hashrec_spark.serving import Recommender
from tests.local_engine import LocalEngine
from tests.support import RATINGS, fit, lists, planted, reload, table

ROWS, _ = planted(generated.Size(users=1200, items=6000, ratings=40_000, links=10, groups=12))
TOO_NARROW = -60


@pytest.fixture(scope="module")
def model():
    return Model.fit(prepare(LocalEngine(), RATINGS, ROWS), DTMFSettings(relaxed_iterations=3))


@pytest.fixture
def switch_on(monkeypatch, caplog):
    def switch_on(slacks=(TOO_NARROW, *recall.SLACKS)):
        monkeypatch.setattr(topk, "INDEXED_FROM", 2000)
        monkeypatch.setattr(topk, "_PROBES", (3, 8))
        monkeypatch.setattr(topk, "_ITEMS_A_PROBE", 256)
        monkeypatch.setattr(driver, "_INDEX_PAYS", 500)
        monkeypatch.setattr(driver, "_SAMPLE", 400)
        monkeypatch.setattr(recall, "SLACKS", slacks)

    caplog.set_level(logging.INFO, "hashrec")
    return switch_on


def ndcg(exact, found):
    held = exact.merge(found[["user", "item"]])
    return (1 / np.log2(held["rank"] + 1)).sum() / (1 / np.log2(exact["rank"] + 1)).sum()


def test_what_lists_keep_is_weighed_by_the_exact_places():
    exact = np.int32([[4, 0, 2], [-1, -1, -1], [7, 1, -1]])
    found = np.int32([[4, 2, 9], [-1, -1, -1], [1, 0, -1]])
    second = 1 / np.log2(3)
    expected = [[1.5 / (1.5 + second), second / (1 + second)], [2 / 3, 1 / 2]]
    np.testing.assert_allclose(recall.kept(exact, found), expected)


def test_a_mean_that_may_be_luck_is_not_enough():
    shares = np.ones((len(recall.SLACKS), 2, 400))
    shares[0, 0, :3], shares[1, 0, :3] = 0, 0.9
    assert shares[0, 0].mean() > recall.KEPT
    assert recall.narrowest(shares).slack == recall.SLACKS[1]
    assert recall.narrowest(shares[:, :, -50:]).slack is None


@pytest.mark.parametrize("settings", [{}, {"rerank": False}, {"mode": "similar_items"}])
def test_the_search_widens_until_the_lists_are_kept(model, switch_on, caplog, settings):
    trained = model.data, model.parameters, model.settings
    exact = lists(*trained, **settings)
    switch_on()
    found = lists(*trained, **settings)
    logged, slack = re.search(r"lists keep ([\d.]+) .* slack of (-?\d+)", caplog.text).groups()
    assert int(slack) > TOO_NARROW or "rerank" not in settings  # a blend has other sources too
    assert ndcg(exact, found) >= recall.KEPT
    assert ndcg(exact, found) == pytest.approx(float(logged), abs=0.006)


def test_lists_are_the_same_where_users_stay_in_their_blocks(switch_on, caplog):
    switch_on()
    found = []
    for apart in (False, True):
        data, fitted, settings = fit(ROWS, engine=LocalEngine(apart=apart), blend=False)
        found.append(lists(data, fitted.parameters, settings))
    assert found[0].equals(found[1])
    assert caplog.text.count("lists keep") == 2


def test_where_no_width_is_enough_the_lists_are_exact(model, switch_on, caplog):
    trained = model.data, model.parameters, model.settings
    exact = lists(*trained, rerank=False, explain=True)
    switch_on([TOO_NARROW])
    assert lists(*trained, rerank=False, explain=True).equals(exact)
    assert "the scan is exact" in caplog.text


def test_filters_hold_however_narrow_the_search(model, switch_on, monkeypatch):
    switch_on()
    monkeypatch.setattr(recall, "KEPT", 0)
    barred = table(user=np.arange(1200).repeat(40), item=np.tile(np.arange(40), 1200))
    sides = {"deny": table(item=range(0, 6000, 3)), "exclude": barred}
    loaded = reload(model.data, model.parameters, ROWS, **sides)
    found = lists(*loaded, model.settings, rerank=False).astype({"user": int, "item": int})
    assert (found.groupby("user").size() == 10).all()
    assert (found.origin == "model").mean() > 0.98
    assert ((found.item >= 40) & (found.item % 3 > 0)).all()
    assert found.merge(ROWS.to_pandas(), on=["user", "item"]).empty


def test_a_few_queries_build_no_index(model, switch_on, caplog):
    switch_on()
    loaded = reload(model.data, model.parameters, ROWS, queries=table(user=range(300)))
    assert lists(*loaded, model.settings).user.nunique() == 300
    assert "index" not in caplog.text.replace("test_index", "")


def test_serving_chooses_its_own_width(model, switch_on, caplog, tmp_path):
    folder.write(model, RecommendSettings(), Rules(), pa.schema([]), tmp_path)
    histories = ROWS.to_pandas().groupby("user").item.agg(list)[:100]

    def served():
        own = Recommender.load(tmp_path)
        pairs = [own.recommend(h) + own.similar_items(h[0]) for h in histories]
        return [{item for item, _ in some} for some in pairs]

    exact = served()
    switch_on()
    shares = [len(a & b) / len(a) for a, b in zip(exact, served(), strict=True)]
    assert np.mean(shares) > 0.98
    assert caplog.text.count("lists keep") == 2


@pytest.mark.slow
def test_spark_gives_the_lists_of_one_process_at_the_real_threshold(spark, caplog):
    caplog.set_level(logging.INFO, "hashrec")
    rows = generated.ratings(generated.Size(12_000, 1_000_000, 900_000, 0, 12))
    rows = rows.select(["user", "item"]).append_column("value", [np.ones(len(rows))])
    trained = {"blend": False, "relaxed_iterations": 2, "iterations": 0}
    data, fitted, settings = fit(rows, **trained)
    expected = lists(data, fitted.parameters, settings)
    with engine_for(spark, EngineSettings()) as engine:
        frame = spark.createDataFrame(rows.to_pandas())
        data, fitted, _ = fit(frame, engine=engine, **trained)
        lister = modes.lister(data, fitted.parameters, settings, RecommendSettings())
        found = lister.rows(data).frame().toPandas()
    assert found.sort_values(["user", "rank"], ignore_index=True).equals(expected)
    first, second = (line for line in caplog.messages if line.startswith("index: "))
    assert first == second
    assert "lists keep" in first
