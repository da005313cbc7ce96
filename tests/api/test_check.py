import pyarrow.parquet as pq
import pytest

from hashrec_spark.api.check import cluster, inputs, memory
from hashrec_spark.api.check.command import check
from hashrec_spark.config import DATAFRAME, Config
from hashrec_spark.errors import SetupError
from hashrec_spark.evaluation import generated

SHOP = generated.shop(users=60, items=40)


@pytest.fixture
def shop(site):
    for name, rows in zip(("events", "items", "profiles"), SHOP, strict=True):
        pq.write_table(rows, site.folder / f"{name}.parquet")
    site.given = "--interactions", site.folder / "events.parquet"
    site.given += "--items", site.folder / "items.parquet"
    return site


def states(report):
    lines = (line.split() for line in report.splitlines() if line[:1] in ("o", "n", "F"))
    return {subject: state for state, subject, *_ in lines}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_sound_setup_passes_and_nothing_is_left(shop, capsys):
    before = contents(shop.folder)
    export = "--export", shop.folder / "new" / "folder" / "recs.csv"
    shop("check", *shop.given, *export, "--set", "recommend.where=in_stock")
    report = capsys.readouterr().out
    assert set(states(report).values()) == {"ok"}
    assert {"Delta", "executors", "warehouse", "items", "recommend.where", "export"} < {
        *states(report)
    }
    assert "goal = buy" in report
    assert f"for {len(SHOP.events):,} rows of about " in report
    assert contents(shop.folder) == before


@pytest.mark.slow
def test_every_failure_is_reported_at_once(shop):
    (shop.folder / "warehouse").touch()
    (shop.folder / "photos.csv").mkdir()
    said = shop.fails(
        *("check", *shop.given, "--goal", "bought", "--trust", shop.folder / "absent.csv"),
        *("--profiles", shop.write("profiles.csv", {"age": [3], "town": ["Ulm"]})),
        *("--set", "recommend.where=stocked", "--set", "recommend.group=family"),
        *("--set", "recommend.match={country='sold_in'}", "--export", shop.folder / "photos.csv"),
    )
    failed = {subject for subject, state in states(said).items() if state == "FAILED"}
    assert failed == {
        *("warehouse", "interactions", "trust", "profiles", "export"),
        *("recommend.where", "recommend.group"),
    }
    assert states(said)["recommend.match"] == "note"
    assert "The events are: buy, cart, view" in said
    assert "give another --warehouse" in said


@pytest.mark.slow
def test_a_window_needs_dates(site):
    assert "input.window needs dates" in site.fails(
        "check", *site.files(), "--set=input.window=9 days"
    )


def test_a_warehouse_and_an_export_that_exist_stay_as_they_are(first_night):
    before = contents(first_night.folder)
    given = "--interactions", first_night.folder / "ratings.csv", "--append"
    first_night("check", *given, "--export", first_night.folder / "recs.csv")
    assert contents(first_night.folder) == before


@pytest.mark.slow
def test_an_executor_with_another_release_fails(spark, monkeypatch):
    monkeypatch.setattr(cluster.metadata, "version", lambda _: "99.0")  # on the driver alone
    with pytest.raises(SetupError, match=r"and the driver 99\.0"):
        cluster.executors(spark)


def test_memory_follows_the_rows_and_the_items_and_levels_off_with_the_users():
    def need(rows=10**8, users=10**7, items=10**5):
        return memory.estimate(Config(), rows, [users, items], True, 2 * 10**6)

    assert need(rows=10**9).storage > 5 * need().storage
    assert need(items=10**7).worker > 2 * need().worker
    assert need(users=10**8)[1:] == need()[1:]
    assert need(users=10**6).driver > need().driver


@pytest.mark.slow
def test_a_catalog_gains_no_schema_and_no_table(spark, lasting_catalog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(SHOP.events, "events.parquet")
    given = {
        "input": {"interactions": "events.parquet"},
        "export": {"path": "spark_catalog.checked.lists"},
    }
    report = check(Config(warehouse="spark_catalog.checked", **given), spark)
    assert set(states(report).values()) == {"ok"}
    assert not spark.catalog.databaseExists("checked")


@pytest.mark.slow
def test_a_long_input_is_neither_read_nor_counted_to_its_end(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "COUNTING_SECONDS", 0)
    item = "if(id < 500000, id, raise_error('read too far')) AS item"
    rows = spark.range(10**6, numPartitions=4).selectExpr("id % 9 AS user", item, "'view' AS event")
    config = Config(warehouse=str(tmp_path), input={"interactions": DATAFRAME, "goal": "buy"})
    report = check(config, spark, {"interactions": rows})
    assert f"In the {inputs.FIRST_ROWS:,} rows that were read: The goal 'buy' never" in report
    assert "was not counted" in report
