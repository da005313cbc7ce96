"""How many ids of each side input are known. One that matches nothing is most likely misspelled."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from hashrec_spark.engine.base import Span
from hashrec_spark.engine.spaces import Space
from hashrec_spark.families.data import INTERACTIONS, ITEMS_TABLE, PROFILES, TRUST, Data
from hashrec_spark.lists.filters import ALLOW, DENY, EXCLUDE, QUERIES, own_relations
from hashrec_spark.progress import log

_TITLES = {
    ITEMS_TABLE: "input.items",
    PROFILES: "input.profiles",
    **{name: f"recommend.{name}" for name in (QUERIES, ALLOW, DENY, EXCLUDE)},
}


class Match(NamedTuple):
    setting: str
    column: str
    ids: int
    """The distinct ids in that column of the input."""
    matched: int
    example: str | None
    """An id that did not match."""

    def __str__(self) -> str:
        against = "have events" if self.setting.startswith("input") else "are known"
        rest = "" if self.example is None else f"; {self.example!r} is one of the others"
        return f"{self.setting}: {self.matched:,} of {self.ids:,} {self.column} ids {against}{rest}"


def report(data: Data) -> list[Match]:
    """Log and return a figure for each id column of each side input."""
    found = []
    for relation, setting in _TITLES.items():
        for key, column in zip(data.layout.keys, data.layout.names, strict=True):
            if data.spaces[key].has(relation):
                match = Match(setting, column, *_counted(data, data.spaces[key], relation))
                (log.info if match.matched else log.warning)("%s", match)
                found.append(match)
    return found


def _counted(data: Data, space: Space, relation: str) -> tuple[int, int, str | None]:
    new, example = next((own[1:] for own in space.ignored if own[0] == relation), (0, None))
    ids, unknown, examples = zip(*data.over(space.name, partial(_in, space, relation)), strict=True)
    example = next((own for own in (example, *examples) if own is not None), None)
    return new + sum(ids), sum(ids) - sum(unknown), example


def _in(space: Space, relation: str, span: Span) -> tuple[int, int, str | None]:
    is_table, (_, start, stop) = relation in (ITEMS_TABLE, PROFILES), span
    known = (INTERACTIONS, TRUST) if is_table else (*own_relations(space), TRUST)
    given = space.occurs_in(relation, start=start, stop=stop)
    unknown = np.flatnonzero(given & ~space.occurs_in(*known, start=start, stop=stop))
    example = space.ids.take(unknown[:1] + start)[0].as_py() if len(unknown) else None
    return int(given.sum()), len(unknown), example
