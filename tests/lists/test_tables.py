"""Rules from DataFrames to rows, on Spark."""

import shlex
from pathlib import Path

import pandas as pd
import pytest
from pyspark.sql import functions as F

from hashrec_spark import cli
from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.evaluation.generated import shop
from hashrec_spark.layout import Layout
from hashrec_spark.lists import public, tables
from hashrec_spark.lists.settings import RecommendSettings
from tests.support import as_frame, code_blocks

SHOP = shop(users=100, items=200)


@pytest.fixture(scope="module")
def items(spark):
    rows = as_frame(spark, SHOP.items)
    return rows.withColumns({"the.brand": F.col("brand"), "score": F.struct("price")})


@pytest.fixture(scope="module")
def profiles(spark):
    return spark.createDataFrame(SHOP.profiles.to_pandas())


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"where": "instock"}, r"recommend.where = 'instock'.*in_stock"),
        ({"where": "price <"}, "recommend.where = 'price <'"),
        ({"where": "price"}, "must be a condition, and is of type double"),
        ({"where": "max(price) > 1"}, "recommend.where"),
        ({"boost": "title"}, "must be a number"),
        ({"promote": {"where": "novel"}}, "recommend.promote.where"),
        ({"match": {"land": "sold_in"}}, "`land`, which the profile table lacks"),
        ({"match": {"country": "lands"}}, "`lands`, which the item table lacks"),
        ({"max_per": {"kind": 1}}, "recommend.max_per names `kind`"),
        ({"group": "score"}, "of type struct"),
        ({"columns": ["name"]}, "recommend.columns names `name`"),
    ],
)
def test_a_rule_that_the_tables_cannot_answer_is_refused(items, profiles, rule, message):
    with pytest.raises(ConfigError, match=message):
        tables.check(RecommendSettings(**rule), items, profiles)


def test_a_rule_without_its_table_is_refused(items):
    with pytest.raises(ConfigError, match=r"recommend\.group needs a table of items"):
        tables.check(RecommendSettings(group="product"), None, None)
    with pytest.raises(ConfigError, match="give --profiles"):
        tables.check(RecommendSettings(match={"country": "sold_in"}), items, None)


@pytest.mark.parametrize(
    ("where", "message"),
    [("price < 0", "No row"), ("raise_error(title) IS NULL", "failed on a row")],
)
def test_a_condition_that_fails_on_the_rows_is_refused(items, where, message):
    with pytest.raises(DataError, match=message):
        tables.check(RecommendSettings(where=where), items, None)


def test_item_columns_keep_their_names_unless_ours_have_them(spark, items):
    settings = RecommendSettings(columns=["Title", "the.brand", "score"], group="the.brand")
    tables.check(settings, items, None)
    rows = spark.createDataFrame([(1, 5, 0.5), (1, 999, 0.25)], ["user", "item", "score"])
    found = public.with_columns(rows, Layout(), settings, items).sort("item").toPandas()
    assert list(found) == ["user", "item", "score", "title", "the.brand", "item_score"]
    assert found.title[0] == SHOP.items["title"][5].as_py()
    assert found.title.isna().tolist() == [False, True]


@pytest.mark.slow
def test_the_manuals_page_takes_a_shop_to_every_table(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events, items, profiles = (table.to_pandas() for table in SHOP)
    events.to_csv("events.csv", index=False)
    items.assign(sold_in=items.sold_in.map("|".join)).to_csv("items.csv", index=False)
    profiles.to_csv("users.csv", index=False)
    Path("shop.toml").write_text(code_blocks("docs/lists.md", "toml")[0])
    cli.main(shlex.split(code_blocks("docs/lists.md", "sh")[0])[1:])

    lists = pd.read_csv("recs.csv")
    assert list(lists)[4:] == ["origin", "reason", "because", "title"]
    assert lists.groupby("user").size().tolist() == [10] * len(profiles)
    lists = lists.merge(items, on=["item", "title"]).merge(profiles, on="user")
    assert len(lists) == 10 * len(profiles)
    assert all(row.country in row.sold_in for row in lists.itertuples())
    assert (lists.groupby("user").is_new.sum() >= 2).all()
    assert lists.groupby(["user", "category"]).size().max() == 3
    assert not lists.duplicated(["user", "product"]).any()
    assert lists.merge(events.query("event == 'buy'").merge(items), on=["user", "product"]).empty
    assert len(lists.merge(events, left_on=["user", "because"], right_on=["user", "item"]))

    eligible = set(items.query("in_stock and price < 50").item)
    assert set(lists.item) <= eligible
    for name, column in (
        ("similar_items", "similar_item"),
        ("bought_together", "other_item"),
        ("trending", "item"),
        ("users", "item"),
    ):
        rows = spark.read.format("delta").load(str(tmp_path / "warehouse/hashrec" / name))
        assert set() < set(rows.toPandas()[column].astype(int)) <= eligible
