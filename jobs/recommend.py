"""spark-submit jobs/recommend.py, with the arguments of `hashrec recommend`."""

import sys

from hashrec_spark.cli import main

if __name__ == "__main__":
    main(["recommend", *sys.argv[1:]])
