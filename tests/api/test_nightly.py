import json

import pandas as pd
import pytest
from pyspark.sql import functions as F

from hashrec_spark.evaluation import generated
from hashrec_spark.warehouse.records import Lists, ModelRecord
from hashrec_spark.warehouse.snapshots import Ingest
from tests.support import SIZE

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
    assert [model.id for model in site.registry().all(ModelRecord)] == [first]
    assert site.table("entities").read().select("version").distinct().collect() == [(first,)]
    assert site.table("interactions").read().count() == len(site.ratings) + 4


def test_an_update_from_part_of_the_history_is_refused(first_night, second_night):
    day = second_night.write("day.csv", second_night.ratings[:100])
    said = second_night.fails("update", "--interactions", day)
    assert "100 rows, and had 8,000" in said
    assert "--append" in said
    assert second_night.registry().records == first_night.registry().records


@pytest.mark.slow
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
    site("recommend", *subset, "--export", site.folder / "at once.csv")
    site("export", *subset, "--export", site.folder / "some.csv")
    assert (site.folder / "at once.csv").read_text() == (site.folder / "some.csv").read_text()
    found = pd.read_csv(site.folder / "some.csv", dtype=str)
    assert found.query("user == '7'").item.tolist() == top[2:6]
    assert found.query("user == 'nobody'").origin.tolist() == ["popular"] * 5
    assert site.registry().all(Lists)[-1].origins == {"model": 4, "popular": 5}
    assert site.current().equals(first_night.lists)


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


def test_filters_in_a_run_give_the_lists_of_a_separate_recommend(site):
    stock = site.write("stock.csv", {"item": [*range(0, 240, 2), "unknown"]})
    deny = site.write("deny.csv", {"item": [0, 4]})
    filters = "--set", f"recommend.allow={stock}", "--set", f"recommend.deny={deny}"
    site("run", *site.inputs(), *filters)
    together = site.current()
    assert set(together.item.astype(int)) <= set(range(2, 240, 2)) - {4}
    site("recommend", *filters)
    assert site.current().equals(together)


def test_an_update_keeps_the_rules_until_they_are_dropped(first_night, second_night, capsys):
    site, top = second_night, first_night.lists.item.mode()[0]
    deny = site.write("deny.csv", {"item": [top]})
    site("recommend", "--k", 4, "--set", f"recommend.deny={deny}")
    capsys.readouterr()
    site("update")
    assert f"recommend.k = 4, recommend.deny = {deny}" in capsys.readouterr().err
    assert (len(lists := site.current()), top in set(lists.item)) == (1600, False)
    (site.folder / "deny.csv").unlink()
    assert "--set recommend.deny=" in site.fails("update")
    site("recommend", "--set", "recommend.deny=")
    assert top in set(site.current().item)


@pytest.mark.slow
def test_a_tensor_is_updated_and_gives_similar_targets(site):
    tags = generated.tags(SIZE._replace(ratings=3000), 20).to_pandas()
    given = "--sources", "user,item", "--target", "tag"
    site(
        "run", "--interactions", site.write("tags.csv", tags), *given, "--set", "model.iterations=5"
    )
    posts = site.write("new.csv", {"user": [900] * 3, "item": [0, 4, 8], "tag": [4, 8, 8]})
    site("update", "--interactions", posts, *given, "--append", "--k", 3)
    assert site.registry().current_model.figures["changed_users"] == 1
    assert site.current().query("user == '900'").origin.tolist() == ["model"] * 9

    similar = *given, "--k", 3, "--set", "recommend.mode=similar_items"
    site("recommend", *similar)
    site("export", *similar, "--export", site.folder / "similar.csv")
    found = pd.read_csv(site.folder / "similar.csv")
    assert found.groupby("tag").size().tolist() == [3] * 20
    assert (found.tag != found.similar_tag).all()
    assert (found.tag % 4 == found.similar_tag % 4).mean() > 0.5


def test_a_forgotten_user_is_nowhere_and_stays_away(second_night, capsys):
    site = second_night
    site.ratings = site.ratings.astype({"rating": object})
    site.ratings.loc[site.ratings.user.eq(7).idxmax(), "rating"] = "bad"
    site("ingest", *site.files())
    tables = {"interactions", "trust", "rejects", "entities", "lists", "recommendations"}
    assert site.holding(7) == tables
    capsys.readouterr()
    site("forget", "--user", "7", "--users", site.write("leavers.csv", {"user": [8, 4321]}))
    said = capsys.readouterr().err
    assert "Forgot 2 of the 3 given users" in said
    assert "2 of entities" in said
    assert "No stored user has the id '4321'" in said
    assert not site.holding(7)
    assert site.current().user.nunique() == 398

    site.ratings = site.ratings[::-1]
    site("run", *site.inputs())
    assert (
        site.registry().all(Ingest)[-1].interactions[0].forgotten
        == site.ratings.user.isin([7, 8]).sum() - 1
    )
    site("models", "rollback")
    assert not site.holding(7)


def test_a_newer_format_is_refused_by_name(second_night):
    table = second_night.table("versions")
    table.append(table.read().limit(1).withColumn("format_version", F.lit(99).cast("long")))
    assert "format version 99" in second_night.fails("recommend")
