"""python -m benchmarks.nights [--nights 100] [--seconds 3]

Does the warehouse follow the data, or the number of nights? A Delta table with a change feed gains
a day of events each night and loses its oldest week each week, so its size is steady. `run` comes
weekly, `update` on the other nights, and `forget` every 20th. A day lasts at least --seconds here,
and every retention period is shortened to match.
"""

import argparse
import statistics
import time
from datetime import timedelta
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

from benchmarks.speed import common
from hashrec_spark.api import commands
from hashrec_spark.config import load_config
from hashrec_spark.evaluation import generated
from hashrec_spark.warehouse import upkeep, versions

SIZE, DAYS, FIRST = generated.Size(2000, 600, 30_000, 0, 6), 100, 1_700_000_000
NIGHTS_A_LINE = 14  # two whole weeks, so that each line has as many of each command


def events(days):
    """Day 100 brings the pairs of day 0 again."""
    rows = generated.ratings(SIZE)
    slots = np.random.default_rng(0).random(len(rows)) * DAYS
    times = days.start + (slots - days.start) % DAYS
    rows = rows.append_column("timestamp", pa.array(FIRST + (times * 86_400).astype(np.int64)))
    return rows.filter(times < days.stop)


def shorten_retention(folder, day):
    periods = {"delta.deletedFileRetentionDuration": 7, "delta.logRetentionDuration": 30}
    wanted = {key: f"interval {days * day} seconds" for key, days in periods.items()}
    for table in map(DeltaTable, folder.iterdir()):
        if not wanted.items() <= table.metadata().configuration.items():
            table.alter.set_table_properties(wanted)


def storage(folder):
    live = [Path(file) for table in folder.iterdir() for file in DeltaTable(table).file_uris()]
    stored = [file for file in folder.rglob("*") if file.is_file()]
    logs = sum("_delta_log" in file.parts for file in stored)
    megabytes = [sum(file.stat().st_size for file in own) / 1e6 for own in (live, stored)]
    return {
        "live MB": megabytes[0],
        "live files": len(live),
        "MB on disk": megabytes[1],
        "data files": len(stored) - logs,
        "log files": logs,
    }


def simulate(folder, nights, day):
    table, pipeline = f"{folder}/events", Path(folder, "warehouse", "hashrec")
    given = {"warehouse": str(pipeline.parent), "input.interactions": table}
    config = load_config(None, given.items())
    write_deltalake(
        table, events(range(DAYS)), configuration={"delta.enableChangeDataFeed": "true"}
    )
    for night in range(nights):
        dusk = time.monotonic()
        if night % 7 == 0:
            DeltaTable(table).delete(f"timestamp < {FIRST + night * 86_400}")
        if night:
            write_deltalake(table, events(range(DAYS + night - 1, DAYS + night)), mode="append")
        if night % 20 == 10:
            commands.forget(config, [str(night)])
        command, start = "update" if night % 7 else "run", time.monotonic()
        commands.execute(command, config)
        yield {f"{command} s": time.monotonic() - start, **storage(pipeline), "dusk": dusk}
        shorten_retention(pipeline, day)
        time.sleep(max(0, dusk + day - time.monotonic()))


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--nights", type=int, default=100)
    parser.add_argument("--seconds", type=int, default=3)
    options = parser.parse_args()
    week, nights = timedelta(seconds=7 * options.seconds), []
    with common.scratch() as folder:  # compile and start everything before the clock runs
        list(simulate(folder, 2, 0))
    names = ["live MB", "live files", "MB on disk", "data files", "log files", "update s", "run s"]
    print("Means over the nights\n| Nights |", " | ".join(names), "| s a day |")
    with (
        common.scratch() as folder,
        mock.patch.object(upkeep, "RETENTION", week),
        mock.patch.object(versions, "timedelta", lambda days: week * days / 7),
    ):
        for last, night in enumerate(simulate(folder, options.nights, options.seconds), 1):
            nights.append(night)
            if last % NIGHTS_A_LINE == 0 or last == options.nights:
                own = nights[-NIGHTS_A_LINE:]
                means = [statistics.mean(n[name] for n in own if name in n) for name in names]
                means.append((own[-1]["dusk"] - own[0]["dusk"]) / (len(own) - 1))
                cells = " | ".join(f"{mean:.1f}" for mean in means)
                print(f"| {last - len(own) + 1} to {last} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
