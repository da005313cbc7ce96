"""An update writes what has changed, and readers see whole lists."""

import re
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
from deltalake import DeltaTable

from hashrec_spark import BatchRecommender, DTMFModel, serving
from hashrec_spark.api import publishing
from hashrec_spark.io.table import Table
from hashrec_spark.warehouse import layers, published, warehouse
from hashrec_spark.warehouse.records import Publication
from tests.api.conftest import QUICK, columns_of, in_order


def appended(site, users, items=(0, 4, 1000)):
    rows = pd.DataFrame(
        [(u, i, 5) for u in users for i in items], columns=["user", "item", "rating"]
    )
    return "--interactions", site.write(f"day-{users[0]}.csv", rows), "--append"


def readers(site):
    return DeltaTable(Path(site.location, "hashrec", "recommendations"))


def fed(site, since):
    """The rows of the change feed after that version."""
    return pd.DataFrame(columns_of(readers(site).load_cdf(since + 1)))


def differing(before, after):
    both = pd.concat([before, after]).drop_duplicates(keep=False)
    return set(both.user)


@pytest.mark.parametrize("way", ["local", pytest.param("connector", marks=pytest.mark.slow)])
def test_an_update_rewrites_only_the_lists_that_must_change(
    first_night, second_night, monkeypatch, way
):
    site, before, export = second_night, first_night.lists, second_night.folder / "recs.csv"
    if way == "connector":
        monkeypatch.setattr(warehouse, "table_at", lambda spark, path: Table(spark, path, False))
    counts = before.item.value_counts()
    recalled = counts[counts >= 5].index[-1]
    deny = "--set", "recommend.deny=" + site.write("deny.csv", {"item": [recalled, "unknown"]})
    site("update", *appended(site, [3, 900]), *deny, "--export", export)

    expected, after = {"3", "900", *before.user[before.item == recalled]}, site.current()
    assert differing(before, after) == expected
    assert after.groupby("user").size().tolist() == [10] * 401
    assert not {recalled, "unknown"} & set(after.item)
    feed = fed(site, 0)
    assert set(feed.user) == expected
    log = Path(site.location, "hashrec", "recommendations", "_delta_log")
    assert not any(re.search(r"""['"]900\\?['"]""", own.read_text()) for own in log.glob("*.json"))
    new = in_order(feed[feed._change_type.isin(["insert", "update_postimage"])][after.columns])
    new = new.astype(after.dtypes)
    assert new.equals(in_order(after[after.user.isin(expected)]))
    assert in_order(pd.read_csv(export, dtype={"user": str})).item.astype(str).equals(after.item)

    registry = site.registry()
    lists, rows = site.rows("lists"), site.rows("entities")
    assert set(lists.user[lists.version == registry.current.lists]) == expected
    assert set(rows.id[rows.version == registry.current.model].dropna()) == {"3", "900", "1000"}
    assert sum(registry.current_lists.origins.values()) == 4010
    health = site.rows("health").sort_values("lists_id").iloc[-1]
    assert (health.lists, health.short_lists, health.catalogue) == (401, 0, 241)
    assert health.changed_lists == pytest.approx((len(expected) - 1) / 401)

    version = readers(site).version()
    site("update")
    assert (site.registry().current, readers(site).version()) == (registry.current, version)


def test_an_update_with_nothing_new_finishes_what_a_dead_one_left(second_night, monkeypatch):
    site = second_night
    with monkeypatch.context() as patched:
        patched.setattr(publishing, "write_tables", Mock(side_effect=OSError("killed")))
        site.fails("update", *appended(site, [900]))
    assert "900" not in set(site.current().user)
    site("update")
    assert len(site.current()) == 4010
    assert len(site.registry().all(Publication)) == 2


