"""Whole-catalogue NDCG with default settings, beside a tuned `implicit` ALS, as a Markdown table.

    python -m benchmarks.quality DATA --cache FOLDER

The models run on the tests' in-process engine, which gives the same lists as Spark. Choose settings
with --validation, and never by the sets from `retailrocket` on, which check what was chosen.
"""

import tempfile

import numpy as np
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from benchmarks.quality_data import parser
from benchmarks.quality_references import ALS, COSINE, MOST_BOUGHT, POPULARITY, measure, references
from benchmarks.quality_sets import SETS, fill, load
from hashrec_spark.evaluation.holdout import Holdout
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.layout import USER
from hashrec_spark.lists.filters import ALLOW
from hashrec_spark.lists.settings import RecommendSettings
from tests.local_engine import LocalEngine

UNTIMED = ("epinions", "lastfm", "douban-book")
COLUMNS = (
    *("Set", "Users", "k", "NDCG", "Reference", "Its NDCG", "Ratio", "Hamming alone", "Ratio"),
    *("Popularity", "Coverage", "The reference's"),
)


def trained(task, **settings):
    """The packed split, and a model of it."""
    filters = {ALLOW: task.among} if task.among else {}
    parts = task.layout, task.training, task.test, task.trust
    holdout = Holdout(LocalEngine(), *parts, k=task.k, items=task.items, filters=filters)
    return holdout, holdout.fit(DTMFSettings(**settings))


def measured(task, holdout, model, **settings):
    """The `Measure` of the model's lists, with these settings of `[recommend]`."""
    options = RecommendSettings(
        k=task.k, exclude_seen=task.exclude_seen, allow=ALLOW if task.among else None, **settings
    )
    return measure(task, holdout.lists(model, options).rows(holdout.data).frame())


def row(name, args):
    """The cells of one set, and its two ratios to the reference."""
    asked = name, args.cache, args.validation, args.users
    task, others = load(*asked), references(*asked)
    against = next(method for method in (COSINE, MOST_BOUGHT, ALS) if method in others)
    fitted, theirs = trained(task), others[against]
    ours, hamming = (measured(task, *fitted, rerank=rerank) for rerank in (True, False))
    ratios = ours.ndcg / theirs.ndcg, hamming.ndcg / theirs.ndcg
    return ratios, (
        *(name, f"{len(pc.unique(task.test[USER])):,}", str(task.k), f"{ours.ndcg:.4f}"),
        *(against, f"{theirs.ndcg:.4f}", f"{ratios[0]:.2f}"),
        *(f"{hamming.ndcg:.4f}", f"{ratios[1]:.2f}"),
        f"{others[POPULARITY].ndcg:.4f}" if POPULARITY in others else "",
        *(f"{ours.coverage:.1%}", f"{theirs.coverage:.1%}"),
    )


def show(cells):
    print("|", " | ".join(cells), "|", flush=True)


def main(scratch):
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    arguments.add_argument("--validation", action="store_true", help="split the training rows")
    arguments.add_argument("--users", type=int, help="test at most this many users of a set")
    args, ratios = arguments.parse_args(), {}
    args.cache = args.cache or scratch
    for name in args.sets:
        fill(name, args.data.resolve(), args.cache)
    show(COLUMNS)
    show(["---"] * len(COLUMNS))
    for name in args.sets:
        ratios[name], cells = row(name, args)
        show(cells)
    if set(UNTIMED) <= set(ratios):
        ours, hamming = np.mean([ratios[name] for name in UNTIMED], axis=0)
        print(f"\nMean ratio on {', '.join(UNTIMED)}: {ours:.3f}; Hamming alone {hamming:.3f}")


if __name__ == "__main__":
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        main(folder)
