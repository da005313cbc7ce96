import json
import os
import signal
import subprocess
import sys

import pandas as pd
import pytest
from pyspark.sql import functions as F

from hashrec_spark.config import load_config
from hashrec_spark.errors import StoreError
from hashrec_spark.stages import publishing, scoring, training
from hashrec_spark.stages.run import Run
from hashrec_spark.store import pruning
from hashrec_spark.store.pruning import VERSIONED
from hashrec_spark.store.records import Checkpoint, Ingest, Lists, Model, Verdict
from hashrec_spark.store.registry import Registry
from hashrec_spark.store.table import Table
from tests.stages.conftest import QUICK

NEWCOMER = {"user": [900] * 4, "item": [0, 4, 8, 12], "rating": [5] * 4}


def test_update_rollback_and_prune(first_night, second_night, capsys):
    site, first = second_night, first_night.registry().current.model
    site("update", "--interactions", site.write("tuesday.csv", NEWCOMER), "--append")
    updated = site.registry().current_model
    assert (updated.started_from, updated.figures["changed_users"]) == (first, 1)
    assert set(site.current().query("user == '900'").origin) == {"model"}

    site("models")
    assert [line.split()[:2] for line in capsys.readouterr().out.splitlines()[1:]] == [
        [first, "earlier"],
        [updated.id, "current"],
    ]
    site("models", "rollback")
    assert site.current().equals(first_night.lists)
    capsys.readouterr()
    site("models", "show")
    assert json.loads(capsys.readouterr().out)["id"] == first
    assert "no earlier publication" in site.fails("models", "rollback")

    site("models", "prune", "--set", "keep=1")
    assert [model.id for model in site.registry().all(Model)] == [first]
    assert site.table("entities").read().select("version").distinct().collect() == [(first,)]
    assert site.table("interactions").read().count() == len(site.ratings) + 4


def test_an_update_from_part_of_the_history_is_refused(first_night, second_night):
    said = second_night.fails("update", "--interactions", second_night.write("day.csv", NEWCOMER))
    assert "--append" in said
    assert second_night.registry().records == first_night.registry().records


def test_a_filtered_subset_needs_no_inputs_survives_vacuum_and_is_not_published(
    first_night, second_night
):
    site, entities = second_night, second_night.table("entities").sql_name
    site.spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", False)
    site.spark.sql(f"OPTIMIZE {entities}")
    site.spark.sql(f"VACUUM {entities} RETAIN 0 HOURS")
    site.spark.conf.unset("spark.databricks.delta.retentionDurationCheck.enabled")
    top = first_night.lists.query("user == '7'").item.tolist()
    subset = (
        *("--queries", site.write("who.csv", {"user": ["7", "nobody"]})),
        *("--set", "recommend.allow=" + site.write("stock.csv", {"item": top[:6]})),
        *("--set", "recommend.deny=" + site.write("deny.csv", {"item": top[:1]})),
        *("--set", "recommend.exclude=" + site.write("not.csv", {"user": [7], "item": top[1:2]})),
    )
    site("recommend", *subset)
    site("export", *subset, "--export", site.folder / "some.csv")
    found = pd.read_csv(site.folder / "some.csv", dtype=str)
    assert found.query("user == '7'").item.tolist() == top[2:6]
    assert found.query("user == 'nobody'").origin.tolist() == ["popular"] * 5
    assert site.registry().all(Lists)[-1].origins == {"model": 4, "popular": 5}
    assert site.current().equals(first_night.lists)


def test_of_two_runs_the_one_that_started_from_a_replaced_model_fails(first_night, second_night):
    site = second_night
    with Run(load_config(None, [("warehouse", site.location)]), site.spark) as slow:
        training.update(slow)
        slow.settle()
        site("run", *site.inputs(), "--set", "model.seed=1")
        retrained = site.current()
        with pytest.raises(StoreError, match="Nothing was published"):
            scoring.recommend(slow)
        # Nor does a late copy of an older publication's lists get through.
        old = first_night.registry().current
        publishing._show(slow, old, slow.registry.get(Lists, old.lists))
    assert site.registry().current_model.settings["seed"] == 1
    assert site.current().equals(retrained)
    assert not retrained.equals(first_night.lists)


def test_failed_and_refused_runs_leave_yesterday_alone(first_night, second_night):
    site, export = second_night, second_night.folder / "recs.csv"
    export.write_text("yesterday")
    given = *site.inputs(), "--export", export
    assert "collapsed" in site.fails("run", *given, "--set", "model.ridge=1e9")
    poor = (
        "--set",
        "gate.enabled=true",
        "--set",
        "model.objective=paper",
        "--set",
        "model.iterations=1",
    )
    assert "below popularity's" in site.fails("run", *given, *poor)
    nothing = "recommend.allow=" + site.write("stock.csv", {"item": ["sold out"]})
    assert "nothing to recommend" in site.fails("recommend", "--set", nothing)
    assert export.read_text() == "yesterday"
    assert site.registry().current == first_night.registry().current
    assert site.current().equals(first_night.lists)


