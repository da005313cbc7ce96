"""A digest of each entity's rows, by which an update tells whose have changed."""

from __future__ import annotations

from functools import partial

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.families.data import INTERACTIONS, Data
from hashrec_spark.families.lhtd.rows import columns
from hashrec_spark.kernels.history import row_digests

HISTORY = "history"


def histories(data: Data) -> dict[tuple[str, str], Sharded]:
    spaces = [data.spaces[name] for name in data.layout.keys]
    totals = [np.zeros(len(space), np.uint64) for space in spaces]
    digests = partial(_digests, [space.hashes for space in spaces])
    for found in data.blocks.map(digests, 16 * len(spaces) * data.counts[INTERACTIONS]):
        for total, (members, sums) in zip(totals, found, strict=False):
            total[members] += sums
    pairs = zip(spaces, totals, strict=True)
    return {(space.name, HISTORY): Sharded.of(data.engine, [total]) for space, total in pairs}


def _digests(hashes: list[Sharded], block: Block) -> list[tuple[Array, Array]]:
    keys, values = columns(block), block.part(INTERACTIONS).values
    if not len(values):
        return []
    ids = np.column_stack([own.take(key) for own, key in zip(hashes, keys, strict=True)])
    digests, found = row_digests(ids, values.view(np.uint32).copy()), []
    for own, key in zip(hashes, keys, strict=True):
        sums = np.zeros(len(own), np.uint64)
        np.add.at(sums, key, digests)
        members = np.flatnonzero(sums)
        found.append((members, sums[members]))
    return found
