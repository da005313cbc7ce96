"""Fit and top-10 for all, against MLlib's ALS and ``implicit``, in one session."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.speed import common
from benchmarks.speed.common import CONNECTOR, read, scratch, seconds
from hashrec_spark import DTMF
from hashrec_spark.engine.session import get_session
from hashrec_spark.evaluation.als import Baseline
from hashrec_spark.evaluation.settings import ALSSettings
from hashrec_spark.io.input.read import read_input
from hashrec_spark.io.input.settings import InputSettings
from hashrec_spark.research.presets import preset_plan

BLOCKS = (2, 4, 10)


def epinions(options):
    started = seconds(get_session)

    def rows(which, *names):
        given = InputSettings(dataset="epinions", path=f"{options.data}/epinions")
        return getattr(read_input(get_session(), given, preset=preset_plan), which).toDF(*names)

    ratings = common.delta(
        options, "epinions", lambda: rows("interactions", "user", "item", "rating")
    )
    trust = common.delta(
        options, "epinions-trust", lambda: rows("trust", "truster", "trustee", "weight")
    )
    return compare(options, started, {"input.interactions": ratings, "input.trust": trust})


def douban(options):
    return compare(options, seconds(get_session), common.planted(options, "douban"))


def compare(options, started, inputs):
    """A whole process of MLlib's takes at least `Spark's start` and its two warm figures."""
    common.warm_up(options)
    ratings = inputs["input.interactions"]
    common.warm_up(options, CONNECTOR)
    runs = [common.fresh_run(inputs) for _ in range(options.rounds)]
    figures = {
        "run": common.median(runs),
        "run through Spark's Delta": through_spark(options, inputs),
        "estimator": common.median(
            [estimator(inputs) for _ in range(options.rounds)], ("fit", "top")
        ),
        "process": whole_process(inputs),
        "Spark's start": started,
        "implicit": in_one_process(ratings),
        "mllib": mllib(
            ratings, common.planted(options, "small", common.SMALL)["input.interactions"]
        ),
    }
    return {**figures, "runs": [stages["whole"] for stages in runs]}


def through_spark(options, inputs):
    """As on a cluster or in a catalog, where every table goes through Delta's connector."""
    return common.median([common.fresh_run(inputs, CONNECTOR) for _ in range(options.rounds)])


def whole_process(inputs):
    """From the start of Python to a CSV export, through the connector."""
    with scratch() as folder:
        given = inputs | {"warehouse": CONNECTOR + folder, "export.path": f"{folder}/lists.csv"}
        command = [sys.executable, "-m", "hashrec_spark.cli", "run"]
        command += [f"--set={key}={value}" for key, value in given.items()]
        return seconds(partial(subprocess.run, command, check=True), name="process")


def estimator(inputs):
    models = []

    def fit():
        rows, trust = (read(inputs[f"input.{name}"]) for name in ("interactions", "trust"))
        times = "timestamp" * ("timestamp" in rows.columns)
        models.append(DTMF(trust=trust, timestampCol=times).fit(rows))

    with scratch() as out:
        fitting = seconds(fit)
        top = seconds(lambda: save(models[0].recommendForAllUsers(10), out))
    models[0].release()
    return {"fit": fitting, "top": top}


def save(lists, folder):
    lists.write.format("delta").save(f"{folder}/lists")


def mllib(ratings, small):
    """After a warm-up, short fits find the best block count. Seen items are not left out."""
    blas = get_session()._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()
    if blas != "JNIBLAS":
        raise SystemExit(
            f"MLlib would use {blas}. Install OpenBLAS (Debian: libopenblas0-pthread)."
        )
    models = []

    def fit(blocks, iterations, path=ratings):
        rows = read(path).drop("timestamp").withColumnRenamed("rating", "value")
        models.append(
            Baseline(rows, ALSSettings(rank=64, max_iter=iterations, blocks=blocks)).model
        )

    fit(BLOCKS[0], 2, small)
    models[-1].recommendForAllUsers(10).collect()
    probes = {blocks: seconds(fit, blocks, 1) for blocks in BLOCKS}
    blocks = min(probes, key=probes.get)
    with scratch() as out:
        fitting = seconds(fit, blocks, 10)
        top = seconds(lambda: save(models[-1].recommendForAllUsers(10), out))
    return {"fit": fitting, "top": top, "blocks": blocks, "probes": probes}


def in_one_process(ratings):
    """The matrix is already in memory, and the lists stay there."""
    rows = read(ratings).toArrow()
    users, items = (np.unique(rows[key], return_inverse=True)[1] for key in ("user", "item"))
    matrix = sparse.csr_matrix((rows["rating"].to_numpy().astype(np.float32) + 1, (users, items)))
    cores = len(os.sched_getaffinity(0))
    model = AlternatingLeastSquares(64, regularization=30, iterations=10, num_threads=cores)
    fit = seconds(lambda: model.fit(matrix, show_progress=False))
    everyone = np.arange(matrix.shape[0])
    # Its top-k multiplies matrices outside its own threads, so there BLAS may do better with all.
    tops = []
    for threads in {1, cores}:
        with threadpool_limits(threads, "blas"):
            tops.append(seconds(lambda: model.recommend(everyone, matrix, 10)))
    return {"fit": fit, "top": min(tops)}
