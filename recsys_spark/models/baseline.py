"""Biases alone."""

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.models.learned import Learned
from recsys_spark.models.rating import RatingRecommender


class Baseline(RatingRecommender):
    """prediction(u, i) = μ + b(u) + b(i)

    Cost: four passes over the blocks.
    """

    name = "baseline"
    needs_ratings = True

    def learn(self, data: Dataset) -> Learned:
        return Learned(data.catalogue, biases=self.fitted_biases(data))
