"""What the stages of a run have set and measured, for ``tracking``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from hashrec_spark.api.run import Run
from hashrec_spark.tracking import Metrics
from hashrec_spark.warehouse.records import Lists, ModelRecord, Verdict
from hashrec_spark.warehouse.snapshots import Ingest

_SECTIONS = {"ingest": "input", "recommend": "recommend", "gate": "gate", "export": "export"}


def of_stages(run: Run, seconds: Mapping[str, float]) -> tuple[dict[str, Any], Metrics]:
    """The params and the metrics of the stages that took these times."""
    config = run.config
    params = config.model_dump(include={_SECTIONS[s] for s in seconds if s in _SECTIONS})
    metrics: dict[str, Any] = {f"seconds.{stage}": took for stage, took in seconds.items()}
    if "ingest" in seconds and (ingest := run.registry.latest(Ingest, run.id)):
        metrics |= {f"count.{name}": count for name, count in ingest.counts.items()}
    if {"train", "update"} & {*seconds} and (model := run.registry.latest(ModelRecord, run.id)):
        params |= {"model": {"id": model.id, "family": model.family, **model.settings}}
        params |= config.model_dump(include={"train", "engine"})
        for step in model.figures.get("steps", ()):
            metrics.setdefault(f"objective.{step['phase']}", []).append(step["objective"])
    verdict = run.registry.latest(Verdict, run.id)
    if verdict and ("gate" in seconds or verdict.run_id == run.id):
        metrics |= {"gate.score": verdict.score, "gate.popularity": verdict.popularity}
    if "recommend" in seconds and (lists := run.registry.latest(Lists, run.id)):
        metrics |= {f"rows.{origin}": count for origin, count in lists.origins.items()}
    return params, metrics | {
        f"health.{n}": v for n, v in run.health.items() if isinstance(v, int | float)
    }
