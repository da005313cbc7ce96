"""Recall@10 of LHTD beside the count baselines, as the mean of random 80/20 splits of the triples.

    python -m benchmarks.tensor_quality conf/lastfm-tags.toml hetrec2011-lastfm-2k.zip

Spark reads, splits and counts. The models run on the tests' in-process engine, which gives the same
lists as Spark and is faster on data this small.
"""

import argparse
from collections import defaultdict

import numpy as np

from hashrec_spark.config import load_config
from hashrec_spark.engine.session import get_session
from hashrec_spark.evaluation.splits import at_random
from hashrec_spark.evaluation.tensor_baselines import by_counts, source_sets
from hashrec_spark.families.base import train
from hashrec_spark.families.data import prepare
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.lhtd.trainer import LHTDTrainer
from hashrec_spark.io.input.read import read_input
from hashrec_spark.lists import filters, modes
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.research.presets import preset_plan
from tests.local_engine import LocalEngine

K = 10
MODELS = {
    "default": {},
    "1 block": {"blocks": 1},
    "16 blocks": {"blocks": 16},
    "mu = 0": {"mu": 0},
    "paper, LHTDi": {"objective": "paper"},
    "paper, LHTD": {"objective": "paper", "mu": 0},
}


def recall(lists, test, keys):
    """The share of test rows whose target is in their query's list."""
    found, wanted = (
        set(zip(*(map(str, rows[key].to_pylist()) for key in keys), strict=True))
        for rows in (lists, test)
    )
    return len(found & wanted) / len(wanted)


def baselines(known, held_out, layout):
    """Yield a method, whether seen targets are left out, and its recall."""
    keys, titles = layout.keys, dict(zip(layout.keys, layout.names, strict=True))
    test = held_out.toArrow()
    for counted in source_sets(keys):
        name = "counts: " + (" + ".join(map(titles.get, counted)) or "popularity")
        for exclude in (False, True):
            lists = by_counts(known, held_out, keys, counted, K, exclude).toArrow()
            yield name, exclude, recall(lists, test, keys)


def models(known, test, layout):
    """The same, from Arrow tables."""
    keys = layout.keys
    sides = filters.side_relations(layout, "items", {filters.QUERIES: test.select(keys[:-1])})
    data = prepare(LocalEngine(), layout, known, None, *sides)
    for name, given in MODELS.items():
        settings = LHTDSettings(**given)
        model = train(LHTDTrainer(data, settings)).parameters
        for rerank, label in ((True, name), (False, f"{name}, Hamming alone")):
            for exclude in (False, True):
                options = RecommendSettings(k=K, rerank=rerank, exclude_seen=exclude)
                lists = modes.lister(data, model, settings, options).rows(data).frame()
                yield label, exclude, recall(lists, test, keys)


def report(results):
    found = defaultdict(lambda: ([], []))
    for name, exclude, value in results:
        found[name][exclude].append(value)
    means = {name: np.mean(values, axis=1) for name, values in found.items()}
    best = np.max([mean for name, mean in means.items() if name.startswith("counts")], axis=0)
    print(f"{'':28} {'nothing left out':25} seen left out (mean, deviation, times the best counts)")
    for name, values in found.items():
        cells = zip(means[name], np.std(values, axis=1), means[name] / best, strict=True)
        print(f"{name:28}", *(f"{m:.4f} {s:.4f} {ratio:.3f}{'':6}" for m, s, ratio in cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("path", help="the data set's download")
    parser.add_argument("--splits", type=int, default=5)
    args = parser.parse_args()
    config = load_config(args.config, [("input.path", args.path)])
    given = read_input(get_session(), config.input, preset=preset_plan)
    rows = given.interactions.coalesce(1).localCheckpoint()
    print(f"{rows.count():,} rows of {', '.join(given.layout.names)}")
    results = []
    for seed in range(args.splits):
        known, held_out = at_random(rows, given.layout, 0.2, seed)
        results += baselines(known, held_out, given.layout)
        results += models(known.toArrow(), held_out.toArrow(), given.layout)
    report(results)


if __name__ == "__main__":
    main()
