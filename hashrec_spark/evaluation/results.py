"""Results over repeated splits: as means, as a table for the eye, and as rows."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import stdtrit

from hashrec_spark.arrays import Array
from hashrec_spark.evaluation.methods import HAMMING, MODEL, RULED, Result
from hashrec_spark.evaluation.metrics import Lift, Totals, lift

GROUPS = ("warm", "cold")
METRICS = {
    "ndcg": "NDCG",
    "recall": "recall",
    "row_recall": "row recall",
    "precision": "precision",
    "map": "MAP",
    "hit_rate": "hit rate",
    "coverage": "coverage",
    "rmse": "RMSE",
}
SCHEMA = (
    "seed int, method string, bits int, `group` string, queries bigint, test_rows bigint, "
    + "".join(f"`{metric}` double, " for metric in METRICS)
    + "fit_seconds double, score_seconds double, model_bytes bigint, settings string, "
    "lift double, lift_low double, lift_high double"
)


class Outcome(NamedTuple):
    """A method's result on one split."""

    seed: int
    result: Result
    catalogue: int
    """How many targets had a like to train on."""

    def totals(self, group: str) -> Totals:
        """Of ``warm``, ``cold`` or ``everyone``."""
        return cast(Totals, getattr(self.result.scores, group))

    def value(self, group: str, metric: str) -> float | None:
        """None where the method or the protocol has no such metric."""
        totals = self.totals(group)
        if metric == "coverage" and "recall" in totals.sums:
            return float(min(len(totals.listed) / self.catalogue, 1))
        return totals[metric] if metric in totals.sums else None

    def rows(self, model: Outcome) -> list[tuple[Any, ...]]:
        """In ``SCHEMA``, for each group that has queries. The lift is ``model``'s over this."""
        r = self.result
        cost = float(r.fit_seconds), r.score_seconds, r.size, json.dumps(r.settings)
        return [
            (
                *(self.seed, r.method, r.bits, group, totals.queries, totals.rows),
                *(self.value(group, metric) for metric in METRICS),
                *cost,
                *((model is not self and lift(model.totals(group), totals)) or (None,) * 3),
            )
            for group in GROUPS
            if (totals := self.totals(group)).queries
        ]


def interval(values: Sequence[float]) -> tuple[float, float | None]:
    """The mean, and half the width of its 95% confidence interval by Student's t."""
    if (n := len(values)) < 2:
        return float(values[0]), None
    return float(np.mean(values)), float(stdtrit(n - 1, 0.975) * np.std(values, ddof=1) / n**0.5)


@dataclass(frozen=True)
class Method:
    """One method at one code length, over the splits."""

    name: str
    bits: int | None
    outcomes: list[Outcome]

    @property
    def label(self) -> str:
        return f"{self.name} ({self.bits} bits)" if self.bits else self.name

    def tested(self, group: str) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.totals(group).queries]

    def curve(self, group: str, metric: str) -> Array:
        curves = [outcome.totals(group).curve(metric) for outcome in self.tested(group)]
        return np.asarray(np.mean(curves, axis=0))

    def values(self, group: str, metric: str) -> list[float]:
        return [v for o in self.tested(group) if (v := o.value(group, metric)) is not None]

    def over(self, other: Method, group: str) -> Lift | None:
        """On the splits that both have. A user counts once, however many those are."""
        shared = {o.seed for o in self.outcomes} & {o.seed for o in other.outcomes}
        ours, theirs = (
            sum((o.totals(group) for o in method.outcomes if o.seed in shared), Totals())
            for method in (self, other)
        )
        return lift(ours, theirs)

    def means(self) -> dict[str, float]:
        """Over the warm group."""
        return {m: interval(values)[0] for m in METRICS if (values := self.values("warm", m))}

    def cell(self, group: str, metric: str) -> str:
        if not (values := self.values(group, metric)):
            return "-"
        mean, half = interval(values)
        return f"{mean:.4f}" if half is None else f"{mean:.4f} ± {half:.4f}"

    @property
    def seconds(self) -> Array:
        """To fit, and to score."""
        each = [(o.result.fit_seconds, o.result.score_seconds) for o in self.outcomes]
        return np.asarray(np.mean(each, axis=0))


def by_method(outcomes: Iterable[Outcome]) -> list[Method]:
    found: dict[tuple[str, int | None], list[Outcome]] = {}
    for outcome in outcomes:
        found.setdefault((outcome.result.method, outcome.result.bits), []).append(outcome)
    return [Method(*key, own) for key, own in found.items()]


def tables(methods: list[Method], k: int, tensor: bool) -> dict[str, list[list[str]]]:
    """For each group that has queries, a heading and its cells. The first row names the columns."""
    found: dict[str, list[list[str]]] = {}
    who = "queries" if tensor else "users"
    for group in GROUPS:
        if not (tested := methods[0].tested(group)):
            continue
        shown = [
            metric
            for metric in METRICS
            if (tensor or metric != "row_recall")
            and any(method.cell(group, metric) != "-" for method in methods)
        ]
        rows = [["method", *(METRICS[m] + (f"@{k}" if m != "rmse" else "") for m in shown)]]
        rows += [[m.label, *(m.cell(group, metric) for metric in shown)] for m in methods]
        if not found:
            rows[0] += ["fit s", "score s", "MB"]
            for row, method in zip(rows[1:], methods, strict=True):
                size = method.outcomes[0].result.size
                row += [*(f"{s:.1f}" for s in method.seconds), f"{size / 1e6:.2f}" if size else "-"]
        count = round(np.mean([outcome.totals(group).queries for outcome in tested]))
        lacking = "an id that has " * tensor + "no like to train on"
        why = "" if group == "warm" else f", with {lacking}"
        found[f"{group.capitalize()} {who}{why}: {count:,}"] = rows
    return found | _lifts(methods, k, who)


def _lifts(methods: list[Method], k: int, who: str) -> dict[str, list[list[str]]]:
    model, found = methods[0], {}
    groups = {"everyone": f"all {who}"}
    if model.tested("warm") and model.tested("cold"):
        groups["warm"] = f"warm {who}"
    others = [method for method in methods if method.name not in (MODEL, HAMMING, RULED)]
    ruled = [method for method in methods if (method.name, method.bits) == (RULED, model.bits)]
    for heading, column, pairs in (
        (f"of {model.name} as a multiple of each", "over", [(m, model, m) for m in others]),
        ("with the rules as a multiple of that without", "method", [(m, m, model) for m in ruled]),
    ):
        rows = [
            [named.label, *(str(a.over(b, group) or "-") for group in groups), _verdict(overall)]
            for named, a, b in pairs
            if (overall := a.over(b, "everyone"))
        ]
        if rows:
            title = f"NDCG@{k} {heading}, with 95% intervals"
            found[title] = [[column, *groups.values(), "verdict"], *rows]
    return found


def _verdict(found: Lift) -> str:
    return "better" if found.low > 1 else "worse" if found.high < 1 else "no clear difference"


def as_text(rows: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)
