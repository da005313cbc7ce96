"""Send loose entries to the blocks of the entities that are their rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import NO_TIME, Array
from hashrec_spark.engine.base import Blocks, Span, T
from hashrec_spark.engine.narrow import narrowed
from hashrec_spark.engine.spaces import Space, by_block, grouped_by
from hashrec_spark.kernels.grouping import Merge


class Entries(NamedTuple):
    """Loose entries on their way to the part of that name, in the blocks of ``space``."""

    part: str
    space: str
    keys: list[Any]
    """int32 index columns. The first is the row, which may be as ``Space.keys`` gives it."""
    values: Array
    times: Array | None = None
    merge: Merge = Merge.SUM
    events: Array | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Entries, narrowed(self._replace(keys=list(narrowed(self.keys))))


def spans(spaces: Iterable[Space]) -> list[Span]:
    return [span for space in spaces for span in space.spans]


def route(
    blocks: Blocks[T],
    source: Callable[[T], Iterable[Entries]],
    spaces: Sequence[Space],
    build: Callable[[Span, list[Entries]], Any],
) -> Blocks[Any]:
    """``build`` gets each part's entries, in no particular order, with rows counted in the span.

    Entries whose row is not in the space are left out.
    """
    targets = spans(spaces)
    split = partial(_split, source, {s.name: (s.bounds, s.cuts) for s in spaces}, targets)
    texts = {space.name: space for space in spaces if space.apart}
    return blocks.exchange(split, partial(_merge, build, targets, texts), targets)


def _taken(entries: Entries, chosen: Array) -> Entries:
    cells: dict[str, Any] = {
        name: None if (own := getattr(entries, name)) is None else own.take(chosen, 0)
        for name in ("values", "times", "events")
    }
    return entries._replace(keys=[key.take(chosen) for key in entries.keys], **cells)


def known(entries: Entries, columns: int = 1) -> Entries:
    """Those with no -1 among their first keys."""
    lacking = [k < 0 for k in entries.keys[:columns] if not _is_text(k) and k.min(initial=0) < 0]
    return _taken(entries, np.flatnonzero(~np.any(lacking, axis=0))) if lacking else entries


def _is_text(key: Any) -> bool:
    return isinstance(key, pa.Array)


def _split(
    source: Callable[[T], Iterable[Entries]],
    spaces: dict[str, tuple[tuple[int, ...], tuple[int, ...]]],
    targets: list[Span],
    block: T,
) -> Iterator[tuple[int, Entries]]:
    for entries in map(known, source(block)):
        first = next(n for n, span in enumerate(targets) if span.space == entries.space)
        (bounds, cuts), rows = spaces[entries.space], entries.keys[0]
        if _is_text(rows):
            yield from ((first + n, _taken(entries, chosen)) for n, chosen in by_block(rows, cuts))
            continue
        sizes = np.diff(bounds)
        if bounds[-1] <= 4 * len(rows):
            owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes).take(rows)
        else:
            owners = np.searchsorted(bounds[1:], rows, side="right")
        for number, chosen in grouped_by(owners, len(sizes)):
            own = _taken(entries, chosen)
            own.keys[0] = (own.keys[0] - bounds[number]).astype(np.min_scalar_type(sizes.max()))
            yield first + number, own


def _merge(
    build: Callable[[Span, list[Entries]], Any],
    targets: list[Span],
    apart: dict[str, Space],
    number: int,
    pieces: list[Any],
) -> Any:
    parts, span = [], targets[number]
    for name in sorted({piece.part for piece in pieces}):
        own = [piece for piece in pieces if piece.part == name]
        if not _is_text(own[0].keys[-1]):
            own.sort(key=lambda piece: piece.keys[-1][0])  # which leaves transposed columns sorted
        keys: list[Any] = [
            pa.concat_arrays(key) if _is_text(key[0]) else np.concatenate(key, dtype=np.int32)
            for key in zip(*(piece.keys for piece in own), strict=True)
        ]
        if _is_text(keys[0]):
            ids = keys[0].dictionary_encode()
            found = apart[span.space].find(ids.dictionary) - np.int32(span.start)
            keys[0] = found.take(np.asarray(ids.indices))
        values = np.concatenate([piece.values for piece in own])
        times = _filled([(piece.times, len(piece.values)) for piece in own], np.int64(NO_TIME))
        events = _filled([(piece.events, len(piece.values)) for piece in own], np.uint8(0))
        parts.append(known(own[0]._replace(keys=keys, values=values, times=times, events=events)))
    return build(span, [part for part in parts if len(part.values)])


def _filled(pieces: list[tuple[Array | None, int]], blank: np.generic) -> Array | None:
    """A column that only some pieces may have, each given with its length."""
    if all(own is None for own, _ in pieces):
        return None
    return np.concatenate([np.full(size, blank) if own is None else own for own, size in pieces])
