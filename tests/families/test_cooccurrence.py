import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hashrec_spark.arrays import Csr
from hashrec_spark.families.cooccurrence import Histories, Recipe, tables
from hashrec_spark.kernels.timeline import latest, places_back
from tests.local_engine import LocalEngine

ITEMS = 12
visits = st.lists(st.lists(st.integers(0, ITEMS - 1), min_size=1, max_size=4), max_size=9)


def packed(users):
    lengths = [sum(map(len, own)) for own in users]
    indptr = np.cumsum([0, *lengths])
    items = np.array([i for own in users for visit in own for i in visit], np.int32)
    times = np.array([t for own in users for t, visit in enumerate(own) for _ in visit], np.int64)
    return Csr(indptr, items, places_back(indptr, times)), times


def slow_pairs(users, ordered):
    sums = np.zeros((ITEMS, ITEMS))
    for own in users:
        ends = np.cumsum([0, *map(len, own)])
        for a, first in enumerate(own):
            for b, second in enumerate(own):
                gap = (ends[b] + ends[b + 1] - ends[a] - ends[a + 1]) / 2
                weight = ends[-1] ** -0.5
                if ordered and a == b:
                    weight = 0.575 * 3 / (len(first) + 1)
                elif ordered:
                    between = ends[max(a, b)] - ends[min(a, b) + 1]
                    weight = (between < 10) * (1 if gap > 0 else -0.15) / gap
                for i in first:
                    np.add.at(sums[i], second, weight)
    return sums * (1 - np.eye(ITEMS))


@pytest.mark.parametrize("ordered", [False, True])
@given(users=st.lists(visits, min_size=2, max_size=8), width=st.integers(1, ITEMS))
def test_a_table_holds_each_items_best_partners(ordered, users, width):
    engine, popularity = LocalEngine(), np.arange(1, ITEMS + 1)
    blocks = engine.spread(list(enumerate([users[:1], users[1:]])))

    def read(block):
        return [Histories(block[0], packed(block[1])[0], np.zeros(len(block[1]), np.uint64))]

    recipe = Recipe(ordered, by_column=0.3)
    (table,) = tables(engine, blocks, read, [recipe], popularity, np.full(ITEMS, width))
    wanted = slow_pairs(users, ordered) * popularity[:, None] ** -0.5 * popularity**-0.3
    for item in range(ITEMS):
        row = table.take(np.array([item]))
        best = np.sort(wanted[item])[::-1][:width]
        assert row.values == pytest.approx(best[best > 0], rel=1e-4)
        assert row.values == pytest.approx(wanted[item, row.columns], rel=1e-4)


@pytest.mark.parametrize("width", [1, 30, 400])
@pytest.mark.parametrize("kinds", [3, 3000])
def test_the_best_of_thousands_of_partners_come_first_and_ties_go_by_index(width, kinds):
    random = np.random.default_rng(width)
    entries = packed([[random.permutation(3000).tolist()]])[0]
    popularity, widths = random.integers(1, kinds + 1, 3000), np.pad([width], (0, 2999))
    engine, histories = LocalEngine(), [Histories(0, entries, np.zeros(1, np.uint64))]
    (table,) = tables(engine, engine.spread([histories]), list, [Recipe()], popularity, widths)
    assert (
        table.columns.tolist() == (1 + np.argsort(popularity[1:], kind="stable"))[:width].tolist()
    )


def test_the_latest_events_are_kept_and_a_long_visit_is_sampled():
    entries, times = packed([[[0], [1], [2], [3]], [list(range(1000)), [5], [6]], []])
    hashes = np.arange(1000, dtype=np.uint64)
    assert latest(entries.indptr, entries.columns, times, hashes, 2).nonzero()[0].tolist() == [
        *(2, 3, 1004, 1005)
    ]
    kept = latest(entries.indptr, entries.columns, times, hashes, 302)
    assert kept[:4].all()
    assert kept[-2:].all()
    assert 120 < kept[4:504].sum() < 180
    assert 120 < kept[504:-2].sum() < 180
