"""``hashrec show``."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from itertools import zip_longest

from hashrec_spark.api.run import Run
from hashrec_spark.api.samples import Sample, samples, some_users
from hashrec_spark.errors import DataError
from hashrec_spark.io.input.ids import spellings

_CELL, _GAP = 40, "  |  "
_SOME = 3


def show(run: Run, users: Sequence[str] = ()) -> str:
    """Each user's latest events beside their current list; with no users, those of a few."""
    asked = {user: sorted(spellings(user)) for user in users}
    ids = [text for own in asked.values() for text in own] or some_users(run, _SOME)
    found = samples(run, list(dict.fromkeys(ids))) if ids else []
    known = {sample.user for sample in found}
    if missing := [user for user, own in asked.items() if known.isdisjoint(own)]:
        raise DataError(
            f"The published model has no user {', '.join(map(repr, missing))}. Ids are compared "
            "as text: `007` is not `7`."
        )
    return "\n\n".join(as_text(sample, shutil.get_terminal_size((200, 0))[0]) for sample in found)


def as_text(sample: Sample, width: int) -> str:
    """Side by side, or one below the other if ``width`` is too small for that."""
    shown = len(sample.history[1:])
    title = f"History: {shown} of {sample.events:,} events" if shown else "History: none"
    left = [title, *_aligned(sample.history)]
    right = ["List" if sample.entries else "List: no item is eligible", *_aligned(sample.entries)]
    lines, first = [*left, "", *right], max(map(len, left))
    if first + len(_GAP) + max(map(len, right)) <= width:
        lines = [f"{a:{first}}{_GAP}{b}" for a, b in zip_longest(left, right, fillvalue="")]
    return "\n".join([f"User {_plain(sample.user)}", *map(str.rstrip, lines)])


def _aligned(table: list[tuple[str, ...]]) -> list[str]:
    rows = [[_plain(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)) for row in rows]


def _plain(text: str) -> str:
    """A line break or an escape code in a title must not reach the terminal."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= _CELL else text[: _CELL - 3] + "..."
