"""DataFrames whose rows are a few large packed records, and the ways to work on them.

Spark plans, moves and retries these rows. Python functions do the arithmetic inside them.
"""

from __future__ import annotations

import pickle
import uuid
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel, TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BinaryType, DataType, LongType, StructField, StructType

from recsys_spark.spark.context import collected
from recsys_spark.spark.packing import pack, unpack
from recsys_spark.spark.placement import placed, slots

Record = TypeVar("Record")
Other = TypeVar("Other")


def struct(**kinds: DataType) -> StructType:
    return StructType([StructField(name, kind) for name, kind in kinds.items()])


SCHEMA = struct(key=LongType(), payload=BinaryType(), note=BinaryType())
# Entries in one record, which the JVM and Parquet handle as a single value. With twice as many,
# their copies can overflow a heap of 1 GiB, which is Spark's default.
PART = 1 << 20
# The most notes that one task or the driver adds up, and the most bytes of them.
FAN_IN = 16
FAN_IN_BYTES = 256 << 20


class Keyed(NamedTuple):
    """A record with the key that routes it, and a summary that `total_of` adds up."""

    key: int
    record: Any
    note: Any = None


class Inbox(Generic[Record]):
    """The records that a task received. Each is unpacked when read, and read once."""

    def __init__(self, kind: type[Record]) -> None:
        self.kind = kind
        self.payloads: list[tuple[Any, ...]] = []  # (key, bytes)

    def __iter__(self) -> Iterator[Record]:
        """In order of key, so that no result depends on the order of arrival."""
        self.payloads.sort(key=lambda entry: -entry[0])
        while self.payloads:
            yield unpack(self.kind, self.payloads.pop()[1])

    def split(self, label: Callable[[int], int] = int) -> dict[int, Inbox[Record]]:
        """Share the records out by a function of their key. Any other label has none."""
        shares: dict[int, Inbox[Record]] = defaultdict(lambda: Inbox(self.kind))
        while self.payloads:
            shares[label(self.payloads[-1][0])].payloads.append(self.payloads.pop())
        return shares


@dataclass(frozen=True)
class Step(Generic[Other]):
    """What a task's function yields: keyed records of one kind, notes alone, or plain rows."""

    kind: type[Other] | None = None
    schema: StructType = field(default_factory=lambda: SCHEMA)

    def run(self, frame: DataFrame, work: Callable[[Iterator[Any]], Iterable[Any]]) -> DataFrame:
        plain = self.schema != SCHEMA

        def task(batches: Any) -> Iterator[pa.RecordBatch]:
            yield from work(batches) if plain else _as_rows(work(batches))
            for _ in batches:  # Spark discards a worker that leaves input unread
                pass

        # Spark shares one cache among equal plans, and freeing either would free both.
        task.__doc__ = uuid.uuid4().hex
        return frame.mapInArrow(task, self.schema)


class Packed(Generic[Record]):
    """A DataFrame of (key, payload, note). Its cache lasts as long as this object."""

    def __init__(self, frame: DataFrame, kind: type[Record], partitions: int) -> None:
        self.frame, self.kind, self.partitions = frame, kind, partitions

    def cached(self) -> Packed[Record]:
        if not self.frame.is_cached:
            self.frame.persist(StorageLevel.MEMORY_AND_DISK_DESER)
            weakref.finalize(self, _release, self.frame).atexit = False
        return self

    def stream(
        self, work: Callable[[Iterator[Record]], Iterable[Any]], step: Step[Any]
    ) -> DataFrame:
        """Run `work` once a partition, on its records one after another."""
        kind = self.kind

        def task(batches: Iterator[pa.RecordBatch]) -> Iterable[Any]:
            return work(unpack(kind, row[0]) for row in _rows(batches, "payload"))

        return step.run(self.frame.select("payload").where("payload is not null"), task)

    def map(self, work: Callable[[Record], Iterable[Keyed]], kind: type[Other]) -> Packed[Other]:
        def each(records: Iterator[Record]) -> Iterator[Keyed]:
            for record in records:
                yield from work(record)

        return Packed(self.stream(each, Step(kind)), kind, self.partitions)

    def group(
        self,
        partitions: int,
        work: Callable[[int, Inbox[Record]], Iterable[Keyed]],
        kind: type[Other],
    ) -> Packed[Other]:
        """Shuffle by key, and run `work` on each key's records."""
        own = self.kind

        def task(batches: Iterator[pa.RecordBatch]) -> Iterator[Keyed]:
            received = Inbox(own)
            received.payloads += map(tuple, _rows(batches, "key", "payload"))
            for key, inbox in sorted(received.split().items()):
                yield from work(key, inbox)

        shuffled = placed(
            self.frame.select("key", "payload").where("payload is not null"), "key", partitions
        )
        return Packed(Step(kind).run(shuffled, task), kind, partitions)

    def sum(self, work: Callable[[Record], Any], size: int = 0) -> Any:
        """Σ work(record), added in an order that does not vary from run to run."""

        def task(records: Iterator[Record]) -> Iterator[Keyed]:
            return (Keyed(0, None, work(record)) for record in records)

        return total_of(self.stream(task, Step()), self.partitions, size)

    def materialise(self) -> None:
        self.frame.select("key").collect()


