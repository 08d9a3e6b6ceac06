"""Merge the partial top-k lists of several tiles with a Spark window."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import (
    ArrayType,
    DoubleType,
    FloatType,
    IntegerType,
    LongType,
    StructField,
    StructType,
)

from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows, from_sorted
from recsys_spark.spark.packed import Keyed, Packed, Step
from recsys_spark.spark.placement import slot_of

PARTIAL = StructType(
    [
        StructField("key", LongType()),
        StructField("owner", IntegerType()),
        StructField("bound", FloatType()),
        StructField("columns", ArrayType(IntegerType())),
        StructField("scores", ArrayType(FloatType())),
        StructField("extras", ArrayType(DoubleType())),
    ]
)


@dataclass(frozen=True)
class Lists:
    """Row r holds the scored columns of `owners[r]`. `extras` has a row for each entry."""

    owners: Array
    rows: Rows
    extras: Array | None = None


@dataclass(frozen=True)
class TopK:
    """`pieces` tiles each give an owner's best k of their own columns, best first."""

    k: int
    pieces: int
    width: int
    extras: int = 0

    @property
    def step(self) -> Step[Any]:
        return Step(schema=PARTIAL)

    def partial(self, key: int | Array, lists: Lists) -> pa.RecordBatch:
        rows, share = lists.rows, -(-self.k // self.pieces)
        # If every piece has `share` scores above some value, then so has the merged top k.
        bound, long_enough = np.full(len(rows), -np.inf, np.float32), rows.lengths >= share
        bound[long_enough] = rows.data[rows.starts[:-1][long_enough] + share - 1]
        starts = rows.starts.astype(np.int32)
        extras = np.zeros(0) if lists.extras is None else lists.extras.astype(np.float64).ravel()
        cells = [
            np.full(len(rows), key, np.int64),
            lists.owners.astype(np.int32),
            bound,
            pa.ListArray.from_arrays(starts, rows.columns.astype(np.int32)),
            pa.ListArray.from_arrays(starts, rows.data),
            pa.ListArray.from_arrays(starts * self.extras, extras),
        ]
        return pa.record_batch(cells, names=PARTIAL.names)

    def merged(self, partial: DataFrame, partitions: int) -> Packed[Lists]:
        """One record a key, with the owners that have any entry."""
        owner = Window.partitionBy("slot", "key", "owner")
        best_first = owner.orderBy(F.desc("score"), "column")
        extras = [f"extras[place * {self.extras} + {at}] as extra{at}" for at in range(self.extras)]
        entries = (
            partial.withColumn("slot", slot_of("key", partitions))
            .repartition(partitions, "slot")
            .withColumn("bound", F.min("bound").over(owner))
            .selectExpr("*", "posexplode(scores) as (place, score)")
            .where("score >= bound")
            .selectExpr("slot", "key", "owner", "score", "columns[place] as column", *extras)
            .withColumn("rank", F.row_number().over(best_first))
            .where(f"rank <= {self.k}")
            .drop("slot")
        )
        return Packed(Step(Lists).run(entries, self._packed), Lists, partitions)

    def _packed(self, batches: Iterator[pa.RecordBatch]) -> Iterator[Keyed]:
        # A window leaves its rows sorted, so the rows of a key come together and in order.
        pending: list[pa.RecordBatch] = []
        for batch in batches:
            keys = batch["key"].to_numpy()
            edges = [0, *(np.flatnonzero(np.diff(keys)) + 1), len(keys)] if len(keys) else []
            for first, last in zip(edges, edges[1:], strict=False):
                if pending and pending[0]["key"][0].as_py() != keys[first]:
                    yield self._record(pending)
                    pending = []
                pending.append(batch.slice(first, last - first))
        if pending:
            yield self._record(pending)

    def _record(self, batches: list[pa.RecordBatch]) -> Keyed:
        table = pa.Table.from_batches(batches)
        first = table["rank"].to_numpy() == 1
        owners = table["owner"].to_numpy()[first]
        columns, scores = table["column"].to_numpy(), table["score"].to_numpy()
        rows = from_sorted(np.cumsum(first) - 1, columns, scores, (len(owners), self.width))
        extras = [table[f"extra{at}"].to_numpy() for at in range(self.extras)]
        lists = Lists(owners, rows, np.column_stack(extras) if extras else None)
        return Keyed(table["key"][0].as_py(), lists)
