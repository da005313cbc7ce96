"""What the blend promises, on small worlds whose answers are plain."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hashrec_spark.families import base
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.item_side import item_side
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.trainer import DTMFTrainer
from hashrec_spark.layout import Layout
from tests import support
from tests.local_engine import LocalEngine

DAY, START = 86_400_000, 1_700_000_000_000
COUNTS, SHOP = Layout(), Layout(events=("buy", "cart"), goal=("buy",))


def fit(rows, layout=COUNTS, engine=None, items=None, profiles=None, **settings):
    rows = pd.DataFrame(rows)
    rows = pa.Table.from_pandas(rows.assign(value=rows.get("value", 1.0)), preserve_index=False)
    rows = pa.Table.from_batches(rows.to_batches(len(rows) // 3 + 1))
    data = prepare(engine or LocalEngine(), layout, rows, items=items, profiles=profiles)
    chosen = DTMFSettings(**settings)
    return data, base.train(DTMFTrainer(data, chosen)), chosen


def lists(model, **settings):
    found = support.lists(model[0], model[1].parameters, model[2], **settings)
    return found.astype({"user": int, "item": int})


def walks(users=900, items=150, length=12, dated=False):
    """Each user walks round a circle of items, so the next is the last one plus 1."""
    random = np.random.default_rng(0)
    user, step = np.divmod(np.arange(users * length), length)
    first = random.integers(items, size=users)[user]
    time = START + (random.integers(100, size=users)[user] + 3 * step) * DAY if dated else step
    return pd.DataFrame({"user": user, "item": (first + step) % items, "time": time})


def tastes(users=800, items=160, each=14, seed=0):
    """A user likes the items that equal them modulo 4."""
    random = np.random.default_rng(seed)
    picks = random.random((users, items // 4)).argsort(axis=1)[:, :each]
    user = np.repeat(np.arange(users), each)
    return pd.DataFrame({"user": user, "item": picks.ravel() * 4 + user % 4})


@pytest.mark.parametrize("dated", [False, True])
def test_the_next_item_comes_first(dated):
    rows = walks(dated=dated)
    model = fit(rows)
    following = (rows.groupby("user").item.last() + 1) % 150
    assert (lists(model, k=1).set_index("user").sort_index().item == following).mean() > 0.95
    figures = model[1].figures["blend"]
    assert figures["ndcg"] > figures["factors"] > figures["popularity"]
    assert sum(figures["shares"].values()) == pytest.approx(1, abs=0.01)


def test_a_code_follows_what_its_user_did_last():
    rows = walks(length=40)
    found = lists(fit(rows), k=3, rerank=False)
    ahead = (found.item - found.user.map(rows.groupby("user").item.last())) % 150
    assert (ahead < 10).mean() > 0.8


def test_events_of_one_time_have_no_order():
    rows = walks().assign(time=lambda own: own.time // 4)
    shuffled = rows.sample(frac=1, random_state=0)
    found = lists(fit(shuffled, engine=LocalEngine(broadcast_mb=0.01)))
    pd.testing.assert_frame_equal(found, lists(fit(rows)))


def test_nothing_that_is_held_out_reaches_a_signal():
    """Each user's last item is drawn at random, so only a leak could find it."""
    rows = walks(users=3000, items=400)
    last = rows.time == rows.time.max()
    rows.loc[last, "item"] = np.random.default_rng(1).integers(400, size=last.sum())
    figures = fit(rows)[1].figures["blend"]
    chance = (1 / np.log2(np.arange(10) + 2)).sum() / 389
    assert figures["users"] > 300
    assert max(figures["ndcg"], figures["factors"]) < 2.5 * chance


def test_held_out_rows_are_folded_back_in():
    rows = walks()
    last = rows.time == rows.time.max()
    rows.loc[last & (rows.item < 30), "item"] = 500  # an item that only held-out rows have
    data, fitted, settings = fit(rows)
    side = item_side(data, fitted.parameters, settings)
    (item,) = data.spaces["item"].find(pa.array(["500"], pa.large_string()))
    assert item in side.signals.tables.following.columns
    assert 1 / side.signals.item_features[item, 15] > 0.1


