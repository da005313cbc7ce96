import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hashrec_spark.core import folder
from hashrec_spark.core.attributes import tokens
from hashrec_spark.errors import ConfigError, DataError, StoreError
from hashrec_spark.layout import Layout
from hashrec_spark.model.folder import require_servable
from hashrec_spark.serving import Recommender
from tests.support import code_blocks

RULES = {"where": "in_stock", "max_per": {"category": 3}, "match": {"country": "sold_in"}}


def items_of(pairs):
    return [pair[0] for pair in pairs]


@pytest.mark.parametrize("settings", [{}, RULES, {"exclude_seen": False}, {"rerank": False}])
def test_a_history_gets_what_the_batch_gives_after_an_update(shop, settings):
    served = Recommender.load(shop.export(**settings))
    batch = shop.batch(explain=True, **settings)
    for user in shop.late:
        (events, profile), rows = shop.visitor(user), batch.get_group(user)
        found = served.explain(events, profile=profile)
        if not events:  # popular items, many of which tie
            assert set(items_of(found[:3])) == set(rows.item[:3].astype(int))
            continue
        assert items_of(found) == rows.item.astype(int).tolist()
        assert [entry.score for entry in found] == pytest.approx(rows.score.tolist(), rel=1e-4)
        because = [None if item is None else int(item) for item in rows.because]
        assert [e[2:] for e in found] == list(zip(rows.origin, rows.reason, because, strict=True))
        assert served.recommend(events, profile=profile) == [entry[:2] for entry in found]


def test_the_manuals_examples_run(exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(exported, "model")
    exec("".join(code_blocks("docs/serving.md", "python")), names := {})
    assert (len(names["best"]), len(names["alike"])) == (10, 5)
    assert 19 not in items_of(names["best"])


def test_similar_items_are_those_of_the_batch(shop, served):
    for item, rows in shop.batch(mode="similar_items"):
        assert items_of(served.similar_items(item)) == rows.item.astype(int).tolist()
    assert served.similar_items("no such item") == []


def test_ids_alone_are_goal_events_in_order(served):
    books, others = [0, 8, 32, 40], [1, 9, 33, 41]
    found = served.recommend([*books, *others], 30)
    assert not set(items_of(found)) & {*books, *others}
    assert found != served.recommend([*others, *books], 30)
    assert found == served.recommend([{"item": i, "event": " Buy"} for i in (*books, *others)], 30)
    assert np.mean([item % 8 == 0 for item in items_of(served.recommend(books, 5))]) > 0.5


def test_every_spelling_of_an_id_or_a_time_gives_the_same_list(served):
    expected = served.recommend([3, 11])
    for history in (["3", "11"], [3.0, "11.0"], np.array([3, 11]), iter([3, 11])):
        assert served.recommend(history) == expected
    assert served.recommend(["003", None, "größe"]) == served.recommend([])

    moment = datetime(2024, 6, 1, tzinfo=UTC)
    seconds, text = int(moment.timestamp()), moment.isoformat()
    times = [moment, moment.astimezone(timezone(timedelta(hours=9))), moment.date(), text]
    times += [pd.Timestamp(text), np.datetime64("2024-06-01T00:00:00.000000000"), str(seconds)]
    for time in (*times, seconds, seconds * 1000, seconds * 10**9):
        history = served._visitors.history([{"item": 3, "timestamp": time}])
        assert history.times.tolist() == [seconds * 1000]


def test_a_visitor_without_events_gets_popular_items_or_their_segments(served):
    assert {entry.origin for entry in served.explain([], 7)} == {"popular"}
    assert served.recommend([], profile={"interest": "toys"}) != served.recommend([])


def test_a_profile_has_the_tokens_of_the_same_row_in_a_table(served):
    row = {"tags": ["a b", "c"], "age": 31, "born": date(1990, 5, 1), "vip": True, "zip": "10115"}
    table = pa.RecordBatch.from_pylist([row])
    visitors, expected = replace(served._visitors, profile=table.schema), set(tokens(table)[1])
    as_json = row | {"age": 31.0, "born": "1990-05-01", "zip": 10115, "user": "x"}
    assert set(visitors.traits(row).columns) == set(visitors.traits(as_json).columns) == expected
    assert visitors.traits({"tags": "c"}).columns[0] in expected
    assert not len(visitors.traits({"tags": [], "age": np.nan, "zip": None}).columns)
    with pytest.raises(DataError, match="age must be"):
        visitors.traits({"age": "old"})


def test_k_and_exclude_hold(served):
    first, *rest = items_of(served.recommend([3], 4))
    assert first not in items_of(found := served.recommend([3], 3, exclude=[first, "nothing"]))
    assert len(found) == len(rest)
    assert len(served.recommend([3], 10_000)) == 199


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"history": "item-1"}, r"must be a list, such as \['item-1'\]"),
        ({"history": [{"item": 1, "time": 5}]}, "This one has item, time"),
        ({"history": [{"item": 1, "event": "wish"}]}, "It knows buy, cart, view"),
        ({"history": [{"item": 1, "rating": "good"}]}, "finite number"),
        ({"history": [{"item": 1, "timestamp": "1/2/2024"}]}, "ISO text"),
        ({"history": [], "profile": {"contry": "DE"}}, "They have: country, interest"),
        ({"history": [], "exclude": "17"}, "must be a list"),
        ({"history": [], "k": 0}, "from 1 to 10,000"),
    ],
)
def test_a_bad_request_says_what_is_wrong(served, arguments, message):
    with pytest.raises((DataError, ConfigError), match=message):
        served.recommend(**arguments)


