"""Check what a job needs on the driver and the executors, and say how to mend each fault."""

import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from pyspark.sql import SparkSession

from recsys_spark.errors import SetupError
from recsys_spark.spark.context import on_executors
from recsys_spark.spark.files import Files, java_reason
from recsys_spark.spark.java import checked_java
from recsys_spark.terminal.console import say

SHARED = ("recsys_spark", "numpy", "pyarrow", "numba", "scipy", "pandas", "pydantic")
SHIP = (
    "Submit with submit.sh, which ships this machine's libraries, or install the same ones there."
)
SAME_PYTHON = "Point PYSPARK_PYTHON at a Python of the driver's minor version on the executors."
CACHE = "Set NUMBA_CACHE_DIR (spark.executorEnv.NUMBA_CACHE_DIR on executors) to a writable folder."

# What was checked, what was found, and the remedy if it is wrong.
Finding = tuple[str, str, str | None]


def doctor(session: AbstractContextManager[SparkSession], output: str | None) -> None:
    faults = 0
    for subject, found, remedy in _findings(session, output):
        say(f"{'FAIL' if remedy else 'ok':<6}{subject}: {found}", "red" if remedy else "")
        if remedy:
            say(f"      {remedy}")
            faults += 1
    if faults:
        raise SetupError(
            f"{faults} of the checks failed. Mend them as shown, and run doctor again."
        )


def _findings(
    session: AbstractContextManager[SparkSession], output: str | None
) -> Iterator[Finding]:
    yield "Java", str(checked_java()), None
    yield "Python", sys.version.split()[0], None
    probe = _probe()
    driver = probe()
    yield from _judged("driver", driver, driver)
    with session as spark:
        yield "Spark", f"{spark.version} on {spark.sparkContext.master}", None
        yield _matching_pyspark(spark)
        try:
            executors = {found["host"]: found for found in on_executors(spark, probe)}
        except Exception as error:
            executors = {}
            yield "executors", java_reason(error), SAME_PYTHON
        for host, found in executors.items():
            yield from _judged(f"executor on {host}", found, driver)
        if output:
            yield _writable(spark, output)
        else:
            yield "output", "not checked; give --output DIR", None


def _probe() -> Callable[[], dict[str, Any]]:
    """A nested function travels by value, so it runs where this package is missing."""
    names = SHARED

    def probe() -> dict[str, Any]:
        import importlib
        import socket

        found: dict[str, Any] = {"host": socket.gethostname(), "cache": None, "versions": {}}
        for name in names:
            try:
                found["versions"][name] = importlib.import_module(name).__version__
            except Exception as error:
                found["versions"][name] = f"missing ({error})"
        try:
            loops = importlib.import_module("recsys_spark.kernels.loops")
            loops.grouped(importlib.import_module("numpy").zeros(1, "uint32"), 1)
            found["cache"] = loops.grouped.stats.cache_path
        except Exception as error:
            found["cache_fault"] = str(error)
        return found

    return probe


def _judged(place: str, found: dict[str, Any], driver: dict[str, Any]) -> Iterator[Finding]:
    versions = found["versions"]
    wrong = [
        n for n, v in versions.items() if v != driver["versions"][n] or v.startswith("missing")
    ]
    shown = ", ".join(f"{name} {versions[name]}" for name in wrong or versions)
    remedy = "Run pip install in the project's folder." if found is driver else SHIP
    yield f"libraries, {place}", shown, remedy if wrong else None
    if not wrong:
        yield (
            f"kernel cache, {place}",
            found["cache"] or found["cache_fault"],
            None if found["cache"] else CACHE,
        )


def _matching_pyspark(spark: SparkSession) -> Finding:
    import pyspark

    same = pyspark.__version__.split(".")[:2] == spark.version.split(".")[:2]
    return (
        "PySpark",
        pyspark.__version__,
        None if same else f"Run pip install pyspark=={spark.version}",
    )


def _writable(spark: SparkSession, output: str) -> Finding:
    """Written by the executors and read by the driver, as a run is."""
    try:
        files, folder = Files(spark), f"{output}/_doctor-{uuid.uuid4().hex}"
        try:
            spark.range(100).write.parquet(f"{folder}/table")
            files.write_text(f"{folder}/LATEST", "probe")
            if spark.read.parquet(f"{folder}/table").count() != 100:
                raise OSError("the driver does not see what the executors wrote")
        finally:
            files.delete(folder)
    except Exception as error:
        return (
            "output",
            java_reason(error),
            "Use a folder that all machines share, and let Spark's user write to it.",
        )
    return "output", f"{output} is writable", None
