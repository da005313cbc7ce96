"""Chain stages into commands."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from pyspark.sql import SparkSession

from hashrec_spark.api import (
    exporting,
    figures,
    forgetting,
    gating,
    ingesting,
    managing,
    options,
    preflight,
    publishing,
    rules,
    scoring,
    showing,
    training,
    updating,
)
from hashrec_spark.api.run import Run
from hashrec_spark.config import Config
from hashrec_spark.engine.session import get_session, shares_local_disk
from hashrec_spark.families.warm_up import warm_up
from hashrec_spark.progress import timed
from hashrec_spark.warehouse.snapshots import Ingest
from hashrec_spark.warehouse.upkeep import tend

_LISTING = ("run", "update", "recommend")
_TABLES = ("items", "profiles")


def execute(
    command: str, config: Config, spark: SparkSession | None = None, given: Collection[str] = ()
) -> dict[str, float]:
    """Run a stage, or the chain ``run`` or ``update``. Return the seconds that each stage took."""
    return perform(command, Run(config, spark or get_session()), given)


def perform(
    command: str, run: Run, given: Collection[str] = (), first: Callable[[], object] | None = None
) -> dict[str, float]:
    """``given`` are the keys of the settings that were given to this command alone. ``first`` is
    called once the warehouse is open."""
    seconds: dict[str, float] = {}
    with run:
        run.transaction.finish_forgetting()
        if first:
            first()
        if command in ("update", "recommend", "gate"):
            rules.inherit(run)
        stages = _stages(command, run)
        preflight.fail_early(command, run, stages, given)
        if "ingest" in stages and shares_local_disk(run.spark):
            run.later(warm_up, run.engine)
        for stage in stages:
            with timed(stage, seconds):
                _STAGES[stage](run, command)
                if stage == stages[-1]:
                    run.commit()
        tend(run.transaction)
    run.tracker.record(*figures.of_stages(run, seconds))
    return seconds


def _stages(command: str, run: Run) -> list[str]:
    config = run.config
    if command not in _LISTING:
        return [command]
    first = (
        ["ingest"] if options.reads_input(command, config) and not _ingested(command, run) else []
    )
    middle = {"run": ["train"], "update": ["update"]}.get(command, [])
    return [*first, *middle, "recommend", *(["export"] if config.export.path else [])]


def _ingested(command: str, run: Run) -> bool:
    """Whether `recommend` is given only the tables that its run id's `ingest` has just read."""
    ingest = run.registry.latest(Ingest, run.id)
    if command != "recommend" or not (ingest and ingest.run_id == run.id):
        return False
    given, stored = run.config.input, ingest.settings or {}
    same = (getattr(given, key) in (None, stored.get(key)) for key in _TABLES)
    return all(same) and not run.frames.keys() & _TABLES


def _ingest(run: Run, command: str) -> None:
    def accept(run: Run, ingest: Ingest) -> None:
        if command == "update":
            updating.model_to_update(run, ingest)
        if command == "run":  # rather than after the training
            gating.require_whole_input(run, ingest)
        if command == "recommend":
            run.model_to_score()
        if command in _LISTING:
            rules.check(run, ingest)

    if command == "recommend":  # it reads the two tables alone, whatever else its config names
        others = {"interactions", "trust", "dataset", "path", "genres", "append", "goal"}
        kept = run.config.input.model_dump(exclude_unset=True, exclude=others)
        run.config = run.config.model_copy(update={"input": type(run.config.input)(**kept)})
        run.frames = {role: rows for role, rows in run.frames.items() if role not in others}
    ingest = ingesting.ingest(run, accept, continues=command in ("update", "recommend"))
    if command == "recommend":  # new stock counts only together with the lists made from it
        run.provisional = ingest


def _recommend(run: Run, _: str) -> None:
    if run.made is None:  # else an update has found that the published lists are right
        scoring.recommend(run)
    if not run.config.export.path:
        publishing.keep_made(run)


_STAGES: dict[str, Callable[[Run, str], object]] = {
    "ingest": _ingest,
    "train": lambda run, _: training.train(run),
    "update": lambda run, _: updating.update(run),
    "gate": lambda run, _: gating.gate(run, thorough=True),
    "recommend": _recommend,
    "export": lambda run, _: exporting.export(run, publishing.keep_made if run.made else None),
}


def study(
    command: str, config: Config, spark: SparkSession | None = None, given: Collection[str] = ()
) -> str:
    """Run ``evaluate`` or ``tune``, neither of which publishes anything. Return what to print."""
    return perform_study(command, Run(config, spark or get_session()), given)


def perform_study(command: str, run: Run, given: Collection[str] = ()) -> str:
    from hashrec_spark.api import evaluating, tuning  # matplotlib is slow to load

    with run, timed(command, {}):
        run.transaction.finish_forgetting()
        preflight.require_agreement(command, run, given)
        return (tuning.tune if command == "tune" else evaluating.evaluate)(run)


def forget(config: Config, ids: Sequence[str], location: str | None = None) -> None:
    with Run(config, get_session()) as run:
        forgetting.forget(run, ids, location)


def show(config: Config, users: Sequence[str]) -> str:
    with Run(config, get_session()) as run:
        return showing.show(run, users)


def report(config: Config, path: str) -> str:
    return write_report(Run(config, get_session()), path)


def write_report(run: Run, path: str) -> str:
    from hashrec_spark.api import reporting  # matplotlib is slow to load

    with run:
        run.transaction.finish_forgetting()
        return reporting.report(run, path)


def models(config: Config, action: str = "list", model_id: str | None = None) -> Any:
    with Run(config, get_session()) as run:
        if action == "rollback":
            return managing.roll_back(run, model_id)
        if action == "show":
            return managing.described(run, model_id)
        return managing.prune(run) if action == "prune" else managing.listed(run)
