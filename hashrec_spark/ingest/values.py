"""Tell ratings from counts, by figures that add up over batches."""

from collections.abc import Iterable, Mapping
from typing import Literal

Figures = Mapping[str, float]
Meaning = Literal["rating", "count"]

# Spark SQL over the valid rows' values, called v.
FIGURES = {
    "least": "min(v)",
    "most": "max(v)",
    "sum": "sum(v)",
    "positive": "count_if(v > 0)",
    "ones": "count_if(v = 1)",
    "over_10": "count_if(v > 10)",
}
NAMED_AS_COUNT = "named_as_count"


def combine(batches: Iterable[Figures]) -> Figures:
    filled = [figures for figures in batches if figures]
    merge = {"least": min, "most": max}
    keys = filled[0] if filled else ()
    return {k: merge.get(k, sum)(f[k] for f in filled) for k in keys}  # type: ignore[operator]


def meaning(figures: Figures) -> tuple[Meaning, str]:
    """What the values are, and why. Ratings fill a short scale; counts crowd its bottom."""
    if not figures:
        return "count", "there is no value column"
    least, most, positive = figures["least"], figures["most"], figures["positive"]
    span = f"they run from {least:g} to {most:g}"
    if figures[NAMED_AS_COUNT]:
        return "count", "the column is named as one"
    if least == most == 1:
        return "count", "every value is 1"
    if least < 0 or most <= 2:
        return "rating", span
    if figures["ones"] > positive / 2:
        return "count", f"{span} and most are 1"
    # A stray 99 among stars makes no tail.
    if figures["over_10"] > positive / 100:
        if most > 100 or figures["sum"] / positive < most / 4:
            return "count", f"{span} with a long tail"
    elif most > 10 and figures["ones"] > positive / 3:
        return "count", f"{span} with a long tail"
    return "rating", span
