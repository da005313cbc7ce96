from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hashrec_spark.families.data import prepare
from hashrec_spark.layout import Layout
from hashrec_spark.lists import rules, together
from hashrec_spark.lists.baskets import baskets
from hashrec_spark.lists.settings import RecommendSettings
from tests.local_engine import LocalEngine
from tests.support import table

HOUR, PLAIN = 3_600_000, Layout()


def bought(contents, **more):
    """One basket for each list of items, from a few users."""
    basket, item = np.array([(n, item) for n, own in enumerate(contents) for item in own]).T
    return table(user=basket % 3, item=item, value=np.ones(len(item)), basket=basket, **more)


def lists_of(data, shared=None, **settings):
    options = RecommendSettings(mode="bought_together", **settings)
    found = defaultdict(dict)
    for row in together.lister(data, 0, options, shared).rows(data).frame().to_pylist():
        found[int(row["user"])][int(row["item"])] = row["score"]
    return found


def contents_of(data):
    ids, found = data.spaces["item"].ids.whole().to_pylist(), []
    for entries in baskets(data, 0).map(lambda block: block.entries):
        own = np.split(entries.columns, entries.indptr[1:])[:-1]
        found += ["".join(sorted(ids[item] for item in items)) for items in own]
    return sorted(found)


@given(st.lists(st.lists(st.integers(0, 7), min_size=2, max_size=6, unique=True), min_size=1))
def test_scores_follow_their_formula_however_the_rows_are_divided(contents):
    def weight(*items):
        return sum(len(own) ** -0.5 for own in contents if set(items) <= set(own))

    def score(a, b):
        chance = weight(b) / weight()
        count = sum(a in own for own in contents)
        excess = (weight(a, b) / weight(a) - chance) / chance**0.1 * count / (count + 10)
        return excess * abs(excess)

    rows = bought([own * 2 for own in contents])
    found = lists_of(prepare(LocalEngine(), PLAIN, rows))
    for a in range(8):
        expected = {b: score(a, b) for b in range(8) if a != b and weight(a, b)}
        assert found.get(a, {}) == pytest.approx(expected, rel=1e-3, abs=1e-8)
    pieces = pa.Table.from_batches(rows[::-1].to_batches(max_chunksize=3))
    assert {a: found[a] for a in found} == lists_of(prepare(LocalEngine(), PLAIN, pieces))


def test_what_is_in_every_basket_does_not_lead():
    bag, contents = 99, [[n % 20, 20 + n % 20 if n % 3 == 0 else 40 + n] for n in range(59)]
    data = prepare(LocalEngine(), PLAIN, bought([[*own, bag] for own in contents * 2]))
    assert bag not in {item for own in lists_of(data, k=1).values() for item in own}


def test_baskets_are_purchases_by_number_or_by_time_and_guests_count():
    rows = [
        (1, "a", 1.0, 0, "buy", 7),
        (1, "b", 1.0, 9 * HOUR, "buy", 7),
        (1, "x", 1.0, 0, "view", 7),
        (1, "y", -1.0, 0, "buy", 7),
        (2, "c", 1.0, 0, "buy", 7),
        (2, "d", 1.0, 0, "buy", None),
        (2, "e", 1.0, HOUR, "buy", None),
        (2, "f", 1.0, 3 * HOUR, "buy", None),
        (2, "g", 1.0, None, "buy", None),
    ]
    names = ["user", "item", "value", "time", "event", "basket"]
    rows = pa.table(list(map(list, zip(*rows, strict=True))), names)
    guests = table(item="azz", basket=[7, 7, 8], value=[1.0] * 3)
    data = prepare(
        LocalEngine(), Layout(events=("buy", "view"), goal=("buy",)), rows, guests=guests
    )
    assert contents_of(data) == ["ab", "az", "c", "de", "f", "g", "z"]


def test_a_huge_basket_or_visit_makes_few_pairs():
    item = np.arange(50_000)
    for when in ({"basket": item * 0}, {"time": item * 1000}, {}):
        data = prepare(
            LocalEngine(), PLAIN, table(user=item * 0, item=item, value=item + 1.0, **when)
        )
        lengths = np.concatenate(list(baskets(data, 0).map(lambda block: block.entries.lengths)))
        assert 100 < lengths.sum() <= lengths @ lengths <= 50 * len(item)


def test_the_rules_hold_and_a_strict_one_still_fills_the_list():
    contents = [[0, other] for other in range(1, 400) for _ in range(1 + (other < 390))]
    data = prepare(LocalEngine(), PLAIN, bought(contents))
    item = np.arange(400)
    items = table(id=map(str, item), eligible=item >= 390, cap_0=item % 3)
    settings = {"k": 4, "where": "-", "max_per": {"brand": 1}}
    shared = rules.from_tables(data, RecommendSettings(**settings), items, None)
    found = lists_of(data, shared, **settings)[0]
    assert min(found) >= 390
    assert sorted(other % 3 for other in found) == [0, 1, 2]


def test_an_item_that_was_returned_leaves_its_basket():
    rows = table(
        user="uuuuuvv",
        item="abcbcab",
        value=[1.0, 1, 2, -1, -1, 1, 1],
        basket=[1, 1, 1, 2, 2, 3, 3],
    )
    assert contents_of(prepare(LocalEngine(), PLAIN, rows)) == ["ab", "ac"]
