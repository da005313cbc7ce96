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
def peaks(root=None):
    """The largest resident size of each kind of process from ``root`` down, and of all together."""
    megabytes, done, root = {}, threading.Event(), root or psutil.Process()

    def watch():
        while not done.wait(0.25):
            with suppress(psutil.Error):
                sizes = [
                    (_kind(p), p.memory_info().rss >> 20) for p in (root, *root.children(True))
                ]
                for kind, size in (*sizes, ("together", sum(size for _, size in sizes))):
                    megabytes[kind] = max(megabytes.get(kind, 0), size)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield megabytes
    finally:
        done.set()
        watcher.join()


def _kind(process):
    if process.name() == "java":
        return "jvm"
    return "worker" if any(own.endswith(".daemon") for own in process.cmdline()) else "driver"
