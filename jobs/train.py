"""spark-submit jobs/train.py, with the arguments of `hashrec train`."""

import sys

from hashrec_spark.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
