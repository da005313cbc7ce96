"""``hashrec tune``."""

from __future__ import annotations

import math

import numpy as np
import tomli_w

from hashrec_spark.api.run import Run
from hashrec_spark.api.studies import store, studied
from hashrec_spark.config import validated
from hashrec_spark.errors import ConfigError, TrainingError
from hashrec_spark.evaluation import results, splits
from hashrec_spark.evaluation.methods import HAMMING, MODEL, RULED
from hashrec_spark.evaluation.outputs import Output
from hashrec_spark.evaluation.search import Point, best, search, usual_grid
from hashrec_spark.progress import log

_MARK = "# Written by hashrec tune"


def tune(run: Run) -> str:
    """Search on a split of the training rows, write the best config, and return what to print."""
    config, options, rerank = run.config, run.config.tune, run.config.recommend.rerank
    output = Output("tune.output", options.output or f"{config.name}-tuned.toml", _MARK)
    if config.evaluate.protocol == "own_items" and options.metric != "ndcg":
        raise ConfigError("Under evaluate.protocol = own_items, tune.metric must be ndcg.")
    metric, outcomes = f"{results.METRICS[options.metric]}@{config.recommend.k}", []
    with studied(run) as study:
        configured, kind = study.model, type(study.model)
        grid = options.grid or usual_grid(configured, rerank, study.given.trust is not None)
        for key, values in grid.items():
            for value in values:
                validated(kind, config.model | {key: value}, "tune", "grid")
        first = study.split(config.evaluate.seed)
        split = splits.for_tuning(first, study.ingest.layout, config.evaluate, study.repeats)
        log.info("tune: of the training rows, holding out %s", split.held_out)
        with study.packed(split) as comparison:
            name = RULED if config.recommend.filtered else MODEL if rerank else HAMMING
            catalogue = int(np.count_nonzero(comparison.holdout.likes[-1]))

            def score(point: Point) -> float:
                try:
                    settings = validated(kind, config.model | point, "tune", "grid")
                    (result,) = comparison.models(settings, {name: comparison.recommend})
                except (TrainingError, ConfigError) as error:
                    log.warning("tune: %s failed. %s", _spelled(point), error)
                    return -math.inf
                outcomes.append(results.Outcome(~config.evaluate.seed, result, catalogue))
                value = result.scores.everyone[options.metric]
                log.info("tune: %s gives %s %.4f", _spelled(point), metric, value)
                return value

            tried = search(
                grid, {key: getattr(configured, key) for key in grid}, score, options.trials
            )
    if not outcomes:
        raise TrainingError("Every trial failed, so no config was written.")
    chosen = best(tried)
    tuned = config.model_dump(
        mode="json", exclude_unset=True, exclude_none=True, exclude={"run_id"}
    )
    tuned["model"] = config.model | {k: value for k, value in chosen.items() if value is not None}
    output.write(f": the best of {len(tried)} trials by {metric}.\n\n{tomli_w.dumps(tuned)}")
    table = [["trial", *grid, metric, ""]] + [
        [str(n), *(_shown(point[key]) for key in grid), _score(value), "best" * (point is chosen)]
        for n, (point, value) in enumerate(tried, 1)
    ]
    location = store(run, "tune", split, outcomes)
    return (
        f"{results.as_text(table)}\n\nThe trials are in {location}, and the "
        f"config is {output.path}. Give it to `hashrec evaluate` or `hashrec run`."
    )


def _shown(value: object) -> str:
    return "unset" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _score(value: float) -> str:
    return f"{value:.4f}" if math.isfinite(value) else "failed"


def _spelled(point: Point) -> str:
    return ", ".join(f"{key} {_shown(value)}" for key, value in point.items())