def test_a_match_rule_is_never_skipped_for_want_of_a_profile(shop):
    with pytest.raises(ConfigError, match="country"):
        Recommender.load(shop.export(**RULES)).recommend([3])


def test_threads_get_what_one_thread_gets(shop, served):
    histories = [shop.visitor(user)[0] for user in shop.late] * 8
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(served.explain, histories)) == list(map(served.explain, histories))


@pytest.mark.slow
def test_it_runs_with_neither_pyspark_nor_java(exported, served):
    code = (
        "import sys; sys.modules.update(pyspark=None, py4j=None, delta=None, deltalake=None)\n"
        "from hashrec_spark.serving import Recommender\n"
        "print(Recommender.load(sys.argv[1]).recommend([3, 11], k=3))\n"
        "assert not [name for name in sys.modules if name.startswith('hashrec_spark.engine')]"
    )
    bare = {"PYTHONPATH": ":".join(sys.path), "PATH": ""}
    done = subprocess.run([sys.executable, "-c", code, exported], env=bare, capture_output=True)
    assert done.stdout.decode().strip() == str(served.recommend([3, 11], k=3)), done.stderr
    assert done.returncode == 0


def test_the_arrays_are_mapped_and_hold_nothing_of_a_user(shop, exported):
    arrays, _ = folder.read(exported)
    assert all(isinstance(array.base, np.memmap) for array in arrays.values())
    assert not any(b"customer" in path.read_bytes() for path in exported.rglob("*.*"))
    assert not any(len(shop.profiles) in array.shape for array in arrays.values())
    emails, counts = np.unique(
        tokens(shop.profiles.select(["email"]).to_batches()[0])[1], return_counts=True
    )
    assert not np.isin(emails[counts == 1], arrays["model.tables.traits"]).any()


def test_ids_that_share_a_hash_are_told_apart(monkeypatch):
    monkeypatch.setattr(folder, "hash_texts", lambda ends, _: np.zeros(len(ends) - 1, np.uint64))
    ids = folder.Ids.of(["a", "cc", "c", "größe"])
    assert ids.texts(np.array([3, 0])) == ["größe", "a"]
    assert ids.find(["c", "x", "a"]).tolist() == [2, -1, 0]


def test_a_folder_that_is_no_whole_model_is_refused(exported, tmp_path):
    with pytest.raises(StoreError, match="holds no model"):
        Recommender.load(tmp_path)
    copy = shutil.copytree(exported, tmp_path / "copy")
    factors = next(copy.rglob("model.factors.npy"))
    factors.write_bytes(factors.read_bytes()[:-10])
    with pytest.raises(StoreError, match="incomplete or damaged"):
        Recommender.load(copy)
    (copy / folder.DESCRIPTION).write_text(json.dumps({"version": folder.VERSION + 1}))
    with pytest.raises(StoreError, match="another release"):
        Recommender.load(copy)


def test_models_that_cannot_be_served_are_refused(shop):
    with pytest.raises(ConfigError, match="tensor of user, item, tag"):
        require_servable(Layout(names=("user", "item", "tag")))
    with pytest.raises(ConfigError, match="paper objective"):
        shop.export(shop.with_settings(objective="paper"))


def test_mlflow_loads_the_logged_model(shop, exported, served, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/store.db")
    monkeypatch.chdir(tmp_path)
    import mlflow

    from hashrec_spark.tracking import MLflowSettings, Tracker

    Tracker(MLflowSettings(experiment="shop"), "shop", "1").log_model(exported)
    (run,) = mlflow.search_runs(experiment_names=["shop"], output_format="list")
    model = mlflow.pyfunc.load_model(f"runs:/{run.info.run_id}/model")
    assert not list(tmp_path.rglob("*.pkl"))

    found = model.predict(pd.DataFrame({"history": [["3", "11"], []]}), params={"k": 3})
    expected = [served.recommend([3, 11], 3), served.recommend([], 3)]
    assert found["items"].tolist() == [list(map(str, items_of(own))) for own in expected]
    events, profile = shop.visitor(shop.late[1])
    found = model.predict([{"events": json.dumps(events), "profile": json.dumps(profile)}])
    assert found.scores[0] == [score for _, score in served.recommend(events, profile=profile)]
