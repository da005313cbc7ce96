"""Douban's size and ten times that: time, and the peak memory of each kind of process."""

import threading
from contextlib import contextmanager, suppress

import psutil

from benchmarks.speed import common
from hashrec_spark.evaluation.generated import DOUBAN


def scale(options):
    inputs = {
        n: common.planted(options, "douban" + "-10" * (n > 1), DOUBAN.times(n)) for n in (1, 10)
    }
    common.warm_up(options)
    common.fresh_run(inputs[1])
    figures = {}
    for times, settings in inputs.items():
        with peaks() as megabytes:
            figures[times] = {"seconds": common.fresh_run(settings), "megabytes": megabytes}
    return figures


@contextmanager
def peaks():
    megabytes, done, driver = {}, threading.Event(), psutil.Process()

    def watch():
        while not done.wait(0.25):
            for process in (driver, *driver.children(recursive=True)):
                with suppress(psutil.Error):
                    kind = (
                        "jvm"
                        if process.name() == "java"
                        else "driver"
                        if process == driver
                        else "worker"
                    )
                    megabytes[kind] = max(megabytes.get(kind, 0), process.memory_info().rss >> 20)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield megabytes
    finally:
        done.set()
        watcher.join()
