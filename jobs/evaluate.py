"""The evaluate job, for spark-submit."""

import sys

from recsys_spark.terminal.cli import main

main(["evaluate", *sys.argv[1:]])
