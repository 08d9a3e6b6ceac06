"""A job from Python, in a session that has Spark's defaults. It takes the command's arguments."""

import argparse
import os
import sys

from pyspark.sql import SparkSession

from recsys_spark import run

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("job")
for option in ("--input", "--output", "--run-id"):
    parser.add_argument(option)
parser.add_argument("--set", action="append", default=[])
given = vars(parser.parse_args())
job, settings = given.pop("job"), dict(pair.split("=", 1) for pair in given.pop("set"))

os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
run(job, given | settings, SparkSession.builder.master("local[*]").getOrCreate())
