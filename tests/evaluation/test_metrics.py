from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyspark.ml.evaluation import RankingEvaluator

from hashrec_spark.arrays import Csr
from hashrec_spark.evaluation.baselines import given_lists
from hashrec_spark.evaluation.holdout import Holdout
from hashrec_spark.evaluation.metrics import Totals, bucketed, gains, lift, own_items_sums
from hashrec_spark.evaluation.results import interval
from tests.local_engine import LocalEngine
from tests.support import RATINGS, table

K = 5


def judged(training, test, lists):
    """Rows are (user, item, value), and ``lists`` holds each user's items."""
    ranked = [(u, item, r + 1) for u, items in lists.items() for r, item in enumerate(items)]
    training, test, ranked = (
        pa.table(pd.DataFrame(rows, columns=["user", "item", "value"]).astype({"value": float}))
        for rows in (training, test, ranked)
    )
    holdout = Holdout(LocalEngine(), RATINGS, training, test, k=K)
    return holdout.catalogue(partial(given_lists, K, None), holdout.beside_test(ranked))


def test_catalogue_metrics_equal_mllibs(spark):
    random = np.random.default_rng(0)
    truth, lists = (
        {user: random.permutation(15)[: random.integers(*size)].tolist() for user in range(80)}
        for size in ((1, 9), (0, K + 1))
    )
    assert [] in lists.values()
    training = [(user, 15, 1) for user in truth] + [(0, item, 1) for item in range(15)]
    warm = judged(training, [(u, i, 1) for u in truth for i in truth[u]], lists).warm
    rows = [([*map(float, lists[user])], [*map(float, truth[user])]) for user in truth]
    rows = spark.createDataFrame(rows, "prediction array<double>, label array<double>").coalesce(1)
    for ours, theirs, k in [
        ("ndcg", "ndcgAtK", K),
        ("ndcg", "ndcgAtK", 2),
        ("recall", "recallAtK", K),
        ("precision", "precisionAtK", K),
        ("map", "meanAveragePrecisionAtK", K),
    ]:
        expected = RankingEvaluator(metricName=theirs, k=k).evaluate(rows)
        assert warm.curve(ours)[k - 1] == pytest.approx(expected)
    hits = [len({*lists[user]} & {*truth[user]}) for user in truth]
    assert warm["hit_rate"] == pytest.approx(np.mean(np.array(hits) > 0))
    assert warm["row_recall"] == pytest.approx(sum(hits) / sum(map(len, truth.values())))
    assert len(warm.listed) == len({item for items in lists.values() for item in items})


def test_cold_users_are_apart_and_a_dislike_is_no_hit():
    training = [(1, 10, 5), (2, 10, 5), (3, 10, 0), (5, 11, 5)]
    test = [(1, 11, 5), (1, 12, 0), (2, 11, 0), (3, 11, 5), (4, 11, 5)]
    scores = judged(training, test, {1: [12, 11], 2: [11], 3: [11], 5: [10]})
    assert (scores.warm.queries, scores.cold.queries) == (1, 2)
    assert scores.warm["ndcg"] == pytest.approx(1 / np.log2(3))
    assert scores.cold["ndcg"] == 0.5


def test_a_group_with_nobody_in_it_scores_zero():
    scores = judged([(1, 10, 5), (2, 11, 5)], [(1, 11, 5)], {1: [11]})
    assert scores.cold.queries == 0
    assert [scores.cold[metric] for metric in scores.cold.sums] == [0] * 6


ENTRIES = st.lists(st.tuples(st.integers(1, 5), st.integers(0, 2)), min_size=1, max_size=5)


@given(st.lists(ENTRIES, min_size=1, max_size=4), st.integers(1, 6))
def test_own_items_ndcg_is_the_mean_over_the_orders_of_ties(users, k):
    def dcg(entries):
        return sum((2**stars - 1) / np.log2(at + 2) for at, (stars, _) in enumerate(entries[:k]))

    expected = sum(
        np.mean([dcg(sorted(order, key=lambda e: -e[1])) for order in permutations(own)])
        / dcg(sorted(own, reverse=True))
        for own in users
    )
    stars, scores = np.concatenate(users).T
    test = Csr(np.cumsum([0, *map(len, users)]), stars, gains(stars, counts=False))
    assert own_items_sums(test, scores, k)[-1] == pytest.approx(expected)


def test_own_items_gives_the_error_of_scores_on_the_rating_scale():
    training = table(user=[1, 2], item=[10, 11], value=[5.0, 5.0])
    test = table(user=[1, 1, 2], item=[11, 12, 10], value=[1.0, 5.0, 3.0])
    holdout = Holdout(LocalEngine(), RATINGS, training, test)
    warm = holdout.own_items(lambda block: np.full(len(block.part("queries").values), 3), True).warm
    assert warm["rmse"] == pytest.approx(np.sqrt(8 / 3))


def test_the_interval_of_a_lift_covers_the_true_ratio_19_times_in_20():
    random, users, found = np.random.default_rng(0), np.arange(3000), []
    for _ in range(400):
        easy = random.random(len(users)) < 0.2  # both methods hit on the same users
        ours, theirs = (
            Totals(buckets=bucketed(users, 1, easy & (random.random(len(users)) < chance)))
            for chance in (0.9, 0.6)
        )
        found.append(lift(ours, theirs))
    _, low, high = np.array(found).T
    assert np.mean((low < 1.5) & (high > 1.5)) == pytest.approx(0.95, abs=0.03)
    assert np.mean(high - low) < 0.25  # unpaired, it would be 0.37 wide
    assert lift(ours, Totals(buckets=bucketed(users, 1, 0))) is None


def test_an_interval_follows_students_t():
    assert interval([0.5]) == (0.5, None)
    assert interval([1, 2, 3]) == pytest.approx((2, 4.303 / np.sqrt(3)), abs=1e-3)
