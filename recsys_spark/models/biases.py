"""What a rating owes to its user's and its item's habits."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.blocks.user_block import UserBlock
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows

BiasKind = Literal["regularised", "means", "user_mean", "none"]

ROUNDS = 3  # more move the RMSE by under 0.0002
TRUSTED_RATINGS = 10


@dataclass(frozen=True)
class Biases:
    """b(u, i) = mean + user bias + item bias.

    A user's bias is worked out from the ratings at hand, so new users need no fitting.
    """

    mean: float
    items: Array
    user_ridge: float = 0.0
    net_of_items: bool = False  # whether a user's bias is what the item biases leave over

    def levels(self, ratings: Rows) -> Array:
        """mean + user bias, for each user."""
        surplus = ratings.data.astype(np.float64) - self.mean
        if self.net_of_items:
            surplus -= self.items[ratings.columns]
        weights = ratings.lengths + self.user_ridge
        return np.asarray(self.mean + ratings.row_sums(surplus) / np.where(weights, weights, 1))

    def at(self, ratings: Rows, pairs: Rows) -> Array:
        items = np.append(self.items, 0)[pairs.columns]
        return np.asarray(np.repeat(self.levels(ratings), pairs.lengths) + items)

    def residuals(self, ratings: Rows) -> Rows:
        rest = ratings.data - self.at(ratings, ratings)
        # Rounding must not give a direction to a user who rates everything alike.
        return ratings.with_values(np.where(np.abs(rest) > 1e-6 * np.abs(ratings.data), rest, 0))

    def cautious(self, counts: Array, scale: float) -> Array:
        """Item biases less about one standard error, so that one rave review leads no list."""
        trust = counts / (counts + TRUSTED_RATINGS)
        return np.asarray(self.items * trust - scale / 4 / np.sqrt(counts + 1))


def fit_biases(data: Dataset, kind: BiasKind, user_ridge: float, item_ridge: float) -> Biases:
    counts, size = data.catalogue.pairs, len(data.catalogue)
    sums = data.remembered(
        "rating sums", lambda: data.blocks.sum(lambda b: b.fitted_ratings.column_sums(), 8 * size)
    )
    mean = float(sums.sum() / counts.sum())
    if kind == "user_mean":
        return Biases(mean, np.zeros(size))
    if kind == "means":
        return Biases(mean, (sums - mean * counts) / np.maximum(counts, 1))
    weights = np.maximum(counts + item_ridge, 1)
    biases = Biases(mean, (sums - mean * counts) / weights, user_ridge, net_of_items=True)
    for _ in range(ROUNDS):
        levels = data.blocks.sum(partial(_levels_by_item, biases), 8 * size)
        biases = replace(biases, items=(sums - levels) / weights)
    return biases


def _levels_by_item(biases: Biases, block: UserBlock) -> Array:
    ratings = block.fitted_ratings
    levels = np.repeat(biases.levels(ratings), ratings.lengths)
    return np.bincount(ratings.columns, levels, ratings.width)
