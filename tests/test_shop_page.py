"""docs/shop.md, run from top to bottom, and what its warehouse gives an estimator."""

import contextlib
import io
import re
from types import SimpleNamespace

import pandas as pd
import pytest

from hashrec_spark import BatchRecommender, DTMFModel, LHTDModel
from hashrec_spark.errors import DataError, StoreError
from hashrec_spark.warehouse.warehouse import Warehouse
from tests.test_manual import follow


@pytest.fixture(scope="module")
def page(spark, tmp_path_factory):
    folder, printed = tmp_path_factory.mktemp("shop"), io.StringIO()
    with contextlib.chdir(folder), contextlib.redirect_stdout(printed):
        names = follow("docs/shop.md")
    location = str(folder / "warehouse")
    tables = Warehouse(spark, location, "shop")
    found = SimpleNamespace(**names, folder=folder, location=location, printed=printed.getvalue())
    found.table = lambda name: tables.table(name).read().toPandas()
    found.first, found.second = pd.read_csv(folder / "recs.csv"), found.table("recommendations")
    found.items = found.sold_out.drop(columns="title")
    return found


def as_lists(rows):
    return rows.sort_values("rank").groupby("user").item.agg(list).to_dict()


def test_every_rule_holds_in_the_customers_lists(page):
    events = page.shop.events.to_pandas()
    rows = page.second.merge(page.items).merge(page.shop.profiles.to_pandas())
    by_user = rows.groupby("user")
    assert by_user.size().tolist() == [6] * len(page.shop.profiles)
    assert (rows.in_stock & (rows.price < 80)).all()
    assert all(row.country in row.sold_in for row in rows.itertuples())
    assert rows.groupby(["user", "category"]).size().max() == 3
    assert by_user.is_new.any().all()
    assert not rows.duplicated(["user", "product"]).any()
    bought = events[events.event == "buy"].merge(page.items)[["user", "product"]]
    assert rows.merge(bought).empty
    assert rows.reason.notna().all()
    assert rows.title.str.split().str[-1].astype(int).equals(rows.item)
    assert "Elm" in set(page.first.merge(page.items).brand) - set(rows.brand)


def test_the_further_lists_follow_the_stock_too(page):
    for_sale = set(page.items.item[page.items.in_stock])
    listed = {"similar_items": "similar_item", "bought_together": "other_item"}
    for name, column in (listed | {"trending": "item", "users": "item"}).items():
        assert set() < set(page.table(name)[column]) <= for_sale, name
    assert len(page.offers) == 6
    assert {item for item, _ in page.offers} <= for_sale


def test_health_is_what_the_lists_say(page):
    first, second = page.table("health").sort_values("time").itertuples()
    before, now = as_lists(page.first), as_lists(page.second)
    assert pd.isna(first.changed_lists)
    assert second.changed_lists == sum(now[user] != before[user] for user in now) / len(now)
    assert second.coverage == page.second.item.nunique() / len(page.items)
    assert (second.lists, second.short_lists) == (len(now), 0)
    assert second.rows_new == (page.second.origin == "new").sum() > 0
    assert second.ndcg > second.popularity_ndcg


def test_show_and_the_report_have_titles_and_reasons(page):
    for row in page.first[page.first.user == 42].itertuples():
        assert re.search(rf"{row.rank} +{row.item} +{row.title} +{row.reason}", page.printed)
    html = (page.folder / "health.html").read_text()
    assert (html.count("<img"), html.count('<section class="user">')) == (5, 6)
    with pytest.raises(DataError, match="no user '042'"):
        BatchRecommender(page.location, name="shop").show("042")


@pytest.mark.slow
def test_the_commands_model_is_an_estimators_and_goes_back_to_a_warehouse(spark, page):
    with pytest.raises(StoreError, match="Use DTMFModel"):
        LHTDModel.fromWarehouse(page.location, "shop")
    model, expected = DTMFModel.fromWarehouse(page.location, "shop"), as_lists(page.second)
    lists = model.recommendForAllUsers(6).collect()
    assert {row.user: [entry.item for entry in row[1]] for row in lists} == expected

    denied = int(page.second.item.mode()[0])
    model.setDeny(spark.createDataFrame([(denied,)], "item long"))
    published = as_lists(model.publish(page.location, "copy", k=6).toPandas())
    lists = DTMFModel.fromWarehouse(page.location, "copy").recommendForAllUsers(6).collect()
    assert {row.user: [entry.item for entry in row[1]] for row in lists} == published
    assert not any(denied in items for items in published.values())
    assert sum(published[user] == expected[user] for user in expected) > len(expected) / 3
