"""EASE (Steck, 2019): each item regressed on all the others, in closed form."""

from collections.abc import Iterator
from functools import partial
from math import isqrt
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.blocks.neighbours import Links, Slab, gram, nearest_items
from recsys_spark.blocks.tiles import Comparison, Matrix
from recsys_spark.blocks.windows import Lists
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.regression import invert, regression_weights
from recsys_spark.kernels.similarity import Measure
from recsys_spark.models.learned import Learned
from recsys_spark.models.recommender import Recommender, fitted_likings
from recsys_spark.options import Share
from recsys_spark.spark.packed import PART, Keyed, Packed, Step
from recsys_spark.spark.placement import placed

# The float32 matrix, and on Spark 3.5 its pieces too, which may arrive all at once.
BYTES_PER_CELL = 10
TAIL_NEIGHBOURS = 100
# Past these, each item keeps its strongest weights, so that the model ships and scores quickly.
MOST_WEIGHTS = 50_000_000
SCORING_WORK = 2e10  # likings × weights an item
FEWEST_WEIGHTS = 500


class EASE(Recommender):
    """score(u, i) = Σ over j ≠ i of value(u, j) · −P(j, i) / P(i, i), P = (Xᵀ Du^−½ X + Λ)⁻¹

    It is solved for the most liked items whose Gram matrix fits one task. Any others are scored
    through their neighbours.

    Cost: Σ history² multiply-adds for the Gram matrix, then items³ on one executor.
    """

    name = "ease"
    gives_reasons = True
    grid = (
        {},
        {"relative_ridge": 4.0},
        {"relative_ridge": 1.0},
        {"relative_ridge": 8.0},
        {"relative_ridge": 0.5},
        {"noise": 0.5},
        {"noise": 0.7, "relative_ridge": 0.7},
        {"popularity_power": 0.0},
    )

    relative_ridge: PositiveFloat = 2.0
    ridge: PositiveFloat | None = None  # one λ for all items, in place of the relative ones
    ridge_power: Share = 0.3
    user_power: Share = 0.5
    popularity_power: float = Field(default=0.1, ge=-1, le=1)
    noise: float = Field(default=0.0, ge=0, lt=1)
    neighbours: PositiveInt | None = None
    exact_items: PositiveInt | None = None

    def learn(self, data: Dataset) -> Learned:
        catalogue, resources = data.catalogue, data.resources
        liked = max(1, int(np.count_nonzero(catalogue.likes)))
        size = min(liked, self.exact_items or liked, isqrt(resources.budget // BYTES_PER_CELL))
        table = partial(
            Matrix.of,
            data,
            fitted_likings,
            weighted=catalogue.meaning.weighted,
            user_power=self.user_power,
        )
        slabs = data.remembered(
            ("gram", self.user_power, size), lambda: gram(table(width=size), resources).cached()
        )
        affordable = min(MOST_WEIGHTS // size, int(SCORING_WORK / max(1, catalogue.likes.sum())))
        k = min(size, self.neighbours or max(FEWEST_WEIGHTS, affordable))
        solve = partial(self._solved, size, k, len(catalogue), resources.executor_cores)
        together = Packed(placed(slabs.frame, "key", 1), Slab, 1)
        links = Links(Packed(together.stream(solve, Step(Lists)), Lists, 1), size * k, k)
        details: dict[str, Any] = {"exact_items": size, "weights_per_item": min(k, size - 1)}
        if size < liked:
            tail = Comparison(Measure(), targets=np.arange(len(catalogue)) >= size)
            nearest = data.remembered(
                ("tail", self.user_power, size),
                lambda: nearest_items(table(), tail, TAIL_NEIGHBOURS, resources).cached(),
            )
            links += nearest.each(partial(_calibrated, catalogue.likes, self.popularity_power))
            details["note"] = (
                f"Exact on the {size:,} most liked of {liked:,} items; neighbours for the rest."
            )
        return Learned(catalogue, links, details=details)

    def _solved(
        self, size: int, k: int, width: int, threads: int, slabs: Iterator[Slab]
    ) -> Iterator[Keyed]:
        cells = np.zeros((size, size), np.float32)
        for slab in slabs:
            cells[np.ix_(slab.rows, slab.columns)] = slab.cells
        squares = np.maximum(cells.diagonal().astype(np.float64), 1e-20)
        typical = (squares**2).sum() / squares.sum()  # of the item that a random liking is for
        relative = np.maximum(squares / typical, 1e-6)
        ridges = self.relative_ridge * typical * relative**self.ridge_power
        invert(cells, ridges if self.ridge is None else np.full(size, self.ridge), threads)
        for own, rows in regression_weights(cells, k, self.noise, max(1, PART // size)):
            rows = rows.scaled(relative[own] ** -self.popularity_power)
            yield Keyed(0, Lists(own, rows.renumbered(np.arange(size), width)))


def _calibrated(likes: Array, popularity_power: float, part: Lists) -> Lists:
    """Scale each item's weights as a regression would: its scores add up to its likings."""
    reach = part.rows.row_sums(part.rows.data * likes[part.rows.columns])
    own = np.maximum(likes[part.owners], 1)
    lift = (own * likes.sum() / (likes**2).sum()) ** -popularity_power  # as the exact items get
    return Lists(part.owners, part.rows.scaled(lift * own / np.where(reach, reach, 1)))
