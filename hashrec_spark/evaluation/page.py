"""An HTML page of facts, tables and plots that needs no other file. All text is escaped."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jinja2

from hashrec_spark.evaluation import plots


def mark(command: str) -> str:
    """How a page begins, by which the command knows its own."""
    generator = f'<meta name="generator" content="hashrec {command}">'
    return f'<!doctype html>\n<meta charset="utf-8">\n{generator}\n'


def render(
    template: str,
    title: str,
    facts: Mapping[str, str],
    tables: Mapping[str, Sequence[Sequence[str]]],
    figures: Iterable[tuple[Any, ...]],
    **more: Any,
) -> str:
    """The text ``template`` extends page.html. A figure is its heading, a note, and its panels."""
    pictures = [
        (heading, note, base64.b64encode(plots.svg(*panels).encode()).decode())
        for heading, note, *panels in figures
    ]
    loader = jinja2.PackageLoader(__name__.rpartition(".")[0], "")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return templates.from_string(template).render(
        title=title, facts=facts, tables=tables, pictures=pictures, **more
    )
