"""Hold the columns that were chosen by their names against their first cells."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

from pyspark.sql import functions as F

from hashrec_spark.errors import DataError
from hashrec_spark.io.input import events
from hashrec_spark.io.input.cells import INTEGERS, MISSING, is_number
from hashrec_spark.io.input.columns import CLOCK, VAGUE, Roles, fold
from hashrec_spark.io.input.settings import RATING, TIMESTAMP
from hashrec_spark.io.input.sources import Part
from hashrec_spark.layout import BASKET, EVENT
from hashrec_spark.progress import log

_NUMBER = re.compile(r"(?i)[-+\u2212]?[\d.,]+(e[-+]?\d+)?|true|false")
_CLOCK = re.compile(r"(?i)\d\d?:\d\d(:[\d.]+)?( [ap]m)?")
_DAY = re.compile(r"\w+([-/. ]+\w+,?){2}")
_DATE_NAME = re.compile(r"(?i)date|time|(?-i:[a-z]At)$|[ _]at$")


def vetted(parts: Sequence[Part], roles: Roles) -> list[Part]:
    """The parts without the guesses that do not hold. All must then have the same roles."""
    parts = [_vetted(_with_clock(part), roles) for part in parts]
    for role in (role for role in roles.all if role not in (BASKET, CLOCK)):
        where = {role in part.positions: part.where for part in parts}
        if len(where) > 1:
            raise DataError(
                f"{where[True]} has a column for the {role} and {where[False]} has none. Give "
                f'every file one, or leave it out with input.columns.{role} = "".'
            )
    return parts


def _with_clock(part: Part) -> Part:
    """Join a column of dates and one of times of day. Any other second time stays unused."""
    if CLOCK not in part.positions:
        return part
    kept = {role: i for role, i in part.positions.items() if role != CLOCK}
    for date, clock in permutations((TIMESTAMP, CLOCK)):
        if TIMESTAMP in kept and _is_clock(part, clock):
            i, j = part.positions[date], part.positions[clock]
            if all(map(_DAY.fullmatch, filter(None, part.first_cells(date)))):
                cell = F.col(f"cell_{i}").cast("string")
                timed = F.trim(F.concat(cell, F.lit(" "), F.col(f"cell_{j}")))
                part = part.with_cell(i, F.coalesce(timed, cell))
            return replace(part, positions={**kept, TIMESTAMP: i, CLOCK: j})
    return replace(part, positions=kept)


def _is_clock(part: Part, role: str) -> bool:
    cells = [c for c in part.first_cells(role) if c] if part.kind(role) == "string" else []
    return bool(cells) and all(map(_CLOCK.fullmatch, cells))


def _vetted(part: Part, roles: Roles) -> Part:
    kept = dict(part.positions)
    for role in (RATING, TIMESTAMP, EVENT, BASKET):
        if role not in kept or role in roles.ids or not part.header[kept[role]]:
            continue
        name, doubt = part.name(role), None
        if role == EVENT and role in roles.mapping:
            require_few_events(set(map(str.lower, part.first_cells(role))), part)
        elif role not in roles.mapping and fold(name) != fold(roles.hints.get(role, "")):
            doubt = _doubt(part, role)
            if not doubt and role == RATING and _is_vague(name, role):
                advice = 'input.columns.rating = "" leaves it out'
                log.warning("%s: %s is taken for the rating; %s", part.where, name, advice)
        if doubt:
            del kept[role]
            advice = f"--set input.columns.{role}={name} would use it"
            log.warning("%s: %s is not the %s, as %s; %s", part.where, name, role, doubt, advice)
    return part if kept == part.positions else replace(part, positions=kept)


def _is_vague(name: str, role: str) -> bool:
    return fold(name).removesuffix("id") in VAGUE[role].split()


def _doubt(part: Part, role: str) -> str | None:
    """Why a column that has a fitting name does not play its role."""
    name, kind = part.name(role), part.kind(role)
    if role == TIMESTAMP:
        return "it holds no dates" if _is_clock(part, role) else None
    if role == BASKET:
        return None if kind == "string" or is_number(kind) else f"its type is {kind}"
    if role == EVENT and kind not in ("string", *INTEGERS):
        return f"its type is {kind}"
    if role == RATING and not _is_vague(name, role):
        return None
    sampled = kind == "string" or role == EVENT
    cells = (
        {cell.lower() for cell in part.first_cells(role) if cell not in MISSING} if sampled else ()
    )
    if role == EVENT:
        if len(cells) > events.MAX_EVENTS:
            return f"it has over {events.MAX_EVENTS} different values"
        unheard_of = _is_vague(name, role) and not events.COMMON.intersection(cells)
        return "it holds no common event, such as view or buy" if unheard_of else None
    if cells and not any(map(_NUMBER.fullmatch, cells)):
        return "it holds no numbers"
    # Beside nothing but ids and a time, it can only describe the interaction.
    alone = not _unused(part) and BASKET not in part.positions
    return None if alone else "among other columns its name could mean something else"


def require_few_events(found: set[str], part: Part) -> None:
    if len(found) > events.MAX_EVENTS:
        raise DataError(
            f"{part.where}: {part.name(EVENT)} has over {events.MAX_EVENTS} different values, such "
            f"as {', '.join(sorted(found)[:3])}. input.columns.event must name a column of kinds "
            'of event, such as view and buy, or be "".'
        )


def _unused(part: Part) -> list[str]:
    return [n for i, n in enumerate(part.header) if n and i not in part.positions.values()]


def log_columns(part: Part, roles: Roles) -> None:
    used, unused = ", ".join(f"{r} = {part.name(r)}" for r in part.positions), _unused(part)
    log.info("%s: %s%s", part.where, used, f"; unused: {', '.join(unused)}" if unused else "")
    if TIMESTAMP in roles.all and TIMESTAMP not in part.positions:
        for name in list(filter(_DATE_NAME.search, unused))[:1]:
            advice = f"If {name} is the time of each row, add --set input.columns.timestamp={name}"
            log.warning("%s: no times are read. %s", part.where, advice)
