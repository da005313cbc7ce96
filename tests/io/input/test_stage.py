import logging
from collections import Counter

import pytest

from hashrec_spark.errors import DataError
from hashrec_spark.io.input.settings import InputSettings
from hashrec_spark.research.presets import preset_plan
from hashrec_spark.warehouse.batches import read_batches
from hashrec_spark.warehouse.ingest import load
from hashrec_spark.warehouse.warehouse import Warehouse


@pytest.fixture
def warehouse(spark, tmp_path):
    return Warehouse(spark, str(tmp_path / "warehouse"), "shop")


def stored(warehouse, record, kind="interactions"):
    rows = read_batches(warehouse.table(kind), getattr(record, kind))
    return Counter(map(tuple, rows.collect()))


def test_every_row_is_kept_rejected_or_counted(warehouse, tmp_path):
    number = "rating: the value is not a number, or is beyond 1e15"
    bad = {
        "2,,1,": "item: an id is missing",
        **dict.fromkeys(["2,b,NaN,", "2,b,-inf,", "2,b,5d,", "2,b,,"], number),
        "2,b,3,soon": "time: the time is not understood",
        "2,b,3,5,1": "more fields than the table has columns",
    }
    ratings, trust = tmp_path / "ratings.csv", tmp_path / "trust.csv"
    ratings.write_text("\n".join(["user,item,rating,time", "1,a,0,1", "1,a,4,2", *bad]))
    trust.write_text("truster,trustee\n1,2\n2,2\n")
    given = InputSettings(interactions=str(ratings), trust=str(trust), max_rejected=0.8)
    record = load(warehouse, given, "run", None)

    assert stored(warehouse, record) == {(1, "a", 0.0, 1000): 1, (1, "a", 4.0, 2000): 1}
    batches = (*record.interactions, *record.trust)
    assert [(b.read, b.rows, b.rejected, b.self_links) for b in batches] == [
        (9, 2, 7, 0),
        (2, 1, 0, 1),
    ]
    rejects = warehouse.table("rejects").read_version(batches[0].id).collect()
    assert {row.text: row.reason.partition(" (")[0] for row in rejects} == bad
    assert Counter(row.user for row in rejects) == {"2": 7}
    assert all(row.file.endswith("/ratings.csv") for row in rejects)

    ratings.touch()
    assert load(warehouse, given, "again", record) is record

    strict = InputSettings(interactions=str(ratings))
    with pytest.raises(DataError, match=r"(?s)7 of 9 rows.*max_rejected.*'2,b,-inf,'"):
        load(warehouse, strict, "strict", record)
    assert warehouse.table("interactions").read().count() == 2


def test_appending_takes_each_file_once(warehouse, tmp_path):
    days = tmp_path / "days"
    days.mkdir()
    given = InputSettings(interactions=str(days), append=True)
    (days / "1.csv").write_text("user,item,rating\n1,7,2\n")
    first = load(warehouse, given, "run", None)
    (days / "2.csv").write_text("user,item,rating\n1,007,900\n")
    (days / "3.csv").write_text("user,item,rating\n")
    second = load(warehouse, given, "run", first)

    assert stored(warehouse, second) == {(1, "7", 2.0): 1, (1, "007", 900.0): 1}
    assert (first.layout.values, second.layout.values) == ("rating", "count")
    moved = InputSettings(interactions=str(days.rename(tmp_path / "moved")), append=True)
    assert load(warehouse, moved, "run", second) is second

    (tmp_path / "moved").rename(days)
    (days / "1.csv").write_text("user,item,rating\n1,7,2\n2,7,2\n")
    with pytest.raises(DataError, match=r"1\.csv has changed"):
        load(warehouse, given, "run", second)


def test_an_append_does_not_count_renamed_or_compacted_files_twice(warehouse, tmp_path):
    days = tmp_path / "days"
    days.mkdir()
    (days / "part-1.csv").write_text("user,item\n1,7\n")
    (days / "part-2.csv").write_text("user,item\n2,7\n")
    given = InputSettings(interactions=str(days), append=True)
    first = load(warehouse, given, "run", None)
    (days / "part-1.csv").rename(days / "part-3.csv")
    assert load(warehouse, given, "run", first) is first
    for part in days.iterdir():
        part.unlink()
    (days / "all.csv").write_text("user,item\n1,7\n2,7\n")
    for location in (days, days / "*.csv"):
        with pytest.raises(DataError, match=r"part-1\.csv was ingested and has gone"):
            load(warehouse, InputSettings(interactions=str(location), append=True), "run", first)


