"""Work out from the first lines of a text file how its table is laid out."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from hashrec_spark.errors import DataError
from hashrec_spark.io.input.columns import Roles, by_name, by_position, fold, means_id, named_roles
from hashrec_spark.io.input.settings import Format
from hashrec_spark.io.input.spelling import looks_like_time
from hashrec_spark.io.input.syntax import Syntax
from hashrec_spark.layout import USER

_SEPARATORS = ("\t", ";", "::", ",", "|")
_HEADER_WITHIN = 50
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_SPACED_WITH_DECIMAL_COMMA = re.compile(r" *(?:[^\s,]+ +){2,}-?\d+(,\d+)?( [^,]*)?")


@dataclass(frozen=True)
class Dialect:
    """Equal for files that can be read as one."""

    syntax: Syntax | None
    """None for JSON Lines."""
    header: tuple[str, ...]
    """A name for each column, empty if the file gives none."""
    positions: tuple[tuple[str, int], ...]
    """Each role that was found, with its column."""
    skipped: tuple[str, ...] = field(default=(), compare=False)
    """The header's line and those above it."""
    sample: Sequence[Sequence[str]] = field(default=(), compare=False)
    multiline: bool = False
    usual_width: int = field(default=0, compare=False)
    """Separators at the end of each row make it greater than the header's."""


def sniff(lines: Sequence[str], roles: Roles, given: Format, where: str) -> Dialect | None:
    """None for a file with nothing in it."""
    filled = [line for line in lines if line.strip(' \t,;|"\x1a')]
    if not filled:
        return None
    if re.match(r"\s*(\[\s*(\{|$)|\{\s*$)", filled[0]):
        raise DataError(f"{where} is one JSON document. Save it as JSON Lines, an object a line.")
    if any(re.match(r'\s*\{\s*"', line) for line in filled[:2]) and given.separator is None:
        return _json(filled, roles, where)

    tables = [_Table(lines, Syntax(s, given.quoted)) for s in _separators(filled, roles, given)]
    for table in tables if given.header is not False else ():
        if (top := table.named_header(roles)) is not None:
            return table.dialect(top, True, roles, where)
    table = tables[0]
    top = table.first_row()
    has_header = table.starts_with_names(top, roles) if given.header is None else given.header
    return table.dialect(top, has_header, roles, where)


def _json(lines: Sequence[str], roles: Roles, where: str) -> Dialect:
    objects = []
    for line in lines:
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(line, parse_int=str, parse_float=str), dict):
                objects.append(parsed)
    if not objects:
        raise DataError(f"{where} is not valid JSON Lines: {lines[0][:200]!r}")
    keys = tuple(sorted({key for row in objects for key in row}))
    sample = [["" if row.get(k) is None else str(row[k]) for k in keys] for row in objects]
    return Dialect(None, keys, tuple(by_name(roles, keys, where).items()), (), sample)


def _separators(lines: Sequence[str], roles: Roles, given: Format) -> list[str]:
    """The separators worth trying, likeliest first."""
    if given.separator is not None:
        return [given.separator]

    def evenness(separator: str) -> float:
        widths = Counter(len(Syntax(separator, given.quoted).split(line)) for line in lines[:200])
        split = [n for width, n in widths.items() if width > 1]
        return (sum(split) + max(split, default=0)) / (2 * widths.total())

    scores = {separator: evenness(separator) for separator in _SEPARATORS}
    if all(map(_SPACED_WITH_DECIMAL_COMMA.fullmatch, lines)):
        scores[","] = 0
    ranked = sorted(filter(scores.__getitem__, scores), key=lambda s: -scores[s])
    # Spaces are common inside ids and dates, so they separate only where nothing else does.
    last = [" "] if len(roles.ids) > 1 else ["", " "]
    likely = [s for s in ranked if scores[s] > 0.5 or (scores[s] >= evenness(" ") and last[0])]
    return [*likely, *last, *(s for s in ranked if s not in likely)]


