"""Score every candidate for a user and keep the best n, in one step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys_spark.kernels.accumulate import add_rows
from recsys_spark.kernels.jit import Array, kernel
from recsys_spark.kernels.loops import span
from recsys_spark.kernels.sparse import Rows
from recsys_spark.kernels.topk import STRIDE, key_of, new_buffer, padded, select, write_best

LOWEST = float(np.finfo(np.float32).min)
POSITIVE = 1e-30


@dataclass(frozen=True)
class Prior:
    """A score for every candidate, with the candidates from best to worst."""

    scores: Array
    order: Array

    @staticmethod
    def of(scores: Array) -> Prior:
        scores = scores.astype(np.float32)
        return Prior(scores, np.argsort(-scores, kind="stable").astype(np.uint32))


def best_items(
    history: Rows,
    weights: Rows,
    seen: Rows,
    n: int,
    *,
    dense: Array | None = None,
    prior: Prior | None = None,
    prior_weights: Array | None = None,
    damping: float = 0.0,
    least: float = POSITIVE,
) -> Rows:
    """Each user's n best unseen candidates that score `least` or more, best first.

    score = history × weights + dense + prior_weight × prior. `dense` covers the first
    candidates. With `damping`, the first term is divided by damping + Σ of the weights used.
    """
    users, width = len(history), weights.width
    n = max(1, min(n, width))
    prior = prior or Prior(np.zeros(0, np.float32), np.zeros(0, np.uint32))
    if prior_weights is None:
        prior_weights = np.full(users, len(prior.scores) > 0)
    starts = np.zeros(users + 1, np.int64)
    items, scores = np.empty(users * n, np.uint32), np.empty(users * n, np.float32)
    _best_items(
        (history.starts, history.columns.astype(np.uint32), history.data),
        (weights.starts, weights.columns, weights.data),
        (seen.starts, seen.columns.astype(np.uint32)),
        np.zeros((users, 0), np.float32) if dense is None else dense,
        (prior.scores, prior.order, prior_weights.astype(np.float32)),
        np.zeros(padded(width), np.float32),
        np.zeros(padded(width) if damping else 0, np.float32),
        (np.float32(damping), np.float32(least), width, n),
        (starts, items, scores),
    )
    return Rows(starts, items[: starts[-1]], scores[: starts[-1]], width)


@kernel
def _best_items(
    history: tuple[Array, Array, Array],
    weights: tuple[Array, Array, Array],
    seen: tuple[Array, Array],
    dense: Array,
    priors: tuple[Array, Array, Array],
    totals: Array,
    support: Array,
    options: tuple[Any, Any, int, int],
    out: tuple[Array, Array, Array],
) -> None:
    history_starts, history_items, history_values = history
    starts, columns, _ = weights
    seen_starts, seen_items = seen
    prior, prior_order, prior_weights = priors
    damping, floor, width, n = options
    out_starts, out_items, out_scores = out
    keys = new_buffer(n)
    full = 2 * n + 8
    for user in range(len(history_starts) - 1):
        first, last = history_starts[user], history_starts[user + 1]
        work = add_rows(totals, *weights, None, history_items, history_values, first, last)
        if damping:
            add_rows(support, *weights, None, history_items, None, first, last)
        for entry in span(seen_starts, user):
            totals[seen_items[entry]] = -np.inf
        lean = prior_weights[user]
        count, least = 0, floor

        # Cells that are mostly filled are scanned in order.
        scanned = width if work * 16 >= width else dense.shape[1]
        if damping:
            for cell in range(scanned):
                totals[cell] /= support[cell] + damping
                support[cell] = 0
        extra = dense[user]
        for cell in range(len(extra)):
            totals[cell] += extra[cell]
        if lean:
            for cell in range(scanned):
                totals[cell] += lean * prior[cell]
        for base in range(0, scanned, STRIDE):
            cells = totals[base : base + STRIDE]
            passing = 0
            for cell in range(STRIDE):
                passing |= cells[cell] >= least
            if passing:
                for cell in range(min(STRIDE, scanned - base)):
                    keys[count] = key_of(cells[cell], base + cell)
                    count += cells[cell] >= least
                if count >= full:
                    least, count = select(keys, count, n), n
        totals[:scanned] = 0

        # The others are reached through the prior's order, and through the rows that filled them.
        if scanned < width:
            if lean:
                wanted = count + n
                for column in prior_order:
                    value = lean * prior[column]
                    if count == wanted or value < least:
                        break
                    if column >= scanned and totals[column] == 0:
                        keys[count] = key_of(value, column)
                        count += 1
                if count >= full:
                    least, count = select(keys, count, n), n
            # Rare items first: their weights are the largest, and raise the bar for the rest.
            for row in history_items[first:last][::-1]:
                for base in range(starts[row], starts[row + 1], STRIDE):
                    end = min(base + STRIDE, starts[row + 1])
                    for link in range(np.uint64(base), np.uint64(end)):
                        column = columns[link]
                        total = value = totals[column]
                        totals[column] = 0
                        if damping:
                            value /= support[column] + damping
                            support[column] = 0
                        if lean:
                            value += lean * prior[column]
                        if value >= least and total != 0:
                            keys[count] = key_of(value, column)
                            count += 1
                    if count >= full:
                        least, count = select(keys, count, n), n
            for entry in span(seen_starts, user):
                totals[seen_items[entry]] = 0
        out_starts[user + 1] = write_best(keys, count, n, out_items, out_scores, out_starts[user])
