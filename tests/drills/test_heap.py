"""A caller's session has Spark's default heap of 1 GiB, which a large model must not overflow."""

import sys

import numpy as np
import pandas as pd
import pytest

from support import command, table

pytestmark = pytest.mark.drill
USERS, ITEMS = 20_000, 7_000  # ease then keeps 49 million weights
PROGRAM = """
from pyspark.sql import SparkSession
from recsys_spark import run

spark = SparkSession.builder.master("local[2]").getOrCreate()
run("tune", {"input": "in", "output": "tuned", "compare": "ease", "tune.trials": 2}, spark)
run("recommend", {"input": "in", "output": "out", "run_id": "fit", "model.name": "ease"}, spark)
run("recommend", {"input": "in", "output": "out", "run_id": "reused", "from_run": "out"}, spark)
"""


def test_a_large_model_is_tuned_saved_and_used_again(tmp_path):
    items = np.random.default_rng(0).integers(0, ITEMS, 20 * USERS)
    pd.DataFrame({"user": np.arange(len(items)) % USERS, "item": items}).to_parquet(tmp_path / "in")
    done = command(
        "-c", PROGRAM, program=[sys.executable], cwd=tmp_path, SPARK_LOCAL_IP="127.0.0.1"
    )
    assert done.returncode == 0, done.stderr[-3000:]
    fit, reused = (table(tmp_path / "out/runs" / n, "recommendations") for n in ("fit", "reused"))
    assert len(fit) == 10 * USERS
    assert reused == fit
