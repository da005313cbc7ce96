"""Count and pair the items over all users, with or without the rows that are held out."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core import content
from hashrec_spark.core.history import History
from hashrec_spark.core.holdout import Holdout
from hashrec_spark.core.item_tables import ItemTables, item_features
from hashrec_spark.core.reading import Reading
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.families import cooccurrence
from hashrec_spark.families.cooccurrence import Histories, Recipe
from hashrec_spark.families.data import Data, history_of, traits_of
from hashrec_spark.families.dtmf.survey import Survey
from hashrec_spark.kernels import timeline
from hashrec_spark.kernels.grouping import Merge, group
from hashrec_spark.kernels.timeline import AGE, DISLIKE, DISLIKES, LIKE, USERS
from hashrec_spark.layout import ITEM, USER

RECIPES = [Recipe(by_length=0.6, by_row=0.7, by_column=0.3), Recipe(ordered=True, by_column=0.45)]
# Both tables together have this many entries for each that a user may read, within two bounds.
_ENTRIES_A_READ, _FEWEST_ENTRIES, _MOST_ENTRIES, _WIDEST = 1200, 2e6, 5e6, 400
_LEAST_SEGMENT, _EVENTS_A_TRAIT = 20, 50


@dataclass(frozen=True)
class Visible:
    """A block's histories, less what ``holdout`` holds out."""

    reading: Reading
    holdout: Holdout | None
    user_hashes: Sharded
    item_hashes: Sharded

    def split(self, block: Block) -> tuple[History, Array, Array]:
        """The whole histories, the events that are held out, and the users who are examples."""
        assert self.holdout
        history, users = history_of(block), self.user_hashes.slice(*block.span[1:])
        liked = self.reading.kinds_of(history) == LIKE
        return history, *self.holdout.split(history, liked, users, self.item_hashes.whole())

    def __call__(self, block: Block) -> History:
        if self.holdout is None:
            return history_of(block)
        history, held, _ = self.split(block)
        return history.where(~held)

    def latest(self, history: History, limit: int) -> History:
        arrays = history.indptr, history.items, history.times, self.item_hashes.whole()
        return history.where(timeline.latest(*arrays, limit))


def build(data: Data, survey: Survey, attributes: Csr, holdout: Holdout | None) -> ItemTables:
    """``attributes`` are the items' TF-IDF rows."""
    size = len(data.spaces[ITEM])
    visible = Visible(survey.reading, holdout, data.spaces[USER].hashes, data.spaces[ITEM].hashes)
    tallies = tallied(data, visible, survey.now_under(holdout), survey.span)
    users = tallies[:, USERS]
    new = (attributes.lengths > 0) & (users + tallies[:, DISLIKES] == 0)
    recipes = RECIPES[: 1 + survey.timed]
    read = partial(histories, visible, survey)
    entries = min(max(_ENTRIES_A_READ * survey.reads, _FEWEST_ENTRIES), _MOST_ENTRIES)
    widths = _widths(users, entries / len(recipes))
    paired = cooccurrence.tables(data.engine, data.blocks, read, recipes, users, widths)
    return ItemTables(
        item_features(tallies, new),
        paired[0],
        paired[1] if survey.timed else Csr.empty(size),
        attributes,
        content.by_attribute(attributes, users, new),
        *_segments(data, visible, survey.traits),
    )


def tallied(data: Data, visible: Visible, now: int, span: float) -> Array:
    """``kernels.timeline.tally`` over all blocks."""
    tallies = np.zeros((len(data.spaces[ITEM]), timeline.TALLIES), np.float32)
    count = partial(_tally, visible, now, span, len(tallies))
    for own in data.blocks.map(count, tallies.nbytes * data.blocks.count):
        ages = np.maximum(tallies[:, AGE], own[:, AGE])
        tallies += own
        tallies[:, AGE] = ages
    return tallies


def _widths(users: Array, entries: float) -> Array:
    """The rows of popular items are read most often, so they are the longest."""
    for factor in 2.0 ** np.arange(6, -1, -0.25):
        widths = np.minimum(factor * np.sqrt(users), _WIDEST).astype(np.int64)
        if widths.sum() <= entries:
            break
    return np.asarray(np.maximum(widths, 8 * (users > 0)))


def _tally(visible: Visible, now: int, span: float, size: int, block: Block) -> Array:
    history, reading = visible(block), visible.reading
    kinds = reading.kinds_of(history)
    events = history.entries._replace(values=reading.relative(history, kinds))
    return timeline.tally(events, history.times, kinds, now, span, size)


def histories(visible: Visible, survey: Survey, block: Block) -> list[Histories]:
    history, seeds = visible(block), visible.user_hashes.slice(*block.span[1:])
    history = history.where(visible.reading.kinds_of(history) != DISLIKE)
    distinct = history.where(timeline.last_of_each(history.entries))
    found = [visible.latest(distinct, survey.paired).entries]
    if survey.timed:
        history = visible.latest(history, survey.followed)
        found.append(
            history.entries._replace(values=timeline.places_back(history.indptr, history.times))
        )
    return [Histories(block.span.start, entries, seeds) for entries in found]


def _segments(data: Data, visible: Visible, traits: Array) -> tuple[Array, Csr]:
    if not len(traits):
        return traits, Csr.empty(0)
    counts, sizes = Csr.empty(len(traits) + 1), np.zeros(len(traits) + 1)
    for own, members in data.blocks.map(partial(_chosen_by_trait, visible, traits)):
        keys = [
            np.concatenate((counts.rows, own.rows)),
            np.concatenate((counts.columns, own.columns)),
        ]
        values = np.concatenate((counts.values, own.values))
        counts, sizes = group(len(sizes), keys, values, None, Merge.SUM), sizes + members
    everyone, shares = counts.take(np.array([len(traits)])), np.zeros(len(data.spaces[ITEM]))
    shares[everyone.columns] = everyone.values / max(sizes[-1], 1)
    table = content.by_trait(counts.take(np.arange(len(traits))), np.maximum(sizes, 1), shares)
    # On the scale on which the most popular item has 1.
    table = table._replace(values=table.values / np.float32(max(shares.max(), 1e-9)))
    return traits, table.where(sizes[table.rows] >= _LEAST_SEGMENT)


def _chosen_by_trait(visible: Visible, traits: Array, block: Block) -> tuple[Csr, Array]:
    """How many users of each trait, and then of all, lately liked each item; and their number."""
    from scipy.sparse import csr_array, vstack

    history = visible(block)
    history = history.where(visible.reading.kinds_of(history) == LIKE)
    history = history.where(timeline.last_of_each(history.entries))
    liked, own = visible.latest(history, _EVENTS_A_TRAIT).entries, traits_of(block)
    own = own.where(np.isin(own.columns, traits) & (liked.lengths > 0)[own.rows])
    cells = np.searchsorted(traits, own.columns), own.rows
    members = csr_array((np.ones(len(cells[0]), "f4"), cells), shape=(len(traits), block.span.size))
    members = vstack((members, csr_array((liked.lengths > 0)[None].astype("f4"))), "csr")
    shape = block.span.size, len(visible.item_hashes)
    ones = np.ones(len(liked.columns), np.float32)
    counts = members @ csr_array((ones, liked.columns, liked.indptr), shape=shape)
    found = Csr(counts.indptr.astype(np.int64), counts.indices.astype(np.int32), counts.data)
    return found, np.diff(members.indptr)
