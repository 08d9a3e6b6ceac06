"""The publish job, for spark-submit."""

import sys

from recsys_spark.terminal.cli import main

main(["publish", *sys.argv[1:]])
