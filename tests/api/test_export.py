import csv
import json
from contextlib import nullcontext

import faiss
import numpy as np
import pandas as pd
import pytest
from chispa import assert_df_equality
from pyspark.sql import DataFrameWriter

from hashrec_spark.errors import ConfigError
from hashrec_spark.io import export
from hashrec_spark.io.export import Destination
from hashrec_spark.lists.settings import ExportSettings
from tests.api.conftest import in_order
from tests.support import code_blocks

FORMULAS = ["=1+1", "+cmd|x", "-SUM(A1)", "@A!B"]
HARMLESS = [
    "-abc",
    "@name",
    "+44 20",
    "007",
    " padded ",
    'a,"b"',
    "two\nlines",
    "é日本",
    "a\\b",
    "#1",
]


@pytest.fixture(scope="module")
def rows(spark):
    return spark.createDataFrame(
        list(enumerate(FORMULAS + HARMLESS)), "rank int, item string"
    ).coalesce(2)


def write(rows, path, protected=(), **settings):
    target = Destination(rows.sparkSession, ExportSettings(path=str(path), **settings), protected)
    try:
        target.probe()
        target.stage(rows, ["rank"])
        target.place()
    finally:
        target.discard()


def test_csv_keeps_formulas_as_text_and_every_other_id_exact(rows, tmp_path):
    write(rows, tmp_path / "new" / "out.csv")
    with (tmp_path / "new" / "out.csv").open(newline="", encoding="utf-8") as file:
        found = [row["item"] for row in csv.DictReader(file)]
    assert found == [f"'{text}" for text in FORMULAS] + HARMLESS
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["out.csv"]


@pytest.mark.parametrize(
    ("kind", "single"),
    [("json", True), ("json", False), ("parquet", True), ("parquet", False), ("delta", True)],
)
def test_other_formats_are_exact_and_replace_an_earlier_export(rows, tmp_path, kind, single):
    path = tmp_path / f"out.{kind}"
    write(rows.limit(1), path, single_file=single)
    write(rows, path, single_file=single)
    assert path.is_file() == (single and kind != "delta")
    found = (
        rows.sparkSession.read.format(kind).load(str(path)).selectExpr("int(rank) AS rank", "item")
    )
    assert_df_equality(found, rows, ignore_row_order=True, ignore_metadata=True)


@pytest.mark.parametrize("single", [True, False])
def test_an_export_reaches_another_file_system(rows, tmp_path, single):
    spark, mount = rows.sparkSession, f"fs.viewfs.mounttable.m{single:d}.link./data"
    spark.conf.set(mount, tmp_path.as_uri())
    for part in (rows.limit(1), rows):
        write(part, f"viewfs://m{single:d}/data/out.csv", single_file=single)
    spark.conf.unset(mount)
    assert (
        spark.read.csv(str(tmp_path / "out.csv"), header=True, multiLine=True, escape='"').count()
        == 14
    )


def test_a_column_may_have_a_dot_in_its_name(rows, tmp_path):
    write(rows.toDF("rank", "item.id"), tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["item.id"].tolist() == FORMULAS + HARMLESS


def test_a_failed_export_leaves_the_earlier_one(rows, tmp_path):
    (tmp_path / "out.csv").write_text("yesterday")
    with pytest.raises(Exception, match="broken"):
        write(
            rows.selectExpr("rank", "if(rank = 9, raise_error('broken'), item) AS item"),
            tmp_path / "out.csv",
        )
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("out.csv", "yesterday")
    ]


def test_an_export_replaces_nothing_else(rows, tmp_path):
    (tmp_path / "photos.csv").mkdir()
    (tmp_path / "photos.csv" / "cat.jpg").write_text("cat")
    rows.write.parquet(str(tmp_path / "theirs.parquet"))
    rows.write.format("delta").save(str(tmp_path / "theirs.delta"))
    write(rows, tmp_path / "shared.parquet", single_file=False)
    (tmp_path / "shared.parquet" / "notes.txt").write_text("mine")
    before = set(tmp_path.rglob("*"))
    for name in ("photos.csv", "theirs.parquet", "theirs.delta", "shared.parquet"):
        for settings in ({}, {"single_file": False}, {"format": "delta"}):
            with pytest.raises(ConfigError, match="not an earlier export"):
                write(rows, tmp_path / name, **settings)
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("in.csv", "./in.csv"),
        ("days/out.csv", "days"),
        ("d/out.csv", "d/*.csv"),
        ("C.S.T", "`s`.t"),
    ],
)
def test_an_export_never_lands_on_an_input(rows, path, source):
    with pytest.raises(ConfigError, match="reads or keeps"):
        write(rows, path, [source])


