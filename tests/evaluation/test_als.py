import numpy as np
import pandas as pd

from hashrec_spark.evaluation import als
from hashrec_spark.evaluation.settings import ALSSettings
from hashrec_spark.layout import Layout


def test_lists_are_the_best_unseen_items_under_the_users_own_ids(spark):
    random = np.random.default_rng(0)
    seen = random.random((12, 30)) < np.linspace(0.15, 0.8, 12)[:, None]
    seen[np.arange(30) % 12, np.arange(30)] = True
    user, item = np.nonzero(seen)
    rows = pd.DataFrame({"user": user + 2**40, "item": [f"{i:03}" for i in item], "value": 1.0})
    fitted = als.Baseline(spark.createDataFrame(rows), ALSSettings(rank=3, max_iter=2, blocks=1))
    users, items = (
        np.array(factors.toPandas().sort_values("id").features.tolist())
        for factors in (fitted.model.userFactors, fitted.model.itemFactors)
    )
    expected = np.argsort(np.where(seen, np.inf, -users @ items.T), axis=1)[:, :2]
    lists = fitted.top_k(2).toPandas().sort_values(["user", "rank"])
    assert lists.user.tolist() == (np.arange(24) // 2 + 2**40).tolist()
    assert lists.item.tolist() == [f"{i:03}" for i in expected.ravel()]


def test_repeats_merge_as_they_do_for_our_model(spark):
    rows = [(1, 1, 1.0, 5), (1, 1, 2.0, 9), (1, 1, 4.0, 9), (1, 1, 5.0, None)]
    rows = spark.createDataFrame(rows, "user long, item long, value double, time long")
    assert als.merged(rows, Layout(values="rating")).first().value == 3
    assert als.merged(rows, Layout(values="count")).first().value == 12
