"""Compile the kernels of a default run and of serving, so that neither has to."""

import argparse
import os
from pathlib import Path

from hashrec_spark.kernels import PORTABLE


def main() -> None:
    parser = argparse.ArgumentParser("python -m hashrec_spark.kernels", description=__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        help="compile for other machines, into this folder. They read hashrec_spark/kernels/"
        "compiled. Without it, compile for this machine, into its cache",
    )
    if folder := parser.parse_args().folder:
        os.environ["NUMBA_CPU_NAME"], os.environ["NUMBA_CPU_FEATURES"] = PORTABLE
        os.environ["NUMBA_CACHE_DIR"] = str(folder)
    from hashrec_spark.kernels import signatures  # numba reads those settings when it is imported

    for kernel, signature in signatures.usual():
        kernel.compile(signature)
        if not kernel.cache.has(signature):
            parser.exit(1, f"{kernel.cache.name} could not be saved. Is the disk writable?\n")
    for lock in folder.glob("*.lock") if folder else ():
        lock.unlink()


main()
