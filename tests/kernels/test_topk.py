import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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


def test_the_scan_is_the_same_on_a_cpu_without_avx2(tmp_path):
    program = "from tests.kernels.test_topk import *; check_scan(1, 100, 900, 10, 2, 16, 1000)"
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=os.environ | plain, check=True)


@pytest.mark.parametrize("bits", [8, 13, 64, 200])
def test_bits_are_packed_lowest_first(bits):
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (5, bits))
    codes = pack(signs)
    for row, code in zip(signs, codes, strict=True):
        assert int.from_bytes(code.tobytes(), "little") == sum(
            1 << int(k) for k in np.flatnonzero(row > 0)
        )
    np.testing.assert_array_equal(unpack(codes, bits), signs)
