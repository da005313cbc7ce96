"""What ``evaluate`` and ``tune`` share: borrowed rows, their splits, and the table of results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.api.ingesting import take_back
from hashrec_spark.api.rules import input_settings, side_inputs
from hashrec_spark.api.run import Run
from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.evaluation import results, splits
from hashrec_spark.evaluation.holdout import Holdout, tested
from hashrec_spark.evaluation.methods import Comparison
from hashrec_spark.evaluation.results import Outcome
from hashrec_spark.evaluation.splits import Split
from hashrec_spark.families.choice import family_of
from hashrec_spark.io.input.plan import INPUTS
from hashrec_spark.io.input.read import read_input
from hashrec_spark.io.input.settings import Format, InputSettings
from hashrec_spark.lists import tables
from hashrec_spark.progress import log
from hashrec_spark.research.presets import preset_plan
from hashrec_spark.warehouse.batches import read_ingest
from hashrec_spark.warehouse.ingest import load
from hashrec_spark.warehouse.snapshots import Ingest


class Study:
    """Refuses, when it is made, whatever would otherwise fail after training."""

    def __init__(self, run: Run, ingest: Ingest) -> None:
        config, layout = run.config, ingest.layout
        self.run, self.ingest, self.given = run, ingest, read_ingest(run.warehouse, ingest)
        self.format = input_settings(run, ingest)
        self.model = config.model_settings(family_of(layout).settings)
        self.recommend, self.repeats = tested(config.recommend), not config.recommend.exclude_seen
        if config.evaluate.protocol == "own_items":
            if len(layout.keys) > 2:
                raise ConfigError("evaluate.protocol = own_items needs users and items.")
            if not any(batch.figures for batch in ingest.interactions):
                raise DataError("evaluate.protocol = own_items needs ratings or counts to order.")
            if self.recommend.filtered:
                raise ConfigError(
                    "evaluate.protocol = own_items makes no lists for rules to act on."
                )
        tables.check(self.recommend, self.given.items, self.given.profiles)
        self._filters = side_inputs(run, layout, self.recommend, ingest)

    def split(self, seed: int) -> Split:
        options, rows, layout = self.run.config.evaluate, self.given.interactions, self.given.layout
        if not options.test:
            return splits.split(rows, layout, options, seed, self.repeats)
        parts = splits.given(rows, self._read(options.test), layout, self.repeats)
        return Split(*parts, "given", f"the rows of {options.test}")

    @contextmanager
    def packed(self, split: Split) -> Iterator[Comparison]:
        given, catalogue = self.given, self.run.config.evaluate.protocol == "catalogue"
        with self.run.new_engine() as engine:
            holdout = Holdout(
                engine,
                given.layout,
                split.training,
                split.test,
                given.trust,
                self.model.positive_above,
                self.recommend.k,
                items=given.items,
                profiles=given.profiles,
                filters=self._filters,
                read_by=self.model if catalogue else None,
            )
            yield Comparison(holdout, self.recommend, self.run.config.evaluate)

    def _read(self, location: str) -> DataFrame:
        """Test rows are written like the input."""
        alike = self.format.model_dump(include={*Format.model_fields, "columns"})
        *sources, target = self.given.layout.names
        settings = InputSettings(
            **alike,
            interactions=location,
            sources=tuple(sources),
            target=target,
            values=self.given.layout.values,
        )
        frames = {"interactions": self.run.frames["test"]} if "test" in self.run.frames else None
        return read_input(self.run.spark, settings, frames).interactions


@contextmanager
def studied(run: Run) -> Iterator[Study]:
    """The given input, else the latest ingest. Afterwards the pipeline's rows are as they were."""
    config, previous = run.config, run.registry.latest(Ingest)
    if not config.recommend.whole or config.export.path:
        log.warning("Nothing is exported, and recommend's mode and queries do not apply.")
    given = config.input.is_given
    if given:
        frames = {kind: run.frames[kind] for kind in INPUTS if kind in run.frames}
        ingest = load(run.warehouse, config.input, run.id, previous, frames, preset_plan)
    else:
        ingest = run.latest_ingest()
    try:
        yield Study(run, ingest)
    finally:
        if given and ingest is not previous:
            take_back(run, ingest, previous)


def store(run: Run, command: str, split: Split, outcomes: Sequence[Outcome]) -> str:
    """Add the outcomes to the table ``evaluations``, and say where that is."""
    common = {
        "run_id": run.id,
        "created": datetime.now(UTC),
        "command": command,
        "protocol": run.config.evaluate.protocol,
        "split": split.kind,
        "k": run.config.recommend.k,
    }
    models = {outcome.seed: outcome for outcome in reversed(outcomes)}
    found = [row for outcome in outcomes for row in outcome.rows(models[outcome.seed])]
    rows = run.spark.createDataFrame(found, results.SCHEMA)
    rows = rows.select(*(F.lit(value).alias(name) for name, value in common.items()), "*")
    table = run.warehouse.table("evaluations")
    table.append(rows.coalesce(1))
    return table.location
