"""Plan the reading of a public data set's download."""

from __future__ import annotations

import re
from collections.abc import Mapping

from pyspark.sql import SparkSession

from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.io.input import files, streams
from hashrec_spark.io.input.columns import Roles, fold
from hashrec_spark.io.input.files import File
from hashrec_spark.io.input.parse import Request
from hashrec_spark.io.input.plan import LINK, Plan, keys_of
from hashrec_spark.io.input.settings import GENRE, RATING, TIMESTAMP, WEIGHT, InputSettings
from hashrec_spark.io.input.sources import FileSource, reading
from hashrec_spark.io.input.values import Meaning
from hashrec_spark.layout import ITEM, USER
from hashrec_spark.progress import log
from hashrec_spark.research.editions import Edition, Sheet, detect, editions_of


def preset_plan(spark: SparkSession, settings: InputSettings) -> Plan:
    """What to read for ``settings.dataset``, from the download at ``settings.path``."""
    return _Download(spark, settings.dataset or "", settings.path or "").plan(settings)


class _Download:
    """A public data set's files."""

    def __init__(self, spark: SparkSession, dataset: str, path: str) -> None:
        self.spark, self.path = spark, path
        expected = " or ".join(dict.fromkeys(e.ratings.file for e in editions_of(dataset)))
        with reading(path):
            listed = files.list_files(spark, path)
            if not listed:
                raise DataError(f"{path} was not found, or is empty. It should hold {expected}.")
            # An archive that lies beside its unpacked files is left shut.
            edition = self._detect(dataset, listed) or self._detect(
                dataset, streams.unpacked(spark, listed)
            )
        if edition is None:
            raise DataError(f"{path} does not look like {dataset}: it has no {expected}.")
        self.edition = edition
        log.info("%s: read as %s", path, edition.name)

    def _detect(self, dataset: str, listed: list[File]) -> Edition | None:
        self.files: dict[str, list[File]] = {}
        for file in listed:
            self.files.setdefault(re.sub(r"\.(gz|bz2|xz)$", "", file.name.lower()), []).append(file)
        return detect(dataset, self.files, self.path)

    def plan(self, settings: InputSettings) -> Plan:
        edition = self.edition
        known = {USER: USER, ITEM: ITEM, edition.item: ITEM}
        known |= {"tag": "tag"} if edition.tags else {}
        known |= {GENRE: GENRE} if edition.genres or settings.genres else {}
        keys = {known.get(fold(n).removesuffix("id"), ""): k for n, k in keys_of(settings).items()}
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
        return Plan(rows, trust, edition.mutual, genres, names=names, values=values)

    def _request(
        self,
        sheet: Sheet,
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
