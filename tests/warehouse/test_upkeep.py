import shutil
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from hashrec_spark.cli import main
from hashrec_spark.io import local_table
from hashrec_spark.io.local_table import LocalTable
from hashrec_spark.warehouse import upkeep
from hashrec_spark.warehouse.records import Forgetting, Upkeep
from hashrec_spark.warehouse.registry import Registry
from hashrec_spark.warehouse.transaction import Transaction
from hashrec_spark.warehouse.versions import new_id, oldest_live_id
from hashrec_spark.warehouse.warehouse import Warehouse
from tests.support import planted

LEAVER = "zz-leaver"  # the greatest id, so that any statistics would hold it


def test_upkeep_comes_weekly_and_a_week_after_each_forget(spark, tmp_path, monkeypatch):
    registry, start = Registry(Warehouse(spark, str(tmp_path), "shop")), datetime.now(UTC)
    clock, freed = mock.Mock(), []
    monkeypatch.setattr(upkeep, "datetime", clock)
    monkeypatch.setattr(upkeep, "_free", lambda _: freed.append(day) or True)
    for day in range(40):
        clock.now.return_value = now = start + timedelta(days=day)
        if day == 0:
            registry.add(upkeep.schedule(registry, "run"))
        if day in (10, 11):
            registry.add(Forgetting(run_id="run", created=now - timedelta(hours=3)))
        commits = len(registry.stored)
        upkeep.tend(Transaction(registry, "run"))
        assert len(registry.stored) == commits or day in (10, 11, *freed)
    assert freed == [7, 14, 17, 18, 25, 32, 39]
    assert len(registry.all(Upkeep)) == 1


def test_a_table_that_cannot_be_vacuumed_fails_no_command(spark, tmp_path, monkeypatch, caplog):
    registry = Registry(Warehouse(spark, str(tmp_path), "shop"))
    registry.add(upkeep.schedule(registry, "run").model_copy(update={"due": (datetime.now(UTC),)}))
    monkeypatch.setattr(upkeep, "vacuum", mock.Mock(side_effect=PermissionError("not the owner")))
    upkeep.tend(Transaction(registry, "run"))
    assert "upkeep of versions failed, and is tried again in a day: not the owner" in caplog.text
    assert registry.latest(Upkeep).due[0] < datetime.now(UTC) + timedelta(days=1)


def holding(folder, text):
    """The files in which the text occurs, as they are or once decoded."""

    def holds(file):
        found = text.encode() in file.read_bytes()
        return found or (
            file.suffix == ".parquet" and text in str(pq.ParquetFile(file).read().to_pydict())
        )

    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {str(file.relative_to(folder)) for file in files if holds(file)}


@pytest.mark.slow
@pytest.mark.parametrize("way", ["library", "connector"])
def test_a_forgotten_id_leaves_every_file(spark, tmp_path, monkeypatch, way):
    def named(rows, *columns):
        rows = rows.to_pandas()
        for column in columns:
            rows[column] = [LEAVER if own == 7 else f"u{own}" for own in map(int, rows[column])]
        return rows

    def command(*arguments):
        connector = mock.patch.object(local_table, "on_local_disk", return_value=False)
        with connector if way == "connector" else nullcontext():
            main([*arguments, f"--warehouse={tmp_path}/warehouse"])

    rows, links = planted()
    rows, events = named(rows, "user").rename(columns={"value": "rating"}), f"{tmp_path}/events"
    write_deltalake(events, rows)
    named(links, "truster", "trustee").to_csv(tmp_path / "trust.csv", index=False)
    (tmp_path / "profiles.csv").write_text(f"user,age\n{LEAVER},30\nu1,40\n")
    inputs = f"--trust={tmp_path}/trust.csv", f"--profiles={tmp_path}/profiles.csv"
    quick = "--set=model.relaxed_iterations=2", '--set=recommend.publish=["users"]'
    command("run", f"--interactions={events}", *inputs, *quick, "--set=gate.enabled=false")
    own = rows[rows.user == LEAVER].head(2).assign(item=rows.item.max(), rating=[5, float("nan")])
    write_deltalake(events, own.reset_index(drop=True), mode="append")
    command("update", f"--interactions={events}")
    command("forget", "--user", LEAVER)

    # What a run leaves that the forget overtook, and that was then killed.
    folder = tmp_path / "warehouse" / "hashrec"
    stray = pa.table({"user": [LEAVER], "value": [1.0]})
    LocalTable(spark, str(folder / "interactions"), False).add_version(new_id(), stray)
    blocks = pa.table({"blob": [LEAVER.encode()]})  # and one on Spark Connect, a week ago
    LocalTable(spark, str(folder / "blocks"), False).add_version(oldest_live_id(), blocks)
    tables = {Path(file).parts[0] for file in holding(folder, LEAVER)}
    assert tables >= {"interactions", "trust", "profiles", "rejects", "entities", "lists", "users"}
    assert any("_change_data" in file for file in holding(folder / "recommendations", LEAVER))

    for table in folder.iterdir():  # the logs keep their 30 days
        retention = {"delta.deletedFileRetentionDuration": "interval 0 seconds"}
        DeltaTable(table).alter.set_table_properties(retention)
    monkeypatch.setattr(upkeep, "RETENTION", timedelta(0))
    command("update", f"--interactions={events}")
    assert holding(folder, LEAVER) == set()
    shutil.rmtree(events)
    command("recommend")
