"""Make lists and store them. ``publishing`` makes them current."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.api import gating, rules
from hashrec_spark.api.run import Run
from hashrec_spark.config import validated
from hashrec_spark.core.candidates import Origin
from hashrec_spark.errors import DataError
from hashrec_spark.layout import USER
from hashrec_spark.lists import filters, matches, public
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.model.model import Model
from hashrec_spark.progress import log
from hashrec_spark.warehouse.lists import ranked_rows, write_lists
from hashrec_spark.warehouse.records import Lists, ModelRecord
from hashrec_spark.warehouse.snapshots import Ingest
from hashrec_spark.warehouse.versions import new_id


def recommend(run: Run) -> Lists:
    """The lists that the settings ask for, with the further ones if they are everyone's."""
    record, ingest, settings = run.model_to_score(), run.latest_ingest(), run.config.recommend
    rules.check(run, ingest)
    sides = rules.side_inputs(run, ingest.layout, settings, ingest)
    if run.config.gate.enabled and settings.whole:
        gating.gate(run)
    model = _load(run, record, ingest, settings, sides)
    matches.report(model.data)
    lists = _store(run, record, ingest, model, settings)
    if not lists.origins:
        run.warehouse.table("lists").drop_versions([lists.id])
        raise DataError("There is nothing to recommend: no query has an eligible item left.")
    if settings.whole:
        modes = dict.fromkeys(settings.publish)
        further = tuple(_store(run, record, ingest, model, settings.further(m)) for m in modes)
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
    queries = run.spark.createDataFrame([(user,) for user in users], f"{USER} string")
    model, settings, *tables = behind(run, lists, queries)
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
    if (record.id, ingest.id) in run.trained and set(extra) <= {filters.ALLOW, filters.DENY}:
        return run.trained[record.id, ingest.id].marking(extra)
    return Model.load(lambda *more: run.pack(ingest, *more), run.stored(record), extra, views)


def _store(
    run: Run, record: ModelRecord, ingest: Ingest, model: Model, settings: RecommendSettings
) -> Lists:
    version = new_id()
    rows = model.lists(settings, *run.entity_tables(ingest)).rows(model.data)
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
    typed = dict(zip(lists.layout.keys, lists.layout.id_types, strict=True))
    counts = [F.count_if(F.col("origin") == origin.name).alias(origin.name) for origin in Origin]
    counts += [F.count_if(public.misfits(key, kind)).alias(key) for key, kind in typed.items()]
    found = ranked_rows(run.warehouse, lists).agg(*counts).collect()[0]
    origins = {origin.name: found[origin.name] for origin in Origin if found[origin.name]}
    log.info(
        "%s%s rows: %s",
        "" if settings.mode == "items" else f"{settings.mode}: ",
        f"{sum(origins.values()):,}",
        ", ".join(f"{n:,} {origin}" for origin, n in origins.items()) or "no list has an entry",
    )
    id_types = tuple("string" if found[key] else kind for key, kind in typed.items())
    layout = lists.layout.model_copy(update={"id_types": id_types})
    return lists.model_copy(update={"layout": layout, "origins": origins})
