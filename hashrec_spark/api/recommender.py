"""The commands as methods, on DataFrames or locations."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from hashrec_spark.api import (
    commands,
    forgetting,
    ingesting,
    keywords,
    managing,
    rules,
    showing,
    training,
)
from hashrec_spark.api.check.command import check
from hashrec_spark.api.options import require_effect
from hashrec_spark.api.run import Run
from hashrec_spark.config import load_config, validated
from hashrec_spark.engine.session import get_session
from hashrec_spark.errors import StoreError
from hashrec_spark.io.input.read import Input
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.model.format import Stored
from hashrec_spark.model.model import Model
from hashrec_spark.warehouse.batches import read_ingest
from hashrec_spark.warehouse.lists import read_lists
from hashrec_spark.warehouse.records import Lists, ModelRecord, Verdict
from hashrec_spark.warehouse.snapshots import Ingest

Location = str | os.PathLike[str]


class Study(NamedTuple):
    summary: str
    """What the command prints."""
    results: DataFrame
    """Its rows of the table ``evaluations``."""


class BatchRecommender:
    """One pipeline in a warehouse, which the ``hashrec`` command can work on too.

    Every method takes settings as keywords: a flag of the command (``items``, ``k``), a key of
    ``[recommend]`` (``deny``, ``where``), or a section as a dict (``model={"bits": 64}``). An input
    or filter is a DataFrame or a location. Settings given here, or in the TOML file ``config``,
    serve every method. One given to a method must take effect, or it is refused.
    """

    def __init__(
        self,
        warehouse: Location | None = None,
        config: Location | None = None,
        *,
        spark: SparkSession | None = None,
        **settings: Any,
    ) -> None:
        self.spark = spark or get_session()
        self._file = None if config is None else os.fspath(config)
        self._settings = keywords.dotted(settings | ({"warehouse": warehouse} if warehouse else {}))
        self._run("run", {})

    def run(self, interactions: DataFrame | Location | None = None, **settings: Any) -> DataFrame:
        """Ingest, train and publish, and export if there is a place. Return the lists."""
        return _made(self._perform("run", settings, interactions))

    def check(self, interactions: DataFrame | Location | None = None, **settings: Any) -> str:
        """Try what would fail late in ``run``. Return the findings, or raise them if any failed."""
        run = self._run("check", _with(settings, interactions))
        return check(run.config, self.spark, run.frames)

    def ingest(self, interactions: DataFrame | Location | None = None, **settings: Any) -> Ingest:
        return self._perform("ingest", settings, interactions).latest_ingest()

    def train(self, **settings: Any) -> str:
        """Learn a model from the latest ingest, and return its id. Nothing is published yet."""
        return self._perform("train", settings).model_to_score().id

    def gate(self, **settings: Any) -> Verdict | None:
        """Check the model that awaits publication, and raise ``TrainingError`` if it falls short.
        Return its scores, or None if it is current and was never checked."""
        run = self._perform("gate", settings)
        model = run.model_to_score()
        found = [own for own in run.registry.all(Verdict) if own.model == model.id]
        return found[-1] if found else None

    def recommend(self, **settings: Any) -> DataFrame:
        """Make and return lists. If they are everyone's, they are published with their model."""
        return _made(self._perform("recommend", settings))

    def update(
        self, interactions: DataFrame | Location | None = None, **settings: Any
    ) -> DataFrame:
        """Fold what is new into the current model, publish it, and return the lists."""
        return _made(self._perform("update", settings, interactions))

    def export(self, path: Location, **settings: Any) -> None:
        """``content``, ``format``, ``shape`` and ``single_file`` are keywords here."""
        own = {key: settings.pop(key) for key in list(settings) if key in _EXPORT_KEYS}
        self._perform(
            "export", settings | {"export": settings.get("export", {}) | own | {"path": path}}
        )

    def lists(self, mode: str = "items") -> DataFrame:
        """The published lists of the users, or those of a name in ``recommend.publish``."""
        with self._run("models show", {}) as run:
            current = _published(run)
            for lists in (current, *current.further):
                if lists.mode == mode:
                    return read_lists(run.registry, lists)
        raise StoreError(f"No lists of mode {mode} are published. Name it in recommend.publish.")

    def evaluate(self, interactions: DataFrame | Location | None = None, **settings: Any) -> Study:
        return self._study("evaluate", settings, interactions)

    def tune(self, interactions: DataFrame | Location | None = None, **settings: Any) -> Study:
        return self._study("tune", settings, interactions)

    def forget(self, users: DataFrame | Iterable[str | int] | str | int) -> forgetting.Erasure:
        """``users`` is an id, several, or a DataFrame of them."""
        with self._run("forget", {}) as run:
            if isinstance(users, DataFrame):
                run.frames["users"] = users
                return forgetting.forget(run, ())
            if isinstance(users, str) or not isinstance(users, Iterable):
                users = [users]
            return forgetting.forget(run, [str(user) for user in users])

    def show(self, *users: str | int) -> str:
        """These users' latest events beside their lists, as text. With none, those of a few."""
        with self._run("show", {}) as run:
            return showing.show(run, [str(user) for user in users])

    def report(self, path: Location = "health.html") -> None:
        """Draw the health of the runs as one HTML page."""
        commands.write_report(self._run("report", {}), os.fspath(path))

    def models(self) -> list[dict[str, Any]]:
        """The id, state, family, objective, bits and ingest of each stored model, oldest first."""
        with self._run("models list", {}) as run:
            return managing.listed(run)

    def describe(self, model: str | None = None) -> dict[str, Any]:
        """The settings, lineage, training figures and gate results of the current or that model."""
        with self._run("models show", {}) as run:
            return managing.described(run, model)

    def rollback(self, model: str | None = None) -> str:
        """Publish the previous model, or that one, with the lists that it had. Return its id."""
        with self._run("models rollback", {}) as run:
            return managing.roll_back(run, model)

    def prune(self, **settings: Any) -> int:
        with self._run("models prune", settings) as run:
            return managing.prune(run)

    def current(self) -> tuple[Stored, Input, RecommendSettings, dict[str, DataFrame]]:
        """The published model, and the rows, settings and filters that its lists were made from."""
        with self._run("models show", {}) as run:
            run.transaction.finish_forgetting()
            lists = _published(run)
            ingest = run.registry.get(Ingest, lists.ingest)
            settings = validated(RecommendSettings, lists.settings)
            model = run.stored(run.registry.get(ModelRecord, lists.model))
            filters = rules.side_inputs(run, ingest.layout, settings, ingest, lists)
            return model, read_ingest(run.warehouse, ingest), settings, filters

    def adopt(self, model: Model, rows: Input, **settings: Any) -> DataFrame:
        """Store and publish a model that was trained elsewhere on these rows. Return its lists."""
        run = self._run("recommend", settings)

        def store() -> None:
            ingesting.ingest_checked(run, rows)
            training.adopt(run, model)

        commands.perform("recommend", run, keywords.dotted(settings), store)
        return _made(run)

    def _run(self, command: str, settings: dict[str, Any]) -> Run:
        given = keywords.dotted(settings)
        plain, frames = keywords.split(self._settings | given)
        config = load_config(self._file, plain.items())
        require_effect(command, config, given)
        return Run(config, self.spark, frames)

    def _perform(self, command: str, settings: dict[str, Any], interactions: object = None) -> Run:
        settings = _with(settings, interactions)
        run = self._run(command, settings)
        commands.perform(command, run, keywords.dotted(settings))
        return run

    def _study(self, command: str, settings: dict[str, Any], interactions: object) -> Study:
        settings = _with(settings, interactions)
        run = self._run(command, settings)
        summary = commands.perform_study(command, run, keywords.dotted(settings))
        own = (F.col("run_id") == run.id) & (F.col("command") == command)
        return Study(summary, run.warehouse.table("evaluations").read().where(own))


_EXPORT_KEYS = ("content", "format", "shape", "single_file")


def _with(settings: dict[str, Any], interactions: object) -> dict[str, Any]:
    return settings if interactions is None else settings | {"interactions": interactions}


def _published(run: Run) -> Lists:
    if lists := run.registry.current_lists:
        return lists
    raise StoreError(f"Nothing is published in {run.registry.table.location}.")


def _made(run: Run) -> DataFrame:
    assert run.made is not None
    return read_lists(run.registry, run.made)
