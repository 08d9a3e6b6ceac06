"""The doctor job, for spark-submit."""

import sys

from recsys_spark.terminal.cli import main

main(["doctor", *sys.argv[1:]])
