"""The index on learned codes, on one core: against our exact scan, FAISS, and ten times the data.

FAISS's indexes take minutes to build, and are kept in the cache folder.
"""

import time
from functools import partial
from pathlib import Path

import faiss
import numpy as np

from benchmarks.speed.learned import SIZES, learned
from hashrec_spark.arrays import Csr
from hashrec_spark.core import recall
from hashrec_spark.core.nearest import Vectors, first_bits
from hashrec_spark.core.ranker import Ranker
from hashrec_spark.core.signals import Users
from hashrec_spark.kernels import topk

QUERIES, RECALL = 1000, 0.99
DEPTHS = 10, 51, 200  # what a top 10 asks for in Hamming order, in the blend, and by the factors
LISTS, LINKS = 4096, 16  # of FAISS's IVF and HNSW


def index(options):
    faiss.omp_set_num_threads(1)
    models = {name: learned(options, name) for name in SIZES}
    large = models["large"]
    codes = large.side.arrays["codes"][large.order]
    peers, angles = faiss_indexes(options, codes), large.side.embedding.rotation.shape[1]
    alike = first_bits(codes, angles)
    return {
        "items": len(codes),
        "users": searches(codes, 128, large.codes[:QUERIES], DEPTHS, peers),
        "similar_items": searches(alike, angles, alike[:: len(alike) // QUERIES], [101], {}),
        "lists": {name: lists(model, SIZES[name].users) for name, model in models.items()},
    }


def faiss_indexes(options, codes):
    found, codes = {}, codes.view(np.uint8)
    for name in (f"BIVF{LISTS}", f"BHNSW{LINKS}"):
        if not (path := Path(options.cache, f"learned-large-{name}")).exists():
            built = faiss.index_binary_factory(128, name)
            built.train(codes[:: len(codes) // (40 * LISTS)].copy())
            built.add(codes)
            faiss.write_index_binary(built, str(path))
        found[name] = faiss.read_index_binary(str(path))
    return found


def microseconds(work, count, rounds=3):
    """For each of ``count`` queries, at best; and the result."""
    times = []
    while len(times) < rounds and sum(times) < 1.5:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return round(min(times) / count * 1e6, 1), result


def searches(codes, bits, queries, depths, peers):
    """Each side's settings, until one reaches ``RECALL`` or is far slower than the exact scan.

    An item counts for recall if it is as near as the exact k-th, so FAISS may break ties as it
    likes. ``ndcg`` asks for the very items of the exact list.
    """
    order, rows = np.arange(len(codes), dtype=np.int32), []
    whole, own = topk.catalogue(codes, bits, order), topk.Index(order)
    indexed = own.catalogue(codes, bits, order)
    for k in depths:
        took, (exact, apart) = microseconds(partial(topk.nearest, whole, queries, k), len(queries))
        row = {"k": k, "exact": took, "ours": []}

        def measured(search, limit=apart[:, -1:]):
            took, (items, distances) = microseconds(search, len(queries))
            near = (distances <= limit) & (items >= 0)
            return {"microseconds": took, "recall": round(float(near.mean()), 4)}, items

        for own.slack in recall.SLACKS:
            figures, items = measured(partial(topk.nearest, indexed, queries, k))
            ndcg = round(float(recall.kept(exact, items)[0].mean()), 4)
            row["ours"].append({"slack": own.slack, **figures, "ndcg": ndcg})
            if min(ndcg, figures["recall"]) >= RECALL:
                break
        for name, peer in peers.items():
            row[name] = []
            for setting in widening(peer, k):
                search = partial(peer.search, queries.view(np.uint8), k)
                row[name].append(setting | measured(lambda search=search: search()[::-1])[0])
                if row[name][-1]["recall"] >= RECALL or row[name][-1]["microseconds"] > 2 * took:
                    break
        rows.append(row)
        print(row, flush=True)
    return rows


def widening(peer, k):
    for step in range(20):
        if isinstance(peer, faiss.IndexBinaryIVF):
            peer.nprobe = max(step + 1, round(2 ** (step / 2)))
            yield {"nprobe": peer.nprobe}
        else:
            peer.hnsw.efSearch = round(k * 2 ** (step / 2))
            yield {"efSearch": peer.hnsw.efSearch}


def lists(model, users):
    """Whole top-10 lists without seen items, as a task makes them, and the seconds for all users.

    The width is chosen on some users and judged on others, who are also the ones timed.
    """
    side, count, found = model.side, len(model.codes), {"users": users, "items": len(model.order)}
    seen, nothing = side.reading.merged(model.history), Csr.empty(count)
    blended = Users(model.history, model.factors, nothing, nothing, Csr.empty(0))
    plain = Vectors(model.codes, model.factors, np.ones(count, np.bool_))
    kinds = {
        "blend": (side.scorer(), blended),
        "factors": (side._nearest(128, rerank=True, cosine=False), plain),
    }
    for name, (scorer, queries) in kinds.items():

        def rank(ranker, rows, queries=queries):
            return ranker.rank(queries.take(rows), seen.take(rows), 10, 200).items

        sample, others = np.arange(QUERIES), np.arange(QUERIES, min(count, 2700))
        rankers = [Ranker(scorer, model.order, side.arrays["likes"], indexed=i) for i in (0, 1)]
        rank(rankers[0], sample[:1])
        start = time.perf_counter()
        width = recall.narrowest(recall.trial(rankers[1].index, partial(rank, rankers[1], sample)))
        preparing, rankers[1].index.slack = time.perf_counter() - start, width.slack
        (slow, exact), (fast, items) = (
            microseconds(partial(rank, ranker, others), len(others)) for ranker in rankers
        )
        found[name] = {
            "exact": slow,
            "index": fast,
            "slack": width.slack,
            "ndcg": round(float(recall.kept(exact, items)[0].mean()), 4),
            "seconds_to_build_and_sample": round(preparing, 2),
            "seconds_exact": round(slow * users / 1e6, 1),
            "seconds_index": round(preparing + fast * users / 1e6, 1),
        }
    print(found, flush=True)
    return found
