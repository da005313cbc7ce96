from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.evaluation import baselines, results
from hashrec_spark.evaluation.holdout import Holdout
from hashrec_spark.evaluation.methods import HAMMING, MODEL, RULED, Comparison
from hashrec_spark.evaluation.settings import EvaluateSettings
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.layout import Layout, key_columns
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.research import baselines as published
from tests import support, tensors
from tests.local_engine import LocalEngine

TENSOR = Layout(names=("asker", "thing", "tag"))


def compared(rows, trust, layout, **options):
    held = np.random.default_rng(0).random(len(rows)) < 0.2
    holdout = Holdout(LocalEngine(), layout, rows.filter(~held), rows.filter(held), trust)
    return Comparison(holdout, RecommendSettings(), EvaluateSettings(**options))


def matrix(**options):
    return compared(*support.planted(), support.RATINGS, **options)


def tensor():
    rows = np.unique(tensors.planted(), axis=0)
    rows = pa.table([*rows.T, np.ones(len(rows))], [*key_columns(3), "value"])
    return compared(rows, None, TENSOR)


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (matrix, DTMFSettings()),
        pytest.param(tensor, LHTDSettings(iterations=5), marks=pytest.mark.slow),
    ],
)
def test_metrics_are_those_of_the_lists_that_recommend_makes(make, settings):
    comparison = make()
    holdout, data = comparison.holdout, comparison.holdout.data
    model, keys = holdout.fit(settings), data.layout.keys
    lists = model.lists(RecommendSettings()).rows(data).frame()
    listed, tested = (
        {tuple(str(row[key]) for key in keys) for row in rows.to_pylist()}
        for rows in (lists, holdout.test)
    )
    scores = comparison.judge(model, RecommendSettings())
    everyone = scores.warm + scores.cold
    assert everyone["row_recall"] == pytest.approx(len(listed & tested) / len(tested))
    assert everyone.queries == len({row[:-1] for row in tested})
    (popular,) = comparison.baseline("popularity", settings)
    assert scores.warm["ndcg"] > 1.3 * popular.scores.warm["ndcg"] > 0


@pytest.mark.parametrize("objective", ["ranking", "paper"])
def test_which_user_holds_out_which_item_does_not_reach_the_model(objective):
    holdout, settings = matrix().holdout, DTMFSettings(objective=objective, iterations=1)
    scrambled = holdout.test.set_column(1, "item", holdout.test["item"][::-1])
    other = Holdout(
        LocalEngine(), support.RATINGS, holdout.training, scrambled, support.planted()[1]
    )
    first, second = (own.fit(settings).parameters.entities for own in (holdout, other))
    for key, rows in first.items():
        np.testing.assert_array_equal(rows.whole(), second[key].whole())


def test_trials_share_their_blocks_and_leave_nothing_behind():
    comparison = matrix()
    readings = comparison.readings
    first = comparison.models(DTMFSettings(bits=64), readings)
    held = set(comparison.holdout.data.engine.held)
    comparison.models(DTMFSettings(confidence=2), readings)
    again = comparison.models(DTMFSettings(bits=64), readings)
    assert comparison.holdout.data.engine.held == held
    assert again[0].scores.warm["ndcg"] == first[0].scores.warm["ndcg"]
    entities = support.SIZE.users + support.SIZE.items
    assert [result.method for result in first] == [MODEL, HAMMING]
    assert first[0].size >= entities * (8 + 2 * 64)
    assert first[1].size == entities * 8


def test_filters_cost_accuracy_in_their_own_row_and_leave_the_others_alone():
    plain = matrix()
    test, trust = plain.holdout.test, support.planted()[1]
    filters = {"deny": support.table(item=range(20)), "exclude": test.select([0, 1])[::2]}
    holdout = Holdout(
        LocalEngine(), support.RATINGS, plain.holdout.training, test, trust, filters=filters
    )
    ruled = Comparison(holdout, RecommendSettings(deny="-", exclude="-"), EvaluateSettings())
    before, after = (
        own.models(DTMFSettings(), own.readings) + own.baseline("popularity", DTMFSettings())
        for own in (plain, ruled)
    )
    ndcg = {result.method: result.scores.everyone["ndcg"] for result in after}
    assert ndcg.pop(RULED) < 0.6 * ndcg[MODEL]
    assert ndcg == {result.method: result.scores.everyone["ndcg"] for result in before}
    methods = results.by_method(results.Outcome(0, result, 1) for result in after)
    *_, over, cost = results.tables(methods, 10, False).values()
    assert [(rows[1][0], rows[1][-1]) for rows in (over, cost)] == [
        ("popularity", "better"),
        (f"{RULED} (128 bits)", "worse"),
    ]


