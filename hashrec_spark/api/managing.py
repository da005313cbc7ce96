"""``hashrec models``: list, show, roll back and prune."""

from __future__ import annotations

import json

from hashrec_spark.api import publishing
from hashrec_spark.api.run import Run
from hashrec_spark.errors import StoreError
from hashrec_spark.warehouse.pruning import prune
from hashrec_spark.warehouse.records import Lists, Model, Publication, Verdict


def manage(run: Run, action: str, model_id: str | None) -> str:
    """Do ``action``, and return what to print."""
    if not run.registry.all(Model):
        raise StoreError(f"There are no models in {run.registry.table.location}.")
    if action == "prune":
        return f"Removed {prune(run.registry, run.config.keep)} old versions."
    if action == "rollback":
        return f"Model {_roll_back(run, model_id)} is current."
    return _shown(run, model_id) if action == "show" else _listed(run)


def _listed(run: Run) -> str:
    registry = run.registry
    states = {pointer.model: "earlier" for pointer in registry.all(Publication)}
    states |= {verdict.model: "refused" for verdict in registry.all(Verdict) if verdict.refusal}
    if registry.current:
        states[registry.current.model] = "current"
    rows = [("model", "state", "family", "objective", "bits", "ingest")] + [
        (
            m.id,
            states.get(m.id, "unpublished"),
            m.family,
            m.settings["objective"],
            str(m.settings["bits"]),
            m.ingest,
        )
        for m in registry.all(Model)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _shown(run: Run, model_id: str | None) -> str:
    registry = run.registry
    model = (
        registry.get(Model, model_id)
        if model_id
        else registry.current_model or registry.all(Model)[-1]
    )
    shown = model.model_dump(mode="json", exclude={"arrays", "fingerprint"})
    shown["gate"] = [
        v.model_dump(mode="json") for v in registry.all(Verdict) if v.model == model.id
    ]
    return json.dumps(shown, indent=2, ensure_ascii=False)


def _roll_back(run: Run, model_id: str | None) -> str:
    """Without an id, go to the newest published model that is older than the current one."""
    registry = run.registry
    current = registry.current.model if registry.current else ""
    pointers = sorted(registry.all(Publication), key=lambda p: (p.model, p.sequence))
    found = [p for p in pointers if (p.model == model_id if model_id else p.model < current)]
    if not found:
        raise StoreError(
            f"There is no earlier publication{f' of model {model_id}' if model_id else ''} to roll "
            "back to. `hashrec models` lists what is kept."
        )
    publishing.publish(run, registry.get(Lists, found[-1].lists), {current})
    return found[-1].model
