from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest

from hashrec_spark.errors import ConfigError
from hashrec_spark.evaluation import generated
from hashrec_spark.families.data import prepare
from hashrec_spark.layout import Layout
from hashrec_spark.lists import rules, tables, trending
from hashrec_spark.lists.settings import RecommendSettings
from tests.local_engine import LocalEngine
from tests.support import table

DAY, NOW = 86_400_000, 1_750_000_000_000
SHOP = Layout(events=("buy", "cart", "view"), goal=("buy",))


@pytest.fixture(autouse=True)
def _arrow_for_spark(monkeypatch):
    def with_values(rows, name, _):
        return pa.table({"id": rows.column(0).cast(pa.string()), "value": rows[name]})

    monkeypatch.setattr(tables, "with_values", with_values)


@pytest.fixture(scope="module")
def shop():
    events, items, profiles = generated.shop()
    rows = events.to_pandas().assign(value=1.0, time=lambda rows: rows.timestamp * 1000)
    rows = rows[["user", "item", "value", "time", "event"]]
    rows["time"] = rows.time.clip(*rows.time.quantile([0.05, 0.95]).astype(int))
    data = prepare(LocalEngine(), SHOP, pa.table(rows), items=items, profiles=profiles)
    latest = rows[rows.event == "buy"].groupby(["user", "item"], as_index=False).time.max()
    half_life = 0.02 * (rows.time.max() - rows.time.min())
    latest["merit"] = 0.5 ** ((rows.time.max() - latest.time) / half_life) + 2**-20
    joined = latest.merge(items.to_pandas()).merge(profiles.to_pandas())
    return data, items, profiles, joined


def lists_of(data, items=None, profiles=None, shared=None, **settings):
    options = RecommendSettings(mode="trending", **settings)
    found = defaultdict(dict)
    rows = trending.lister(data, 0, options, shared, items, profiles).rows(data).frame()
    for row in rows.to_pylist():
        found[row["source_1"], row["source_2"]][int(row["target"])] = row["score"]
    return found


def best(rows, k=5):
    return rows.groupby("item").merit.sum().nlargest(k).to_dict()


def test_each_value_has_the_items_with_the_most_recent_buyers(shop):
    *given, rows = shop
    expected = {(None, None): best(rows)}
    for column in ("country", "category", "sold_in"):
        expected |= {(column, v): best(own) for v, own in rows.explode(column).groupby(column)}
    found = lists_of(*given, k=5, trending_by=["category", "country", "sold_in"])
    assert set(found) == set(expected)
    for segment, own in found.items():
        assert list(own.values()) == pytest.approx(list(expected[segment].values()), rel=1e-4)
        assert next(iter(own.values())) == max(own.values())
    assert set(found[None, None]) == set(expected[None, None])


def test_the_rules_hold_in_every_list(shop):
    data, items, profiles, _ = shop
    settings = {"where": "-", "max_per": {"brand": 1}, "trending_by": ["country", "category"]}
    columns = {"id": items["item"].cast(pa.string()), "eligible": items["in_stock"]}
    source = pa.table(columns | {"cap_0": items["brand"]})
    shared = rules.from_tables(data, RecommendSettings(**settings), source, None)
    about = items.to_pandas()
    for own in lists_of(data, items, profiles, shared, **settings).values():
        assert about.in_stock[list(own)].all()
        assert sorted(about.brand[list(own)]) == sorted(set(about.brand))


def test_a_newcomer_is_given_the_list_of_their_segment(shop):
    data, items, profiles, rows = shop
    settings = RecommendSettings(trending_by=["category", "interest"])
    segments, lists = trending.for_newcomers(data, 0, settings, None, items, profiles)
    row = segments.take(data.spaces["user"].find(pa.array(["399"], pa.large_string())))[0]
    first = data.spaces["item"].ids.take(lists.load()[0][row, :3]).to_pylist()
    assert list(map(int, first)) == list(best(rows[rows.interest == "toys"], 3))
    assert trending.for_newcomers(data, 0, RecommendSettings(), None, items, profiles) is None


def test_neither_one_eager_user_nor_one_wrong_date_makes_a_trend():
    old = [(user, 1, NOW - user * DAY) for user in range(100, 1100)]
    new = [(user, 2, NOW - 100 * DAY) for user in range(30)]
    odd = [(0, 3, NOW - 100 * DAY)] * 500 + [(1, 4, NOW + 9000 * DAY)]
    user, item, time = np.array(old + new + odd).T
    data = prepare(
        LocalEngine(), Layout(), table(user=user, item=item, value=item * 1.0, time=time)
    )
    assert list(lists_of(data, k=2)[None, None]) == [2, 1]


def test_a_segment_of_few_users_has_no_list_and_a_bad_column_is_refused():
    rows = table(user=range(9), item=[1] * 5 + [2] * 4, value=[1.0] * 9)
    profiles, items = table(user=range(9), town="aaaaabbbb"), table(item=[1], town="a")
    data = prepare(LocalEngine(), Layout(), rows, items=items, profiles=profiles)
    found = lists_of(data, items, profiles, trending_by=["user.town"])
    assert {segment: list(own) for segment, own in found.items()} == {
        (None, None): [1, 2],
        ("user.town", "a"): [1],
    }
    for name, message in (("town", "both the profiles and the items"), ("age", "is no column")):
        with pytest.raises(ConfigError, match=message):
            lists_of(data, items, profiles, trending_by=[name])


def test_a_purchase_that_was_returned_is_no_demand():
    sent_back = [(user, 1, value) for user in range(9) for value in (2.0, -2.0)]
    some_kept = [(user, 2, value) for user in range(2) for value in (2.0, -1.0)]
    user, item, value = zip(*sent_back, *some_kept, (0, 3, 1.0), strict=True)
    rows = table(user=user, item=item, value=value, time=[NOW] * len(user))
    assert list(lists_of(prepare(LocalEngine(), Layout(), rows), k=2)[None, None]) == [2, 3]
