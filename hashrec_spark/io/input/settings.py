"""The config section ``[input]``."""

import re
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from hashrec_spark.layout import BASKET, EVENT, ITEM, LIST_COLUMNS, TRUSTEE, TRUSTER, USER
from hashrec_spark.settings import Settings

RATING, TIMESTAMP, WEIGHT, GENRE = "rating", "timestamp", "weight", "genre"
ITEMS, PROFILES = "items", "profiles"
_HOURS = {"hour": 1, "day": 24, "week": 168, "month": 730, "year": 8760}
_WINDOW = re.compile(rf"(?i)\s*([1-9][0-9]{{0,4}})\s*({'|'.join(_HOURS)})s?\s*")


class Format(Settings):
    """How files are written, for what cannot be told from looking at them."""

    encoding: str = "utf-8"
    """The encoding of text files, such as `cp1252` or `utf-16`."""
    separator: str | None = Field(default=None, min_length=1)
    """What stands between fields. A space means any run of blanks. Detected if unset."""
    header: bool | None = None
    """Whether text files name their columns. Detected if unset."""
    quoted: bool | None = None
    """Whether a field may stand in double quotes. If false, a quote is ordinary text. If unset,
    a quote counts unless it would join lines that each look like a row."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only for numbers like `1,234`."""
    time_format: str | None = None
    """A Spark datetime pattern, such as `d/M/yyyy H:mm`. Needed only where dates are ambiguous."""
    max_rejected: float = Field(default=0.01, ge=0, le=1)
    """The share of an input's rows that may be rejected before the run fails."""

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not a known text encoding") from None
        return encoding


class InputSettings(Format):
    """Where the inputs are, and what their columns mean."""

    interactions: str | None = None
    """A file, folder, glob, Delta path or catalog table of interactions."""
    trust: str | None = None
    """The same for trust links."""
    items: str | None = None
    """The same for a table of items: their id, and any other columns."""
    profiles: str | None = None
    """The same for a table of users: their id, and any other columns."""
    goal: tuple[str, ...] = ()
    """The values of the column `event` that lists should bring about. If unset, an obvious
    purchase event is the goal, and failing that every event."""
    window: str | None = None
    """Train on the events of this long before the newest real one: `365 days`, or so many hours,
    weeks, months or years. Earlier events still count as seen."""
    dataset: str | None = None
    """A public data set: `epinions`, `douban`, `lastfm` or `movielens`, or one edition of them."""
    path: str | None = None
    """The download of `dataset`, as it came or unpacked."""
    sources: tuple[str, ...] = ()
    """The columns that make a query. Two or more select the tensor model."""
    target: str | None = None
    """The column to recommend for `sources`; `item` if unset."""
    columns: dict[str, str | int] = Field(default_factory=dict)
    """Your column, by name or by position from 1, for `user`, `item`, `rating`, `timestamp`,
    `event`, `basket`, `truster`, `trustee`, `weight`, a source or the target. `""` leaves an
    optional one out. The keys `items` and `profiles` name the id column of those tables."""
    values: Literal["auto", "rating", "count"] = "auto"
    """What a value means. Of repeated ratings the latest holds; repeated counts add."""
    mutual: bool = False
    """Whether each link in `trust` holds both ways, as a friendship does."""
    append: bool = False
    """Add the files not yet ingested to the last ingest, instead of replacing it."""
    genres: str | None = None
    """A file or table of items and their genres (`a|b` is two), for a source called `genre`."""
    commonest: dict[str, int] = Field(default_factory=dict)
    """Keep only the commonest values of a column: `{ tag = 50 }`."""
    core: int = Field(default=0, ge=0)
    """Keep the p-core: the most rows in which every id occurs at least this many times."""
    core_by: Literal["posts", "triples"] = "posts"
    """What `core` counts: distinct combinations of the sources, or distinct rows."""

    @property
    def is_tensor(self) -> bool:
        return len(self.sources) > 1

    @property
    def names(self) -> tuple[str, ...]:
        """What the output calls each id column."""
        return (*(self.sources or (USER,)), self.target or ITEM)

    @property
    def is_given(self) -> bool:
        return bool(self.interactions or self.dataset or self.trust or self.items or self.profiles)

    @property
    def window_milliseconds(self) -> int | None:
        found = _WINDOW.fullmatch(self.window or "")
        return int(found[1]) * _HOURS[found[2].lower()] * 3_600_000 if found else None

    @field_validator("window", mode="before")
    @classmethod
    def _a_duration(cls, window: object) -> object:
        if window not in (None, "") and not _WINDOW.fullmatch(str(window)):
            raise ValueError(f"give a whole number of {'s, '.join(_HOURS)}s, such as '365 days'")
        return window or None

    @field_validator("sources", mode="before")
    @classmethod
    def _listed(cls, sources: object) -> object:
        return [s.strip() for s in sources.split(",")] if isinstance(sources, str) else sources

    @field_validator("goal", mode="before")
    @classmethod
    def _events(cls, goal: object) -> object:
        listed = str(goal).split(",") if isinstance(goal, str | int) else goal
        if not isinstance(listed, list | tuple):
            return listed
        return sorted({str(event).strip().lower() for event in listed} - {""})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        folded = {name.casefold() for name in self.names}
        roles = (*self.names, RATING, TIMESTAMP, EVENT, BASKET, TRUSTER, TRUSTEE, WEIGHT)
        roles += (ITEMS, PROFILES)
        reserved = (*LIST_COLUMNS, RATING, TIMESTAMP)
        prepared = self.core or self.commonest or self.genres or (self.dataset and GENRE in folded)
        problems = {
            "give `dataset` or `interactions`, not both": self.dataset and self.interactions,
            "`dataset` and `path` go together": bool(self.dataset) != bool(self.path),
            "`sources` and `target` must be different columns": len(folded) < len(self.names)
            or "" in folded,
            f"a source or target cannot be called {', '.join(reserved)}; give it another name "
            "and map that in `columns`": folded & set(reserved),
            "the tensor model takes no `trust`, `profiles` or `goal`": self.is_tensor
            and (self.trust or self.profiles or self.goal),
            f"the keys of `columns` are {', '.join(roles)}": set(self.columns) - set(roles),
            f"`commonest` takes a positive number for any of {', '.join(self.names)}": any(
                name not in self.names or n < 1 for name, n in self.commonest.items()
            ),
            "`genres` needs a source called `genre`, and another": self.genres
            and not (self.is_tensor and GENRE in self.sources),
            "`append` cannot go with `core`, `commonest` or genres, which need all rows at once": (
                self.append and prepared
            ),
        }
        for message, found in problems.items():
            if found:
                raise ValueError(message)
        return self
