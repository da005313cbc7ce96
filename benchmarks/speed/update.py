"""An update for 1% of the users against training afresh, at Douban's size."""

import shutil

from pyspark.sql import functions as F

from benchmarks.speed import common

ROUNDS = 3


def update(options):
    """Half of those users are new, and half gain a third of their ratings."""
    inputs = common.planted(options, "douban")
    ratings, user = common.read(inputs["input.interactions"]), F.col("user")
    late = (user % 100 == 0) & ((user % 200 == 0) | (F.xxhash64("user", "item") % 3 == 0))
    earlier = common.delta(options, "douban-earlier", lambda: ratings.where(~late))
    today = common.delta(options, "douban-today", lambda: ratings.where(late))
    common.warm_up(options)
    rounds = {"update": [], "run": []}
    with common.scratch() as folder:
        common.command("run", f"{folder}/first", inputs | {"input.interactions": earlier})
        for number in range(ROUNDS):
            copy = shutil.copytree(f"{folder}/first", f"{folder}/{number}")
            appended = {"input.interactions": today, "input.append": True}
            rounds["update"].append(common.command("update", copy, appended))
            rounds["run"].append(common.fresh_run(inputs))
        figures = {name: common.median(runs) for name, runs in rounds.items()}
        figures["recommend"] = common.command("recommend", copy, {})
    each = {"train.checkpoint_seconds": 0}
    return figures | {"run with a checkpoint each iteration": common.fresh_run(inputs | each)}
