"""One HTML page that needs nothing else: the tables, the plots and some lists."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any, NamedTuple

from hashrec_spark.evaluation import plots
from hashrec_spark.evaluation.methods import HAMMING, MODEL
from hashrec_spark.evaluation.page import mark, render
from hashrec_spark.evaluation.results import METRICS, Method, tables

MARK = mark("evaluate")


class ShownList(NamedTuple):
    query: str
    entries: list[tuple[str, bool]]
    """Each target, and whether it is one of the held-out likes."""
    relevant: int


def page(
    name: str,
    facts: Mapping[str, str],
    methods: list[Method],
    k: int,
    tensor: bool,
    lists: list[ShownList],
) -> str:
    """What follows ``MARK``. The first of ``methods`` is the configured model."""
    return render(
        files(__package__).joinpath("report.html").read_text("utf-8"),
        f"Evaluation of {name}",
        facts,
        tables(methods, k, tensor),
        _plots(methods, k, "row_recall" if tensor else "ndcg"),
        lists=lists,
        settings=methods[0].outcomes[0].result.settings,
    )


def _plots(methods: list[Method], k: int, metric: str) -> Iterator[tuple[Any, ...]]:
    model, title = methods[0], METRICS[metric]
    group = "warm" if model.tested("warm") else "cold"
    curves = {m.label: m.curve(group, metric) for m in methods}
    main = [m for m in methods if m.bits in (None, model.bits)]
    order, at_k = [m.name for m in main], f"{title}@{k}"

    by_k = {m.name: (range(1, k + 1), curves[m.label]) for m in main}
    yield "Quality against k", f"Over the {group} group.", plots.lines(by_k, "k", f"{title}@k")

    by_bits = {}
    for name in (MODEL, HAMMING):
        if own := sorted((m.bits or 0, curves[m.label][-1]) for m in methods if m.name == name):
            by_bits[name] = [bits for bits, _ in own], [value for _, value in own]
    levels = {m.name: curves[m.label][-1] for m in main if m.name not in by_bits}
    panel = plots.lines(by_bits, "bits", at_k, levels, by_bits[model.name][0], order)
    yield "Quality against bits", "Set evaluate.bits to try other lengths.", panel

    by_time = {m.name: ([m.seconds.sum()], [curves[m.label][-1]]) for m in main}
    reach = 0, 1.08 * max(m.seconds.sum() for m in main)
    panel = plots.lines(by_time, "seconds to fit and score", at_k, xlim=reach)
    yield "Quality against time", "Higher and further left is better.", panel

    figures = model.outcomes[0].result.figures
    phases: dict[str, list[tuple[int, float]]] = {}
    for number, step in enumerate(figures["steps"], 1):
        phases.setdefault(step["phase"], []).append((number, step["objective"]))
    panels = []
    for phase, steps in phases.items():
        numbers, values = zip(*steps, strict=True)
        ticks = numbers if len(numbers) < 8 else ()
        panels.append(
            plots.lines({"": (numbers, values)}, "iteration", "", None, ticks, title=phase)
        )
    yield "The objective by iteration", "Each phase has an objective of its own.", *panels

    balance = figures["bit_balance"]
    panel = plots.bars(range(len(balance)), balance, xlabel="bit", ylabel="mean", ylim=(-1, 1))
    yield "Bit balance", "The mean of each bit over the targets: at 0 it splits them evenly.", panel

    codes = figures["codes"]
    labels = [f"{name}\n{own:,} of {count:,}" for name, (own, count) in codes.items()]
    shares = [own / count for own, count in codes.values()]
    panel = plots.bars(labels, shares, ylabel="distinct codes / entities", ylim=(0, 1))
    yield "Distinct codes", "Only the re-rank can tell apart entities that share a code.", panel
