"""Find which of a table's columns plays each role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hashrec_spark.errors import DataError
from hashrec_spark.io.input.settings import GENRE, RATING, TIMESTAMP, WEIGHT
from hashrec_spark.layout import ITEM, TRUSTEE, TRUSTER, USER

_COUNTS = (
    "count counts cnt play plays playcount listens listencount clicks clickcount views viewcount "
    "purchases quantity qty visits frequency"
)
# Other names for a role, likeliest group first. Each may also end in "id".
_SPELLINGS = {
    USER: (
        "uid customer cust member visitor reviewer account client person profile reader listener "
        "viewer buyer shopper player subscriber",
        "username userkey useridx userindex session",
    ),
    ITEM: (
        "iid movie film product prod sku asin isbn book artist track song album article video game "
        "anime business content listing recipe show app stockcode",
        "itemname itemkey itemidx itemindex title movietitle productname artistname",
    ),
    RATING: (
        f"ratings stars star score rate vote grade overall {_COUNTS}",
        "weight value like liked thumb thumbs thumbsup preference relevance label feedback",
    ),
    TIMESTAMP: (
        "time ts datetime eventtime eventtimestamp unixtime unixreviewtime ratedat timestampms",
        "date createdat created eventdate updatedat",
    ),
    TRUSTER: ("trustor source src from follower user1 usera sourceuser fromuser fromnode", "user"),
    TRUSTEE: (
        "trusted target dst to followee followed following friend user2 userb targetuser touser "
        "tonode trusteduser",
        "user",
    ),
    GENRE: ("genres category categories",),
    WEIGHT: ("trust trustvalue value strength score rating sign",),
}


@dataclass(frozen=True)
class Roles:
    """The columns wanted from an input."""

    ids: tuple[str, ...]
    value: str | None = None
    time: str | None = None
    mapping: Mapping[str, str | int] = field(default_factory=dict)
    """The user's column for a role: a name, a position from 1, or "" for none."""
    hints: Mapping[str, str] = field(default_factory=dict)
    """One more name that a role may go by."""

    @property
    def all(self) -> tuple[str, ...]:
        optional = (role for role in (self.value, self.time) if role)
        return (*self.ids, *(role for role in optional if self.mapping.get(role) != ""))


def fold(name: str) -> str:
    """``User ID``, ``user_id`` and ``userId`` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def means_count(column: str) -> bool:
    return fold(column) in _COUNTS.split()


def candidates(role: str, roles: Roles, header: Sequence[str]) -> list[list[int]]:
    """The columns that could play a role by their names, in groups of falling likelihood."""
    given = roles.mapping.get(role, role)
    if isinstance(given, int):
        return []
    groups = [[fold(given)]]
    if role not in roles.mapping:
        groups = [[name, name + "id", "id" + name] for name in groups[0]]
        groups.insert(0, [fold(roles.hints.get(role, ""))])
        for words in _SPELLINGS.get(role, ()):
            groups.append([word + end for word in words.split() for end in ("", "id")])
        if roles.all == (role,):
            groups.append(["id"])
    folded = [fold(name) for name in header]
    found = [[i for i, name in enumerate(folded) if name and name in group] for group in groups]
    if role in (RATING, TIMESTAMP) and role not in roles.mapping:
        # "Book-Rating" and "rating (1-5)", but not an item's average.
        qualified = re.compile(rf"(?i)(?!av|mean|num|total).*{role} *([(\[].*)?").fullmatch
        found.append([i for i, name in enumerate(header) if qualified(name)])
    return [[i for i, name in enumerate(header) if name == given], *found]


def named_roles(roles: Roles, header: Sequence[str]) -> set[str]:
    return {role for role in roles.all if any(candidates(role, roles, header))}


def _positions(roles: Roles, width: int, where: str) -> dict[str, int]:
    chosen = {r: p for r in roles.all if isinstance(p := roles.mapping.get(r), int)}
    for role, position in chosen.items():
        if not 1 <= position <= width:
            raise DataError(f"{where} has {width} columns, so {role} cannot be column {position}.")
    return {role: position - 1 for role, position in chosen.items()}


def by_name(roles: Roles, header: Sequence[str], where: str) -> dict[str, int]:
    """The position of each role that the table has."""
    if len(header) == len(roles.all) == 1:
        return {roles.all[0]: 0}
    found = _positions(roles, len(header), where)
    listed = f"Its columns are: {', '.join(filter(None, header))[:500]}."
    groups = {role: candidates(role, roles, header) for role in roles.all if role not in found}
    for level in range(max(map(len, groups.values()), default=0)):
        for role in sorted(groups, key=lambda role: role not in roles.mapping):
            if role in found or level >= len(groups[role]):
                continue
            free = [i for i in groups[role][level] if i not in found.values()]
            if len(free) > 1:
                raise DataError(
                    f"{where}: {role} could be {' or '.join(header[i] for i in free)}. {listed} "
                    f"Choose with --set input.columns.{role}=NAME."
                )
            if free:
                found[role] = free[0]
    for role in roles.all:
        if role not in found and (role in roles.ids or role in roles.mapping):
            raise DataError(
                f"{where} has no column {roles.mapping.get(role, role)!r}. {listed} "
                f"Name yours with --set input.columns.{role}=NAME."
            )
    return found


def by_position(roles: Roles, is_time: Sequence[bool], where: str) -> dict[str, int]:
    """Without a header, the ids come first, then the value, then the time."""
    width = len(is_time)
    found = _positions(roles, width, where)
    advice = "Give positions from 1, as in --set input.columns.{}=1."
    for role in roles.all:
        if isinstance(name := roles.mapping.get(role), str):
            raise DataError(f"{where} has no header with a column {name!r}. {advice.format(role)}")
    if width < len(roles.ids):
        raise DataError(
            f"{where} has {width} column(s), and needs {', '.join(roles.ids)}. "
            "If its separator is unusual, set input.separator."
        )
    free = [i for i in range(width) if i not in found.values()]
    if all(role in found for role in roles.ids) and len(free) > len(roles.all) - len(found):
        return found
    found |= {role: free.pop(0) for role in roles.ids if role not in found}
    times = [i for i in free if is_time[i]]
    others = [i for i in free if not is_time[i]]
    for optional, columns in ((roles.time, times), (roles.value, others)):
        if columns and optional and optional not in found:
            free.remove(columns[0])
            found |= {optional: columns[0]} if optional in roles.all else {}
    if any(not is_time[i] for i in free):
        raise DataError(
            f"{where} has {width} columns and no header, so it is unclear which are "
            f"{', '.join(roles.all)}. {advice.format(roles.ids[0])}"
        )
    return found
