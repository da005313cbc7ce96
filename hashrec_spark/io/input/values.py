"""Tell ratings from counts, by figures that add up over batches and that no one value can sway."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal

Figures = Mapping[str, float]
Meaning = Literal["rating", "count"]

MAX_VALUE = 1e15
# Spark SQL, which runs for every row: count_if would test each twice.
FIGURES = {
    "least": "min(value)",
    "most": "max(if(value <= 100, value, 0))",
    "sum": "sum(if(value > 0 AND value <= 100, value, 0))",
    "positive": "count(if(value > 0, 1, NULL))",
    "negative": "count(if(value < 0, 1, NULL))",
    "ones": "count(if(value = 1, 1, NULL))",
    "over_5": "count(if(value > 5, 1, NULL))",
    "over_10": "count(if(value > 10, 1, NULL))",
    "over_100": "count(if(value > 100, 1, NULL))",
    "with_cents": "count(if(abs(value * 10 - rint(value * 10)) > 0.01, 1, NULL))",
}
NAMED_AS_COUNT = "named_as_count"


def combine(batches: Iterable[Figures]) -> dict[str, float]:
    found = defaultdict(list)
    for figures in batches:
        for name, figure in figures.items():
            found[name].append(figure)
    return {name: {"least": min, "most": max}.get(name, sum)(own) for name, own in found.items()}


def taken_away(figures: Figures) -> dict[str, float]:
    """What ``combine`` must be given for rows that have gone. The extremes stay as they were."""
    fixed = ("least", "most", NAMED_AS_COUNT)
    return {name: -figure for name, figure in figures.items() if name not in fixed}


def meaning(figures: Figures) -> tuple[Meaning, str]:
    """What the values are, and why. Ratings fill a short scale; counts crowd its bottom.

    Negative values have no say: among counts they are returns, and on a scale dislikes.
    """
    if not figures:
        return "count", "there is no value column"
    if figures[NAMED_AS_COUNT]:
        return "count", "the column is named as a count or an amount"
    figures = defaultdict(float, figures)
    positive, least = figures["positive"], figures["least"]
    strays = positive // 1000 + (positive >= 20)
    if positive and figures["ones"] >= positive - strays and least == 1:
        return "count", "the values are 1"
    # To take stars for counts would promote dislikes, so a doubt goes to ratings.
    if figures["over_5"] <= strays:
        return "rating", f"they run from {least:g} to {min(figures['most'], 5):g}"
    wide = figures["over_10"] > strays
    top = figures["most"] if wide else min(figures["most"], 10)
    mean, ones, high, cents = (
        figures[name] / positive for name in ("sum", "ones", "over_10", "with_cents")
    )
    if wide and cents > 0.2:
        return "count", "they look like prices"
    has_tail = wide and high > 0.01 and (figures["over_100"] > strays or mean < top / 4)
    if has_tail or (ones > 0.4 and mean < top / 3):
        return "count", "they have a long tail"
    return "rating", f"they run from {least:g} to {top:g}"
