"""The blend's kernels against slow twins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hashrec_spark.arrays import NO_TIME, Csr, from_half, to_half
from hashrec_spark.core.history import History
from hashrec_spark.kernels import asking, features, signals, timeline
from hashrec_spark.kernels.bits import pack, unpack
from hashrec_spark.kernels.embedding import Embedding
from hashrec_spark.kernels.explaining import strongest
from hashrec_spark.kernels.lanes import width
from hashrec_spark.kernels.sharpening import NEARBY, sharpen
from tests.support import csr

ITEMS = 9
seeds = st.integers(0, 2**16).map(np.random.default_rng)


def sparse(random, rows, columns, share=0.4):
    return (random.random((rows, columns)) < share) * random.random((rows, columns), np.float32)


def events(random, count=30):
    rows, items = (random.integers(top, size=count, dtype=np.int32) for top in (3, ITEMS))
    times = np.where(random.random(count) < 0.1, NO_TIME, random.integers(6, size=count))
    kinds = random.choice([timeline.LIKE, 2, 3], count).astype(np.uint8)
    return rows, items, random.random(count, np.float32), times, kinds


def each_user(history):
    return (history.take(np.array([row])) for row in range(len(history.indptr) - 1))


def back(times):
    return (times > times[:, None]).sum(axis=1) + ((times == times[:, None]).sum(axis=1) - 1) / 2


@given(seeds)
def test_a_history_is_in_order_of_time_and_then_of_content(random):
    rows, items, values, times, kinds = events(random)
    history, order = (
        History.of(3, rows, items, values, times, kinds),
        np.lexsort((values, kinds, items, times, rows)),
    )
    assert history.entries.rows.tolist() == rows[order].tolist()
    for found, wanted in zip(history[1:], (items, values, times, kinds), strict=True):
        assert found.tolist() == wanted[order].tolist()


@given(seeds)
def test_preferences_add_evidence_and_favour_the_recent(random):
    for own in each_user(History.of(3, *events(random))):
        likes = np.isin(np.arange(ITEMS), own.items[own.events == timeline.LIKE]) * 2.0
        worth, recency = np.array([0, 0, 0.3, 0.1, 0], "f4"), np.array([0.5, 4, 2], "f4")
        places = timeline.places_back(own.indptr, own.times)
        found = timeline.preferences(
            csr([likes]), own.entries, own.events, places, worth, recency, ITEMS
        )
        assert sorted(found.columns) == sorted(set(own.items))
        for item, value in zip(found.columns, found.values, strict=True):
            mine = own.items == item
            base = likes[item] + worth[np.unique(own.events[mine])].sum()
            assert value == pytest.approx(base * (0.5 + 4 / (1 + back(own.times)[mine].min() / 2)))


@given(seeds)
def test_a_summary_weighs_each_item_by_its_events(random):
    for own in each_user(History.of(3, *events(random))):
        found, weights, figures, context = timeline.summarise(
            own.entries, own.times, own.events, 9, 9.0, ITEMS
        )
        visits = np.array([len(set(own.times[own.times > time])) for time in own.times])
        ways = [visits >= 0, 1 / (1 + back(own.times) / 2), 0.5**visits, visits == 0]
        assert sorted(found.columns) == sorted(set(own.items))
        for item, weight, figure in zip(found.columns, weights, figures, strict=True):
            mine = own.items == item
            assert weight[:4] == pytest.approx([(way * own.values)[mine].max() for way in ways])
            bought = len(set(own.times[mine & (own.events == timeline.LIKE)]))
            counts = [bought, np.sum(mine & (own.events == 2)), np.sum(mine & (own.events == 3))]
            assert figure[[0, 3, 5]] == pytest.approx(np.log1p(counts))
            latest = np.log1p(back(own.times)[mine].min())
            assert figure[14:] == pytest.approx([weight[0], latest])
        if len(figures):
            assert context[0, 5] == pytest.approx(figures[:, 0].mean() - np.log(2), abs=1e-5)


@given(seeds)
def test_a_tally_counts_each_user_once_at_their_last_event(random):
    history, wanted = History.of(3, *events(random)), np.zeros((ITEMS, 3))
    found = timeline.tally(history.entries, history.times, history.events, 5, 100.0, ITEMS)
    for own in each_user(history):
        for item in set(own.items):
            last = own.times[own.items == item].max()
            trend = 0 if last == NO_TIME else np.exp((last - 5) / 10)
            wanted[item] += 1, np.sum((own.items == item) & (own.events == 2)), trend
    assert found[:, [timeline.USERS, 3, timeline.TRENDS + 2]] == pytest.approx(wanted, rel=1e-5)


@given(seeds)
def test_a_pool_holds_the_eligible_items_with_their_shares(random):
    own, table = sparse(random, 4, ITEMS, 0.3) > 0, sparse(random, ITEMS, ITEMS)
    barred, eligible = sparse(random, 4, ITEMS, 0.2) > 0, random.random(ITEMS) < 0.8
    asked, weights = csr(own * ITEMS), random.random((own.sum(), 8), np.float32)
    lookup = signals.Lookup(asked, weights, csr(table), signals.NEIGHBOURS, np.ones(8, "f4"))
    given = random.integers(-1, ITEMS, (4, 2), np.int32)
    scratch = np.zeros(ITEMS, np.int32), np.zeros((200, signals.SUMS), np.float32)
    found, shares, entries, _ = signals.pool(
        signals.padded((lookup,)),
        asked,
        given,
        csr(barred),
        eligible,
        np.ones(signals.SUMS, "f4"),
        20,
        *scratch,
    )
    assert not any(array.any() for array in scratch)
    for user, items in enumerate(found):
        sums = table[own[user]].T @ weights[slice(*asked.indptr[user : user + 2])]
        reached = own[user] | sums.any(axis=1) | np.isin(np.arange(ITEMS), given[user])
        listed, best = items >= 0, sums[~own[user]].max(axis=0, initial=0)
        assert sorted(items[listed]) == np.flatnonzero(reached & eligible & ~barred[user]).tolist()
        wanted = np.divide(sums, best, out=np.zeros_like(sums), where=best > 0)
        assert shares[user, listed, :8] == pytest.approx(wanted[items[listed]], rel=1e-4)
        mine = entries[user] >= 0
        assert asked.columns[entries[user, mine]].tolist() == [
            i for i in items[listed] if own[user, i]
        ]
        seeds = sums.any(axis=1) & ~own[user]
        hop = wanted.sum(axis=1)[seeds] @ table[seeds]
        hop = hop / hop[seeds].max() if hop[seeds].any() else 0 * hop
        assert shares[user, listed, signals.SECOND_HOP] == pytest.approx(
            hop[items[listed]], rel=1e-4
        )


@given(seeds)
def test_likeness_directions_and_the_strongest_term(random):
    own, tokens, table = (
        sparse(random, 1, ITEMS, 0.7),
        sparse(random, ITEMS, 5),
        sparse(random, ITEMS, ITEMS),
    )
    mine, items = csr(own), np.arange(ITEMS, dtype=np.int32)[None]
    weights = random.random((len(mine.columns), 8), np.float32)
    found = features.likeness(mine, weights, csr(tokens), items, np.zeros((5, 8), "f4"))
    means = weights / np.maximum(weights.sum(axis=0), 1e-9)
    assert found[0] == pytest.approx(tokens @ tokens[mine.columns].T @ means, abs=1e-5)
    factors = to_half(random.normal(size=(ITEMS, 64)))
    units = from_half(factors) / np.linalg.norm(from_half(factors), axis=1, keepdims=True)
    mean = weights[:, 2] @ units[mine.columns]
    found = features.directions(mine, weights, np.array([2]), factors, width(64))
    assert found[0, 0] == pytest.approx(mean / max(np.linalg.norm(mean), 1e-9), abs=1e-5)
    terms = own.T * table
    wanted = np.where(terms.any(axis=0), terms.argmax(axis=0), -1)
    assert strongest(mine, csr(table), items)[0].tolist() == wanted.tolist()


@given(seeds)
def test_the_network_scores_what_was_assembled(random):
    def normal(*shape):
        return random.normal(size=shape).astype(np.float32)

    found, entries = np.array([[3, 0, 5, 1, 2, -1]], "i4"), np.array([[-1, 1, -1, 0, -1, -1]], "i4")
    shares, alike, vectors = np.abs(normal(1, 6, signals.SUMS)), normal(1, 6, 8), normal(1, 4, 64)
    factors, items, own, user = (
        to_half(normal(ITEMS, 64)),
        normal(ITEMS, 16),
        normal(2, 16),
        normal(1, 8),
    )
    pooled = found, shares, entries, normal(1, signals.SUMS)
    x = features.assemble(pooled, alike, vectors, factors, items, own, user, width(64))
    listed = found[0, :5]
    dots, unit = from_half(factors)[listed] @ vectors[0].T, items[listed, 15:]
    tastes = [
        dots[:, :1] * user[0, 7],
        dots[:, 1:] * unit,
        dots[:, :1],
        dots[:, :1] * unit * user[0, 6],
    ]
    plain = np.hstack([np.minimum(shares[0, :5], 3), alike[0, :5], *tastes, np.zeros((5, 2))])
    rest = [items[listed], own[entries[0, :5]] * (entries[0, :5, None] >= 0), user.repeat(5, 0)]
    assert x[0, :5, : features.LOGS] == pytest.approx(plain, abs=1e-3)
    logs = np.log2(np.maximum(plain, 0) + features.FLOOR)
    assert x[0, :5, features.LOGS : features.ITEM] == pytest.approx(logs, abs=0.09)
    assert x[0, :5, features.ITEM :] == pytest.approx(np.hstack(rest))

    used, linear = np.arange(signals.SUMS, features.FEATURES, 3), normal(features.FEATURES)
    linear[: signals.SUMS] = linear[features.USER :] = 0
    network = features.Network(
        used, linear, normal(len(used), features.HIDDEN), *normal(2, features.HIDDEN)
    )
    layer = np.maximum(x[0, :5][:, used] @ network.hidden + network.bias, 0)
    wanted = [*(x[0, :5] @ linear + layer @ network.out), -np.inf]
    assert features.logits(x, found, network)[0] == pytest.approx(wanted, abs=0.01)


@given(seeds)
def test_sharpening_flips_each_bit_that_lowers_the_loss(random):
    anchors = random.normal(0, 0.02, (1, 70)).astype(np.float32)
    items, shares = np.sign(random.normal(size=(NEARBY, 70))), random.dirichlet([1] * NEARBY, 1)

    def loss(code):
        scores = items @ code / 7
        return np.log(np.exp(scores).sum()) - shares[0] @ scores - anchors[0] @ code

    wanted, closest = np.sign(anchors[0]), 1
    for bit in range(70):
        flipped = wanted * np.where(np.arange(70) == bit, -1, 1)
        closest = min(closest, abs(loss(flipped) - loss(wanted)))
        wanted = min(wanted, flipped, key=loss)
    codes, nearby = pack(anchors), np.arange(NEARBY, dtype=np.int32)[None]
    sharpen(codes, anchors, nearby, shares.astype("f4"), pack(items), 7.0, 1)
    assert closest < 1e-5 or unpack(codes, 70)[0].tolist() == wanted.tolist()


def test_rows_keep_their_places_under_a_mask():
    rows = Csr(np.array([0, 2, 2, 5]), np.arange(5, dtype="i4"), np.ones(5, "f4"))
    assert rows.where(np.array([0, 1, 1, 0, 1], bool)).indptr.tolist() == [0, 1, 1, 3]


@given(seeds)
def test_what_is_asked_of_the_scan_and_the_tables(random):
    factors, gram = to_half(random.normal(size=(2, 10))), np.diag(random.random(10, np.float32))
    directions, context = random.random((2, 3, 10), np.float32), np.zeros((2, 8), np.float32)
    vectors, queries = asking.tastes(factors, directions, gram, 0.4, context, width(10))
    floats = from_half(factors)
    spread, length = np.diag(floats @ gram @ floats.T), np.linalg.norm(floats, axis=1)
    assert vectors.tolist() == np.concatenate((floats[:, None], directions), 1).tolist()
    assert queries == pytest.approx(floats / length[:, None] + 0.4 * directions[:, 0], abs=1e-5)
    wanted = np.stack((np.log2(spread + 1e-4), 1 / length, 5 / np.sqrt(spread)), 1)
    assert context[:, [4, 6, 7]] == pytest.approx(wanted, abs=1e-4)
    embedding = Embedding(random.normal(size=(10, 7)).astype("f4"), np.ones(2, "f4"))
    wanted = np.hstack((floats @ embedding.rotation, np.ones((2, 2))))
    assert embedding.turned(floats) == pytest.approx(wanted, abs=1e-4)

    own = csr(9 * sparse(random, 3, ITEMS))
    figures, slow = sparse(random, len(own.values), 16), 1 / (1 + own.values / 2)
    near, following, claims = asking.budgets(own, figures, 100)
    share = slow / np.bincount(own.rows, slow)[own.rows]
    assert near == pytest.approx(50 / own.lengths[own.rows] + 50 * share + 1, rel=1e-5)
    assert following == pytest.approx(np.minimum(near, 800 * slow * share + 5), rel=1e-5)
    evidence = figures[:, 4:9:2].max(axis=1)
    assert claims == pytest.approx(2 * figures[:, 1] + 4 * evidence + (figures[:, 3] > 0), rel=1e-5)
