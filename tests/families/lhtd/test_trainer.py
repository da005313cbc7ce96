import numpy as np
import pytest

from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.families import stored
from hashrec_spark.families.base import CODES, train
from hashrec_spark.families.lhtd.objectives import unobserved
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.lhtd.trainer import RELAXED, LHTDTrainer
from hashrec_spark.kernels.bits import unpack
from tests.local_engine import LocalBlocks
from tests.tensors import GROUPS, Fit, packed, planted, saved, share_in_group

OBJECTIVES = ["ranking", "paper"]


def assert_same(a, b):
    assert a.entities.keys() == b.entities.keys()
    for key, rows in a.entities.items():
        np.testing.assert_array_equal(rows.whole(), b.entities[key].whole(), err_msg=str(key))


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("mu", [0, 0.25])
@pytest.mark.parametrize("sizes", [(60, 90), (40, 30, 50)], ids=["order 3", "order 4"])
def test_planted_groups_are_recovered(objective, mu, sizes):
    fit = Fit(planted(sizes=sizes), objective=objective, mu=mu)
    steps = fit.figures["steps"]
    assert steps[-1]["objective"] < steps[0]["objective"]
    queries = planted(200, sizes, seed=1)[:, :-1]
    assert share_in_group(fit.lists(queries=queries, k=5)) > 0.95
    # By chance, at most 0.42 would be.
    assert share_in_group(fit.lists(queries=queries, k=5, rerank=False)) > 0.7


def test_operators_learn_what_no_sum_of_codes_can():
    sources = np.random.default_rng(0).integers(40, size=(12_000, 2))
    rows = np.column_stack([sources, sources.sum(axis=1) % 2])
    train_rows, asked = rows[sources @ [1, 3] % 7 > 0], rows[sources @ [1, 3] % 7 == 0]

    def accuracy(mu):
        lists = Fit(train_rows, mu=mu).lists(queries=asked[:, :2], k=1, rerank=False)
        return np.mean([own[0][0] == sum(query) % 2 for query, own in lists.items()])

    assert accuracy(0) < 0.7
    assert accuracy(1) > 0.95


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_row_order_and_the_broadcast_budget_change_nothing(objective):
    rows, settings = planted(2000), {"objective": objective, "iterations": 3}
    whole = Fit(rows, **settings)
    sharded = Fit(rows[::-1], engine={"broadcast_mb": 0.005}, **settings)
    assert len(sharded.parameters.entities["source_2", RELAXED].shards) > 1
    assert_same(whole.parameters, sharded.parameters)
    assert whole.lists() == sharded.lists()
    assert Fit(rows, seed=1, **settings).lists() != whole.lists()


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_checkpoint_goes_on_as_if_training_had_never_stopped(objective):
    rows, settings = planted(2000), LHTDSettings(objective=objective, iterations=4)
    data, checkpoints = packed(rows), []
    unbroken = train(
        LHTDTrainer(data, settings), lambda t: checkpoints.append(saved(data, t.parameters()))
    )
    again = packed(rows, model=checkpoints[1])
    resumed = train(LHTDTrainer(again, settings, stored.load(again, checkpoints[1][1])))
    assert len(resumed.figures["steps"]) == 2
    assert_same(unbroken.parameters, resumed.parameters)


def test_a_warm_start_begins_lower_with_ids_added_and_gone():
    earlier, rows = Fit(planted()), planted(sizes=(70, 80), seed=1)
    data = packed(rows, model=earlier.model)
    warm = LHTDTrainer(data, earlier.settings, stored.load(data, earlier.model[1]))
    assert (
        warm.step().objective < 0.95 * LHTDTrainer(packed(rows), earlier.settings).step().objective
    )


@pytest.mark.parametrize("blocks", [1, 16, 100])
def test_quality_holds_with_any_number_of_blocks(blocks):
    assert share_in_group(Fit(planted(), blocks=blocks, iterations=8).lists(rerank=False)) > 0.9


def test_the_median_cut_balances_every_bit():
    fit = Fit(planted(), objective="paper", iterations=3)
    for space in fit.data.layout.keys:
        relaxed, signs = fit.by_id(space, RELAXED)[:, :32], unpack(fit.by_id(space, CODES), 32)
        np.testing.assert_array_equal(signs > 0, relaxed > np.median(relaxed, axis=0))
        assert not signs.sum(axis=0).any()


def test_a_sampled_zero_is_never_an_observed_row():
    rows = np.int32([[0, 0, 1], [0, 0, 3], [0, 1, 2], [1, 1, 0]])
    kept = unobserved(rows, np.tile(np.arange(4, dtype=np.int32), (4, 1)))
    assert kept.tolist() == [[0, -1, 2, -1], [0, -1, 2, -1], [0, 1, -1, 3], [-1, 1, 2, 3]]


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(("meaning", "low"), [("rating", 1), ("rating", -1), ("count", 0)])
def test_low_values_are_not_promoted(objective, meaning, low):
    rows = np.random.default_rng(0).integers((60, 90, 60), size=(12_000, 3))
    values = np.where(rows[:, 0] % GROUPS == rows[:, 2] % GROUPS, 5, low)
    lists = Fit(rows, values, meaning, objective=objective, iterations=10).lists(k=3)
    assert np.mean([t % GROUPS == q[0] % GROUPS for q, own in lists.items() for t, *_ in own]) > 0.8


def test_data_without_a_like_is_refused():
    with pytest.raises(DataError, match="positive_above"):
        Fit(planted(50), np.full(50, 2), "rating", positive_above=2)


def test_full_operators_that_cannot_fit_are_refused():
    with pytest.raises(ConfigError, match=r"need 2\.3 MB for 150 source entities at 64 bits"):
        Fit(planted(), objective="paper", bits=64, operator_mb=2, mu=0.25)
    assert Fit(planted(), objective="paper", bits=64, operator_mb=2, mu=0, iterations=1).lists()


@pytest.mark.parametrize(
    ("mu", "weights"), [(0, (1, 0)), (0.001, (16, 1)), (0.3, (10, 3)), (0.333, (3, 1)), (1, (1, 1))]
)
def test_mu_is_what_the_scan_can_weigh(mu, weights):
    settings = LHTDSettings(mu=mu)
    assert settings.scan_weights == weights
    assert settings.mu == weights[1] / weights[0]


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_retried_task_changes_nothing(objective, monkeypatch):
    def twice(blocks, function, result_bytes=0):
        once(blocks, function)
        return once(blocks, function)

    expected, once = Fit(planted(2000), objective=objective, iterations=3), LocalBlocks.map
    monkeypatch.setattr(LocalBlocks, "map", twice)
    assert_same(
        expected.parameters, Fit(planted(2000), objective=objective, iterations=3).parameters
    )


@pytest.mark.parametrize("objective", ["ranking", "paper"])
@pytest.mark.parametrize("meaning", ["rating", "count"])
def test_an_absurd_value_weighs_as_the_greatest_ordinary_one(objective, meaning):
    rows = np.unique(planted(1500), axis=0)
    values = np.random.default_rng(0).integers(1, 6, len(rows)).astype(float)
    codes = []
    for first in (5, 1e30, 1e308):
        values[0] = first
        fit = Fit(rows, values, meaning, objective=objective, iterations=2, bits=16)
        codes.append(fit.by_id("target", "codes").tolist())
    assert codes[0] == codes[1] == codes[2]