@pytest.mark.parametrize(
    ("path", "settings", "lasts"),
    [
        ("/mnt/out/recs.csv", {}, False),
        ("file:/tmp/recs.csv", {}, False),
        ("/Volumes/../tmp/recs.csv", {}, False),
        ("/FileStore/model", {"content": "model"}, False),
        ("/dbfs/recs.csv", {"single_file": False}, False),
        ("/dbfs/recs.csv", {}, True),
        ("/Workspace/Shared/recs.csv", {}, True),
        ("/Volumes/main/recs/exports/recs.csv", {"single_file": False}, True),
    ],
)
def test_on_databricks_a_file_must_outlast_the_cluster(spark, monkeypatch, path, settings, lasts):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    with nullcontext() if lasts else pytest.raises(ConfigError, match="lost with the cluster"):
        Destination(spark, ExportSettings(path=path, **settings), ())


def test_on_databricks_a_uri_that_hadoop_cannot_reach_points_to_a_volume(spark, monkeypatch):
    """A mount table with no mounts stands in for a location without credentials."""
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    with pytest.raises(ConfigError, match="export under /Volumes"):
        Destination(spark, ExportSettings(path="viewfs://unmounted/recs.csv"), ()).probe()


def test_a_folder_that_spark_writes_to_another_disk_is_refused(rows, tmp_path, monkeypatch):
    """This process finds the path under `client`, as a client of a remote server would."""
    save = DataFrameWriter.save
    monkeypatch.setattr(
        DataFrameWriter, "save", lambda own, path: save(own, path.replace("/client/", "/server/"))
    )
    monkeypatch.setattr(export, "shares_local_disk", lambda _: False)
    settings = ExportSettings(path=f"{tmp_path}/client/out.parquet", single_file=False)
    with pytest.raises(ConfigError, match="see different disks"):
        Destination(rows.sparkSession, settings, ()).probe()
    assert not (tmp_path / "client").exists()


@pytest.mark.parametrize("name", ["out.csv", "out.delta"])
def test_a_place_that_cannot_be_written_fails_before_any_work(site, name):
    (site.folder / "file").touch()
    said = site.fails("run", *site.inputs(), "--export", site.folder / "file" / name)
    assert "Cannot export to" in said
    assert not site.table("interactions").exists()


def test_the_command_protects_what_an_earlier_stage_read(first_night):
    assert "reads or keeps" in first_night.fails(
        "export", "--export", first_night.folder / "ratings.csv"
    )


def test_arrays_have_the_shape_of_mllib(first_night, tmp_path):
    first_night("export", "--export", tmp_path / "out.jsonl", "--set", "export.shape=arrays")
    found = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert len(found) == 400
    assert set(found[0]["recommendations"][0]) == {"item", "rating"}
    assert [
        e["item"] for row in found for e in row["recommendations"]
    ] == first_night.lists.item.tolist()


def test_exported_codes_give_our_distances_in_faiss_and_in_sql(second_night, tmp_path):
    site = second_night
    site("recommend", "--set", "recommend.rerank=false", "--set", "recommend.exclude_seen=false")
    site("export", "--export", tmp_path / "codes.parquet", "--set", "export.content=codes")
    codes = pd.read_parquet(tmp_path / "codes.parquet")
    users, items = (
        np.array([list(code) for code in codes[codes.entity == kind].code], np.uint8)
        for kind in ("user", "item")
    )
    index = faiss.IndexBinaryFlat(128)
    index.add(items)
    lists = in_order(site.current())
    ours = (128 * (1 - lists.score)).round().astype(int)
    coded = lists.origin == "model"  # a user who likes nothing gets a fallback
    assert coded.mean() > 0.99
    np.testing.assert_array_equal(index.search(users, 10)[0].ravel()[coded], ours[coded])

    site.spark.read.parquet(str(tmp_path / "codes.parquet")).createOrReplaceTempView("codes")
    (query,) = code_blocks("docs/exports.md", "sql")
    found = site.spark.sql(query).toPandas().merge(lists.assign(ours=ours), on=["user", "item"])
    assert len(found) == 10
    assert found.distance.tolist() == found.ours.tolist()
