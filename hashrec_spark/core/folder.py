"""The folder that serving reads: one JSON file, and arrays that are mapped rather than read."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import Array
from hashrec_spark.errors import StoreError
from hashrec_spark.kernels.bits import hash_ids

DESCRIPTION = "hashrec-model.json"
VERSION = 1


def write(folder: Path, arrays: Mapping[str, Array], description: Mapping[str, Any]) -> None:
    # Under a name of their own, so that a load during a new export cannot mix two models.
    own = folder / f"arrays-{uuid.uuid4().hex[:12]}"
    own.mkdir(parents=True)
    for name, array in arrays.items():
        np.save(own / f"{name}.npy", np.asarray(array, order="C"), allow_pickle=False)
    contents = {"version": VERSION, "folder": own.name, "arrays": list(arrays), **description}
    (folder / DESCRIPTION).write_text(json.dumps(contents), "utf-8")


def read(folder: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    if not (folder / DESCRIPTION).is_file():
        raise StoreError(
            f"{folder} holds no model for serving. Write one with "
            f"`hashrec export --set export.content=model --export {folder}`."
        )
    try:
        description = json.loads((folder / DESCRIPTION).read_text("utf-8"))
        if description["version"] != VERSION:
            raise StoreError(f"{folder} is from another release of hashrec-spark. Export it again.")
        own = folder / description["folder"]
        # Nothing writes to them, but numba would compile every kernel again for read-only arrays.
        arrays = {n: np.load(own / f"{n}.npy", mmap_mode="c") for n in description["arrays"]}
    except (OSError, ValueError, EOFError) as error:
        raise StoreError(f"The model in {folder} is incomplete or damaged: {error}") from None
    return {name: np.asarray(array) for name, array in arrays.items()}, description


class Ids:
    """The items' ids as text, in the order of their hashes. Nothing is built when it is loaded."""

    def __init__(self, hashes: Array, starts: Array, letters: Array) -> None:
        self._hashes, buffers = hashes, [None, pa.py_buffer(starts), pa.py_buffer(letters)]
        self._texts = pa.Array.from_buffers(pa.large_string(), len(hashes), buffers)

    @staticmethod
    def as_arrays(ids: pa.Array) -> dict[str, Array]:
        """What the constructor takes."""
        _, offsets, letters = ids.buffers()
        starts = np.frombuffer(offsets, np.int64, len(ids) + 1, 8 * ids.offset)
        found = np.frombuffer(letters, np.uint8)
        return {"hashes": hash_ids(ids), "starts": starts, "letters": found}

    def texts(self, indexes: Array) -> list[str]:
        return list(self._texts.take(indexes).to_pylist())

    def find(self, texts: list[str]) -> Array:
        """int32 indexes, and -1 for an id that is not there."""
        hashes = hash_ids(pa.array(texts, pa.large_string()))
        firsts, ends = (np.searchsorted(self._hashes, hashes, side) for side in ("left", "right"))
        found = np.full(len(texts), -1, np.int32)
        # Two ids may share a hash. They are neighbours, then.
        while len(rows := np.flatnonzero(firsts < ends)):
            for row, text in zip(rows.tolist(), self.texts(firsts[rows]), strict=True):
                if text == texts[row]:
                    found[row] = firsts[row]
            firsts += 1
        return found
