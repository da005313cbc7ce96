"""``hashrec gate``: refuse a model whose data and settings no longer give good lists."""

from __future__ import annotations

from hashrec_spark.api.run import Run
from hashrec_spark.errors import TrainingError
from hashrec_spark.evaluation import baselines
from hashrec_spark.evaluation.holdout import Holdout, tested
from hashrec_spark.evaluation.splits import at_random
from hashrec_spark.layout import TIME
from hashrec_spark.progress import log
from hashrec_spark.warehouse.batches import read_ingest
from hashrec_spark.warehouse.records import ModelRecord, Verdict
from hashrec_spark.warehouse.snapshots import Ingest
from hashrec_spark.warehouse.versions import new_id


def gate(run: Run) -> Verdict | None:
    """A model that has learned from every row cannot be tested, so one like it is, on a holdout."""
    model, current = run.model_to_score(), run.registry.current_model
    if current and current.id == model.id:
        return None
    verdict = _scored(run, model)
    score, refusal = verdict.score, None
    if score < verdict.popularity:
        refusal = f"below popularity's {verdict.popularity:.4f}"
    elif current and score < (1 - run.config.gate.max_drop) * (
        before := _scored(run, current).score
    ):
        refusal = f"more than gate.max_drop below the current model's {before:.4f}"
    if refusal != verdict.refusal or verdict not in run.registry.records:
        run.record(verdict.model_copy(update={"id": new_id(), "refusal": refusal}))
    if refusal:
        raise TrainingError(
            f"Model {model.id} is not published: its NDCG@10 of {score:.4f} is {refusal}."
        )
    log.info("Model %s passes: NDCG@10 %.4f, popularity %.4f", model.id, score, verdict.popularity)
    return verdict.model_copy(update={"refusal": None})


def _scored(run: Run, model: ModelRecord) -> Verdict:
    if earlier := [verdict for verdict in run.registry.all(Verdict) if verdict.model == model.id]:
        return earlier[-1]
    config, ingest = run.config, run.registry.get(Ingest, model.ingest)
    settings = model.trained_with
    # No held-out pair is among the training rows, so a repeat could only be a miss.
    fixed = {"k": 10, "exclude_seen": True}
    options = tested(config.recommend).unfiltered.model_copy(update=fixed)
    rows, trust, _, items, profiles, _ = read_ingest(run.warehouse, ingest)
    # The future differs from night to night, so only a random share gives scores that compare. A
    # model that aims at what comes next would fail that test, so this one is not told the times.
    parts = at_random(rows.drop(TIME), ingest.layout, config.gate.holdout, settings.seed)
    with run.new_engine() as engine:
        holdout = Holdout(
            engine,
            ingest.layout,
            *parts,
            trust,
            settings.positive_above,
            items=items,
            profiles=profiles,
        )
        listers = (
            holdout.lists(holdout.fit(settings), options).rank,
            baselines.ordered_by(holdout.data, holdout.likes[-1], options),
        )
        score, popularity = (holdout.catalogue(lister).everyone["ndcg"] for lister in listers)
    return Verdict(run_id=run.id, model=model.id, score=score, popularity=popularity, refusal=None)
