"""The columns that rows have between ingest and export, whatever the user calls them.

Interactions are ``(*keys, value, time)`` and trust links ``(truster, trustee, value)``. An id
is a ``bigint`` or a ``string``, and an integer equals its decimal text. ``value`` is a double, 1
where the input has none. ``time``, which may be absent or null, is milliseconds since 1970. Repeats
are kept as they came, and are merged when the rows are packed. Interactions of users and items may
also have ``event``, as lower-case text, and ``basket``, as a bigint or null.
"""

from typing import Literal

from hashrec_spark.settings import Settings

USER, ITEM, TRUSTER, TRUSTEE = "user", "item", "truster", "trustee"
VALUE, TIME, EVENT, BASKET = "value", "time", "event", "basket"
LIST_COLUMNS = ("rank", "score", "origin")


def key_columns(order: int) -> tuple[str, ...]:
    """Name the id columns of a matrix (order 2) or a tensor. The target comes last."""
    if order == 2:
        return (USER, ITEM)
    return (*(f"source_{i}" for i in range(1, order)), "target")


class Layout(Settings):
    """What one set of interactions looks like."""

    names: tuple[str, ...] = (USER, ITEM)
    """What the output calls each id column."""
    id_types: tuple[str, ...] = ("string", "string")
    """The Spark SQL type that each id column came in, and goes out in."""
    values: Literal["rating", "count"] = "count"
    """What a value means."""
    events: tuple[str, ...] = ()
    """The values of the column ``event``, in lower case and sorted. Empty without that column."""
    goal: tuple[str, ...] = ()
    """The events that lists should bring about, and that count as seen. Empty means all."""
    whole_ids: tuple[str, ...] = ()
    """The keys that hold only whole numbers, for which ``7.0`` in any input means ``7``."""
    decimal_ids: tuple[str, ...] = ()
    """The keys that hold ids spelled like ``7.0``, which every input must spell so."""
    since: int | None = None
    """Events before this time count as seen, and are not learned from."""

    @property
    def keys(self) -> tuple[str, ...]:
        return key_columns(len(self.names))
