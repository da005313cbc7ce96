import numpy as np
import pytest

from hashrec_spark.arrays import from_half
from hashrec_spark.families.base import CODES, LIKES
from hashrec_spark.families.lhtd.rounds import widened
from hashrec_spark.families.lhtd.trainer import DICTIONARY, RELAXED
from hashrec_spark.kernels.bits import unpack
from hashrec_spark.lists.modes import lister
from hashrec_spark.lists.settings import RecommendSettings
from tests.tensors import TARGETS, Fit, planted, share_in_group

ROWS = planted()


@pytest.fixture(scope="module")
def fit():
    return Fit(ROWS)


def targets_of(lists):
    return {query: [target for target, *_ in own] for query, own in lists.items()}


def agreement(fit, query, binary):
    """Equations 2 to 4 for every target: sigma times the prediction, or its relaxed form."""
    s, names = fit.settings, fit.data.layout.keys
    rows = [widened(fit.by_id(name, RELAXED)).astype(float) for name in names]

    def cut(x):
        if binary:
            return np.where(x > 0, 1, -1)
        return x if s.objective == "paper" else 4 * x / np.sqrt(1 + 16 * x * x)

    codes = [
        unpack(fit.by_id(name, CODES), s.bits).astype(float) if binary else cut(own[:, : s.bits])
        for name, own in zip(names, rows, strict=True)
    ]
    total = 0
    for k, entity in enumerate(query):
        numbers = sum(rows[j][other, s.bits : -2] for j, other in enumerate(query) if j != k)
        if s.objective == "paper":
            operator = numbers.reshape(s.bits, s.bits)
        else:
            v, u = fit.parameters.shared[DICTIONARY][:, :-2].reshape(len(query), 2, -1, s.bits)[k]
            operator = u.T @ np.diag(numbers) @ v / s.bits
        for weight, code in ((1, codes[k][entity]), (s.mu, cut(operator @ codes[k][entity]))):
            total = total + weight * (1 / 2 + codes[-1] @ code / (2 * s.bits))
    return total / (len(query) * (1 + s.mu))


@pytest.mark.parametrize("objective", ["ranking", "paper"])
@pytest.mark.parametrize(("sizes", "bits"), [((60, 90), 24), ((20, 30, 10), 72)])
def test_hamming_lists_follow_equation_3(objective, sizes, bits):
    fit = Fit(planted(1500, sizes), objective=objective, bits=bits, mu=0.5, iterations=2)
    queries = planted(15, sizes, seed=1)[:, :-1]
    likes = fit.by_id("target", LIKES)
    for query, own in fit.lists(queries=queries, rerank=False, exclude_seen=False).items():
        expected = agreement(fit, query, binary=True).round(9)
        targets, scores, _ = map(list, zip(*own, strict=True))
        assert scores == pytest.approx(expected[targets])
        best = sorted(zip(expected, likes, strict=True), reverse=True)[:10]
        assert list(zip(expected[targets], likes[targets], strict=True)) == best


def test_the_papers_rerank_is_its_relaxed_prediction():
    fit = Fit(ROWS, objective="paper", mu=0.25, iterations=3)
    for query, own in fit.lists(queries=ROWS[:10, :2], k=TARGETS, exclude_seen=False).items():
        targets, scores, _ = map(list, zip(*own, strict=True))
        assert scores == pytest.approx(agreement(fit, query, binary=False)[targets], abs=0.005)


def test_the_rerank_blends_codes_popularity_and_counts(fit):
    rows = np.unique(ROWS, axis=0, return_counts=True)
    likes = np.bincount(rows[0][:, 2])
    trust, strengths = (
        likes.mean() / (likes.mean() + 25),
        np.log1p(rows[1]) / np.log1p(rows[1]).mean(),
    )
    for query, own in fit.lists(queries=ROWS[:10, :2], k=TARGETS, exclude_seen=False).items():
        expected = trust * 24 * (2 * agreement(fit, query, binary=False) - 1)
        expected += (1 - trust) / 2 * np.log1p(likes)
        for column, entity in enumerate(query):
            mine = rows[0][:, column] == entity
            counts, mass = (
                np.bincount(rows[0][mine, 2], w, TARGETS) for w in (None, strengths[mine])
            )
            expected += (2 * counts[counts > 1].sum() + 1) / (mine.sum() + 1) * np.log1p(mass / 0.1)
        targets, scores, _ = map(list, zip(*own, strict=True))
        assert scores == pytest.approx(expected[targets], abs=0.1)
        assert scores == sorted(scores, reverse=True)


