"""What attributes and profiles add: like items, the factors of new items, and segments."""

from __future__ import annotations

import numpy as np

from hashrec_spark.arrays import Array, Csr, from_half, to_half
from hashrec_spark.core.item_tables import ItemTables
from hashrec_spark.kernels.bits import pack
from hashrec_spark.kernels.columns import NEW, POPULARITY
from hashrec_spark.kernels.embedding import Embedding
from hashrec_spark.kernels.grouping import Merge, group

_TOKENS_AN_ITEM = 48
_KNOWN_A_TOKEN, _NEW_A_TOKEN, _ITEMS_A_TRAIT = 40, 10, 300
_RIDGE, _STEPS = 1.0, 20


def best_of_rows(table: Csr, keys: Array, most: int) -> Csr:
    """Each row's entries with the greatest ``keys``, greatest first."""
    rows = table.rows
    order = np.lexsort((-keys, rows))
    ordered = Csr(table.indptr, table.columns[order], table.values[order])
    return ordered.where(np.arange(len(rows)) - table.indptr[rows] < most)


def tf_idf(tokens: Csr) -> Csr:
    """Rows of length 1, over the tokens that two items or more share, numbered from 0."""
    _, numbers, counts = np.unique(tokens.columns, return_inverse=True, return_counts=True)
    described = np.count_nonzero(tokens.lengths)
    useful = (counts > 1) & (counts < described)
    rarity = np.log((described + 1) / counts).astype(np.float32)
    columns = (np.cumsum(useful, dtype=np.int32) - np.int32(1))[numbers]
    table = Csr(tokens.indptr, columns, rarity[numbers]).where(useful[numbers])
    table = best_of_rows(table, table.values, _TOKENS_AN_ITEM)
    lengths = np.sqrt(np.bincount(table.rows, np.square(table.values)))
    return table._replace(values=(table.values / lengths[table.rows]).astype(np.float32))


def by_attribute(attributes: Csr, users: Array, new: Array) -> Csr:
    """For each token, the known items that are popular and owe most to it, and some new ones."""
    count = int(attributes.columns.max(initial=-1)) + 1
    table = group(count, [attributes.columns, attributes.rows], attributes.values, None, Merge.SUM)
    known, fresh = table.where(users[table.columns] > 0), table.where(new[table.columns])
    parts = [
        best_of_rows(known, known.values * users[known.columns] ** 0.3, _KNOWN_A_TOKEN),
        best_of_rows(fresh, fresh.values, _NEW_A_TOKEN),
    ]
    keys = [np.concatenate([p.rows for p in parts]), np.concatenate([p.columns for p in parts])]
    return group(count, keys, np.concatenate([p.values for p in parts]), None, Merge.SUM)


def with_new_items(
    tables: ItemTables, embedding: Embedding, factors: Array, codes: Array
) -> tuple[Array, Array]:
    """The items' factors and codes, with those of the new ones made from their attributes."""
    new = tables.features[:, NEW] > 0
    known = (tables.features[:, POPULARITY] > 0) & (tables.attributes.lengths > 0)
    if new.any() and known.any():
        factors, codes = factors.copy(), codes.copy()
        own = _factors_of_new(tables.attributes, from_half(factors), known, new)
        factors[new], codes[new] = to_half(own), pack(embedding(own, is_query=False))
    return factors, codes


def as_if_new(tables: ItemTables, items: Array) -> ItemTables:
    """As they would be if nobody had met the items of a mask."""
    features = np.where(items[:, None], np.float32(0), tables.features)
    features[items, NEW] = 1
    users, new = np.where(items, np.float32(0), tables.users), features[:, NEW] > 0
    paired = {name: getattr(tables, name) for name in ("neighbours", "following", "by_trait")}
    return tables._replace(
        features=features,
        by_attribute=by_attribute(tables.attributes, users, new),
        **{name: table.where(~items[table.columns]) for name, table in paired.items()},
    )


def _factors_of_new(attributes: Csr, factors: Array, known: Array, new: Array) -> Array:
    """Factors for the ``new`` items, by a ridge regression on the tokens of the ``known`` ones.

    It predicts the direction. The length is that of an ordinary item, where the tokens say enough.
    """
    from scipy.sparse import csr_array

    shape = len(factors), int(attributes.columns.max(initial=0)) + 1
    matrix = csr_array(attributes[::-1], shape=shape)
    lengths = np.linalg.norm(factors[known], axis=1, keepdims=True)
    seen, directions = matrix[np.flatnonzero(known)], factors[known] / np.maximum(lengths, 1e-20)
    # Conjugate gradients, on every column at once.
    residual = direction = seen.T @ directions
    weights, norms = np.zeros_like(residual), np.square(residual).sum(axis=0)
    for _ in range(_STEPS):
        product = seen.T @ (seen @ direction) + np.float32(_RIDGE) * direction
        step = norms / np.maximum((direction * product).sum(axis=0), 1e-30)
        weights, residual = weights + step * direction, residual - step * product
        before, norms = norms, np.square(residual).sum(axis=0)
        direction = residual + norms / np.maximum(before, 1e-30) * direction
    return np.asarray(matrix[np.flatnonzero(new)] @ weights * lengths.mean(), np.float32)


def by_trait(counts: Csr, sizes: Array, shares: Array) -> Csr:
    """For each trait, by how much its users surely choose an item more often than everyone does.

    ``counts`` has how many of a trait's ``sizes`` users chose an item, and ``shares`` each item's
    share of all users. Two standard deviations come off, so that chance adds nothing.
    """
    size = sizes[counts.rows]
    expected = size * shares[counts.columns]
    excess = (counts.values - expected - 2 * np.sqrt(expected) - 1) / size
    table = counts._replace(values=excess.astype(np.float32)).where(excess > 0)
    return best_of_rows(table, table.values, _ITEMS_A_TRAIT)
