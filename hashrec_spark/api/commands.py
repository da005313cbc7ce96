"""Chain stages into commands."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyspark.sql import SparkSession

from hashrec_spark.api import (
    exporting,
    figures,
    forgetting,
    gating,
    ingesting,
    managing,
    scoring,
    training,
)
from hashrec_spark.api.run import Run
from hashrec_spark.config import Config
from hashrec_spark.engine.session import get_session
from hashrec_spark.errors import ConfigError
from hashrec_spark.layout import Layout
from hashrec_spark.progress import timed

STAGES: dict[str, Callable[[Run], object]] = {
    "ingest": ingesting.ingest,
    "train": training.train,
    "update": training.update,
    "gate": gating.gate,
    "recommend": scoring.recommend,
    "export": exporting.export,
}


def stages_of(command: str, config: Config) -> list[str]:
    if command not in ("run", "update"):
        return [command]
    first = ["ingest"] if command == "run" or config.input.is_given else []
    last = ["export"] if config.export.path else []
    if not (last or config.recommend.whole):
        raise ConfigError(
            "Lists for recommend.queries or another mode are not published. Give --export."
        )
    return [*first, "train" if command == "run" else "update", "recommend", *last]


def execute(command: str, config: Config, spark: SparkSession | None = None) -> dict[str, float]:
    """Run a stage, or the chain ``run`` or ``update``. Return the seconds that each stage took."""
    stages, seconds = stages_of(command, config), dict[str, float]()
    with Run(config, spark or get_session()) as run:
        # Whatever can fail at once should not fail after training.
        if len(stages) > 1 and "export" in stages:
            exporting.destination(run)
        if stages[0] == "ingest" and "recommend" in stages:
            names = config.input.names
            run.side_inputs = scoring.side_inputs(run, Layout(names=names))
        for stage in stages:
            with timed(stage, seconds):
                if (command, stage) == ("update", "ingest"):
                    ingesting.ingest(run, accept=training.model_to_update)
                else:
                    STAGES[stage](run)
                if run.overtaken_by_forget:
                    run.settle()
                    forgetting.erase(run)
                if stage == stages[-1]:
                    run.settle()
    run.tracker.record(*figures.of_stages(run, seconds))
    return seconds


def study(command: str, config: Config, spark: SparkSession | None = None) -> str:
    """Run ``evaluate`` or ``tune``, neither of which publishes anything. Return what to print."""
    from hashrec_spark.api import (
        evaluating,
        tuning,  # matplotlib is slow to load
    )

    with Run(config, spark or get_session()) as run, timed(command, {}):
        return (tuning.tune if command == "tune" else evaluating.evaluate)(run)


def forget(config: Config, ids: Sequence[str], location: str | None = None) -> None:
    with Run(config, get_session()) as run:
        forgetting.forget(run, ids, location)


def models(config: Config, action: str = "list", model_id: str | None = None) -> str:
    with Run(config, get_session()) as run:
        return managing.manage(run, action, model_id)
