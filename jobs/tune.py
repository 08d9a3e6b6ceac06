"""The tune job, for spark-submit."""

import sys

from recsys_spark.terminal.cli import main

main(["tune", *sys.argv[1:]])
