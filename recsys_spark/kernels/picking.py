"""The strongest entries of short rows: an item's best neighbours, and a score's reasons."""

import numpy as np

from recsys_spark.kernels.jit import Array, kernel
from recsys_spark.kernels.loops import span
from recsys_spark.kernels.sparse import Rows, offsets
from recsys_spark.kernels.topk import key_of, write_best


def strongest(rows: Rows, n: int) -> Rows:
    """Each row's n largest positive entries, best first."""
    lengths = np.zeros(len(rows), np.int64)
    room = int(np.minimum(rows.lengths, n).sum())
    columns, values = np.empty(room, np.uint32), np.empty(room, np.float32)
    keys = np.empty(rows.lengths.max(initial=0) + 1, np.int64)
    _strongest(rows.starts, rows.columns, rows.data, n, keys, lengths, columns, values)
    starts = offsets(lengths)
    return Rows(starts, columns[: starts[-1]], values[: starts[-1]], rows.width)


def reason_cells(n: int) -> int:
    """The length of a row of `reasons`."""
    return 2 * n + 1 if n else 0


def reasons(history: Rows, links: Rows, lists: Rows, n: int, damping: float = 0.0) -> Array:
    """For each entry of `lists`, the n history items that add most to its score.

    Row i of `links` holds the weights that lead to item i. The result has a row per entry:
    n items, their n contributions (0 where there are fewer), and the sum of all positive ones.
    """
    result = np.zeros((len(lists.columns), reason_cells(n)))
    _reasons(
        (history.starts, history.columns.astype(np.uint32), history.data),
        (links.starts, links.columns, links.data),
        (lists.starts, lists.columns),
        np.full(history.width, np.nan, np.float32),
        np.empty(links.lengths.max(initial=0) + 1, np.int64),
        damping,
        result,
    )
    return result


@kernel
def _strongest(
    starts: Array,
    columns: Array,
    values: Array,
    n: int,
    keys: Array,
    out_lengths: Array,
    out_columns: Array,
    out_values: Array,
) -> None:
    at = np.int64(0)
    for row in range(len(starts) - 1):
        count = np.int64(0)
        for entry in span(starts, row):
            keys[count] = key_of(values[entry], columns[entry])
            count += values[entry] > 0
        end = write_best(keys, count, n, out_columns, out_values, at)
        out_lengths[row], at = end - at, end


@kernel
def _reasons(
    history: tuple[Array, Array, Array],
    links: tuple[Array, Array, Array],
    lists: tuple[Array, Array],
    held: Array,
    keys: Array,
    damping: float,
    out: Array,
) -> None:
    history_starts, history_items, history_values = history
    starts, sources, weights = links
    list_starts, list_items = lists
    n = out.shape[1] // 2
    items, terms = np.empty(n, np.uint32), np.empty(n, np.float32)
    for user in range(len(history_starts) - 1):
        for entry in span(history_starts, user):
            held[history_items[entry]] = history_values[entry]
        for entry in span(list_starts, user):
            count, total, support = np.int64(0), 0.0, damping
            for link in span(starts, list_items[entry]):
                term = held[sources[link]] * weights[link]
                if not np.isnan(term):
                    support += weights[link]
                    if term > 0:
                        keys[count] = key_of(term, sources[link])
                        count += 1
                        total += term
            divisor = support if damping else 1.0
            for place in range(write_best(keys, count, n, items, terms, np.int64(0))):
                out[entry, place], out[entry, n + place] = items[place], terms[place] / divisor
            out[entry, 2 * n] = total / divisor
        for entry in span(history_starts, user):
            held[history_items[entry]] = np.nan