def test_only_the_commonest_choices_are_kept():
    fit = Fit(np.unique(ROWS, axis=0), choices=2, iterations=1)
    ids = np.array(fit.data.spaces["target"].ids.whole().to_pylist(), int)
    counts = np.bincount(fit.given[0][fit.given[0][:, 0] == 0, 2])
    assert counts[ids[fit.by_id("source_1", "choices")[0]]].tolist() == sorted(counts)[:-3:-1]
    assert from_half(fit.by_id("source_1", "votes")).all()


@pytest.mark.parametrize("rerank", [True, False])
def test_by_default_seen_queries_get_what_they_have_not_been_given(fit, rerank):
    lists = targets_of(fit.lists(rerank=rerank, k=TARGETS))
    given = {}
    for *query, target in ROWS.tolist():
        given.setdefault(tuple(query), set()).add(target)
    assert {q: sorted(own) for q, own in lists.items()} == {
        query: sorted(set(range(TARGETS)) - own) for query, own in given.items()
    }
    everything = fit.lists(rerank=rerank, k=TARGETS, exclude_seen=False)
    assert {len(own) for own in everything.values()} == {TARGETS}


@pytest.mark.parametrize("rerank", [True, False])
def test_origin_says_which_sources_were_known(fit, rerank):
    queries = [[1, 2], [1, 2], [901, 2], [1, 902], [901, 902]]
    lists = fit.lists(queries=queries, rerank=rerank, k=5)
    assert {query: [origin for *_, origin in own] for query, own in lists.items()} == {
        (1, 2): ["model"] * 5,
        (901, 2): ["partial"] * 5,
        (1, 902): ["partial"] * 5,
        (901, 902): ["popular"] * 5,
    }
    assert share_in_group({(2,): lists[901, 2], (1,): lists[1, 902]}) == 1
    likes = fit.by_id("target", LIKES)
    assert likes[targets_of(lists)[901, 902]].tolist() == sorted(likes, reverse=True)[:5]


@pytest.mark.parametrize("rerank", [True, False])
def test_filters_combine_for_every_origin(fit, rerank):
    queries = [[1, 2], [1, 3], [901, 2], [901, 902]]
    lists = fit.lists(
        queries=queries,
        allow=[[t] for t in (0, 1, 2, 3, 999)],
        deny=[[2]],
        exclude=[[1, 2, 1], [901, 2, 3], [901, 902, 0], [7, 7, 0]],
        exclude_seen=False,
        rerank=rerank,
    )
    assert {query: sorted(own) for query, own in targets_of(lists).items()} == {
        (1, 2): [0, 3],
        (1, 3): [0, 1, 3],
        (901, 2): [0, 1],
        (901, 902): [1, 3],
    }


def test_an_older_model_serves_a_later_ingest(fit):
    queries = [[1, 2], [3, 4]]
    before = targets_of(fit.lists(queries=queries, exclude_seen=False, k=6))
    later = np.array([[1, 2, before[1, 2][0]], *([500, 600, t] for t in range(700, 740))])
    after = targets_of(fit.lists(later, queries=queries, k=5))
    assert after == {(1, 2): before[1, 2][1:], (3, 4): before[3, 4][:5]}


@pytest.mark.parametrize("objective", ["ranking", "paper"])
def test_one_row_is_enough(objective):
    fit = Fit(np.array([[1, 2, 3]]), objective=objective, iterations=2)
    assert targets_of(fit.lists(queries=[[1, 2], [1, 5]])) == {(1, 5): [3]}


def test_a_reason_is_the_term_that_added_most(fit):
    settings = RecommendSettings(k=TARGETS, exclude_seen=False, explain=True)
    rows = lister(fit.data, fit.parameters, fit.settings, settings).rows(fit.data).frame()
    rows = rows.slice(0, 20 * TARGETS).to_pylist()
    chosen = {(column, *pair) for column in (0, 1) for pair in ROWS[:, [column, 2]].tolist()}
    for row in rows:
        sources = enumerate(int(row[key]) for key in ("source_1", "source_2"))
        counted = any((*source, int(row["target"])) in chosen for source in sources)
        assert counted or row["reason"] != "counts"
    assert {row["reason"] for row in rows} == {"codes", "counts", "popular"}
