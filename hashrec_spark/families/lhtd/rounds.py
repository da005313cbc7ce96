"""One round: every block trains on its own copy of what it touches, and the copies are merged.

An entity that several blocks share moves by ``sum(w d) / sqrt(sum(w^2))``, where ``d`` is its move
in a block and ``w^2`` the squared gradients that it met there. A rare entity so keeps its whole
move, which a mean would dilute; a common one does not overshoot, as it would under a sum. Its
moves are then up to the root of the number of blocks short of one block's, so its sum of squared
gradients, which shortens later steps, grows that much more slowly. The dictionary takes the mean.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, from_half, to_half
from hashrec_spark.engine.base import Engine
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.sharded import ShardBuilder, Sharded
from hashrec_spark.families.data import INTERACTIONS
from hashrec_spark.families.lhtd.rows import columns
from hashrec_spark.kernels.adagrad import CODE_SUM, OPERATOR_SUM, SUMS


def widened(stored: Array) -> Array:
    """A float32 copy of rows that are stored as float32 or as bfloat16."""
    return from_half(stored) if stored.dtype == np.uint16 else stored.copy()


def stored_like(blank: Array, rows: Array) -> Array:
    return to_half(rows) if blank.dtype == np.uint16 else rows


@dataclass(frozen=True)
class Local:
    """What a kernel works on in one block. It changes the three tables."""

    rows: Array
    """int32 (n, order), in sorted order: rows of ``sources``, then one of ``targets``."""
    values: Array
    sampled: Array
    """The negatives, as rows of ``targets``."""
    members: list[Array]
    """For each column, the entities that have a row in its table."""
    sources: Array
    targets: Array
    dictionary: Array


class Outcome(NamedTuple):
    loss: float
    owned: Array
    """The new rows of the block's own entities, as stored."""
    moves: dict[int, tuple[Array, Array]]
    """By table: the rows that were touched, and their weighted moves in bfloat16."""


@dataclass(frozen=True)
class Round:
    tables: list[Sharded]
    """One for each column, then the dictionary."""
    owner: int
    bits: int
    seed: tuple[int, ...]
    sample: Callable[[int, np.random.Generator], Array]
    descend: Callable[[Local, np.random.Generator], float]

    def gather(self, block: Block, random: np.random.Generator) -> Local:
        keys, values = columns(block, owner=self.owner), block.part(INTERACTIONS).values
        sampled = self.sample(len(values), random)
        rows = np.empty((len(values), len(keys)), np.int32)
        members, parts, first = [], [], 0
        for column, (key, table) in enumerate(zip(keys, self.tables, strict=False)):
            wanted = np.zeros(len(table), np.bool_)
            wanted[slice(block.span.start, block.span.stop) if column == self.owner else key] = True
            if column == len(keys) - 1:
                wanted[sampled], first = True, 0
            places = np.cumsum(wanted, dtype=np.int32) + np.int32(first - 1)
            rows[:, column] = places[key]
            members.append(np.flatnonzero(wanted))
            parts.append(table.take(members[-1]))
            first += len(members[-1])
        tables = np.concatenate(parts[:-1]), parts[-1], self.tables[-1].whole()
        return Local(rows, values, places[sampled], members, *map(widened, tables))

    def __call__(self, block: Block) -> Outcome:
        blank = self.tables[self.owner].blank
        if not len(block.part(INTERACTIONS).values):
            return Outcome(0, self.tables[self.owner].slice(block.span.start, block.span.stop), {})
        random = np.random.default_rng([*self.seed, block.span.start])
        local = self.gather(block, random)
        loss = self.descend(local, random)
        cuts = np.cumsum([len(own) for own in local.members[:-2]])
        after = [*np.split(local.sources, cuts), local.targets, local.dictionary]
        moves = {}
        for number, members in enumerate([*local.members, np.arange(len(local.dictionary))]):
            if number != self.owner:
                move = after[number]
                move -= widened(self.tables[number].take(members))
                moves[number] = members.astype(np.int32), to_half(self._scale(move, 0.5))
        return Outcome(loss, stored_like(blank, after[self.owner]), moves)

    def merge(self, engine: Engine, outcomes: Iterable[Outcome]) -> tuple[float, list[Sharded]]:
        """Outcomes come in block order, so the sums are the same on any cluster."""
        builders = [ShardBuilder(engine) for _ in self.tables]
        totals = {
            number: np.zeros((len(table), table.blank.shape[1]), np.float32)
            for number, table in enumerate(self.tables)
            if number != self.owner
        }
        loss, blocks = 0.0, 0
        for outcome in outcomes:
            loss, blocks = loss + outcome.loss, blocks + bool(outcome.moves)
            builders[self.owner].add(outcome.owned)
            for number, (members, move) in outcome.moves.items():
                totals[number][members] += from_half(move)
        for number, total in totals.items():
            total = self._scale(total, -0.5)
            total[:, 0 if number == len(self.tables) - 1 else -SUMS :] /= blocks**0.5
            total += widened(self.tables[number].whole())
            builders[number].add(stored_like(self.tables[number].blank, total))
        return loss, [builder.finish() for builder in builders]

    def _scale(self, moves: Array, power: float) -> Array:
        """Multiply the move of each code and operator by a power of its squared gradients."""
        weights = np.maximum(moves[:, -SUMS:], np.float32(1e-30)) ** np.float32(power)
        moves[:, : self.bits] *= weights[:, [CODE_SUM]]
        moves[:, self.bits : -SUMS] *= weights[:, [OPERATOR_SUM]]
        return moves
