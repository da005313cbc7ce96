import os
import signal
import subprocess
import sys

import pytest

from hashrec_spark.api import training
from hashrec_spark.api.run import Run
from hashrec_spark.config import load_config
from hashrec_spark.io.local_table import LocalTable
from hashrec_spark.warehouse.records import Checkpoint, Ingest
from hashrec_spark.warehouse.registry import Registry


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
        assert len(training.train(other).figures["steps"]) == 8  # other settings start afresh

    kill_at("recommend: started", *killed)
    assert not site.table("recommendations").exists()
    kill_at("export: started", *killed)
    assert export.read_text() == "yesterday"
    assert len(site.registry().current_model.figures["steps"]) < 4

    site(*given)
    assert len(site.registry().all(Ingest)) == 1
    assert not site.registry().all(Checkpoint)
    assert site.current().equals(first_night.lists)
    assert export.read_bytes() == (first_night.folder / "recs.csv").read_bytes()


def test_a_run_that_dies_before_each_commit_in_turn_ends_like_an_unbroken_one(
    first_night, site, monkeypatch
):
    """Each attempt gets one commit further, and cleans nothing up."""
    add, replace = Registry.add, LocalTable.replace
    dying = ["ingest", "model", "publication", "show"]

    def die_at(point):
        if dying and dying[0] == point:
            dying.pop(0)
            raise OSError("killed")

    monkeypatch.setattr(Registry, "add", lambda s, *r, **k: die_at(r[0].kind) or add(s, *r, **k))
    monkeypatch.setattr(LocalTable, "replace", lambda *a: die_at("show") or replace(*a))
    while dying:
        assert "killed" in site.fails("run", *site.inputs())
        assert site.table("recommendations").find() is None
    site("run", *site.inputs(), "--set", "keep=1")
    assert site.current().equals(first_night.lists)
    for kind in ("interactions", "entities", "lists"):
        assert site.table(kind).read().select("version").distinct().count() == 1
