"""MLlib's RowMatrix SVD, on rows that stay in the JVM."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.mllib.linalg import VectorUDT
from pyspark.mllib.linalg.distributed import RowMatrix
from pyspark.sql import DataFrame

from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows
from recsys_spark.spark.packed import struct

VECTORS = struct(vector=VectorUDT())
# Up to here one Gram matrix on the driver beats a Spark job for each of ARPACK's products.
SOLVED_WHOLE = 1000


def as_vectors(rows: Rows) -> pa.RecordBatch:
    """The rows in the layout of MLlib's sparse vectors. Columns must be in ascending order."""
    starts = rows.starts.astype(np.int32)
    fields = {
        "type": np.zeros(len(rows), np.int8),
        "size": np.full(len(rows), rows.width, np.int32),
        "indices": pa.ListArray.from_arrays(starts, rows.columns.astype(np.int32)),
        "values": pa.ListArray.from_arrays(starts, rows.data.astype(np.float64)),
    }
    return pa.record_batch([pa.StructArray.from_arrays(fields.values(), fields)], ["vector"])


def right_singular(vectors: DataFrame, rank: int) -> tuple[Array, Array]:
    """At least the first `rank` singular values that are not zero, and their right vectors."""
    matrix: Any = RowMatrix(vectors)
    rows = matrix._java_matrix_wrapper._java_model.rows().cache()
    try:
        width = matrix.numCols()
        svd = matrix.computeSVD(width if width <= SOLVED_WHOLE else min(rank, width))
        return svd.s.toArray(), svd.V.toArray()
    finally:
        rows.unpersist(False)
