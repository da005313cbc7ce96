"""spark-submit jobs/update.py, with the arguments of `hashrec update`."""

import sys

from hashrec_spark.cli import main

if __name__ == "__main__":
    main(["update", *sys.argv[1:]])
