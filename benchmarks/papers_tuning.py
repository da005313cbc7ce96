"""Choose the defaults of LHTD and of ``objective = "paper"`` on validation rows, then test once.

    python -m benchmarks.papers_tuning DATA --cache FOLDER

The test rows are those of the split with seed 0, which the docs report. The search never reads
them: it splits that split's training rows again. It starts from the middle value of each setting,
and takes the settings in turn. Of the values that score within a margin of the best, it keeps the
first, so each list begins with its cheapest or simplest value. The bits and the iterations are not
searched: more of either costs time in proportion, so they are a budget.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.quality_data import Public, parser
from hashrec_spark.evaluation import splits
from hashrec_spark.evaluation.settings import EvaluateSettings
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.lhtd.settings import LHTDSettings

TRIPLES = EvaluateSettings(split="random")
RATINGS = EvaluateSettings(protocol="own_items", split="per_user", test_share=0.5)


class Study(NamedTuple):
    sets: dict[str, int]
    """Each data set, with its number of validation splits. A small one needs several."""
    options: EvaluateSettings
    metric: str
    margin: float
    """Differences below this share of the score are taken for noise."""
    base: dict
    grid: dict[str, tuple]


_TENSORS = {"lastfm-tags": 1, "movielens-retrieval": 3}, TRIPLES, "row_recall", 0.01
_MATRICES = {"epinions": 1, "douban-book": 1}, RATINGS, "ndcg", 0.0002
_STEPS = {"learning_rate": (0.03, 0.1, 0.3, 1), "mu": (0, 0.25, 1)}
_THETAS = (0.0001, 0.001, 0.01)
_FACTORS = {"objective": "paper", "iterations": 0}
_RIDGES = tuple(32 * per_bit for per_bit in (1, 2, 4, 7, 12, 20))
STUDIES = {
    "lhtd": Study(
        *_TENSORS,
        {},
        # A tie keeps the operators: without them no target can depend on a pair of sources.
        _STEPS
        | {
            "mu": (0.25, 0, 1),
            "dropout": (0, 0.25, 0.5),
            "negatives": (32, 128, 256),
            "atoms": (4, 16, 32),
        },
    ),
    "lhtd-paper": Study(
        *_TENSORS,
        {"objective": "paper"},
        _STEPS
        | {"negatives": (2, 4, 8), "ridge": (0.1, 1, 10), "theta1": _THETAS, "theta2": _THETAS},
    ),
    "dtmf-paper": Study(
        *_MATRICES,
        _FACTORS,
        {"ridge": _RIDGES, "bias_ridge": (1, 3, 10), "trust_weight": (0.1, 1, 10)},
    ),
    "dtmf-paper-no-biases": Study(*_MATRICES, _FACTORS | {"bias_ridge": 0}, {"ridge": _RIDGES}),
}


def validation(data, options, seed):
    def divide(rows, layout):
        first = splits.split(rows, layout, options, 0)
        return splits.for_tuning(first, layout, options.model_copy(update={"seed": seed}))[:2]

    return data.parts(f"validation-{options.kind}-{seed}", divide)


def scores(comparison, study, given):
    """With the re-rank and, for LHTD, by Hamming distance alone."""
    readings = list(comparison.readings.items())
    if study.options is RATINGS:
        found = comparison.models(DTMFSettings(**study.base | given), dict(readings[:1]))
    else:
        found = comparison.models(LHTDSettings(**study.base | given), dict(readings))
    return [result.scores.everyone[study.metric] for result in found]


def search(study, validating):
    """``validating`` holds each set's comparisons. Every set and reading weighs the same."""

    @cache
    def merit(**given):
        found = [np.mean([scores(one, study, given) for one in own], axis=0) for own in validating]
        print(given, *(f"{value:.4f}" for value in np.ravel(found)), flush=True)
        return np.exp(np.log(found).mean())

    chosen = {name: values[len(values) // 2] for name, values in study.grid.items()}
    for name, values in study.grid.items():
        merits = np.array([merit(**chosen | {name: value}) for value in values])
        chosen[name] = values[np.argmax(merits >= merits.max() * (1 - study.margin))]
    return chosen


def run(study, args):
    sets, options = [Public(name, args) for name in study.sets], study.options
    tests = [data.split(options) for data in sets]
    parts = [[validation(data, options, n) for n in range(study.sets[data.name])] for data in sets]
    if args.split_only:
        return
    validating = [
        [data.comparison(one, options) for one in own]
        for data, own in zip(sets, parts, strict=True)
    ]
    chosen = search(study, validating)
    print("Chosen:", chosen)
    for data, test in zip(sets, tests, strict=True):
        comparison = data.comparison(test, options)
        found = [f"{value:.4f}" for value in scores(comparison, study, chosen)]
        if options is RATINGS:
            mean = comparison.baseline("item_mean", DTMFSettings())[0].scores.everyone["ndcg"]
            found.append(f"(the item mean: {mean:.4f})")
        print(f"Test rows of {data.name}:", *found, flush=True)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    arguments.add_argument("--split-only", action="store_true", help="fill the cache, with Spark")
    args = arguments.parse_args()
    for name in args.studies:
        print(f"\n== {name}", flush=True)
        run(STUDIES[name], args)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
