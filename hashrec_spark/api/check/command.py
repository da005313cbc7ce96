"""Make every check, whatever an earlier one found."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial

from pyspark.sql import DataFrame, SparkSession

from hashrec_spark.api import preflight, rules
from hashrec_spark.api.check import cluster, memory
from hashrec_spark.api.check.findings import Findings, Unsure
from hashrec_spark.api.check.inputs import Inputs
from hashrec_spark.api.run import Run
from hashrec_spark.config import Config
from hashrec_spark.errors import SetupError
from hashrec_spark.io.input.settings import ITEMS, PROFILES
from hashrec_spark.lists import filters, tables
from hashrec_spark.lists.settings import RULES, RecommendSettings
from hashrec_spark.tracking import MLflowSettings, Tracker
from hashrec_spark.warehouse import appending
from hashrec_spark.warehouse.registry import Registry
from hashrec_spark.warehouse.snapshots import Ingest

_OF_TABLES = (*RULES, "columns", "trending_by")
_READ = "Check that it exists, and that this job may read it."
_EXPORT = "Let this job write there, or give another --export."


def check(
    config: Config, spark: SparkSession, frames: Mapping[str, DataFrame] | None = None
) -> str:
    """Return a line for each check. If any failed, raise ``SetupError`` with those lines."""
    with ExitStack() as cleanup, preflight.unlogged():
        found = _Check(config, spark, frames, cleanup).all()
    if found.failures:
        raise SetupError(f"{found.failures} of {len(found)} checks failed.\n{found}")
    return str(found)


class _Check:
    """Its runs are never entered, so they make no table and commit nothing."""

    def __init__(
        self,
        config: Config,
        spark: SparkSession,
        frames: Mapping[str, DataFrame] | None,
        cleanup: ExitStack,
    ) -> None:
        self.config, self.spark, self.cleanup, self.found = config, spark, cleanup, Findings()
        # Until the real warehouse has opened, an empty one lets the other checks go on.
        self.run = self._run(cleanup.enter_context(tempfile.TemporaryDirectory()), frames)
        self.kept: Ingest | None = None

    def _run(self, warehouse: str | None, frames: Mapping[str, DataFrame] | None) -> Run:
        changes = {"warehouse": warehouse, "mlflow": MLflowSettings()}
        return Run(self.config.model_copy(update=changes), self.spark, frames)

    def all(self) -> Findings:
        attempt, config, spark = self.found.attempt, self.config, self.spark
        attempt("versions", partial(cluster.versions, spark))
        attempt("Delta", partial(cluster.delta, spark))
        attempt("executors", partial(cluster.executors, spark), cluster.INSTALL)
        attempt("warehouse", self._warehouse, cluster.WRITE)
        self.inputs = Inputs(self.run, self.run.config.input)
        for kind in self.inputs.given:
            attempt(kind, partial(self.inputs.read, kind), _READ)
        for key in _OF_TABLES:
            if getattr(config.recommend, key):
                attempt(f"recommend.{key}", partial(self._rule, key))
        for key in (filters.QUERIES, *rules.FILTERS):
            if getattr(config.recommend, key):
                attempt(f"recommend.{key}", partial(self._filter, key), _READ)
        attempt("lists", self._lists)
        if config.export.path:
            attempt("export", self._export, _EXPORT)
        if config.mlflow.experiment:
            attempt("MLflow", self._mlflow)
        attempt("memory", partial(memory.describe, self.inputs))
        return self.found

    def _warehouse(self) -> str:
        run = self._run(self.config.warehouse, self.run.frames)
        run.registry = Registry(run.warehouse)
        self.run, given = run, run.config.input
        if given.append and (kept := run.registry.latest(Ingest, run.id)):
            settings = appending.inherited(given, kept, True)
            self.kept, run.config = kept, run.config.model_copy(update={"input": settings})
        return cluster.writing(run.warehouse, self.cleanup)

    def _alone(self, key: str) -> RecommendSettings:
        return RecommendSettings(**self.config.recommend.model_dump(include={key, "mode"}))

    def _rule(self, key: str) -> str:
        inputs = self.inputs
        needed = (ITEMS, PROFILES) if key in ("match", "trending_by") else (ITEMS,)
        if unread := [k for k in needed if k in inputs.given and k not in inputs.checked]:
            raise Unsure(f"It was not tried, as the {unread[0]} could not be read.")
        kept = self.run.entity_tables(self.kept) if self.kept else (None, None)
        items, profiles = (
            inputs.rows(kind) if kind in inputs.checked else own
            for kind, own in zip((ITEMS, PROFILES), kept, strict=True)
        )
        tables.check(self._alone(key), items, profiles)
        return "fits the tables"

    def _filter(self, key: str) -> str:
        rules.side_inputs(self.run, self.inputs.layout, self._alone(key), self.kept)
        return "its ids can be read"

    def _lists(self) -> str:
        settings = self.config.recommend
        preflight.require_outlet("run", self.config)
        for mode in (modes := (settings.mode, *settings.publish)):
            filters.axes(self.inputs.layout, mode)
        return ", ".join(modes)

    def _export(self) -> str:
        if not hasattr(self.run, "registry"):
            self.run.registry = Registry(self.run.warehouse)
        path = self.config.export.path
        if not preflight.try_export("run", self.run, self.kept):
            raise cluster.untried(str(path))
        return f"can write {path}"

    def _mlflow(self) -> str:
        Tracker(self.config.mlflow, self.config.name, self.run.id)
        return "is installed; its server was not asked"
