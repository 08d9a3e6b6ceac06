"""The predict job, for spark-submit."""

import sys

from recsys_spark.terminal.cli import main

main(["predict", *sys.argv[1:]])
