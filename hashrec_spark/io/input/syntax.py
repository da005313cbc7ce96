"""Delimited records by Python's ``csv`` module: for a file's first lines, and to join lines."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from hashrec_spark.io.input.faults import MAX_LINE

BLANKS = " \t\u00a0"
STAND_IN = "\ue001"
"""A private character, for a separator that is not one character."""
SPACED = r'((?:"[^"]*+"|[^ \t"]++|")++)[ \t]+'
"""A field and the blanks after it."""
csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))


@dataclass(frozen=True)
class Syntax:
    separator: str
    """A space is any run of blanks, and without a separator a line is one field."""
    quoted: bool | None
    """As in ``Format``."""

    @property
    def delimiter(self) -> str:
        return self.separator if len(self.separator) == 1 else STAND_IN

    @property
    def pattern(self) -> str:
        """What ``STAND_IN`` replaces. A MovieLens tag may begin or end with a colon."""
        special = {"::": r"(?<=\d)::|::(?!:)", "": "(?!)"}
        return special.get(self.separator) or re.escape(self.separator)

    def split(self, record: str) -> list[str]:
        return [cell.strip(BLANKS) for cell in next(self._reader([record], strict=False), [])]

    def _reader(self, lines: Iterable[str], strict: bool) -> Iterator[list[str]]:
        return csv.reader(
            map(self._delimited, lines),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_NONE if self.quoted is False else csv.QUOTE_MINIMAL,
            skipinitialspace=True,
            strict=strict,
        )

    def _delimited(self, line: str) -> str:
        if self.separator == " ":
            return re.sub(SPACED, r"\1 ", line.strip(BLANKS))
        return line if len(self.separator) == 1 else re.sub(self.pattern, STAND_IN, line)

    def records(self, lines: Iterable[str]) -> Iterator[str]:
        """Join the lines of a quoted field. A stray quote takes no other line along."""
        source, ahead = iter(lines), deque[str]()

        def take(taken: list[str]) -> Iterator[str]:
            room = MAX_LINE
            yield taken[0]
            while (
                room > 0 and (line := ahead.popleft() if ahead else next(source, None)) is not None
            ):
                taken.append(line)
                room -= len(line) + 1
                yield line

        while (first := ahead.popleft() if ahead else next(source, None)) is not None:
            taken = [first]
            if '"' in first:
                try:
                    width = len(next(self._reader(take(taken), strict=True)))
                    joined = self.quoted or len(taken) == 1 or not self._are_rows(taken, width)
                except csv.Error:
                    joined = False
                if not joined:
                    ahead.extendleft(reversed(taken[1:]))
                    del taken[1:]
            yield "\n".join(taken)

    def _are_rows(self, lines: Sequence[str], width: int) -> bool:
        """Whether the lines that open and close a quote are each a whole row, and of one shape."""
        first, last = (self._delimited(lines[i]).split(self.delimiter) for i in (0, -1))
        return width <= len(first) == len(last) and all(
            a.startswith(" ") == b.startswith(" ")
            and ('"' in a + b or not (a and b) or _has_digit(a) == _has_digit(b))
            for a, b in zip(first, last, strict=True)
        )


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
