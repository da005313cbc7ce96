"""Two processes that each make small default runs without Spark, on a machine that is new."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]


def compiling(options):
    shipped = Path(options.cache, "shipped-kernels")
    subprocess.run([sys.executable, "-m", "hashrec_spark.kernels", shipped], cwd=ROOT, check=True)
    return {
        "each for itself": two_processes(["one", "other"]),
        "one cache": two_processes(["both", "both"]),
        "shipped": two_processes(["both", "both"], shipped),
    }


def two_processes(caches, shipped=None):
    with tempfile.TemporaryDirectory() as folder:
        for package in ("hashrec_spark", "tests"):
            shutil.copytree(ROOT / package, Path(folder, package))
        if shipped:
            shutil.copytree(shipped, Path(folder, "hashrec_spark/kernels/compiled"))
        start, used = time.perf_counter(), sum(os.times()[2:4])
        processes = [
            subprocess.Popen(
                [sys.executable, "-m", "tests.kernels.usual_calls", os.devnull],
                cwd=folder,
                env=os.environ | {"NUMBA_CACHE_DIR": f"{folder}/{cache}", "PYTHONPATH": folder},
            )
            for cache in caches
        ]
        assert [process.wait() for process in processes] == [0, 0]
        took, used = time.perf_counter() - start, sum(os.times()[2:4]) - used
    return {"seconds": round(took, 1), "cpu_seconds": round(used, 1)}
