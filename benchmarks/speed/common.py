"""Input tables, and timing."""

import shutil
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq

from hashrec_spark.api import commands as pipeline
from hashrec_spark.config import load_config
from hashrec_spark.engine.session import get_session
from hashrec_spark.evaluation import generated

SMALL = generated.Size(users=3000, items=1200, ratings=90_000, links=15_000, groups=6)
CONNECTOR = "file://"
"""A warehouse at a URI goes through Delta's Spark connector, as one on a cluster does."""


def seconds(work, *arguments, name=None):
    start = time.perf_counter()
    work(*arguments)
    took = round(time.perf_counter() - start, 3)
    print(f"  {name or work.__name__}: {took} s", flush=True)
    return took


def read(path):
    return get_session().read.format("delta").load(path)


def delta(options, name, make):
    """The path of a Delta table of what ``make`` gives: a DataFrame, or some Arrow tables."""
    path = Path(options.cache, name)
    if not (path / "_delta_log").exists():
        with scratch() as folder:
            rows = make()
            if not hasattr(rows, "write"):
                for number, part in enumerate(rows):
                    pq.write_table(part, f"{folder}/{number}.parquet", row_group_size=2**20)
                rows = get_session().read.parquet(folder)
            rows.write.format("delta").save(str(path))
    return str(path)


def planted(options, name, size=generated.DOUBAN):
    """The settings that read generated ratings, with times, and trust of that size."""
    step = -(-size.users * generated.DOUBAN.ratings // size.ratings)  # users made at once
    ranges = [range(first, min(first + step, size.users)) for first in range(0, size.users, step)]
    return {
        "input.interactions": delta(
            options, name, lambda: (generated.ratings(size, 0, r, timed=True) for r in ranges)
        ),
        "input.trust": delta(options, f"{name}-trust", lambda: [generated.links(size)]),
    }


@contextmanager
def scratch():
    folder = tempfile.mkdtemp()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def command(name, warehouse, settings):
    """The seconds of each stage of a command in this session, and of the whole."""
    start = time.perf_counter()
    stages = pipeline.execute(name, load_config(None, {"warehouse": warehouse, **settings}.items()))
    stages["whole"] = time.perf_counter() - start
    stages = {stage: round(took, 2) for stage, took in stages.items()}
    print(f"  {name}: {stages}", flush=True)
    return stages


def fresh_run(settings, scheme=""):
    with scratch() as warehouse:
        return command("run", scheme + warehouse, settings)


def warm_up(options, scheme=""):
    """Compile the kernels and start the workers, so that no figure pays for that."""
    fresh_run(planted(options, "small", SMALL), scheme)


def median(runs, parts=("whole",)):
    return sorted(runs, key=lambda run: sum(run[part] for part in parts))[len(runs) // 2]
