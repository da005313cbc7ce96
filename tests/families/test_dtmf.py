from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from hashrec_spark.errors import ConfigError, DataError, TrainingError
from hashrec_spark.families import base
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.trainer import DTMFTrainer
from hashrec_spark.families.dtmf.update import fold_in
from hashrec_spark.kernels.bits import unpack
from hashrec_spark.layout import Layout
from tests.local_engine import LocalEngine
from tests.support import RATINGS, by_id, fit, lists, planted, start_from, table

ROWS, TRUST = planted()


def own_taste(found):
    return (found.user.astype(int) % 4 == found.item.astype(int) % 4).mean()


def with_values(values):
    return ROWS.set_column(2, "value", [np.asarray(values, float)])


def signs(data, parameters, space, name, ids, bits):
    places = data.spaces[space].find(ids.combine_chunks().cast(pa.large_string()))
    return unpack(parameters.entities[space, name].take(places), bits)


@pytest.mark.parametrize("rerank", [True, False])
@pytest.mark.parametrize(
    ("values", "meaning"),
    [
        (ROWS["value"], "rating"),
        (np.ones(len(ROWS)), "count"),
        (np.random.default_rng(0).lognormal(4, 2, len(ROWS)).round() + 1, "count"),
    ],
    ids=["stars", "events", "plays"],
)
def test_planted_tastes_are_recovered(values, meaning, rerank):
    data, fitted, settings = fit(with_values(values), TRUST, Layout(values=meaning))
    assert own_taste(lists(data, fitted.parameters, settings, rerank=rerank)) > 0.75


@pytest.mark.parametrize("bits", [8, 24, 256])
def test_every_code_length_learns(bits):
    data, fitted, settings = fit(ROWS, bits=bits)
    assert own_taste(lists(data, fitted.parameters, settings, rerank=False)) > 0.5


@pytest.mark.parametrize(("dislike", "threshold"), [(0, 0), (-1, 0), (2, 3)])
def test_planted_dislikes_are_not_promoted(dislike, threshold):
    """Half of each group dislikes the same 12 items. The other half has not met them."""
    users, items = np.meshgrid(np.arange(200), np.arange(1000, 1012))
    hated = table(user=users.ravel(), item=items.ravel(), value=np.full(users.size, float(dislike)))
    rows = pa.concat_tables([with_values(np.full(len(ROWS), 5)), hated])
    data, fitted, settings = fit(rows, positive_above=threshold)
    assert lists(data, fitted.parameters, settings).item.astype(int).max() < 1000


def test_a_low_rating_counts_for_less_than_a_high_one():
    users = np.arange(0, 200, 4)
    twins = table(
        user=[*users, *users], item=[1000] * 50 + [1001] * 50, value=[1.0] * 50 + [5.0] * 50
    )
    data, fitted, settings = fit(pa.concat_tables([ROWS, twins]))
    found = lists(data, fitted.parameters, settings, k=242).set_index(["item", "user"]).score
    others = [str(user) for user in range(200, 400, 4)]
    assert (found["1001"][others] > found["1000"][others]).all()


def test_a_tiny_table_learns_too():
    pairs = [(u, i) for u in range(8) for i in range(8) if u % 2 == i % 2 and u != i]
    rows = table(user=[u for u, _ in pairs], item=[i for _, i in pairs], value=[1.0] * len(pairs))
    data, fitted, settings = fit(rows)
    found = lists(data, fitted.parameters, settings, k=1)
    assert found.user.tolist() == found.item.tolist()


@pytest.mark.parametrize("start", [0, 3])
@pytest.mark.parametrize("anchor", [0, 0.001, 20])
def test_the_papers_objective_never_rises(start, anchor):
    weights = {"alpha": anchor, "beta": anchor, "gamma": anchor, "trust_weight": 0.5}
    _, fitted, _ = fit(
        ROWS, TRUST, objective="paper", bits=16, relaxed_iterations=start, iterations=8, **weights
    )
    objectives = [s["objective"] for s in fitted.figures["steps"] if s["phase"] == "discrete"]
    assert all(after <= before + 1e-6 * abs(before) for before, after in pairwise(objectives))
    assert objectives[-1] < objectives[0]


