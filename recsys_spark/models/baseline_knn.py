"""Biases, corrected by the user's ratings of similar items."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from pyspark.sql import DataFrame

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.blocks.neighbours import Links, nearest_items
from recsys_spark.blocks.pair_neighbours import Terms, neighbour_terms
from recsys_spark.blocks.scorer import Formula
from recsys_spark.blocks.tiles import Comparison
from recsys_spark.blocks.user_block import UserBlock
from recsys_spark.kernels.similarity import Measure
from recsys_spark.models.biases import Biases
from recsys_spark.models.learned import Learned
from recsys_spark.models.rating import RatingRecommender, centred, finisher
from recsys_spark.models.recommender import PairsOf, UsePredictions
from recsys_spark.spark.packed import Inbox, Step


class BaselineKNN(RatingRecommender):
    """prediction(u, i) = b(u, i) + Σ s(i, j) · (r(u, j) − b(u, j)) / (Σ s(i, j) + damping)

    j runs over the items nearest to i among those that u rated. Lists use each item's fixed
    nearest items, and `list_damping`.

    Cost: Σ history² multiply-adds, for the lists and again for each batch of predictions.
    """

    name = "baseline_knn"
    needs_ratings = True
    gives_reasons = True
    grid = (
        {},
        {"neighbours": 20},
        {"neighbours": 50},
        {"shrinkage": 60.0, "damping": 0.05},
        {"shrinkage": 5.0, "damping": 0.2},
        {"damping": 0.4},
        {"user_ridge": 3.0, "item_ridge": 3.0},
    )

    neighbours: PositiveInt = 30
    similarity: Literal["residual_cosine", "adjusted_cosine", "cosine"] = "residual_cosine"
    shrinkage: NonNegativeFloat = 20.0
    min_overlap: PositiveInt = 1
    damping: NonNegativeFloat = 0.1
    list_damping: PositiveFloat = 1.0

    @property
    def _comparison(self) -> Comparison:
        return Comparison(Measure(shrinkage=self.shrinkage, min_overlap=self.min_overlap))

    def learn(self, data: Dataset) -> Learned:
        biases = self.fitted_biases(data)
        user_means = Biases(0.0, np.zeros(len(data.catalogue)))
        centre = {"residual_cosine": biases, "adjusted_cosine": user_means, "cosine": None}
        search = (self.centred_matrix(data, centre[self.similarity]), self._comparison)
        search[0].strips.cached()
        neighbours = nearest_items(*search, self.neighbours, data.resources)
        return Learned(data.catalogue, neighbours, search[0], biases=biases, search=search)

    def ranking(self, learned: Learned) -> tuple[Formula, Links | None]:
        return self.formula(learned, self.list_damping), learned.neighbours

    def predicted(
        self,
        learned: Learned,
        data: Dataset,
        pairs_of: PairsOf,
        use: UsePredictions,
        step: Step[Any],
    ) -> DataFrame:
        assert learned.matrix is not None
        rows, finish = (pairs_of, partial(centred, learned.biases, True)), finisher(learned, use)
        how = self._comparison
        found = neighbour_terms(data, learned.matrix, how, rows, self.neighbours, self.damping)

        def task(blocks: Iterable[tuple[UserBlock, Inbox[Terms]]]) -> Iterator[Any]:
            for block, parts in blocks:
                pairs = pairs_of(block)
                terms = np.zeros(len(pairs.columns))
                for part in parts:
                    terms[part.places] = part.means
                yield from finish(block, pairs, terms)

        return data.joined(found, task, step)
