"""Interactions and trust, packed by user (for a tensor, by its first source)."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.engine.base import Blocks, Engine
from hashrec_spark.engine.packing import Block, View, pack
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.sources import Sources
from hashrec_spark.engine.spaces import Indexed, Relation, Space, index, marked
from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.kernels.grouping import Merge
from hashrec_spark.layout import USER, Layout

INTERACTIONS, TRUST = "interactions", "trust"


@dataclass(frozen=True)
class Data:
    """``blocks`` have the parts ``interactions`` and ``trust``, with repeats merged."""

    engine: Engine
    layout: Layout
    indexed: Indexed
    blocks: Blocks[Block]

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

    def require_fit(self, arrays: Iterable[Sharded]) -> None:
        """Refuse, before the first iteration, a model that the engine could not carry."""
        maps = (rows for s in self.spaces.values() for rows in (s.hashes, s.ids, s.membership))
        self.engine.require_room(shard for rows in (*arrays, *maps) for shard in rows.shards)

    def _a_trustee_has_interactions(self) -> bool:
        lengths = self.blocks.map(lambda block: block.part(INTERACTIONS).lengths > 0)
        return any(self.blocks.map(partial(_trusts_any, Sharded.of(self.engine, lengths))))


def prepare(
    engine: Engine,
    layout: Layout,
    interactions: Sources,
    trust: Sources | None = None,
    extra: Mapping[str, Relation] | None = None,
    views: Mapping[str, View] | None = None,
) -> Data:
    """Index and pack rows that follow ``layout``. The spaces are named by ``layout.keys``.

    The ids of ``extra`` relations join the same spaces, and ``views`` of them, with rows in the
    first space, become further parts of the same blocks.
    """
    relations = {INTERACTIONS: Relation(interactions, layout.keys, balances=True), **(extra or {})}
    parts = {INTERACTIONS: View(INTERACTIONS, tuple(range(len(layout.keys))), merge_rule(layout))}
    if trust is not None:
        relations[TRUST] = Relation(trust, (USER, USER), balances=True)
        parts[TRUST] = View(TRUST, merge=Merge.LATEST)
    indexed = index(engine, relations)
    if not len(indexed.spaces[layout.keys[0]]):
        raise DataError("There are no interactions to learn from.")
    return Data(engine, layout, indexed, pack(indexed, {**parts, **(views or {})}))


def model_relation(space: str) -> str:
    """The relation that holds a stored model's rows for a space."""
    return f"model {space}"


def merge_rule(layout: Layout) -> Merge:
    return Merge.LATEST if layout.values == "rating" else Merge.SUM


def liked(entries: Csr, positive_above: float = 0) -> Csr:
    """Only the likes; of trust, only the links that are trust."""
    return entries.where(entries.values > np.float32(positive_above))


def _count(block: Block) -> Array:
    interactions, links = block.part(INTERACTIONS), block.part(TRUST)
    both = np.count_nonzero(interactions.lengths * links.lengths)
    return np.array([len(interactions.values), len(links.values), both])


def _trusts_any(chosen: Sharded, block: Block) -> bool:
    return bool(chosen.take(block.part(TRUST).columns).any())
