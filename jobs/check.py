"""spark-submit jobs/check.py, with the arguments of `hashrec check`."""

import sys

from hashrec_spark.cli import main

if __name__ == "__main__":
    main(["check", *sys.argv[1:]])
