"""spark-submit jobs/gate.py, with the arguments of `hashrec gate`."""

import sys

from hashrec_spark.cli import main

if __name__ == "__main__":
    main(["gate", *sys.argv[1:]])
