"""`python -m recsys_spark`."""

from recsys_spark.terminal.cli import main

main()
