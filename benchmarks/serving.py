"""The time of one list for a new history, against `implicit` with `recalculate_user`.

python -m benchmarks.serving [--items 100000] [--ratings 3000000] [--keep FOLDER]

Both have 64 factors and one thread, and answer the same histories in turn. `implicit` is given
them as sparse rows and returns indexes; ours takes and returns ids.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from hashrec_spark.core.folder import DESCRIPTION
from hashrec_spark.core.rules import Rules
from hashrec_spark.evaluation import generated
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.layout import Layout
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.model import folder
from hashrec_spark.model.model import Model
from hashrec_spark.serving import Recommender
from tests.local_engine import LocalEngine

VISITORS = 1000


def export(rows, path):
    times = pc.multiply(rows["timestamp"], 1000)
    rows = rows.select(["user", "item"]).append_column("value", [np.ones(len(rows))])
    data = prepare(
        LocalEngine(), Layout(id_types=("bigint", "bigint")), rows.append_column("time", times)
    )
    model = Model.fit(data, DTMFSettings())
    for name, rerank in (("default", True), ("hamming", False)):
        folder.write(model, RecommendSettings(rerank=rerank), Rules(), pa.schema([]), path / name)


def as_row(history, items):
    return sparse.csr_matrix((np.ones(len(history), "f4"), history, [0, len(history)]), (1, items))


def milliseconds(call, *arguments, **keywords):
    start = time.perf_counter()
    call(*arguments, **keywords)
    return 1000 * (time.perf_counter() - start)


def main(options, path):
    size = generated.Size(options.ratings // 30 + VISITORS, options.items, options.ratings, 0, 50)
    rows = generated.ratings(size, timed=True).sort_by("timestamp")
    visitors = rows.filter(pc.field("user") < VISITORS).to_pandas().groupby("user").item.agg(list)
    rows = rows.filter(pc.field("user") >= VISITORS)
    if not (path / "hamming" / DESCRIPTION).exists():
        export(rows, path)
    print(f"load, with its first list: {milliseconds(Recommender.load, path / 'default'):.0f} ms")
    ours, hamming = (Recommender.load(path / name) for name in ("default", "hamming"))
    megabytes = sum(file.stat().st_size for file in (path / "default").rglob("*.npy")) / 2**20
    print(f"{pc.count_distinct(rows['item']).as_py():,} items with events, {megabytes:.0f} MB")

    pairs = rows["user"].to_numpy(), rows["item"].to_numpy()
    matrix = sparse.csr_matrix((np.ones(len(rows), "f4"), pairs), (size.users, size.items))
    peer = AlternatingLeastSquares(64, 30, 11, iterations=2, num_threads=1, random_state=0)
    peer.fit(matrix, show_progress=False)
    print(f"histories: median {visitors.map(len).median():.0f}, longest {visitors.map(len).max()}")
    calls = {
        "recommend": lambda history, _: ours.recommend(history, 10),
        "recommend, rerank=false": lambda history, _: hamming.recommend(history, 10),
        "similar_items": lambda history, _: ours.similar_items(history[-1], 10),
        "implicit": lambda _, row: peer.recommend(0, row, 10, recalculate_user=True),
    }
    asked = [(history, as_row(history, size.items)) for history in visitors]
    times = {name: [] for name in calls}
    for start in range(0, len(asked), 100):  # in turns, each long enough to warm the caches
        for name, call in calls.items():
            times[name] += [milliseconds(call, *own) for own in asked[start : start + 100]]
    for name, own in times.items():
        median, slow = np.percentile(own, (50, 99))
        ratio = np.median(times["implicit"]) / median
        print(f"{name}: median {median:.2f} ms, 99th percentile {slow:.2f} ms, {ratio:.1f}x")
    for threads in (1, 2):
        with ThreadPoolExecutor(threads) as pool:
            took = milliseconds(lambda: list(pool.map(ours.recommend, visitors)))
        print(f"{threads} threads: {1000 * len(visitors) / took:.0f} lists a second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--ratings", type=int, default=3_000_000)
    parser.add_argument("--keep", type=Path, help="a folder to keep the models in, for next time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        main(options, options.keep or Path(scratch))
