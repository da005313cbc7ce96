"""spark-submit jobs/export.py, with the arguments of `hashrec export`."""

import sys

from hashrec_spark.cli import main

if __name__ == "__main__":
    main(["export", *sys.argv[1:]])
