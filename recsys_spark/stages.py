"""Named steps of a job: timed for the manifest, and described in Spark's UI."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from pyspark.sql import SparkSession

from recsys_spark.spark.context import described

Watcher = Callable[[str], AbstractContextManager[object]]

log = logging.getLogger("recsys_spark")


@contextmanager
def _logged(name: str) -> Iterator[None]:
    log.info(name)
    yield


class Stages:
    def __init__(self, spark: SparkSession, watcher: Watcher | None = None) -> None:
        self.spark, self.watcher = spark, watcher or _logged
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        with self.watcher(name), described(self.spark, f"recsys-spark: {name}"):
            yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - started, 3)
