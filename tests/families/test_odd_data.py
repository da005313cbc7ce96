"""The blend on data that is odd, but real."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hashrec_spark.errors import DataError
from hashrec_spark.families import stored
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.survey import survey
from hashrec_spark.families.dtmf.update import fold_in
from hashrec_spark.lists.modes import lister
from hashrec_spark.lists.settings import RecommendSettings
from tests import support
from tests.families.test_blend import COUNTS, DAY, START, fit, lists, tastes, walks
from tests.local_engine import LocalEngine


def packed(rows, **more):
    return prepare(LocalEngine(), COUNTS, pa.Table.from_pandas(rows.assign(value=1.0)), **more)


def dated_tastes():
    rows = tastes(400)
    return rows.assign(time=START + np.random.default_rng(0).integers(200 * DAY, size=len(rows)))


def kinds(key, count):
    return pa.table({key: np.arange(count), "kind": np.arange(count) % 4})


def updated(model, rows, **more):
    data, fitted, settings = model
    saved = support.selecting(stored.to_rows(data, fitted.parameters))
    description = stored.describe(fitted.parameters)
    data = packed(rows, extra=stored.relations(saved, description), **more)
    return data, fold_in(data, settings, stored.load(data, description)), settings


def test_a_crawler_is_not_the_whole_sample():
    rows = walks(dated=True)
    first = int(packed(rows).spaces["user"].ids.whole()[0].as_py())
    hits = np.arange(1_000_000)
    crawled = pd.DataFrame({"user": first, "item": hits % 150, "time": START + 50 * DAY + hits})
    found = survey(packed(pd.concat([rows, crawled], ignore_index=True)), DTMFSettings())
    assert found.now == rows.time.max()
    assert found.span > 120 * DAY


@pytest.mark.parametrize("stand_in", [None, START])
def test_old_rows_without_their_own_dates_leave_the_calendar(stand_in):
    rows = walks(dated=True).astype({"time": "Int64"})
    rows.loc[rows.groupby("user").cumcount() < 3, "time"] = stand_in
    found = survey(packed(rows), DTMFSettings())
    assert found.span > 100 * DAY
    assert found.holdout.cut < found.now


@pytest.mark.parametrize("mode", ["trending", "bought_together"])
def test_one_star_from_everyone_puts_an_item_in_no_list(mode):
    rows = tastes(100).assign(time=START, value=lambda own: 4.0 + own.item % 2)
    panned = pd.DataFrame({"user": range(0, 100, 2), "item": 500, "time": START, "value": 1.0})
    data, fitted, settings = fit(pd.concat([rows, panned]), support.RATINGS)
    found = lister(data, fitted.parameters, settings, RecommendSettings(mode=mode, k=30))
    listed = found.rows(data).frame()["target" if mode == "trending" else "item"].to_pylist()
    assert listed
    assert "500" not in listed


def test_an_update_of_mostly_unknown_items_is_refused():
    rows = tastes(40)
    with pytest.raises(DataError, match=r"100% of the likes.*hashrec run"):
        updated(fit(rows.assign(item=rows.item.astype(str) + ".0")), rows)


def test_new_items_keep_their_share_beside_profiles():
    found = lists(fit(dated_tastes(), items=kinds("item", 170), profiles=kinds("user", 400)))
    assert 0.02 < (found.origin == "new").mean() < 0.04


def test_an_update_with_the_first_item_table_lists_new_items():
    rows = dated_tastes()
    new = lists(updated(fit(rows), rows, items=kinds("item", 220))).query("origin == 'new'")
    assert 80 < len(new) < 160
    assert (new.item % 4 == new.user % 4).mean() > 0.9


def test_a_part_return_leaves_a_like():
    rows = walks(60, dated=True).assign(value=1.0)
    staples = rows.assign(item=200 + rows.user % 50, value=10.0)
    last = staples.groupby("user").tail(1)
    rows = pd.concat([rows, staples, last.assign(value=-1.0, time=last.time + 1000)])
    found = lists(fit(rows), k=1, exclude_seen=False)
    assert (found.item == 200 + found.user % 50).all()


def test_a_purchase_that_was_returned_makes_no_item_popular():
    rows = tastes(40).assign(time=START, value=1.0)
    recalled = pd.DataFrame({"user": range(30), "item": 500, "time": START, "value": 1.0})
    rows = pd.concat([rows, recalled, recalled.assign(value=-1.0, time=START + DAY)])
    assert 500 not in set(lists(fit(rows), k=200).query("origin == 'model'").item)
