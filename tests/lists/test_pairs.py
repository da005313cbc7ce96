import numpy as np
import pyarrow as pa
import pytest

from hashrec_spark.engine.spaces import Relation
from hashrec_spark.families.base import train
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.trainer import DTMFTrainer
from hashrec_spark.families.plug import NearestPlug
from hashrec_spark.lists import pairs
from hashrec_spark.lists.driver import for_users
from hashrec_spark.lists.modes import lister
from hashrec_spark.lists.settings import RecommendSettings
from tests import support, tensors
from tests.local_engine import LocalEngine


def assert_scores_as_listed(scorer, data, model, settings, rerank):
    ranked = next(iter(scorer.rank(data.blocks.values[0])))
    own = ranked.origins[:, 1] == 0
    keys = [*(query[own] for query in ranked.queries), ranked.targets[own, 1]]
    found = pairs.predict(data.layout, model, settings, rerank, keys)
    np.testing.assert_allclose(found, ranked.scores[own, 1], atol=0.005)


@pytest.mark.parametrize("rerank", [True, False])
def test_a_pair_scores_as_it_does_in_a_list(rerank):
    data, fitted, settings = support.fit(*support.planted())
    plug = NearestPlug(fitted.parameters, "user", "item", settings.bits, rerank)
    likes = fitted.parameters.entities["item", "likes"]
    scorer = for_users(data, plug, likes, RecommendSettings(k=3))
    assert_scores_as_listed(scorer, data, fitted.parameters, settings, rerank)


@pytest.mark.parametrize("rerank", [True, False])
def test_a_tensor_row_scores_as_it_does_in_a_list(rerank):
    fit = tensors.Fit(tensors.planted(1500), objective="paper", bits=16, iterations=3)
    model = fit.data, fit.parameters, fit.settings
    assert_scores_as_listed(lister(*model, RecommendSettings(k=3, rerank=rerank)), *model, rerank)


def test_paper_predicts_on_the_rating_scale_and_nothing_for_an_unknown_id():
    user, item = np.divmod(np.arange(900), 30)
    rows = pa.table({"user": user, "item": item, "value": 10.0 + user + 2 * item})
    strangers = {"others": Relation(support.table(user=[99], item=[99]), ("user", "item"))}
    data = prepare(LocalEngine(), support.RATINGS, rows, None, strangers)
    settings = DTMFSettings(objective="paper", bits=8, iterations=0, bias_ridge=0.1, tolerance=0)
    model = train(DTMFTrainer(data, settings)).parameters
    asked = {"user": ["3", "25", "3", "99"], "item": ["4", "20", "99", "4"]}
    keys = [data.spaces[key].find(pa.array(ids, pa.large_string())) for key, ids in asked.items()]
    found = pairs.predict(data.layout, model, settings, True, keys)
    assert found[:2] == pytest.approx([21, 75], abs=1.5)
    assert pairs.known(data.layout, model, keys).tolist() == [True, True, False, False]
