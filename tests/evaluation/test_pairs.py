import numpy as np
import pyarrow as pa
import pytest

from hashrec_spark.families.base import train
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.trainer import DTMFTrainer
from hashrec_spark.lists import matrix, pairs, tensor
from hashrec_spark.lists.settings import RecommendSettings
from tests import support, tensors
from tests.local_engine import LocalEngine


def assert_scores_as_listed(make_scorer, data, model, settings, rerank):
    scorer = make_scorer(data, model, settings, RecommendSettings(k=3, rerank=rerank))
    ranked = next(iter(scorer.rank(data.blocks.values[0])))
    scores = pairs.PairScorer(data.layout, model, settings, rerank)
    found = scores([*ranked.queries, ranked.targets[:, 1]])
    np.testing.assert_allclose(found, ranked.scores[:, 1], atol=0.005)


@pytest.mark.parametrize("rerank", [True, False])
def test_a_pair_scores_as_it_does_in_a_list(rerank):
    data, fitted, settings = support.fit(*support.planted())
    assert_scores_as_listed(matrix.scorer, data, fitted.parameters, settings, rerank)


@pytest.mark.parametrize("rerank", [True, False])
def test_a_tensor_row_scores_as_it_does_in_a_list(rerank):
    fit = tensors.Fit(tensors.planted(1500), objective="paper", bits=16, iterations=3)
    assert_scores_as_listed(tensor.scorer, fit.data, fit.parameters, fit.settings, rerank)


def test_paper_predicts_on_the_rating_scale_and_nothing_for_an_unknown_id():
    user, item = np.divmod(np.arange(900), 30)
    rows = pa.table({"user": user, "item": item, "value": 10.0 + user + 2 * item})
    asked = support.table(user=[3, 25, 3, 99], item=[4, 20, 99, 4])
    sides = pairs.side_relations(support.RATINGS, asked)
    data = prepare(LocalEngine(), support.RATINGS, rows, None, *sides)
    settings = DTMFSettings(objective="paper", bits=8, iterations=0, bias_ridge=0.1, tolerance=0)
    fitted = train(DTMFTrainer(data, settings))
    found = pairs.PairScorer(data.layout, fitted.parameters, settings).frame(data).to_pylist()
    assert {(row["user"], row["item"]): row["score"] for row in found} == {
        ("3", "4"): pytest.approx(21, abs=1.5),
        ("25", "20"): pytest.approx(75, abs=1.5),
        ("3", "99"): None,
        ("99", "4"): None,
    }
