"""The LHTD paper's studies: recall@10 over the test triples, by Hamming distance alone."""

from collections import defaultdict

import numpy as np

from benchmarks.quality_data import Public
from hashrec_spark.evaluation import plots
from hashrec_spark.evaluation.settings import EvaluateSettings
from hashrec_spark.families.base import CODES
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.lhtd.trainer import RELAXED
from hashrec_spark.kernels.adagrad import SUMS
from hashrec_spark.kernels.bits import unpack
from hashrec_spark.research import baselines as published

LENGTHS = (8, 16, 24, 32)
MUS = (0, 0.25, 0.5, 1)
_ENTITIES = 200


def paper(**given):
    return LHTDSettings(objective="paper", **{"mu": 0.25} | given)


def recall(result):
    return result.scores.everyone["row_recall"]


def operator_influence(holdout, settings):
    """Table 2: the bits of another source's code that one source's operator changes, on average."""
    arrays, bits, layout = (
        holdout.fit(settings).parameters.entities,
        settings.bits,
        holdout.data.layout,
    )
    found = {}
    for name, own, other in zip(layout.names, layout.keys, layout.keys[1::-1], strict=False):
        # Indexes follow the ids' hashes, so the first entities are a random sample.
        operators = arrays[own, RELAXED].slice(0, _ENTITIES)[:, bits:-SUMS].reshape(-1, bits, bits)
        codes = unpack(np.array(arrays[other, CODES].slice(0, _ENTITIES)), bits).T
        found[name] = round(float(((operators @ codes > 0) != (codes > 0)).mean() * bits), 2)
    return found


def studies(data, repeats):
    by_bits, by_mu = defaultdict(list), defaultdict(list)
    # Another split's test rows would hold rows that the defaults were chosen on.
    options = EvaluateSettings(split="random")
    comparison = data.comparison(data.split(options), options)
    for seed in range(repeats):
        for bits in LENGTHS:
            found = [comparison.model("LHTDi", paper(bits=bits, seed=seed), False)]
            found += [comparison.model("LHTD", paper(bits=bits, mu=0, seed=seed), False)]
            for name in ("lcr_b", "bccf", "popularity"):
                found += comparison.baseline(name, paper(bits=bits, seed=seed), published.run)
            found += [
                comparison.model("ranking objective", LHTDSettings(bits=bits, seed=seed), False)
            ]
            for result in found:
                by_bits[result.method].append(recall(result))
            if not seed:
                print(
                    bits,
                    "bits, changed by:",
                    operator_influence(comparison.holdout, paper(bits=bits, seed=seed)),
                )
        for bits in (LENGTHS[0], LENGTHS[-1]):
            for mu in MUS:
                result = comparison.model("", paper(bits=bits, mu=mu, seed=seed), False)
                by_mu[f"LHTDi, {bits} bits"].append(recall(result))
    panels, order = [], [*by_bits, *by_mu]
    for found, name, xs in ((by_bits, "bits", LENGTHS), (by_mu, "mu", MUS)):
        print(f"{name:24}", *(f"{x:6}" for x in xs))
        means = {
            label: np.reshape(values, (repeats, -1)).mean(axis=0) for label, values in found.items()
        }
        for label, values in means.items():
            print(f"{label:24}", *(f"{value:6.3f}" for value in values))
        series = {label: (xs, values) for label, values in means.items()}
        panels.append(plots.lines(series, name, "recall@10", None, xs, order, title=data.name))
    return panels


def lastfm(args):
    return studies(Public("lastfm-tags", args), 1)


def movielens(args):
    return studies(Public("movielens-retrieval", args), 3)
