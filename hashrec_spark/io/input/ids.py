"""How ids are spelled. In a column of whole numbers, ``7.0`` is ``7``; ``007`` is never ``7``."""

import re
from collections.abc import Sequence

from pyspark.sql import Column
from pyspark.sql import functions as F

from hashrec_spark.errors import DataError
from hashrec_spark.io.input.cells import FLOATS, INTEGERS, MISSING, NOT_AVAILABLE, TIMES, is_number

WHOLE = r"^-?[0-9]+(\.0+)?$"
DECIMAL = r"^(-?[0-9]+)\.0+$"
_ROUNDED = r"^[1-9]([.,][0-9]+)?[eE]\+[0-9][0-9]$"
_EXACT_BELOW = {"float": 2**24, "double": 2**53}


def plain_id(text: str) -> str:
    """``7`` for ``7.0``, which pandas writes once an integer column has held a blank."""
    return re.sub(DECIMAL, r"\1", text)


def spellings(text: str) -> set[str]:
    """Every way in which a warehouse may hold this id."""
    whole = plain_id(text)
    return {text, whole, f"{whole}.0"} if re.match(WHOLE, text) else {text}


def plain(text: Column) -> Column:
    """``plain_id`` in Spark."""
    return F.when(text.contains(".0"), F.regexp_replace(text, DECIMAL, "$1")).otherwise(text)


def is_decimal(text: Column) -> Column:
    return text.contains(".0") & text.rlike(DECIMAL)


def to_id(cell: Column, kind: str, where: str) -> Column:
    """A bigint or text, which is null where the id is missing."""
    if kind in INTEGERS:
        return cell.cast("bigint")
    if kind == "string":
        # Every word for a missing id sorts after the digits, so most ids need no look-up.
        return F.when(((cell >= "0") & (cell < ":")) | ~F.trim(cell).isin(*MISSING), cell)
    if kind in FLOATS:
        whole = (F.abs(cell) < 2.0**63) & (cell == F.rint(cell))
        text = F.when(whole, cell.cast("bigint").cast("string")).otherwise(cell.cast("string"))
        return F.when(~F.isnan(cell), text)
    if is_number(kind) or kind in (*TIMES, "boolean"):
        return cell.cast("string")
    raise DataError(f"{where} has the type {kind}, which cannot be an id. Cast it to a string.")


def is_rounded(cell: Column, kind: str) -> Column:
    """Whether digits have been lost, as in a spreadsheet's ``9.78000E+12``."""
    if kind in FLOATS:
        return ~F.isnan(cell) & (F.abs(cell) > _EXACT_BELOW[kind])
    return cell.contains("+") & cell.rlike(_ROUNDED) if kind == "string" else F.lit(False)


def as_integer(column: str) -> Column:
    """Null unless the integer is written exactly as the text is."""
    text = F.col(column)
    # Texts compare byte by byte, so this tests the first character without copying it.
    starts_well = ((text >= "1") & (text < ":")) | (text == "0")
    # The cast would overlook blanks and control characters at the end.
    ends_well = F.substring(text, -1, 1) >= "0"
    return F.when(starts_well & ends_well, F.expr(f"try_cast(`{column}` AS bigint)"))


def all_integers(cells: Sequence[str]) -> bool:
    """Whether a ``bigint`` would hold every id that is not missing."""
    filled = [cell for cell in cells if cell not in MISSING + NOT_AVAILABLE]
    return all(re.fullmatch(r"(0|[1-9][0-9]{0,17})(\.0+)?", cell) for cell in filled)
