"""Interactions and trust, packed by user (for a tensor, by its first source)."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hashrec_spark.arrays import NO_TIME, Array, Csr
from hashrec_spark.core.attributes import tokens
from hashrec_spark.core.history import History
from hashrec_spark.engine.base import Blocks, Engine, R, T
from hashrec_spark.engine.chunks import Chunk
from hashrec_spark.engine.indexing import index, marked
from hashrec_spark.engine.packing import TOKEN, Block, Entries, Span, View, grouped, pack
from hashrec_spark.engine.routes import Made, Routes, make_arrays
from hashrec_spark.engine.sharded import Key, Sharded
from hashrec_spark.engine.sources import Source, Sources
from hashrec_spark.engine.spaces import Indexed, Relation, Space, read
from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.families import unpacking
from hashrec_spark.kernels.grouping import Merge, group
from hashrec_spark.layout import BASKET, EVENT, ITEM, TRUSTEE, TRUSTER, USER, Layout

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

INTERACTIONS, TRUST, ITEMS_TABLE, PROFILES = "interactions", "trust", "items", "profiles"
GUESTS = "guests"
SEEN = "seen"
"""Under a window, a further part: the interactions from before it too."""
NO_TOKEN = 0


@dataclass(frozen=True)
class Data:
    """``blocks`` have the parts ``interactions`` (of the goal alone), ``trust`` and ``profiles``
    (tokens), with repeats merged."""

    engine: Engine
    layout: Layout
    indexed: Indexed
    blocks: Blocks[Block]
    items: Source | None = None
    """The item table."""
    interactions: Sources | None = None
    guests: Source | None = None
    """The rows as they were given, with and without a user. Only they have the baskets."""

    @property
    def spaces(self) -> dict[str, Space]:
        return self.indexed.spaces

    @cached_property
    def counts(self) -> dict[str, int]:
        """Entities in each space, and distinct ``interactions`` and ``links``."""
        interactions, links, shared = map(int, reduce(add, self.blocks.map(_count)))
        if links and not shared and not self._a_trustee_has_interactions():
            raise DataError(
                "The trust table shares no user with the interactions. Check that both spell ids "
                "the same way: `007` is not `7`."
            )
        sizes = {name: len(self.spaces[name]) for name in self.layout.keys}
        return {**sizes, INTERACTIONS: interactions, "links": links}

    def arrays(
        self, blocks: Blocks[T], function: Callable[[T], Made], row_bytes: int = 32
    ) -> tuple[list[Any], dict[Key, Sharded]]:
        """``function`` gives a block's span, any small figures, and its rows by (space, name).

        Returns all the figures, and the arrays. Those of a space that is apart stay in the blocks.
        """
        apart = {name for name, space in self.spaces.items() if space.apart}
        return make_arrays(blocks, function, apart, row_bytes)

    def over(self, space: str, function: Callable[[Span], R]) -> Iterable[R]:
        """A small result for each span of a space, from wherever its arrays are."""
        own = self.spaces[space]
        return (
            self.engine.spread(own.spans).map(function) if own.apart else map(function, own.spans)
        )

    def everywhere(self) -> Data:
        """With ids of which any task can read all."""
        spaces = {name: space.everywhere(self.engine) for name, space in self.spaces.items()}
        return replace(self, indexed=replace(self.indexed, spaces=spaces))

    @cached_property
    def trustees(self) -> Routes:
        """Brings each of ``blocks`` the rows of the users whom its own users trust."""
        return Routes(self.blocks, self.spaces[USER], lambda block: block.part(TRUST).columns)

    def attributes(self) -> Csr:
        """The tokens of each item's row in the item table."""
        space = self.spaces[ITEM]
        if self.items is None:
            return Csr.empty(len(space))
        table = read(self.engine, {ITEMS_TABLE: Relation(self.items, (ITEM,), convert=_tokenised)})
        found = [np.empty((2, 0), np.int32), *table.consume(partial(_tokens_of, space))]
        keys = list(np.concatenate(found, axis=1))
        entries = group(len(space), keys, np.ones(len(keys[0]), np.float32), None, Merge.SUM)
        return entries.where(entries.columns != NO_TOKEN)

    def rows(self) -> dict[str, DataFrame]:
        """Interactions, and any trust, from which ``prepare`` packs the same blocks again."""
        keys = self.layout.keys
        ids = {key: self.spaces[key].ids for key in keys}
        found = {INTERACTIONS: unpacking.rows(self.blocks, INTERACTIONS, ids, self.layout.events)}
        if TRUST in self.indexed.relations:
            ids = {TRUSTER: ids[USER], TRUSTEE: self.trustees.bring(ids[USER])}
            found[TRUST] = unpacking.rows(self.blocks, TRUST, ids)
        return found

    def marking(self, relations: Mapping[str, Relation]) -> Data:
        """With further relations of known ids, for which nothing needs packing again."""
        return replace(self, indexed=marked(self.engine, self.indexed, relations))

    def require_room(self, space: str, bits: int) -> None:
        """The scan needs the codes of everything that it lists in one piece."""
        count, each = len(self.spaces[space]), -(-bits // 64) * 8
        if count * each > self.engine.budget:
            name = self.layout.names[self.layout.keys.index(space)]
            raise ConfigError(
                f"The codes of {count:,} {name} ids take {count * each / 2**20:.3g} MB, and "
                f"engine.broadcast_mb is {self.engine.settings.broadcast_mb:g}. Raise it, or lower "
                "model.bits."
            )

    def _a_trustee_has_interactions(self) -> bool:
        (active,) = self.arrays(self.blocks, _active)[1].values()
        return any(self.blocks.map(partial(_trusts_any, self.trustees.bring(active))))


def prepare(
    engine: Engine,
    layout: Layout,
    interactions: Sources,
    trust: Sources | None = None,
    extra: Mapping[str, Relation] | None = None,
    views: Mapping[str, View] | None = None,
    *,
    items: Source | None = None,
    profiles: Source | None = None,
    guests: Source | None = None,
) -> Data:
    """Index and pack rows that follow ``layout``. The spaces are named by ``layout.keys``.

    The ids of ``extra`` relations join the same spaces, and ``views`` of them, with rows in the
    first space, become further parts of the same blocks.
    """
    number_events = partial(_numbered, layout.events) if layout.events else None
    relations = {INTERACTIONS: Relation(interactions, layout.keys, True, number_events)}
    relations |= extra or {}
    parts = {INTERACTIONS: View(INTERACTIONS, tuple(range(len(layout.keys))), merge_rule(layout))}
    if trust is not None:
        relations[TRUST] = Relation(trust, (USER, USER), balances=True)
        parts[TRUST] = View(TRUST, merge=Merge.LATEST)
    if items is not None:
        relations[ITEMS_TABLE] = Relation(items, layout.keys[-1:], convert=_ids_alone)
    if profiles is not None:
        relations[PROFILES] = Relation(profiles, layout.keys[:1], convert=_tokenised)
        parts[PROFILES] = View(PROFILES, (0,))
    if guests is not None:
        relations[GUESTS] = Relation(guests, layout.keys[-1:], convert=_ids_alone)
    indexed = index(engine, relations, USER if len(layout.keys) == 2 else None)
    if not len(indexed.spaces[layout.keys[0]]):
        raise DataError("There are no interactions to learn from.")
    blocks = pack(indexed, {**parts, **(views or {})}, partial(_block, layout))
    return Data(engine, layout, indexed, blocks, items, interactions, guests)


def history_of(block: Block, rows: Array | None = None) -> History:
    if block.history:
        return block.history if rows is None else block.history.take(rows)
    entries = block.part(INTERACTIONS)
    return History.untimed(entries if rows is None else entries.take(rows))


def seen_part(block: Block) -> str:
    """The part that holds all that the block's users have had."""
    return SEEN if SEEN in block.parts else INTERACTIONS


def traits_of(block: Block, rows: Array | None = None) -> Csr:
    """The tokens of each user's profile."""
    entries = block.part(PROFILES) if rows is None else block.part(PROFILES).take(rows)
    return entries.where(entries.columns != NO_TOKEN)


def is_goal(layout: Layout) -> Array:
    """For each event type, or for the one of data without types."""
    return np.array([not layout.goal or name in layout.goal for name in layout.events or ("",)])


def model_relation(space: str) -> str:
    """The relation that holds a stored model's rows for a space."""
    return f"model {space}"


def merge_rule(layout: Layout) -> Merge:
    return Merge.LATEST if layout.values == "rating" else Merge.SUM


def liked(entries: Csr, positive_above: float = 0) -> Csr:
    """Only the likes; of trust, only the links that are trust."""
    return entries.where(entries.values > np.float32(positive_above))


def _block(layout: Layout, span: Span, parts: list[Entries]) -> Block:
    history, packed = None, []
    for entries in parts:
        if entries.part == INTERACTIONS:
            if entries.times is not None and layout.since is not None:
                packed.append(_of_goal(layout, entries)._replace(part=SEEN))
                undated = entries.times == NO_TIME
                entries = _where(entries, (entries.times >= layout.since) | undated)
            _, _, keys, values, times, _, events = entries
            if times is not None and (times == NO_TIME).all():
                times = None
            if len(keys) == 2 and (times is not None or events is not None):
                history = History.of(span.size, keys[0], keys[1], values, times, events)
            entries = _of_goal(layout, entries)
        packed.append(entries)
    return replace(grouped(span, packed), history=history)


def _of_goal(layout: Layout, entries: Entries) -> Entries:
    return entries if entries.events is None else _where(entries, is_goal(layout)[entries.events])


def _where(entries: Entries, kept: Array) -> Entries:
    _, _, keys, values, times, _, events = entries
    return entries._replace(
        keys=[key[kept] for key in keys],
        values=values[kept],
        times=None if times is None else times[kept],
        events=None if events is None else events[kept],
    )


def _numbered(events: tuple[str, ...], batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    if EVENT in columns:
        columns[EVENT] = pc.index_in(columns[EVENT], pa.array(events)).cast(pa.uint8())
    return pa.RecordBatch.from_pydict(
        {name: cells for name, cells in columns.items() if name != BASKET}
    )


def _ids_alone(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.select([0])


def _tokenised(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A row for each token, and one with ``NO_TOKEN`` so that no id is lost."""
    rows, found = tokens(batch.select(range(1, batch.num_columns)))
    ids = batch.column(0).take(np.concatenate((np.arange(len(batch)), rows)))
    return pa.RecordBatch.from_pydict({"id": ids, TOKEN: np.pad(found, (len(batch), 0))})


def _tokens_of(space: Space, chunk: Chunk) -> Array:
    rows = space.find(chunk.ids[0]).take(chunk.positions[0])
    return np.stack((rows, chunk.payload[TOKEN].astype(np.int32)))


def _count(block: Block) -> Array:
    interactions, links = block.part(INTERACTIONS), block.part(TRUST)
    both = np.count_nonzero(interactions.lengths * links.lengths)
    return np.array([len(interactions.values), len(links.values), both])


def _active(block: Block) -> Made:
    return block.span, None, {(USER, "active"): block.part(INTERACTIONS).lengths > 0}


def _trusts_any(chosen: Sharded, block: Block) -> bool:
    return bool(chosen.take(block.part(TRUST).columns).any())
