"""A table behaves alike through Spark and through the local library, and each reads the other."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from itertools import product
from unittest.mock import Mock

import pyarrow as pa
import pytest
from chispa import assert_df_equality
from deltalake import DeltaTable
from pyspark.ml.linalg import Vectors

from hashrec_spark.engine.rdd import RddEngine
from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.errors import StoreError
from hashrec_spark.io import local_table
from hashrec_spark.io.local_table import LocalTable, table_at
from hashrec_spark.io.table import Table, literal

KINDS = (Table, LocalTable)


def scanned(spark, source):
    with RddEngine(spark, EngineSettings()) as engine:
        batches = engine.scan([(source, iter)]).map(lambda batch: batch.to_pylist())
        return sorted(tuple(row.items()) for rows in batches for row in rows)


@pytest.mark.parametrize(("first", "second"), [KINDS, KINDS[::-1]])
def test_versions_written_either_way_are_read_both_ways(spark, tmp_path, first, second):
    tables = [kind(spark, str(tmp_path / "März (1)"), False) for kind in (first, second)]
    assert not any(table.exists() or table.find() or table.collect() for table in tables)
    extremes = spark.createDataFrame(
        [(-(2**63), "é"), (2**63 - 1, "b"), (None, "é")], "n long, s string"
    )
    tables[0].add_version("a", extremes)
    tables[1].add_version("b", spark.sql("SELECT X'00ff' code, 'c' s"))
    tables[1].add_version("empty", extremes.where("false"))
    for table in tables:
        assert_df_equality(table.read_version("a").drop("code"), extremes, ignore_row_order=True)
        assert table.read_versions(["b", "empty"]).collect() == [(None, "c", b"\x00\xff")]
        assert scanned(spark, table.source(["a"], {"n": "id"}, s="b")) == [(("id", 2**63 - 1),)]
    tables[1].drop_versions(["a"])
    assert tables[0].read().select("version").collect() == [("b",)]


@pytest.mark.parametrize(("first", "second"), list(product(KINDS, KINDS))[1:])
def test_a_sequence_number_is_used_once(spark, tmp_path, first, second):
    tables = [kind(spark, str(tmp_path / "t"), False) for kind in (first, second)]
    tables[0].append(pa.table({"who": ["first"]}), sequence=1)
    tables[1].append(pa.table({"who": ["second"]}), sequence=1)
    assert tables[1].collect() == [{"who": "first"}]
    tables[1].replace(spark.sql("SELECT array(1, 2) other"), sequence=3)
    tables[0].replace(spark.sql("SELECT 'late' who"), sequence=2)
    assert tables[0].collect() == [{"other": [1, 2]}]


@pytest.mark.slow
def test_a_sequence_number_is_used_once_in_a_catalog(spark, tmp_path):
    spark.sql(f"CREATE SCHEMA sequences LOCATION '{tmp_path}'")
    table = Table(spark, "`sequences`.`t`", in_catalog=True)
    for who in ("first", "second"):
        table.append(pa.table({"who": [who]}), sequence=1)
    assert table.collect() == [{"who": "first"}]
    for who, sequence in (("newer", 3), ("late", 2)):
        table.replace(spark.range(1).selectExpr(f"'{who}' who"), sequence)
    assert table.collect() == [{"who": "newer"}]


@pytest.mark.parametrize("kind", [pytest.param(Table, marks=pytest.mark.slow), LocalTable])
def test_rows_are_deleted_by_digest_and_the_log_names_no_id(spark, tmp_path, kind):
    table, digests = (kind(spark, str(tmp_path / name), False) for name in ("t", "digests"))
    texts = ("jo@example.com", "7", "7")
    digests.append(pa.table({"digest": [sha256(text.encode()).hexdigest() for text in texts]}))
    table.add_version("a", pa.table({"id": [texts[0], "7", "8"], "space": ["u", "i", "u"]}))
    table.add_version("b", pa.table({"n": [7, 9], "space": ["u", "u"]}))
    table.delete_digests(digests, ["id", "n"], "space = 'u'")
    assert scanned(spark, table.source(["a"], {"id": "id"}, space="u")) == [(("id", "8"),)]
    assert {row.id or row.n for row in table.read().collect()} == {"7", "8", 9}
    commits = (tmp_path / "t" / "_delta_log").glob("*.json")
    assert not [commit for commit in commits if texts[0] in commit.read_text()]


@pytest.mark.slow
def test_processes_that_race_for_each_number_leave_one_row_of_it(tmp_path):
    program = (
        "import sys, pyarrow as pa\n"
        "from hashrec_spark.io.local_table import LocalTable\n"
        "print(flush=True); input()\n"
        "for n in range(120):\n"
        "    table = LocalTable(None, f'{sys.argv[1]}/{min(n, 10)}', False)\n"
        "    table.append(pa.table({'n': [n]}), sequence=n + 1)\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    jobs = [subprocess.Popen([sys.executable, "-c", program, tmp_path], **pipes) for _ in range(3)]
    for job in jobs:
        job.stdout.readline()
    for job in jobs:
        job.stdin.write(b"\n")
    assert [job.communicate() and job.returncode for job in jobs] == [0] * 3
    tables = (LocalTable(None, f"{tmp_path}/{n}", False) for n in range(11))
    assert sorted(row["n"] for table in tables for row in table.collect()) == list(range(120))


def test_threads_that_race_to_make_a_table_lose_no_column(tmp_path):
    def add(place):
        LocalTable(None, f"{tmp_path}/{place // 3}", False).append(pa.table({f"c{place % 3}": [1]}))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add, range(60)))
    for number in range(20):
        log = DeltaTable(f"{tmp_path}/{number}")
        assert sorted(field.name for field in log.schema().fields) == ["c0", "c1", "c2"]
        assert len(log.file_uris()) == 3


def test_a_disk_without_hard_links_is_written_through_spark(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(local_table, "_linking_devices", set())
    monkeypatch.setattr(os, "link", Mock(side_effect=OSError("Operation not supported")))
    assert type(table_at(spark, f"{tmp_path}/new/t")) is Table
    assert type(table_at(spark, f"{tmp_path}/new/t", read_only=True)) is LocalTable
    assert not list(tmp_path.iterdir())


def test_a_link_to_an_odd_folder_is_written_through_spark(spark, tmp_path):
    (tmp_path / "100%20").mkdir()
    (tmp_path / "link").symlink_to("100%20")
    assert type(table_at(spark, f"{tmp_path}/link/t")) is Table


def test_spark_reads_past_a_checkpoint_of_the_library(spark, tmp_path):
    local = LocalTable(spark, str(tmp_path), False)
    for n in range(105):
        local.append(pa.table({"n": [n]}), sequence=n + 1)
    for commit in sorted((tmp_path / "_delta_log").glob("*.json"))[:90]:
        commit.unlink()
    table = Table(spark, str(tmp_path), False)
    table.append(pa.table({"n": [-1]}), sequence=105)
    assert sorted(row["n"] for row in table.collect()) == list(range(105))


def test_a_failed_write_changes_nothing(spark, tmp_path):
    table = LocalTable(spark, str(tmp_path), False)
    table.replace(spark.range(3))
    with pytest.raises(Exception, match="broken"):
        table.replace(spark.range(9).selectExpr("if(id = 8, raise_error('broken'), id) id"))
    with pytest.raises(StoreError, match="another type"):
        table.append(pa.table({"id": ["text"]}))
    assert sorted(row["id"] for row in table.collect()) == [0, 1, 2]


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE {t} SET TBLPROPERTIES (delta.enableDeletionVectors = true); "
        "DELETE FROM {t} WHERE id = 2",
        "ALTER TABLE {t} SET TBLPROPERTIES (delta.columnMapping.mode = 'name', "
        "delta.minReaderVersion = 2, delta.minWriterVersion = 5); "
        "ALTER TABLE {t} RENAME COLUMN id TO was; ALTER TABLE {t} RENAME COLUMN twice TO id; "
        "DELETE FROM {t} WHERE id = 4; UPDATE {t} SET id = was",
    ],
    ids=["deletion vectors", "column mapping"],
)
def test_a_table_whose_files_are_not_its_rows_goes_through_spark(spark, tmp_path, change):
    LocalTable(spark, str(tmp_path), False).replace(
        spark.range(3, numPartitions=1).selectExpr("id", "2 * id twice")
    )
    assert type(table_at(spark, str(tmp_path), read_only=True)) is LocalTable
    for statement in change.format(t=f"delta.`{tmp_path}`").split("; "):
        spark.sql(statement)
    assert sorted(row.id for row in table_at(spark, str(tmp_path)).read().collect()) == [0, 1]


@pytest.mark.slow
def test_odd_paths_partitions_clones_and_types_keep_their_rows(spark, tmp_path):
    rows = spark.createDataFrame([(1, "a/b", Vectors.dense(1.0))], ["id", "shop", "features"])
    writer = rows.drop("features").write.format("delta")
    writer.save(f"{tmp_path}/plain")
    writer.save(f"{tmp_path}/100%20")
    writer.partitionBy("shop").save(f"{tmp_path}/partitioned")
    rows.write.format("delta").save(f"{tmp_path}/vectors")
    spark.sql(f"CREATE TABLE delta.`{tmp_path}/clone` SHALLOW CLONE delta.`{tmp_path}/plain`")
    for name in ("100%20", "partitioned", "vectors", "clone"):
        found = table_at(spark, f"{tmp_path}/{name}").read(0)
        assert found.select("id", "shop").collect() == [(1, "a/b")]


def test_ids_of_any_type_are_published_as_they_are(spark, tmp_path):
    kinds = (
        "1Y",
        "1S",
        "1",
        "1.5F",
        "1.50BD",
        "true",
        "date'1024-01-31'",
        "timestamp'1024-01-31 12:00'",
    )
    for values in (kinds, ["timestamp_ntz'2024-01-31 12:00'"]):
        rows = spark.range(1).selectExpr(*(f"{value} `c.{n}`" for n, value in enumerate(values)))
        table_at(spark, path := f"{tmp_path}/{len(values)}").replace(rows)
        found = spark.read.format("delta").load(path)
        assert found.dtypes == rows.dtypes
        assert found.exceptAll(rows).isEmpty()


def test_only_our_own_ids_go_into_sql():
    with pytest.raises(StoreError, match="no id"):
        literal("x' OR '1' = '1")
