import gc
import math
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel

from hashrec_spark import DTMF, BatchRecommender, DTMFModel, LHTDModel
from hashrec_spark.errors import ConfigError, DataError, StoreError
from hashrec_spark.evaluation import generated
from tests import support

PAGE = Path(__file__).parents[2] / "docs" / "python-api.md"


def settings_of(spark):
    return dict(spark.sql("SET").collect())


def session_state(spark):
    return settings_of(spark), set(spark.sparkContext._jsc.getPersistentRDDs())


def as_dict(lists):
    return {row[0]: [tuple(entry) for entry in row.recommendations] for row in lists.collect()}


@pytest.fixture(scope="module")
def page(spark, tmp_path_factory):
    """The variables that the examples of the docs page leave."""
    folder, names = tmp_path_factory.mktemp("page"), {"spark": spark}
    code = "\n".join(re.findall(r"(?s)```python\n(.*?)```", PAGE.read_text()))
    spark.sql("SELECT 1")  # Delta makes two settings of its own at a session's first query
    before = session_state(spark)
    exec(code.replace('"movies-model"', repr(str(folder / "model"))), names)
    found = SimpleNamespace(**names, folder=folder, before=before, after=session_state(spark))
    found.rows = found.training.toPandas()
    found.by_user = as_dict(found.lists)
    return found


def test_the_session_is_left_as_found(page):
    assert page.after[0] == page.before[0]
    assert page.after[1] <= page.before[1]


def test_lists_have_the_shape_of_mllib_and_the_planted_tastes(page):
    shape = "struct<userId:bigint,recommendations:array<struct<movieId:bigint,rating:float>>>"
    assert page.lists.schema.simpleString() == shape
    assert set(page.by_user) == set(page.rows.userId)
    pairs = [(user, item) for user, best in page.by_user.items() for item, _ in best]
    assert len(pairs) == 10 * len(page.by_user)
    assert not set(pairs) & set(zip(page.rows.userId, page.rows.movieId, strict=True))
    assert np.mean([user % 4 == item % 4 for user, item in pairs]) > 0.5


def test_lists_are_those_of_the_code_behind_the_commands(page):
    rows = support.table(user=page.rows.userId, item=page.rows.movieId, value=page.rows.rating)
    data, fitted, settings = support.fit(rows, factors=16, relaxed_iterations=3, ridge_per_like=0.1)
    expected = support.lists(data, fitted.parameters, settings).groupby("user").item.agg(list)
    found = {str(user): [str(item) for item, _ in best] for user, best in page.by_user.items()}
    assert found == expected.to_dict()


def test_a_subset_has_the_same_lists_and_passes_over_strangers(spark, page):
    users = spark.createDataFrame([("1",), ("1",), ("2",), ("nobody",), (None,)], "userId string")
    found = as_dict(page.model.recommendForUserSubset(users, 10))
    assert found == {user: page.by_user[user] for user in (1, 2)}


def test_users_are_listed_for_items(spark, page):
    items = spark.createDataFrame([(5,)], "movieId int")
    everyone = page.model.recommendForAllItems(4)
    assert everyone.dtypes[1][1] == "array<struct<userId:bigint,rating:float>>"
    assert as_dict(page.model.recommendForItemSubset(items, 4)) == {5: as_dict(everyone)[5]}


def test_a_loaded_model_gives_the_same_lists(page):
    assert as_dict(page.loaded.recommendForAllUsers(10)) == page.by_user
    assert page.loaded.getColdStartStrategy() == "drop"
    with pytest.raises(StoreError, match="DTMFModel, not a LHTDModel"):
        LHTDModel.load(str(page.folder / "model"))


def test_with_implicit_prefs_transform_is_the_product_of_the_factors(spark, page, caplog):
    model = page.dtmf.fit(page.training, {page.dtmf.implicitPrefs: True, page.dtmf.alpha: 40})
    assert "'rating' is read as ratings" in caplog.text
    assert "alpha=40 sets confidence=20" in caplog.text
    rows = [(1, 2, "a"), (1, 2, "b"), (1, 10**9, "c"), (None, 2, "d")]
    pairs = spark.createDataFrame(rows, "userId long, movieId long, note string")
    user = model.userFactors.where("id = 1").first().features
    item = model.itemFactors.where("id = 2").first().features
    product = pytest.approx(np.dot(user, item), abs=1e-5)
    assert [tuple(row) for row in model.transform(pairs).collect()] == [
        (1, 2, "a", product),
        (1, 2, "b", product),
    ]
    kept = model.transform(pairs, {page.dtmf.coldStartStrategy: "nan"}).collect()
    assert [math.isnan(row.prediction) for row in kept] == [False, False, True, True]


def test_codes_are_as_long_as_the_bits(page):
    codes = page.model.itemCodes.collect()
    assert {row.id for row in codes} == set(page.rows.movieId)
    assert {8 * len(row.code) for row in codes} == {page.model.settings.bits}


def test_an_als_script_predicts_ratings_better_than_their_mean_does(page):
    assert page.rmse < page.test.toPandas().rating.std()
    pair = page.test.limit(1).localCheckpoint()
    assert page.loaded.transform(pair).collect() == page.model.transform(pair).collect()


def entries(lists):
    return lists.selectExpr("user", "inline(recommendations)").toPandas()


