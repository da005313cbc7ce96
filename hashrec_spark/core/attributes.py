"""Turn the cells of an item table or a profile table into tokens: numbers that name a trait."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hashrec_spark.arrays import Array
from hashrec_spark.kernels.bits import hash_ids

_WORDS = 200  # of one cell
_NOT_A_WORD = r"[^\pL\pN]+"


def tokens(table: pa.RecordBatch) -> tuple[Array, Array]:
    """Each token's row, and the token as a non-negative int32. A row's depend on that row alone.

    A cell gives its value, each member of a list, each word of a text, the size of a number, and
    the month and year of a date.
    """
    rows, hashes = [np.empty(0, np.int64)], [np.empty(0, np.uint64)]
    for name, column in zip(table.schema.names, table.columns, strict=True):
        salt = hash_ids(pa.array([name.lower()], pa.large_string()))
        for kind, (own, texts) in enumerate(_texts(np.arange(len(table)), column)):
            present = pc.fill_null(pc.not_equal(texts, ""), False)
            rows.append(own[np.asarray(present)])
            found = hash_ids(texts.filter(pa.array(present)).cast(pa.large_string()))
            hashes.append(found ^ (salt * np.uint64(2 * kind + 1)))
    return np.concatenate(rows), (np.concatenate(hashes) >> np.uint64(33)).astype(np.int32)


def _texts(rows: Array, cells: pa.Array) -> Iterator[tuple[Array, pa.Array]]:
    kind, types = cells.type, pa.types
    if types.is_dictionary(kind):
        yield from _texts(rows, cells.dictionary_decode())
    elif types.is_list(kind) or types.is_large_list(kind):
        yield from _texts(rows[np.asarray(pc.list_parent_indices(cells))], cells.flatten())
    elif types.is_string(kind) or types.is_large_string(kind):
        lowered = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
        yield rows, lowered
        words = pc.split_pattern_regex(lowered, _NOT_A_WORD, max_splits=_WORDS)
        parents = np.asarray(pc.list_parent_indices(words))
        several = np.bincount(parents, minlength=len(rows))[parents] > 1
        yield rows[parents[several]], words.flatten().filter(pa.array(several))
    elif types.is_boolean(kind):
        yield rows, cells.cast(pa.string())
    elif types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        numbers = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        rows, numbers = rows[np.isfinite(numbers)], numbers[np.isfinite(numbers)]
        yield rows, pa.array(numbers).cast(pa.string())
        size = np.sign(numbers) * np.log2(1 + np.abs(numbers))
        for steps in (1, 3):
            yield rows, pa.array(np.floor(size * steps)).cast(pa.string())
    elif types.is_date(kind) or types.is_timestamp(kind):
        moments = cells.cast(pa.timestamp("us"), safe=False)
        for pattern in ("%Y", "%Y-%m"):
            yield rows, pc.strftime(moments, pattern)
