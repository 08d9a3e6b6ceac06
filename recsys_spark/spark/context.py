"""The few things that need the SparkContext: stage descriptions, counters, side jobs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pyspark import AccumulatorParam
from pyspark.accumulators import Accumulator
from pyspark.sql import DataFrame, SparkSession

DESCRIPTION = "spark.job.description"


@contextmanager
def described(spark: SparkSession, description: str) -> Iterator[None]:
    """Name the jobs started inside in Spark's UI, and put the caller's name back afterwards."""
    context: Any = spark.sparkContext
    before = context.getLocalProperty(DESCRIPTION)
    context.setLocalProperty(DESCRIPTION, description)
    try:
        yield
    finally:
        context.setLocalProperty(DESCRIPTION, before)


def collected(frame: DataFrame) -> list[Any]:
    """Arrow batches. `collect` pickles bytes as text, slowly, and Spark 3.5 has no `toArrow`."""
    private: Any = frame
    return list(private._collect_as_arrow())


class _Union(AccumulatorParam[Any]):
    def zero(self, value: Any) -> Any:
        return None

    def addInPlace(self, value1: Any, value2: Any) -> Any:  # noqa: N802
        if value1 is None or value2 is None:
            return value2 if value1 is None else value1
        return value1 | value2


def union_accumulator(spark: SparkSession) -> Accumulator[Any]:
    """Joins values with `|`, so that a task which runs twice counts once."""
    return spark.sparkContext.accumulator(None, _Union())


def task_progress(spark: SparkSession) -> tuple[int, int]:
    """Finished and total tasks of the stages now running."""
    tracker = spark.sparkContext.statusTracker()
    stages = [tracker.getStageInfo(stage) for stage in tracker.getActiveStageIds()]
    running = [stage for stage in stages if stage]
    return sum(s.numCompletedTasks for s in running), sum(s.numTasks for s in running)


def on_executors(spark: SparkSession, work: Callable[[], Any]) -> list[Any]:
    """The results of enough tasks to reach every executor. They need Python alone, not Arrow."""
    tasks = range(2 * spark.sparkContext.defaultParallelism)
    return spark.sparkContext.parallelize(tasks, len(tasks)).map(lambda _: work()).collect()


def cluster_facts(spark: SparkSession) -> dict[str, str]:
    """Spark's settings that bear on sizing. A fixed list, so that no credential gets out."""
    conf = spark.sparkContext._conf  # getConf() copies every setting, with four JVM calls each
    keys = (
        "master app.id submit.deployMode driver.memory executor.memory executor.cores "
        "executor.instances executor.memoryOverhead executor.memoryOverheadFactor "
        "executor.pyspark.memory task.cpus cores.max"
    )
    values = {f"spark.{key}": conf.get(f"spark.{key}") for key in keys.split()}
    return {key: value for key, value in values.items() if value is not None}
