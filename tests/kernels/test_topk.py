import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hashrec_spark.kernels import clustering, topk
from hashrec_spark.kernels.bits import pack, unpack
from hashrec_spark.kernels.topk import catalogue, nearest
from tests.support import csr


def brute_force(items, order, queries, weights, barred, n):
    found, distances = np.full((2, len(queries), n), -1)
    for row, (codes, own) in enumerate(zip(queries, weights, strict=True)):
        allowed = order[~barred[row, order]]
        apart = own @ (codes[:, None] != items[allowed]).sum(axis=2)
        top = np.argsort(apart, kind="stable")[:n]
        found[row, : len(top)], distances[row, : len(top)] = allowed[top], apart[top]
    return found, distances


def check_scan(seed, bits, size, n, codes, heaviest, distinct):
    random = np.random.default_rng(seed)
    pool = random.choice([-1, 1], (distinct, bits))
    items = pool[random.integers(distinct, size=size)]
    queries = np.vstack((pool, -pool))[random.integers(2 * distinct, size=(70, codes))]
    weights = random.integers(heaviest > 1, heaviest + 1, (70, codes)) if heaviest > 1 else None
    order = random.permutation(size)[: random.integers(size // 2, size + 1)]
    barred = random.random((70, size)) < random.choice([0, 0.1, 1], (70, 1))

    packed = pack(queries.reshape(-1, bits)).reshape(70, codes, -1)
    found = nearest(catalogue(pack(items), bits, order), packed, n, csr(barred), weights)
    weights = np.ones((70, codes), int) if weights is None else weights
    np.testing.assert_array_equal(found, brute_force(items, order, queries, weights, barred, n))


@given(
    seed=st.integers(0, 10**6),
    bits=st.integers(8, 256),
    size=st.integers(1, 1500),
    n=st.sampled_from([1, 10, 200]),
    codes=st.integers(1, 4),
    heaviest=st.sampled_from([1, 16]),
    distinct=st.sampled_from([1, 5, 1000]),
)
def test_the_scan_equals_brute_force(seed, bits, size, n, codes, heaviest, distinct):
    check_scan(seed, bits, size, n, codes, heaviest, distinct)


def test_distances_of_255_and_256_are_told_apart():
    items = np.ones((2, 256))
    items[1, 0] = -1
    found = nearest(catalogue(pack(items), 256, np.arange(2)), pack(-items[:1]), 2)
    assert [part.tolist() for part in found] == [[[1, 0]], [[255, 256]]]


def test_items_that_come_ever_nearer_do_not_overflow_the_buffer():
    items = np.repeat(np.triu(np.ones((256, 256))), 20, axis=0)
    found, distances = nearest(catalogue(pack(items), 256, np.arange(5120)), pack(-items[:1]), 30)
    assert found[0].tolist() == [*range(5100, 5120), *range(5080, 5090)]
    assert distances[0].tolist() == [1] * 20 + [2] * 10


@pytest.mark.slow
def test_the_scan_is_the_same_on_a_cpu_without_avx2(tmp_path):
    program = "from tests.kernels.test_topk import *; check_scan(1, 100, 900, 10, 2, 16, 1000)"
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=os.environ | plain, check=True)


def planted(random, count, bits, kinds=40):
    """Codes around some prototypes, many of them equal."""
    prototypes = np.random.default_rng(0).choice([-1, 1], (kinds, bits))
    flipped = random.random((count, bits)) < random.choice([0, 0.05, 0.1], (count, 1))
    return prototypes[random.integers(kinds, size=count)] * (1 - 2 * flipped)


def probed(catalogue, items, query, weights, barred, n, slack):
    """The search of an index for one query, a tile at a time. None if it ends in a whole scan."""
    tile_of, ranked = catalogue.tiles.positions // 256, catalogue.items
    members = [items[tile_of == tile] for tile in range(len(catalogue.tiles.planes))]
    centres = [np.where(own.sum(axis=0) > 0, 1, -1) for own in members]
    near = [
        weights @ ((query != centre).sum(axis=1) - min(32, (own != centre).sum(axis=1).max() // 2))
        for own, centre in zip(members, centres, strict=True)
    ]
    read, found = [], None
    for tile in np.argsort(near, kind="stable")[:24]:
        if found and 0 <= found[1][0, -1] < near[tile] - slack * weights.sum():
            return found
        read.append(tile)
        order = ranked[np.isin(tile_of[ranked], read)]
        found = brute_force(items, order, query[None], weights[None], barred[None], n)
    return None


@pytest.mark.parametrize(("bits", "codes", "n"), [(128, 1, 10), (93, 1, 300), (40, 2, 30)])
def test_an_index_reads_the_near_tiles_and_keeps_to_filters(monkeypatch, bits, codes, n):
    for name, value in {"INDEXED_FROM": 1, "_PROBES": (4, 24), "_ITEMS_A_PROBE": 256}.items():
        monkeypatch.setattr(topk, name, value)
    random, size = np.random.default_rng(bits), 16_000
    items, queries = planted(random, size, bits), planted(random, 12, bits)
    queries = np.where(random.random((12, codes, bits)) < 0.05, 1, queries[:, None])
    weights, barred = random.integers(1, 1 + codes**2, (12, codes)), random.random((12, size)) < 0.2
    barred[0], barred[1, 5:] = True, True
    listed = random.permutation(size)[:-100]
    index, order = topk.Index(listed), listed[random.random(len(listed)) < 0.7]
    own = index.catalogue(pack(items), bits, order)
    asked = pack(queries.reshape(-1, bits)).reshape(12, codes, -1), n, csr(barred), weights

    exact = np.array(brute_force(items, order, queries, weights, barred, n))
    np.testing.assert_array_equal(nearest(own, *asked), exact)
    index.slack, through_tiles = -3, 0
    found = np.array(nearest(own, *asked))
    for row, query in enumerate(queries):
        twin = probed(own, items, query, weights[row], barred[row], n, index.slack)
        through_tiles += twin is not None
        np.testing.assert_array_equal(
            found[:, row], np.array(twin)[:, 0] if twin else exact[:, row]
        )
    assert 5 <= through_tiles <= 10


def test_centres_that_have_an_index_of_their_own_still_lead_to_the_nearest(monkeypatch):
    monkeypatch.setattr(topk, "INDEXED_FROM", 1)
    monkeypatch.setattr(topk, "_NESTED_FROM", 100)
    monkeypatch.setattr(topk, "_PROBES", (1, 2, 16))
    random, order = np.random.default_rng(0), np.arange(60_000, dtype=np.int32)
    items, queries = pack(planted(random, len(order), 64)), pack(planted(random, 100, 64))
    exact = nearest(catalogue(items, 64, order), queries, 5)[1]
    own = topk.Index(order, slack=2).catalogue(items, 64, order)
    assert own.centres.centres is not None
    assert np.mean(nearest(own, queries, 5)[1] == exact) > 0.95


@pytest.mark.parametrize("kinds", [1, 3, 500])
def test_clusters_hold_each_code_once_however_many_are_equal(kinds):
    codes = np.random.default_rng(0).integers(0, 2**63, (kinds, 2)).astype(np.uint64)
    members = clustering.clusters(codes[np.arange(3000) % kinds], 8)
    assert np.array_equal(np.sort(members[members >= 0]), np.arange(3000))
    assert len(members) < 2 * 3000 / 8


def test_the_steps_of_clustering_equal_plain_loops():
    signs = planted(np.random.default_rng(1), 200, 70, kinds=5)
    apart, taken = (signs[:, None] != signs).sum(axis=2), [0]
    while len(taken) < 7:
        taken.append(apart[taken].min(axis=0).argmax())
    np.testing.assert_array_equal(clustering.far_apart(pack(signs), 7), pack(signs[taken]))

    labels = []
    for own in apart[:, taken]:
        labels.append(next(c for c in np.argsort(own, kind="stable") if labels.count(c) < 30))
    found = clustering.assigned(pack(signs), pack(signs[taken]), 30)
    assert found.tolist() == labels
    sums = np.array([signs[found == label].sum(axis=0) for label in range(8)])
    np.testing.assert_array_equal(clustering.majorities(pack(signs), found, 8), pack(sums))


@pytest.mark.parametrize("bits", [8, 13, 64, 200])
def test_bits_are_packed_lowest_first(bits):
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (5, bits))
    codes = pack(signs)
    for row, code in zip(signs, codes, strict=True):
        assert int.from_bytes(code.tobytes(), "little") == sum(
            1 << int(k) for k in np.flatnonzero(row > 0)
        )
    np.testing.assert_array_equal(unpack(codes, bits), signs)
