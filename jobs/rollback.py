"""The rollback job, for spark-submit."""

import sys

from recsys_spark.terminal.cli import main

main(["rollback", *sys.argv[1:]])
