"""Tell the user how far the work is: a bar on a terminal, plain lines in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger("hashrec")


@contextmanager
def to_standard_error() -> Iterator[None]:
    """Show the log while a command runs, and leave a notebook's logging as it was."""
    handler, before = logging.StreamHandler(), (log.level, log.propagate)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(before[0])
        log.propagate = before[1]


@contextmanager
def timed(stage: str, seconds: dict[str, float]) -> Iterator[None]:
    """Announce a stage, and put its duration in ``seconds``."""
    log.info("%s: started", stage)
    start = time.perf_counter()
    yield
    seconds[stage] = time.perf_counter() - start
    log.info("%s: done in %.1f s", stage, seconds[stage])


@contextmanager
def iterations(total: int, done: int = 0) -> Iterator[Callable[[str], None]]:
    """Give a function to call after each iteration, with a line about it."""
    drawn = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
    with tqdm(total=total, initial=done, desc="train", disable=not drawn) as bar:

        def advance(text: str) -> None:
            nonlocal done
            done += 1
            if drawn:
                bar.set_postfix_str(text, refresh=False)
                bar.update()
            else:
                log.info("train: iteration %d/%d, %s", done, total, text)

        yield advance
