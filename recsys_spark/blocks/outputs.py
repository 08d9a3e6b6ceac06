"""From positions and packed lists back to rows with the user's own ids."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, DataType, FloatType, IntegerType, StringType, StructType

from recsys_spark.blocks.catalogue import Catalogue
from recsys_spark.blocks.neighbours import Links, allowed_links
from recsys_spark.blocks.scorer import Ranked
from recsys_spark.blocks.user_block import UserBlock
from recsys_spark.blocks.windows import Lists
from recsys_spark.data.ids import arrow_type
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.picking import strongest
from recsys_spark.kernels.sparse import Rows, offsets
from recsys_spark.spark.packed import struct
from recsys_spark.spark.sink import Sink

SOURCES = pa.array(["popular", "model"])


@dataclass(frozen=True)
class ListWriter:
    """Lays out `recommendations`: a row per entry, or with `arrays` a row per user."""

    ids: pa.Array
    item_type: DataType
    user_type: DataType
    reasons: int
    arrays: bool

    @property
    def schema(self) -> StructType:
        entry = {"item": self.item_type, "rank": IntegerType(), "score": FloatType()}
        entry["source"] = StringType()
        if self.reasons:
            reason = struct(item=self.item_type, contribution=FloatType(), share=FloatType())
            entry["reasons"] = ArrayType(reason)
        if self.arrays:
            return struct(user=self.user_type, items=ArrayType(struct(**entry)))
        return struct(user=self.user_type, **entry)

    def batch(self, block: UserBlock, ranked: Ranked) -> pa.RecordBatch:
        rows, is_model = ranked.rows, ranked.is_model
        entry = {
            "item": self.ids.take(rows.columns),
            "rank": pa.array((rows.ranks + 1).astype(np.int32)),
            "score": pa.array(rows.data),
            "source": SOURCES.take(is_model.view(np.int8)),
        }
        if ranked.reasons is not None:
            entry["reasons"] = self._reasons(ranked.reasons, is_model)
        if not self.arrays:
            users = block.users.take(np.repeat(ranked.users, rows.lengths))
            return pa.record_batch([users, *entry.values()], names=["user", *entry])
        lists = [block.users.take(ranked.users), _nested(rows.starts, entry)]
        return pa.record_batch(lists, names=["user", "items"]).filter(rows.lengths > 0)

    def _reasons(self, found: Array, is_model: Array) -> pa.Array:
        items, terms, totals = np.split(found, [self.reasons, 2 * self.reasons], axis=1)
        real, lengths = terms > 0, np.zeros(len(is_model), np.int64)
        lengths[is_model] = real.sum(axis=1)
        fields = {
            "item": self.ids.take(items[real].astype(np.int64)),
            "contribution": terms[real].astype(np.float32),
            "share": (terms / np.where(totals, totals, 1))[real].astype(np.float32),
        }
        return _nested(offsets(lengths), fields)


def _nested(starts: Array, fields: dict[str, Any]) -> pa.Array:
    entries = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    return pa.ListArray.from_arrays(starts.astype(np.int32), entries)


@dataclass(frozen=True)
class ListCounts:
    """Counts by slice of users, joined with `|` so that a retried task is not counted twice."""

    slices: dict[tuple[int, int], Counter[str]]
    covered: Array

    def __or__(self, other: ListCounts) -> ListCounts:
        return ListCounts(self.slices | other.slices, self.covered | other.covered)

    @staticmethod
    def of(block: UserBlock, ranked: Ranked) -> ListCounts:
        counts = Counter(
            rows=len(ranked.rows.columns),
            model_rows=int(ranked.from_model.sum()),
            users=int(np.count_nonzero(ranked.rows.lengths)),
            model_users=int(np.count_nonzero(ranked.from_model)),
        )
        return ListCounts(
            {(block.number, int(ranked.users[0])): counts}, ranked.rows.column_sums(0) > 0
        )


def similar_items(
    links: Links, catalogue: Catalogue, n: int, allowed: Array | None, sink: Sink
) -> DataFrame:
    ids, kind = catalogue.ids, catalogue.id_type
    schema = struct(item=kind, neighbour=kind, rank=IntegerType(), similarity=FloatType())

    def batches(parts: Iterator[Lists]) -> Iterator[pa.RecordBatch]:
        for part in parts:
            part = part if allowed is None else allowed_links(part, allowed, allowed)
            best = strongest(part.rows, n)
            items, ranks = ids.take(np.repeat(part.owners, best.lengths)), best.ranks + 1
            cells = [items, ids.take(best.columns), ranks.astype(np.int32), best.data]
            yield pa.record_batch(cells, names=schema.names)

    return links.parts.stream(batches, sink(schema))


@dataclass(frozen=True)
class PredictionWriter:
    user_type: DataType
    item_type: DataType

    @property
    def schema(self) -> StructType:
        return struct(user=self.user_type, item=self.item_type, prediction=FloatType())

    def batches(self, block: UserBlock, pairs: Rows, values: Array) -> Iterator[pa.RecordBatch]:
        if len(values):
            users = block.users.take(pairs.owners).cast(arrow_type(self.user_type))
            cells = [users, block.asked_items, values.astype(np.float32)]
            yield pa.record_batch(cells, names=["user", "item", "prediction"])
