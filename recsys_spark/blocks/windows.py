"""Merge the partial top-k lists of several tiles with a Spark window.

A list is one row, with an array of integers that each hold a score and a column, and sort as the
entries should. A row for each entry would cost the JVM several times as much.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DoubleType, LongType

from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows, index_type, offsets
from recsys_spark.kernels.topk import from_keys, to_keys
from recsys_spark.spark.packed import PART, Keyed, Packed, Step, struct
from recsys_spark.spark.placement import slot_of


@dataclass(frozen=True)
class Lists:
    """Row r holds the scored columns of `owners[r]`. `extras` has a row for each entry."""

    owners: Array
    rows: Rows
    extras: Array | None = None


@dataclass(frozen=True)
class TopK:
    """Several tiles each give an owner's best k of their own columns."""

    k: int
    width: int
    extras: int = 0

    @property
    def _fields(self) -> list[str]:
        """Of an entry with extras. Without any, the entry is its `order` alone."""
        return ["order", *(f"extra{at}" for at in range(self.extras))]

    @property
    def step(self) -> Step[Any]:
        extras = dict.fromkeys(self._fields[1:], DoubleType())
        entry = struct(order=LongType(), **extras) if extras else LongType()
        return Step(schema=struct(key=LongType(), owner=LongType(), entries=ArrayType(entry)))

    @property
    def list_bytes(self) -> int:
        return 8 * self.k * (1 + self.extras)

    def partial(self, key: int | Array, lists: Lists) -> pa.RecordBatch:
        rows = lists.rows
        entries = to_keys(rows.data, rows.columns.astype(np.uint32))
        if lists.extras is not None:
            extras = lists.extras.astype(np.float64).reshape(-1, self.extras).T
            entries = pa.StructArray.from_arrays([entries, *extras], self._fields)
        cells = {
            "key": np.full(len(rows), key, np.int64),
            "owner": lists.owners.astype(np.int64),
            "entries": pa.ListArray.from_arrays(rows.starts.astype(np.int32), entries),
        }
        return pa.RecordBatch.from_pydict(cells)

    def merged(self, partial: DataFrame, partitions: int) -> Packed[Lists]:
        """The merged lists, in records under the keys that `partial` gave them."""
        # Any one of an owner's rows will do, but row_number demands an order.
        owner = Window.partitionBy("slot", "key", "owner").orderBy("owner")
        whole = owner.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
        pieces, place = F.collect_list("entries").over(whole), F.row_number().over(owner)
        best = (
            partial.withColumn("slot", slot_of("key", partitions))
            .repartition(partitions, "slot")
            .select("key", "owner", pieces.alias("pieces"), place.alias("place"))
            .where("place = 1")
            .selectExpr(
                "key", "owner", f"slice(sort_array(flatten(pieces), false), 1, {self.k}) as entries"
            )
        )
        return Packed(Step(Lists).run(best, self._packed), Lists, partitions)

    def _packed(self, batches: Iterator[pa.RecordBatch]) -> Iterator[Keyed]:
        # A window leaves its rows sorted, so the rows of a key come together and in order.
        size = max(1, PART // (self.k * (1 + self.extras)))
        runs = (run for batch in batches for run in _runs_of_one_key(batch))
        for key, own in groupby(runs, lambda run: run["key"][0].as_py()):
            pending = None
            for run in own:
                pending = run if pending is None else pa.concat_tables([pending, run])
                while len(pending) > size:
                    yield Keyed(key, self._lists(pending[:size]))
                    pending = pending[size:]
            yield Keyed(key, self._lists(pending))

    def _lists(self, table: pa.Table) -> Lists:
        entries = pc.list_flatten(table["entries"])
        orders, *extras = map(np.array, entries.flatten() if self.extras else [entries])
        scores, columns = from_keys(orders)
        starts = offsets(pc.list_value_length(table["entries"]).to_numpy())
        rows = Rows(starts, columns.astype(index_type(self.width)), scores, self.width)
        return Lists(table["owner"].to_numpy(), rows, np.column_stack(extras) if extras else None)


def _runs_of_one_key(batch: pa.RecordBatch) -> Iterator[pa.Table]:
    firsts = np.flatnonzero(np.diff(batch["key"].to_numpy(), prepend=-1))
    return (pa.table(batch)[first:last] for first, last in pairwise([*firsts, len(batch)]))
