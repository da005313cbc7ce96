"""Lists of every kind, origin and family, against rules that are written the slow, obvious way."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hashrec_spark.arrays import from_half
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.errors import DataError
from hashrec_spark.evaluation.generated import Size, shop
from hashrec_spark.families.base import train
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.trainer import DTMFTrainer
from hashrec_spark.families.plug import NearestPlug
from hashrec_spark.layout import Layout
from hashrec_spark.lists import driver, modes, rules
from hashrec_spark.lists.newcomers import WithNewcomers
from hashrec_spark.lists.settings import RecommendSettings
from tests import tensors
from tests.local_engine import LocalEngine
from tests.support import RATINGS, by_id, planted, table

ITEMS, USERS = 60, 40
ROWS, TRUST = planted(Size(users=USERS - 4, items=ITEMS - 5, ratings=400, links=80, groups=4))
# The last users have only links, or only a profile. The last items have only a row in the table.
TRUST = pa.concat_tables([TRUST, table(truster=[36, 36, 37], trustee=[1, 2, 3], value=[1.0] * 3)])
TRIPLES = tensors.planted(300, (USERS, 3))


@pytest.fixture(scope="module")
def matrix():
    tables = {"items": table(item=range(ITEMS)), "profiles": table(user=range(USERS))}
    data = prepare(LocalEngine(), RATINGS, ROWS, TRUST, **tables)
    trained = DTMFSettings(bits=32)
    return data, train(DTMFTrainer(data, trained)).parameters, trained


@pytest.fixture(scope="module")
def tensor():
    fit = tensors.Fit(TRIPLES, iterations=2, bits=16)
    return fit.data, fit.parameters, fit.settings


@dataclass
class Case:
    """Random rules, and the rows of the tables that they read. Some ids have no row."""

    settings: RecommendSettings
    items: dict
    profiles: dict

    @classmethod
    def drawn(cls, seed, **options):
        random = np.random.default_rng(seed)

        def one(*values):
            return values[random.integers(len(values))]

        def several(values):
            return one(None, *[random.choice(values, one(0, 1, 2, 2)).tolist()] * 5)

        chosen = {
            "where": "eligible",
            "match": one({"a": "x"}, {"a": "x", "b": "y"}),
            "max_per": one({"x": one(1, 3)}, {"x": 2, "y": one(1, 2)}),
            "boost": "boost",
            "promote": {"where": "promoted", "slots": one(1, 2, 20)},
            "group": "product",
        }
        chosen = {name: rule for name, rule in chosen.items() if random.random() < 0.55}
        kinds, products = one(2, 5, 30), one(8, 40)
        items = {
            item: {
                "eligible": one(True, True, True, False, None),
                "promoted": one(True, False, False, False, None),
                "boost": one(1.0, 1.0, 1.5, 40.0, 0.01, None),
                "match_0": ["de"] if item == 0 else several(["de", "fr", "it"]),
                "match_1": 1.0 if item == 0 else one(1.0, 2.0, None),
                "cap_0": one(None, *map(str, range(kinds))),
                "cap_1": several(range(6)),
                "group_0": one(None, *range(products)),
            }
            for item in range(ITEMS + 2)
            if item % 13 != 7
        }
        profiles = {
            user: {"match_0": one("de", "de", "fr", "xx", None), "match_1": several([1, 2, 3])}
            for user in range(USERS + 2)
            if user % 11 != 5
        }
        profiles[0] = {"match_0": "de", "match_1": [1]}
        options = {"k": one(1, 4, 10, 70), "candidates": 1, "explain": one(True, False)} | options
        options = {"rerank": one(True, False), "exclude_seen": one(True, True, False)} | options
        return cls(RecommendSettings(**chosen, **options).applicable, items, profiles)

    def rules(self, data):
        s = self.settings
        asked = {"eligible": s.where, "promoted": s.promote, "boost": s.boost, "group_0": s.group}
        matched = [f"match_{n}" for n in range(len(s.match))]
        names = [name for name, rule in asked.items() if rule]
        names += [*matched, *(f"cap_{n}" for n in range(len(s.max_per)))]
        items, profiles = (
            pa.Table.from_pylist([{"id": str(id_), **row} for id_, row in rows.items()])
            for rows in (self.items, self.profiles)
        )
        items = pa.Table.from_batches(items.select(["id", *names]).to_batches(25))
        profiles = pa.Table.from_batches(profiles.select(["id", *matched]).to_batches(25))
        return rules.from_tables(data, s, items if names else None, profiles if matched else None)

    def values(self, item, column, rows=None):
        value = (rows or self.items).get(item, {}).get(column)
        return set(value) if isinstance(value, list) else {value} - {None}

    def promoted(self, item):
        return bool(self.settings.promote) and self.values(item, "promoted") == {True}

    def allows(self, user, seen, item):
        s = self.settings
        return (
            item not in seen
            and (not s.where or self.values(item, "eligible") == {True})
            and all(
                self.values(item, f"match_{n}") & self.values(user, f"match_{n}", self.profiles)
                for n in range(len(s.match))
            )
            and not (s.group and any(self.same_product(item, own) for own in seen))
        )

    def same_product(self, a, b):
        return self.values(a, "group_0") & self.values(b, "group_0")

    def fits(self, items):
        limits = {f"cap_{n}": most for n, most in enumerate(self.settings.max_per.values())}
        limits |= {"group_0": 1} if self.settings.group else {}
        return len(set(items)) == len(items) and all(
            count <= most
            for column, most in limits.items()
            for count in Counter(v for item in items for v in self.values(item, column)).values()
        )

    def greedy(self, ordered):
        """The promoted first, then anything, each in this order while they fit."""
        s, chosen = self.settings, []
        slots = min(s.promote.slots, s.k) if s.promote else 0
        for length, own in ((slots, filter(self.promoted, ordered)), (s.k, ordered)):
            for item in own:
                if len(chosen) < length and self.fits([*chosen, item]):
                    chosen.append(item)
        return chosen

    def check(self, listed, allowed):
        s = self.settings
        assert set(listed) <= set(allowed)
        assert self.fits(listed)
        assert len(listed) <= s.k
        if len(listed) < s.k:
            assert not any(self.fits([*listed, item]) for item in allowed)
        held = [item for item in listed if self.promoted(item)]
        if s.promote and len(held) < min(s.promote.slots, s.k):
            assert not any(self.fits([*held, item]) for item in allowed if self.promoted(item))


def lists_of(lister, data):
    """{query: [target]}, after checking what holds for every list."""
    found = {}
    for block in lister.blocks.values:
        for batch in lister.rows(data).function(block):
            for row in batch.to_pylist():
                *query, target = (int(id_) for id_ in list(row.values())[: len(lister.spaces)])
                own = found.setdefault(tuple(query), [])
                assert row["rank"] == len(own) + 1
                assert not own or row["score"] <= own[-1][1]
                assert ("reason" in row) == lister.explains
                own.append((target, row["score"]))
    return {query: [target for target, _ in own] for query, own in found.items()}


def seen_by(rows):
    found = {}
    for *query, target in rows:
        found.setdefault(tuple(query), set()).add(target)
    return found


SEEN = seen_by(zip(ROWS["user"].to_pylist(), ROWS["item"].to_pylist(), strict=True))
SEEDS = st.integers(0, 10**6)


def made(model, case):
    data = model[0]
    return lists_of(modes.with_rules(*model, case.settings, case.rules(data)), data)


@given(SEEDS)
def test_no_rule_is_broken_and_no_list_is_needlessly_short(matrix, seed):
    case = Case.drawn(seed)
    found = made(matrix, case)
    for user in range(USERS):
        seen = SEEN.get((user,), ()) if case.settings.exclude_seen else ()
        allowed = [item for item in range(ITEMS) if case.allows(user, seen, item)]
        case.check(found.get((user,), []), allowed)


@settings(max_examples=12)
@given(SEEDS)
def test_the_rules_hold_for_a_tensor(tensor, seed):
    case = Case.drawn(seed)
    found = made(tensor, case)
    for query, seen in seen_by(TRIPLES.tolist()).items():
        own = seen if case.settings.exclude_seen else ()
        allowed = [item for item in set(TRIPLES[:, 2]) if case.allows(query[0], own, item)]
        case.check(found.get(query, []), allowed)


@settings(max_examples=12)
@given(SEEDS)
def test_the_rules_hold_for_similar_items(matrix, seed):
    case = Case.drawn(seed, mode="similar_items")
    found = made(matrix, case)
    for item in range(ITEMS):
        allowed = [other for other in range(ITEMS) if case.allows(None, {item}, other)]
        case.check(found.get((item,), []), allowed)


@given(SEEDS, st.sampled_from([60, 2**20]))
def test_an_audience_holds_only_users_who_may_be_given_the_item(matrix, seed, budget):
    case, engine = Case.drawn(seed, mode="users"), matrix[0].engine
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "budget", budget)
        found = made(matrix, case)
    for item in range(ITEMS):
        seen = SEEN if case.settings.exclude_seen else {}
        allowed = {u for u in range(USERS) if case.allows(u, seen.get((u,), ()), item)}
        own = found.get((item,), [])
        assert set(own) <= allowed
        assert len(set(own)) == len(own) == min(case.settings.k, len(allowed))


def test_audiences_are_the_same_when_the_users_do_not_fit_one_broadcast(matrix, monkeypatch):
    case = Case(RecommendSettings(mode="users", k=20_000), {}, {})
    lister = modes.with_rules(*matrix, case.settings, None)
    monkeypatch.setattr(matrix[0].engine, "budget", 60)
    in_parts = lists_of(modes.with_rules(*matrix, case.settings, None), matrix[0])
    assert in_parts == lists_of(lister, matrix[0])


@given(SEEDS)
def test_with_every_item_a_candidate_lists_equal_the_slow_rankers(matrix, seed):
    data, model, trained = matrix
    case = Case.drawn(seed, rerank=True, candidates=ITEMS, exclude_seen=True)
    plug = NearestPlug(model, "user", "item", trained.bits, True)
    likes = model.entities["item", "likes"]
    found = lists_of(driver.for_users(data, plug, likes, case.settings, case.rules(data)), data)
    users, items = (
        {
            int(id_): from_half(np.frombuffer(row, np.uint16))
            for id_, row in by_id(data, model, space, "factors").items()
        }
        for space in ("user", "item")
    )
    learned = set(ROWS["item"].to_pylist())
    for (user,), seen in SEEN.items():
        scores = {}
        for item in (item for item in range(ITEMS) if case.allows(user, seen, item)):
            boost = max(case.values(item, "boost") or {1}) if case.settings.boost else 1
            score = users[user] @ items[item]
            scores[item] = score * boost if score > 0 else score / boost
        if any(case.promoted(item) for item in set(scores) - learned):
            continue  # those tie, so any of them is right
        ordered = sorted(set(scores) & learned, key=scores.get, reverse=True)
        expected = sorted(case.greedy(ordered), key=ordered.index)
        assert found.get((user,), [])[: len(expected)] == expected


@pytest.mark.parametrize("rerank", [True, False])
@pytest.mark.parametrize(
    ("rule", "row"),
    [({"boost": "b"}, {"boost": 1e11}), ({"promote": {"where": "p"}}, {"promoted": True})],
)
def test_a_favoured_item_is_found_though_it_is_not_near(matrix, rule, row, rerank):
    data, model, trained = matrix
    plug = NearestPlug(model, "user", "item", trained.bits, rerank)

    def first_users(case):
        likes = model.entities["item", "likes"]
        lister = driver.for_users(data, plug, likes, case.settings, case.rules(data))
        return lists_of(lister, data)[0,]

    everything = first_users(Case(RecommendSettings(k=ITEMS, rerank=rerank), {0: {}}, {0: {}}))
    far = everything[10]
    asked = RecommendSettings(k=1, candidates=1, rerank=rerank, **rule)
    assert first_users(Case(asked, {far: row}, {0: {}})) == [far]


@given(SEEDS)
def test_users_with_no_history_get_their_segments_list_within_the_rules(matrix, seed):
    (data, model, trained), case = matrix, Case.drawn(seed)
    ids = data.spaces["item"].ids.whole().to_pylist()
    trending = np.int32([[*map(ids.index, map(str, range(20, 40))), -1]])
    plug = WithNewcomers(
        NearestPlug(model, "user", "item", trained.bits, True),
        data.spaces["user"],
        Sharded.of(data.engine, [np.zeros(USERS, np.int32)]),
        data.engine.share((trending, np.float32([np.arange(21, 0, -1)]))),
    )
    likes = model.entities["item", "likes"]
    found, plain = (
        lists_of(driver.for_users(data, own, likes, case.settings, case.rules(data)), data)
        for own in (plug, plug.others)
    )
    assert all(found.get((user,)) == plain.get((user,)) for user in range(38))
    allowed = [item for item in range(ITEMS) if case.allows(39, (), item)]
    case.check(listed := found.get((39,), []), allowed)
    if not (case.settings.boost or case.settings.promote):
        expected = case.greedy([item for item in allowed if 20 <= item < 40])
        assert listed[: len(expected)] == expected


def test_a_new_items_audience_comes_from_its_attributes():
    events, items, _ = shop()
    rows = events.select(["user", "item"]).append_column("value", [np.ones(len(events))])
    data = prepare(LocalEngine(), Layout(), rows, items=items.select(["item", "category"]))
    trained = DTMFSettings(bits=32)
    model = train(DTMFTrainer(data, trained)).parameters
    found = lists_of(modes.lister(data, model, trained, RecommendSettings(mode="users")), data)
    new = items.filter(items["is_new"])["item"].to_pylist()
    assert np.mean([user % 8 == item % 8 for item in new for user in found[item,]]) > 0.8


def test_a_match_that_no_profile_meets_is_refused(matrix):
    asked = RecommendSettings(match={"country": "sold_in"})
    case = Case(asked, {0: {"match_0": ["DE"]}}, {0: {"match_0": "de"}})
    with pytest.raises(DataError, match=r"no profile has a `country`.*'DE'"):
        case.rules(matrix[0])
