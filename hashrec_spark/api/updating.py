"""``hashrec update``: bring the current model up to the latest ingest."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.api import gating, planning, rules
from hashrec_spark.api.run import Run
from hashrec_spark.api.training import Job
from hashrec_spark.config import validated
from hashrec_spark.engine.sources import Source, selected
from hashrec_spark.engine.spaces import Relation
from hashrec_spark.errors import ConfigError, StoreError
from hashrec_spark.families.base import KNOWN
from hashrec_spark.families.data import Data, prepare
from hashrec_spark.families.stored import CHANGED
from hashrec_spark.layout import ITEM, USER
from hashrec_spark.lists import filters
from hashrec_spark.model.model import Model
from hashrec_spark.progress import log
from hashrec_spark.warehouse.batches import read_table
from hashrec_spark.warehouse.layers import ENTITY, beneath, entity_rows
from hashrec_spark.warehouse.records import ModelRecord
from hashrec_spark.warehouse.snapshots import Ingest


def model_to_update(run: Run, ingest: Ingest) -> ModelRecord:
    """The current model, if this ingest can update it."""
    if (current := run.registry.current_model) is None:
        raise StoreError("There is no current model to update. Start with `hashrec run`.")
    gating.require_whole_input(run, ingest, updating=True)
    return current


def update(run: Run) -> None:
    """Choose the run's model, and who needs a new list. With no change, keep the published ones."""
    ingest, lists = run.latest_ingest(), run.registry.current_lists
    current = model_to_update(run, ingest)
    settings = current.trained_with
    wanted = validated(type(settings), current.settings | run.config.model, "model")
    if differing := [key for key, value in wanted if value != getattr(settings, key)]:
        raise ConfigError(
            f"An update keeps the current model's settings, and model.{differing[0]} differs. "
            "Train afresh with `hashrec run`."
        )
    assert lists is not None
    sides = rules.side_inputs(run, ingest.layout, run.config.recommend, ingest)
    plan: planning.Plan | None = planning.Plan()
    if run.config.recommend.whole:
        plan = planning.plan(run, current, lists, ingest, sides)
    if plan is None:
        log.info("Nothing has changed since model %s, so nothing is published", current.id)
        run.chosen, run.made = current, lists
        return
    run.ranked = plan.ranked
    job = Job(run, ingest, settings, current, "update", current)
    if job.earlier(ModelRecord):
        return
    scores = gating.scores_of(current)
    if plan.changed is None:
        model = Model.update(run.data(ingest), run.stored(current))
        job.finish(model, trained=scores)
    else:
        model = _update_some(run, current, ingest, plan, sides)
        users = run.counts(current)[USER] + model.figures.pop("gained_users")
        counts = {USER: users, ITEM: int(model.parameters.entities[ITEM, KNOWN].whole().sum())}
        layers = beneath(run.warehouse.table("entities"), current.versions["entities"], ENTITY)
        job.finish(model, trained=scores, counts=counts, layers=layers)
    log.info("%s", ", ".join(f"{n:,} {key.replace('_', ' ')}" for key, n in model.figures.items()))


def _update_some(
    run: Run, current: ModelRecord, ingest: Ingest, plan: planning.Plan, sides: dict[str, DataFrame]
) -> Model:
    """The model is lined up with the filters, and asks for the lists of ``plan.ranked``."""
    asked = run.users(plan.ranked or plan.changed or [])
    extra, views = filters.side_relations(ingest.layout, "items", sides | {filters.QUERIES: asked})
    extra[CHANGED] = Relation(run.users(plan.changed or []), (USER,))
    earlier = run.stored(current)
    if (needed := planning.with_trustees(run, ingest, plan)) is None:
        return Model.update_some(partial(run.pack, ingest), earlier, extra, views)
    read = run.users(needed)

    def select(columns: dict[str, str], space: str) -> Source:
        if space != USER:
            return earlier.select(columns, space=space)
        rows = entity_rows(run.warehouse, current).join(F.broadcast(read.toDF("id")), "id", "semi")
        return selected(rows, columns, space=space)

    return Model.update_some(
        _packer(run, ingest, asked, read), earlier._replace(select=select), extra, views
    )


def _packer(run: Run, ingest: Ingest, asked: DataFrame, read: DataFrame) -> Callable[..., Data]:
    table = partial(read_table, run.warehouse, ingest)
    rows = table("interactions", read)
    assert rows is not None
    others: dict[str, Any] = {
        "items": table("items"),
        "guests": table("guests"),
        "profiles": table("profiles", asked),
    }
    return partial(prepare, run.engine, ingest.layout, rows, table("trust", asked), **others)
