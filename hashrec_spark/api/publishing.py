"""Make a model and its lists current."""

from __future__ import annotations

from collections.abc import Callable

from hashrec_spark.api import health
from hashrec_spark.api.run import Run
from hashrec_spark.engine.failures import cause_of
from hashrec_spark.errors import StoreError
from hashrec_spark.progress import log
from hashrec_spark.warehouse.pruning import clear
from hashrec_spark.warehouse.published import RECOMMENDATIONS, write_tables
from hashrec_spark.warehouse.records import Lists, ModelRecord, Publication
from hashrec_spark.warehouse.versions import Record


def keep_made(run: Run) -> None:
    """Publish the lists that this command has made if they are everyone's, or else record them."""
    lists = run.made
    assert lists is not None
    if not lists.whole:
        run.commit(lambda: [lists], run.config.keep)
        run.later(clear, run.registry)
        return
    model = run.registry.get(ModelRecord, lists.model)

    def may_replace(current: Publication | None) -> bool:
        # Other lists of the same model may have other rules, which these would silently undo.
        same_rules = run.continued is None or (current and current.lists == run.continued.id)
        return bool(same_rules) and (current and current.model) in (model.started_from, model.id)

    publish(run, lists, may_replace, new=True)


def publish(
    run: Run, lists: Lists, may_replace: Callable[[Publication | None], bool], new: bool = False
) -> None:
    """One commit moves the pointer, records what it rests on, and prunes."""

    previous: Lists | None = None

    def decide() -> list[Record]:
        nonlocal previous
        current, previous = run.registry.current, run.registry.current_lists
        if not may_replace(current):
            if new:
                for kind, versions in lists.versions.items():
                    inherited = run.continued.versions[kind] if run.continued else ()
                    run.warehouse.table(kind).drop_versions({*versions} - {*inherited})
            raise StoreError(
                f"Nothing was published: another run published model {current and current.model} "
                f"after this run's work on model {lists.model} had begun. Run again."
            )
        tables = {*(current.tables if current else ()), *(own.mode for own in lists.further)}
        pointer = Publication(
            run_id=run.id, model=lists.model, lists=lists.id, tables=tuple(sorted(tables))
        )
        return [pointer, lists] if new else [pointer]

    run.commit(decide, run.config.keep)
    run.later(_write_tables, run, lists)
    if new:
        run.later(_record_health, run, lists, previous)
    run.later(clear, run.registry)


def _record_health(run: Run, lists: Lists, previous: Lists | None) -> None:
    try:
        health.record(run, lists, previous)
    except Exception as error:  # the lists are published by now, and the command must say so
        log.warning("Could not store this run's health: %s", cause_of(error))


def _write_tables(run: Run, lists: Lists) -> None:
    names = (RECOMMENDATIONS, *(own.mode for own in lists.further))
    places = ", ".join(run.warehouse.table(name).location for name in names)
    try:
        write_tables(run.registry)
    except Exception:
        log.error(
            "Model %s is current, but %s may not show it yet. Run again.", lists.model, places
        )
        raise
    log.info("Published model %s; its lists are in %s", lists.model, places)
