import json

import pandas as pd
import pytest

from hashrec_spark.api import BatchRecommender
from hashrec_spark.errors import ConfigError, DataError, StoreError
from hashrec_spark.evaluation import generated
from hashrec_spark.serving import Recommender
from tests.api.conftest import Site
from tests.support import as_frame, code_blocks


@pytest.mark.slow
def test_the_page_runs_and_does_what_it_says(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second, third = code_blocks("docs/pipeline-api.md", "python")
    exec(first + second, page := {"spark": spark})
    lists, updated, shop = page["lists"].toPandas(), page["updated"].toPandas(), page["shop"]
    items = page["items"].toPandas().set_index("item")
    assert list(lists.columns) == ["user", "item", "rank", "score", "origin", "title"]
    assert lists.title.tolist() == items.title[lists.item].tolist()
    assert items.in_stock[updated.item].all()
    assert (updated.user == 900).sum() == 5
    denied = set(page["recalls"].toPandas().item)
    assert not denied & {*updated.item, *page["neighbours"].toPandas().similar_item}

    exec(third, page)
    assert page["erased"][:2] == (["3"], ["4321"])
    assert [model["state"] for model in shop.models()] == ["current", "earlier"]
    assert set(shop.lists().toPandas().user) == set(lists.user) - {3}
    with pytest.raises(StoreError, match="No lists of mode users"):
        shop.lists("users")


@pytest.mark.slow
def test_the_other_verbs_take_dataframes_too(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made_up = generated.shop(users=200, items=80)
    events, items = as_frame(spark, made_up.events), as_frame(spark, made_up.items)
    shop = BatchRecommender(tmp_path / "warehouse", spark=spark, model={"relaxed_iterations": 3})
    study = shop.evaluate(events, evaluate={"baselines": ["popularity"], "report": ""})
    assert {"hashrec", "popularity"} <= {row.method for row in study.results.collect()}

    assert shop.ingest(events, items=items).counts["item"] == 80
    trained, verdict = shop.train(), shop.gate()
    assert (verdict.model, verdict.score > verdict.popularity) == (trained, True)
    deny = items.select("item").where("item % 2 = 0")
    further = {"similar_items": "similar_item", "bought_together": "other_item", "trending": "item"}
    shop.recommend(deny=deny, publish=list(further), columns=["title", "sold_in"])
    for mode, column in further.items():
        table = spark.read.format("delta").load(f"{tmp_path}/warehouse/hashrec/{mode}").toPandas()
        assert set(table[column] % 2) == {1}
    shop.export("recs.csv")
    assert pd.read_csv("recs.csv").sold_in.map(json.loads).map(len).min() > 0

    for _ in range(2):  # the second replaces the first
        shop.export("model", content="model")
    assert {item % 2 for item, _ in Recommender.load("model").recommend([1, 3], k=5)} == {1}
    (tmp_path / "model" / "notes.json").touch()
    with pytest.raises(ConfigError, match="not an earlier export"):
        shop.export("model", content="model")
    assert shop.lists().where("user = 3 AND rank = 1").first().title in shop.show(3)
    shop.report("health.html")
    assert trained in (tmp_path / "health.html").read_text()


@pytest.mark.slow
def test_further_lists_follow_new_stock_the_pointer_and_forget(spark, tmp_path):
    site = Site(spark, tmp_path)
    stock = pd.DataFrame({"item": range(240), "in_stock": True})
    profiles = pd.DataFrame({"user": range(400), "country": "fr"})
    rules = "recommend.where=in_stock", 'recommend.publish=["users"]', "recommend.explain=true"
    site(
        *("run", *site.inputs(), "--k", 3, *(f"--set={rule}" for rule in rules)),
        *("--items", site.write("items.csv", stock), "--profiles", site.write("who.csv", profiles)),
    )
    assert {"reason", "because"} < set(site.current().columns)
    first, user = site.registry().current_model.id, site.rows("users").user[0]

    site("recommend", "--items", site.write("new.csv", stock.assign(in_stock=stock.item % 2 == 0)))
    assert site.registry().current_model.id == first
    site("update", "--set", "recommend.publish=")
    assert set(site.current().item.astype(int) % 2) == {0}
    assert site.rows("users").empty

    assert "profiles" in site.holding(user)
    site("forget", "--user", user)
    site("models", "rollback")
    assert not site.holding(user)
    site("export", "--set", "recommend.mode=users", "--export", tmp_path / "users.csv")
    audiences = pd.read_csv(tmp_path / "users.csv")
    assert len(audiences) == len(site.rows("users")) > 300
    assert set(audiences.item % 2) == {0}


def test_a_bad_rule_or_stock_table_fails_before_any_work(site, second_night):
    stock = site.write("stock.csv", {"item": [1, 2], "price": [3, 4]})
    before = site.registry().records
    for command in (["run", "--interactions", "never read.csv"], ["update"], ["recommend"]):
        said = site.fails(*command, "--items", stock, "--set", "recommend.where=in_stock")
        assert "recommend.where" in said
    assert site.registry().records == before


def test_keywords_are_checked_like_flags(spark, first_night):
    shop = BatchRecommender(first_night.location, spark=spark)
    for call, message in (
        (lambda: shop.train(k=3), "--k has no effect"),
        (lambda: shop.recommend(denny="x"), "denny is not a setting"),
        (lambda: shop.recommend(deny=pd.DataFrame()), "must be a Spark DataFrame"),
        (lambda: shop.recommend(where=spark.range(1)), "cannot be a DataFrame"),
    ):
        with pytest.raises(ConfigError, match=message):
            call()
    with pytest.raises(DataError, match="Nobody was forgotten"):
        shop.forget([])
