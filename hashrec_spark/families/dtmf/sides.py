"""The three matrices of DTMF, and the blocks through which each is updated."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.reading import Reading
from hashrec_spark.engine.base import Blocks
from hashrec_spark.engine.packing import Block, Entries, regroup, transposed
from hashrec_spark.engine.routes import Made, Routes
from hashrec_spark.engine.sharded import Key, Sharded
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


class Routed(NamedTuple):
    blocks: Blocks[Block]
    users: Routes
    """Brings them the rows of the users who are their columns."""


class Packed:
    """What the objective fits, from both directions.

    ``rows`` holds the users' blocks. ``columns`` holds the items' blocks, then the users' with the
    links that point at each: together, to save a job, unless the users are apart.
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
        users, names = data.spaces[USER], [ITEM, USER][: 1 + trust]
        self.columns: list[Routed] = []
        for own in [[name] for name in names] if users.apart else [names]:
            blocks = regroup(self.rows, partial(_transpose, own), [data.spaces[n] for n in own])
            self.columns.append(Routed(blocks, Routes(blocks, users, _columns)))
        threshold = settings.positive_above
        like = (
            -np.inf
            if reading.positive_above is not None
            else reading.strengths(np.array(threshold, np.float32))
        )
        summaries: dict[str, Summary] = {}
        self.arrays: dict[Key, Sharded] = {}
        """Each entity's likes and the digest of its history, which the model keeps."""
        for blocks, routes in self.columns:
            census = partial(_census_of_columns, float(like), routes.bring(users.hashes))
            figures, arrays = data.arrays(blocks, census)
            self.arrays |= arrays
            for part, summary in figures:
                summaries[part] = summaries[part] + summary if part in summaries else summary
        trusted = data.trustees.bring(users.hashes) if users.has(TRUST) else users.hashes
        self.arrays |= data.arrays(self.rows, partial(_census_of_rows, trusted, hashes[1]))[1]
        self.summaries = {part: summary for part, summary in summaries.items() if summary.count}
        if INTERACTIONS not in self.summaries:
            raise DataError(
                f"No interaction is a like: every value is at or below model.positive_above "
                f"({threshold:g})."
            )

    def neighbours(self, data: Data) -> Routed:
        """User blocks whose trust part holds the links in both directions, for DTMF-D."""
        blocks = regroup(self.rows, _undirected, [data.spaces[USER]])
        return Routed(blocks, Routes(blocks, data.spaces[USER], lambda b: b.part(TRUST).columns))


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


def _transpose(spaces: list[str], block: Block) -> Iterator[Entries]:
    for part in (INTERACTIONS, BEFORE, AFTER) if ITEM in spaces else ():
        yield transposed(block, part, part, ITEM)
    if USER in spaces:
        yield transposed(block, TRUST, TRUST, USER)


def _columns(block: Block) -> Array:
    return np.concatenate([block.part(p).columns for p in (INTERACTIONS, BEFORE, AFTER, TRUST)])


def _undirected(block: Block) -> Iterator[Entries]:
    yield transposed(block, TRUST, TRUST, USER)
    for part in (INTERACTIONS, AFTER, TRUST):
        entries = transposed(block, part, part, USER)
        yield entries._replace(keys=entries.keys[::-1])


def _census_of_columns(like: float, user_hashes: Sharded, block: Block) -> Made:
    if block.span.space == USER:
        links = block.part(TRUST)
        history = digest(*user_hashes.against(links))
        return block.span, (TRUST, Summary.of([links])), {TRUSTEES.history: history}
    parts = [block.part(INTERACTIONS), block.part(AFTER)]
    history = np.add(*(digest(*user_hashes.against(part)) for part in parts))
    likes = np.add(*(liked(part, like).lengths for part in parts), dtype=np.int32)
    arrays = {ITEMS.history: history, (ITEM, LIKES): likes}
    return block.span, (INTERACTIONS, Summary.of(parts)), arrays


def _census_of_rows(trustee_hashes: Sharded, item_hashes: Sharded, block: Block) -> Made:
    parts = [block.part(INTERACTIONS), block.part(AFTER)]
    history = np.add(*(digest(*item_hashes.against(part)) for part in parts))
    history -= digest(*trustee_hashes.against(block.part(TRUST)))
    likes = np.add(*(part.lengths for part in parts), dtype=np.int32)
    return block.span, None, {USERS.history: history, (USER, LIKES): likes}