def test_in_a_jobs_lists_an_unknown_item_misses_and_a_missing_user_gets_the_popular():
    training = support.table(user=[1, 2, 2, 3], item=[10, 10, 11, 10], value=[1.0] * 4)
    test = support.table(user=[1, 4], item=[11, 10], value=[1.0] * 2)
    holdout = Holdout(LocalEngine(), Layout(), training, test, k=2)
    popular = baselines.ordered_by(holdout.data, holdout.likes[-1], RecommendSettings(k=2))
    lists = support.table(user=[1, 1, 99], item=[98, 11, 10], value=[1.0, 2.0, 1.0])
    lister = partial(baselines.given_lists, 2, popular)
    scores = holdout.catalogue(lister, holdout.beside_test(lists))
    assert (scores.warm["ndcg"], scores.cold["ndcg"]) == (pytest.approx(1 / np.log2(3)), 1)


def test_item_means_are_shrunk_by_three_ratings():
    holdout = matrix().holdout
    rows = holdout.training.to_pandas()
    values = rows.groupby("item").value
    expected = (values.sum() + 3 * rows.value.mean()) / (values.size() + 3)
    ids = [*map(int, holdout.data.spaces["item"].ids.whole().to_pylist())]
    np.testing.assert_allclose(baselines.item_means(holdout.data), expected[ids])


def test_the_papers_baselines_run_and_the_rating_model_beats_the_item_mean():
    comparison = matrix(protocol="own_items")
    settings = DTMFSettings(objective="paper", bits=16, iterations=2, ridge=40)
    found = [comparison.model(MODEL, settings, True)]
    for name in ("item_mean", "bccf", "dcf", "trustmf"):
        found += comparison.baseline(name, settings, published.run)
    warm = {result.method: result.scores.warm for result in found}
    assert list(warm) == [MODEL, "item mean", "BCCF", "DCF", "TrustMF"]
    assert len({totals["ndcg"] for totals in warm.values()}) == 5
    assert warm[MODEL]["ndcg"] > warm["item mean"]["ndcg"]
    assert warm[MODEL]["rmse"] < warm["item mean"]["rmse"]


def test_a_flattened_baseline_answers_by_its_own_source():
    """The target follows the second source alone, so only that matrix can know it."""
    random = np.random.default_rng(0)
    asker, thing, offset = np.unique(random.integers((60, 60, 8), size=(4000, 3)), axis=0).T
    columns = [asker, thing, thing % 8 * 8 + offset, np.ones(len(asker))]
    comparison = compared(pa.table(columns, [*key_columns(3), "value"]), None, TENSOR)
    found = comparison.baseline("bccf", LHTDSettings(bits=32), published.run)
    recall = {result.method: result.scores.warm["row_recall"] for result in found}
    assert recall["BCCF on thing by tag"] > 0.8 > 0.3 > recall["BCCF on asker by tag"]


def test_a_split_with_nothing_to_test_is_refused():
    rows, _ = support.planted()
    with pytest.raises(DataError, match="8,000 likes to train on and 0 to test"):
        Holdout(LocalEngine(), support.RATINGS, rows, rows[:0])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"protocol": "own_items", "split": "last"}, "one item to order"),
        ({"test_days": 7, "test_share": 0.1}, "give one"),
        ({"cutoff": "2025-01-01", "split": "random"}, "go with the split `time`"),
        ({"split": "last", "test_share": 0.1}, "has no `test_share`"),
        ({"test": "test.csv", "repeats": 2}, "no repeats"),
        ({"lists": "lists.csv"}, "rows that their job never saw"),
    ],
)
def test_a_setting_that_could_not_take_effect_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        EvaluateSettings(**given)


def test_als_tries_a_few_settings_unless_it_is_given_its_own():
    few = EvaluateSettings(als={"rank": 8}).als.trials
    assert len({(own.alpha, own.reg_param) for own in few if own.rank == 8}) == 3
    assert [own.alpha for own in EvaluateSettings(als={"alpha": 15}).als.trials] == [15]


def test_baselines_must_suit_the_input():
    assert EvaluateSettings().baselines_for(tensor=False, trust=True) == ("popularity", "als")
    assert EvaluateSettings().baselines_for(tensor=True, trust=False) == ("popularity", "counts")
    with pytest.raises(ConfigError, match="trustmf does not suit"):
        EvaluateSettings(baselines="DCF, TrustMF").baselines_for(tensor=False, trust=False)


def test_a_low_rating_is_no_hit():
    training, _ = support.planted()
    test = support.table(user=[0, 1, 2], item=[900, 901, 902], value=[1.0, 2.0, 3.0])
    for read_by, tested in ((DTMFSettings(), 1), (DTMFSettings(positive_above=0.01), 3)):
        holdout = Holdout(LocalEngine(), support.RATINGS, training, test, read_by=read_by)
        popular = baselines.ordered_by(holdout.data, holdout.likes[-1], RecommendSettings())
        assert holdout.catalogue(popular).everyone.queries == tested
