"""Compressed sparse rows, and the few rearrangements of them that the engine needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys_spark.kernels import loops
from recsys_spark.kernels.bitmaps import Bitmaps, bitmaps_of
from recsys_spark.kernels.jit import Array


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
    def ranks(self) -> Array:
        """Each entry's place in its row, from 0."""
        firsts: Array = np.repeat(self.starts[:-1], self.lengths)
        return np.asarray(np.arange(len(self.columns)) - firsts)

    @property
    def data(self) -> Array:
        return np.ones(len(self.columns), np.float32) if self.values is None else self.values

    @cached_property
    def bitmaps(self) -> Bitmaps | None:
        """For adding these rows up quickly. No row may repeat a column."""
        return bitmaps_of(self.starts, self.columns) if self.values is None else None

    def with_values(self, values: Array | None) -> Rows:
        stored = None if values is None else values.astype(np.float32, copy=False)
        return Rows(self.starts, self.columns, stored, self.width)

    def scaled(self, per_row: Array) -> Rows:
        return self.with_values(self.data * np.repeat(per_row, self.lengths))

    def found_in(self, other: Rows) -> Array:
        """Whether each entry's cell is filled in `other`, which has the same rows."""
        marks = np.zeros(max(self.width, other.width), np.bool_)
        return loops.found_in(self.starts, self.columns, other.starts, other.columns, marks)

    def where(self, kept: Array) -> Rows:
        """The entries marked in `kept`."""
        if kept.all():
            return self
        values = None if self.values is None else self.values[kept]
        return Rows(loops.count_before(kept, self.starts), self.columns[kept], values, self.width)

    def take(self, rows: Array) -> Rows:
        starts = offsets(self.starts[rows + 1] - self.starts[rows])

        def taken(entries: Array) -> Array:
            copies = np.empty(starts[-1], entries.dtype)
            loops.copy_rows(self.starts, rows.astype(np.int64, copy=False), entries, copies)
            return copies

        values = None if self.values is None else taken(self.values)
        return Rows(starts, taken(self.columns), values, self.width)

    def spread(self, rows: Array, size: int) -> Rows:
        """These rows at the ascending places `rows` of `size`, with empty ones between."""
        lengths = np.zeros(size, np.int64)
        lengths[rows] = self.lengths
        return Rows(offsets(lengths), self.columns, self.values, self.width)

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
        return np.bincount(self.owners, per_entry, len(self)).astype(np.float64, copy=False)

    def row_squares(self) -> Array:
        return self.row_sums(self.data.astype(np.float64) ** 2)

    def column_sums(self, power: int = 1) -> Array:
        """Σ valueᵖᵒʷᵉʳ down each column; power 0 counts the entries."""
        sums = np.zeros(self.width)
        loops.add_columns(self.columns, self.values if power else None, power, sums)
        return sums

    def transposed(self, chosen: Array | None = None) -> Rows:
        """The `chosen` columns (all by default) as rows, each in ascending order."""
        return transposed_together([self], [np.arange(len(self))], len(self), chosen)

    def sorted(self) -> Rows:
        """The same matrix with each row's columns in ascending order."""
        return self.transposed().transposed()

    def times(self, dense: Array) -> Array:
        """This matrix times a dense one, which may have rows for the first columns only."""
        product = np.zeros((len(self), dense.shape[1]), dense.dtype)
        loops.multiply(self.starts, self.columns, self.values, dense, product)
        return product

    def add_transposed_times(self, dense: Array, total: Array) -> None:
        """Add this matrix's transpose times `dense` to `total`."""
        loops.multiply_transposed(self.starts, self.columns, self.values, dense, total)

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


def transposed_together(
    parts: Sequence[Rows], labels: Sequence[Array], size: int, chosen: Array | None = None
) -> Rows:
    """Transpose `parts` into one matrix, where row r of part p becomes column `labels[p][r]`."""
    width = parts[0].width
    chosen = np.arange(width) if chosen is None else chosen
    counts = np.zeros(width)
    for part in parts:
        loops.add_columns(part.columns, None, 0, counts)
    starts = offsets(counts[chosen].astype(np.int64))
    # Other columns are written to one spare cell, which is cheaper than a branch.
    cursors, steps = np.full(width, starts[-1]), np.zeros(width, np.uint8)
    cursors[chosen], steps[chosen] = starts[:-1], 1
    rows = np.empty(starts[-1] + 1, index_type(size))
    values = None if parts[0].values is None else np.empty(len(rows), np.float32)
    for part, names in zip(parts, labels, strict=True):
        source = (part.starts, part.columns, part.values, names.astype(np.int64, copy=False))
        loops.scatter(*source, cursors, steps, rows, values)
    return Rows(starts, rows[:-1], None if values is None else values[:-1], size)


def beside(first: Rows, second: Rows) -> Rows:
    """Each row of `first`, followed by the same row of `second`."""
    sides = np.tile([True, False], len(first))
    is_first = np.repeat(sides, np.column_stack([first.lengths, second.lengths]).ravel())
    columns, values = np.empty(len(is_first), np.uint32), np.empty(len(is_first), np.float32)
    for part, cells in ((first, is_first), (second, ~is_first)):
        columns[cells], values[cells] = part.columns, part.data
    return Rows(first.starts + second.starts, columns, values, first.width)


def empty(rows: int, width: int) -> Rows:
    no_columns = np.zeros(0, index_type(width))
    return Rows(np.zeros(rows + 1, np.int64), no_columns, np.zeros(0, np.float32), width)


def from_sorted(
    owners: Array, columns: Array, values: Array | None, shape: tuple[int, int]
) -> Rows:
    """From entries that are in order of row."""
    starts = offsets(np.bincount(owners, minlength=shape[0]))
    columns = columns.astype(index_type(shape[1]), copy=False)
    return Rows(starts, columns, None, shape[1]).with_values(values)


def places_of(chosen: Array, size: int) -> Array:
    """For each number below `size`, its place in `chosen`, or -1."""
    places = np.full(size, -1)
    places[chosen] = np.arange(len(chosen))
    return places


def slices(values: Array, size: int) -> Iterator[Array]:
    return (values[first : first + size] for first in range(0, len(values), size))
