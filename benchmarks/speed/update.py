"""An update for 1% of the users against a fresh run: seconds, and bytes written."""

import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
from deltalake import write_deltalake

from benchmarks.speed import common
from hashrec_spark.evaluation import generated

SIZES = {"douban": generated.DOUBAN, "douban-10": generated.DOUBAN.times(10)}


def update(options, sizes=SIZES):
    night(options, "small", common.SMALL)  # compiles the kernels, and starts the workers
    return {name: night(options, name, size) for name, size in sizes.items()}


def night(options, name, size):
    """A run on a Delta table, which then gains a day's rows; an update; and one with no change."""
    inputs, figures = common.planted(options, name, size), {}
    with common.scratch() as folder:
        table = shutil.copytree(inputs["input.interactions"], f"{folder}/in", copy_function=os.link)
        inputs["input.interactions"], warehouse = table, Path(folder, "warehouse")
        for title in ("run", "update", "update with no change"):
            if title == "update":
                write_deltalake(table, today(size), mode="append")
            before = set(warehouse.rglob("*"))
            figures[title] = common.command(title.split()[0], str(warehouse), inputs)
            new = [path for path in set(warehouse.rglob("*")) - before if path.is_file()]
            written = {own.name: 0 for own in warehouse.glob("*/*")}
            for path in new:
                written[path.relative_to(warehouse).parts[1]] += path.stat().st_size
            figures[title]["bytes"] = {"all": sum(written.values()), **written}
    run, updated = figures["run"], figures["update"]
    return figures | {
        "share of the time": round(updated["whole"] / run["whole"], 3),
        "share of the bytes": round(updated["bytes"]["all"] / run["bytes"]["all"], 4),
    }


def today(size):
    """Half of the users are new, and half double their ratings. One row in 50 is of a new item."""
    users = range(size.users - size.users // 200, size.users + size.users // 200)
    rows = generated.ratings(size, 1, users, timed=True)
    item, time = rows["item"].to_numpy().copy(), rows["timestamp"].to_numpy()
    item[::50] = size.items + item[::50] % (size.items // 500)
    day = time.max() + (time - time.min()) * 86_400 // np.ptp(time)
    return pa.table(
        {"user": rows["user"], "item": item, "rating": rows["rating"], "timestamp": day}
    )
