"""``hashrec export``."""

from __future__ import annotations

from itertools import chain

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.api.run import Run
from hashrec_spark.errors import ConfigError, StoreError
from hashrec_spark.io.export import Destination
from hashrec_spark.lists import filters, public
from hashrec_spark.progress import log
from hashrec_spark.research.presets import editions_of
from hashrec_spark.warehouse.pruning import VERSIONED
from hashrec_spark.warehouse.records import Ingest, Lists, Model


def destination(run: Run) -> Destination:
    config, ingests = run.config, run.registry.all(Ingest)
    if config.export.path is None:
        raise ConfigError("There is nowhere to export to. Give --export.")
    given = [getattr(config.input, key) for key in ("interactions", "trust", "genres")]
    for edition in editions_of(config.input.dataset) if config.input.dataset else ():
        given += [f"{config.input.path}/*{file}*" for file in edition.files]
    given += [getattr(config.recommend, key) for key in ("queries", "allow", "deny", "exclude")]
    batches = chain.from_iterable(ingest.batches for ingest in ingests)
    read = [entry.partition(" ")[2] for batch in batches for entry in batch.inputs]
    kinds = (*VERSIONED, "versions", "recommendations", "forgotten", "evaluations")
    own = [run.warehouse.table(kind).location for kind in kinds]
    return Destination(run.spark, config.export, filter(None, (*given, *read, *own)))


def export(run: Run) -> None:
    """Export the lists that this run made, else the current ones."""
    target, lists = destination(run), _lists(run)
    if run.config.export.content == "codes":
        target.write(_codes(run, run.registry.get(Model, lists.model)), ["entity", "id"])
    else:
        rows, sources = rows_of(run, lists), list(lists.layout.names[:-1])
        if run.config.export.shape == "arrays":
            target.write(public.as_arrays(rows, lists.layout), sources)
        else:
            target.write(rows, [*sources, "rank"])
    log.info("Exported to %s", run.config.export.path)


def rows_of(run: Run, lists: Lists) -> DataFrame:
    """A set of lists as the user sees it, with names where the ingest has them."""
    rows, ingest = (
        run.warehouse.table("lists").read_version(lists.id),
        run.registry.get(Ingest, lists.ingest),
    )
    labels: list[str] = []
    if ingest.names:
        query, target = filters.axes(ingest.layout, lists.settings["mode"])
        spaces = (ingest.layout.keys[column] for column in (*query, target))
        names = run.warehouse.table("names").read_version(ingest.names)
        rows, labels = public.with_names(
            rows, names, dict(zip(lists.layout.keys, spaces, strict=True))
        )
    return public.named(rows, lists.layout, labels)


def _lists(run: Run) -> Lists:
    """Another run's subset is exported only by a command that asks for the same subset."""
    if run.made:
        return run.made
    wanted, current = run.config.recommend, run.registry.current
    own = [lists for lists in run.registry.all(Lists) if lists.run_id == run.id]
    if not own and not wanted.whole:
        own = [lists for lists in run.registry.all(Lists) if lists.settings == wanted.model_dump()]
    elif not own and current:
        own = [run.registry.get(Lists, current.lists)]
    if not own:
        raise StoreError("There are no such lists to export. Run `hashrec recommend` first.")
    return own[-1]


def _codes(run: Run, model: Model) -> DataFrame:
    names = dict(zip(model.layout.keys, model.layout.names, strict=True))
    entity = F.create_map(*map(F.lit, chain.from_iterable(names.items())))[F.col("space")]
    code = F.col("codes").substr(1, -(-model.settings["bits"] // 8))
    rows = run.warehouse.table("entities").read_version(model.id)
    return rows.select(entity.alias("entity"), "id", code.alias("code"))
