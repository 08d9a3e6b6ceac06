"""Measurements with Spark already started. Each prints its times as JSON.

in_session.py CASE TABLE [TABLE…]
"""

import sys
import tempfile
import time
from statistics import median
from typing import Any

import numpy as np
from pyspark.sql import SparkSession

from measure import REPEATS, Clock, job_variants
from other_peers import jvm_rows
from recsys_spark import SVD, BaselineKNN, run
from recsys_spark.blocks.dataset import build_dataset
from recsys_spark.data.events import Role
from recsys_spark.data.frames import source_of
from recsys_spark.models import MODELS
from recsys_spark.spark.session import command_session


def recommend(spark: SparkSession, clock: Clock, path: str) -> None:
    """The whole job, after one run that warms the JVM."""
    times = []
    for _ in range(1 + REPEATS):
        with tempfile.TemporaryDirectory() as output, clock("work"):
            run("recommend", {"input": path, "output": output, "model.similarity": "cosine"}, spark)
        times.append(clock.parts["work"])
    clock.parts["work"] = median(times[1:])


def cut_for(spark: SparkSession, _: Clock, path: str, cores: str) -> None:
    """The job in tasks for so many cores, once to start the workers and then REPEATS times."""
    settings = {"input": path, "model.similarity": "cosine", "engine.cores": int(cores)}
    for _run in range(1 + REPEATS):
        with tempfile.TemporaryDirectory() as output:
            run("recommend", settings | {"output": output}, spark)


def jobs(spark: SparkSession, clock: Clock, path: str, pairs: str) -> None:
    """Every job of every model, each as "model job"."""
    with tempfile.TemporaryDirectory() as folder:
        run("evaluate", {"input": path, "output": f"{folder}/warm"}, spark)
        for model, kind in MODELS.items():
            variants = job_variants(pairs, f"{folder}/{model} recommend")
            for label, (job, settings) in variants.items():
                if job != "predict" or kind.can_predict:
                    paths = {"input": path, "output": f"{folder}/{model} {label}"}
                    with clock(f"{model} {label}"):
                        run(job, {"model.name": model, **paths, **settings}, spark)


def predict(spark: SparkSession, clock: Clock, training: str, test: str) -> None:
    times = []
    for _ in range(1 + REPEATS):
        with clock("work"):
            rows, pairs = spark.read.parquet(training), spark.read.parquet(test)
            predictions = BaselineKNN().fit(rows).predict(rows, pairs)
            predictions.write.format("noop").mode("overwrite").save()
        times.append(clock.parts["work"])
    clock.parts["work"] = median(times[1:])


def svd(spark: SparkSession, clock: Clock, path: str) -> None:
    """Rank 50 of the 0/1 table, by us and by MLlib."""
    from pyspark.mllib.linalg.distributed import RowMatrix

    SVD(rank=5).fit(spark.read.parquet(path).limit(100_000))
    started = time.perf_counter()
    data = build_dataset(source_of({Role.HISTORY: spark.read.parquet(path)}, {}))
    with clock("solve"):
        ours = np.array(SVD(rank=50).fit_blocks(data).details["singular_values"])
    clock.parts["whole"] = time.perf_counter() - started
    del data
    started = time.perf_counter()
    matrix: Any = RowMatrix(jvm_rows(spark.read.parquet(path)))
    matrix._java_matrix_wrapper._java_model.rows().cache().count()
    with clock("peer solve"):
        theirs = matrix.computeSVD(50).s.toArray()
    clock.parts["peer whole"] = time.perf_counter() - started
    clock.parts["error"] = float(np.abs(ours / theirs - 1).max())


def kernels(_: SparkSession, clock: Clock, path: str) -> None:
    """The two kernels of item_knn on two threads, from a built matrix."""
    from concurrent.futures import ThreadPoolExecutor

    import pyarrow.parquet as pq
    from scipy.sparse import csr_matrix

    from recsys_spark.kernels.ranking import best_items
    from recsys_spark.kernels.similarity import Measure, Tile
    from recsys_spark.kernels.sparse import Rows, index_type, transposed_together

    users, items = (
        column.dictionary_encode().combine_chunks().indices.to_numpy()
        for column in pq.read_table(path).columns[:2]
    )
    items = np.argsort(np.argsort(-np.bincount(items)))[items]
    x = csr_matrix((np.ones(len(users), np.float32), (users, items)))
    width = x.shape[1]
    whole = Rows(x.indptr.astype(np.int64), x.indices.astype(index_type(width)), None, width)
    halves = [np.arange(half, width, 2) for half in (0, 1)]

    def work(rows: Rows) -> None:
        squares, edges = rows.column_sums(0), np.linspace(0, len(rows), 41).astype(int)

        def nearest(own: Any) -> Rows:
            tile = Tile(rows.transposed(own), rows, squares[own], squares, own, Measure())
            return tile.nearest(100)

        with ThreadPoolExecutor(2) as pool:
            weights = transposed_together(list(pool.map(nearest, halves)), halves, width)
            slices = map(rows.slice, edges, edges[1:])
            list(pool.map(lambda some: best_items(some, weights, some, 10), slices))

    work(whole.slice(0, 70_000))
    with clock("work"):
        work(whole)


if __name__ == "__main__":
    case, times = globals()[sys.argv[1]], Clock()
    with command_session(None) as session:
        case(session, times, *sys.argv[2:])
    times.report()
