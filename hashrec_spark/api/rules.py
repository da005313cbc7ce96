"""The filters and rules of a command: those that it is given, and those that it inherits."""

from __future__ import annotations

import os
from glob import glob
from typing import Any

from pyspark.sql import DataFrame

from hashrec_spark.api.run import Run
from hashrec_spark.config import DATAFRAME, validated
from hashrec_spark.errors import DataError
from hashrec_spark.io.input.read import read_entities, read_ids
from hashrec_spark.io.input.settings import InputSettings
from hashrec_spark.layout import ITEM, USER, Layout
from hashrec_spark.lists import filters, tables
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.progress import log
from hashrec_spark.warehouse.forgotten import Forgotten
from hashrec_spark.warehouse.records import Lists
from hashrec_spark.warehouse.snapshots import Ingest
from hashrec_spark.warehouse.versions import new_id

FILTERS = (filters.ALLOW, filters.DENY, filters.EXCLUDE)


def inherit(run: Run) -> None:
    """Take each setting of ``recommend`` that this command is not given from the current lists."""
    given, lists = run.config.recommend, run.registry.current_lists
    if lists is None:
        return
    earlier = validated(RecommendSettings, lists.settings)
    earlier = earlier if given.mode == "items" else earlier.further(given.mode)
    own = {*given.model_fields_set, "mode", *(() if given.whole else ("publish",))}
    if given.mode == "similar_users":  # its filters name users
        own |= {*FILTERS}
    taken = earlier.model_dump(exclude=own, exclude_defaults=True)
    merged = validated(RecommendSettings, taken | given.model_dump(exclude_unset=True), "recommend")
    run.config, run.continued = run.config.model_copy(update={"recommend": merged}), lists
    if taken:
        log.info(
            "Kept from the published lists: %s",
            ", ".join(f"recommend.{key} = {value}" for key, value in taken.items()),
        )


def check(run: Run, ingest: Ingest) -> None:
    """Refuse rules that an ingest's tables cannot answer, and lists that its ids cannot have."""
    settings = run.config.recommend
    for mode in (settings.mode, *settings.publish):
        filters.axes(ingest.layout, mode)
    if _needs_tables(settings):
        tables.check(settings, *run.entity_tables(ingest))


def check_inputs(run: Run, kept: Ingest | None) -> None:
    """The same before a long ingest, on the inputs themselves and on what it keeps of ``kept``."""
    given, settings = run.config.input, run.config.recommend
    side_inputs(run, kept.layout if kept else Layout(names=given.names), settings, kept)
    if not _needs_tables(settings) or given.dataset:
        return
    found: list[DataFrame | None] = list(run.entity_tables(kept)) if kept else [None, None]
    for place, (role, key) in enumerate((("items", ITEM), ("profiles", USER))):
        if (source := run.frames.get(role, getattr(given, role))) is not None:
            found[place] = read_entities(run.spark, source, key, input_settings(run, kept))
    tables.check(settings, *found)


def side_inputs(
    run: Run,
    layout: Layout,
    settings: RecommendSettings,
    ingest: Ingest | None = None,
    of: Lists | None = None,
) -> dict[str, DataFrame]:
    """The queries and filters that the settings name, checked, and without forgotten users.

    ``of`` are the stored lists whose settings these are, if they are not the command's own.
    """
    frames, forgotten = {}, Forgotten(run.warehouse)
    saved_as = input_settings(run, ingest)
    for name, columns in filters.side_columns(layout, settings.mode).items():
        if (location := getattr(settings, name)) is None:
            continue
        titles, keys = ([names[c] for c in columns] for names in (layout.names, layout.keys))
        if version := (of and of.filters.get(name)) or _stored(run, name, location):
            rows = run.warehouse.table("filters").read_version(version).select(*keys)
        else:
            source = run.frames.get(name, location) if location == DATAFRAME else location
            try:
                rows = read_ids(run.spark, source, titles, saved_as, keys, layout)
            except DataError as error:
                if not (run.continued and run.continued.settings.get(name) == location):
                    raise
                raise DataError(
                    f"{error} It is recommend.{name} of the published lists. Give its new place, "
                    f"or drop it with --set recommend.{name}="
                ) from None
        frames[name] = forgotten.without(rows, layout)
    return frames


def input_settings(run: Run, ingest: Ingest | None) -> InputSettings:
    """A side file is saved like that ingest's inputs, unless this command says otherwise."""
    earlier = (ingest and ingest.settings) or {}
    lent = {key: earlier[key] for key in ("encoding", "quoted", "columns") if key in earlier}
    given = run.config.input
    return given.model_copy(
        update={k: v for k, v in lent.items() if k not in given.model_fields_set}
    )


def keep_filters(run: Run, sides: dict[str, DataFrame]) -> dict[str, str]:
    """Store the filters that came as DataFrames, which a later command could not read again."""
    kept = {}
    for name in FILTERS:
        if (location := getattr(run.config.recommend, name)) == DATAFRAME:
            kept[name] = _stored(run, name, location) or new_id()
            if name in run.frames:
                run.later(run.warehouse.table("filters").add_version, kept[name], sides[name])
    return kept


def as_stored(settings: RecommendSettings) -> dict[str, Any]:
    """With local files named so that a command in another folder finds them."""
    found = settings.model_dump(mode="json")
    for name in (filters.QUERIES, *FILTERS):
        if (location := found[name]) not in (None, DATAFRAME) and _is_local(location):
            found[name] = os.path.abspath(location)
    return found


def _needs_tables(settings: RecommendSettings) -> bool:
    return bool(settings.rules or settings.columns or settings.trending_by)


def _is_local(location: str) -> bool:
    return os.path.exists(location) or bool(glob(location))


def _stored(run: Run, name: str, location: str) -> str | None:
    inherited = location == DATAFRAME and name not in run.frames
    return run.continued.filters.get(name) if inherited and run.continued else None
