from pathlib import PurePosixPath
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from hashrec_spark.locations import is_catalog_name
from hashrec_spark.settings import Settings

Mode = Literal["items", "users", "similar_items", "similar_users", "bought_together", "trending"]
_LONGEST = 10_000
RULES = ("where", "match", "max_per", "boost", "promote", "group")
_RULES_OF = {"items": RULES, "users": ("where", "match", "group"), "similar_users": ()}
_OF_ITEMS_ALONE = tuple(rule for rule in RULES if rule != "match")
Format = Literal["csv", "jsonl", "parquet", "delta"]
_BY_SUFFIX: dict[str, Format] = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".json": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".delta": "delta",
}


class Promotion(Settings):
    """Places in each list that are kept for some items."""

    where: str = Field(min_length=1)
    """A Spark SQL condition on the item table."""
    slots: int = Field(1, ge=1)
    """How many places go to each user's best of those items."""


class RecommendSettings(Settings):
    """Which lists to make."""

    k: int = Field(10, ge=1, lt=2**28)
    """The length of a list: at most 10,000, but any in mode `users`."""
    rerank: bool = True
    """Re-rank the nearest codes with the factors. If false, lists are in pure Hamming order."""
    candidates: int = Field(200, ge=1, le=100_000)
    """About how many candidates are re-ranked. It counts as four times `k` if that is more."""
    mode: Mode = "items"
    """Which kind of list to make. `items` is published, with the kinds that `publish` names."""
    queries: str | None = None
    """A file or table of the users, or source combinations, to score. These are not published."""
    exclude_seen: bool = True
    """Leave out what the latest ingest holds for that user or query."""
    allow: str | None = None
    """A file or table of the only items that may be listed."""
    deny: str | None = None
    """A file or table of items that are never listed."""
    exclude: str | None = None
    """A file or table of pairs of user (or sources) and item that are never listed."""
    where: str | None = Field(None, min_length=1)
    """A Spark SQL condition on the item table. Only items that meet it are listed."""
    match: dict[str, str] = Field(default_factory=dict)
    """Profile columns, each with the item column that must share a value with it."""
    max_per: dict[str, PositiveInt] = Field(default_factory=dict)
    """Item columns, each with the most items of one value that a list may hold."""
    boost: str | None = Field(None, min_length=1)
    """A Spark SQL expression on the item table that multiplies an item's odds."""
    promote: Promotion | None = None
    """`{ where = "is_new", slots = 2 }` keeps places for items that meet a condition."""
    group: str | None = Field(None, min_length=1)
    """The item column that names the product of which an item is a variant."""
    explain: bool = False
    """Add the columns `reason` and `because`."""
    columns: tuple[str, ...] = ()
    """Item columns to copy into the lists."""
    publish: tuple[Literal["similar_items", "bought_together", "trending", "users"], ...] = ()
    """Further lists to publish with the users' lists, each in a table of its name."""
    trending_by: tuple[str, ...] = ()
    """Item or profile columns. `trending` has a list for each of their values."""

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.k > _LONGEST and self.mode != "users":
            raise ValueError(f"k is at most {_LONGEST:,}, except in mode users")
        if self.mode == "trending" and self.queries:
            raise ValueError("mode trending takes no queries; trending_by names its segments")
        return self

    @property
    def shortlist(self) -> int:
        """How many candidates to retrieve."""
        chooses = self.rerank or self.boost or self.max_per or self.group
        return max(self.candidates, 4 * self.k) if chooses else self.k

    @property
    def rules(self) -> list[str]:
        """The names of the rules that are set."""
        return [name for name in RULES if getattr(self, name)]

    @property
    def applicable(self) -> Self:
        """Without the rules that have no meaning in this mode."""
        return self._without(set(RULES) - set(_RULES_OF.get(self.mode, _OF_ITEMS_ALONE)))

    @property
    def filtered(self) -> bool:
        """Whether any rule or filter is set."""
        return self.model_dump() != self.unfiltered.model_dump()

    @property
    def unfiltered(self) -> Self:
        return self._without({*RULES, "allow", "deny", "exclude"})

    def further(self, mode: Mode) -> Self:
        """The settings of a list that ``publish`` names, from these of the users' lists."""
        dropped = {"queries", "publish", *(("allow", "deny") if mode == "users" else ("exclude",))}
        return self._without(dropped).model_copy(update={"mode": mode}).applicable

    def _without(self, names: set[str]) -> Self:
        defaults = type(self)()
        return self.model_copy(update={name: getattr(defaults, name) for name in names})

    @property
    def whole(self) -> bool:
        """Whether these are the lists that a publication stands for."""
        return self.queries is None and self.mode == "items"


class ExportSettings(Settings):
    """Where a copy of the lists or codes goes."""

    path: str | None = Field(None, min_length=1)
    """A file, folder, URI or catalog table."""
    format: Format | None = None
    """Unset, it follows the ending of `path`; a `catalog.schema.table` is Delta."""
    content: Literal["lists", "codes", "model"] = "lists"
    """`codes` exports each entity's packed code instead, and `model` a folder to serve from."""
    shape: Literal["rows", "arrays"] = "rows"
    """One row a recommendation, or one a user with an array, as MLlib has it."""
    single_file: bool = True
    """If false, `path` is a folder of files, which the executors write side by side."""

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.path and self.content != "model" and self.kind == "csv" and self.shape == "arrays":
            raise ValueError("CSV cannot hold arrays; use Parquet, JSON Lines or Delta")
        return self

    @property
    def kind(self) -> Format:
        path = self.path or ""
        if found := self.format or _BY_SUFFIX.get(PurePosixPath(path).suffix.lower()):
            return found
        if is_catalog_name(path) and path.count(".") > 1 and not path.endswith((".gz", ".zip")):
            return "delta"
        raise ValueError(
            f"cannot tell the format of {path}; end it in {', '.join(_BY_SUFFIX)}, or set "
            "export.format"
        )
