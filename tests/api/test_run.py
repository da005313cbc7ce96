import subprocess
import sys
import uuid

import pandas as pd
import pytest
from chispa import assert_df_equality

from hashrec_spark.api import run as run_module
from hashrec_spark.config import load_config, parse_assignment
from hashrec_spark.errors import ConfigError
from hashrec_spark.warehouse.records import ModelRecord
from tests.api.conftest import QUICK


def test_the_command_gives_everyone_unseen_items_of_their_taste(first_night):
    found = pd.read_csv(first_night.folder / "recs.csv")
    assert list(found.columns) == ["user", "item", "rank", "score", "origin"]
    assert found.groupby("user")["rank"].agg(list).tolist() == [list(range(1, 11))] * 400
    assert found.merge(first_night.ratings, on=["user", "item"]).empty
    assert (found.user % 4 == found.item % 4).mean() > 0.75
    exported = first_night.spark.createDataFrame(found.astype({"user": str, "item": str}))
    stored = first_night.table("recommendations").read()
    assert_df_equality(
        *(f.select("user", "item") for f in (exported, stored)), ignore_row_order=True
    )


@pytest.mark.slow
@pytest.mark.usefixtures("lasting_catalog")
def test_separate_stages_in_a_catalog_equal_one_run_in_a_folder(first_night, site):
    site.spark.sql(f"CREATE SCHEMA stages LOCATION '{site.folder}/catalog'")
    site.location = "spark_catalog.stages"
    site.ratings = site.ratings[::-1]
    site("ingest", *site.files(), "--run-id", "monday")
    site("ingest", "--interactions", site.write("other.csv", site.ratings[:50]), "--name", "other")
    site("train", *QUICK, "--run-id", "monday")
    assert site.table("recommendations").find() is None
    site("recommend", "--run-id", "monday")
    site("export", "--export", site.folder / "recs.csv")
    assert site.current().equals(first_night.lists)
    assert (site.folder / "recs.csv").read_bytes() == (first_night.folder / "recs.csv").read_bytes()
    assert site.table("recommendations", "other").find() is None


def test_ids_come_back_as_given(site):
    users = [2**63 - 1 - n for n in range(20)]
    items = [
        "007",
        "7",
        "日本語",
        str(uuid.UUID(int=5)),
        'a,"b"',
        "x'; DROP TABLE t; --",
        "=1+1",
        "-abc",
    ]
    rows = [(u, item) for n, u in enumerate(users) for m, item in enumerate(items) if (n + m) % 3]
    pd.DataFrame(rows, columns=["user", "item"]).to_parquet(site.folder / "in.parquet")
    site(
        "run",
        "--interactions",
        site.folder / "in.parquet",
        "--export",
        site.folder / "out.parquet",
        *QUICK,
    )
    found = pd.read_parquet(site.folder / "out.parquet")
    assert set(zip(found.user, found.item, strict=True)) == {
        (u, i) for u in users for i in items
    } - set(rows)
    assert found.user.dtype == "int64"


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "bad.csv"), ("user,item\n", "no rows"), ("user,colour,size\n1,red,big\n", "item")],
)
def test_bad_input_is_a_short_message_and_publishes_nothing(site, text, message):
    if text:
        (site.folder / "bad.csv").write_text(text)
    said = site.fails(
        "run", "--interactions", site.folder / "bad.csv", "--export", site.folder / "o.csv"
    )
    assert message in said
    assert len(said) < 500
    assert not site.registry().records
    assert not (site.folder / "o.csv").exists()


def test_a_stage_out_of_order_says_what_to_run(site):
    assert "hashrec ingest" in site.fails("train")
    assert "hashrec train" in site.fails("recommend")
    assert "no models" in site.fails("models", "list")


def test_a_model_keeps_its_settings_and_lineage(first_night):
    registry = first_night.registry()
    (model,) = registry.all(ModelRecord)
    assert model.settings["relaxed_iterations"] == 3
    assert [step["phase"] for step in model.figures["steps"]] == ["relaxed"] * 3 + ["discrete"]
    assert {record.run_id for record in registry.records} == {model.run_id}
    assert model.ingest in {record.id for record in registry.records}


def test_a_cluster_needs_a_warehouse_given_on_purpose(spark, monkeypatch):
    monkeypatch.setattr(run_module, "shares_local_disk", lambda _: False)
    with pytest.raises(ConfigError, match="--warehouse"):
        run_module.Run(load_config(), spark)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.bitz=64", "model.bitz is not a setting. Did you mean bits?"),
        ("model.bits=4", "model.bits: input should be greater than or equal to 8, not 4"),
        ("recommend.k=ten", "recommend.k: input should be a valid integer"),
        ("export.path=recs.xlsx", "cannot tell the format of recs.xlsx"),
        ("name=../x", "name: string should match"),
        ("bits", "--set takes key=value"),
    ],
)
def test_a_bad_setting_is_named(setting, message):
    with pytest.raises(ConfigError, match=message.replace("?", r"\?")):
        load_config(None, [parse_assignment(setting)])


def test_set_reads_toml_but_leaves_text_as_it_is():
    config = load_config(
        None, map(parse_assignment, ["run_id=007", "warehouse=1.5", "recommend.rerank=false"])
    )
    assert (config.run_id, config.warehouse, config.recommend.rerank) == ("007", "1.5", False)


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--set", "model.bits=1"]])
def test_help_and_config_mistakes_load_neither_spark_nor_numba(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "hashrec_spark.cli", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == (arguments != ["--help"])
    assert "pydantic" in done.stderr
    assert "pyspark" not in done.stderr
    assert "numba" not in done.stderr
