"""Spark Connect, which serverless and standard compute run on, against classic Spark."""

import sys

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from tests.platform import scenarios
from tests.platform.conftest import run


@pytest.fixture
def twice(spark, connect, inputs, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)

    def both(scenario):
        classic, remote = tmp_path / "classic", tmp_path / "remote"
        for folder in (classic, remote):
            folder.mkdir()
        command = [sys.executable, "-m", scenarios.__name__, scenario.__name__, inputs, remote]
        run(command, tmp_path, connect)
        scenario(inputs, classic)
        return classic, remote

    return both


def same_rows(name, classic, remote):
    rows = pq.read_table(classic / name).to_pylist()
    assert rows
    assert repr(rows) == repr(pq.read_table(remote / name).to_pylist())  # so that NaN equals NaN
    return rows


def test_no_value_is_too_large_for_a_message(connect, tmp_path):
    run([sys.executable, "-m", scenarios.__name__, "large_values"], tmp_path, connect)


@pytest.mark.usefixtures("lasting_catalog")
def test_the_databricks_tasks_give_the_same_lists(twice):
    from mlflow import MlflowClient

    classic, remote = twice(scenarios.workflows)
    trained, updated, published = (
        same_rows(f"{name}.parquet", classic, remote)
        for name in ("trained", "updated", "published")
    )
    assert published == updated
    assert {row["origin"] for row in trained if row["user"] <= 2} <= {"trust", "popular"}
    assert {row["origin"] for row in updated if row["user"] <= 2} == {"model"}
    assert (remote / "blocks").read_text() == "0"
    assert not (classic / "blocks").exists()

    client = MlflowClient(f"sqlite:///{classic}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("jobs").experiment_id])
    logged = {run.info.run_name: run.data for run in runs}["hashrec 101"]
    assert logged.params["model.relaxed_iterations"] == "3"
    assert logged.metrics["gate.score"] > logged.metrics["gate.popularity"]
    assert logged.metrics["rows.model"] == sum(row["origin"] == "model" for row in trained)


def test_a_tensor_gives_the_same_lists(twice):
    folders = twice(scenarios.tensor)
    for kind in ("entities", "recommendations"):  # readers other than Spark can open them
        assert DeltaTable(folders[1] / "warehouse" / "hashrec" / kind).file_uris()
    classic, remote = ((folder / "tags.csv").read_text() for folder in folders)
    assert classic.count("\n") == 1 + 3 * 3000
    assert classic == remote


def test_an_estimator_gives_the_same_lists_and_scores(twice):
    folders = twice(scenarios.estimator)
    same_rows("lists.parquet", *folders)
    same_rows("scores.parquet", *folders)


def test_rules_and_further_lists_are_the_same_at_any_size(twice):
    folders = twice(scenarios.shop)
    for name in scenarios.SHOP_TABLES:
        same_rows(f"{name}.parquet", *folders)
