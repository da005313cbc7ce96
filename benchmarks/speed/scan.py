"""The top-k kernel against FAISS's ``IndexBinaryFlat``, on one core.

To repeat this without AVX-512, set NUMBA_CPU_NAME=haswell, NUMBA_CPU_FEATURES=+avx2,+popcnt and
FAISS_OPT_LEVEL=avx2.
"""

import itertools
import timeit

import faiss
import numba
import numpy as np

from benchmarks.speed.learned import learned
from hashrec_spark.kernels.bits import popcount
from hashrec_spark.kernels.topk import catalogue, nearest

BITS = (64, 128, 256)
QUERIES = 1024


def scan(options):
    model, random = learned(options, "large"), np.random.default_rng(0)
    # Indexes follow the ids' hashes, so the first items are a random sample.
    items = (model.side.arrays[name] for name in ("codes", "likes"))
    sets = {("learned", 128): (model.codes[:QUERIES], *items)}
    for bits in BITS:
        codes = random.integers(0, 2**64, (10**6 + QUERIES, bits // 64), np.uint64)
        sets["random", bits] = codes[:QUERIES], codes[QUERIES:], np.zeros(10**6)
    faiss.omp_set_num_threads(1)
    rows = [
        compare(*key, *sets[key], size, k)
        for key, size, k in itertools.product(sets, (10**5, 10**6), (10, 200))
    ]
    return {"rows": rows, "popcount_peak": popcount_peak()}


def compare(kind, bits, queries, items, popularity, size, k):
    """Both are given the items most popular first, as the product orders them."""
    assert len(items) >= size
    items = items[np.argsort(-popularity[:size], kind="stable")]
    ours, index = catalogue(items, bits, np.arange(size)), faiss.IndexBinaryFlat(bits)
    index.add(items.view(np.uint8))
    times, answers = {}, []
    for name in ("ours", "heap", "counting") * (3 if size < 10**6 else 2):
        index.use_heap = name == "heap"
        start = timeit.default_timer()
        answers.append(
            nearest(ours, queries, k)[1]
            if name == "ours"
            else index.search(queries.view(np.uint8), k)[0]
        )
        times[name] = min(times.get(name, np.inf), timeit.default_timer() - start)
    np.testing.assert_array_equal(answers[0], answers[1])
    words = round(len(queries) * size * bits / 64 / times["ours"] / 1e9, 2)
    ratio = round(min(times["heap"], times["counting"]) / times["ours"], 2)
    return {
        "codes": kind,
        "bits": bits,
        "items": size,
        "k": k,
        "ratio": ratio,
        "billion_words": words,
    }


def popcount_peak():
    """Billions of words a second that the compiler's best XOR and popcount loop does inside L1."""

    @numba.njit
    def loop(words, rounds):
        total = 0
        for query in range(rounds):
            for at in range(len(words)):
                total += popcount(words[at] ^ np.uint64(query))
        return total

    words = np.arange(2048, dtype=np.uint64)
    return round(2048 * 10**5 / min(timeit.repeat(lambda: loop(words, 10**5), number=1)) / 1e9, 2)
