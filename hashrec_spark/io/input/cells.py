"""Ids, numbers and times out of columns of any type. What cannot be read becomes null."""

from collections.abc import Sequence

from pyspark.sql import Column
from pyspark.sql import functions as F

from hashrec_spark.errors import DataError
from hashrec_spark.io.input import spelling

INTEGERS = ("tinyint", "smallint", "int", "bigint")
_FLOATS = ("float", "double")
_TIMES = ("date", "timestamp", "timestamp_ntz")
_NO_TIME = ("", "\\N", "null", "NULL", "NA", "N/A", "n/a", "NaT", "NaN", "nan", "None")
_SERIAL_EPOCH, _DAY = 25_569, 86_400_000


def _is_number(kind: str) -> bool:
    return kind in INTEGERS + _FLOATS or kind.startswith("decimal")


def to_id(cell: Column, kind: str, where: str) -> Column:
    if kind in INTEGERS:
        return cell.cast("bigint")
    if kind == "string":
        return F.when((F.trim(cell) != "") & (cell != "\\N"), cell)
    if kind in _FLOATS:
        # pandas turns integers into floats as soon as one is missing.
        whole = cell.try_cast("bigint")
        text = F.when(whole == cell, whole.cast("string")).otherwise(cell.cast("string"))
        return F.when(~F.isnan(cell), text)
    if _is_number(kind) or kind in (*_TIMES, "boolean"):
        return cell.cast("string")
    raise DataError(f"{where} has the type {kind}, which cannot be an id. Cast it to a string.")


def as_integer(text: Column) -> Column:
    """Null unless the integer is written exactly as the text is: ``007`` is not ``7``."""
    # Texts compare byte by byte, so this tests the first character without copying it.
    plain = ((text >= "1") & (text < ":")) | (text == "0")
    # The cast would overlook blanks and control characters at the end.
    return F.when(plain & (F.substring(text, -1, 1) >= "0"), text.try_cast("bigint"))


def to_number(cell: Column, kind: str, mark: str | None, where: str) -> Column:
    if _is_number(kind) or kind == "boolean":
        return cell.cast("double")
    if kind != "string":
        raise DataError(f"{where} has the type {kind}, which is not a number.")
    as_decimal = F.translate(cell, ",.", ".")
    as_grouped = F.translate(cell, ",", "")
    with_comma = (
        F.when(cell.rlike(spelling.DECIMAL_COMMA), as_decimal)
        .when(cell.rlike(spelling.GROUPED), as_grouped)
        .when(cell.rlike(spelling.EITHER), {",": as_decimal, ".": as_grouped}.get(mark or ""))
    )
    text = F.when(cell.contains(","), with_comma)
    if mark == ",":
        text = text.when(cell.rlike(r"^[-+]?[1-9]\d{0,2}(\.\d{3})+$"), as_decimal)
    text = text.when(cell.startswith("\u2212"), F.translate(cell, "\u2212", "-"))
    # Java would read "5d" and "5f" as 5.
    text = text.when(F.substring(cell, -1, 1) <= "9", cell)
    text = text.when(F.lower(cell) == "true", "1").when(F.lower(cell) == "false", "0")
    return text.try_cast("double")


def to_time(cell: Column, kind: str, patterns: Sequence[str], where: str) -> Column:
    """Milliseconds since 1970."""
    if kind in _TIMES:
        return F.unix_millis(cell.cast("timestamp"))
    if _is_number(kind):
        return _from_epoch(cell.cast("double"))
    if kind != "string":
        raise DataError(f"{where} has the type {kind}, which is not a time.")
    number = F.replace(cell, F.lit(","), F.lit(".")).try_cast("double")
    if list(patterns) == [spelling.SERIAL_DAYS]:
        return (F.round((number - _SERIAL_EPOCH) * _DAY / 1000) * 1000).try_cast("bigint")
    dates = [F.unix_millis(F.try_to_timestamp(cell, F.lit(pattern))) for pattern in patterns]
    iso = F.when(cell.rlike(r"^\s*\d{4}-"), F.unix_millis(cell.try_cast("timestamp")))
    # A cast that fails is slow, so dates are kept away from the cast to a number.
    return F.coalesce(*dates, F.when(F.instr(cell, "-") == 5, iso).otherwise(_from_epoch(number)))


def has_time(cell: Column, kind: str) -> Column:
    if kind == "string":
        return ~cell.isin(*_NO_TIME)
    return ~F.isnan(cell) & cell.isNotNull() if kind in _FLOATS else cell.isNotNull()


def _from_epoch(number: Column) -> Column:
    """The size tells seconds from milli-, micro- and nanoseconds, for any date after 1973."""
    size = F.abs(number)
    scale = F.when(size < 1e11, 1e3).when(size < 1e14, 1.0).when(size < 1e17, 1e-3).otherwise(1e-6)
    return F.rint(number * scale).try_cast("bigint")
