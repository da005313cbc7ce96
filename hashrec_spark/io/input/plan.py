"""Turn the settings into what is to be read."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from pyspark.sql import DataFrame, SparkSession

from hashrec_spark.engine.threads import thread_pool
from hashrec_spark.errors import ConfigError
from hashrec_spark.io.input.columns import CLOCK, Roles, fold
from hashrec_spark.io.input.parse import Request
from hashrec_spark.io.input.settings import (
    GENRE,
    ITEMS,
    PROFILES,
    RATING,
    TIMESTAMP,
    WEIGHT,
    Format,
    InputSettings,
)
from hashrec_spark.io.input.sources import Source, open_source
from hashrec_spark.io.input.values import Meaning
from hashrec_spark.layout import BASKET, EVENT, ITEM, TRUSTEE, TRUSTER, USER, key_columns

LINK = (TRUSTER, TRUSTEE)
INPUTS = ("interactions", "trust", ITEMS, PROFILES)
Frames = Mapping[str, DataFrame | None]
"""DataFrames that stand in for the locations of ``INPUTS``."""


@dataclass(frozen=True)
class Plan:
    interactions: Request | None
    trust: Request | None = None
    mutual: bool = False
    genres: Request | None = None
    """Its first key is that of the items. The second is ``genre``, or each is one genre's flag."""
    items: Request | None = None
    profiles: Request | None = None
    names: Mapping[str, Request] = field(default_factory=dict)
    """By key column."""
    values: Meaning | None = None

    def prepares(self, settings: InputSettings) -> bool:
        return bool(settings.core or settings.commonest or self.genres)


Preset = Callable[[SparkSession, InputSettings], Plan]
"""Plans the reading of ``settings.dataset``."""


def make_plan(
    spark: SparkSession,
    settings: InputSettings,
    frames: Frames | None = None,
    preset: Preset | None = None,
) -> Plan:
    given = {kind: getattr(settings, kind) or None for kind in (*INPUTS, "genres")}
    if unknown := set(frames or ()) - set(given):
        raise ConfigError(f"There is no input {min(unknown)!r}. There are: {', '.join(given)}.")
    given |= {kind: frame for kind, frame in (frames or {}).items() if frame is not None}
    given = {kind: own for kind, own in given.items() if own is not None}
    with thread_pool(spark) as pool:  # opening a table is mostly waiting
        opened = pool.map(partial(open_source, spark), given.values(), given)
        sources = dict(zip(given, opened, strict=True))
    if settings.is_tensor and {"trust", PROFILES} & set(sources):
        raise ConfigError("The tensor model takes no trust and no profiles.")
    own = _own_plan(settings, sources)
    if not settings.dataset:
        return own
    if preset is None:
        raise ConfigError("input.dataset cannot be read here. Give the interactions themselves.")
    plan = preset(spark, settings)
    if own.trust:
        plan = replace(plan, trust=own.trust, mutual=own.mutual)
    return replace(plan, genres=own.genres or plan.genres, items=own.items, profiles=own.profiles)


def _own_plan(settings: InputSettings, sources: Mapping[str, Source]) -> Plan:
    keys, mapping = keys_of(settings), settings.columns
    found = {}
    if source := sources.get("genres"):
        del keys[GENRE]
        item = next(name for name in reversed(keys) if fold(name) not in (USER, "userid"))
        roles = Roles((item, GENRE), mapping=mapping)
        found["genres"] = Request(source, roles, settings, (keys[item], GENRE)).allowing(1)
    if source := sources.get("interactions"):
        extras = () if settings.is_tensor else tuple(r for r in (EVENT, BASKET) if r not in keys)
        roles = Roles(tuple(keys), RATING, TIMESTAMP, mapping, extras=(*extras, CLOCK))
        found["interactions"] = Request(
            source, roles, settings, tuple(keys.values()), has_guests=not settings.is_tensor
        )
    if source := sources.get("trust"):
        found["trust"] = Request(source, Roles(LINK, WEIGHT, mapping=mapping), settings, LINK)
    for kind, key in ((ITEMS, ITEM), (PROFILES, USER)):
        if source := sources.get(kind):
            found[kind] = entity_request(source, key, settings)
    return replace(Plan(None, mutual=settings.mutual), **found)  # type: ignore[arg-type]


def entity_request(source: Source, key: str, settings: InputSettings) -> Request:
    """For the table of ``item`` or of ``user``, which may be written unlike the interactions."""
    kind, role = (ITEMS, settings.names[-1]) if key == ITEM else (PROFILES, settings.names[0])
    mapping = {role: settings.columns[kind]} if settings.columns.get(kind) else {}
    roles = Roles((role,), None, None, mapping, hints(settings), keeps_others=True, setting=kind)
    lent = settings.model_dump(include={"encoding", "quoted", "decimal", "max_rejected"})
    return Request(source, roles, Format(**lent, header=True), (key,))


def hints(settings: InputSettings) -> dict[str, str]:
    """The names that were mapped for the interactions, which another input may share."""
    return {role: name for role, name in settings.columns.items() if isinstance(name, str)}


def keys_of(settings: InputSettings) -> dict[str, str]:
    return dict(zip(settings.names, key_columns(len(settings.names)), strict=True))
