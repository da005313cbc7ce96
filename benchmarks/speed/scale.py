"""Time, and the peak memory of each kind of process, as the data grows."""

import threading
from contextlib import contextmanager, suppress

import psutil

from benchmarks.speed import common
from hashrec_spark.evaluation.generated import DOUBAN

SIZES = {
    "douban": DOUBAN,
    "douban-dense": DOUBAN._replace(ratings=3 * DOUBAN.ratings),
    "douban-10": DOUBAN.times(10),
}


def scale(options):
    inputs = {name: common.planted(options, name, size) for name, size in SIZES.items()}
    common.warm_up(options)
    common.fresh_run(inputs["douban"])
    figures = {}
    for name, settings in inputs.items():
        with peaks() as megabytes:
            figures[name] = {"seconds": common.fresh_run(settings), "megabytes": megabytes}
    return figures


@contextmanager
def peaks():
    megabytes, done, driver = {}, threading.Event(), psutil.Process()

    def watch():
        while not done.wait(0.25):
            for process in (driver, *driver.children(recursive=True)):
                with suppress(psutil.Error):
                    python = "driver" if process == driver else "worker"
                    kind = "jvm" if process.name() == "java" else python
                    megabytes[kind] = max(megabytes.get(kind, 0), process.memory_info().rss >> 20)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield megabytes
    finally:
        done.set()
        watcher.join()
