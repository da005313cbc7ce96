"""Each kernel of the ranker against its slow twin."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hashrec_spark.arrays import from_half, to_half
from hashrec_spark.kernels.ranking import first_allowed, most_voted, products
from hashrec_spark.kernels.selection import Caps, extend, ruled_out
from hashrec_spark.kernels.tensor_rerank import pool
from tests.support import csr

RANDOM = st.integers(0, 10**6).map(np.random.default_rng)
ROWS, ITEMS = 5, 70


def listed(row):
    return [item for item in row.tolist() if item >= 0]


def some_caps(random):
    labelled = random.random((ITEMS, 6)) < 0.25
    limits = random.integers(1, 4, 6).astype(np.int32)
    return labelled, Caps(limits, *csr(labelled)[:2], *csr(labelled.T)[:2])


@given(RANDOM, st.sampled_from([0, 1, 2, 7, 90]), st.integers(1, 12))
def test_extend_takes_the_best_that_fit_and_of_equals_the_earlier(random, width, length):
    labelled, caps = some_caps(random)
    lists = np.full((ROWS, 12), -1, "i4"), np.zeros((ROWS, 12), "f4"), np.zeros((ROWS, 12), "u1")
    lengths, expected = np.zeros(ROWS, np.int64), [[] for _ in range(ROWS)]
    for rows in (np.arange(ROWS), np.array([3, 1])):
        shape = len(rows), width
        scores = random.choice(np.float32([-np.inf, -2, -0.5, -0.0, 0, 1e-9, 3, np.inf]), shape)
        offered = (
            random.integers(-1, ITEMS, shape, "i4"),
            scores,
            random.integers(0, 5, shape, "u1"),
        )
        short = extend(lists, lengths, rows, offered, length, caps, ITEMS)
        for row, *own in zip(rows, *offered, strict=True):
            for entry in sorted(zip(*own, strict=True), key=lambda entry: -entry[1]):
                items = [held[0] for held in expected[row]] + [entry[0]]
                fits = (labelled[items].sum(axis=0) <= caps.limits).all() and entry[0] >= 0
                if fits and len(set(items)) == len(items) <= length:
                    expected[row].append(entry)
        assert short == sum(len(expected[row]) < length for row in rows)
    for row, own in enumerate(expected):
        assert list(zip(*(part[row, : lengths[row]] for part in lists), strict=True)) == own


@given(RANDOM, st.integers(0, 6))
def test_ruled_out_adds_the_items_of_full_labels(random, first):
    labelled, caps = some_caps(random)
    held, others = random.random((2, ROWS, ITEMS)) < 0.08
    full = (held.astype(int) @ labelled >= caps.limits) & (np.arange(6) >= first)
    expected = csr(held | others | (full @ labelled.T))
    found = ruled_out(csr(held)[:2], csr(others)[:2], caps, first, ITEMS)
    assert [part.tolist() for part in found] == [part.tolist() for part in expected[:2]]


@given(RANDOM, st.sampled_from([1, 10, 80]))
def test_first_allowed_skips_the_excluded(random, count):
    order, barred = random.permutation(ITEMS).astype("i4")[:50], random.random((ROWS, ITEMS)) < 0.5
    for found, own in zip(first_allowed(order, csr(barred), count), barred, strict=True):
        assert listed(found) == order[~own[order]][:count].tolist()


@given(RANDOM, st.sampled_from([8, 40]), st.booleans())
def test_products_are_inner_products_or_cosines(random, width, unit):
    queries, table = (to_half(random.normal(size=(n, width))) for n in (ROWS, ITEMS))
    candidates = random.integers(ITEMS, size=(ROWS, 11), dtype="i4")
    x, y = from_half(queries), from_half(table)
    if unit:
        x, y = (own / np.linalg.norm(own, axis=1, keepdims=True) for own in (x, y))
    expected = np.take_along_axis(x @ y.T, candidates, 1)
    np.testing.assert_allclose(products(queries, table, candidates, unit), expected, atol=1e-5)


@given(RANDOM)
def test_most_voted_scores_the_start_and_finds_the_best_others(random):
    weights = random.random((ROWS, 8)) * (random.random((ROWS, 8)) < 0.4)
    choices = np.array([[*random.permutation(ITEMS)[:9], -1] for _ in range(8)], np.int32)
    prior, gain = random.random(ITEMS, "f4"), np.float32(2 * (random.random(ITEMS) < 0.8))
    barred = random.random((ROWS, ITEMS)) < 0.2
    start = first_allowed(np.flatnonzero(gain).astype("i4"), csr(barred), 3)
    found, scores = most_voted(csr(weights), choices, csr(barred), prior, gain, start, 4)
    for row in range(ROWS):
        votes = weights[row] @ [np.isin(np.arange(ITEMS), own) for own in choices]
        expected = prior + gain * votes
        others = set(np.flatnonzero(votes * gain * ~barred[row])) - set(start[row])
        best = [*start[row], *sorted(others, key=lambda item: -expected[item])[:4]]
        assert listed(found[row]) == best
        np.testing.assert_allclose(scores[row, : len(best)], expected[best], rtol=1e-5)


@given(RANDOM)
def test_pool_adds_up_the_votes_of_distinct_allowed_candidates(random):
    eligible, barred = random.random(ITEMS) < 0.8, random.random((ROWS, ITEMS)) < 0.2
    near = first_allowed(np.flatnonzero(eligible).astype("i4"), csr(barred), 6)
    choices = random.integers(-1, ITEMS, (ROWS, 40), "i4")
    votes = random.integers(3, size=choices.shape).astype("f4")
    found, totals = pool(near, choices, votes, eligible, csr(barred))
    for row in range(ROWS):
        expected = Counter(dict.fromkeys(listed(near[row]), 0))
        for item, vote in zip(choices[row], votes[row], strict=True):
            if item >= 0 and vote and eligible[item] and not barred[row, item]:
                expected[item] += vote
        assert list(zip(listed(found[row]), totals[row], strict=False)) == list(expected.items())


def test_ruled_out_sorts_items_that_lie_far_apart():
    held = np.random.default_rng(0).random((3, 20_000)) < 0.002
    nothing = Caps(*(np.zeros(n, kind) for n, kind in [(0, "i4"), *[(1, "i8"), (0, "i4")] * 2]))
    found = ruled_out(csr(held)[:2], csr(held[::-1])[:2], nothing, 0, 20_000)
    assert [part.tolist() for part in found] == [p.tolist() for p in csr(held | held[::-1])[:2]]
