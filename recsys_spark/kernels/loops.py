"""Compiled loops over the bare arrays of sparse rows."""

import numpy as np

from recsys_spark.kernels.jit import Array, inlined, kernel


@kernel
def recoded(codes: Array, size: int) -> tuple[Array, Array]:
    """The distinct codes in order of appearance, and each entry's place among them."""
    places = np.zeros(size, np.uint32)
    distinct, result = np.empty(len(codes), np.uint32), np.empty(len(codes), np.uint32)
    count = 0
    for entry, code in enumerate(codes):
        if not places[code]:
            distinct[count] = code
            count += 1
            places[code] = count
        result[entry] = places[code] - 1
    return distinct[:count], result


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
def count_before(marks: Array, starts: Array) -> Array:
    counts = np.zeros(len(starts), np.int64)
    total = 0
    for row in range(len(starts) - 1):
        for entry in span(starts, row):
            total += marks[entry]
        counts[row + 1] = total
    return counts


@kernel
def copy_rows(starts: Array, rows: Array, entries: Array, copies: Array) -> None:
    at = np.uint64(0)
    for row in rows:
        for entry in span(starts, row):
            copies[at] = entries[entry]
            at += np.uint64(1)


@kernel
def found_in(
    starts: Array, columns: Array, other_starts: Array, other_columns: Array, marks: Array
) -> Array:
    found = np.empty(len(columns), np.bool_)
    for row in range(len(starts) - 1):
        for entry in span(other_starts, row):
            marks[other_columns[entry]] = True
        for entry in span(starts, row):
            found[entry] = marks[columns[entry]]
        for entry in span(other_starts, row):
            marks[other_columns[entry]] = False
    return found


@kernel
def add_columns(columns: Array, values: Array | None, power: int, sums: Array) -> None:
    for entry in range(len(columns)):
        sums[columns[entry]] += 1.0 if values is None else np.float64(values[entry]) ** power


@kernel
def scatter(
    starts: Array,
    columns: Array,
    values: Array | None,
    labels: Array,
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
            out_rows[cell] = labels[row]
            if values is not None and out_values is not None:
                out_values[cell] = values[entry]


@kernel
def multiply(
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
def multiply_transposed(
    starts: Array, columns: Array, values: Array | None, dense: Array, product: Array
) -> None:
    for row in range(len(starts) - 1):
        line = dense[row]
        for entry in span(starts, row):
            value = np.float32(1) if values is None else values[entry]
            total = product[columns[entry]]
            for cell in range(len(line)):
                total[cell] += value * line[cell]
