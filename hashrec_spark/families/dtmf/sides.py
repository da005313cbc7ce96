"""The three matrices of DTMF, and the blocks through which each is updated."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.engine.base import Blocks
from hashrec_spark.engine.packing import Block, Entries, regroup, transposed
from hashrec_spark.engine.sharded import ShardBuilder, Sharded
from hashrec_spark.errors import DataError
from hashrec_spark.families.base import CODES, LIKES
from hashrec_spark.families.data import INTERACTIONS, TRUST, Data, liked
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.kernels.history import digest
from hashrec_spark.layout import ITEM, USER

FACTORS = "factors"


class Side(NamedTuple):
    space: str
    prefix: str = ""

    def key(self, discrete: bool) -> tuple[str, str]:
        return self.space, self.prefix + (CODES if discrete else FACTORS)

    @property
    def history(self) -> tuple[str, str]:
        return self.space, self.prefix + "history"


USERS, ITEMS, TRUSTEES = Side(USER), Side(ITEM), Side(USER, "trustee_")  # B, D and W


@dataclass(frozen=True)
class Reading:
    """Turns stored values into those that the objective fits."""

    counts: bool
    positive_above: float | None
    """None keeps every interaction."""

    def __call__(self, block: Block) -> Block:
        entries = block.part(INTERACTIONS)
        if self.positive_above is not None:
            entries = liked(entries, self.positive_above)
        values = entries.values - np.float32(self.positive_above or 0)
        if self.counts:
            values = np.log1p(np.maximum(values, 0))
        parts = {INTERACTIONS: entries._replace(values=values), TRUST: liked(block.part(TRUST))}
        return Block(block.span, parts)


@dataclass(frozen=True)
class Summary:
    """Of one part's values. Those of two blocks add."""

    count: int
    total: float
    squares: float
    least: float
    greatest: float
    pairs_in_rows: float
    """The sum of the squares of the rows' lengths."""

    @classmethod
    def of(cls, entries: Csr) -> Summary:
        values = entries.values.astype(np.float64)
        ends = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
        pairs = float(np.square(entries.lengths).sum())
        return cls(len(values), float(values.sum()), float(values @ values), *ends, pairs)

    def __add__(self, b: Summary) -> Summary:
        sums = self.count + b.count, self.total + b.total, self.squares + b.squares
        ends = min(self.least, b.least), max(self.greatest, b.greatest)
        return Summary(*sums, *ends, self.pairs_in_rows + b.pairs_in_rows)


class Packed:
    """The data from both directions.

    User blocks are read through ``reading``. ``columns`` holds the items' blocks, then the users'
    with the links that point at each, already read.
    """

    def __init__(self, data: Data, settings: DTMFSettings) -> None:
        threshold = settings.positive_above
        self.reading = Reading(
            data.layout.values == "count", threshold if settings.objective == "ranking" else None
        )
        self.rows = data.blocks
        trust = TRUST in data.indexed.relations and settings.trust_weight > 0
        spaces = [data.spaces[ITEM], data.spaces[USER]][: 1 + trust]
        self.columns = regroup(self.rows, partial(_transpose, self.reading, trust), spaces)

        like = _read(self.reading, threshold) if self.reading.positive_above is None else 0.0
        survey = _Survey(like, data.spaces[USER].hashes, data.spaces[ITEM].hashes)
        summaries: dict[str, Summary] = {}
        builders: dict[tuple[str, str], ShardBuilder] = {}
        passes = self.columns.map(survey.column), self.rows.map(partial(survey.row, self.reading))
        for found, arrays in chain(*passes):
            summaries |= {p: summaries[p] + s if p in summaries else s for p, s in found.items()}
            for key, rows in arrays.items():
                builders.setdefault(key, ShardBuilder(data.engine)).add(rows)
        self.summaries = {part: summary for part, summary in summaries.items() if summary.count}
        if INTERACTIONS not in self.summaries:
            raise DataError(
                f"No interaction is a like: every value is at or below model.positive_above "
                f"({threshold:g})."
            )
        self.arrays = {key: builder.finish() for key, builder in builders.items()}
        """Each entity's likes and the digest of its history, which the model keeps."""

    def neighbours(self, data: Data) -> Blocks[Block]:
        """User blocks whose trust part holds the links in both directions, for DTMF-D."""
        return regroup(self.rows, partial(_undirected, self.reading), [data.spaces[USER]])


def _read(reading: Reading, value: float) -> float:
    return float(np.log1p(max(value, 0))) if reading.counts else value


def _transpose(reading: Reading, trust: bool, block: Block) -> Iterator[Entries]:
    block = reading(block)
    yield transposed(block, INTERACTIONS, INTERACTIONS, ITEM)
    if trust:
        yield transposed(block, TRUST, TRUST, USER)


def _undirected(reading: Reading, block: Block) -> Iterator[Entries]:
    block = reading(block)
    yield transposed(block, TRUST, TRUST, USER)
    for part in (INTERACTIONS, TRUST):
        entries = transposed(block, part, part, USER)
        yield entries._replace(keys=entries.keys[::-1])


@dataclass(frozen=True)
class _Survey:
    like: float
    user_hashes: Sharded
    item_hashes: Sharded

    def column(self, block: Block) -> tuple[dict[str, Summary], dict[tuple[str, str], Array]]:
        side, part = (ITEMS, INTERACTIONS) if block.span.space == ITEM else (TRUSTEES, TRUST)
        entries = block.part(part)
        arrays = {side.history: digest(*self.user_hashes.against(entries))}
        if side == ITEMS:
            arrays[ITEM, LIKES] = liked(entries, self.like).lengths.astype(np.int32)
        return {part: Summary.of(entries)}, arrays

    def row(
        self, reading: Reading, block: Block
    ) -> tuple[dict[str, Summary], dict[tuple[str, str], Array]]:
        block = reading(block)
        entries = block.part(INTERACTIONS)
        history = digest(*self.item_hashes.against(entries))
        history -= digest(*self.user_hashes.against(block.part(TRUST)))
        return {}, {USERS.history: history, (USER, LIKES): entries.lengths.astype(np.int32)}
