"""Recall@10 of LHTD beside the count baselines, on a random 80/20 split of the triples.

    python -m benchmarks.tensor_quality conf/lastfm-tags.toml hetrec2011-lastfm-2k.zip

The split is the one whose test rows ``papers_tuning`` keeps out of its search.

Spark reads, splits and counts. The models run on the tests' in-process engine, which gives the same
lists as Spark and is faster on data this small.
"""

import argparse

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
    "paper": {"objective": "paper"},
}


def recall(lists, test, keys):
    """The share of test rows whose target is in their query's list."""
    found, wanted = (
        set(zip(*(map(str, rows[key].to_pylist()) for key in keys), strict=True))
        for rows in (lists, test)
    )
    return len(found & wanted) / len(wanted)


def baselines(known, held_out, layout):
    """Yield each method with its recall. Seen targets are left out."""
    keys, titles = layout.keys, dict(zip(layout.keys, layout.names, strict=True))
    test = held_out.toArrow()
    for counted in source_sets(keys):
        name = "counts: " + (" + ".join(map(titles.get, counted)) or "popularity")
        yield name, recall(by_counts(known, held_out, keys, counted, K).toArrow(), test, keys)


def models(known, test, layout):
    """The same, from Arrow tables."""
    keys = layout.keys
    sides = filters.side_relations(layout, "items", {filters.QUERIES: test.select(keys[:-1])})
    data = prepare(LocalEngine(), layout, known, None, *sides)
    for name, given in MODELS.items():
        settings = LHTDSettings(**given)
        model = train(LHTDTrainer(data, settings)).parameters
        for rerank, label in ((True, name), (False, f"{name}, Hamming alone")):
            options = RecommendSettings(k=K, rerank=rerank)
            lists = modes.lister(data, model, settings, options).rows(data).frame()
            yield label, recall(lists, test, keys)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("path", help="the data set's download")
    args = parser.parse_args()
    config = load_config(args.config, [("input.path", args.path)])
    given = read_input(get_session(), config.input, preset=preset_plan)
    rows = given.interactions.coalesce(1).localCheckpoint()
    print(f"{rows.count():,} rows of {', '.join(given.layout.names)}")
    known, held_out = at_random(rows, given.layout, 0.2, 0)
    for name, value in baselines(known, held_out, given.layout):
        print(f"{name:28} {value:.4f}")
    for name, value in models(known.toArrow(), held_out.toArrow(), given.layout):
        print(f"{name:28} {value:.4f}")


if __name__ == "__main__":
    main()
