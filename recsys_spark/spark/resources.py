"""How many tasks run at once, and how much memory each may hold."""

import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import PositiveInt
from pyspark.sql import SparkSession

from recsys_spark.options import Options, Size, bytes_in
from recsys_spark.spark.context import cluster_facts

MIB, GIB = 1 << 20, 1 << 30
# More gains little, and on Spark 3.5 a task's input may come as one Arrow batch of under 2 GiB.
LARGEST_BUDGET = 3 * GIB // 2
LARGEST_SCORING_BUDGET = 2 * LARGEST_BUDGET  # the input is half of it at most
SMALLEST_BUDGET = 128 * MIB
INTERPRETER = 200 * MIB


class EngineSettings(Options):
    """Overrides of the layout. Results do not depend on them, except for the reach of `ease`."""

    memory: Size | None = None
    cores: PositiveInt | None = None
    user_blocks: PositiveInt | None = None
    column_blocks: PositiveInt | None = None
    model_splits: PositiveInt | None = None


@dataclass(frozen=True)
class Resources:
    cores: int
    budget: int  # bytes of arrays that one Python task may hold
    scoring_budget: int  # more where there is room, since splitting a model is slow
    executor_cores: int
    forced: EngineSettings

    @staticmethod
    def of(spark: SparkSession, settings: EngineSettings) -> "Resources":
        parallelism = spark.sparkContext.defaultParallelism
        return Resources.from_conf(cluster_facts(spark), parallelism, settings)

    @staticmethod
    def from_conf(conf: dict[str, str], parallelism: int, settings: EngineSettings) -> "Resources":
        task_cpus = int(conf.get("spark.task.cpus", 1))
        if is_local(conf["spark.master"]):
            threads = conf["spark.master"].removeprefix("local").strip("[]").split(",")[0]
            cores = executor_cores = parallelism if threads == "*" else int(threads or 1)
            room = int(machine_memory() * 0.7) - _size(conf, "spark.driver.memory", GIB)
        else:
            # A standalone executor takes all its worker's cores unless told otherwise.
            alone = conf["spark.master"].startswith("spark:")
            executor_cores = int(conf.get("spark.executor.cores", 0)) or (4 if alone else 1)
            executors = int(conf.get("spark.executor.instances", 0))
            asked = int(conf.get("spark.cores.max", executors * executor_cores))
            cores = max(parallelism, asked)
            room = _python_memory(conf)
        share = room // max(1, executor_cores // task_cpus) - INTERPRETER
        share = max(SMALLEST_BUDGET, share)
        forced = bytes_in(settings.memory) if settings.memory else None
        return Resources(
            settings.cores or max(1, cores // task_cpus),
            forced or min(share, LARGEST_BUDGET),
            forced or min(share, LARGEST_SCORING_BUDGET),
            executor_cores,
            settings,
        )

    def tasks(self, needed: float, worthwhile: float) -> int:
        """At least `needed` tasks, and up to a task a core if `worthwhile`; then whole waves."""
        count = max(1, -int(-needed // 1), min(self.cores, int(worthwhile)))
        return count if count <= self.cores else -(-count // self.cores) * self.cores


def is_local(master: str) -> bool:
    return master == "local" or master.startswith("local[")


def machine_memory() -> int:
    """Physical memory, or the container's limit where that is lower."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        path = Path("/sys/fs/cgroup", name)
        if path.exists() and path.read_text().strip().isdigit():
            limits.append(int(path.read_text()))
    return min(limits)


def _python_memory(conf: dict[str, str]) -> int:
    """What an executor has for Python, which lives outside the JVM's heap."""
    heap = _size(conf, "spark.executor.memory", GIB)
    if "spark.executor.pyspark.memory" in conf:
        return _size(conf, "spark.executor.pyspark.memory", 0)
    if conf["spark.master"].startswith(("spark:", "local-cluster")):
        return heap  # nothing is reserved or enforced, so take the heap as the machine's scale
    usual = 0.4 if conf["spark.master"].startswith("k8s:") else 0.1
    factor = float(conf.get("spark.executor.memoryOverheadFactor", usual))
    overhead = _size(conf, "spark.executor.memoryOverhead", max(384 * MIB, int(heap * factor)))
    return overhead * 3 // 4  # the JVM's own native memory needs the rest


def _size(conf: dict[str, str], key: str, default: int) -> int:
    text = conf.get(key)
    if text is None:
        return default
    return int(text) * MIB if text.isdigit() else bytes_in(text)
