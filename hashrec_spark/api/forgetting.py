"""``hashrec forget``."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hashrec_spark.api import rules
from hashrec_spark.api.run import Run
from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.io.input.ids import plain_id, spellings
from hashrec_spark.io.input.read import read_ids
from hashrec_spark.progress import log
from hashrec_spark.warehouse.forgotten import Forgotten, user_key
from hashrec_spark.warehouse.records import Checkpoint, Forgetting, Lists, Removal

_NAMED = 20


class Erasure(NamedTuple):
    """What `forget` did."""

    found: list[str]
    """The given ids that the warehouse held."""
    unmatched: list[str]
    """The others. Later ingests drop these too."""
    rows: dict[str, int]
    """How many rows of each table named them, over all stored versions."""


def forget(run: Run, ids: Sequence[str], location: str | None = None) -> Erasure:
    """Forget the users ``ids``, and those in a file, a table or the frame ``users``."""
    registry, forgotten = run.registry, Forgotten(run.warehouse)
    given = _given(run, ids, location)
    held = forgotten.find({*given.values()}, run.transaction.user_keys)
    # First, so that no ingest from now on takes them in, even if the rest is cut short.
    forgotten.add({*given, *(text for _, text, _ in held)}.union(*map(spellings, given.values())))
    # A checkpoint that lacks rows is worthless, and format version 1 named list columns by place.
    unnamed = [own for own in registry.all(Lists) if own.mode != "items" and not own.columns]
    ended = tuple(record.id for record in (*registry.all(Checkpoint), *unnamed))
    registry.add(Forgetting(run_id=run.id, pending=True), Removal(run_id=run.id, records=ended))
    run.transaction.finish_forgetting()

    matched, rows = {plain_id(text) for _, text, _ in held}, Counter[str]()
    for kind, _, count in held:
        rows[kind] += count
    found = [text for text, plain in given.items() if plain in matched]
    unmatched = [text for text, plain in given.items() if plain not in matched]
    if found:
        log.info(
            "Forgot %s of the %s given users, and removed their rows: %s. Old files hold them "
            "until the upkeep a week from now; exports are as they were.",
            f"{len(found):,}",
            f"{len(given):,}",
            ", ".join(f"{count:,} of {kind}" for kind, count in sorted(rows.items())),
        )
    if unmatched:
        more = f" and {len(unmatched) - _NAMED:,} more" if len(unmatched) > _NAMED else ""
        named = ", ".join(map(repr, unmatched[:_NAMED])) + more
        log.warning("No stored user has the id %s. Later ingests will drop such rows.", named)
    return Erasure(found, unmatched, dict(rows))


def _given(run: Run, ids: Sequence[str], location: str | None) -> dict[str, str]:
    """Each id as it was given, with its plain spelling."""
    ingest = run.latest_ingest()
    layout = ingest.layout
    if (key := user_key(layout)) is None:
        raise ConfigError(f"None of the columns {', '.join(layout.names)} is called user.")
    texts = list(ids)
    if (source := run.frames.get("users", location)) is not None:
        name = layout.names[layout.keys.index(key)]
        rows = read_ids(run.spark, source, [name], rules.input_settings(run, ingest))
        texts += [row[0] for row in rows.distinct().collect()]
    if not texts:
        raise DataError("Nobody was forgotten: the list of users is empty.")
    return {text: plain_id(text) for text in texts}
