"""``hashrec forget``."""

from __future__ import annotations

from collections.abc import Sequence

from hashrec_spark.api.run import Run
from hashrec_spark.errors import ConfigError
from hashrec_spark.io.input.read import read_ids
from hashrec_spark.lists.public import delta_name
from hashrec_spark.progress import log
from hashrec_spark.warehouse.forgotten import Forgotten, user_key
from hashrec_spark.warehouse.records import Checkpoint, Forgetting, Ingest, Lists


def forget(run: Run, ids: Sequence[str], location: str | None) -> None:
    """Forget the users ``ids``, and those in a file or table."""
    layout = run.latest_ingest().layout
    if (key := user_key(layout)) is None:
        raise ConfigError(f"None of the columns {', '.join(layout.names)} is called user.")
    users = run.spark.createDataFrame([(text,) for text in ids], "id string")
    if location:
        name = layout.names[layout.keys.index(key)]
        users = users.union(read_ids(run.spark, location, [name], run.config.input))
    # First, so that no ingest from now on takes them in, even if the rest is cut short.
    Forgotten(run.warehouse).add(users)
    run.registry.add(Forgetting(run_id=run.id))
    erase(run)
    log.info(
        "Forgot %d users. Old files hold them until VACUUM; exports are as they were.",
        users.distinct().count(),
    )


def erase(run: Run) -> None:
    registry, forgotten = run.registry, Forgotten(run.warehouse)
    # A checkpoint with rows missing is worthless, and other modes list users in other columns.
    for kind, records in (
        ("entities", registry.all(Checkpoint)),
        ("lists", [lists for lists in registry.all(Lists) if lists.settings["mode"] != "items"]),
    ):
        run.warehouse.table(kind).drop_versions([record.id for record in records])
        registry.remove([record.id for record in records])
    for key in {key for ingest in registry.all(Ingest) if (key := user_key(ingest.layout))}:
        forgotten.erase(key)
    if registry.current:
        layout = registry.get(Lists, registry.current.lists).layout
        if key := user_key(layout):
            column = delta_name(layout.names[layout.keys.index(key)])
            forgotten.erase_from(run.warehouse.table("recommendations"), [column])
