"""``hashrec evaluate``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.api.ingesting import take_back
from hashrec_spark.api.run import Run
from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.evaluation import report, results, splits
from hashrec_spark.evaluation.holdout import Holdout, unfiltered
from hashrec_spark.evaluation.methods import HAMMING, MODEL, Comparison
from hashrec_spark.evaluation.outputs import Output
from hashrec_spark.evaluation.protocols import Sample
from hashrec_spark.evaluation.results import Outcome
from hashrec_spark.families.choice import family_of
from hashrec_spark.progress import log
from hashrec_spark.warehouse.ingest import load
from hashrec_spark.warehouse.records import Ingest

_SHOWN = 10  # entries of a sample list


def evaluate(run: Run) -> str:
    """Compare the configured model with the baselines, and return what to print."""
    config, options = run.config, run.config.evaluate
    location = f"{config.name}-evaluation.html" if options.report is None else options.report
    output = Output("evaluate.report", location, report.MARK) if location else None
    outcomes: list[Outcome] = []
    with borrowed_ingest(run) as ingest:
        tensor, (rows, trust) = len(ingest.layout.keys) > 2, run.rows(ingest)
        model = config.model_settings(family_of(ingest.layout).settings)
        baselines = options.baselines_for(tensor, trust is not None)
        readings = {MODEL: True, HAMMING: False} if config.recommend.rerank else {HAMMING: False}
        for seed in range(options.seed, options.seed + options.repeats):
            parts = splits.split(
                rows, ingest.layout, options, seed, not config.recommend.exclude_seen
            )
            with packed(run, ingest, parts.training, parts.test, trust) as comparison:
                found = []
                for bits in dict.fromkeys((model.bits, *options.bits)):
                    log.info("evaluate: split %d, the model at %d bits", seed, bits)
                    found += comparison.models(model.model_copy(update={"bits": bits}), readings)
                for name in baselines:
                    log.info("evaluate: split %d, the baseline %s", seed, name)
                    found += comparison.baseline(name, model)
                holdout = comparison.holdout
                catalogue = int(np.count_nonzero(holdout.likes[-1]))
                outcomes += [Outcome(seed, result, catalogue) for result in found]
                if seed == options.seed:
                    facts = _facts(run, holdout, parts.held_out)
                    lists = _lists(run, ingest, holdout, found[0].scores.samples) if output else []
    methods, k = results.by_method(outcomes), config.recommend.k
    table = store(run, "evaluate", outcomes)
    if output:
        output.write(report.page(config.name, facts, methods, k, tensor, lists))
    run.tracker.record(
        {"model": model.model_dump(), "evaluate": options.model_dump()},
        {f"test_{metric}": value for metric, value in methods[0].means().items()},
        files=[str(output.path)] if output else [],
    )
    parts_of_text = [
        "\n".join(f"{term}: {text}" for term, text in facts.items()),
        *(f"{h}\n{results.as_text(t)}" for h, t in results.tables(methods, k, tensor).items()),
        f"The results are in {table}" + (f", and the report is {output.path}" if output else ""),
    ]
    return "\n\n".join(parts_of_text)


@contextmanager
def borrowed_ingest(run: Run) -> Iterator[Ingest]:
    """The given input, else the latest ingest. Afterwards the pipeline's rows are as they were."""
    config, previous = run.config, run.registry.latest(Ingest)
    if unfiltered(config.recommend) != config.recommend or config.export.path:
        log.warning("Nothing is exported, and recommend's mode, queries and filters do not apply.")
    given = config.input.is_given
    ingest = load(run.warehouse, config.input, run.id, previous) if given else run.latest_ingest()
    try:
        if config.evaluate.protocol == "own_items":
            if len(ingest.layout.keys) > 2:
                raise ConfigError("evaluate.protocol = own_items needs users and items.")
            if not any(batch.figures for batch in ingest.interactions):
                raise DataError("evaluate.protocol = own_items needs ratings or counts to order.")
        yield ingest
    finally:
        if given and ingest is not previous:
            take_back(run, ingest, previous)


@contextmanager
def packed(
    run: Run, ingest: Ingest, training: DataFrame, test: DataFrame, trust: DataFrame | None
) -> Iterator[Comparison]:
    config, layout = run.config, ingest.layout
    threshold = config.model_settings(family_of(layout).settings).positive_above
    with run.new_engine() as engine:
        holdout = Holdout(engine, layout, training, test, trust, threshold, config.recommend.k)
        yield Comparison(holdout, unfiltered(config.recommend), config.evaluate)


def store(run: Run, command: str, outcomes: Sequence[Outcome]) -> str:
    """Add the outcomes to the table ``evaluations``, and say where that is."""
    options = run.config.evaluate
    common = {
        "run_id": run.id,
        "created": datetime.now(UTC),
        "command": command,
        "protocol": options.protocol,
        "split": options.split,
        "k": run.config.recommend.k,
    }
    rows = run.spark.createDataFrame([row for o in outcomes for row in o.rows()], results.SCHEMA)
    rows = rows.select(*(F.lit(value).alias(name) for name, value in common.items()), "*")
    table = run.warehouse.table("evaluations")
    table.append(rows.coalesce(1))
    return table.location


def _facts(run: Run, holdout: Holdout, held_out: str) -> dict[str, str]:
    options, layout, counts = run.config.evaluate, holdout.data.layout, holdout.data.counts
    repeats = f"; means of {options.repeats} splits, with 95% intervals" * (options.repeats > 1)
    seen = "without" if run.config.recommend.exclude_seen else "with"
    sizes = [f"{counts[k]:,} {name} ids" for k, name in zip(layout.keys, layout.names, strict=True)]
    return {
        "Data": f"{', '.join(sizes)}; {counts['interactions']:,} training interactions, "
        f"{counts['links']:,} links",
        "Held out": held_out + repeats,
        "Ranked": "each user's own held-out items (protocol own_items)"
        if options.protocol == "own_items"
        else f"the whole catalogue, {seen} what was seen in training (protocol catalogue)",
    }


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
