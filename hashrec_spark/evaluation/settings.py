"""The config sections ``[evaluate]`` and ``[tune]``."""

from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from hashrec_spark.errors import ConfigError
from hashrec_spark.settings import Settings

Baseline = Literal["popularity", "item_mean", "counts", "als", "bccf", "dcf", "trustmf", "lcr_b"]
PAPERS = ("bccf", "dcf", "trustmf", "lcr_b")
Metric = Literal["ndcg", "recall", "precision", "map", "hit_rate", "row_recall"]
_USUAL_SHARE = 0.2
# The best of nine on validation rows of Online Retail, Last.fm and Amazon Beauty, in turn.
_ALS_TRIALS = ((0.5, 0.1), (2.0, 1.0), (10.0, 1.0))


class ALSSettings(Settings):
    """The MLlib baseline. Unless you set `alpha` or `reg_param`, three pairs of them are tried."""

    rank: int = Field(default=64, ge=1)
    """The length of the factors."""
    max_iter: int = Field(default=10, ge=1)
    """Iterations."""
    reg_param: float = Field(default=0.3, ge=0)
    """The ridge, which MLlib multiplies by a row's number of interactions."""
    alpha: float = Field(default=2, ge=0)
    """A like's confidence is 1 plus this times its value."""
    log_counts: bool = True
    """Give ALS the logarithm of 1 plus a count, rather than the count."""
    blocks: int = Field(default=10, ge=1)
    """User blocks, and item blocks. About one a core is fastest."""

    @property
    def trials(self) -> list[Self]:
        if {"alpha", "reg_param"} & self.model_fields_set:
            return [self]
        return [self.model_copy(update={"alpha": a, "reg_param": r}) for a, r in _ALS_TRIALS]


class EvaluateSettings(Settings):
    """How rows are held out, and what the model is compared with."""

    protocol: Literal["catalogue", "own_items"] = "catalogue"
    """Rank the whole catalogue, or only each user's own test items as the DTMF paper does."""
    split: Literal["auto", "random", "per_user", "time", "last"] = "auto"
    """A share of all interactions, of each user's, the latest share, or each user's last one.
    `auto` is `time` where there are dates, `last` where times are positions, else `random`."""
    test_share: float = Field(default=_USUAL_SHARE, gt=0, lt=1)
    """The share that is held out. The split `last` has none."""
    test_days: float | None = Field(default=None, gt=0, le=36_500)
    """Hold out this many days at the end of the data, instead of a share."""
    cutoff: datetime | date | None = None
    """Hold out what came after this moment, instead of a share. It is UTC unless it says."""
    test: str | None = Field(default=None, min_length=1)
    """A file or table of test rows of your own, instead of a split. All of the input trains."""
    lists: str | None = Field(default=None, min_length=1)
    """A file or table of your own job's lists, to be scored too. Needs `cutoff` or `test`."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Fixes the first split. Each repeat takes the next number."""
    repeats: int = Field(default=1, ge=1, le=100)
    """How many splits. From two on, each mean has a 95% confidence interval."""
    baselines: tuple[Baseline, ...] | None = None
    """Unset, they follow the data and the protocol."""
    bits: tuple[Annotated[int, Field(ge=8, le=256)], ...] = ()
    """Other code lengths to train and score as well."""
    report: str | None = None
    """Where the HTML report goes; `<name>-evaluation.html` if unset, and nowhere if empty."""
    als: ALSSettings = ALSSettings()

    @field_validator("baselines", mode="before")
    @classmethod
    def _listed(cls, names: object) -> object:
        return names.replace(",", " ").lower().split() if isinstance(names, str) else names

    @model_validator(mode="after")
    def _possible(self) -> Self:
        ways = {
            "test_share": self.share_given,
            **{name: getattr(self, name) for name in ("test_days", "cutoff", "test")},
        }
        given = [f"`{name}`" for name, value in ways.items() if value]
        problems = {
            f"{' and '.join(given)} each say what is held out; give one": len(given) > 1,
            "`test` replaces the split, so give no `split`": self.test and self.split != "auto",
            "`test_days` and `cutoff` go with the split `time`": self.kind != "time"
            and (self.test_days or self.cutoff),
            "the split `last` has no `test_share`": self.kind == "last" and self.share_given,
            f"the split `{self.kind}` is not drawn at random, so it has no repeats": (
                self.repeats > 1 and self.kind in ("time", "last", "given")
            ),
            "the split `last` leaves `own_items` one item to order": self.kind == "last"
            and self.protocol == "own_items",
            "`lists` needs the protocol `catalogue`": self.lists and self.protocol != "catalogue",
            "`lists` must be tested on rows that their job never saw: give `cutoff`, the moment "
            "at which it read its rows, or `test`": self.lists and not (self.cutoff or self.test),
        }
        for message, found in problems.items():
            if found:
                raise ValueError(message)
        return self

    @property
    def share_given(self) -> bool:
        return self.test_share != _USUAL_SHARE

    @property
    def moment(self) -> int | None:
        """``cutoff`` in milliseconds since 1970. A date means its start."""
        if self.cutoff is None:
            return None
        given = datetime.fromisoformat(self.cutoff.isoformat())
        return round(given.replace(tzinfo=given.tzinfo or UTC).timestamp() * 1000)

    @property
    def kind(self) -> str:
        """The split, as far as the other settings decide it."""
        if self.split != "auto":
            return self.split
        if self.test:
            return "given"
        if self.test_days or self.cutoff:
            return "time"
        return "random" if self.repeats > 1 or self.protocol == "own_items" else "auto"

    def baselines_for(self, tensor: bool, trust: bool) -> tuple[Baseline, ...]:
        """Those that were asked for, if they suit the data; else the usual ones."""
        suited: tuple[Baseline, ...] = ("popularity", "counts", "bccf", "lcr_b", "item_mean")
        if not tensor:
            suited = ("popularity", "als", "item_mean", "bccf", "dcf", "trustmf")
            suited = suited if trust else suited[:-1]
        if self.baselines is None:
            return suited if self.protocol == "own_items" else suited[:2]
        if unsuited := [name for name in self.baselines if name not in suited]:
            raise ConfigError(
                f"evaluate.baselines: {unsuited[0]} does not suit this input. These do: "
                f"{', '.join(suited)}."
            )
        return tuple(dict.fromkeys(self.baselines))


class TuneSettings(Settings):
    """The search for model settings. Its split and protocol are those of `[evaluate]`."""

    trials: int = Field(default=12, ge=1, le=10_000)
    """The most models that are trained, the configured one included."""
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    """Values to try for keys of `[model]`. Unset, it follows the objective."""
    metric: Metric = "ndcg"
    """What is maximised, at `recommend.k`."""
    output: str | None = Field(default=None, min_length=1)
    """Where the tuned config goes; `<name>-tuned.toml` if unset."""

    @field_validator("grid")
    @classmethod
    def _same_likes(cls, grid: dict[str, list[Any]]) -> dict[str, list[Any]]:
        if "positive_above" in grid:
            raise ValueError("positive_above says what counts as a hit, so it cannot be tuned")
        return grid
