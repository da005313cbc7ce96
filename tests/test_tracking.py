import pytest

from hashrec_spark import tracking
from hashrec_spark.errors import SetupError
from hashrec_spark.tracking import MLflowSettings, Tracker


@pytest.fixture(autouse=True)
def local_only(monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)


def test_commands_of_one_run_id_share_a_run(tmp_path):
    from mlflow import MlflowClient

    settings = MLflowSettings(experiment="shop", tracking_uri=f"sqlite:///{tmp_path}/store.db")
    (tmp_path / "report.html").write_text("<p>report")
    given = {"model": {"bits": 64, "ridge": None}, "path": "s3a://key:secret@bucket/x?sig=token"}
    Tracker(settings, "shop", "it's 1").record(given, {"objective": [3.0, 2.0]})
    Tracker(settings, "shop", "it's 1").record(
        {"model": {"bits": 8}}, {"ALS (rank 64).ndcg@10": 0.5}, ["report.html"]
    )
    Tracker(settings, "shop", "2").record({}, {})

    client = MlflowClient(settings.tracking_uri)
    found = client.search_runs([client.get_experiment_by_name("shop").experiment_id])
    assert sorted(run.info.run_name for run in found) == ["shop 2", "shop it's 1"]
    run = next(run for run in found if run.data.params)
    assert run.data.params == {"model.bits": "64", "path": "s3a://bucket/x"}
    assert run.data.metrics == {"objective": 2.0, "ALS_rank_64_.ndcg_at_10": 0.5}
    assert len(client.get_metric_history(run.info.run_id, "objective")) == 2
    assert [file.path for file in client.list_artifacts(run.info.run_id)] == ["report.html"]


def test_a_store_that_fails_is_a_warning(monkeypatch):
    warnings = []
    monkeypatch.setattr(tracking.log, "warning", lambda text, *_: warnings.append(text))
    Tracker(MLflowSettings(experiment="shop", tracking_uri="nothing:x"), "shop", "1").record({}, {})
    assert warnings == ["Could not log to MLflow: %s"]


def test_a_missing_library_matters_only_if_an_experiment_is_named(monkeypatch):
    monkeypatch.setattr(tracking, "find_spec", lambda _: None)
    Tracker(MLflowSettings(), "shop", "1").record({}, {})
    with pytest.raises(SetupError, match="`mlflow` extra"):
        Tracker(MLflowSettings(experiment="shop"), "shop", "1")
