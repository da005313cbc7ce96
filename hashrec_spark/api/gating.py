"""``hashrec gate``: refuse a model whose data and settings no longer give good lists."""

from __future__ import annotations

from hashrec_spark.api.run import Run
from hashrec_spark.config import validated
from hashrec_spark.errors import TrainingError
from hashrec_spark.evaluation.holdout import check
from hashrec_spark.families.choice import family_of
from hashrec_spark.progress import log
from hashrec_spark.warehouse.records import Ingest, Model, Verdict, new_id


def gate(run: Run) -> None:
    """A model that has learned from every row cannot be tested, so one like it is, on a holdout."""
    model, current = run.model_to_score(), run.registry.current_model
    if current and current.id == model.id:
        return
    verdict = _scored(run, model)
    score, refusal = verdict.score, None
    if score < verdict.popularity:
        refusal = f"below popularity's {verdict.popularity:.4f}"
    elif current and score < (1 - run.config.gate.max_drop) * (
        before := _scored(run, current).score
    ):
        refusal = f"more than gate.max_drop below the current model's {before:.4f}"
    if refusal != verdict.refusal or verdict not in run.registry.records:
        run.settle()
        run.registry.add(verdict.model_copy(update={"id": new_id(), "refusal": refusal}))
    if refusal:
        raise TrainingError(
            f"Model {model.id} is not published: its NDCG@10 of {score:.4f} is {refusal}."
        )
    log.info("Model %s passes: NDCG@10 %.4f, popularity %.4f", model.id, score, verdict.popularity)


def _scored(run: Run, model: Model) -> Verdict:
    if earlier := [verdict for verdict in run.registry.all(Verdict) if verdict.model == model.id]:
        return earlier[-1]
    config, ingest = run.config, run.registry.get(Ingest, model.ingest)
    settings = validated(family_of(model.layout).settings, model.settings)
    with run.new_engine() as engine:
        rows, share = run.rows(ingest), config.gate.holdout
        found = check(
            engine, ingest.layout, *rows, settings, share, settings.seed, config.recommend
        )
    return Verdict(
        run_id=run.id, model=model.id, score=found.model, popularity=found.popularity, refusal=None
    )
