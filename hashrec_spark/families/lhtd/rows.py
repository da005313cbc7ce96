"""The rows of a tensor as training reads them, in blocks that train side by side."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.engine.base import Blocks
from hashrec_spark.engine.packing import Block, Entries, regroup
from hashrec_spark.errors import DataError
from hashrec_spark.families.data import INTERACTIONS, Data, liked
from hashrec_spark.families.lhtd.settings import LHTDSettings

_POWERS = 256  # the exponents of a float32


def columns(block: Block, part: str = INTERACTIONS, owner: int = 0) -> list[Array]:
    """The index columns of a part whose rows are the entities of column ``owner``."""
    entries = block.part(part)
    others = list(entries.columns.T) if entries.columns.ndim == 2 else [entries.columns]
    others.insert(owner, entries.rows + np.int32(block.span.start))
    return others


@dataclass(frozen=True)
class Reading:
    """Turns stored values into those that the objective fits."""

    counts: bool
    positive_above: float
    paper: bool
    scale: float = 1
    """The mean strength of a like; in ``paper``, the greatest."""
    uniform: bool = False
    """Whether every row that trains is a like of the same strength."""
    ceiling: float = np.inf
    """The greatest strength that is not far above nearly all others. Greater ones count as this."""

    @classmethod
    def of(cls, data: Data, settings: LHTDSettings) -> Reading:
        paper = settings.objective == "paper"
        plain = cls(data.layout.values == "count", settings.positive_above, paper)
        surveys = list(data.blocks.map(plain._survey))
        counts, totals = np.sum([own[:2] for own in surveys], axis=0)
        greatest = np.max([own[2] for own in surveys], axis=0)
        likes, rows = counts.sum(), sum(own[4] for own in surveys)
        if not likes:
            raise DataError(
                f"No interaction is a like: every value is at or below model.positive_above "
                f"({settings.positive_above:g})."
            )
        median, high = np.searchsorted(np.cumsum(counts), [0.5 * likes, 0.99 * likes])
        usual = min(median + 4, high + 1) + 1
        ceiling = greatest[:usual].max()
        mean = (totals[:usual].sum() + counts[usual:].sum() * ceiling) / likes
        uniform = likes == rows if paper else min(own[3] for own in surveys) == ceiling
        scale = ceiling if paper else mean
        return replace(plain, scale=float(scale), uniform=bool(uniform), ceiling=float(ceiling))

    def __call__(self, block: Block) -> tuple[list[Array], Array]:
        """The rows that train, and for each its weight or, in ``paper``, its R from 0 to 1."""
        entries = block.part(INTERACTIONS)
        entries = entries if self.paper else liked(entries, self.positive_above)
        values = self._strength(entries.values) / np.float32(self.scale)
        if self.paper and self.counts:  # one event must beat the half that unrelated codes share
            values = (values > 0) * (1 + values) / 2
        return columns(Block(block.span, {INTERACTIONS: entries})), values

    def _strength(self, values: Array) -> Array:
        above = np.maximum(values - np.float32(self.positive_above), 0)
        strength: Array = np.log1p(above) if self.counts else above
        return np.minimum(strength, np.float32(self.ceiling))

    def _survey(self, block: Block) -> tuple[Array, Array, Array, float, int]:
        """By power of two, the strengths' number, sum and greatest; the least; the rows."""
        entries = block.part(INTERACTIONS)
        likes = self._strength(liked(entries, self.positive_above).values)
        powers, greatest = likes.view(np.int32) >> 23, np.zeros(_POWERS, np.float32)
        np.maximum.at(greatest, powers, likes)
        counts, totals = (np.bincount(powers, own, _POWERS) for own in (None, likes))
        return counts, totals, greatest, likes.min(initial=np.inf), len(entries.values)


def owning_column(data: Data) -> int:
    """The source with the most entities. Each then belongs to one block, and needs no merging."""
    return int(np.argmax([len(data.spaces[name]) for name in data.layout.keys[:-1]]))


def training_blocks(data: Data, reading: Reading, count: int | None) -> Blocks[Block]:
    owner = owning_column(data)
    space = data.spaces[data.layout.keys[owner]]
    if count:
        cuts = np.unique(np.arange(count + 1) * len(space) // count)
        space = replace(space, bounds=tuple(map(int, cuts)))
    return regroup(data.blocks, partial(_by_owner, reading, owner, space.name), [space])


def _by_owner(reading: Reading, owner: int, space: str, block: Block) -> Iterator[Entries]:
    keys, values = reading(block)
    keys.insert(0, keys.pop(owner))
    yield Entries(INTERACTIONS, space, keys, values)
