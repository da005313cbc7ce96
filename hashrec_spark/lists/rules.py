"""Turn the rules' columns of the item and profile tables into the core's plain arrays."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.core.rules import Rules, Segment, as_text
from hashrec_spark.engine.base import Shared
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.spaces import Space
from hashrec_spark.errors import DataError
from hashrec_spark.families.data import Data
from hashrec_spark.families.stored import CHANGED
from hashrec_spark.kernels.grouping import Merge, group
from hashrec_spark.kernels.selection import Caps
from hashrec_spark.lists import tables
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.progress import log

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_BOOSTS = 1e-12, 1e12


class Segments(NamedTuple):
    """Users who share their values of ``match`` share a catalogue."""

    numbers: Sharded
    """int32, for each user: their place in ``distinct``."""
    distinct: Shared[list[Segment]]


class SharedRules(NamedTuple):
    items: Shared[Rules]
    segments: Segments | None = None


def read(
    data: Data, settings: RecommendSettings, items: DataFrame | None, profiles: DataFrame | None
) -> SharedRules | None:
    """None if there are no rules. ``.items.load()`` is indexed like the space of the targets."""
    return from_tables(data, settings, *tables.selected(settings, items, profiles))


def from_tables(
    data: Data, settings: RecommendSettings, items: DataFrame | None, profiles: DataFrame | None
) -> SharedRules | None:
    """The tables have ``id`` as text, and a column for each rule, as ``tables.selected`` has it."""
    if items is None:
        return None
    pieces = list(data.engine.scan([(items, as_tables)]).consume(lambda table: table))
    if not pieces:
        raise DataError(f"recommend.{settings.rules[0]} is set, and the item table has no rows.")
    rules = _item_rules(data.spaces[data.layout.keys[-1]], settings, pa.concat_tables(pieces))
    shared = data.engine.share(rules)
    return SharedRules(shared, None if profiles is None else _segments(data, shared, profiles))


def as_tables(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    if own := [batch for batch in batches if len(batch)]:
        yield pa.Table.from_batches(own)


def _item_rules(space: Space, settings: RecommendSettings, table: pa.Table) -> Rules:
    size, indexes = len(space), indexes_of(space, table)
    table, indexes = table.filter(indexes >= 0), indexes[indexes >= 0]
    arrays: dict[str, Array] = {}
    spec: dict[str, Any] = {}
    for name in {"eligible", "promoted"} & set(table.column_names):
        arrays[name] = np.zeros(size, np.bool_)
        arrays[name][indexes] = table[name].fill_null(False).to_numpy()
    if settings.boost:
        arrays["boost"] = np.ones(size, np.float32)
        arrays["boost"][indexes] = np.nan_to_num(table["boost"].to_numpy(), nan=1).clip(*_BOOSTS)
    if settings.promote:
        spec["slots"] = settings.promote.slots
    for pair, column in enumerate(settings.match):
        rows, numbers, texts = values_of(table[f"match_{pair}"])
        members = _sparse(len(texts), numbers, indexes[rows])
        arrays[f"starts_{pair}"], arrays[f"items_{pair}"] = members[:2]
        spec.setdefault("match", []).append([column, texts])

    capped = {f"cap_{n}": min(most, 2**31 - 1) for n, most in enumerate(settings.max_per.values())}
    if capped := capped | ({"group_0": 1} if settings.group else {}):
        holders, labels, firsts = [], [], [0]
        for name in capped:
            rows, numbers, texts = values_of(table[name])
            holders.append(indexes[rows])
            labels.append(numbers + np.int32(firsts[-1]))
            firsts.append(firsts[-1] + len(texts))
        pairs = np.concatenate(holders), np.concatenate(labels)
        limits = np.repeat(np.array(list(capped.values()), np.int32), np.diff(firsts))
        caps = Caps(limits, *_sparse(size, *pairs)[:2], *_sparse(len(limits), *pairs[::-1])[:2])
        arrays |= caps._asdict()
        spec |= {"capped": firsts, "grouped": bool(settings.group)}
    return Rules(arrays, spec)


def _segments(data: Data, rules: Shared[Rules], profiles: DataFrame) -> Segments:
    """Each task numbers its own profiles, so only a number a user reaches the driver."""
    space, columns = data.spaces[data.layout.keys[0]], rules.load().numbers
    distinct: dict[Segment, int] = {((),) * len(columns): 0}
    numbers = np.zeros(len(space), np.int32)
    scanned = space.near(data.engine.scan([(profiles, as_tables)]))
    for users, places, segments in scanned.consume(partial(_own_segments, space, rules)):
        known = [distinct.setdefault(segment, len(distinct)) for segment in segments]
        numbers[users] = np.array(known, np.int32)[places]
    for pair, (column, values) in enumerate(columns.items()):
        # An update's few users may all lack one.
        if not (space.has(CHANGED) or any(segment[pair] for segment in distinct)):
            raise DataError(
                f"recommend.match: no profile has a `{column}` that any item has. The items have "
                f"{', '.join(map(repr, list(values)[:3])) or 'no values'}; case and blanks matter."
            )
    unmatched = np.array([not all(segment) for segment in distinct])[numbers]
    if unmatched.any():
        log.warning(
            "recommend.match: %s of %s users, such as %r, have no profile or no value that an item "
            "has, and so are matched with no item.",
            f"{unmatched.sum():,}",
            f"{len(space):,}",
            space.ids.take(np.flatnonzero(unmatched)[:1])[0].as_py(),
        )
    return Segments(Sharded.of(data.engine, [numbers]), data.engine.share(list(distinct)))


def _own_segments(
    space: Space, shared: Shared[Rules], table: pa.Table
) -> tuple[Array, Array, list[Segment]]:
    rules, users = shared.load(), indexes_of(space, table)
    table, users = table.filter(users >= 0), users[users >= 0]
    # Rows with the same values have the same sum of random numbers, so one row speaks for them.
    sums, random = np.zeros(len(table), np.uint64), np.random.default_rng(0)
    for column in table.columns[1:]:
        rows, numbers, texts = values_of(column)
        np.add.at(sums, rows, random.integers(2**64, size=len(texts), dtype=np.uint64)[numbers])
    _, firsts, places = np.unique(sums, return_index=True, return_inverse=True)
    values = zip(*(column.take(firsts).to_pylist() for column in table.columns[1:]), strict=True)
    segments = [rules.segment(dict(zip(rules.numbers, own, strict=True))) for own in values]
    return users, places.astype(np.int32), segments


def indexes_of(space: Space, table: pa.Table) -> Array:
    return space.find(table["id"].cast(pa.large_string()).combine_chunks())


def values_of(column: pa.ChunkedArray) -> tuple[Array, Array, list[str]]:
    """Of each value, or entry of a list, its row and its place in the sorted distinct texts."""
    values, rows = column.combine_chunks(), np.arange(len(column))
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        lengths = pc.list_value_length(values).fill_null(0)
        values, rows = values.flatten(), np.repeat(rows, np.asarray(lengths))
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    own = [as_text(value) for value in encoded.dictionary.to_pylist()]
    texts = sorted(set(own) - {""})
    places = {text: place for place, text in enumerate(texts)}
    numbers = np.array([places.get(text, -1) for text in own], np.int32)[encoded.indices]
    return rows[numbers >= 0], numbers[numbers >= 0], texts


def _sparse(count: int, rows: Array, columns: Array) -> Csr:
    return group(count, [rows, columns], np.ones(len(rows), np.float32), None, Merge.SUM)