def test_the_rules_hold_and_the_reasons_are_the_users_own(page):
    tables = generated.shop()
    events, items = tables.events.to_pandas(), tables.items.to_pandas()
    rows = entries(page.offers).merge(items).merge(tables.profiles.to_pandas())
    assert rows.groupby("user").size().tolist() == [5] * len(tables.profiles)
    assert rows.in_stock.all()
    assert all(row.country in row.sold_in for row in rows.itertuples())
    assert rows.groupby(["user", "category"]).size().max() == 3
    assert rows.merge(events[events.event == "buy"]).empty
    assert not rows.merge(events[events.event == "cart"]).empty
    assert rows.reason.notna().all()
    behind = rows.dropna(subset="because")
    assert set(zip(behind.user, behind.because, strict=True)) <= set(
        zip(events.user, events.item, strict=True)
    )
    assert page.shop.summary["goal"] == ["buy"]


@pytest.mark.slow
def test_tables_and_filters_change_without_training_and_are_saved(page):
    tables = generated.shop()
    events, items = tables.events.to_pandas(), tables.items.to_pandas()
    rows = entries(page.cheap).merge(items)
    assert rows.price.max() < 20
    assert set(rows.brand) == set(items.brand) - {"Alder"} != set(items.brand)
    assert rows.merge(events[events.event == "cart"]).empty
    page.sale.save(path := str(page.folder / "sale"))
    DTMFModel.load(path).write().overwrite().save(path)
    loaded = DTMFModel.load(path)
    assert as_dict(loaded.recommendForAllUsers(5)) == as_dict(page.cheap)
    together = as_dict(loaded.boughtTogether(1))
    assert together == as_dict(page.sale.boughtTogether(1))
    pairs = [
        best[0][0] == item ^ 8 for item, best in together.items() if item ^ 8 in set(rows.item)
    ]
    assert np.mean(pairs) > 0.8


def test_trending_has_a_list_for_each_segment(page):
    found = page.shop.copy().setTrendingBy(["category"]).trending(2).collect()
    assert {row.value for row in found} == {None, *generated.shop().items["category"].to_pylist()}


def test_a_rule_that_cannot_be_answered_fails_before_training(page):
    with pytest.raises(ConfigError, match="setItems"):
        page.dtmf.copy().setWhere("in_stock").fit(page.training)
    with pytest.raises(ConfigError, match="colour"):
        page.shop.copy().setGroup("colour").recommendForAllUsers(1)


def test_every_tensor_query_gets_a_list(page):
    found = {(row.user, row.item): len(row.recommendations) for row in page.suggested.collect()}
    assert found == {(1, 7): 5, (2, 999_999): 5}
    assert 0 < page.tagger.transform(page.tags.limit(1)).first().prediction < 1
    with pytest.raises(ConfigError, match="tensor"):
        page.tagger.recommendForAllItems(3)


def test_a_missing_column_is_named(page):
    with pytest.raises(DataError, match=r"no column 'user'\. Its columns are: userId"):
        DTMF().fit(page.training)
    with pytest.raises(DataError, match="Set ratingCol"):
        page.dtmf.fit(page.training.drop("rating"))


def test_text_ids_and_trust_in_lists_that_outlive_their_model(spark, page):
    rows = page.training.selectExpr("userId AS `the user`", "concat('m.', movieId) AS `a.b`")
    links = spark.createDataFrame([("new", "1"), ("1", "2")], "truster string, trustee string")
    estimator = DTMF(userCol="the user", itemCol="a.b", ratingCol="", trust=links)
    estimator.setParams(relaxedIterations=1, iterations=0)
    lists = estimator.fit(rows).recommendForAllUsers(1).select("*")
    gc.collect()
    liked_by_trustee = {f"m.{item}" for item in page.rows.movieId[page.rows.userId == 1]}
    assert as_dict(lists)["new"][0][0] in liked_by_trustee


def test_cross_validation_of_a_pipeline_in_threads(spark, page):
    rater = page.dtmf.copy().setParams(objective="paper", maxIter=1, iterations=0)
    validator = CrossValidator(
        estimator=Pipeline(stages=[rater]),
        estimatorParamMaps=[{rater.rank: 8}, {rater.rank: 16}],
        evaluator=RegressionEvaluator(labelCol="rating"),
        numFolds=2,
        parallelism=2,
        seed=0,
    )
    before = settings_of(spark)
    validator.fit(page.training).save(path := str(page.folder / "validated"))
    assert settings_of(spark) == before
    loaded = CrossValidatorModel.load(path)
    assert loaded.avgMetrics[0] != loaded.avgMetrics[1]
    best = loaded.bestModel.stages[0]
    assert best.settings.bits == (8, 16)[np.argmin(loaded.avgMetrics)]
    assert loaded.getEstimator().getStages()[0].getObjective() == "paper"
    best.release()
    assert not best._fitted.model.data.engine.held


@pytest.mark.slow
def test_a_published_model_is_updated_like_any_other(spark, page):
    warehouse = str(page.folder / "warehouse")
    published = page.model.publish(warehouse).toPandas().sort_values("rank")
    expected = {user: [item for item, _ in best] for user, best in page.by_user.items()}
    assert published.groupby("user").item.agg(list).to_dict() == expected
    new = spark.createDataFrame(
        [(900, 4, 5.0), (900, 8, 5.0)], "user long, item long, rating double"
    )
    updated = BatchRecommender(warehouse).update(new, append=True)
    assert updated.where("user = 900 AND origin = 'model'").count() == 10

    tags = page.tagger.publish(warehouse, "tags", k=2)
    assert tags.columns[:3] == ["user", "item", "tag"]
    again = LHTDModel.fromWarehouse(warehouse, "tags").recommendForUserSubset(page.posts, 5)
    assert sorted(again.collect()) == sorted(page.suggested.collect())
