import logging
from collections import Counter
from uuid import uuid4

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from hashrec_spark.errors import DataError
from hashrec_spark.io.input.settings import InputSettings
from hashrec_spark.warehouse import merging
from hashrec_spark.warehouse.batches import read_table
from hashrec_spark.warehouse.changes import changes
from hashrec_spark.warehouse.ingest import load
from hashrec_spark.warehouse.snapshots import total
from hashrec_spark.warehouse.warehouse import Warehouse

FEED = {"delta.enableChangeDataFeed": "true"}
SCHEMA = pa.schema({"user": "int64", "item": "string", "rating": "double", "order_id": "int64"})
START = [(user, item, 4.0, user) for user in (1, 2, 3, None) for item in "abb"]


class Upstream:
    """A Delta table, and the ingests that follow it."""

    def __init__(self, spark, folder, properties=None, **settings):
        self.path, self.warehouse = f"{folder}/in put", Warehouse(spark, str(folder), "shop")
        self.settings = InputSettings(interactions=self.path, max_rejected=0.9, **settings)
        write_deltalake(self.path, self.table(START), configuration=properties)
        self.ingest = None
        self.follow()

    def table(self, rows):
        return pa.Table.from_pylist([dict(zip(SCHEMA.names, r, strict=True)) for r in rows], SCHEMA)

    def do(self, action, argument=None):
        table = DeltaTable(self.path)
        if action in ("append", "overwrite"):
            write_deltalake(table, self.table(argument), mode=action)
        elif action == "delete":
            table.delete(f"user = {argument} AND item = 'b' OR order_id = {argument + 2}")
        elif action == "update":
            table.update({"rating": "rating + 0.5"}, predicate=f"user = {argument}")
        elif action == "optimize":
            table.optimize.compact()
        else:
            table.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)

    def follow(self):
        self.before, self.ingest = self.ingest, self.load(self.ingest)
        return self.ingest

    def load(self, previous=None):
        return load(self.warehouse, self.settings, "run", previous)

    def rows(self, ingest, kind="interactions", only=None):
        rows = read_table(self.warehouse, ingest, kind, only)
        return Counter() if rows is None else Counter(map(tuple, rows.collect()))

    def changed_users(self):
        users = changes(self.warehouse, self.before, self.ingest).interactions
        return set() if users is None else {int(row.id) for row in users.collect()}

    def require_as_fresh(self):
        fresh, own = self.load(), self.ingest
        for kind in ("interactions", "guests"):
            assert self.rows(own, kind) == self.rows(fresh, kind)
        assert (own.layout, own.fingerprint) == (fresh.layout, fresh.fingerprint)
        for count in ("rows", "read", "rejected", "guests"):
            assert total(own.interactions, count) == total(fresh.interactions, count)


USERS = st.integers(1, 4)
ROWS = st.tuples(st.none() | USERS, st.sampled_from(["a", "b", "007", None]), st.just(3.0), USERS)
ACTIONS = st.one_of(
    st.tuples(st.just("append"), st.lists(ROWS, min_size=1, max_size=3)),
    st.tuples(st.sampled_from(["delete", "update"]), USERS),
    st.tuples(st.sampled_from(["optimize", "vacuum"])),
)


@pytest.mark.slow
@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.booleans(), st.lists(st.lists(ACTIONS, min_size=1, max_size=3), min_size=2, max_size=3))
@example(True, [[("append", [(4, "a", 3.0, 1)]), ("update", 4)], [("update", 1)], [("delete", 4)]])
def test_a_followed_table_equals_a_fresh_ingest(spark, tmp_path, monkeypatch, feed, nights):
    monkeypatch.setattr(merging, "MOST_BATCHES", 2)
    upstream = Upstream(spark, tmp_path / uuid4().hex, FEED if feed else None)
    then = upstream.rows(upstream.ingest)
    for night in nights:
        for action in night:
            upstream.do(*action)
        now = upstream.rows(upstream.follow())
        assert upstream.changed_users() == {row[0] for row in (now - then) + (then - now)}
        then = now
    upstream.require_as_fresh()


def test_the_change_feed_is_all_that_is_read(spark, tmp_path, caplog):
    caplog.set_level(logging.INFO, "hashrec")
    upstream = Upstream(spark, tmp_path, FEED)
    upstream.do("append", [(4, "a", 3.0, 1), (4, None, 3.0, 1)])
    upstream.do("delete", 2)
    first, second = upstream.ingest, upstream.follow()
    assert "2 rows added and 2 removed since version 0" in caplog.text
    assert first.interactions[0].id in second.versions["interactions"]
    assert upstream.changed_users() == {2, 4}
    wanted = spark.sql("SELECT * FROM VALUES '2', '04', 'x'")
    assert [row[:2] for row in upstream.rows(second, only=wanted).elements()] == [(2, "a")]
    upstream.do("optimize")
    upstream.do("vacuum")
    assert upstream.follow() is second


