"""Each item's nearest items by the cosine of their factors."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from recsys_spark.blocks.neighbours import Links
from recsys_spark.blocks.scorer import DENSE_CELLS
from recsys_spark.blocks.windows import Lists
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.ranking import best_items
from recsys_spark.kernels.sparse import Rows, empty
from recsys_spark.spark.packed import Keyed, Packed, Step


def factor_neighbours(
    spark: SparkSession, vectors: Array, n: int, allowed: Array | None, cores: int
) -> Links:
    size, norms = len(vectors), np.linalg.norm(vectors, axis=1)
    usable = norms > 1e-6 * norms.max(initial=0)
    if allowed is not None:
        usable &= allowed[:size]
    units = (vectors * (usable / np.where(usable, norms, 1))[:, None]).astype(np.float32)
    step = max(128, DENSE_CELLS // size)

    def task(batches: Iterator[pa.RecordBatch]) -> Iterator[Keyed]:
        for first in (first for batch in batches for first in batch["id"].to_pylist()):
            own = np.arange(first, min(size, first + step))
            selves = Rows(np.arange(len(own) + 1), own, None, size)
            cosines = units[own] @ units.T
            best = best_items(empty(len(own), 1), empty(1, size), selves, n, dense=cosines)
            yield Keyed(0, Lists(own, best))

    tasks = min(cores, -(-size // step))
    frame = Step(Lists).run(spark.range(0, size, step, tasks), task)
    return Links(Packed(frame, Lists, tasks), size * n, n)
