"""The rows that cannot be used, and whether they are too many."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from hashrec_spark.errors import DataError
from hashrec_spark.io.input.faults import FIRST_FATAL, FIRST_REJECTED, REASONS, Fault
from hashrec_spark.io.input.parse import Request
from hashrec_spark.progress import log

if TYPE_CHECKING:
    from hashrec_spark.io.input.checks import Tally


class EmptyInput(DataError):
    """An input has no rows at all, which for a side file or a quiet day is no failure."""


def _reason() -> Column:
    reasons = F.create_map(*(F.lit(x) for f, text in REASONS.items() for x in (int(f), text)))
    return F.concat_ws(": ", "column", reasons[F.col("fault")]).alias("reason")


def rejects_of(rows: DataFrame, keys: Collection[str]) -> DataFrame:
    rejected = rows.where(F.col("fault") >= int(FIRST_REJECTED))
    return rejected.select("file", "text", _reason(), *(F.col(k).cast("string") for k in keys))


def refuse_fatal(rows: DataFrame, faults: Collection[Fault]) -> None:
    if fatal := sorted(fault for fault in faults if fault >= FIRST_FATAL):
        first = rows.where(F.col("fault") == int(fatal[0])).orderBy("file", "text").limit(1)
        file, reason, text = first.select(
            "file", _reason(), F.col("text").cast("binary")
        ).collect()[0]
        found = text.decode(errors="backslashreplace")[:200]
        raise DataError(f"{unquote(file)}: {reason}. Found: {found!r}")


def report(
    rejects: DataFrame | None, faults: Collection[Fault], tally: Tally, request: Request
) -> None:
    where, allowed = request.source.where, request.format.max_rejected
    if not tally.read:
        raise EmptyInput(f"{where} has no rows.")
    found = f"{where}: {tally.rejected:,} of {tally.read:,} rows cannot be used"
    if rejects is not None and not (
        tally.rejected / tally.read <= allowed and tally.rejected < tally.read
    ):
        shown = "".join(
            f"\n  {unquote(row.file).rpartition('/')[2]}: {row.reason}: {row.text[:200]!r}"
            for row in rejects.orderBy("file", "text").limit(5).collect()
        )
        raise DataError(
            f"{found}, and input.max_rejected allows a share of {allowed:g}. For example:{shown}"
        )
    if tally.rejected:
        reasons = (REASONS[fault] for fault in sorted(faults) if fault >= FIRST_REJECTED)
        log.warning("%s, and were rejected: %s", found, "; ".join(reasons))
    if tally.guests:
        role = request.roles.ids[0]
        lacking = f"no {role} in {tally.roles[role] or 'their first column'}"
        if not tally.rows:
            raise EmptyInput(
                f"{where}: the rows have {lacking}. If another column holds them, name it with "
                f"--set input.columns.{role}=NAME."
            )
        log.warning("%s: %d rows have %s, and count as guests'", where, tally.guests, lacking)