@pytest.mark.slow
def test_without_a_feed_appends_are_followed_and_all_else_is_read_in_full(spark, tmp_path, caplog):
    upstream = Upstream(spark, tmp_path)
    for action in [("append", [(4, "a", 3.0, 1)]), ("optimize",), ("append", [(5, "a", 3.0, 1)])]:
        upstream.do(*action)
    assert [batch.read for batch in upstream.follow().interactions] == [12, 2]
    assert "read in full" not in caplog.text

    upstream.do("delete", 2)
    assert [batch.read for batch in upstream.follow().interactions] == [12]
    assert "version 4 (DELETE) is no append, and the table has no change data feed" in caplog.text

    for action in [("append", [(6, "a", 3.0, 1)]), ("optimize",), ("vacuum",)]:
        upstream.do(*action)
    assert [batch.read for batch in upstream.follow().interactions] == [13]
    assert "read in full, because its changes cannot be read" in caplog.text


def test_an_append_takes_new_rows_of_a_table_and_never_loses_any(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(merging, "MOST_BATCHES", 2)
    upstream = Upstream(spark, tmp_path, append=True)
    for user in (4, 5):
        upstream.do("append", [(user, "a", 3.0, 1), (user, None, 3.0, 1)])
        ingest = upstream.follow()
    assert [batch.rows for batch in ingest.interactions] == [9, 2]
    assert (
        upstream.warehouse.table("rejects").read_versions(ingest.versions["rejects"]).count() == 2
    )
    assert upstream.follow() is ingest
    upstream.do("overwrite", [(6, "a", 3.0, 1)])
    with pytest.raises(DataError, match=r"cannot be appended because version 3 \(WRITE\)"):
        upstream.follow()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("properties", "followed"),
    [
        ("'delta.enableChangeDataFeed' = true, 'delta.enableDeletionVectors' = true", True),
        ("'delta.enableDeletionVectors' = true", True),
        ("'delta.columnMapping.mode' = 'name'", False),
    ],
)
def test_a_partitioned_table_in_a_catalog(spark, tmp_path, properties, followed):
    spark.sql(f"""CREATE TABLE followed USING delta PARTITIONED BY (date) LOCATION '{tmp_path}/t'
        TBLPROPERTIES ({properties}) AS SELECT 1 user, 1 item, '31/01/2024' date""")
    try:
        warehouse = Warehouse(spark, str(tmp_path), "shop")
        given = InputSettings(interactions="default.followed")
        first = load(warehouse, given, "run", None)
        spark.sql("INSERT INTO followed VALUES (2, 1, '01/02/2024'), (3, 1, '01/02/2024')")
        users = {1, 2, 3}
        if "Feed" in properties:
            spark.sql("DELETE FROM followed WHERE user = 3")
            users.remove(3)
        spark.sql("ALTER TABLE followed SET TBLPROPERTIES (owner_team = 'shop')")
        second = load(warehouse, given, "run", first)
        assert (first.interactions[0].id in second.versions["interactions"]) == followed
        days = {
            r.user: r.time // 86_400_000
            for r in read_table(warehouse, second, "interactions").collect()
        }
        assert days == {user: 19_753 + (user > 1) for user in users}
    finally:
        spark.sql("DROP TABLE followed")


@pytest.mark.slow
def test_links_are_followed_and_an_unchanged_table_is_kept(spark, tmp_path):
    links = f"{tmp_path}/links"
    write_deltalake(links, pa.table({"truster": [1, 2], "trustee": [2, 3]}), configuration=FEED)
    (tmp_path / "items.csv").write_text("item,price\na,1\n")
    upstream = Upstream(spark, tmp_path, trust=links, mutual=True, items=f"{tmp_path}/items.csv")
    DeltaTable(links).delete("truster = 1")
    assert upstream.rows(upstream.follow(), "trust") == {(2, 3, 1.0): 1, (3, 2, 1.0): 1}
    found = changes(upstream.warehouse, upstream.before, upstream.ingest)
    assert {row.id for row in found.trust.collect()} == {"1", "2"}
    assert found._replace(trust=None).nothing
