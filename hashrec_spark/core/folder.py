"""The folder that serving reads: one JSON file, and arrays that are mapped rather than read."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.errors import StoreError
from hashrec_spark.kernels.bits import hash_texts
from hashrec_spark.kernels.texts import find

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


class Ids(NamedTuple):
    """The items' ids as text, in the order of their hashes. Nothing is built when it is loaded."""

    hashes: Array
    starts: Array
    letters: Array

    @classmethod
    def of(cls, texts: list[str]) -> Ids:
        encoded = [text.encode(errors="surrogatepass") for text in texts]
        starts = np.array([0, *accumulate(map(len, encoded))], np.int64)
        letters = np.frombuffer(bytearray().join(encoded), np.uint8)
        return cls(hash_texts(starts, letters), starts, letters)

    def texts(self, indexes: Array) -> list[str]:
        letters = self.letters.data
        ends = zip(self.starts[indexes].tolist(), self.starts[indexes + 1].tolist(), strict=True)
        return [str(letters[start:stop], "utf-8") for start, stop in ends]

    def find(self, texts: list[str]) -> Array:
        """int32 indexes, and -1 for an id that is not there."""
        return find(self, Ids.of(texts))
