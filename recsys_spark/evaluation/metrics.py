"""Each user's metrics, from one block's lists or predictions.

A metric is Σ amount / Σ weight over the users, so that blocks can be added up.
"""

from typing import NamedTuple

import numpy as np

from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows

LOWER_IS_BETTER = ("rmse", "mae")
SHORT_LIST = 5


class PerUser(NamedTuple):
    amounts: Array
    weights: Array


def ranking_metrics(lists: Rows, wanted: Rows, k: int) -> dict[str, PerUser]:
    """Every row of `wanted` holds at least one liked test item."""
    hits = lists.where(lists.found_in(wanted))
    places = lists.ranks[lists.found_in(wanted)] + 1
    possible = np.minimum(wanted.lengths, k)
    ideal = np.cumsum(1 / np.log2(np.arange(2, k + 2)))[possible - 1]
    amounts = {
        "precision": hits.lengths / k,
        "recall": hits.lengths / wanted.lengths,
        "ndcg": hits.row_sums(1 / np.log2(places + 1)) / ideal,
        "map": hits.row_sums((hits.ranks + 1) / places) / possible,
    }
    return {f"{name}@{k}": PerUser(x, np.ones(len(lists))) for name, x in amounts.items()}


def novelty(lists: Rows, likes: Array, users: int) -> PerUser:
    """Bits of surprise in a recommended item: −log₂ of the share of users who like it."""
    bits = -np.log2(np.maximum(likes[lists.columns], 1) / max(users, 1))
    return PerUser(lists.row_sums(bits), lists.lengths)


def squared_errors(truth: Rows, predictions: Array) -> PerUser:
    return PerUser(truth.row_sums((truth.data - predictions) ** 2), truth.lengths)


def rating_metrics(truth: Rows, predictions: Array, k: int, threshold: float) -> dict[str, PerUser]:
    # Rounded from the user's first, so that noise on a constant never straddles a step.
    firsts = predictions[truth.starts[truth.owners]]
    above, tied = _standing(truth, np.round(predictions - firsts, 5))
    metrics = {
        "rmse": squared_errors(truth, predictions),
        "mae": PerUser(truth.row_sums(np.abs(truth.data - predictions)), truth.lengths),
        "spearman": _correlation(truth, (above, tied), _standing(truth, truth.data)),
    }
    for cut in dict.fromkeys((k, SHORT_LIST)):
        inside = np.clip((cut - above) / tied, 0, 1)  # items tied at the cut share its places
        good = truth.row_sums(inside * (truth.data > np.float32(threshold)))
        shares = good / np.clip(truth.lengths, 1, cut)
        metrics[f"rated_precision@{cut}"] = PerUser(shares, truth.lengths > 0)
    return metrics


def _standing(rows: Rows, values: Array) -> tuple[Array, Array]:
    """For each entry, how many of its row are larger, and how many equal it, itself included."""
    owners = rows.owners
    order = np.lexsort((-values, owners))
    first = np.ones(len(order), bool)
    first[1:] = (np.diff(values[order]) != 0) | (np.diff(owners) != 0)
    starts = np.flatnonzero(first)
    sizes = np.diff(starts, append=len(order))
    above, tied = np.empty(len(order)), np.empty(len(order))
    above[order], tied[order] = np.repeat(rows.ranks[starts], sizes), np.repeat(sizes, sizes)
    return above, tied


def _correlation(rows: Rows, *standings: tuple[Array, Array]) -> PerUser:
    middles = np.repeat(rows.lengths / 2, rows.lengths)
    first, second = (above + tied / 2 - middles for above, tied in standings)
    spread = np.sqrt(rows.row_sums(first**2) * rows.row_sums(second**2))
    return PerUser(rows.row_sums(first * second) / np.where(spread, spread, 1), spread > 0)
