"""Plots as SVG, drawn without a display and without touching matplotlib's global state."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

Series = Mapping[str, tuple[Any, Any]]
"""The x and y of each line, by its label."""
_STYLE: Any = {
    "text.parse_math": False,  # a label may be a user's column name
    "svg.fonttype": "none",
    "svg.hashsalt": "hashrec",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
}
_MARKERS = "os^Dv"


def svg(*panels: Callable[[Axes], None], width: float = 5.4) -> str:
    """Panels side by side, over one legend."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure((width, 3.1), layout="constrained")
        entries: dict[str, Any] = {}
        for draw, axes in zip(
            panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True
        ):
            draw(axes)
            handles, labels = axes.get_legend_handles_labels()
            entries |= dict(zip(labels, handles, strict=True))
        if len(entries) > 1:
            across = 2 if width < 7 else 3
            figure.set_figheight(3.1 + 0.2 * -(-len(entries) // across))
            place: Any = "outside lower center"
            figure.legend(entries.values(), entries, loc=place, ncols=across, frameon=False)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def lines(
    series: Series,
    x: str,
    y: str,
    levels: Mapping[str, float] | None = None,
    ticks: Sequence[float] = (),
    order: Sequence[str] = (),
    **settings: Any,
) -> Callable[[Axes], None]:
    """``levels`` are drawn right across. A label's place in ``order`` fixes its colour."""
    labels = list(dict.fromkeys([*order, *series, *(levels or {})]))

    def draw(axes: Axes) -> None:
        for label, (xs, ys) in series.items():
            number = labels.index(label)
            marker = _MARKERS[number % len(_MARKERS)] if len(xs) <= 30 else ""
            size = 4 if len(xs) > 1 else 7
            axes.plot(xs, ys, f"{marker}-", color=f"C{number}", markersize=size, label=label)
        for label, level in (levels or {}).items():
            axes.axhline(level, color=f"C{labels.index(label)}", linestyle="--", label=label)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        axes.set(xlabel=x, ylabel=y, **settings)
        if ticks:
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.minorticks_off()

    return draw


def bars(
    labels: Sequence[Any], heights: Sequence[float], **settings: Any
) -> Callable[[Axes], None]:
    def draw(axes: Axes) -> None:
        axes.bar(labels, heights)
        axes.set(**settings)

    return draw


def over_time(series: Series, y: str, top: float | None = None) -> Callable[[Axes], None]:
    """Lines from zero up, whose x are dates."""

    def draw(axes: Axes) -> None:
        lines(series, "", y)(axes)
        locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        axes.set_ylim(0, top)
        times = np.concatenate([xs for xs, _ in series.values()])
        margin = max((times.max() - times.min()) / 30, np.timedelta64(10, "m"))
        axes.set_xlim(times.min() - margin, times.max() + margin)

    return draw


def sideways(labels: Sequence[str], lengths: Sequence[float], x: str) -> Callable[[Axes], None]:
    def draw(axes: Axes) -> None:
        axes.barh(labels, lengths)
        axes.set(xlabel=x)

    return draw
