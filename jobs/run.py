"""spark-submit jobs/run.py, with the arguments of `hashrec run`."""

import sys

from hashrec_spark.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
