"""Tell ratings from counts, by figures that add up over batches."""

from collections.abc import Iterable, Mapping
from typing import Literal

Figures = Mapping[str, float]
Meaning = Literal["rating", "count"]

# Spark SQL, which runs for every row: count_if would test each twice.
FIGURES = {
    "least": "min(value)",
    "most": "max(value)",
    "sum": "sum(value)",
    "positive": "count(if(value > 0, 1, NULL))",
    "ones": "count(if(value = 1, 1, NULL))",
    "over_10": "count(if(value > 10, 1, NULL))",
}
NAMED_AS_COUNT = "named_as_count"


def combine(batches: Iterable[Figures]) -> Figures:
    filled = [figures for figures in batches if figures]
    merge = {"least": min, "most": max}
    keys = filled[0] if filled else ()
    return {k: merge.get(k, sum)(f[k] for f in filled) for k in keys}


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
    # To take stars for counts would promote dislikes, so a doubt goes to ratings.
    if least < 0 or most <= 5:
        return "rating", span
    mean, ones, high = (figures[name] / positive for name in ("sum", "ones", "over_10"))
    # A stray 999 among stars makes no tail.
    if (high > 0.01 and (most > 100 or mean < most / 4)) or (ones > 0.4 and mean < most / 3):
        return "count", f"{span} with a long tail"
    return "rating", span
