"""Compressed sparse rows, and the few rearrangements of them that the engine needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recsys_spark.kernels.jit import Array, inlined, kernel


def index_type(size: int) -> type[np.unsignedinteger]:
    """Unsigned, so that numba skips its negative-index check; narrow, to spare the cache."""
    return np.uint16 if size <= 1 << 16 else np.uint32


def offsets(lengths: Array) -> Array:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


@dataclass(frozen=True)
class Rows:
    """A CSR matrix. `values` is None where every stored entry is 1."""

    starts: Array
    columns: Array
    values: Array | None
    width: int

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Array:
        return np.diff(self.starts)

    @property
    def owners(self) -> Array:
        """The row of each entry."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @property
    def data(self) -> Array:
        return np.ones(len(self.columns), np.float32) if self.values is None else self.values

    def with_values(self, values: Array | None) -> Rows:
        stored = None if values is None else values.astype(np.float32, copy=False)
        return Rows(self.starts, self.columns, stored, self.width)

    def where(self, kept: Array) -> Rows:
        """The entries marked in `kept`."""
        if kept.all():
            return self
        values = None if self.values is None else self.values[kept]
        return Rows(_count_before(kept, self.starts), self.columns[kept], values, self.width)

    def entries_of(self, rows: Array) -> tuple[Array, Array]:
        """The offsets that `rows` would have alone, and where their entries are now."""
        lengths = self.starts[rows + 1] - self.starts[rows]
        starts = offsets(lengths)
        return starts, np.repeat(self.starts[rows] - starts[:-1], lengths) + np.arange(starts[-1])

    def take(self, rows: Array) -> Rows:
        starts, entries = self.entries_of(rows)
        values = None if self.values is None else self.values[entries]
        return Rows(starts, self.columns[entries], values, self.width)

    def slice(self, first: int, last: int) -> Rows:
        starts = self.starts[first : last + 1]
        span = slice(starts[0], starts[-1])
        values = None if self.values is None else self.values[span]
        return Rows(starts - starts[0], self.columns[span], values, self.width)

    def renumbered(self, places: Array, width: int) -> Rows:
        """Move column c to `places[c]`, and drop it where that is negative."""
        dropped = places < 0
        kept = self.where(~dropped[self.columns]) if dropped.any() else self
        return Rows(kept.starts, places.astype(index_type(width))[kept.columns], kept.values, width)

    def head(self, width: int) -> Rows:
        """The first `width` columns."""
        kept = self if width >= self.width else self.where(self.columns < width)
        return Rows(kept.starts, kept.columns, kept.values, width)

    def row_sums(self, per_entry: Array) -> Array:
        return np.bincount(self.owners, per_entry, len(self))

    def column_sums(self, power: int = 1) -> Array:
        """Σ valueᵖᵒʷᵉʳ down each column; power 0 counts the entries."""
        return _column_sums(self.columns, self.values if power else None, power, self.width)

    def transposed(self, chosen: Array | None = None) -> Rows:
        """The `chosen` columns (all by default) as rows, each in ascending order."""
        if chosen is None:
            chosen = np.arange(self.width)
        starts = offsets(self.column_sums(0)[chosen].astype(np.int64))
        # Other columns are written to one spare cell, which is cheaper than a branch.
        cursors, steps = np.full(self.width, starts[-1]), np.zeros(self.width, np.uint8)
        cursors[chosen], steps[chosen] = starts[:-1], 1
        rows = np.empty(starts[-1] + 1, index_type(len(self)))
        values = None if self.values is None else np.empty(len(rows), self.values.dtype)
        _scatter(self.starts, self.columns, self.values, cursors, steps, rows, values)
        return Rows(starts, rows[:-1], None if values is None else values[:-1], len(self))

    def sorted(self) -> Rows:
        """The same matrix with each row's columns in ascending order."""
        return self.transposed().transposed()

    def times(self, dense: Array) -> Array:
        """This matrix times a dense one, which may have rows for the first columns only."""
        product = np.zeros((len(self), dense.shape[1]), dense.dtype)
        _multiply(self.starts, self.columns, self.values, dense, product)
        return product

    def add_transposed_times(self, dense: Array, total: Array) -> None:
        """Add this matrix's transpose times `dense` to `total`."""
        _multiply_transposed(self.starts, self.columns, self.values, dense, total)

    def dense(self) -> Array:
        cells = np.zeros((len(self), self.width), np.float32)
        cells[self.owners, self.columns] = self.data
        return cells


def stacked(parts: Sequence[Rows]) -> Rows:
    """The rows of all `parts`, one part after another."""
    if len(parts) == 1:
        return parts[0]
    weighted = any(part.values is not None for part in parts)
    return Rows(
        offsets(np.concatenate([part.lengths for part in parts])),
        np.concatenate([part.columns for part in parts]),
        np.concatenate([part.data for part in parts]) if weighted else None,
        parts[0].width,
    )


@kernel
def grouped(keys: Array, groups: int) -> tuple[Array, Array]:
    """A stable counting sort: each group's offset, and the order that gathers the groups."""
    starts = np.zeros(groups + 1, np.int64)
    for key in keys:
        starts[key + 1] += 1
    for group in range(groups):
        starts[group + 1] += starts[group]
    cursors = starts.copy()
    order = np.empty(len(keys), np.int64)
    for entry in range(len(keys)):
        order[cursors[keys[entry]]] = entry
        cursors[keys[entry]] += 1
    return starts, order


@inlined
def span(starts: Array, row: int) -> range:
    """The entries of one row, unsigned."""
    return range(np.uint64(starts[row]), np.uint64(starts[row + 1]))


@kernel
def _count_before(marks: Array, starts: Array) -> Array:
    counts = np.zeros(len(starts), np.int64)
    total = 0
    for row in range(len(starts) - 1):
        for entry in span(starts, row):
            total += marks[entry]
        counts[row + 1] = total
    return counts


@kernel
def _column_sums(columns: Array, values: Array | None, power: int, width: int) -> Array:
    sums = np.zeros(width)
    for entry in range(len(columns)):
        sums[columns[entry]] += 1.0 if values is None else np.float64(values[entry]) ** power
    return sums


@kernel
def _scatter(
    starts: Array,
    columns: Array,
    values: Array | None,
    cursors: Array,
    steps: Array,
    out_rows: Array,
    out_values: Array | None,
) -> None:
    for row in range(len(starts) - 1):
        for entry in span(starts, row):
            column = columns[entry]
            cell = np.uint64(cursors[column])
            cursors[column] += steps[column]
            out_rows[cell] = row
            if values is not None and out_values is not None:
                out_values[cell] = values[entry]


@kernel
def _multiply(
    starts: Array, columns: Array, values: Array | None, dense: Array, product: Array
) -> None:
    for row in range(len(starts) - 1):
        total = product[row]
        for entry in span(starts, row):
            if columns[entry] < len(dense):
                value = np.float32(1) if values is None else values[entry]
                line = dense[columns[entry]]
                for cell in range(len(line)):
                    total[cell] += value * line[cell]


@kernel
def _multiply_transposed(
    starts: Array, columns: Array, values: Array | None, dense: Array, product: Array
) -> None:
    for row in range(len(starts) - 1):
        line = dense[row]
        for entry in span(starts, row):
            value = np.float32(1) if values is None else values[entry]
            total = product[columns[entry]]
            for cell in range(len(line)):
                total[cell] += value * line[cell]
