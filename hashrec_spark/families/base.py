"""What a model is, what a trainer does, and the one loop that drives every trainer."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hashrec_spark import progress
from hashrec_spark.arrays import Array
from hashrec_spark.engine.base import Engine
from hashrec_spark.engine.sharded import Sharded

CODES = "codes"
"""Packed uint64, for every space."""
LIKES = "likes"
"""int32: how many liked interactions each entity has. The target's is its popularity."""
KNOWN = "known"
"""bool, on a loaded model: false for an entity that it lacks, whose other rows are zero."""


@dataclass(frozen=True)
class Parameters:
    """A model or a checkpoint, indexed like the spaces of some ``Data``."""

    entities: dict[tuple[str, str], Sharded]
    """Arrays with a row for each entity, by (space, name)."""
    shared: dict[str, Array] = field(default_factory=dict)
    """Small arrays that belong to no entity."""

    def everywhere(self, engine: Engine, *names: str) -> Parameters:
        """With the arrays of these names such that any task can read all of their rows."""
        chosen = {k: rows.everywhere(engine) for k, rows in self.entities.items() if k[1] in names}
        return Parameters(self.entities | chosen, self.shared)


@dataclass(frozen=True)
class Step:
    """What one iteration did."""

    phase: str
    objective: float
    changed: float | None = None
    """The share of bits that moved, if the phase learns bits."""


class Trainer(ABC):
    """Does one iteration at a time.

    A subclass is made as ``(data, settings, start=None)``. ``start`` is what ``parameters`` gave,
    stored and loaded again. From a checkpoint, training goes on as if it had never stopped; from a
    finished model, it is a warm start.
    """

    total: int
    """The most iterations that there will be."""
    done: int
    """How many have been run or skipped. Converging sets this to ``total``."""

    @abstractmethod
    def step(self) -> Step: ...

    @abstractmethod
    def parameters(self) -> Parameters:
        """Valid until the next step. Before the end, a checkpoint: ``shared["done"]`` is set."""

    @abstractmethod
    def check(self) -> dict[str, Any]:
        """Figures on the finished model. Raise ``TrainingError`` if it collapsed or diverged."""


@dataclass(frozen=True)
class Fitted:
    parameters: Parameters
    figures: dict[str, Any]


def train(trainer: Trainer, after_step: Callable[[Trainer], None] | None = None) -> Fitted:
    steps = []
    with progress.iterations(trainer.total, trainer.done) as advance:
        while trainer.done < trainer.total:
            start = time.perf_counter()
            step = trainer.step()
            steps.append({**vars(step), "seconds": round(time.perf_counter() - start, 3)})
            moved = "" if step.changed is None else f", {step.changed:.2%} of bits changed"
            advance(f"{step.phase} objective {step.objective:.6g}{moved}")
            if after_step and trainer.done < trainer.total:
                after_step(trainer)
    figures = {"steps": steps, **trainer.check()}
    return Fitted(trainer.parameters(), figures)
