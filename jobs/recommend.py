"""The recommend job, for spark-submit."""

import sys

from recsys_spark.terminal.cli import main

main(["recommend", *sys.argv[1:]])
