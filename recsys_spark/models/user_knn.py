"""What similar users thought of an item."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from pyspark.sql import DataFrame

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.blocks.peers import Crowd, Peers
from recsys_spark.blocks.scorer import Formula
from recsys_spark.blocks.user_block import UserBlock
from recsys_spark.errors import LimitError
from recsys_spark.kernels.similarity import Measure
from recsys_spark.models.learned import Learned
from recsys_spark.models.rating import RatingRecommender, centred, finisher
from recsys_spark.models.recommender import PairsOf, UsePredictions
from recsys_spark.spark.packed import Step

# The fitted rows, their transpose, and the copy made while they are stacked.
BYTES_PER_ENTRY = 24


class UserKNN(RatingRecommender):
    """prediction(u, i) = b(u, i) + Σ s(u, v) · (r(v, i) − b(v, i)) / (Σ s(u, v) + damping)

    v runs over the users nearest to u among those who rated i. Lists use each user's fixed
    nearest users, and count 0 for those of them who have not rated i.

    Cost: Σ (users of an item)² multiply-adds, with the whole table in every task.
    """

    name = "user_knn"
    grid = ({}, {"neighbours": 30}, {"neighbours": 120}, {"damping": 0.6})

    neighbours: PositiveInt = 60
    similarity: Literal["cosine"] = "cosine"
    shrinkage: NonNegativeFloat = 0.0
    min_overlap: PositiveInt = 1
    damping: NonNegativeFloat = 0.2
    max_cost: PositiveFloat = 2e12

    def learn(self, data: Dataset) -> Learned:
        counts, budget = data.catalogue.pairs, data.resources.budget
        cost, needed = float(np.sum(counts**2)), int(counts.sum()) * BYTES_PER_ENTRY
        other = (
            "baseline_knn" if data.catalogue.rated else "item_knn (or baseline_knn, with ratings)"
        )
        if cost > self.max_cost:
            raise LimitError(
                f"user_knn would take {cost:.1e} multiply-adds on this table, past the limit of "
                f"{self.max_cost:.1e}. Use {other}, or raise model.max_cost."
            )
        if needed > budget:
            raise LimitError(
                f"user_knn holds the whole table in each task: {needed >> 20} MiB, where a task "
                f"has {budget >> 20}. Use {other}, or raise engine.memory."
            )
        biases = self.fitted_biases(data)
        matrix = self.centred_matrix(data, biases, with_hashes=True)
        return Learned(data.catalogue, matrix=matrix, biases=biases, details={"cost": cost})

    def _peers(self, learned: Learned) -> Peers:
        assert learned.matrix is not None
        measure = Measure(shrinkage=self.shrinkage, min_overlap=self.min_overlap)
        return Peers(learned.matrix, measure, self.neighbours, self.damping)

    def ranking(self, learned: Learned) -> tuple[Formula, Peers]:
        return self.formula(learned), self._peers(learned)

    def predicted(
        self,
        learned: Learned,
        data: Dataset,
        pairs_of: PairsOf,
        use: UsePredictions,
        step: Step[Any],
    ) -> DataFrame:
        finish, biases = finisher(learned, use), learned.biases

        def task(crowd: Crowd, blocks: Iterable[UserBlock]) -> Iterator[Any]:
            for block in blocks:
                pairs = pairs_of(block)
                terms = crowd.terms(centred(biases, True, block), block.hashes, pairs)
                yield from finish(block, pairs, terms)

        return self._peers(learned).run(data, task, step)
