"""Make a model and its lists current."""

from __future__ import annotations

from collections.abc import Collection

from hashrec_spark.api.run import Run
from hashrec_spark.lists import public
from hashrec_spark.progress import log
from hashrec_spark.warehouse.pruning import prune
from hashrec_spark.warehouse.records import Lists, Publication


def publish(run: Run, lists: Lists, replaces: Collection[str | None]) -> None:
    pointer = run.registry.publish(lists, run.id, replaces)
    run.later(_show, run, pointer, lists)
    run.later(prune, run.registry, run.config.keep)


def _show(run: Run, pointer: Publication, lists: Lists) -> None:
    """The write has the pointer's sequence, so a slow run cannot undo a newer one's lists."""
    rows = public.named(run.warehouse.table("lists").read_version(lists.id), lists.layout)
    table = run.warehouse.table("recommendations")
    table.replace(public.for_delta(rows), pointer.sequence)
    log.info("Published model %s; its lists are in %s", lists.model, table.location)
