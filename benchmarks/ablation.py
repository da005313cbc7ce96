"""What each signal of the blend is worth, and how many of its hits the Hamming scan reaches.

    python -m benchmarks.ablation DATA --cache FOLDER

A signal is left out by setting its features to zero, in training and in ranking. Its candidates
stay. Each cell is the NDCG without it, over that of the whole blend.
"""

import tempfile
from unittest import mock

from threadpoolctl import threadpool_limits

from benchmarks.quality import measured, show, trained
from benchmarks.quality_data import parser
from benchmarks.quality_sets import fill, load
from hashrec_spark.core.reasons import SIGNALS
from hashrec_spark.core.signals import Signals
from hashrec_spark.lists.settings import RecommendSettings

SETS = ("beauty", "ml-1m", "online-retail", "beibei", "gowalla", "epinions")
LEFT_OUT = {
    "factors": ("taste", "recent_taste"),
    **{name: (name,) for name in ("neighbours", "next", "attributes", "trending", "interest")},
}
USERS, NEAREST = 6000, 100


def without(task, names):
    columns, pooled = [column for name in names for column in SIGNALS[name]], Signals.pooled

    def blanked(*arguments):
        for found in pooled(*arguments):
            found.features[:, :, columns] = 0
            yield found

    with mock.patch.object(Signals, "pooled", blanked):
        return measured(task, *trained(task)).ndcg


def scans_share(task, holdout, model):
    def pairs(**settings):
        rows = holdout.lists(model, RecommendSettings(**settings)).rows(holdout.data).frame()
        return rows.select(["user", "item"]).to_pandas()

    test = task.test.select(["user", "item"]).to_pandas().astype(str).drop_duplicates()
    hits = pairs(k=task.k).merge(test)
    return len(hits.merge(pairs(k=NEAREST, rerank=False))) / len(hits)


def main(scratch):
    args = parser(__doc__).parse_args()
    cache = args.cache or scratch
    show(["Set", *(f"No {name}" for name in LEFT_OUT), "Factors alone", "Hits in the scan"])
    show(["---"] * (len(LEFT_OUT) + 3))
    for name in SETS:
        fill(name, args.data.resolve(), cache)
        task = load(name, cache, False, USERS)
        fitted = trained(task)
        whole, shares = measured(task, *fitted).ndcg, fitted[1].figures["blend"]["shares"]
        cells = [
            f"{without(task, names) / whole:.2f}" if set(names) & set(shares) else ""
            for names in LEFT_OUT.values()
        ]
        alone = measured(task, *trained(task, blend=False)).ndcg / whole
        show([name, *cells, f"{alone:.2f}", f"{scans_share(task, *fitted):.0%}"])


if __name__ == "__main__":
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        main(folder)