def total_of(frame: DataFrame, partitions: int, size: int = 0) -> Any:
    """The sum of the notes that a step made, or None. `size` is about the bytes in one note."""
    notes = frame.select("key", "note").where("note is not null")
    fan_in = max(2, min(FAN_IN, FAN_IN_BYTES // (size + 1)))
    while partitions > fan_in:
        partitions = -(-partitions // fan_in)
        notes = Step[Any]().run(placed(notes, "key", partitions), _add_notes)
    return _sum_in_order(collected(notes))


class Side(NamedTuple):
    """Records to bring to tiles: those whose key is r modulo len(routes) go to routes[r]."""

    table: Packed[Any]
    routes: Sequence[Sequence[int]]


def join_tiles(
    sides: Sequence[Side], work: Callable[..., Iterable[Any]], step: Step[Any]
) -> DataFrame:
    """Join records to the tiles that need them, and run work(tile, *inboxes), a task a tile."""
    pairs = [
        (side, route, tile)
        for side, (_, routes) in enumerate(sides)
        for route, tiles in enumerate(routes)
        for tile in tiles
    ]
    count = 1 + max(tile for _, _, tile in pairs)
    listed = ",".join(
        f"({side},{route}L,{tile},{slots(count)[tile]})" for side, route, tile in pairs
    )
    spark = sides[0].table.frame.sparkSession
    plan = spark.sql(f"select * from values {listed} as plan(of_side, of_route, tile, slot)")
    records = reduce(
        DataFrame.union,
        [
            table.frame.selectExpr(
                f"{side} as side", f"pmod(key, {len(routes)}) as route", "key", "payload"
            )
            for side, (table, routes) in enumerate(sides)
        ],
    )
    # With `=`, Spark would hash this tiny plan into a page of up to 64 MiB for every join.
    wanted = F.expr("side between of_side and of_side and route between of_route and of_route")
    tiles = records.join(plan.hint("broadcast"), wanted).repartition(count, "slot")
    kinds = [side.table.kind for side in sides]

    def task(batches: Iterator[pa.RecordBatch]) -> Iterator[Any]:
        inboxes: dict[int, list[Inbox[Any]]] = defaultdict(lambda: [Inbox(k) for k in kinds])
        for tile, side, key, payload in _rows(batches, "tile", "side", "key", "payload"):
            if payload is not None:
                inboxes[tile][side].payloads.append((key, payload))
        for tile in sorted(inboxes):
            yield from work(tile, *inboxes[tile])

    return step.run(tiles, task)


def _rows(batches: Iterable[pa.RecordBatch], *names: str) -> Iterator[list[Any]]:
    for batch in batches:
        for cells in zip(*(batch[name] for name in names), strict=True):
            yield [
                cell.as_buffer() if isinstance(cell, pa.BinaryScalar) else cell.as_py()
                for cell in cells
            ]


def _as_rows(results: Iterable[Keyed]) -> Iterator[pa.RecordBatch]:
    """A row for each record, and one for the sum of the task's notes."""
    total = None
    for key, record, note in results:
        if record is not None:
            yield _as_row(Keyed(key, record))
        if note is not None:
            total = note if total is None else total + note
    if total is not None:
        context = TaskContext.get()
        yield _as_row(Keyed(context.partitionId() if context else 0, None, total))


def _as_row(result: Keyed) -> pa.RecordBatch:
    payload = None if result.record is None else pack(result.record)
    note = None if result.note is None else pickle.dumps(result.note)
    cells = [pa.array([result.key], pa.int64()), _as_cell(payload), _as_cell(note)]
    return pa.record_batch(cells, names=SCHEMA.names)


def _as_cell(data: Any) -> pa.Array:
    if data is None:
        return pa.nulls(1, pa.binary())
    ends = pa.py_buffer(np.array([0, len(data)], np.int32))
    return pa.Array.from_buffers(pa.binary(), 1, [None, ends, pa.py_buffer(data)])


def _add_notes(batches: Iterator[pa.RecordBatch]) -> Iterator[Keyed]:
    yield Keyed(0, None, _sum_in_order(batches))


def _sum_in_order(batches: Iterable[pa.RecordBatch]) -> Any:
    notes = sorted(_rows(batches, "key", "note"), key=lambda row: row[0])
    return reduce(add, (pickle.loads(note) for _, note in notes)) if notes else None


def _release(frame: DataFrame) -> None:
    # The session may have been stopped, and then there is nothing left to free.
    with suppress(Exception):
        frame.unpersist()
