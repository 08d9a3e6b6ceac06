"""Item neighbourhoods for top-N lists."""

from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.blocks.neighbours import Links, flipped, nearest_items, normalised
from recsys_spark.blocks.scorer import Formula
from recsys_spark.blocks.tiles import Comparison, Matrix
from recsys_spark.errors import InputError
from recsys_spark.kernels.similarity import JACCARD, LIKELIHOOD, PRODUCT, Measure
from recsys_spark.models.biases import Biases
from recsys_spark.models.learned import Learned
from recsys_spark.models.rating import centred
from recsys_spark.models.recommender import Grid, Recommender, fitted_likings, likings
from recsys_spark.options import Share

Similarity = Literal[
    "degree",
    "cosine",
    "adjusted_cosine",
    "asymmetric_cosine",
    "jaccard",
    "rp3beta",
    "log_likelihood",
]
COUNTING = {"jaccard": JACCARD, "log_likelihood": LIKELIHOOD}


class ItemKNN(Recommender):
    """Rank the items nearest to those a user already has.

    score(u, i) = Σ over j in neighbours(i) of value(u, j) · similarity(i, j)

    Cost: one shuffle of the interactions, then Σ history² multiply-adds, spread over the tiles.
    """

    name = "item_knn"
    gives_reasons = True
    grid: ClassVar[Grid] = (
        {},
        {"neighbours": 300},
        {"neighbours": 30},
        {"alpha": 0.5},
        {"similarity": "cosine"},
    )

    neighbours: PositiveInt = 100
    similarity: Similarity = "degree"
    scoring: Literal["sum", "weighted_mean"] = "sum"
    shrinkage: NonNegativeFloat = 0.0
    min_overlap: PositiveInt = 1
    alpha: Share = 0.4  # of degree, asymmetric_cosine and rp3beta
    beta: Share = 0.6  # of rp3beta
    user_power: Share = 0.5  # of degree
    neighbours_of: Literal["candidate", "history"] = "candidate"

    def learn(self, data: Dataset) -> Learned:
        search = (self._matrix(data), self._comparison(data))
        key = (self.similarity, self._user_power, search[1].measure, self.neighbours)
        links = data.remembered(
            key, lambda: nearest_items(*search, self.neighbours, data.resources)
        )
        return Learned(data.catalogue, links, search=search)

    def ranking(self, learned: Learned) -> tuple[Formula, Links]:
        links = learned.neighbours
        assert links is not None
        if self.scoring == "weighted_mean":
            links = links.each(normalised)
        if self.neighbours_of == "history":
            links = links.each(flipped)
        return Formula(likings, learned.factors), links

    @property
    def _user_power(self) -> float:
        return {"degree": self.user_power, "rp3beta": self.alpha}.get(self.similarity, 0.0)

    def _matrix(self, data: Dataset) -> Matrix:
        if self.similarity in COUNTING:
            return Matrix.of(data, lambda b: b.fitted_likes.with_values(None), weighted=False)
        rows, weighted = fitted_likings, data.catalogue.meaning.weighted
        if self.similarity == "adjusted_cosine":
            if not data.catalogue.rated:
                raise InputError(
                    "adjusted_cosine needs ratings, and the input has none. Use cosine."
                )
            user_means = Biases(0.0, np.zeros(len(data.catalogue)))
            rows, weighted = partial(centred, user_means, True, fitted=True), True
        return Matrix.of(data, rows, weighted=weighted, user_power=self._user_power)

    def _comparison(self, data: Dataset) -> Comparison:
        powers = {
            "degree": (self.alpha, 1 - self.alpha),
            "asymmetric_cosine": (self.alpha, 1 - self.alpha),
            "rp3beta": (self.alpha, self.beta),
        }.get(self.similarity, (0.5, 0.5))
        form, users = COUNTING.get(self.similarity, PRODUCT), float(data.catalogue.meaning.users)
        return Comparison(Measure(form, *powers, self.shrinkage, self.min_overlap, users))
