"""What a command checks before its first stage."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hashrec_spark.api import exporting, options, rules
from hashrec_spark.api.run import Run
from hashrec_spark.config import Config
from hashrec_spark.errors import ConfigError
from hashrec_spark.layout import Layout
from hashrec_spark.model.folder import require_servable
from hashrec_spark.progress import log
from hashrec_spark.warehouse.records import ModelRecord
from hashrec_spark.warehouse.snapshots import Ingest


def fail_early(command: str, run: Run, stages: list[str], given: Collection[str]) -> None:
    """Whatever can fail at once should not fail after the work."""
    require_outlet(command, run.config)
    require_agreement(command, run, given)
    continues = command != "run" or run.config.input.append
    kept = run.registry.latest(Ingest, run.id) if continues else None
    if "export" in stages:
        try_export(command, run, kept)
    if stages[:2] == ["update", "recommend"]:
        ingest = run.latest_ingest()
        rules.check(run, ingest)
        rules.side_inputs(run, ingest.layout, run.config.recommend, ingest)
    elif stages[0] == "ingest" and command in ("run", "update"):
        with unlogged():
            rules.check_inputs(run, kept)


def require_outlet(command: str, config: Config) -> None:
    if command in ("run", "update") and not (config.export.path or config.recommend.whole):
        raise ConfigError(
            "Lists for recommend.queries or another mode are not published. Give --export."
        )


def try_export(command: str, run: Run, kept: Ingest | None) -> bool:
    """Return whether the place could be tried."""
    tried = exporting.destination(run).probe()
    if run.config.export.content == "model" and command != "export":
        require_servable(kept.layout if kept else Layout(names=run.config.input.names))
    return tried


@contextmanager
def unlogged() -> Iterator[None]:
    """For a trial reading of inputs, which the stages read and describe again."""

    def never(_: object) -> bool:
        return False

    log.addFilter(never)
    try:
        yield
    finally:
        log.removeFilter(never)


def require_agreement(command: str, run: Run, given: Collection[str]) -> None:
    def require(section: str, stored: Mapping[str, Any]) -> None:
        options.require_agreement(command, config, given, section, stored)

    config, registry = run.config, run.registry
    if ingest := registry.latest(Ingest, run.id):
        *sources, target = ingest.layout.names
        require("input", (ingest.settings or {}) | {"sources": sources, "target": target})
    if command == "export" and registry.all(ModelRecord):
        lists = exporting.chosen_lists(run)
        require("model", registry.get(ModelRecord, lists.model).settings)
        listed = rules.as_stored(config.recommend)
        config = config.model_copy(update={"recommend": type(config.recommend)(**listed)})
        require("recommend", lists.settings)
    elif command in ("gate", "recommend") and registry.all(ModelRecord):
        require("model", run.model_to_score().settings)
