"""How often each entity occurs, and each source entity's commonest targets, for the re-rank."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from hashrec_spark.arrays import Array, Csr, to_half
from hashrec_spark.engine.packing import Block, Entries, regroup
from hashrec_spark.engine.sharded import ShardBuilder, Sharded
from hashrec_spark.families.base import LIKES
from hashrec_spark.families.data import INTERACTIONS, Data
from hashrec_spark.families.lhtd.rows import Reading

MASS = "mass"
"""float32: the total weight of an entity's rows; in ``paper``, their number."""
CHOICES, VOTES = "choices", "votes"
"""A source entity's commonest targets (int32), and what each adds to a score (bfloat16; 0 pads)."""
PLACE = "place"
"""int32: what ``CHOICES`` calls each target, whose index depends on the data at hand."""

_CHOICES_A_ROW = 4  # keeps the table within a few times the rows, where entities have few each
_PRIOR_COUNT = 0.1


def count(data: Data, reading: Reading, choices: int) -> dict[tuple[str, str], Sharded]:
    names = data.layout.keys
    rows = data.counts[INTERACTIONS]
    widths = {
        name: min(choices, len(data.spaces[names[-1]]), _CHOICES_A_ROW * -(-rows // len(space)))
        for name, space in data.spaces.items()
        if name in names[:-1] and not reading.paper
    }
    spaces = [data.spaces[name] for name in names]
    pairs = regroup(data.blocks, partial(_pairs, reading, names), spaces)
    builders: dict[tuple[str, str], ShardBuilder] = defaultdict(lambda: ShardBuilder(data.engine))
    size = sum(len(space) * (8 + 6 * widths.get(space.name, 0)) for space in spaces)
    for space, arrays in pairs.consume(partial(_summarise, widths), size):
        for name, array in arrays.items():
            builders[space, name].add(array)
    builders[names[-1], PLACE].add(np.arange(len(spaces[-1]), dtype=np.int32))
    return {key: builder.finish() for key, builder in builders.items()}


def votes(likes: Csr, mass: Csr, width: int) -> tuple[Array, Array]:
    """The log of each count, times how far that entity's counts can be trusted.

    That is the Good-Turing chance that its next target is one that it has had: the share of its
    likes whose target it has had more than once.
    """
    rows = likes.rows
    repeats = _totals(likes.where(likes.values > 1))
    trust = 2 * (repeats + 0.5) / (_totals(likes) + 1)
    order = np.lexsort((-mass.values, rows))
    place = np.arange(len(order)) - likes.indptr[rows]
    kept = place < width
    cells, order = (rows[kept], place[kept]), order[kept]
    chosen = np.zeros((len(trust), width), np.int32)
    worth = np.zeros(chosen.shape, np.uint16)
    chosen[cells] = likes.columns[order]
    worth[cells] = to_half(trust[rows[kept]] * np.log1p(mass.values[order] / _PRIOR_COUNT))
    return chosen, worth


def _totals(entries: Csr) -> Array:
    return np.bincount(entries.rows, entries.values, len(entries.lengths))


def _pairs(reading: Reading, names: tuple[str, ...], block: Block) -> Iterator[Entries]:
    keys, values = reading(block)
    if not len(values):
        return
    parts = {LIKES: (values > 0).astype(np.float32)}
    if not reading.uniform:
        parts[MASS] = np.ones_like(values) if reading.paper else values
    for name, key in zip(names, keys, strict=True):
        for part, amounts in parts.items():
            yield Entries(part, name, [key, keys[-1]], amounts)


def _summarise(widths: dict[str, int], block: Block) -> tuple[str, dict[str, Array]]:
    likes = block.part(LIKES)
    mass = block.parts.get(MASS, likes)
    arrays = {LIKES: _totals(likes).astype(np.int32), MASS: _totals(mass).astype(np.float32)}
    if width := widths.get(block.span.space):
        arrays[CHOICES], arrays[VOTES] = votes(likes, mass, width)
    return block.span.space, arrays
