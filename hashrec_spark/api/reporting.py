"""``hashrec report``: the health table over time, and some users, as one page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

import numpy as np

from hashrec_spark.api.run import Run
from hashrec_spark.api.samples import Sample, published, samples, some_users
from hashrec_spark.core.candidates import Origin
from hashrec_spark.evaluation import plots
from hashrec_spark.evaluation.outputs import Output
from hashrec_spark.evaluation.page import mark, render
from hashrec_spark.warehouse.records import ModelRecord

Health = Mapping[str, Any]
_USERS, _LISTED_RUNS = 6, 10
_COLUMNS = {
    "lists": ("Lists", ",d"),
    "short_lists": ("Short", ",d"),
    "ndcg": ("NDCG@10", ".4f"),
    "popularity_ndcg": ("Popularity's", ".4f"),
    "coverage": ("Coverage", ".1%"),
    "concentration": ("Concentration", ".3f"),
    "changed_lists": ("Lists changed", ".1%"),
    "changed_items": ("Items changed", ".1%"),
}


def report(run: Run, path: str = "health.html") -> str:
    """Write the page, and return a line that says where it is."""
    output, lists = Output("--to", path, mark("report")), published(run)
    model = run.registry.get(ModelRecord, lists.model)
    rows = sorted(run.warehouse.table("health").collect(), key=lambda row: row["lists_id"])
    users = some_users(run, _USERS) if len(lists.layout.keys) == 2 else []
    facts = {
        "Current model": f"{model.id} ({model.family.upper()})",
        "Its lists": f"{lists.id}, made {lists.created:%Y-%m-%d %H:%M} UTC",
        "Runs": f"{len(rows):,}" if rows else "None has stored its health yet. The next one will.",
    }
    shares = model.figures.get("blend", {}).get("shares", {})
    output.write(page(run.config.name, facts, rows, shares, samples(run, users) if users else []))
    return f"The report is in {output.path}"


def page(
    name: str,
    facts: Mapping[str, str],
    rows: Sequence[Health],
    shares: Mapping[str, float],
    users: Sequence[Sample],
) -> str:
    """``rows`` of the health table, oldest first; ``shares`` of the current model's signals."""
    latest = [("Run (UTC)", *(title for title, _ in _COLUMNS.values()))]
    for row in reversed(rows[-_LISTED_RUNS:]):
        cells = ("-" if row[k] is None else format(row[k], f) for k, (_, f) in _COLUMNS.items())
        latest.append((f"{_utc(row):%Y-%m-%d %H:%M}", *cells))
    return render(
        files(__package__).joinpath("health.html").read_text("utf-8"),
        f"Health of {name}",
        facts,
        {"The latest runs": latest} if rows else {},
        _figures(rows, shares) if rows else (),
        users=users,
    )


def _utc(row: Health) -> datetime:
    """Spark gives a time in the driver's zone, without naming it."""
    time: datetime = row["time"]
    return time.astimezone(UTC).replace(tzinfo=None)


def _figures(rows: Sequence[Health], shares: Mapping[str, float]) -> Iterator[tuple[Any, ...]]:
    def column(key: str) -> Any:
        return np.array([row[key] for row in rows], float)

    def over_time(y: str, series: Mapping[str, Any], top: float | None = None) -> Any:
        times = np.array([_utc(row) for row in rows], "datetime64[s]")
        lines = {label: (times[ys >= 0], ys[ys >= 0]) for label, ys in series.items()}
        return plots.over_time(lines, y, top)

    names = {"The lists": "ndcg", "Factors alone": "factors_ndcg", "Popularity": "popularity_ndcg"}
    if (column("ndcg") >= 0).any():
        panel = over_time("NDCG@10", {label: column(key) for label, key in names.items()})
        yield "Accuracy", "On rows that each training held out. An update measures none.", panel

    spread = {"Coverage": column("coverage"), "Concentration": column("concentration")}
    note = "The share of items that are listed, and how unevenly (Gini)."
    yield "The catalogue", note, over_time("", spread, 1.03)

    counts = {origin.name: column(f"rows_{origin.name}") for origin in Origin}
    origins = {name: own / sum(counts.values()) for name, own in counts.items() if own.any()}
    note = f"Of all rows: {', '.join(origins)}. A rise in popular means more fallbacks."
    yield "Rows by origin", note, over_time("share of rows", origins, 1.03)

    moved = {"Lists changed": column("changed_lists"), "Items changed": column("changed_items")}
    moved["Short lists"] = column("short_lists") / column("lists")
    note = "Changes are against the run before. A short list has under k items."
    yield "Change and short lists", note, over_time("share", moved, 1.03)

    if shares:
        ordered = dict(sorted(shares.items(), key=lambda pair: pair[1]))
        panel = plots.sideways(list(ordered), list(ordered.values()), "share")
        yield "Signals", "What each adds to the current model's scores.", panel
