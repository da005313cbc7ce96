"""spark-submit jobs/ingest.py, with the arguments of `hashrec ingest`."""

import sys

from hashrec_spark.cli import main

if __name__ == "__main__":
    main(["ingest", *sys.argv[1:]])
