"""Make a model and its lists current."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from hashrec_spark.api import health
from hashrec_spark.api.run import Run
from hashrec_spark.engine.failures import cause_of
from hashrec_spark.engine.threads import thread_pool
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
    if run.registry.has_seen(lists):  # a run may have died before it wrote the readers' tables
        run.later(partial(write_tables, run.registry, few_changes=True))
        return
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

    def decide() -> list[Record]:
        current = run.registry.current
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
    run.later(_finish, run, lists, new)


def _finish(run: Run, lists: Lists, new: bool) -> None:
    """Side by side, since a commit is mostly planning and waiting."""
    with thread_pool(run.spark) as pool:
        started = [pool.submit(_write_tables, run, lists), pool.submit(clear, run.registry)]
        if new:
            _record_health(run)
    for future in started:
        future.result()


def _record_health(run: Run) -> None:
    try:
        health.record(run)
    except Exception as error:  # the lists are published by now, and the command must say so
        log.warning("Could not store this run's health: %s", cause_of(error))


def _write_tables(run: Run, lists: Lists) -> None:
    names = (RECOMMENDATIONS, *(own.mode for own in lists.further))
    places = ", ".join(run.warehouse.table(name).location for name in names)
    try:
        write_tables(run.registry, few_changes=bool(lists.layers))
    except Exception:
        log.error(
            "Model %s is current, but %s may not show it yet. Run again.", lists.model, places
        )
        raise
    log.info("Published model %s; its lists are in %s", lists.model, places)
