"""The Spark session that the commands start. The library never comes here."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from recsys_spark.spark.java import ClassArchive, checked_java
from recsys_spark.spark.resources import GIB, MIB, is_local, machine_memory

JAVA_OPTIONS = "spark.driver.extraJavaOptions"
# The optimising compiler would take a core from the kernels, for code that runs for seconds.
# These thresholds, about 15 times the usual ones, keep it for loops over rows.
JAVA_TUNING = (
    "-XX:+IgnoreUnrecognizedVMOptions -XX:+UseTransparentHugePages "
    "-XX:Tier4InvocationThreshold=100000 -XX:Tier4MinInvocationThreshold=20000 "
    "-XX:Tier4CompileThreshold=200000 -XX:Tier4BackEdgeThreshold=400000"
)
SQL_DEFAULTS = {
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.session.timeZone": "UTC",
}
# Spark 3.5 cannot limit a batch's bytes, so there its rows stay few.
LARGE_BATCHES = {
    "spark.sql.execution.arrow.maxRecordsPerBatch": "262144",
    "spark.sql.execution.arrow.maxBytesPerBatch": str(4 * MIB),
}


def site_conf(properties_file: str | None = None) -> dict[str, str]:
    """What spark-defaults.conf sets. It wins over every default of ours."""
    home = os.environ.get("SPARK_HOME")
    folder = os.environ.get("SPARK_CONF_DIR") or (home and os.path.join(home, "conf"))
    path = Path(folder, "spark-defaults.conf") if folder else None
    path = Path(properties_file) if properties_file else path
    text = path.read_text() if path and path.exists() else ""
    return dict(re.findall(r"^[ \t]*(spark\.[^\s=]+)[ \t=]+(.*?)\s*$", text, re.MULTILINE))


def local_conf(java_options: str = "") -> dict[str, str]:
    """Settings for a driver that is also the only executor."""
    log = Path(__file__).with_name("log4j2.properties").as_uri()
    conf = {
        "spark.driver.memory": f"{max(GIB, machine_memory() // 6) // MIB}m",
        "spark.driver.maxResultSize": "0",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        # Blocks are large, hardly compress, and never leave the machine.
        "spark.shuffle.compress": "false",
        "spark.shuffle.checksum.enabled": "false",
        "spark.shuffle.spill.compress": "false",
        "spark.broadcast.compress": "false",
        "spark.sql.inMemoryColumnarStorage.compressed": "false",
        "spark.buffer.size": str(MIB),
        # Workers fill large new arrays all the time, and small pages make that slow.
        "spark.executorEnv.GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "10000",
        "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
        JAVA_OPTIONS: f"-Dlog4j2.configurationFile={log} {JAVA_TUNING} {java_options}",
    }
    if "SPARK_HOME" not in os.environ:
        conf["spark.python.daemon.module"] = "recsys_spark.daemon"
    return conf


@contextmanager
def command_session(
    master: str | None, *, catalog: bool = False, announce: Callable[[str], None] | None = None
) -> Iterator[SparkSession]:
    """Start Spark, or join the JVM of spark-submit, which has fixed the master and the memory.

    With `announce`, a first local run leaves a class archive behind for the next ones.
    """
    conf: dict[str, str] = {}
    archive = None
    # Data never passes through pandas on its way to or from Spark here.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        checked_java()
        site = site_conf()
        master = master or site.get("spark.master", "local[*]")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        if is_local(master):
            archive = ClassArchive()
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
            conf = local_conf(archive.options_to_use_or_list())
        conf = {key: value for key, value in conf.items() if key not in site}
        conf["spark.master"] = master
    builder = SparkSession.builder.appName("recsys-spark").config(map=dict(conf))
    try:
        spark = (builder.enableHiveSupport() if catalog else builder).getOrCreate()
        try:
            given = spark.sparkContext.getConf()
            batches = {} if spark.version.startswith("3.") else LARGE_BATCHES
            for key, value in (SQL_DEFAULTS | batches).items():
                if not given.contains(key):
                    spark.conf.set(key, value)
            yield spark
            if announce and archive and JAVA_OPTIONS in conf and archive.listing.exists():
                announce("Archiving Spark's classes, once, so that later runs start faster")
                jvm: Any = spark._jvm
                archive.build(jvm.java.lang.System.getProperty("java.class.path"))
        finally:
            # spark.stop() would also wait for Python threads that end with the process anyway.
            spark.sparkContext._jsc.stop()
    finally:
        if archive:
            archive.forget_listing()
