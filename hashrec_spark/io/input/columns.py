"""Find which of a table's columns plays each role, by their names or their order."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from hashrec_spark.errors import DataError
from hashrec_spark.io.input.settings import GENRE, RATING, TIMESTAMP, WEIGHT
from hashrec_spark.layout import BASKET, EVENT, ITEM, TRUSTEE, TRUSTER, USER

OTHER = "other "
"""How the role of a column begins that is kept under its own name."""
CLOCK = "time of day"
"""The role of a second column of times, which may complete the first."""
_COUNTS = (
    "count counts cnt play plays playcount listens listencount clicks clickcount views viewcount "
    "purchases quantity qty visits frequency"
)
_AMOUNTS = re.compile("price|amount|revenue|spen[dt]|cost|quantity|qty|units|sales|duration")
_CODES = "uid iid sku asin isbn stockcode"
VAGUE = {
    RATING: "weight value rate grade like liked thumb thumbs thumbsup preference relevance label "
    "feedback",
    EVENT: "type",
}
"""Names that often mean something else, such as a parcel's weight."""
_DATED = "order invoice purchase transaction sale sales event review rating view click play visit"
# Other names for a role, likeliest group first. Each may also end in "id".
_SPELLINGS = {
    USER: (
        "uid customer cust member visitor reviewer account client person profile reader listener "
        "viewer buyer shopper player subscriber",
        "username userkey useridx userindex session customerno customernumber",
    ),
    ITEM: (
        "iid movie film product prod sku asin isbn book artist track song album article video game "
        "anime business content listing recipe show app stockcode",
        "itemname itemkey itemidx itemindex title movietitle productname artistname",
        "itemcode itemno productcode",
    ),
    RATING: (f"ratings stars star score vote overall {_COUNTS}", VAGUE[RATING]),
    TIMESTAMP: (
        "time ts datetime eventtime eventtimestamp unixtime unixreviewtime ratedat timestampms",
        "date createdat created eventdate updatedat",
        *(word + end for end in ("datetime", "date", "time") for word in _DATED.split()),
        *("orderedat", "purchasedat", "occurredat", "viewedat", "playedat", "watchedat"),
    ),
    EVENT: (
        "eventtype eventname action actiontype behavior behaviour behaviortype interaction "
        "interactiontype activity activitytype",
        VAGUE[EVENT],
    ),
    BASKET: (
        "order orderno ordernumber invoice invoiceno invoicenumber receipt receiptno transaction",
        "session usersession",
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
    extras: tuple[str, ...] = ()
    """Optional roles that have no place in a file without a header."""
    keeps_others: bool = False
    setting: str | None = None
    """The key of ``input.columns`` that names the id, where that is not its role."""

    @property
    def all(self) -> tuple[str, ...]:
        optional = filter(None, (self.value, self.time, *self.extras))
        return (*self.ids, *(role for role in optional if self.mapping.get(role) != ""))


def fold(name: str) -> str:
    """``User ID``, ``user_id`` and ``userId`` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def means_count(column: str) -> bool:
    return fold(column) in _COUNTS.split() or bool(_AMOUNTS.search(fold(column)))


def means_id(column: str) -> bool:
    """Whether a name is no ordinary word, as ``sku`` and ``game_id`` are not, and ``game`` is."""
    return fold(column) in _CODES.split() or bool(re.search("(id|no|code|key)$", fold(column)))


def candidates(role: str, roles: Roles, header: Sequence[str]) -> list[list[int]]:
    """The columns that could play a role by their names, in groups of falling likelihood."""
    if role == CLOCK:
        return [] if TIMESTAMP in roles.mapping else candidates(TIMESTAMP, roles, header)
    given = roles.mapping.get(role, role)
    if isinstance(given, int):
        return []
    folded, name = [fold(column) for column in header], fold(given)

    def called(*names: str) -> list[int]:
        return [i for i, own in enumerate(folded) if own and own in names]

    exact = [i for i, column in enumerate(header) if column == given]
    if role in roles.mapping:
        return [exact, called(name)]
    ends = ("",) if role == EVENT else ("", "id")  # an event's id is not its kind
    hinted = called(fold(roles.hints.get(role, "")))
    own = called(*(name + end for end in ends), *(end + name for end in ends))
    others = [
        called(*(word + end for word in words.split() for end in ends))
        for words in _SPELLINGS.get(role, ())
    ]
    if roles.keeps_others:
        # A table of items has titles and artists beside its id.
        others.insert(0, [i for i in chain(*others, called("id")) if means_id(header[i])])
    elif roles.all == (role,):
        others.append(called("id"))
    if role in (RATING, TIMESTAMP):
        # "Book-Rating" and "rating (1-5)", but not an item's average.
        qualified = re.compile(rf"(?i)(?!av|mean|num|total).*{role} *([(\[].*)?").fullmatch
        place = 1 if role == RATING else 2
        others.insert(place, [i for i, column in enumerate(header) if qualified(column)])
    return [hinted, exact, own, *others]


def named_roles(roles: Roles, header: Sequence[str]) -> set[str]:
    """Extras do not count: a row may well hold the word "order"."""
    wanted = set(roles.all) - (set(roles.extras) - set(roles.mapping))
    return {role for role in wanted if any(candidates(role, roles, header))}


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
    # Mapped roles choose first, and extras last: a session is a basket unless it is the user.
    turns = sorted(
        (role not in roles.mapping, role in roles.extras, level, n, role)
        for n, role in enumerate(groups)
        for level in range(len(groups[role]))
    )
    for guessed, extra, level, _, role in turns:
        free = [i for i in groups[role][level] if i not in found.values()]
        if role in found or not free:
            continue
        if len(free) > 1 and not (guessed and extra):
            raise DataError(
                f"{where}: {role} could be {' or '.join(header[i] for i in free)}. {listed} "
                f"Choose with --set input.columns.{roles.setting or role}=NAME."
            )
        found[role] = free[0]
    for role in roles.all:
        if role not in found and (role in roles.ids or role in roles.mapping):
            raise DataError(
                f"{where} has no column {roles.mapping.get(role, role)!r}. {listed} "
                f"Name yours with --set input.columns.{roles.setting or role}=NAME."
            )
    if roles.keeps_others:
        others = [(i, name) for i, name in enumerate(header) if name and i not in found.values()]
        found |= {f"{OTHER}{i}": i for i, _ in others}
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
    placed = [role for role in roles.all if role not in found and role not in roles.extras]
    if all(role in found for role in roles.ids) and len(free) > len(placed):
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
            f"{', '.join(placed)}. {advice.format(roles.ids[0])}"
        )
    return found
