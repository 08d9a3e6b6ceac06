"""The one pass over an input table: decode, check, count, and cache it in compact form."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import DataType, StringType

from recsys_spark.data.columns import listed
from recsys_spark.data.events import Cleaner, Events, Role
from recsys_spark.data.plan import meaning_of_cells
from recsys_spark.data.sources import blaming
from recsys_spark.data.table import Table
from recsys_spark.errors import InputError
from recsys_spark.kernels.hashing import mixed
from recsys_spark.kernels.jit import Array
from recsys_spark.spark.packed import Keyed, Packed, Step, total_of
from recsys_spark.spark.resources import Resources

CHUNK_ROWS = 1 << 21
BYTES_PER_ROW = 200  # while a chunk is cleaned, or a block merged
TIME_SAMPLE = 20_000
DROPPED = "dropped: "


@dataclass(frozen=True)
class ScanReport:
    counts: Counter[str] = field(default_factory=Counter)
    problem: str | None = None
    last_time: float = -np.inf
    # The times of the rows with the smallest hashes: the same sample in any order of rows.
    time_hashes: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    times: Array = field(default_factory=lambda: np.zeros(0))
    examples: dict[str, pa.Array] = field(default_factory=dict)  # a few users and items

    def __add__(self, other: ScanReport) -> ScanReport:
        hashes = np.concatenate([self.time_hashes, other.time_hashes])
        kept = np.argsort(hashes)[:TIME_SAMPLE] if len(hashes) > TIME_SAMPLE else slice(None)
        return ScanReport(
            self.counts + other.counts,
            self.problem or other.problem,
            max(self.last_time, other.last_time),
            hashes[kept],
            np.concatenate([self.times, other.times])[kept],
            self.examples or other.examples,
        )

    @property
    def dropped(self) -> dict[str, int]:
        reasons = sorted(key for key, count in self.counts.items() if key.startswith(DROPPED))
        return {key.removeprefix(DROPPED): self.counts[key] for key in reasons if self.counts[key]}


@dataclass(frozen=True)
class Scanned:
    name: str
    chunks: Packed[Events]
    report: ScanReport
    columns: dict[str, str]
    kind: str  # plain, weight or rating
    drop_zeros: bool
    user_type: DataType
    item_type: DataType

    @property
    def rows(self) -> int:
        """How many rows are left after cleaning."""
        counts = self.report.counts
        return max(0, counts["kept"] - (counts["zero cells"] if self.drop_zeros else 0))

    def summary(self) -> dict[str, Any]:
        return {
            "path": self.name,
            "columns": self.columns,
            "values": self.kind,
            "rows": self.report.counts["rows"],
            "kept": self.rows,
            "dropped": self.report.dropped,
        }


def scan(table: Table, cleaner: Cleaner, resources: Resources) -> Scanned:
    """A fault brings a second, careful scan: it names the file, or finds that all was well,
    as when a quoted line break fell on the border between two tasks."""
    where = cleaner.settings.where if cleaner.role == Role.HISTORY else None
    rows = max(1000, min(CHUNK_ROWS, resources.budget // BYTES_PER_ROW))
    for careful in (False, True):
        with blaming(table.name):
            frames = [
                Step(Events).run(
                    part.frame, partial(_chunks, part.decode, cleaner, table.name, rows)
                )
                for part in table.scans(cleaner.names, where, careful)
            ]
            if not frames:
                raise InputError(f"{table.name} is empty. Point the job at a table with rows.")
            chunks = Packed(reduce(DataFrame.union, frames), Events, resources.cores).cached()
            report: ScanReport = total_of(chunks.frame, chunks.partitions) or ScanReport()
        if not report.problem:
            break
    else:
        raise InputError(report.problem)
    columns = cleaner.columns
    weighted = "weight" if columns.keys() & {"weight", "event"} else "plain"
    kind, drop_zeros = "rating" if "rating" in columns else weighted, False
    if cleaner.cell_columns:
        kind, drop_zeros = meaning_of_cells(table.name, cleaner.settings, report.counts)
    user_type = table.type_of(columns["user"])
    item_type = table.type_of(columns["item"]) if "item" in columns else StringType()
    if cleaner.cell_columns:
        unread = listed(sorted(set(table.columns) - {"", *cleaner.names}))
        but = f" (not {unread})" if unread else ""
        columns = columns | {"item": f"{len(cleaner.cell_columns)} columns{but}"}
    scanned = Scanned(table.name, chunks, report, columns, kind, drop_zeros, user_type, item_type)
    if not scanned.rows and cleaner.role != Role.EXCLUDED:
        raise InputError(_why_empty(scanned, where))
    return scanned


def _why_empty(scanned: Scanned, where: str | None) -> str:
    reasons = ", ".join(f"{n:,} with {why}" for why, n in scanned.report.dropped.items())
    if reasons:
        return (
            f"{scanned.name} has no usable rows ({reasons}). Check the columns {scanned.columns}."
        )
    cause = "that meet input.where. Loosen it" if where else "with an interaction. Check the export"
    return f"{scanned.name} has no rows {cause}."


def _chunks(
    decode: Any, cleaner: Cleaner, name: str, rows: int, batches: Iterable[pa.RecordBatch]
) -> Iterator[Keyed]:
    report, counts = ScanReport(), Counter[str]()
    pending: list[pa.Table] = []

    def flushed() -> Keyed:
        nonlocal report
        events = Events.of(cleaner.role, pa.concat_tables(pending))
        pending.clear()
        counts.update(kept=len(events))
        examples = {"user": events.users, "item": events.items}
        report += _times_of(events, sample=cleaner.needs_time)
        report += ScanReport(examples={k: pa.concat_arrays([v[:3]]) for k, v in examples.items()})
        return Keyed(0, events)

    step = max(1, rows // max(1, len(cleaner.cell_columns)))
    try:
        for file, table in decode(batches):
            for start in range(0, len(table), step):
                try:
                    cleaned = cleaner.clean(table.slice(start, step), counts)
                except InputError as error:
                    raise InputError(f"{file or name}: {error}") from None
                pending += [cleaned] if len(cleaned) else []
                if sum(map(len, pending)) >= rows:
                    yield flushed()
        if pending:
            yield flushed()
    except InputError as error:
        # As a result and not as an exception, which Spark would retry and bury in a stack trace.
        report = replace(report, problem=str(error))
    yield Keyed(0, None, report + ScanReport(counts))


def _times_of(events: Events, sample: bool) -> ScanReport:
    if events.time is None:
        return ScanReport()
    report = ScanReport(last_time=float(events.time.max()))
    if not sample:
        return report
    hashes = mixed(events.user_hashes[events.user], events.time.view(np.uint64))
    kept = np.argpartition(hashes, min(TIME_SAMPLE, len(hashes)) - 1)[:TIME_SAMPLE]
    return replace(report, time_hashes=hashes[kept], times=events.time[kept])