def test_an_append_reads_as_the_ingest_that_it_extends(warehouse, tmp_path, caplog):
    def append(text, to):
        (path := tmp_path / f"{len(text)}.csv").write_text(text)
        return load(warehouse, InputSettings(interactions=str(path), append=True), "run", to)

    caplog.set_level(logging.INFO, "hashrec")
    (tmp_path / "a.csv").write_text("user,item,Wann\n1,7.0,5\n1,x,5\n")
    given = InputSettings(interactions=str(tmp_path / "a.csv"), columns={"timestamp": "Wann"})
    first = load(warehouse, given, "run", None)
    second = append("user,item,Wann\n2.0,7.0,6\n", first)
    assert stored(warehouse, second)[2, "7.0", 1.0, 6000] == 1
    assert "columns = {'timestamp': 'Wann'}" in caplog.text
    with pytest.raises(DataError, match=r"some spell the item 7\.0 and some 7"):
        append("user,item,Wann\n2,7,6\n", first)
    with pytest.raises(DataError, match="Only the earlier rows have a column for the timestamp"):
        append("user,item\n2,x\n", first.model_copy(update={"settings": None}))


def test_a_delta_table_is_read_again_only_when_it_changes(spark, warehouse, tmp_path):
    path = str(tmp_path / "events")
    events = spark.sql("SELECT 1 user_id, 4294967297 item_id")
    events.write.format("delta").option("path", path).saveAsTable("ingest_events")
    try:
        by_name = InputSettings(interactions="default.ingest_events")
        record = load(warehouse, by_name, "run", None)
        assert (record.layout.id_types, record.layout.values) == (("int", "bigint"), "count")
        assert load(warehouse, by_name, "run", record) is record
        events.write.format("delta").mode("append").save(path)
        assert load(warehouse, by_name, "run", record).rows == 2
    finally:
        spark.sql("DROP TABLE ingest_events")


@pytest.mark.usefixtures("lasting_catalog")
def test_a_new_catalog_warehouse_counts_its_rows(spark, tmp_path):
    spark.sql(f"CREATE SCHEMA ingest_recs LOCATION '{tmp_path}/schema'")
    try:
        (tmp_path / "f.csv").write_text("user,item\n1,2\n")
        given = InputSettings(interactions=str(tmp_path / "f.csv"))
        record = load(Warehouse(spark, "spark_catalog.ingest_recs", "shop"), given, "run", None)
        assert record.interactions[0].rows == 1
    finally:
        spark.sql("DROP SCHEMA ingest_recs CASCADE")


def test_a_preset_stores_names_and_friendship_both_ways(warehouse, tmp_path):
    saved = {
        "user_artists.dat": "userID\tartistID\tweight\r\n1\t5\t3\r\n",
        "user_friends.dat": "userID\tfriendID\r\n1\t2\r\n",
        "artists.dat": 'id\tname\turl\n5\t"Björk\tu\n',
    }
    (tmp_path / "set").mkdir()
    for name, text in saved.items():
        (tmp_path / "set" / name).write_bytes(text.encode())
    record = load(
        warehouse,
        InputSettings(dataset="lastfm", path=str(tmp_path / "set")),
        "r",
        None,
        preset=preset_plan,
    )
    assert stored(warehouse, record, "trust") == {(1, 2, 1.0): 1, (2, 1, 1.0): 1}
    assert (record.trust[0].read, record.trust[0].rows, record.layout.values) == (1, 2, "count")
    names = warehouse.table("names").read_version(record.names)
    assert list(map(tuple, names.collect())) == [("item", "5", '"Björk')]


def test_appending_takes_a_refreshed_trust_file_in_place_of_the_old(warehouse, tmp_path):
    for name, text in (("1", "user,item\n1,7"), ("a", "truster,trustee\n1,2\n1,3")):
        (tmp_path / f"{name}.csv").write_text(text)
    given = InputSettings(
        interactions=f"{tmp_path}/1.csv", trust=f"{tmp_path}/[ab].csv", append=True
    )
    first = load(warehouse, given, "run", None)
    (tmp_path / "a.csv").write_text("truster,trustee\n1,3")
    (tmp_path / "b.csv").write_text("truster,trustee\n1,4")
    second = load(warehouse, given, "run", first)
    assert second.interactions == first.interactions
    assert stored(warehouse, second, "trust") == {(1, 3, 1.0): 1, (1, 4, 1.0): 1}

    (tmp_path / "b.csv").write_text("")
    (tmp_path / "a.csv").write_text("")
    with pytest.raises(DataError, match="0 rows where it had 2"):
        load(warehouse, given, "run", second)

    (tmp_path / "a.csv").write_text("truster,trustee\n1,5")
    alone = given.model_copy(update={"trust": f"{tmp_path}/a.csv"})
    with pytest.raises(DataError, match=r"a\.csv has changed"):  # it would lose the links of b.csv
        load(warehouse, alone, "run", second)
