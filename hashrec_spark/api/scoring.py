"""``hashrec recommend``."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.api import gating, publishing
from hashrec_spark.api.run import Run
from hashrec_spark.config import validated
from hashrec_spark.errors import DataError
from hashrec_spark.families.choice import family_of
from hashrec_spark.io.input.read import read_ids
from hashrec_spark.layout import Layout
from hashrec_spark.lists import filters, public
from hashrec_spark.lists.lists import Origin
from hashrec_spark.progress import log
from hashrec_spark.warehouse.forgotten import Forgotten
from hashrec_spark.warehouse.pruning import prune
from hashrec_spark.warehouse.records import Lists, new_id


def side_inputs(run: Run, layout: Layout) -> dict[str, DataFrame]:
    """The queries and filters that the settings name, checked."""
    settings = run.config.recommend
    frames = {}
    for name, columns in filters.side_columns(layout, settings.mode).items():
        if (location := getattr(settings, name)) is not None:
            titles, keys = ([names[c] for c in columns] for names in (layout.names, layout.keys))
            frames[name] = read_ids(run.spark, location, titles, run.config.input, keys)
    if filters.QUERIES in frames:
        frames[filters.QUERIES] = Forgotten(run.warehouse).without(frames[filters.QUERIES], layout)
    return frames


def recommend(run: Run) -> Lists:
    """Make lists. If they are for everyone, publish them with their model."""
    model, ingest, settings = run.model_to_score(), run.latest_ingest(), run.config.recommend
    if run.config.gate.enabled and settings.whole:
        gating.gate(run)
    family = family_of(model.layout)
    sides = filters.side_relations(
        ingest.layout, settings.mode, run.side_inputs or side_inputs(run, ingest.layout)
    )
    data, parameters = run.load(model, ingest, *sides)
    trained = validated(family.settings, model.settings)
    rows = family.scorer(data, parameters, trained, settings).rows(data)
    lists_id, table = new_id(), run.warehouse.table("lists")
    table.add_version(lists_id, rows)

    layout = public.list_layout(ingest.layout, settings.mode)
    typed = dict(zip(layout.keys, layout.id_types, strict=True))
    counts = [F.count_if(F.col("origin") == origin.name).alias(origin.name) for origin in Origin]
    counts += [F.count_if(public.misfits(key, kind)).alias(key) for key, kind in typed.items()]
    found = table.read_version(lists_id).agg(*counts).collect()[0]
    origins = {origin.name: found[origin.name] for origin in Origin if found[origin.name]}
    if not origins:
        table.drop_versions([lists_id])
        raise DataError("There is nothing to recommend: no query has an eligible item left.")
    id_types = tuple("string" if found[key] else kind for key, kind in typed.items())
    record = run.made = Lists(
        id=lists_id,
        run_id=run.id,
        model=model.id,
        ingest=ingest.id,
        layout=layout.model_copy(update={"id_types": id_types}),
        settings=settings.model_dump(),
        whole=settings.whole,
        origins=origins,
    )
    log.info(
        "%s rows: %s",
        f"{sum(origins.values()):,}",
        ", ".join(f"{n:,} {o}" for o, n in origins.items()),
    )
    run.settle()
    if settings.whole:
        publishing.publish(run, record, {model.started_from, model.id})
    else:
        run.registry.add(record)
        run.later(prune, run.registry, run.config.keep)
    return record
