import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hashrec_spark.arrays import from_half
from hashrec_spark.families.plug import NearestPlug
from hashrec_spark.lists.driver import for_users
from hashrec_spark.lists.settings import RecommendSettings
from tests.support import by_id, fit, lists, planted, reload, table

ROWS, TRUST = planted()
# User 1000 has only links, to users of taste 1. User 1001 has seen everything.
TRUST = pa.concat_tables(
    [TRUST, table(truster=[1000] * 8, trustee=range(1, 33, 4), value=[1.0] * 8)]
)
ROWS = pa.concat_tables([ROWS, table(user=[1001] * 240, item=range(240), value=[3.0] * 240)])
SEEN = ROWS.to_pandas().astype(str).groupby("user").item.agg(set)
ITEMS = st.sets(st.integers(0, 245).map(str), min_size=1)


@pytest.fixture(scope="module")
def model():
    data, fitted, settings = fit(ROWS, TRUST, bits=64)
    return data, fitted.parameters, settings


def scored(model, sides, rows=ROWS, **settings):
    data, parameters, trained = model
    loaded = reload(data, parameters, rows, TRUST, settings.get("mode", "items"), **sides)
    return lists(*loaded, trained, **settings)


def test_a_stored_model_gives_the_same_lists(model):
    assert scored(model, {}).equals(lists(*model))


def test_pure_hamming_lists_equal_brute_force(model):
    users, items = (by_id(*model[:2], space, "codes") for space in ("user", "item"))
    likes = by_id(*model[:2], "item", "likes")
    found = lists(*model, rerank=False).groupby("user")
    for user in map(str, range(0, 400, 20)):
        apart = {
            i: (int.from_bytes(users[user]) ^ int.from_bytes(c)).bit_count()
            for i, c in items.items()
        }
        unseen = (item for item in items if item not in SEEN[user])
        top = sorted(unseen, key=lambda i: (apart[i], -int.from_bytes(likes[i], "little")))[:10]
        assert found.get_group(user).item.tolist() == top
        assert found.get_group(user).score.tolist() == [1 - apart[item] / 64 for item in top]


def test_reranked_scores_are_the_factors_products(model):
    users, items = (
        {
            id_: from_half(np.frombuffer(row, np.uint16))
            for id_, row in by_id(*model[:2], s, "factors").items()
        }
        for s in ("user", "item")
    )
    data, parameters, trained = model
    plug = NearestPlug(parameters, "user", "item", trained.bits, rerank=True)
    likes, settings = parameters.entities["item", "likes"], RecommendSettings(candidates=240)
    rows = for_users(data, plug, likes, settings).rows(data)
    found = rows.frame().to_pandas().query("user == '7'")
    products = sorted(
        (users["7"] @ row for item, row in items.items() if item not in SEEN["7"]), reverse=True
    )
    np.testing.assert_allclose(found.score, products[:10], rtol=1e-5)


@given(st.none() | ITEMS, ITEMS, ITEMS, st.sampled_from([1, 10, 300]), st.booleans(), st.booleans())
def test_filters_combine_and_everyone_gets_all_that_they_can(
    model, allow, deny, barred, k, unseen, rerank
):
    users = ["3", "1000", "1001", "stranger"]
    pairs = [(user, item) for user in users[1:] for item in barred]
    sides = {
        "queries": table(user=[*users, "3"]),
        "deny": table(item=deny),
        "exclude": table(user=[u for u, _ in pairs], item=[i for _, i in pairs]),
    } | ({"allow": table(item=allow)} if allow else {})
    open_to_all = (allow or SEEN["1001"]) & SEEN["1001"] - deny
    eligible = {
        user: open_to_all
        - (barred if user != "3" else set())
        - (SEEN.get(user, set()) if unseen else set())
        for user in users
    }
    if not any(eligible.values()):
        return
    found = scored(model, sides, k=k, exclude_seen=unseen, rerank=rerank)
    assert set(found.user) <= set(users)
    for user in users:
        own = found[found.user == user]
        assert len(set(own.item)) == len(own) == min(k, len(eligible[user]))
        assert set(own.item) <= eligible[user]
        assert own["rank"].tolist() == list(range(1, len(own) + 1))
        assert own.score.is_monotonic_decreasing


def test_each_kind_of_user_has_its_origin(model):
    found = scored(model, {"queries": table(user=["3", "1000", "1001", "stranger"])})
    origins = found.groupby("user").origin.agg(set).to_dict()
    assert origins == {"3": {"model"}, "1000": {"trust"}, "stranger": {"popular"}}
    assert (found.query("user == '1000'").item.astype(int) % 4 == 1).mean() > 0.5
    counts = ROWS.to_pandas().query("value > 2").astype(str).item.value_counts()
    assert counts[found.query("user == 'stranger'").item].tolist() == counts[:10].tolist()


def test_seen_items_come_from_the_latest_rows(model):
    first = lists(*model).query("user == '3'").item.astype(int).tolist()
    later = pa.concat_tables([ROWS, table(user=[3, 2000], item=[first[0], 0], value=[5.0, 5])])
    found = scored(model, {}, later)
    now = found.query("user == '3'").item.astype(int).tolist()
    assert first[0] not in now
    assert len(set(now) & set(first)) >= 7
    assert set(found.query("user == '2000'").origin) == {"model"}
    assert (found.query("user == '2000'").item.astype(int) % 4 == 0).mean() > 0.5
    assert "0" not in set(found.query("user == '2000'").item)


@pytest.mark.parametrize("rerank", [True, False])
@pytest.mark.parametrize(
    ("mode", "queries"), [("similar_items", 240), ("similar_users", 402), ("users", 240)]
)
def test_the_other_modes_follow_the_tastes(model, mode, queries, rerank):
    found = lists(*model, mode=mode, k=5, rerank=rerank)
    query, listed = found.user, found.item
    assert query.value_counts().tolist() == [5] * queries
    assert (query.astype(int) % 4 == listed.astype(int) % 4).mean() > 0.65
    if mode == "users":
        assert not any(item in SEEN[user] for item, user in zip(query, listed, strict=True))
    else:
        assert (query != listed).all()
