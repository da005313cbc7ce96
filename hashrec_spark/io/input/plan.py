"""Turn the settings into what is to be read: the user's own inputs, or a preset's files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pyspark.sql import SparkSession

from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.io.input import files
from hashrec_spark.io.input.columns import Roles, fold
from hashrec_spark.io.input.files import File
from hashrec_spark.io.input.parse import Request
from hashrec_spark.io.input.settings import GENRE, RATING, TIMESTAMP, WEIGHT, InputSettings
from hashrec_spark.io.input.sources import FileSource, Source, open_source, reading
from hashrec_spark.io.input.values import Meaning
from hashrec_spark.layout import ITEM, TRUSTEE, TRUSTER, USER, key_columns
from hashrec_spark.progress import log
from hashrec_spark.research import presets

LINK = (TRUSTER, TRUSTEE)


@dataclass(frozen=True)
class Plan:
    interactions: Request | None
    trust: Request | None = None
    mutual: bool = False
    genres: Request | None = None
    """Its first key is that of the items. The second is ``genre``, or each is one genre's flag."""
    names: Mapping[str, Request] = field(default_factory=dict)
    """By key column."""
    values: Meaning | None = None

    def prepares(self, settings: InputSettings) -> bool:
        return bool(settings.core or settings.commonest or self.genres)


def make_plan(spark: SparkSession, settings: InputSettings) -> Plan:
    def opened(location: str | None) -> Source | None:
        return open_source(spark, location) if location else None

    own = own_plan(settings, *map(opened, (settings.interactions, settings.trust, settings.genres)))
    if not (settings.dataset and settings.path):
        return own
    plan = _Download(spark, settings.dataset, settings.path).plan(settings)
    if own.trust:
        plan = replace(plan, trust=own.trust, mutual=own.mutual)
    return replace(plan, genres=own.genres or plan.genres)


def own_plan(
    settings: InputSettings, rows: Source | None, trust: Source | None, genres: Source | None = None
) -> Plan:
    keys = _keys(settings)
    by_genre = None
    if genres:
        del keys[GENRE]
        item = next(name for name in reversed(keys) if fold(name) not in (USER, "userid"))
        roles = Roles((item, GENRE), mapping=settings.columns)
        by_genre = Request(genres, roles, settings, (keys[item], GENRE)).allowing(1)
    rated = Roles(tuple(keys), RATING, TIMESTAMP, settings.columns)
    linked = Roles(LINK, WEIGHT, mapping=settings.columns)
    return Plan(
        Request(rows, rated, settings, tuple(keys.values())) if rows else None,
        Request(trust, linked, settings, LINK) if trust else None,
        settings.mutual,
        by_genre,
    )


def _keys(settings: InputSettings) -> dict[str, str]:
    return dict(zip(settings.names, key_columns(len(settings.names)), strict=True))


class _Download:
    """A public data set's files."""

    def __init__(self, spark: SparkSession, dataset: str, path: str) -> None:
        self.spark, self.path = spark, path
        expected = " or ".join(dict.fromkeys(e.ratings.file for e in presets.editions_of(dataset)))
        with reading(path):
            listed = files.list_files(spark, path)
            if not listed:
                raise DataError(f"{path} was not found, or is empty. It should hold {expected}.")
            # An archive that lies beside its unpacked files is left shut.
            edition = self._detect(dataset, listed) or self._detect(
                dataset, files.unpacked(spark, listed)
            )
        if edition is None:
            raise DataError(f"{path} does not look like {dataset}: it has no {expected}.")
        self.edition = edition
        log.info("%s: read as %s", path, edition.name)

    def _detect(self, dataset: str, listed: list[File]) -> presets.Edition | None:
        self.files: dict[str, list[File]] = {}
        for file in listed:
            self.files.setdefault(re.sub(r"\.(gz|bz2|xz)$", "", file.name.lower()), []).append(file)
        return presets.detect(dataset, self.files, self.path)

    def plan(self, settings: InputSettings) -> Plan:
        edition = self.edition
        known = {USER: USER, ITEM: ITEM, edition.item: ITEM}
        known |= {"tag": "tag"} if edition.tags else {}
        known |= {GENRE: GENRE} if edition.genres or settings.genres else {}
        keys = {known.get(fold(n).removesuffix("id"), ""): k for n, k in _keys(settings).items()}
        if "" in keys or len(keys) < len(settings.names) or (GENRE in keys and ITEM not in keys):
            offered = ", ".join(name for name in known if name != ITEM or edition.item == ITEM)
            raise ConfigError(f"The sources and target of {edition.name} are among: {offered}.")

        genres = None
        if keys.pop(GENRE, None) and edition.genres and not settings.genres:
            kinds = [name for name in edition.genres.positions if name not in (ITEM, "name")]
            genres = self._request(edition.genres, {ITEM: keys[ITEM]} | {k: k for k in kinds})
        tags = edition.tags if "tag" in keys else None
        rows = self._request(tags or edition.ratings, keys, RATING, TIMESTAMP)
        trust = None
        if edition.links and not settings.is_tensor and keys.get(USER) == USER:
            if edition.links.file in self.files:
                trust = self._request(edition.links, {end: end for end in LINK}, WEIGHT)
            elif not settings.trust:
                log.warning("%s has no %s, so no links are read", self.path, edition.links.file)
        names = {
            keys[kind]: self._request(sheet, {kind: "id", "name": "name"})
            for kind, sheet in edition.names.items()
            if kind in keys and sheet.file in self.files
        }
        values: Meaning = "count" if tags or edition.counts else "rating"
        share = settings.max_rejected
        rows, trust = rows.allowing(share), trust and trust.allowing(share)
        return Plan(rows, trust, edition.mutual, genres, names, values)

    def _request(
        self,
        sheet: presets.Sheet,
        keys: Mapping[str, str],
        value: str | None = None,
        time: str | None = None,
    ) -> Request:
        found = sorted(self.files.get(sheet.file, []), key=lambda file: len(file.name))
        if not found:
            raise DataError(f"{self.path} lacks {sheet.file}, a part of {self.edition.name}.")
        if len({str(file).rpartition("/")[0] for file in found}) > 1:
            raise DataError(f"{self.path} holds {sheet.file} twice: {found[0]} and {found[1]}.")
        mapping = {role: sheet.positions.get(role, "") for role in (*keys, value, time) if role}
        roles = Roles(tuple(keys), value, time, mapping)
        source = FileSource(str(found[0]), self.spark, found[:1])
        # A film may lack a title or a genre.
        return Request(source, roles, sheet.format, tuple(keys.values())).allowing(1)
