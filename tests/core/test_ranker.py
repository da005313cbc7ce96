"""The ranker as serving calls it: one query at a time, on plain arrays."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pytest

from hashrec_spark.arrays import Csr, to_half
from hashrec_spark.core.candidates import Candidates, Origin, Reasons
from hashrec_spark.core.nearest import Nearest, Vectors
from hashrec_spark.core.ranker import Ranker
from hashrec_spark.core.rules import Rules, as_text
from hashrec_spark.errors import ConfigError
from hashrec_spark.kernels.bits import pack
from hashrec_spark.kernels.selection import Caps
from tests.support import csr

ITEMS = 300
EVERY = np.arange(ITEMS, dtype=np.int32)


def capped(labels, most):
    labelled = labels[:, None] == np.arange(labels.max() + 1)
    limits = np.full(labelled.shape[1], most, np.int32)
    arrays = Caps(limits, *csr(labelled)[:2], *csr(labelled.T)[:2])._asdict()
    return arrays, {"capped": [0, len(limits)]}


def test_threads_on_saved_arrays_give_the_lists_of_one_batch(tmp_path):
    random = np.random.default_rng(0)
    items, users = (random.normal(size=(n, 64)) for n in (ITEMS, 40))
    arrays, spec = capped(EVERY % 6, 2)
    arrays |= {"promoted": EVERY % 50 == 0, "boost": np.float32(1 + 3 * (EVERY % 7 == 0))}
    arrays |= {"starts_0": np.array([0, 150, 300]), "items_0": EVERY}
    spec |= {"slots": 1, "match": [["country", ["de", "fr"]]]}
    arrays |= {"codes": pack(items), "factors": to_half(items), "likes": ITEMS - EVERY}
    queries = Vectors(pack(users), to_half(users), np.arange(40) % 9 > 0)
    seen = csr(random.random((40, ITEMS)) < 0.1)

    def ranker(arrays, spec):
        scorer = Nearest(arrays["codes"], 64, arrays["likes"], arrays["factors"])
        return Ranker(scorer, EVERY, arrays["likes"], Rules(arrays, spec))

    expected = ranker(arrays, spec).rank(queries, seen, 10, 12, segment=((1,),))
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    saved = {name: np.asarray(np.load(tmp_path / f"{name}.npy", "r")) for name in arrays}
    served = ranker(saved, json.loads(json.dumps(spec)))

    def one(row):
        own, segment = np.array([row]), served.rules.segment({"country": ["fr", "xx"]})
        return served.rank(queries.take(own), seen.take(own), 10, 12, segment=segment)

    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(one, range(40)))
    assert (expected.items >= 150).all()
    for part in range(3):
        np.testing.assert_array_equal(np.vstack([own[part] for own in found]), expected[part])


class Relative:
    """Like a blend, it scores against the best candidate. It knows the first 100 items."""

    log_odds = 0

    def catalogue(self, order, build=None):
        return order[order < 100]

    def candidates(self, catalogue, queries, excluded, depth, also=None):
        items = np.setdiff1d(catalogue, excluded.columns)[:depth]
        items = np.int32([*items, *([] if also is None else also[also >= 0])])[None]
        scores = np.float32((1 + items.min(initial=ITEMS)) / (1 + items))
        return Candidates(items, scores, np.zeros(items.shape, np.uint8))

    def explain(self, catalogue, queries, excluded, depth, lists):
        return Reasons(("even", "odd"), lists % 2, lists + 100)


def ranked(arrays, spec, k):
    ranker = Ranker(Relative(), EVERY, ITEMS - EVERY, Rules(arrays, spec))
    lists = ranker.rank(np.zeros(1), Csr.empty(1), k, 8, explain=True)
    names, signals, because = lists.reasons
    return *(part[0].tolist() for part in lists[:3]), [names[n] for n in signals[0]], because[0]


def test_caps_are_filled_by_further_retrieval_and_only_then_by_popularity():
    items, scores, origins, reasons, because = ranked(*capped(EVERY // 35, 2), k=8)
    assert items == [0, 1, 35, 36, 70, 71, 105, 106]
    assert origins == [Origin.model] * 6 + [Origin.popular] * 2
    assert scores == sorted(scores, reverse=True)
    assert reasons == ["even", "odd", "odd", "even", "even", "odd", "popular", "popular"]
    assert because.tolist() == [100, 101, 135, 136, 170, 171, -1, -1]


def test_promoted_items_stand_where_their_scores_among_all_items_put_them():
    promoted = {"promoted": np.isin(EVERY, [1, 49, 200, 201])}
    items, scores, _, reasons, _ = ranked(promoted, {"slots": 3}, k=5)
    assert items == [0, 1, 2, 49, 200]
    assert scores[:4] == pytest.approx([1, 1 / 2, 1 / 3, 1 / 50])
    assert reasons == ["even", "odd", "even", "odd", "popular"]


def test_match_needs_the_profile_column():
    rules = Rules(spec={"match": [["size", ["7", "true"]]]})
    assert rules.segment({"size": [True, 7.0, "8"]}) == ((0, 1),)
    assert rules.segment({"size": None}) == ((),)
    with pytest.raises(ConfigError, match="`size`"):
        rules.segment({"Size": 7})


def test_a_number_is_the_same_value_in_any_type():
    assert {as_text(v) for v in (7, 7.0, "7", np.int8(7), np.float32(7), Decimal("7.00"))} == {"7"}
    assert as_text(float("nan")) == as_text(None) == ""


def test_the_ranker_loads_no_spark():
    program = (
        "import sys, hashrec_spark.core.ranker, hashrec_spark.core.nearest;"
        "assert not [m for m in sys.modules if 'pyspark' in m or 'hashrec_spark.engine' in m]"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
