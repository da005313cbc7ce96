"""``hashrec export``, alone or as the end of a command that makes lists."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable
from itertools import chain
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.api import rules, scoring
from hashrec_spark.api.run import Run
from hashrec_spark.errors import ConfigError, StoreError
from hashrec_spark.io.export import Destination
from hashrec_spark.lists import filters, public
from hashrec_spark.model import folder
from hashrec_spark.progress import log
from hashrec_spark.research.editions import editions_of
from hashrec_spark.warehouse.layers import entity_rows
from hashrec_spark.warehouse.lists import read_lists
from hashrec_spark.warehouse.pruning import VERSIONED
from hashrec_spark.warehouse.published import TABLES
from hashrec_spark.warehouse.records import Lists, ModelRecord
from hashrec_spark.warehouse.snapshots import Ingest

_INPUTS = ("interactions", "trust", "items", "profiles", "genres")
_SIDES = (filters.QUERIES, *rules.FILTERS)


def destination(run: Run) -> Destination:
    config, registry = run.config, run.registry
    if config.export.path is None:
        raise ConfigError("There is nowhere to export to. Give --export.")
    if config.export.content == "model" and config.recommend.mode != "items":
        raise ConfigError(
            "export.content = model takes the rules of mode items, and no other mode."
        )
    given = [getattr(config.input, key) for key in _INPUTS]
    for edition in editions_of(config.input.dataset) if config.input.dataset else ():
        given += [f"{config.input.path}/*{file}*" for file in edition.files]
    for settings in (dict(config.recommend), *(lists.settings for lists in registry.all(Lists))):
        given += [settings[key] for key in _SIDES]
    batches = chain.from_iterable(ingest.batches for ingest in registry.all(Ingest))
    read = [entry.partition(" ")[2] for batch in batches for entry in batch.inputs]
    kinds = (*VERSIONED, *TABLES, "versions", "forgotten", "evaluations", "health", "blocks")
    own = [run.warehouse.table(kind).location for kind in kinds]
    return Destination(run.spark, config.export, filter(None, (*given, *read, *own)))


def export(run: Run, publish: Callable[[Run], object] | None = None) -> None:
    """Stage the export, ``publish``, and only then put it in its place.

    If users are forgotten or other lists are published meanwhile, it is written again.
    """
    target, registry, scratch = destination(run), run.registry, tempfile.TemporaryDirectory()
    served = Path(scratch.name, "model")

    def state() -> tuple[str, set[str]]:
        return chosen_lists(run).id, run.transaction.forgettings

    def stage() -> tuple[str, set[str]]:
        staged = state()
        run.settle()
        run.transaction.erase_if_overtaken()
        _stage(run, target, chosen_lists(run), served)
        return staged

    try:
        staged = stage()
        publish(run) if publish else registry.refresh()
        while True:
            if state() != staged:
                staged = stage()
            _place(run, target)
            run.settle()
            registry.refresh()
            if state() == staged:
                break
        if served.exists():
            run.tracker.log_model(served)
    finally:
        scratch.cleanup()
        target.discard()
    lists = chosen_lists(run)
    what = run.config.export.content
    log.info(
        "Exported %s to %s", _described(lists) if what == "lists" else f"the {what}", target.path
    )


def chosen_lists(run: Run) -> Lists:
    """Those of this command or run id, else the current ones. Another run's subset is taken only
    by a command that asks for the same subset."""
    wanted, registry = run.config.recommend, run.registry
    current, made = registry.current_lists, run.made
    if made:
        return current if made.whole and current and registry.has_seen(made) else made
    asked = {"mode", "queries", *wanted.model_fields_set}
    settings = rules.as_stored(wanted)

    def fits(lists: Lists) -> bool:
        return all(lists.settings.get(key, settings[key]) == settings[key] for key in asked)

    own = [lists for lists in registry.all(Lists) if lists.run_id == run.id]
    published = [current] if current else []
    if wanted.whole:
        found = own or published
    else:
        others = own or [lists for lists in registry.all(Lists) if not lists.whole]
        further = [each for lists in own or published for each in lists.further]
        found = sorted(filter(fits, (*others, *further)), key=lambda lists: lists.id)
    if not found:
        raise StoreError("There are no such lists. Run `hashrec recommend` first.")
    return found[-1]


def _described(lists: Lists) -> str:
    if queries := lists.settings["queries"]:
        return f"the lists for {queries}"
    return "everyone's lists" if lists.whole else f"the lists of mode {lists.mode}"


def _place(run: Run, target: Destination) -> None:
    try:
        target.place()
    except Exception:
        if run.made:
            log.error("The lists are stored, but not exported. `hashrec export` does that alone.")
        raise


def _stage(run: Run, target: Destination, lists: Lists, served: Path) -> None:
    settings, model = run.config.export, run.registry.get(ModelRecord, lists.model)
    if settings.content == "model":
        folder.require_servable(model.layout)
        shutil.rmtree(served, ignore_errors=True)
        served.mkdir()
        folder.save(*scoring.behind(run, lists), served)
        target.stage_folder(served)
        return
    if settings.content == "codes":
        target.stage(codes(run, model), ["entity", "id"])
        return
    rows, sources = read_lists(run.registry, lists, labelled=True), list(lists.layout.names[:-1])
    if settings.shape == "arrays":
        target.stage(public.as_arrays(rows, lists.layout), sources)
    else:
        target.stage(rows, [*sources, "rank"])


def codes(run: Run, model: ModelRecord) -> DataFrame:
    names = dict(zip(model.layout.keys, model.layout.names, strict=True))
    entity = F.create_map(*map(F.lit, chain.from_iterable(names.items())))[F.col("space")]
    code = F.col("codes").substr(1, -(-model.settings["bits"] // 8))
    rows = entity_rows(run.warehouse, model).where(F.col("space").isin(*names))
    return rows.select(entity.alias("entity"), "id", code.alias("code"))
