"""Draw the README's chart, from figures.json and from the tables of docs/quality.md."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[2] / "docs"
TITLES = {"epinions": "Epinions, 0.7 million ratings", "douban": "Generated, 17 million ratings"}
OURS, THEIRS = "#1f6fb2", "#9a9a9a"


def table(column):
    """The rows of the table on the quality page that has this column, as dicts."""
    for block in (DOCS / "quality.md").read_text("utf-8").split("\n\n"):
        header, *rows = ([cell.strip() for cell in line.split("|")] for line in block.splitlines())
        if column in header:
            return [dict(zip(header, row, strict=True)) for row in rows[1:]]
    raise LookupError(f"docs/quality.md has no column {column}.")


def quality(axes):
    rows = table("MLlib ALS")
    for shift, name, colour in ((-0.2, "hashrec", OURS), (0.2, "MLlib ALS", THEIRS)):
        places, values = [n + shift for n in range(len(rows))], [float(row[name]) for row in rows]
        bars = axes.barh(places, values, 0.4, color=colour, label=name)
        axes.bar_label(bars, fmt="%.3f", padding=2)
    axes.set_yticks(range(len(rows)), [f"{row['Data']}\n{row['Held out'].lower()}" for row in rows])
    axes.set(title="Accuracy", xlabel="NDCG@10 (higher is better)")


def speed(axes, figures):
    """Ours stores its tables through Delta's Spark connector, as on a cluster."""
    ours = [figures[part]["run through Spark's Delta"]["whole"] for part in TITLES]
    theirs = [figures[part]["mllib"]["fit"] + figures[part]["mllib"]["top"] for part in TITLES]
    for shift, values, colour in ((-0.2, ours, OURS), (0.2, theirs, THEIRS)):
        bars = axes.barh([n + shift for n in range(len(values))], values, 0.4, color=colour)
        axes.bar_label(bars, fmt="%.0f", padding=2)
    axes.set_yticks(range(len(TITLES)), [title.replace(", ", "\n") for title in TITLES.values()])
    axes.set(title="Time on two cores", xlabel="seconds to train and list (lower is better)")


def draw(figures):
    if not set(TITLES) <= set(figures):
        return
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    quality(left)
    speed(right, figures)
    for axes in (left, right):
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(DOCS / "plots" / "against-als.png", dpi=90)
