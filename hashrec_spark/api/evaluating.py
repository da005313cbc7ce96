"""``hashrec evaluate``."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from pyspark.sql import functions as F

from hashrec_spark.api.run import Run
from hashrec_spark.api.studies import store, studied
from hashrec_spark.evaluation import own_lists, report, results
from hashrec_spark.evaluation.holdout import Holdout
from hashrec_spark.evaluation.methods import ALS, OWN, Comparison, Result
from hashrec_spark.evaluation.outputs import Output
from hashrec_spark.evaluation.protocols import Sample
from hashrec_spark.evaluation.results import Outcome
from hashrec_spark.evaluation.settings import PAPERS, Baseline
from hashrec_spark.evaluation.splits import Split
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.progress import log
from hashrec_spark.warehouse.snapshots import Ingest

_SHOWN = 10  # entries of a sample list


def evaluate(run: Run) -> str:
    """Compare the configured model with the baselines, and return what to print."""
    config, options, k = run.config, run.config.evaluate, run.config.recommend.k
    location = f"{config.name}-evaluation.html" if options.report is None else options.report
    output = Output("evaluate.report", location, report.MARK) if location else None
    outcomes: list[Outcome] = []
    with studied(run) as study:
        layout, model = study.ingest.layout, study.model
        tensor = len(layout.keys) > 2
        baselines = options.baselines_for(tensor, study.given.trust is not None)
        own = None
        if options.lists:
            source = run.frames.get("lists", options.lists)
            own = own_lists.read(run.spark, source, layout, study.format, k)
        for seed in range(options.seed, options.seed + options.repeats):
            split = study.split(seed)
            log.info("evaluate: holding out %s", split.held_out)
            with study.packed(split) as comparison:
                theirs = [] if own is None else [comparison.own_lists(own)]  # it may be refused
                found = _models(comparison, model) + _baselines(comparison, model, baselines)
                found += theirs
                holdout = comparison.holdout
                catalogue = int(np.count_nonzero(holdout.likes[-1]))
                outcomes += [Outcome(seed, result, catalogue) for result in found]
                if seed == options.seed:
                    facts = _facts(run, holdout, split, found)
                    samples = found[0].scores.samples if output else ()
                    lists = _lists(run, study.ingest, holdout, samples)
    methods = results.by_method(outcomes)
    table = store(run, "evaluate", split, outcomes)
    if output:
        output.write(report.page(config.name, facts, methods, k, tensor, lists))
    run.tracker.record(
        {"model": model.model_dump(), "evaluate": options.model_dump()},
        {f"test_{metric}": value for metric, value in methods[0].means().items()}
        | {
            f"lift_over_{method.name.lower().replace(' ', '_')}": found_lift.ratio
            for method in methods
            if method.name in (ALS, OWN, "popularity")
            and (found_lift := methods[0].over(method, "everyone"))
        },
        files=[str(output.path)] if output else [],
    )
    parts_of_text = [
        "\n".join(f"{term}: {text}" for term, text in facts.items()),
        *(f"{h}\n{results.as_text(t)}" for h, t in results.tables(methods, k, tensor).items()),
        f"The results are in {table}" + (f", and the report is {output.path}" if output else ""),
    ]
    return "\n\n".join(parts_of_text)


def _models(comparison: Comparison, model: ModelSettings) -> list[Result]:
    found = []
    for bits in dict.fromkeys((model.bits, *comparison.evaluate.bits)):
        log.info("evaluate: the model at %d bits", bits)
        found += comparison.models(model.model_copy(update={"bits": bits}), comparison.readings)
    return found


def _baselines(
    comparison: Comparison, model: ModelSettings, names: Sequence[Baseline]
) -> list[Result]:
    found = []
    for name in names:
        log.info("evaluate: the baseline %s", name)
        if name in PAPERS:
            from hashrec_spark.research import baselines

            found += comparison.baseline(name, model, baselines.run)
        else:
            found += comparison.baseline(name, model)
    return found


def _facts(run: Run, holdout: Holdout, split: Split, found: Sequence[Result]) -> dict[str, str]:
    options, layout, counts = run.config.evaluate, holdout.data.layout, holdout.data.counts
    repeats = f"; means of {options.repeats} splits, with 95% intervals" * (options.repeats > 1)
    seen = "without" if run.config.recommend.exclude_seen else "with"
    sizes = [f"{counts[k]:,} {name} ids" for k, name in zip(layout.keys, layout.names, strict=True)]
    facts = {
        "Data": f"{', '.join(sizes)}; {counts['interactions']:,} training interactions, "
        f"{counts['links']:,} links",
        "Goal": ", ".join(layout.goal),
        "Held out": split.held_out + repeats,
        "Likes": f"values above {holdout.positive_above:g}" * (holdout.positive_above > 0),
        "Ranked": "each user's own held-out items (protocol own_items)"
        if options.protocol == "own_items"
        else f"the whole catalogue, {seen} what was seen in training (protocol catalogue)",
    }
    for result in found:
        own, trials = result.settings, result.figures.get("trials")
        if result.method == ALS and trials:
            events = f", on {own.get('events', 'goal')} events" * bool(layout.goal)
            best = f", the best of {trials} trials on the test rows" * (trials > 1)
            facts["ALS"] = (
                f"alpha {own['alpha']:g}, reg_param {own['reg_param']:g}{events}{best}; popular "
                "items for whoever it does not know"
            )
        elif result.method == OWN:
            facts["Your lists"] = (
                f"{options.lists} serves {result.figures['served']:,} tested {layout.names[0]} "
                "ids; any others get the popular items"
            )
    return {term: text for term, text in facts.items() if text}


def _lists(
    run: Run, ingest: Ingest, holdout: Holdout, samples: Sequence[Sample]
) -> list[report.ShownList]:
    layout = ingest.layout
    *sources, target = layout.keys

    def ids(key: str, indexes: object) -> list[tuple[str, str]]:
        texts = holdout.data.spaces[key].ids.take(np.asarray(indexes))
        return [(key, text) for text in texts.to_pylist()]

    queries = [
        [ids(key, [index])[0] for key, index in zip(sources, sample.query, strict=True)]
        for sample in samples
    ]
    listed = [ids(target, sample.targets[sample.targets >= 0][:_SHOWN]) for sample in samples]
    names = {}
    if ingest.names and samples:
        wanted = sorted({text for own in (*queries, *listed) for _, text in own})
        rows = run.warehouse.table("names").read_version(ingest.names)
        found = rows.where(F.col("id").isin(wanted)).select("column", "id", "name").collect()
        names = {(key, text): name for key, text, name in found}
    titles = dict(zip(layout.keys, layout.names, strict=True))
    return [
        report.ShownList(
            ", ".join(f"{titles[one[0]]} {names.get(one) or one[1]}" for one in query),
            [(names.get(one) or one[1], bool(hit)) for one, hit in zip(own, s.hits, strict=False)],
            s.relevant,
        )
        for query, own, s in zip(queries, listed, samples, strict=True)
    ]
