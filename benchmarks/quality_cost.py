"""The time of `hashrec evaluate` without baselines, over that of `hashrec run`, on Epinions.

python -m benchmarks.quality_cost DATA

Both start from the files and an empty warehouse, in one Spark session that has run each before.
"""

import tempfile
import time

from benchmarks.quality_data import SETS, parser
from hashrec_spark.api import commands as pipeline
from hashrec_spark.config import Config
from hashrec_spark.engine.session import get_session


def seconds(command, name, args):
    given = SETS[name] | {"path": str(args.data / SETS[name]["path"])}
    with tempfile.TemporaryDirectory() as folder:
        options = {"baselines": [], "report": f"{args.cache or folder}/{name}.html"}
        config = Config(input=given, warehouse=f"{folder}/warehouse", evaluate=options)
        spark, start = get_session(), time.perf_counter()
        (pipeline.execute if command == "run" else pipeline.study)(command, config, spark)
        return time.perf_counter() - start


def main():
    args = parser(__doc__).parse_args()
    for name, label in (("lastfm", "warming up"), ("epinions", "measured")):
        evaluate, run = (seconds(command, name, args) for command in ("evaluate", "run"))
        print(f"{name}, {label}: evaluate {evaluate:.1f} s, run {run:.1f} s, {evaluate / run:.2f}")


if __name__ == "__main__":
    main()
