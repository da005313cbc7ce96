"""Algorithm 1 of LHTD: rounds of SGD on relaxed codes and operators, then their signs."""

from __future__ import annotations

from typing import Any

import numpy as np

from hashrec_spark.arrays import Array, to_half
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.errors import TrainingError
from hashrec_spark.families.base import CODES, KNOWN, Parameters, Step, Trainer
from hashrec_spark.families.data import Data
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.families.lhtd.counts import MASS, count
from hashrec_spark.families.lhtd.history import histories
from hashrec_spark.families.lhtd.objectives import Paper, Ranking, check_operators, eased
from hashrec_spark.families.lhtd.rounds import Round, stored_like, widened
from hashrec_spark.families.lhtd.rows import Reading, owning_column, training_blocks
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.kernels.adagrad import SUMS
from hashrec_spark.kernels.bits import noise, pack, unpack

RELAXED, DICTIONARY = "relaxed", "dictionary"
"""An entity's row and the operators' atoms, both laid out as ``kernels.adagrad`` says."""

_PIECE = 2**16


class LHTDTrainer(Trainer):
    def __init__(self, data: Data, settings: LHTDSettings, start: Parameters | None = None) -> None:
        self.data, self.settings, self.names = data, settings, data.layout.keys
        data.require_room(self.names[-1], settings.bits)
        check_operators(settings, sum(len(data.spaces[name]) for name in self.names[:-1]))
        reading = Reading.of(data, settings)
        self.arrays = count(data, reading, settings.choices) | histories(data)
        kind = Ranking if settings.objective == "ranking" else Paper
        self.objective = kind(settings, [self.arrays.pop((name, MASS)) for name in self.names])
        self.blocks = training_blocks(data, reading, settings.blocks)
        self.total, self.done = settings.iterations, 0
        if start and "done" in start.shared:
            self.done = int(start.shared["done"][0])
        self.tables = [self._first_table(name, start) for name in self.names]
        self.tables.append(Sharded.of(data.engine, [self._first_dictionary(start)]))

    def step(self) -> Step:
        descend, penalty = self.objective.descent(self.done, self.tables, self.blocks.count)
        owner, seed = owning_column(self.data), (self.settings.seed, self.done)
        work = Round(self.tables, owner, self.settings.bits, seed, self.objective.sample, descend)
        sizes = [len(table) * table.blank.shape[1] * table.blank.itemsize for table in self.tables]
        results = sizes.pop(owner) + self.blocks.count * sum(sizes)
        loss, self.tables = work.merge(self.data.engine, self.blocks.map(work, results))
        for table in work.tables:
            table.release()
        if not np.isfinite(loss):
            raise TrainingError("Training diverged: lower model.learning_rate.")
        self.done += 1
        if self.done == self.total:
            self._binarise()
            self.blocks.release()
        return Step("sgd", float(loss + penalty))

    def parameters(self) -> Parameters:
        relaxed = {(name, RELAXED): t for name, t in zip(self.names, self.tables, strict=False)}
        shared = {DICTIONARY: self.tables[-1].whole()} if len(self.tables[-1]) else {}
        if self.done < self.total:
            return Parameters(relaxed, {**shared, "done": np.array([self.done])})
        return Parameters({**self.arrays, **relaxed}, shared)

    def check(self) -> dict[str, Any]:
        codes, bits = self.arrays[self.names[-1], CODES].whole(), self.settings.bits
        if len(codes) > bits and (codes == codes[0]).all():
            raise TrainingError("The model collapsed: every target has the same code.")
        sums = [unpack(piece, bits).sum(axis=0) for piece in _pieces(codes)]
        return {"bit_balance": np.round(np.sum(sums, axis=0, dtype=float) / len(codes), 4).tolist()}

    def _binarise(self) -> None:
        for name, table in zip(self.names, self.tables, strict=False):
            thresholds, codes, factors = self.objective.thresholds(table), [], []
            for rows in (widened(piece) for shard in table for piece in _pieces(shard)):
                if not np.isfinite(rows).all():
                    raise TrainingError("Training diverged: lower model.learning_rate.")
                relaxed = rows[:, : self.settings.bits]
                codes.append(pack(relaxed - thresholds))
                if name == self.names[-1]:
                    factors.append(to_half(eased(self.settings, relaxed)))
            self.arrays[name, CODES] = Sharded.of(self.data.engine, codes)
        self.arrays[self.names[-1], FACTORS] = Sharded.of(self.data.engine, factors)

    def _first_table(self, name: str, start: Parameters | None) -> Sharded:
        """Noise seeded from the ids, but for the entities that ``start`` has."""
        bits, hashes = self.settings.bits, self.data.spaces[name].hashes
        operator = 0 if name == self.names[-1] else self.objective.operator_width
        spread = np.repeat(
            np.array([*self.objective.spreads, 0], np.float32), [bits, operator, SUMS]
        )
        blank = np.empty((0, len(spread)), self.objective.stored_as)
        earlier = start.entities.get((name, RELAXED)) if start else None
        # One id may occur in several columns, and must not start alike in them.
        seed = self.settings.seed * len(self.names) + self.names.index(name)

        def piece(first: int) -> Array:
            last = first + _PIECE
            if earlier and self.done:
                return np.array(earlier.slice(first, last))
            rows = noise(np.array(hashes.slice(first, last)), seed, len(spread)) * spread
            if start and earlier and _alike(earlier.blank, blank):
                known = start.entities[name, KNOWN].slice(first, last)
                rows[known, :-SUMS] = widened(earlier.slice(first, last))[known, :-SUMS]
            return stored_like(blank, rows)

        return Sharded.of(self.data.engine, map(piece, range(0, len(hashes), _PIECE)))

    def _first_dictionary(self, start: Parameters | None) -> Array:
        shape = (self.objective.dictionary_rows, self.settings.bits + SUMS)
        atoms = np.random.default_rng(self.settings.seed).standard_normal(shape, np.float32)
        if start and DICTIONARY in start.shared and start.shared[DICTIONARY].shape == shape:
            atoms = start.shared[DICTIONARY].copy()
        if not self.done:
            atoms[:, -SUMS:] = 0
        return atoms


def _alike(a: Array, b: Array) -> bool:
    return a.shape == b.shape and a.dtype == b.dtype


def _pieces(rows: Array) -> list[Array]:
    return np.split(rows, range(_PIECE, len(rows), _PIECE))
