"""The three matrices of DTMF, and the blocks through which each is updated."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.reading import Reading
from hashrec_spark.engine.base import Blocks
from hashrec_spark.engine.packing import Block, Entries, regroup, transposed
from hashrec_spark.engine.sharded import ShardBuilder, Sharded
from hashrec_spark.errors import DataError
from hashrec_spark.families.base import CODES, LIKES
from hashrec_spark.families.data import INTERACTIONS, TRUST, Data, liked
from hashrec_spark.families.dtmf.item_tables import Visible
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.survey import survey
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


BEFORE, AFTER = "before", "after"
"""The likes of the users who have rows held out: without those rows, and with them."""


class Relation(NamedTuple):
    """Pairs of two sides that training fits. Its entries are in the parts ``parts``."""

    name: str
    rows: Side
    columns: Side
    parts: tuple[str, ...]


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
    def of(cls, parts: list[Csr]) -> Summary:
        values = np.concatenate([part.values for part in parts], dtype=np.float64)
        ends = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
        pairs = float(np.square(np.sum([part.lengths for part in parts], axis=0)).sum())
        return cls(len(values), float(values.sum()), float(values @ values), *ends, pairs)

    def __add__(self, b: Summary) -> Summary:
        sums = self.count + b.count, self.total + b.total, self.squares + b.squares
        ends = min(self.least, b.least), max(self.greatest, b.greatest)
        return Summary(*sums, *ends, self.pairs_in_rows + b.pairs_in_rows)


class Packed:
    """What the objective fits, from both directions.

    ``rows`` holds the users' blocks. ``columns`` holds the items' blocks, then the users' with the
    links that point at each.
    """

    def __init__(self, data: Data, settings: DTMFSettings, reading: Reading | None = None) -> None:
        """With the ``reading`` of an earlier model, nothing is held out."""
        found = survey(data, settings)
        self.survey = replace(found, reading=reading) if reading else found
        self.holds_out = settings.blends and reading is None
        reading, hashes = self.survey.reading, [data.spaces[name].hashes for name in (USER, ITEM)]
        self.visible = Visible(reading, found.holdout if self.holds_out else None, *hashes)
        self.rows = data.blocks.derive(partial(_preferences, self.visible))
        trust = TRUST in data.indexed.relations and settings.trust_weight > 0
        spaces = [data.spaces[ITEM], data.spaces[USER]][: 1 + trust]
        self.columns = regroup(self.rows, partial(_transpose, trust), spaces)
        threshold = settings.positive_above
        like = (
            -np.inf
            if reading.positive_above is not None
            else reading.strengths(np.array(threshold, np.float32))
        )
        census = _Census(float(like), *hashes)
        summaries: dict[str, Summary] = {}
        builders: dict[tuple[str, str], ShardBuilder] = {}
        for own, arrays in chain(self.columns.map(census.column), self.rows.map(census.row)):
            summaries |= {p: summaries[p] + s if p in summaries else s for p, s in own.items()}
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
        return regroup(self.rows, _undirected, [data.spaces[USER]])


def _preferences(visible: Visible, block: Block) -> Block:
    reading, parts = visible.reading, {TRUST: _bounded(liked(block.part(TRUST)))}
    whole = reading.preferences(block.part(INTERACTIONS), block.history)
    if visible.holdout is None:
        return Block(block.span, parts | {INTERACTIONS: whole})
    history, held, _ = visible.split(block)
    affected = np.bincount(history.entries.rows[held], minlength=block.span.size) > 0
    before = history.where(np.repeat(affected, history.entries.lengths) & ~held)
    parts[BEFORE] = reading.preferences(reading.merged(before), block.history and before)
    theirs = np.repeat(affected, whole.lengths)
    return Block(
        block.span, parts | {INTERACTIONS: whole.where(~theirs), AFTER: whole.where(theirs)}
    )


def _bounded(links: Csr) -> Csr:
    """No link weighs more than a hundred times the usual one of its block."""
    most = (
        np.float32(2.0 ** np.ceil(np.log2(100 * np.median(links.values))))
        if len(links.values)
        else 0
    )
    return links._replace(values=np.minimum(links.values, most))


def _transpose(trust: bool, block: Block) -> Iterator[Entries]:
    for part in (INTERACTIONS, BEFORE, AFTER):
        yield transposed(block, part, part, ITEM)
    if trust:
        yield transposed(block, TRUST, TRUST, USER)


def _undirected(block: Block) -> Iterator[Entries]:
    yield transposed(block, TRUST, TRUST, USER)
    for part in (INTERACTIONS, AFTER, TRUST):
        entries = transposed(block, part, part, USER)
        yield entries._replace(keys=entries.keys[::-1])


Counted = tuple[dict[str, Summary], dict[tuple[str, str], Array]]


@dataclass(frozen=True)
class _Census:
    like: float
    user_hashes: Sharded
    item_hashes: Sharded

    def column(self, block: Block) -> Counted:
        if block.span.space == USER:
            links = block.part(TRUST)
            history = digest(*self.user_hashes.against(links))
            return {TRUST: Summary.of([links])}, {TRUSTEES.history: history}
        parts = [block.part(INTERACTIONS), block.part(AFTER)]
        history = np.add(*(digest(*self.user_hashes.against(part)) for part in parts))
        likes = np.add(*(liked(part, self.like).lengths for part in parts), dtype=np.int32)
        return {INTERACTIONS: Summary.of(parts)}, {ITEMS.history: history, (ITEM, LIKES): likes}

    def row(self, block: Block) -> Counted:
        parts = [block.part(INTERACTIONS), block.part(AFTER)]
        history = np.add(*(digest(*self.item_hashes.against(part)) for part in parts))
        history -= digest(*self.user_hashes.against(block.part(TRUST)))
        likes = np.add(*(part.lengths for part in parts), dtype=np.int32)
        return {}, {USERS.history: history, (USER, LIKES): likes}
