"""Item neighbours, plus the broad tastes that neighbours miss on a sparse table."""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.blocks.scorer import Factors
from recsys_spark.blocks.spectrum import Spectrum, randomized_svd, widest_table
from recsys_spark.blocks.tiles import Matrix
from recsys_spark.blocks.user_block import UserBlock
from recsys_spark.errors import LimitError
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows
from recsys_spark.models.item_knn import ItemKNN
from recsys_spark.models.learned import Learned
from recsys_spark.options import Share

DENSE_WORK = 2e12  # users × items × rank: some tens of seconds of one core
FEWEST_FACTOR_ITEMS = 2000
# A rank near the table's own only rebuilds the history, and recommends nothing new.
LINES_PER_FACTOR = 25


class Hybrid(ItemKNN):
    """scores = X W + weight · X Di^−½ V Vᵀ Di^½

    W holds each history item's neighbours. V holds the leading right singular vectors of
    Du^−½ X Di^−½, where Du and Di count the likings of users and items.

    Cost: that of item_knn, `passes` passes for V, and users · factor_items · rank to score.
    """

    name = "hybrid"
    grid = (
        {},
        {"weight": 0.05},
        {"weight": 0.25},
        {"alpha": 0.55},
        {"alpha": 0.4, "neighbours_of": "candidate", "neighbours": 100},
        {"rank": 64, "weight": 0.3},
        {"rank": 1024},
        {"rank": 1024, "weight": 0.06},
        {"rank": 1024, "neighbours": 1200},
        {"rank": 1024, "alpha": 0.75},
    )

    neighbours: PositiveInt = 500
    alpha: Share = 0.65
    neighbours_of: Literal["candidate", "history"] = "history"
    rank: PositiveInt | None = None
    weight: NonNegativeFloat = 0.1
    factor_items: PositiveInt | None = None
    passes: int = Field(default=5, ge=2, le=50)

    def learn(self, data: Dataset) -> Learned:
        catalogue, meaning = data.catalogue, data.catalogue.meaning
        liked = int(np.count_nonzero(catalogue.likes))
        usual = min(256, max(1, min(liked, meaning.users) // LINES_PER_FACTOR))
        rank = self.rank or usual
        width = self._width(data, rank)
        roots = np.sqrt(np.maximum(catalogue.likes, 1)).astype(np.float32)
        key = ("normalised spectrum", rank, width, self.passes)
        vectors = data.remembered(key, lambda: self._spectrum(data, roots, rank, width)).vectors
        # Similarities grow with histories unless users count 1 / length, and the weight follows.
        weight = self.weight * meaning.mean_length ** (1 - self._user_power)
        scales = (1 / roots[:width, None], weight * roots[:width, None])
        left, right = (np.ascontiguousarray(vectors * scale, np.float32) for scale in scales)
        details: dict[str, object] = {"rank": vectors.shape[1], "factor_items": width}
        if width < liked:
            details["note"] = f"The factors cover the {width:,} most liked of {liked:,} items."
        return replace(super().learn(data), factors=Factors(left, right), details=details)

    def _width(self, data: Dataset, rank: int) -> int:
        affordable = max(FEWEST_FACTOR_ITEMS, int(DENSE_WORK / (data.counts["users"] * rank)))
        width = min(len(data.catalogue), self.factor_items or affordable)
        room = widest_table(rank, self.passes, data.resources.budget)
        if room < min(width, self.factor_items or rank):
            raise LimitError(
                f"Factors of rank {rank} fit in memory for only {room:,} items. Lower model.rank "
                "or model.factor_items, or raise engine.memory."
            )
        return min(width, room)

    def _spectrum(self, data: Dataset, roots: Array, rank: int, width: int) -> Spectrum:
        def normalised(block: UserBlock) -> Rows:
            rows = block.fitted_likes
            return rows.with_values(rows.data / roots[rows.columns])

        matrix = Matrix.of(data, normalised, weighted=True, user_power=1, width=width)
        matrix.strips.cached()
        return randomized_svd(matrix, rank, self.passes, data.seed)
