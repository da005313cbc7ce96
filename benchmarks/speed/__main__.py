"""python -m benchmarks.speed [PART ...] [--data FOLDER]

Each part runs in a process of its own, and replaces its figures in figures.json. Then the plot is
drawn again. Let nothing else run meanwhile.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PARTS = {
    "epinions": "peers",
    "douban": "peers",
    "scan": "scan",
    "startup": "startup",
    "shapes": "shapes",
    "cores": "shapes",
    "scale": "scale",
    "update": "update",
    "commands": "commands",
    "connect": "commands",
    "ingest": "ingest",
    "index": "index",
    "compiling": "compiling",
}
FIGURES = Path(__file__).with_name("figures.json")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join([*PARTS, "plot"]))
    parser.add_argument("--data", default="../shared/data", help="holds the folder epinions")
    parser.add_argument("--cache", default=Path(tempfile.gettempdir(), "hashrec-benchmarks"))
    parser.add_argument("--rounds", type=int, default=3, help="of ours, against the peers")
    options = parser.parse_args()
    parts = options.parts or list(PARTS)
    if len(parts) > 1:
        for part in parts:
            paths = "--data", options.data, "--cache", options.cache, f"--rounds={options.rounds}"
            subprocess.run([sys.executable, "-m", __package__, part, *paths], check=True)
        return
    figures = json.loads(FIGURES.read_text()) if FIGURES.exists() else {}
    if parts[0] != "plot":
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as Spark and implicit both advise
        module = importlib.import_module(f"{__package__}.{PARTS[parts[0]]}")
        figures[parts[0]] = getattr(module, parts[0])(options)
        print(json.dumps(figures[parts[0]], indent=1))
        FIGURES.write_text(json.dumps(figures, indent=1) + "\n")
    importlib.import_module(f"{__package__}.plot").draw(figures)


main()