class _Table:
    """The sample as one separator splits it."""

    def __init__(self, lines: Sequence[str], syntax: Syntax) -> None:
        split = [(record, syntax.split(record)) for record in syntax.records(lines)]
        self.syntax = syntax
        self.records = [record for record, cells in split if any(cells)]
        self.rows = [cells for _, cells in split if any(cells)]

    def named_header(self, roles: Roles) -> int | None:
        """The row that names every id column and the most others, above rows that fit it."""
        named = [named_roles(roles, row) for row in self.rows[:_HEADER_WITHIN]]
        for top in sorted(range(len(named)), key=lambda i: -len(named[i])):
            row, below = self.rows[top], self.rows[top + 1 :]
            width = len(row) if self.syntax.separator == " " else min(len(row), 2)
            fits = 2 * sum(len(cells) >= width for cells in below) >= len(below)
            if named[top] >= set(roles.ids) and fits and not self._is_listed(top, roles):
                return top
        return None

    def _is_listed(self, top: int, roles: Roles) -> bool:
        """In a list of ids, a word such as "game" may be one of them.

        A deny-list must lose none, whereas a header that is taken for an item matches nothing.
        """
        (word, *others), role = self.rows[top], roles.ids[0]
        own = (role, f"{role}s", f"{role}id", fold(roles.hints.get(role, "")))
        if any(others) or fold(word) in own or (top == 0 and means_id(word)):
            return False
        codes = all(re.search(r"\d", row[0]) for row in self.rows[1:])
        return not (top == 0 and role == USER and codes)

    def first_row(self) -> int:
        """Pass over titles and comments: lines of words that are not shaped like the table."""
        width = Counter(map(len, reversed(self.rows))).most_common(1)[0][0]
        numeric = 2 * sum(any(map(_NUMBER.fullmatch, row)) for row in self.rows) > len(self.rows)
        for top, row in enumerate(self.rows[: min(_HEADER_WITHIN, len(self.rows) - 1)]):
            alone = width > 1 and sum(map(bool, row)) == 1
            prose = self.syntax.separator == " " and len(row) != width
            comment = numeric and re.match(r"[#%]+(\s|$)", self.records[top])
            if not comment and (_NUMBER.fullmatch(row[0]) or not (alone or prose)):
                return top
        return 0

    def starts_with_names(self, top: int, roles: Roles) -> bool:
        first, below = self.rows[top], self.rows[top + 1 :]
        if any(map(_NUMBER.fullmatch, first)) or len(first) == len(roles.all) == 1:
            return False
        if named_roles(roles, first):
            return True
        # A word above a column of numbers or codes. In a list of ids it could be one of them.
        code = re.compile(r"\d").search
        return len(first) > 1 and any(
            name and not code(name) and below and all(map(code, filter(None, column)))
            for i, name in enumerate(first)
            if any(column := [row[i] for row in below if i < len(row)])
        )

    def dialect(self, top: int, has_header: bool, roles: Roles, where: str) -> Dialect:
        start = top + has_header
        rows = self.rows[start:]
        usual = Counter(map(len, rows or [[]])).most_common(1)[0][0]
        if has_header:
            header = tuple(self.rows[top])
            found = by_name(roles, header, where)
        else:
            used = Counter(max(i for i, cell in enumerate(row) if cell) + 1 for row in rows)
            # The last column may be blank in most rows, but one overlong row adds no column.
            header = ("",) * max(width for width in (*used, 1) if width <= usual)
            columns = [[row[i] for row in rows if row[i:] and row[i]] for i in range(len(header))]
            found = by_position(roles, list(map(looks_like_time, columns)), where)
        sample = [[*row, *[""] * (len(header) - len(row))] for row in rows]
        multiline = any("\n" in record for record in self.records)
        skipped = tuple(self.records[:start])
        return Dialect(self.syntax, header, tuple(found.items()), skipped, sample, multiline, usual)