def test_a_cart_is_evidence_and_only_a_purchase_is_seen():
    bought = tastes().assign(event="buy")
    first = bought.groupby("user").cumcount() == 0
    rows = pd.concat([bought.assign(event="cart"), bought[~first]])
    found = lists(fit(rows, SHOP))
    assert found.merge(bought[~first]).empty
    assert len(found.query("rank == 1").merge(bought[first])) > 0.95 * 800


@pytest.mark.parametrize("users", [40, 800])
def test_low_ratings_are_not_likes(users):
    fans = tastes(users, items=100, each=15).assign(value=lambda own: 4.0 + own.item % 3 // 2)
    critic = pd.DataFrame({"item": [*range(0, 80, 4), 1, 5, 9], "value": [1.0] * 20 + [5.0] * 3})
    model = fit(pd.concat([fans, critic.assign(user=9999)])[list(fans)], support.RATINGS)
    assert (lists(model).query("user == 9999").item % 4 == 1).all()


@pytest.mark.parametrize(
    "values", [[1.0] * 8 + [2.0] * 4 + [3.0] * 2 + [4.0, 5.0], [0.99, 1.5, 4.25, 19.99]]
)
def test_counts_and_prices_are_no_scale(values):
    rows = tastes().assign(value=lambda own: np.resize(values, len(own)))
    _, fitted, _ = fit(rows, support.RATINGS, relaxed_iterations=1)
    assert fitted.parameters.entities["item", "likes"].whole().sum() == len(rows)


@pytest.mark.parametrize("objective", ["ranking", "paper"])
@pytest.mark.parametrize(("layout", "absurd"), [(support.RATINGS, 1e30), (COUNTS, 1e308)])
def test_one_absurd_value_counts_as_the_greatest_usual_one(layout, absurd, objective):
    rows = tastes(200).assign(value=lambda own: 1.0 + (own.item // 4 + own.user) % 5)
    place = rows.value.idxmax()
    spoiled = rows.assign(value=rows.value.mask(rows.index == place, absurd))
    clean, other = (
        lists(fit(own, layout, objective=objective, iterations=1)) for own in (rows, spoiled)
    )
    assert len(clean.merge(other, on=["user", "item"])) > 0.95 * len(clean)


def test_new_items_reach_the_users_who_want_them():
    numbers = np.arange(168)
    items = pa.table({"item": numbers, "genre": [f"genre {n % 4}" for n in numbers]})
    model = fit(tastes(), items=items)
    found = lists(model, explain=True)
    new = found[found.item >= 160]
    assert set(new.origin) == {"new"}
    assert set(found[found.item < 160].origin) == {"model"}
    assert 0.01 < len(new) / len(found) < 0.16
    assert set(new.item % 4) == {0, 1, 2, 3}
    assert (new.item % 4 == new.user % 4).all()
    similar = lists(model, mode="similar_items").query("user == 160")
    assert (similar.item.astype(int) % 4 == 0).all()


def test_a_new_user_gets_the_list_of_their_profile():
    users = np.arange(840)
    columns = {"club": [f"c{n % 4}" for n in users], "town": [f"t{n // 4 % 7}" for n in users]}
    profiles = pa.table({"user": users, **columns, "mail": [f"m{n}" for n in users]})
    found = lists(fit(tastes(), profiles=profiles), explain=True).query("user >= 800")
    assert len(found) == 400
    assert (found.item % 4 == found.user % 4).all()
    assert set(found.reason) == {"profile"}


def test_buying_again_is_learned():
    """Everyone buys one staple on each visit, beside things that they never buy again."""
    rows = walks(dated=True)
    staples = rows.assign(item=200 + rows.user % 50)
    found = lists(fit(pd.concat([rows, staples])), k=2, exclude_seen=False, explain=True)
    assert (found.item == 200 + found.user % 50).sum() > 0.95 * 900
    assert len(found.merge(rows)) < 0.1 * 900


def test_a_reason_names_the_item_behind_it():
    rows = walks()
    found = lists(fit(rows), k=1, explain=True).query("reason == 'next'")
    assert len(found) > 450
    assert (found.because.astype(int) == found.user.map(rows.groupby("user").item.last())).all()


def test_with_few_rows_the_weights_are_fixed():
    model = fit(tastes(40))
    assert not len(model[1].parameters.shared["networks.unseen.used"])
    found = lists(model)
    assert (found.item % 4 == found.user % 4).mean() > 0.95
