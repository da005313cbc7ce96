"""Make lists and store them. ``publishing`` makes them current."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial

from pyspark.sql import DataFrame

from hashrec_spark.api import gating, health, rules
from hashrec_spark.api.run import Run
from hashrec_spark.config import validated
from hashrec_spark.engine.base import BlockRows
from hashrec_spark.errors import DataError
from hashrec_spark.layout import USER
from hashrec_spark.lists import filters, matches, public
from hashrec_spark.lists.replacing import replacing
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.model.model import Model
from hashrec_spark.progress import log
from hashrec_spark.warehouse.lists import laid_over, write_lists
from hashrec_spark.warehouse.records import Lists, ModelRecord
from hashrec_spark.warehouse.snapshots import Ingest
from hashrec_spark.warehouse.versions import new_id


def recommend(run: Run) -> Lists:
    """The lists that the settings ask for, with the further ones if they are everyone's."""
    record, ingest, settings = run.model_to_score(), run.latest_ingest(), run.config.recommend
    rules.check(run, ingest)
    sides = rules.side_inputs(run, ingest.layout, settings, ingest)
    if settings.whole:
        gating.gate(run)
    whole = cache(partial(_load, run, record, ingest, settings, sides))
    if run.ranked is None:
        matches.report(whole().data)
        lists = _store(run, record, ingest, whole(), settings)
    else:
        model = run.trained.get((record.id, ingest.id))
        if model is None or settings.trending_by:  # what trends is counted over everyone
            asked = sides | {filters.QUERIES: run.users(run.ranked)}
            model = _load(run, record, ingest, settings, asked)
        lists = _store(run, record, ingest, model, settings, run.ranked)
    if not lists.origins:
        run.warehouse.table("lists").drop_versions([lists.id])
        raise DataError("There is nothing to recommend: no query has an eligible item left.")
    if settings.whole:
        modes = dict.fromkeys(settings.publish)
        further = tuple(_store(run, record, ingest, whole(), settings.further(m)) for m in modes)
        kept = rules.keep_filters(run, sides)
        lists = lists.model_copy(update={"further": further, "filters": kept})
    run.made = lists
    return lists


def behind(
    run: Run, lists: Lists, queries: DataFrame | None = None
) -> tuple[Model, RecommendSettings, DataFrame | None, DataFrame | None]:
    """The model, marked with the filters, and the settings, items and profiles of stored lists."""
    record, ingest = (
        run.registry.get(ModelRecord, lists.model),
        run.registry.get(Ingest, lists.ingest),
    )
    settings = validated(RecommendSettings, lists.settings | {"queries": None})
    sides = rules.side_inputs(run, ingest.layout, settings, ingest, lists)
    sides |= {} if queries is None else {filters.QUERIES: queries}
    return _load(run, record, ingest, settings, sides), settings, *run.entity_tables(ingest)


def explained(run: Run, lists: Lists, users: Sequence[str]) -> DataFrame:
    """These users' lists again, with reasons, in the ranker's columns. Nothing is stored."""
    model, settings, *tables = behind(run, lists, run.users(users))
    explaining = settings.model_copy(update={"explain": True})
    return model.lists(explaining, *tables).rows(model.data).frame()


def _load(
    run: Run,
    record: ModelRecord,
    ingest: Ingest,
    settings: RecommendSettings,
    sides: Mapping[str, DataFrame],
) -> Model:
    """A model and an ingest, lined up with each other and with any side inputs."""
    extra, views = filters.side_relations(ingest.layout, settings.mode, sides)
    model = run.trained.get((record.id, ingest.id))
    if model and not model.amends and set(extra) <= {filters.ALLOW, filters.DENY}:
        return model.marking(extra)
    return Model.load(lambda *more: run.pack(ingest, *more), run.stored(record), extra, views)


def _store(
    run: Run,
    record: ModelRecord,
    ingest: Ingest,
    model: Model,
    settings: RecommendSettings,
    only: Sequence[str] | None = None,
) -> Lists:
    """The lists of ``only`` these users are laid over the published ones."""
    version = new_id()
    rows = model.lists(settings, *run.entity_tables(ingest)).rows(model.data)
    rows = rows if only is None else replacing(rows, model.data.spaces[USER])
    # The blocks keep what they have written, so that counting it reads no table.
    make = rows.function
    rows = BlockRows(rows.blocks.derive(lambda block: list(make(block))), iter, rows.schema)
    lists = Lists(
        id=version,
        run_id=run.id,
        model=record.id,
        ingest=ingest.id,
        layout=public.list_layout(ingest.layout, settings.mode),
        settings=rules.as_stored(settings),
        whole=settings.whole,
        origins={},
        columns=write_lists(run.warehouse, version, rows, ingest.layout, settings.mode),
    )
    lists = health.counted(run, lists, rows.blocks, only)
    rows.blocks.release()
    if only is not None:
        assert run.continued
        log.info("Made the lists of %s users again, and kept the others", f"{len(only):,}")
        lists = laid_over(run.warehouse, run.continued, lists, len(only))
    log.info(
        "%s%s rows: %s",
        "" if settings.mode == "items" else f"{settings.mode}: ",
        f"{sum(lists.origins.values()):,}",
        ", ".join(f"{n:,} {name}" for name, n in lists.origins.items()) or "no list has an entry",
    )
    return lists
