"""``hashrec models``: list, show, roll back and prune."""

from __future__ import annotations

from typing import Any

from hashrec_spark.api import publishing
from hashrec_spark.api.run import Run
from hashrec_spark.errors import StoreError
from hashrec_spark.warehouse.records import Lists, ModelRecord, Publication, Verdict
from hashrec_spark.warehouse.upkeep import tend


def listed(run: Run) -> list[dict[str, Any]]:
    registry = run.registry
    states = {pointer.model: "earlier" for pointer in registry.all(Publication)}
    states |= {verdict.model: "refused" for verdict in registry.all(Verdict) if verdict.refusal}
    if registry.current:
        states[registry.current.model] = "current"
    return [
        {
            "model": model.id,
            "state": states.get(model.id, "unpublished"),
            "family": model.family,
            "objective": model.settings["objective"],
            "bits": model.settings["bits"],
            "ingest": model.ingest,
        }
        for model in _models(run)
    ]


def described(run: Run, model_id: str | None) -> dict[str, Any]:
    registry, newest = run.registry, _models(run)[-1]
    model = registry.get(ModelRecord, model_id) if model_id else registry.current_model or newest
    shown = model.model_dump(mode="json", exclude={"arrays", "fingerprint", "sequence"})
    verdicts = [verdict for verdict in registry.all(Verdict) if verdict.model == model.id]
    return shown | {"gate": [verdict.model_dump(mode="json") for verdict in verdicts]}


def roll_back(run: Run, model_id: str | None) -> str:
    """Without an id, go to the newest published model that is older than the current one."""
    registry = run.registry
    current = registry.current.model if _models(run) and registry.current else ""
    pointers = sorted(registry.all(Publication), key=lambda p: (p.model, p.sequence))
    found = [p for p in pointers if (p.model == model_id if model_id else p.model < current)]
    if not found:
        raise StoreError(
            f"There is no earlier publication{f' of model {model_id}' if model_id else ''} to roll "
            "back to. `hashrec models` lists what is kept."
        )
    lists = registry.get(Lists, found[-1].lists)
    publishing.publish(run, lists, lambda now: now is not None and now.model == current)
    return found[-1].model


def prune(run: Run) -> int:
    """Return how many versions went."""
    _models(run)
    removed = run.commit(keep=run.config.keep)
    tend(run.transaction, at_once=True)
    return removed


def _models(run: Run) -> list[ModelRecord]:
    if models := run.registry.all(ModelRecord):
        return models
    raise StoreError(f"There are no models in {run.registry.table.location}.")
