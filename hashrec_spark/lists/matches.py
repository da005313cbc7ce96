"""How many ids of each side input are known. One that matches nothing is most likely misspelled."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hashrec_spark.engine.packing import spans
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
    """Log and return a figure for each id column of each side input. This runs no Spark job."""
    found = []
    for relation, setting in _TITLES.items():
        for key, column in zip(data.layout.keys, data.layout.names, strict=True):
            if data.spaces[key].has(relation):
                match = Match(setting, column, *_counted(data.spaces[key], relation))
                (log.info if match.matched else log.warning)("%s", match)
                found.append(match)
    return found


def _counted(space: Space, relation: str) -> tuple[int, int, str | None]:
    is_table = relation in (ITEMS_TABLE, PROFILES)
    known = (INTERACTIONS, TRUST) if is_table else (*own_relations(space), TRUST)
    ids, example = next((own[1:] for own in space.ignored if own[0] == relation), (0, None))
    matched = 0
    for _, start, stop in spans([space]):
        given = space.occurs_in(relation, start=start, stop=stop)
        unknown = np.flatnonzero(given & ~space.occurs_in(*known, start=start, stop=stop))
        ids, matched = ids + int(given.sum()), matched + int(given.sum()) - len(unknown)
        if example is None and len(unknown):
            example = space.ids.take(unknown[:1] + start)[0].as_py()
    return ids, matched, example