@pytest.mark.slow
def test_every_command_works_on_a_chain_of_updates_which_stays_short(
    first_night, second_night, monkeypatch
):
    site, shop = second_night, BatchRecommender(second_night.location)
    monkeypatch.setattr(layers, "MOST_LAYERS", 2)
    depths = []
    for users in ([900], [901, 3], [902, 3], [3]):
        if users == [3]:  # now every layer of the lists is joined
            monkeypatch.setattr("hashrec_spark.warehouse.lists.MOST_USERS", 0)
        before, items = site.current(), (0, 4, 1000 + len(depths) % 3)
        site("update", *appended(site, users, items), "--set", "keep=2")
        assert differing(before, latest := site.current()) <= {*map(str, users)}
        assert {*map(str, users)} <= set(latest.user)
        registry = site.registry()
        depths.append((len(registry.current_model.layers), len(registry.current_lists.layers)))
    assert depths == [(1, 1), (2, 2), (2, 2), (2, 1)]
    assert "User 901" in shop.show(901)

    site("export", "--export", site.folder / "codes.parquet", "--set", "export.content=codes")
    codes = pd.read_parquet(site.folder / "codes.parquet")
    assert codes.groupby("entity").id.agg(["size", "nunique"]).values.tolist() == [
        [243] * 2,
        [403] * 2,
    ]
    site("export", "--export", site.folder / "served", "--set", "export.content=model")
    assert serving.Recommender.load(site.folder / "served").similar_items("1002", k=3)
    loaded = DTMFModel.fromWarehouse(site.location).recommendForAllUsers(10)
    items = loaded.where("user = '902'").collect()[0].recommendations
    assert [row.item for row in items] == latest.query("user == '902'").item.tolist()

    site("forget", "--user", 3)
    assert not site.holding(3)
    site("models", "rollback", "--set", "keep=1")
    assert site.current().equals(in_order(before.query("user != '3'")))
    kept = site.registry().current_lists.stack
    assert set(site.rows("lists").version) == set(kept)


@pytest.mark.slow
def test_a_whole_file_again_changes_those_whose_rows_or_items_differ(site):
    items = pd.DataFrame({"item": range(240), "stock": 1, "shelf": range(240), "title": "old"})
    rules = "--set", "recommend.where=stock > 0", "--set", "recommend.max_per.shelf=1"
    rules += "--set", 'recommend.columns=["title"]', "--set", 'recommend.publish=["trending"]'
    given = "--interactions", site.write("all.csv", site.ratings)
    site("run", *given, "--items", site.write("items.csv", items), *rules, *QUICK)
    before, first = site.current(), site.registry().current
    site.write("all.csv", site.ratings[::-1])
    site("update", *given)
    assert site.registry().current == first

    counts = before.item.astype(int).value_counts()
    sold_out, moved, renamed = counts[counts >= 3].index[-3:]
    items.loc[sold_out, "stock"], items.loc[renamed, "title"] = 0, "new"
    items.loc[moved, "shelf"] = counts.index[0]
    site.write("all.csv", site.ratings[site.ratings.user != 7])
    site("update", *given, "--items", site.write("items.csv", items))
    after = site.current()
    holders = set(before.user[before.item.astype(int).isin([sold_out, moved, renamed])])
    assert {"7"} < differing(before, after) <= holders | {"7"}
    assert "7" not in set(after.user)
    assert str(sold_out) not in set(after.item)
    assert set(after.title[after.item == str(renamed)]) == {"new"}
    assert after[after.item.astype(int).isin([moved, counts.index[0]])].user.is_unique
    assert len(site.rows("trending")) == 10

    items.loc[renamed, "title"] = "newer"
    site("update", "--items", site.write("items.csv", items))
    assert site.current().equals(after.replace({"title": {"new": "newer"}}))


@pytest.mark.slow
def test_a_merge_that_is_overtaken_leaves_the_newer_lists(second_night, monkeypatch):
    site, merge, waiting = second_night, Table.merge, [True]

    def late(table, rows, keys):
        rows = rows.localCheckpoint()
        if waiting and waiting.pop():
            site("recommend", "--k", 2)
        merge(table, rows, keys)

    monkeypatch.setattr(Table, "merge", late)
    slow = site.registry()
    site("update", *appended(site, [900]))
    assert len(site.current()) == 2 * 401
    published.write_tables(slow)
    assert len(site.current()) == 2 * 401
