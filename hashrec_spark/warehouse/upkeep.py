"""Compact and vacuum the pipeline's tables: once a week, and a week after each `forget`.

A command that finds nothing due reads and writes nothing, since the dates are in a record.
"""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from hashrec_spark.engine.threads import thread_pool
from hashrec_spark.io.table import VERSION, literal
from hashrec_spark.progress import log
from hashrec_spark.warehouse import published
from hashrec_spark.warehouse.forgotten import Forgotten
from hashrec_spark.warehouse.pruning import VERSIONED, clear
from hashrec_spark.warehouse.records import Forgetting, Removal, Upkeep
from hashrec_spark.warehouse.registry import Registry, versions_of
from hashrec_spark.warehouse.transaction import Transaction
from hashrec_spark.warehouse.vacuum import compact, vacuum, versions_in
from hashrec_spark.warehouse.versions import oldest_live_id

RETENTION = timedelta(days=7)
"""Delta's default. It only times the upkeep: each table is vacuumed by its own."""
_GROWING = (*published.TABLES, "health", "evaluations", "forgotten")
"""These gain small files. The others are written a version at a time, and pruned so."""


def schedule(registry: Registry, run_id: str) -> Upkeep:
    """The latest record. Before the first, one that is due when the oldest rows could be freed."""
    began = min((record.created for record in registry.stored), default=datetime.now(UTC))
    return registry.latest(Upkeep) or Upkeep(run_id=run_id, due=(began + RETENTION,))


def tend(transaction: Transaction, at_once: bool = False) -> None:
    """Do what is due."""
    registry, run_id = transaction.registry, transaction.run_id
    last = schedule(registry, run_id)
    forgettings = [own for own in registry.all(Forgetting) if not own.pending]
    due = {*last.due, *([datetime.now(UTC)] if at_once else [])}
    if new := [own.created for own in forgettings if own.id not in last.forgettings]:
        if _has_strays(registry):
            Forgotten(registry.warehouse).erase(transaction.user_keys)
            new.append(datetime.now(UTC))
        # A record is made a little before its rows are gone.
        due |= {created + 1.01 * RETENTION for created in new}
    if min(due) <= (started := datetime.now(UTC)):
        day, worked = RETENTION / 7, _free(registry)
        due = {max(own, started + day) for own in due if own > started}
        if not (worked and due):
            due.add(started + (RETENTION if worked else day))
    elif not new:
        return
    seen = tuple(own.id for own in forgettings)
    earlier = tuple(own.id for own in registry.all(Upkeep))
    record = Upkeep(run_id=run_id, due=tuple(sorted(due)), forgettings=seen)
    registry.add(record, Removal(run_id=run_id, records=earlier))


def _has_strays(registry: Registry) -> bool:
    """A run that a `forget` overtook, and that was then killed, has left rows of its users."""
    held = (versions_in(registry.warehouse.table(kind)) for kind in VERSIONED)
    return any(versions - versions_of(registry.stored) for versions in held)


def _free(registry: Registry) -> bool:
    """Whether all went well. The lists are published by now, so a failure fails no command."""
    warehouse = registry.warehouse

    def free(kind: str) -> bool:
        try:
            if (table := warehouse.table(kind)).exists():
                if kind == "blocks":  # those of a killed run
                    table.delete(f"{VERSION} < {literal(oldest_live_id())}")
                if kind in _GROWING:
                    compact(table)
                vacuum(table)
        except Exception as error:
            cause = " ".join(str(error).split())[:300]
            log.warning("The upkeep of %s failed, and is tried again in a day: %s", kind, cause)
            return False
        return True

    log.info("Compacting and vacuuming the pipeline's tables")
    clear(registry, sweep=True)
    with thread_pool(warehouse.spark, 4) as pool:
        return all([*pool.map(free, (*VERSIONED, *_GROWING, "blocks", "versions"))])
