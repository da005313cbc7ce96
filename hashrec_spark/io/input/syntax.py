"""The grammar of a delimited record, as patterns that Python and Spark both understand."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from hashrec_spark.io.input.faults import MAX_LINE as MAX_LINE

BLANKS = " \t\u00a0"
_INSIDE = '[^"]*+(?:""[^"]*+)*+'
QUOTED = f'"{_INSIDE}"'
_BETWEEN = {
    " ": "[ \t]+",
    # A MovieLens tag may begin or end with a colon, and its neighbours are numbers.
    "::": r"(?<=\d)::|::(?!:)",
    # No separator: the line is one field.
    "": "(?!)",
}


@dataclass(frozen=True)
class Syntax:
    separator: str
    quoted: bool

    @cached_property
    def between(self) -> str:
        return _BETWEEN.get(self.separator) or re.escape(self.separator)

    @cached_property
    def field(self) -> str:
        """Group 1 is the next field, with its quotes. An empty match may follow the last."""
        return rf"(?s)( *{QUOTED} *?|.*?)(?:{self.between}|\Z)"

    @cached_property
    def unclosed(self) -> str:
        """Matches a line that ends inside a quoted field."""
        last = rf' *"{_INSIDE}(?:" *)?\Z'
        whole = rf"(?> *{QUOTED} *?(?:{self.between})|(?!{last}).*?(?:{self.between}))"
        return rf'(?s)\A{whole}*+ *"{_INSIDE}\Z'

    @cached_property
    def simply_quoted(self) -> str:
        """For Spark: quotes only enclose whole fields, which hold no quote and no separator."""
        bare = f'[^"{re.escape(self.separator)}]*+'
        cell = f'(?:"{bare}"|{bare})'
        return rf"\A{cell}(?:{re.escape(self.separator)}{cell})*+\z"

    def split(self, record: str) -> list[str]:
        if self.separator == " ":
            record = record.strip(BLANKS)
        if not (self.quoted and '"' in record):
            return [cell.strip(BLANKS) for cell in re.split(self.between, record)]
        cells = [cell.strip(BLANKS) for cell in re.findall(self.field, record)[:-1]]
        return [c[1:-1].replace('""', '"') if re.fullmatch(QUOTED, c) else c for c in cells]

    def records(self, lines: Iterable[str]) -> Iterator[str]:
        """Join the lines of a quoted field. A quote that never closes takes no other line along."""
        source = iter(lines)
        ahead: deque[str] = deque()
        unclosed = re.compile(self.unclosed).match
        goes_on = re.compile(rf"{_INSIDE}(?:\Z|\" *?(?:{self.between}|\Z))").match

        def take() -> str | None:
            return ahead.popleft() if ahead else next(source, None)

        while (line := take()) is not None:
            if self.quoted and '"' in line and unclosed(line):
                rest: list[str] = []
                room = MAX_LINE - len(line)
                while room > 0 and (more := take()) is not None:
                    rest.append(more)
                    room -= len(more) + 1
                    if not goes_on(more):
                        break
                    if not unclosed('"' + more):
                        line, rest = "\n".join([line, *rest]), []
                        break
                ahead.extendleft(reversed(rest))
            yield line
