"""The gate: what must hold before a model, or the lists of a new input, are published."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from hashrec_spark.api.run import Run
from hashrec_spark.errors import DataError, TrainingError
from hashrec_spark.evaluation import baselines
from hashrec_spark.evaluation.holdout import Holdout, tested
from hashrec_spark.evaluation.splits import at_random
from hashrec_spark.layout import TIME
from hashrec_spark.progress import log
from hashrec_spark.warehouse.batches import read_ingest
from hashrec_spark.warehouse.records import ModelRecord, Scores, Verdict
from hashrec_spark.warehouse.snapshots import Ingest

_OVERRIDE = "The published lists stay. To publish all the same, give --set gate.enabled=false."
_ERRORS = 3  # standard errors of a difference, so that chance refuses under one night in 700
_FEWEST_USERS = 30  # below which the standard error is itself a guess
_NEAR_POPULARITY = 0.05  # where popularity is all there is to learn, a model only approaches it


def gate(run: Run, thorough: bool = False) -> None:
    """Refuse the model that awaits publication, or the latest ingest, if it falls short.

    If ``thorough``, a model that training has not scored is scored by training one more.
    """
    enabled, model, current = (
        run.config.gate.enabled,
        run.model_to_score(),
        run.registry.current_model,
    )
    if enabled is False:
        return
    ingest = run.latest_ingest()
    require_whole_input(run, ingest, counts=run.counts(model, ingest))
    # An update holds nothing out, and moves too little of the model to be told from it.
    if (current and current.id == model.id) or "steps" not in model.figures:
        return
    trained_on = run.registry.get(Ingest, model.ingest)
    rival = current if current and _is_same_input(run, trained_on, current) else None
    if scores := scores_of(model):
        before = scores_of(rival) if rival else None
    elif (thorough or enabled) and not getattr(model.trained_with, "blends", False):
        scores, before = _by_training(run, model), _by_training(run, rival) if rival else None
    else:
        log.info("The gate has checked the input alone: this training scored no held-out rows")
        return
    refusal = refusal_of(scores, before, run.config.gate.max_drop)
    _record(run, model, scores, refusal)
    if refusal:
        raise TrainingError(
            f"Model {model.id} is not published: its NDCG@10 of {scores.ndcg:.4f} on held-out rows "
            f"is {refusal}. {_OVERRIDE}"
        )
    log.info("Model %s passes: NDCG@10 %.4f, popularity %.4f", model.id, *scores[:2])


def refusal_of(now: Scores, before: Scores | None, max_drop: float) -> str | None:
    """Why a model is clearly worse than popularity, or than the one that scored ``before``."""
    if now.users < _FEWEST_USERS:
        return None
    if now.ndcg + _ERRORS * now.error_against_popularity < (1 - _NEAR_POPULARITY) * now.popularity:
        return f"clearly below popularity's {now.popularity:.4f}"
    if before is None or before.users < _FEWEST_USERS:
        return None
    # The two were scored on different days. What popularity has lost, the days have taken.
    harder = now.popularity < before.popularity
    ease = (now.popularity + before.error) / (before.popularity + before.error) if harder else 1
    least = (1 - max_drop) * ease * before.ndcg
    if now.ndcg + _ERRORS * math.hypot(now.error, before.error) < least:
        return f"clearly more than gate.max_drop below the current model's {before.ndcg:.4f}"
    return None


def scores_of(model: ModelRecord) -> Scores | None:
    """What the blend measured, in this model's training or in the one that it was updated from."""
    blend = model.figures.get("blend")
    return Scores(*(blend[name] for name in Scores._fields)) if blend else model.trained


def require_whole_input(
    run: Run, ingest: Ingest, updating: bool = False, counts: Mapping[str, int] | None = None
) -> None:
    """Refuse an input that has lost over half of its rows or users since the last publication."""
    current, lists = run.registry.current_model, run.registry.current_lists
    if run.config.gate.enabled is False or current is None or lists is None:
        return
    if not (updating or _is_same_input(run, ingest, current)):
        return
    earlier, key = run.registry.get(Ingest, lists.ingest), ingest.layout.keys[0]
    sizes = {"rows": (ingest.rows, earlier.rows)}
    if (users := (counts or ingest.counts).get(key)) is not None:
        sizes[f"{ingest.layout.names[0]}s"] = users, run.counts(current, earlier).get(key, 0)
    for what, (now, before) in sizes.items():
        if 2 * now < before:
            raise DataError(
                f"The input has {now:,} {what}, and had {before:,} at the last publication. It "
                f"must hold whole histories: to add new files to the earlier ones, use --append. "
                f"{_OVERRIDE}"
            )


def _is_same_input(run: Run, ingest: Ingest, model: ModelRecord) -> bool:
    """Whether the model's input had the same place, dates aside, or about as many items; and was
    read to the same end. Another data set in the same warehouse says nothing about this one."""

    def purpose(own: Ingest) -> object:
        return own.layout.names, own.layout.goal, *map((own.settings or {}).get, ("core", "window"))

    def place(own: Ingest) -> str:
        return re.sub(
            r"\d+", "0", str([*map((own.settings or {}).get, ("interactions", "dataset"))])
        )

    earlier, key = run.registry.get(Ingest, model.ingest), ingest.layout.keys[-1]
    if purpose(ingest) != purpose(earlier):
        return False
    extends = {*ingest.versions["interactions"]} & {*earlier.versions["interactions"]}
    alike = math.isclose(ingest.counts.get(key, 0), run.counts(model)[key], rel_tol=0.1)
    return bool(extends) or alike or place(ingest) == place(earlier)


def _record(run: Run, model: ModelRecord, scores: Scores, refusal: str | None) -> None:
    earlier = [verdict for verdict in run.registry.all(Verdict) if verdict.model == model.id]
    if not earlier or earlier[-1].refusal != refusal:
        found = {"score": scores.ndcg, "popularity": scores.popularity, "refusal": refusal}
        run.record(Verdict.model_validate({"run_id": run.id, "model": model.id, **found}))


def _by_training(run: Run, model: ModelRecord) -> Scores:
    """A model that has learned from every row cannot be tested, so one like it is, on a holdout.
    The split is the same each night, so the scores are compared as they are."""
    earlier = [own for own in run.registry.all(Verdict) if own.model == model.id]
    if earlier and not scores_of(model):
        return Scores(earlier[-1].score, earlier[-1].popularity, _FEWEST_USERS)
    config, ingest = run.config, run.registry.get(Ingest, model.ingest)
    settings = model.trained_with
    # No held-out pair is among the training rows, so a repeat could only be a miss.
    fixed = {"k": 10, "exclude_seen": True}
    options = tested(config.recommend).unfiltered.model_copy(update=fixed)
    given = read_ingest(run.warehouse, ingest)
    # The future differs from night to night, so only a random share gives scores that compare. A
    # model that aims at what comes next would fail that test, so this one is not told the times.
    rows = given.interactions.drop(TIME)
    parts = at_random(rows, ingest.layout, config.gate.holdout, settings.seed)
    with run.new_engine() as engine:
        holdout = Holdout(
            engine,
            ingest.layout,
            *parts,
            given.trust,
            settings.positive_above,
            items=given.items,
            profiles=given.profiles,
        )
        listers = (
            holdout.lists(holdout.fit(settings), options).rank,
            baselines.ordered_by(holdout.data, holdout.likes[-1], options),
        )
        score, popularity = (holdout.catalogue(lister).everyone["ndcg"] for lister in listers)
    return Scores(score, popularity, _FEWEST_USERS)
