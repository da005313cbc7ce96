"""The DTMF paper's studies: each user's own test items, after a 50/50 split per user."""

import time

import numpy as np
import pyarrow as pa

from benchmarks.quality_data import Public
from hashrec_spark.evaluation import baselines, plots, results
from hashrec_spark.evaluation.methods import Result
from hashrec_spark.evaluation.settings import EvaluateSettings
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.trainer import DTMFTrainer
from hashrec_spark.research import baselines as published

BITS = 8
LAMBDAS = (0.0001, 0.01, 0.1, 1, 10, 100, 1000)


def options(seed=0):
    return EvaluateSettings(protocol="own_items", split="per_user", test_share=0.5, seed=seed)


def as_published(**changes):
    """The authors' own run starts every bit at +1, with lambda at 100."""
    given = {"bits": BITS, "relaxed_iterations": 0, "trust_weight": 100}
    return DTMFSettings(objective="paper", **given | changes)


def shuffled(trust, seed):
    """Everyone keeps their number of links in and out, and loses whom they join."""
    order = np.random.default_rng(seed).permutation(len(trust))
    return trust.set_column(1, trust.column_names[1], trust.column(1).take(order))


def one_split(data, seed):
    parts, model = data.split(options(seed)), as_published()
    comparison = data.comparison(parts, options(seed))
    yield comparison.model("DTMF", model, False)
    control = data.comparison(parts, options(seed), shuffled(data.trust, seed))
    yield control.model("DTMF, shuffled trust", model, False)
    yield comparison.model("DTMF-D", as_published(trust_model="distance"), False)
    for name in ("dcf", "bccf", "trustmf", "item_mean"):
        yield from comparison.baseline(name, model, published.run)
    yield at_random(comparison)


def at_random(comparison):
    holdout = comparison.holdout
    level = baselines.scored_by(holdout.data, np.zeros(len(holdout.likes[-1])))
    return Result("random order", holdout.own_items(level, False), 0, 0)


def show(methods):
    for heading, rows in results.tables(methods, 10, False).items():
        print(heading, results.as_text(rows), sep="\n")


def against_baselines(data, repeats):
    found = [results.Outcome(s, result, 1) for s in range(repeats) for result in one_split(data, s)]
    methods = results.by_method(found)
    show(methods)
    values = {method.name: np.array(method.values("warm", "ndcg")) for method in methods}
    gain = results.interval(values["DTMF"] - values["DTMF, shuffled trust"])
    print("Real trust less shuffled trust: {:.5f} ± {:.5f}".format(*gain))
    codes = methods[0].outcomes[0].result.figures["codes"]
    print("DTMF's distinct codes:", *(f"{n} for {of:,} {s}s;" for s, (n, of) in codes.items()))
    series = {m.name: (range(1, 11), m.curve("warm", "ndcg")) for m in methods}
    return [plots.lines(series, "k", "NDCG@k", title=data.name)]


def epinions(args):
    return against_baselines(Public("epinions", args), 5)


def douban(args):
    return against_baselines(Public("douban-book", args), 2)


def rounded_down(training, test):
    """Where a user's odd rating went to the test side, give one back to training."""
    users, firsts, held = np.unique(test["user"], return_index=True, return_counts=True)
    known, kept = np.unique(training["user"], return_counts=True)
    back = np.isin(np.arange(len(test)), firsts[held > kept[np.searchsorted(known, users)]])
    return pa.concat_tables([training, test.filter(back)]), test.filter(~back)


def rounding(args):
    """The paper does not say which half is larger, and a lone test item always scores 1."""
    data, model, found = Public("epinions", args), as_published(), []
    for seed in range(5):
        training, test = data.split(options(seed))
        test = test.take(np.random.default_rng(seed).permutation(len(test)))
        comparison = data.comparison(rounded_down(training, test), options(seed))
        own = [comparison.model("DTMF", model, False)]
        own += comparison.baseline("dcf", model, published.run)
        own += comparison.baseline("item_mean", model)
        found += [results.Outcome(seed, result, 1) for result in (*own, at_random(comparison))]
    show(results.by_method(found))
    return []


def trust_weight(args):
    panels = []
    for name in ("epinions", "douban-book"):
        data = Public(name, args)
        parts, series = data.split(options()), {}
        for label, trust in (("trust", data.trust), ("shuffled trust", shuffled(data.trust, 0))):
            comparison = data.comparison(parts, options(), trust)
            found = [comparison.model("", as_published(trust_weight=w), False) for w in LAMBDAS]
            series[label] = LAMBDAS, [result.scores.warm["ndcg"] for result in found]
            print(name, label, *(f"{w:g}: {v:.4f}" for w, v in zip(*series[label], strict=True)))
        ticks = (0.0001, 0.01, 1, 100)
        panels.append(
            plots.lines(series, "lambda", "NDCG@10", None, ticks, xscale="log", title=name)
        )
    return panels


def time_an_iteration(args):
    """Processor time of the first discrete iteration, at the least of three tries."""
    data = Public("douban-book", args)
    training, test = data.split(EvaluateSettings(split="random"))
    training = training.take(np.random.default_rng(0).permutation(len(training)))

    def seconds(share, bits):
        holdout = data.comparison((training[: int(share * len(training))], test), options()).holdout
        tries = []
        for _ in range(3):
            trainer, start = DTMFTrainer(holdout.data, as_published(bits=bits)), time.process_time()
            trainer.step()
            tries.append(time.process_time() - start)
        print(f"{int(share * len(training)):,} ratings, {bits} bits: {min(tries):.3f} s")
        return min(tries)

    shares, lengths = np.array([0.2, 0.4, 0.6, 0.8, 1]), [8, 16, 32, 64, 128]
    by_size = shares * len(training) / 1000, [seconds(share, BITS) for share in shares]
    by_bits = lengths, [seconds(1, bits) for bits in lengths]
    return [
        plots.lines(
            {"DTMF": by_size}, "thousands of ratings", "seconds", ylim=(0, 1.1 * max(by_size[1]))
        ),
        plots.lines({"DTMF": by_bits}, "bits", "seconds", ticks=lengths),
    ]