def test_the_gate_compares_with_the_current_model(second_night):
    site, registry = second_night, second_night.registry()
    registry.add(
        Verdict(run_id="x", model=registry.current.model, score=0.99, popularity=0, refusal=None)
    )
    site("train", *QUICK, "--run-id", "next")
    assert "below the current model's 0.99" in site.fails("gate", "--run-id", "next")
    site("gate", "--run-id", "next", "--set", "gate.max_drop=0.99")
    verdict = site.registry().all(Verdict)[-1]
    assert verdict.refusal is None
    assert verdict.score > verdict.popularity > 0


@pytest.mark.slow
def test_a_run_resumes_after_kill_9(first_night, site):
    given = "run", *site.inputs(), "--set", "train.checkpoint_seconds=0"
    command = [sys.executable, "-m", "hashrec_spark.cli", *given, "--warehouse", site.location]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as job:
        assert any("Saved checkpoint" in line for line in job.stderr)
        os.killpg(job.pid, signal.SIGKILL)
    assert site.registry().all(Checkpoint)

    with Run(load_config(None, [("warehouse", site.location)]), site.spark) as other:
        assert len(training.train(other).figures["steps"]) == 8  # other settings start afresh

    site(*given[:-2])
    registry = site.registry()
    assert len(registry.current_model.figures["steps"]) < 4
    assert len(registry.all(Ingest)) == 1
    assert not registry.all(Checkpoint)
    assert site.current().equals(first_night.lists)


@pytest.mark.slow
def test_a_run_that_dies_before_each_commit_in_turn_ends_like_an_unbroken_one(
    first_night, site, monkeypatch
):
    """Each attempt gets one commit further, and cleans nothing up."""
    add, replace, dying = Registry.add, Table.replace, ["ingest", "model", "publication", "show"]

    def die_at(point):
        if dying and dying[0] == point:
            dying.pop(0)
            raise OSError("killed")

    monkeypatch.setattr(Registry, "add", lambda s, *r, **k: die_at(r[0].kind) or add(s, *r, **k))
    monkeypatch.setattr(Table, "replace", lambda *a: die_at("show") or replace(*a))
    while dying:
        assert "killed" in site.fails("run", *site.inputs())
        assert site.table("recommendations").find() is None
    site("run", *site.inputs(), "--set", "keep=1")
    assert site.current().equals(first_night.lists)
    for kind in ("interactions", "entities", "lists"):
        assert site.table(kind).read().select("version").distinct().count() == 1


def test_a_forgotten_user_is_nowhere_and_stays_away(second_night):
    site = second_night
    site.ratings = site.ratings.astype({"rating": object})
    site.ratings.loc[site.ratings.user.eq(7).idxmax(), "rating"] = "bad"

    def traces():
        found = {}
        for kind in (*VERSIONED, "recommendations"):
            if (rows := site.table(kind).find()) is not None:
                users = [
                    c
                    for c in rows.columns
                    if c.removesuffix("_int") in ("user", "truster", "trustee")
                ]
                rows = rows.where("space = 'user'") if kind == "entities" else rows
                ids = F.array(*(F.col(c).cast("string") for c in users or ["id"]))
                found[kind] = rows.where(F.array_contains(ids, "7")).count()
        return found

    site("ingest", *site.inputs())
    assert all(traces().values())
    site("forget", "--user", "7", "--users", site.write("leavers.csv", {"user": [8]}))
    assert set(traces().values()) == {0}
    assert site.current().user.nunique() == 398

    site.ratings = site.ratings[::-1]
    site("run", *site.inputs())
    assert (
        site.registry().all(Ingest)[-1].interactions[0].forgotten
        == site.ratings.user.isin([7, 8]).sum() - 1
    )
    site("models", "rollback")
    assert set(traces().values()) == {0}


def test_a_pipeline_that_only_scores_subsets_is_pruned_too(second_night, monkeypatch):
    registry = second_night.registry()
    (whole,) = registry.all(Lists)
    subsets = [whole.model_copy(update={"id": f"{whole.id}{n}", "whole": False}) for n in range(4)]
    registry.remove([registry.current.id, whole.id])
    registry.add(*subsets)
    assert pruning.prune(registry, keep=2) == 0  # another run may still be exporting them
    monkeypatch.setattr(pruning, "oldest_live_id", lambda: "9")
    assert pruning.prune(registry, keep=2) == 2
    assert registry.all(Lists) == subsets[2:]
    assert second_night.table("entities").read().count() == 640


def test_a_newer_format_is_refused_by_name(second_night):
    table = second_night.table("versions")
    table.append(table.read().limit(1).withColumn("format_version", F.lit(99).cast("long")))
    assert "format version 99" in second_night.fails("recommend")
