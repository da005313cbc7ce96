"""The arrays that belong to no entity, as they are stored.

A small one is in the description, as base64. The large ones are laid end to end, and cut into
numbered pieces of one length, each of which is a row.
"""

from __future__ import annotations

import base64
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from hashrec_spark.arrays import Array
from hashrec_spark.errors import StoreError

PIECE_BYTES = 2**16
_ALIGNMENT = 64


def describe(arrays: Mapping[str, Array]) -> dict[str, dict[str, Any]]:
    described, offset = {}, 0
    for name, array in arrays.items():
        if array.nbytes <= PIECE_BYTES:
            described[name] = encode(array)
        else:
            described[name] = {**_header(array), "offset": offset}
            offset += -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
    return described


def piece_count(described: Mapping[str, Mapping[str, Any]]) -> int:
    ends = (own["offset"] + _size(own) for own in described.values() if "offset" in own)
    return int(-(-max(ends, default=0) // PIECE_BYTES))


def to_pieces(arrays: Mapping[str, Array]) -> Array:
    """uint8 (pieces, PIECE_BYTES)."""
    described = describe(arrays)
    pieces = np.zeros((piece_count(described), PIECE_BYTES), np.uint8)
    for name, own in described.items():
        if "offset" in own:
            decode(own, pieces)[...] = arrays[name]
    return pieces


def from_pieces(
    described: Mapping[str, Mapping[str, Any]], found: Iterable[tuple[Array, Array]]
) -> dict[str, Array]:
    """``found`` has some pieces at a time, in any order, after their numbers."""
    pieces = np.empty((piece_count(described), PIECE_BYTES), np.uint8)
    missing = np.ones(len(pieces), np.bool_)
    for numbers, own in found:
        pieces[numbers], missing[numbers] = own, False
    if missing.any():
        raise StoreError(
            f"The stored model is damaged: {missing.sum():,} of the {len(pieces):,} rows that hold "
            "its item tables are missing. Roll back, or train afresh."
        )
    return {name: decode(own, pieces) for name, own in described.items()}


def encode(array: Array) -> dict[str, Any]:
    return {**_header(array), "bytes": base64.b64encode(array.tobytes()).decode()}


def decode(stored: Mapping[str, Any], pieces: Array | None = None) -> Array:
    data = pieces if "offset" in stored else bytearray(base64.b64decode(stored["bytes"]))
    kind = descr_to_dtype(stored["type"])
    return np.ndarray(stored["shape"], kind, data, stored.get("offset", 0))


def _header(array: Array) -> dict[str, Any]:
    if array.dtype.hasobject:
        raise TypeError("An array of Python objects cannot be stored.")
    return {"type": dtype_to_descr(array.dtype), "shape": list(array.shape)}


def _size(stored: Mapping[str, Any]) -> int:
    return int(descr_to_dtype(stored["type"]).itemsize * np.prod(stored["shape"]))
