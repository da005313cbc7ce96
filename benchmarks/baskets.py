"""Hit rate at 10 of `bought_together` on Online Retail, beside three other ways to such lists.

    python -m benchmarks.baskets DATA --cache FOLDER [--validation]

One item of each test basket of two or more is hidden. A product page shows the list of one other
item of the basket, drawn at random. A basket page adds up the scores in the lists of the rest.
Each figure is the mean of ten draws.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.fpm import FPGrowth
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.quality_data import parser
from benchmarks.quality_sets import fill, load
from hashrec_spark.arrays import from_half
from hashrec_spark.engine.session import get_session
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.layout import BASKET, ITEM, TIME, USER
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.model.model import Model
from tests.local_engine import LocalEngine

SET, K, OTHER = "online-retail-repeats", 10, "other"
SUPPORT = 0.005  # of FPGrowth: about 80 baskets
DRAWS = 10


def splits(cache, validation):
    """Training and test rows, by date and by a random fifth of the baskets."""
    prefix = "validation-" * validation
    paths = (Path(cache, SET, f"{prefix}{side}.parquet") for side in ("training", "test"))
    earlier, later = (pq.read_table(path).to_pandas() for path in paths)
    yield "the last 14 days", earlier, later
    rows = pd.concat([earlier, later])
    baskets = rows.groupby(BASKET)[[TIME, USER]].min().sort_values([TIME, USER]).index
    held = rows[BASKET].isin(baskets.to_series().sample(frac=0.2, random_state=0))
    yield "a random fifth", rows[~held], rows[held]


def best_of(scores, ids):
    """Lists from a dense matrix of items by items."""
    np.fill_diagonal(scores, 0)
    best = np.argsort(-scores, kind="stable")[:, :K]
    own = np.take_along_axis(scores, best, 1).ravel()
    return pd.DataFrame({ITEM: ids.repeat(K), OTHER: ids[best.ravel()], "score": own})[own > 0]


def fitted(layout, rows):
    data = prepare(LocalEngine(), layout, pa.Table.from_pandas(rows, preserve_index=False))
    return Model.fit(data, DTMFSettings())


def bought_together(layout, training):
    model = fitted(layout, training)
    lists = model.lists(RecommendSettings(mode="bought_together", k=K)).rows(model.data).frame()
    return lists.to_pandas().rename(columns={USER: ITEM, ITEM: OTHER})


def factor_cosine(layout, training):
    """Of factors that know neither times nor baskets."""
    model = fitted(layout, training.drop(columns=[TIME, BASKET]))
    factors = from_half(model.parameters.entities[ITEM, FACTORS].whole())
    factors /= np.linalg.norm(factors, axis=1, keepdims=True).clip(1e-9)
    ids = model.data.spaces[ITEM].ids.whole().to_numpy(False)
    return best_of(factors @ factors.T, ids)


def co_occurrence(_, training):
    (items, ids), baskets = pd.factorize(training[ITEM]), pd.factorize(training[BASKET])[0]
    matrix = sparse.csr_matrix((np.ones(len(items), "f4"), (baskets, items))).sign()
    return best_of((matrix.T @ matrix).toarray(), ids.to_numpy())


def fp_growth(_, training):
    """MLlib's rules with one antecedent, with their confidence as the score."""
    baskets = [(list(own),) for own in training.groupby(BASKET)[ITEM].unique()]
    # Its tree is as deep as the longest basket, and is serialised by recursion.
    os.environ["JAVA_TOOL_OPTIONS"] = "-Xss64m"
    frame = get_session().createDataFrame(baskets, "items array<string>")
    rules = FPGrowth(minSupport=SUPPORT, minConfidence=0).fit(frame).associationRules
    rules = rules.where("size(antecedent) = 1")
    rules = rules.selectExpr("antecedent[0] item", "consequent[0] other", "confidence score")
    return rules.toPandas().sort_values(["score", OTHER], ascending=False).groupby(ITEM).head(K)


def hit_rates(lists, test, seed):
    """On a product page and on a basket page, and the number of baskets."""
    lines = test[[BASKET, ITEM]].drop_duplicates().sort_values([BASKET, ITEM])
    lines = lines[lines.duplicated(BASKET, keep=False)].sample(frac=1, random_state=seed)
    place = lines.groupby(BASKET).cumcount()
    hidden, rates = lines[place == 0].rename(columns={ITEM: OTHER}), []
    for shown in (lines[place == 1], lines[place > 0]):
        sums = shown.merge(lists).groupby([BASKET, OTHER], as_index=False).score.sum()
        held = sums.merge(shown.rename(columns={ITEM: OTHER}), "left", indicator=True)
        sums = sums[(held["_merge"] == "left_only").to_numpy()]
        best = sums.sort_values("score", ascending=False, kind="stable").groupby(BASKET).head(K)
        rates.append(len(best.merge(hidden)) / len(hidden))
    return *rates, len(hidden)


def main(scratch):
    methods = {f.__name__: f for f in (bought_together, factor_cosine, co_occurrence, fp_growth)}
    arguments = parser(__doc__)
    arguments.add_argument("--validation", action="store_true", help="split the training rows")
    arguments.add_argument("--methods", nargs="+", choices=methods, default=list(methods))
    args = arguments.parse_args()
    cache = args.cache or scratch
    fill(SET, args.data.resolve(), cache)
    layout = load(SET, cache).layout
    for label, training, test in splits(cache, args.validation):
        for name in args.methods:
            lists = methods[name](layout, training)
            page, basket, count = np.mean([hit_rates(lists, test, n) for n in range(DRAWS)], 0)
            print(f"{label}, {count:,.0f} baskets, {name}: product {page:.4f}, basket {basket:.4f}")


if __name__ == "__main__":
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        main(folder)
