"""Whole-catalogue NDCG@10 beside `implicit` ALS at 64 factors.

    python -m benchmarks.quality DATA

Both sides are tuned by the same search, with the same number of trials, on validation rows taken
from the training rows. The test rows are scored once a side.
"""

from functools import partial

import numpy as np
import pyarrow.compute as pc
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.quality_data import Public, parser
from hashrec_spark.evaluation import splits
from hashrec_spark.evaluation.baselines import ByQuery
from hashrec_spark.evaluation.methods import HAMMING, MODEL
from hashrec_spark.evaluation.search import best, search, usual_grid
from hashrec_spark.evaluation.settings import EvaluateSettings
from hashrec_spark.families.data import INTERACTIONS
from hashrec_spark.families.dtmf.settings import DTMFSettings

SPLITS = {"lastfm": "random", "douban-book": "random", "epinions": "random"}
SPLITS |= {"ml-latest-small": "time"}
VALIDATION_USERS = 8000  # ALS takes longer to list for everyone than to fit
ALS_START = {"alpha": 7, "ridge": 6}
# The best ridge grows with the confidence, so it is searched as a multiple of that.
ALS_GRID = {"ridge": [1, 2, 3, 4.5, 6, 8, 11, 15, 20, 30], "alpha": [1, 2, 4, 7, 12, 20, 35]}


def als(comparison, point):
    """A like's confidence is 1 plus alpha times its value over the mean, as in our model."""
    holdout, data = comparison.holdout, comparison.holdout.data
    items = len(data.spaces["item"])
    blocks = data.blocks.map(lambda b: (b.part(INTERACTIONS)[::-1], (b.span.size, items)))
    seen = sparse.vstack([sparse.csr_matrix(*block) for block in blocks], "csr")
    values = np.log1p(seen.data) if data.layout.values == "count" else seen.data
    seen.data = 1 + point["alpha"] * values / values.mean()
    ridge = point["ridge"] * (1 + point["alpha"])
    model = AlternatingLeastSquares(64, ridge, num_threads=1, random_state=0)
    model.fit(seen, show_progress=False)

    def choose(queries, _):
        return model.recommend(queries[0], seen[queries[0]], holdout.k)[0]

    return holdout.catalogue(ByQuery(choose, 1, comparison.recommend)).warm["ndcg"]


def ours(comparison, point, rerank=True):
    (result,) = comparison.models(DTMFSettings(**point), {MODEL: rerank})
    return result.scores.warm["ndcg"]


def tuned(data, options, method, grid, start, trials):
    training, validation = data.split(options, validation=True)
    users = np.random.default_rng(0).permutation(np.unique(validation["user"]))
    validation = validation.filter(pc.field("user").isin(users[:VALIDATION_USERS]))
    score = partial(method, data.comparison((training, validation), options))
    tried = search(grid, start, score, trials)
    for point, value in tried:
        print(f"    validation {value:.4f} {point}", flush=True)
    point = best(tried)
    yield f"tuned, {point}", method(data.comparison(data.split(options), options), point)


def study_als(data, options, trials):
    return tuned(data, options, als, ALS_GRID, ALS_START, trials)


def study_tuned(data, options, trials):
    data.split(options)
    grid = usual_grid(DTMFSettings(), True, data.trust is not None)
    start = {key: getattr(DTMFSettings(), key) for key in grid}
    return tuned(data, options, ours, grid, start, trials)


def study_defaults(data, options, _):
    comparison = data.comparison(data.split(options), options)
    results = comparison.models(DTMFSettings(), {MODEL: True, HAMMING: False})
    results += comparison.baseline("popularity", DTMFSettings())
    for result in results:
        yield f"{result.method}, {result.scores.warm.queries:,} users", result.scores.warm["ndcg"]
    for bits in (64, 256):
        yield f"{HAMMING}, {bits} bits", ours(comparison, {"bits": bits}, rerank=False)
    if data.trust is not None:
        yield "without trust", ours(comparison, {"trust_weight": 0})


def newcomers(rows, _):
    """Hold out every interaction of a tenth of the users."""
    chosen = splits.draw(["user"], 0) < 0.1
    return rows.where(~chosen), rows.where(chosen)


def study_newcomers(data, options, _):
    training, test = data.parts("newcomers", newcomers)
    if data.trust is None:
        return
    test = test.filter(pc.field("user").isin(data.trust["truster"].combine_chunks()))
    comparison = data.comparison((training, test), options)
    results = comparison.models(DTMFSettings(), {"trustees' choices": True})
    for result in results + comparison.baseline("popularity", DTMFSettings()):
        yield f"{result.method}, {result.scores.cold.queries:,} users", result.scores.cold["ndcg"]


STUDIES = {
    "als": study_als,
    "defaults": study_defaults,
    "tuned": study_tuned,
    "newcomers": study_newcomers,
}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=SPLITS, default=list(SPLITS))
    arguments.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    arguments.add_argument("--trials", type=int, default=8)
    args = arguments.parse_args()
    for name in args.sets:
        data, options, reference = Public(name, args), EvaluateSettings(split=SPLITS[name]), None
        for study in args.studies:
            for label, value in STUDIES[study](data, options, args.trials):
                reference = value if study == "als" else reference
                ratio = f" ({value / reference:.3f} of ALS)" if reference else ""
                ratio = "" if study == "newcomers" else ratio
                print(f"{name}, {study}: {value:.5f}{ratio} {label}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