@pytest.mark.parametrize("trust_model", ["factor", "distance"])
def test_the_reported_objective_is_the_papers(trust_model):
    free = {"alpha": 0, "beta": 0, "gamma": 0, "trust_weight": 3, "trust_model": trust_model}
    data, fitted, _ = fit(ROWS, TRUST, objective="paper", bits=16, iterations=3, **free)

    def products(space, name, a, b):
        users = signs(data, fitted.parameters, "user", "codes", a, 16)
        return (users * signs(data, fitted.parameters, space, name, b, 16)).sum(axis=1, dtype=float)

    scaled = 32 * (ROWS["value"].to_numpy() - 1) / 4 - 16
    expected = ((scaled - products("item", "codes", ROWS["user"], ROWS["item"])) ** 2).sum()
    if trust_model == "factor":
        expected += 3 * ((16 - products("user", "trustee_codes", *TRUST.columns[:2])) ** 2).sum()
    else:
        expected += 3 * (8 - products("user", "codes", *TRUST.columns[:2]) / 2).sum()
    assert fitted.figures["steps"][-1]["objective"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("objective", ["paper", "ranking"])
def test_dtmf_d_draws_linked_users_together(objective):
    def distance(weight):
        chosen = {"objective": objective, "trust_model": "distance", "trust_weight": weight}
        data, fitted, _ = fit(ROWS, TRUST, bits=32, iterations=4, **chosen)
        a, b = (signs(data, fitted.parameters, "user", "codes", c, 32) for c in TRUST.columns[:2])
        return (a != b).mean()

    assert distance(100) < 0.8 * distance(0)


def test_training_stops_once_it_has_converged():
    _, fitted, _ = fit(ROWS, objective="paper", bits=8, iterations=500, relaxed_iterations=500)
    assert len(fitted.figures["steps"]) < 200
    assert fitted.figures["steps"][-1]["changed"] <= 1e-4


def test_a_link_of_negative_weight_is_no_trust():
    distrust = TRUST.set_column(2, "value", [-np.ones(len(TRUST))])
    _, fitted, _ = fit(ROWS, distrust)
    assert ("user", "trustee_codes") not in fitted.parameters.entities


@pytest.mark.parametrize("objective", ["ranking", "paper"])
def test_a_budget_below_the_factors_changes_nothing(objective):
    data, whole, settings = fit(ROWS, TRUST, objective=objective)
    small, sharded, _ = fit(
        ROWS, TRUST, engine=LocalEngine(broadcast_mb=0.005), objective=objective
    )
    assert len(sharded.parameters.entities["user", "factors"].shards) > 1
    assert lists(small, sharded.parameters, settings).equals(
        lists(data, whole.parameters, settings)
    )


def test_item_codes_that_cannot_fit_are_refused_before_training():
    with pytest.raises(ConfigError, match=r"240 item ids.*engine.broadcast_mb"):
        fit(ROWS, engine=LocalEngine(broadcast_mb=0.001))


def test_no_likes_and_a_collapse_are_errors():
    with pytest.raises(DataError, match="positive_above"):
        fit(ROWS, positive_above=5)
    with pytest.raises(TrainingError, match="collapsed"):
        fit(ROWS, ridge=1e6)
    with pytest.raises(TrainingError, match="diverged"):
        fit(ROWS, confidence=1e38)


@pytest.mark.parametrize("objective", ["ranking", "paper"])
@pytest.mark.parametrize("stop", [1, 3, 4])
def test_a_checkpoint_resumes_to_the_same_model(objective, stop):
    given = {"objective": objective, "relaxed_iterations": 3, "iterations": 3, "tolerance": 0}
    data, unbroken, settings = fit(ROWS, TRUST, **given)
    broken = DTMFTrainer(data, settings)
    for _ in range(stop):
        broken.step()
    again, checkpoint = start_from(data, broken.parameters(), ROWS, TRUST)
    resumed = base.train(DTMFTrainer(again, settings, checkpoint))
    assert len(resumed.figures["steps"]) == 6 - stop
    for key in unbroken.parameters.entities:
        assert by_id(again, resumed.parameters, *key) == by_id(data, unbroken.parameters, *key)


def test_a_warm_start_begins_near_the_end_with_ids_added_and_gone():
    yesterday, today = ROWS.filter(pc.field("user") < 390), ROWS.filter(pc.field("user") >= 10)
    data, fitted, _ = fit(yesterday)
    settings = DTMFSettings(relaxed_iterations=1)
    again, model = start_from(data, fitted.parameters, today)
    warm = base.train(DTMFTrainer(again, settings, model))
    cold = base.train(DTMFTrainer(prepare(LocalEngine(), RATINGS, today), settings))
    assert warm.figures["steps"][0]["objective"] < 0.9 * cold.figures["steps"][0]["objective"]
    users = by_id(again, warm.parameters, "user", "codes")
    assert set(map(int, users)) == set(today["user"].to_pylist())


@pytest.mark.parametrize("objective", ["ranking", "paper"])
def test_an_update_changes_only_what_has_a_new_history(objective):
    data, fitted, settings = fit(ROWS, TRUST, objective=objective)
    news = table(
        user=[900] * 4 + [901] * 4 + [5], item=[0, 4, 8, 12, 1, 5, 9, 777, 777], value=[5.0] * 9
    )
    again, model = start_from(data, fitted.parameters, pa.concat_tables([ROWS, news]), TRUST)
    updated = fold_in(again, settings, model)
    assert updated.figures == {"changed_users": 3, "changed_items": 8, "changed_trustees": 2}
    for space in ("user", "item"):
        before = by_id(data, fitted.parameters, space, "codes")
        after = by_id(again, updated.parameters, space, "codes")
        assert {int(id_) for id_ in after if after[id_] != before.get(id_)} <= set(
            news[space].to_pylist()
        )
    if objective == "ranking":
        found = lists(again, updated.parameters, settings)
        assert own_taste(found[found.user.isin(["900", "901"])]) > 0.7
