"""Draw docs/plots/speed.png."""

from pathlib import Path

from matplotlib.figure import Figure

TITLES = {"epinions": "Epinions", "douban": "Douban-size, generated"}


def draw(figures):
    if not {*TITLES, "scan"} <= set(figures):
        return
    figure = Figure(figsize=(12, 3), layout="constrained")
    *bars, scan = figure.subplots(1, 3)
    for axes, (part, title) in zip(bars, TITLES.items(), strict=True):
        own = figures[part]
        peers = {"MLlib ALS": "mllib", "implicit": "implicit", "DTMF estimator": "estimator"}
        times = {name: own[key]["fit"] + own[key]["top"] for name, key in peers.items()}
        times["hashrec run"] = own["run"]["whole"]
        times["as on a cluster"] = own["run through Spark's Delta"]["whole"]
        drawn = axes.barh(list(times), times.values(), color=["grey"] * 2 + ["C0"] * 3)
        axes.bar_label(drawn, fmt="%.0f", padding=2)
        axes.set(title=title, xlabel="seconds to fit and list the top 10", xmargin=0.15)
    for shift, k in ((-0.1, 10), (0.1, 200)):
        rows = [row for row in figures["scan"]["rows"] if row["k"] == k]
        places = [(64, 128, 256).index(row["bits"]) + shift for row in rows]
        scan.scatter(places, [row["ratio"] for row in rows], label=f"k = {k}")
    scan.set(title="Top-k kernel", ylabel="times faster than FAISS", ylim=(0, None))
    scan.set_xticks(range(3), ["64 bits", "128 bits", "256 bits"])
    scan.legend()
    figure.savefig(Path(__file__).parents[2] / "docs" / "plots" / "speed.png", dpi=80)
