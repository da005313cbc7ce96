"""Rules from DataFrames to rows, on Spark."""

import pytest
from pyspark.sql import functions as F

from hashrec_spark.engine.choice import engine_for
from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.evaluation.generated import shop
from hashrec_spark.families.base import train
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.trainer import DTMFTrainer
from hashrec_spark.layout import Layout
from hashrec_spark.lists import modes, public, tables
from hashrec_spark.lists.settings import RecommendSettings

SHOP = shop(users=60, items=200)


@pytest.fixture(scope="module")
def items(spark):
    rows = spark.createDataFrame(SHOP.items.to_pandas())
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


def test_every_rule_at_once(spark, items, profiles):
    settings = RecommendSettings(
        where="in_stock AND price < 50",
        match={"Country": "sold_in"},
        max_per={"category": 3, "the.brand": 4},
        boost="1 + margin",
        promote={"where": "is_new", "slots": 1},
        group="product",
        explain=True,
        columns=["title", "category", "the.brand", "product", "is_new", "score"],
    )
    events = SHOP.events.to_pandas()[["user", "item"]].assign(value=1.0)
    layout, trained = Layout(id_types=("bigint", "bigint")), DTMFSettings(bits=32, iterations=1)
    with engine_for(spark, EngineSettings()) as engine:
        data = prepare(
            engine, layout, spark.createDataFrame(events), items=items, profiles=profiles
        )
        model = train(DTMFTrainer(data, trained)).parameters
        rows = modes.lister(data, model, trained, settings, items, profiles).rows(data).frame()
        found = public.with_columns(public.named(rows, layout), layout, settings, items).toPandas()
    assert list(found)[4:] == ["origin", "reason", "because", *settings.columns[:-1], "item_score"]
    assert found.groupby("user").size().tolist() == [10] * 60
    assert found.groupby("user").is_new.any().all()
    for column, most in {**settings.max_per, "product": 1}.items():
        assert found.groupby(["user", column]).size().max() == most
    known, countries = SHOP.items.to_pylist(), SHOP.profiles["country"].to_pylist()
    owned = {(user, known[item]["product"]) for user, item, _ in events.itertuples(index=False)}
    for row in found.itertuples():
        item = known[row.item]
        assert (item["in_stock"], item["price"] < 50, item["title"]) == (True, True, row.title)
        assert countries[row.user] in item["sold_in"]
        assert (row.user, item["product"]) not in owned
