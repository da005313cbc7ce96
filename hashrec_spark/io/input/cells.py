"""Numbers and times out of columns of any type. What cannot be read becomes null.

A cell is given by its column's name, since before Spark 4 only SQL has ``try_cast``.
"""

from collections.abc import Sequence

from pyspark.sql import Column
from pyspark.sql import functions as F

from hashrec_spark.errors import DataError
from hashrec_spark.io.input import spelling

INTEGERS = ("tinyint", "smallint", "int", "bigint")
FLOATS = ("float", "double")
TIMES = ("date", "timestamp", "timestamp_ntz")
MISSING = ("", "\\N", "NULL", "null", "NaN", "nan", "None", "<NA>", "#N/A")
"""What databases, pandas and spreadsheets write for an empty cell."""
NOT_AVAILABLE = ("NA", "N/A", "n/a", "NaT", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?")
"""These are missing too, except where they could be a name, as NA is Namibia's."""
_SERIAL_EPOCH, _DAY = 25_569, 86_400_000


def is_number(kind: str) -> bool:
    return kind in INTEGERS + FLOATS or kind.startswith("decimal")


def is_filled(cell: str, kind: str) -> Column:
    if kind == "string":
        words = ", ".join(f"r'{word}'" for word in MISSING + NOT_AVAILABLE)
        return F.expr(f"coalesce({cell} NOT IN ({words}), false)")
    return ~F.isnan(cell) & F.isnotnull(cell) if kind in FLOATS else F.isnotnull(cell)


def to_number(cell: str, kind: str, mark: str | None, where: str) -> Column:
    if is_number(kind) or kind == "boolean":
        return F.col(cell).cast("double")
    if kind != "string":
        raise DataError(f"{where} has the type {kind}, which is not a number.")
    as_decimal, as_grouped = f"translate({cell}, ',.', '.')", f"translate({cell}, ',', '')"
    either = {",": as_decimal, ".": as_grouped}.get(mark or "", "NULL")
    spaced = " OR ".join(f"contains({cell}, '{space}')" for space in spelling.SPACES)
    # Java would read "5d" and "5f" as 5, so the last character must be no letter.
    # A header reaches the last two branches, where `lower` would load ICU for seconds.
    return F.expr(f"""try_cast(CASE
        WHEN octet_length({cell}) > 4 AND ({spaced}) AND {cell} RLIKE r'{spelling.SPACE_GROUPED}'
            THEN translate({cell}, ',{spelling.SPACES}', '.')
        WHEN contains({cell}, ',') THEN CASE
            WHEN {cell} RLIKE r'{spelling.DECIMAL_COMMA}' THEN {as_decimal}
            WHEN {cell} RLIKE r'{spelling.GROUPED}' THEN {as_grouped}
            WHEN {cell} RLIKE r'{spelling.EITHER}' THEN {either} END
        WHEN {mark == ","} AND {cell} RLIKE r'{spelling.POINT_GROUPED}' THEN {as_decimal}
        WHEN startswith({cell}, '\u2212') THEN translate({cell}, '\u2212', '-')
        WHEN substring({cell}, -1, 1) <= '9' THEN {cell}
        WHEN {cell} RLIKE r'(?i)^true\\z' THEN '1'
        WHEN {cell} RLIKE r'(?i)^false\\z' THEN '0' END AS double)""")


def to_time(cell: str, kind: str, patterns: Sequence[str], where: str) -> Column:
    """Milliseconds since 1970."""
    if kind in TIMES:
        return F.unix_millis(F.col(cell).cast("timestamp"))
    number = bare_number(cell, kind, where)
    if kind != "string":
        return _from_epoch(number)
    if list(patterns) == [spelling.SERIAL_DAYS]:
        return _as_bigint(F.round((number - _SERIAL_EPOCH) * _DAY / 1000) * 1000)
    dates = [F.unix_millis(F.try_to_timestamp(cell, F.lit(pattern))) for pattern in patterns]
    iso = F.when(F.col(cell).rlike(r"^\s*\d{4}-"), F.expr(f"try_cast({cell} AS timestamp)"))
    # A cast that fails is slow, so dates are kept away from the cast to a number.
    rest = F.when(F.instr(cell, "-") == 5, F.unix_millis(iso)).otherwise(_from_epoch(number))
    return F.coalesce(*dates, rest)


def bare_number(cell: str, kind: str, where: str) -> Column:
    """A time that is written as one number."""
    if is_number(kind):
        return F.col(cell).cast("double")
    if kind != "string":
        raise DataError(f"{where} has the type {kind}, which is not a time.")
    return F.expr(f"try_cast(replace({cell}, ',', '.') AS double)")


def _from_epoch(number: Column) -> Column:
    """The size tells seconds from milli-, micro- and nanoseconds, for any date after 1973."""
    size = F.abs(number)
    scale = F.when(size < 1e11, 1e3).when(size < 1e14, 1.0).when(size < 1e17, 1e-3)
    return F.rint(number * scale.when(size < 1e20, 1e-6)).cast("bigint")


def _as_bigint(number: Column) -> Column:
    return F.when(F.abs(number) < 1e15, number.cast("bigint"))
