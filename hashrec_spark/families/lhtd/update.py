"""Fold new and changed entities into a model, and leave every other row as it is."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.engine.packing import spans
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.spaces import Space
from hashrec_spark.families.base import CODES, KNOWN, Fitted, Parameters
from hashrec_spark.families.data import Data
from hashrec_spark.families.lhtd.history import HISTORY
from hashrec_spark.families.lhtd.rounds import stored_like
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.lhtd.trainer import RELAXED, LHTDTrainer
from hashrec_spark.kernels.adagrad import SUMS

_SHARE_OF_ROUNDS = 5
_FROZEN = np.full(SUMS, 1e30, np.float32)  # after squared gradients like these, no step shows


def fold_in(data: Data, settings: LHTDSettings, model: Parameters) -> Fitted:
    """The last fifth of training again, over all rows, in which only those entities move."""
    trainer, changed = LHTDTrainer(data, settings, model), {}
    for column, name in enumerate(data.layout.keys):
        now, then = trainer.arrays[name, HISTORY].whole(), model.entities[name, HISTORY].whole()
        changed[name] = (now != then) | ~model.entities[name, KNOWN].whole()
        tables = trainer.tables[column], model.entities[name, RELAXED]
        trainer.tables[column] = Sharded.of(
            data.engine, _thawed(data.spaces[name], changed[name], *tables)
        )
    dictionary = trainer.tables[-1].whole().copy()
    dictionary[:, -SUMS:] = _FROZEN
    trainer.tables[-1] = Sharded.of(data.engine, [dictionary])

    trainer.done = trainer.total - max(1, trainer.total // _SHARE_OF_ROUNDS)
    while trainer.done < trainer.total:
        trainer.step()
    trainer.check()
    arrays = trainer.parameters().entities
    for key in ((name, part) for name in changed for part in (RELAXED, CODES)):
        pieces = _chosen(data.spaces[key[0]], changed[key[0]], arrays[key], model.entities[key])
        arrays[key] = Sharded.of(data.engine, pieces)
    titles = zip(data.layout.names, changed.values(), strict=True)
    figures = {f"changed_{title}s": int(mask.sum()) for title, mask in titles}
    return Fitted(Parameters(arrays, model.shared), figures)


def _thawed(space: Space, changed: Array, table: Sharded, earlier: Sharded) -> Iterator[Array]:
    """A changed entity goes on with the short steps it had come to; a new one has long ones."""
    for _, start, stop in spans([space]):
        rows = table.slice(start, stop).copy()
        rows[:, -SUMS:] = earlier.slice(start, stop)[:, -SUMS:]
        rows[~changed[start:stop], -SUMS:] = stored_like(rows, _FROZEN)
        yield rows


def _chosen(space: Space, changed: Array, new: Sharded, old: Sharded) -> Iterator[Array]:
    for _, start, stop in spans([space]):
        yield np.where(changed[start:stop, None], new.slice(start, stop), old.slice(start, stop))
