import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from hashrec_spark.api import scoring, training
from hashrec_spark.api.run import Run
from hashrec_spark.config import load_config
from hashrec_spark.model.model import Model
from hashrec_spark.warehouse.records import Checkpoint
from hashrec_spark.warehouse.snapshots import Ingest


def kill_at(said, *arguments):
    """Run the command in a process of its own, and kill it and its JVM when it logs that."""
    command = [sys.executable, "-m", "hashrec_spark.cli", *map(str, arguments)]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as job:
        assert any(said in line for line in job.stderr)
        os.killpg(job.pid, signal.SIGKILL)
    assert job.returncode == -signal.SIGKILL


@pytest.mark.slow
def test_a_run_resumes_after_kill_9_in_every_stage(first_night, site):
    export = site.folder / "recs.csv"
    export.write_text("yesterday")
    given = "run", *site.inputs(), "--export", export
    killed = *given, "--warehouse", site.location, "--set", "train.checkpoint_seconds=0"
    kill_at("Values are read as", *killed)
    assert site.table("interactions").exists()
    assert not site.registry().records

    kill_at("Saved checkpoint", *killed)
    assert site.registry().all(Checkpoint)
    with Run(load_config(None, [("warehouse", site.location)]), site.spark) as other:
        assert len(training.train(other).figures["steps"]) > 4  # other settings start afresh

    kill_at("recommend: started", *killed)
    assert not site.table("recommendations").exists()
    kill_at("export: started", *killed)
    assert export.read_text() == "yesterday"

    site(*given)
    assert len(site.registry().current_model.figures["steps"]) < 4
    assert len(site.registry().all(Ingest)) == 1
    assert not site.registry().all(Checkpoint)
    assert site.current().equals(first_night.lists)
    assert export.read_bytes() == (first_night.folder / "recs.csv").read_bytes()


def test_a_run_that_fails_late_goes_on_from_its_model(first_night, site, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(scoring, "write_lists", Mock(side_effect=OSError("disk full")))
        assert "disk full" in site.fails("run", *site.inputs())
    assert site.table("recommendations").find() is None
    monkeypatch.setattr(Model, "fit", Mock(side_effect=AssertionError("trained again")))
    site("run", *site.inputs())
    assert site.current().equals(first_night.lists)
    for kind in ("interactions", "entities", "lists"):
        assert site.rows(kind).version.nunique() == 1


def test_a_short_run_commits_once_to_each_table(first_night):
    logs = Path(first_night.location, "hashrec").glob("*/_delta_log")
    commits = {log.parent.name: len(list(log.glob("*.json"))) for log in logs}
    assert commits["versions"] == 1
    assert set(commits.values()) == {1}
