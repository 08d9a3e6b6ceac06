"""Overlap the start of Spark's Python side with the driver's first steps."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from pyspark.sql import SparkSession

from recsys_spark.spark.packed import Step, total_of
from recsys_spark.spark.resources import is_local


@contextmanager
def warming_up(spark: SparkSession) -> Iterator[None]:
    """Run an empty job meanwhile, which starts the daemon that forks all local workers."""

    def idle() -> None:
        with suppress(Exception):  # the real job will meet the same fault, and report it
            total_of(Step[Any]().run(spark.range(0, 1, 1, 1), lambda _: []), 1)

    with ThreadPoolExecutor(1) as pool:
        if is_local(spark.sparkContext.master or ""):
            pool.submit(idle)
        yield
