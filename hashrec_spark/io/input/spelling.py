"""How a column spells its numbers or dates, judged from a sample of its cells."""

import re
from collections.abc import Sequence

from hashrec_spark.errors import DataError

DECIMAL_COMMA = r"^[-+]?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+|\d{1,3}(\.\d{3})+,\d+)([eE][-+]?\d+)?$"
GROUPED = r"^[-+]?[1-9]\d{0,2}((,\d{3}){2,}|(,\d{3})+\.\d+)$"
EITHER = r"^[-+]?[1-9]\d{0,2},\d{3}$"
POINT_GROUPED = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+$"
SPACES = " \u00a0\u202f"
SPACE_GROUPED = rf"^[-+]?[1-9]\d{{0,2}}([{SPACES}]\d{{3}})+([.,]\d+)?$"
SERIAL_DAYS = "days since 1899-12-30"
_DATES = {
    r"\d{4}/\d\d?/\d\d?": "yyyy/M/d",
    r"\d{4}\.\d\d?\.\d\d?": "yyyy.M.d",
    r"\d\d?\.\d\d?\.\d{4}": "d.M.yyyy",
    r"\d\d? [A-Za-z]{3} \d{4}": "d MMM yyyy",
    r"\d\d? [A-Za-z]{4,} \d{4}": "d MMMM yyyy",
    r"\d\d?-[A-Za-z]{3}-\d{4}": "d-MMM-yyyy",
    r"\d\d?-[A-Za-z]{3}-\d\d\b": "d-MMM-yy",
    r"[A-Za-z]{3} \d\d?, \d{4}": "MMM d, yyyy",
    r"[A-Za-z]{4,} \d\d?, \d{4}": "MMMM d, yyyy",
}
_DAY_AND_MONTH = re.compile(r"(\d\d?)([/-])(\d\d?)\2(\d{4}|\d\d)\b")
_COMPACT = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_CLOCKS = ("[[,]['T'][ ]H:mm[:ss[.SSSSSS]][XXX]]", "[,] h:mm[:ss] a")


def looks_like_time(cells: Sequence[str]) -> bool:
    pattern = "|".join([r"\d{9,}(\.\d+)?$", r"\d{4}-\d\d?-\d", _DAY_AND_MONTH.pattern, *_DATES])
    dates = sum(bool(re.match(pattern.replace(r"\2", "[/-]"), cell)) for cell in cells)
    return 2 * dates > len(cells)


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The mark, if the cells show what a comma means."""
    shown = {
        mark
        for mark, pattern in ((",", DECIMAL_COMMA), (".", GROUPED))
        if any(re.match(pattern, cell) for cell in cells)
    }
    points = any(re.fullmatch(r"[-+]?(\d*\.(\d{1,2}|\d{4,})|0\.\d+)", cell) for cell in cells)
    return shown.pop() if len(shown) == 1 and not (points and "," in shown) else None


def time_patterns(cells: Sequence[str], where: str) -> list[str]:
    """Spark patterns for the dates among the cells that are not ISO."""
    filled = list(filter(None, cells))
    serial = [re.fullmatch(r"[2-6]\d{4}([.,]\d+)?", cell) for cell in filled]
    if all(serial) and any(found and found[1] for found in serial):
        return [SERIAL_DAYS]
    if filled and all(re.fullmatch(_COMPACT, cell) for cell in filled):
        return ["yyyyMMdd"]
    dates = [date for shape, date in _DATES.items() if any(re.match(shape, c) for c in filled)]
    if found := list(filter(None, map(_DAY_AND_MONTH.match, filled))):
        mark, year = found[0][2], "y" * len(found[0][4])
        orders = [mark.join((*order, year)) for order in ("dM", "Md")]
        day_first, month_first = (any(int(date[i]) > 12 for date in found) for i in (1, 3))
        if day_first == month_first:
            clock = re.sub(r"^ \d+:\d+", " H:mm", found[0].string[found[0].end() :])
            clock = re.sub(r":\d+", ":ss", clock)
            raise DataError(
                f"{where}: is the day or the month first in {found[0].string!r}? Set "
                f"input.time_format to '{orders[0]}{clock}' or '{orders[1]}{clock}'."
            )
        dates.append(orders[month_first])
    return [date + clock for date in dates for clock in _CLOCKS]
