"""Delta's maintenance commands, on either way to a table."""

from __future__ import annotations

import shutil
from pathlib import Path

from deltalake import DeltaTable

from hashrec_spark.io.local_table import LocalTable
from hashrec_spark.io.table import VERSION, Table
from hashrec_spark.warehouse.versions import oldest_live_id


def versions_in(table: Table) -> set[str]:
    if not table.exists():
        return set()
    if isinstance(table, LocalTable):
        return {own[VERSION] for own in DeltaTable(table.location).partitions()}
    return {row[0] for row in table.read().select(VERSION).distinct().collect()}


def purge(table: Table) -> None:
    """Rewrite the files in which a deletion vector only hides rows, for ``vacuum`` to free."""
    if not isinstance(table, LocalTable) and table.exists():
        detail = table.spark.sql(f"DESCRIBE DETAIL {table.sql_name}").collect()[0]
        if "deletionVectors" in detail.tableFeatures:
            table.spark.sql(f"REORG TABLE {table.sql_name} APPLY (PURGE)").collect()


def compact(table: Table) -> None:
    if isinstance(table, LocalTable):
        DeltaTable(table.location).optimize.compact()
    else:
        table.spark.sql(f"OPTIMIZE {table.sql_name}").collect()


def vacuum(table: Table) -> None:
    """Delete the files that the table has not used for its own retention period."""
    if not isinstance(table, LocalTable):
        table.spark.sql(f"VACUUM {table.sql_name}").collect()
        return
    log = DeltaTable(table.location)
    log.vacuum(dry_run=False, full=True)
    # The library trims its log only at every 100th commit, and leaves emptied folders.
    log.create_checkpoint()
    Path(table.location, "_delta_log", "._last_checkpoint.crc").unlink(missing_ok=True)
    log.cleanup_metadata()
    for folder in Path(table.location).glob(f"{VERSION}=*"):
        if folder.name < f"{VERSION}={oldest_live_id()}" and not any(folder.glob("[!.]*")):
            shutil.rmtree(folder, ignore_errors=True)
