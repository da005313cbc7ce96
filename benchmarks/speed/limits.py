"""What limits the size of a run: the driver's memory on a cluster, and a worker's on Connect.

python -m benchmarks.speed.limits driver USERS [--set=KEY=VALUE ...]
python -m benchmarks.speed.limits connect USERS ITEMS [--set=KEY=VALUE ...]

A user has two events, so that many users cost little else.
"""

import json
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from benchmarks.speed import common
from benchmarks.speed.scale import peaks
from tests.platform.conftest import ROOT, connect_server, environment, run
from tests.platform.standalone import Cluster

EVENTS, GROUPS, AT_ONCE = 2, 50, 500_000


def write_events(folder, users, items):
    """Popularity falls as 1 / (id + 30), within a user's group. Each item has a user."""
    folder.mkdir()
    weights = np.cumsum(1 / (np.arange(items // GROUPS) + 30))
    for first in range(0, users, AT_ONCE):
        random = np.random.default_rng(first)
        user = np.arange(first, min(first + AT_ONCE, users)).repeat(EVENTS)
        item = np.searchsorted(weights, random.random(len(user)) * weights[-1]) * GROUPS
        item += user % GROUPS
        item[::EVENTS] = np.where(user[::EVENTS] < items, user[::EVENTS], item[::EVENTS])
        times = 1_700_000_000 + random.integers(365 * 86_400, size=len(user))
        rows = pa.table({"user": user, "item": item, "timestamp": times})
        pq.write_table(rows, folder / f"{first}.parquet")
    return f"--interactions={folder}"


def lists_of(warehouse):
    table = DeltaTable(warehouse / "hashrec" / "recommendations")
    return table.to_pyarrow_dataset()


def driver(users, *flags):
    """`hashrec run` on a standalone cluster, with a heap of 1 GB for the driver."""
    with common.scratch() as name, ExitStack() as stack:
        folder = Path(name)
        given = write_events(folder / "events", int(users), 5000), f"--warehouse={folder / 'w'}"
        cluster = Cluster(folder, stack, "2g", PYTHONPATH=ROOT, JAVA_TOOL_OPTIONS="")
        settings = {
            "spark.driver.memory": "1g",
            "spark.executor.memory": "2g",
            "spark.pyspark.python": sys.executable,
            "spark.executorEnv.PYTHONPATH": ROOT,
        }
        log, start = folder / "driver.log", time.perf_counter()
        with (
            cluster.submitted(ROOT / "jobs" / "run.py", [*given, *flags], settings, log) as jvm,
            peaks(jvm) as megabytes,
        ):
            assert jvm.wait() == 0, log.read_text()[-6000:]
        seconds = round(time.perf_counter() - start)
        return {
            "seconds": seconds,
            "driver": megabytes,
            "rows": lists_of(folder / "w").count_rows(),
        }


def connect(users, items, *flags):
    """`hashrec run` on a local Connect server and on embedded Spark, whose lists must be equal."""
    with common.scratch() as name:
        folder, figures = Path(name), {}
        command = [sys.executable, ROOT / "jobs" / "run.py", *flags]
        command.append(write_events(folder / "events", int(users), int(items)))
        with connect_server(folder, "4g", JAVA_TOOL_OPTIONS="") as env:
            (server,) = (c for c in psutil.Process().children() if c.name() == "java")
            with peaks(server) as figures["server"]:
                remote = [*command, f"--warehouse={folder / 'remote'}"]
                figures["connect"] = common.seconds(run, remote, folder, env)
        local = [*command, f"--warehouse={folder / 'local'}"]
        env = environment(PYTHONPATH=ROOT, JAVA_TOOL_OPTIONS="")
        figures["classic"] = common.seconds(run, local, folder, env)
        ours, theirs = (
            lists_of(folder / name)
            .to_table()
            .to_pandas()
            .sort_values(["user", "rank"], ignore_index=True)
            for name in ("remote", "local")
        )
        return figures | {"rows": len(ours), "equal": ours.equals(theirs)}


if __name__ == "__main__":
    print(json.dumps({"driver": driver, "connect": connect}[sys.argv[1]](*sys.argv[2:]), indent=1))
