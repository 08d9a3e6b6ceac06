"""What the rating models share: biases, centred rows, clipping and cautious lists."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeFloat
from pyspark.sql import DataFrame

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.blocks.neighbours import Links
from recsys_spark.blocks.peers import Peers
from recsys_spark.blocks.scorer import DENSE_CELLS, Factors, Formula
from recsys_spark.blocks.tiles import Matrix
from recsys_spark.blocks.user_block import UserBlock
from recsys_spark.errors import InputError
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows, slices
from recsys_spark.models.biases import Biases, BiasKind, fit_biases
from recsys_spark.models.learned import Learned
from recsys_spark.models.recommender import PairsOf, Recommender, UsePredictions
from recsys_spark.spark.packed import Step

RANKING_MODELS = "Use a ranking model: item_knn, ease, hybrid or popular"
# With no baseline to add to, a smaller score is rounding noise on a zero.
NOISE = 1e-6


def centred(biases: Biases | None, rated: bool, block: UserBlock, fitted: bool = False) -> Rows:
    """The rows that a rating model works on: residuals, raw ratings, or else the likings."""
    if not rated:
        return block.fitted_likes if fitted else block.liked
    ratings = block.fitted_ratings if fitted else block.seen
    return ratings if biases is None else biases.residuals(ratings)


class RatingRecommender(Recommender):
    """prediction = b(u, i) + the model's term, clipped to the range of the ratings."""

    can_predict = True
    needs_ratings: ClassVar[bool] = False

    biases: BiasKind = "regularised"
    user_ridge: NonNegativeFloat = 10.0
    item_ridge: NonNegativeFloat = 5.0

    def fitted_biases(self, data: Dataset) -> Biases | None:
        catalogue = data.catalogue
        if not catalogue.rated and self.needs_ratings:
            raise InputError(
                f"{self.name} needs ratings, and the input has none. {RANKING_MODELS}, or name "
                "the column with --set input.rating=NAME"
            )
        if not catalogue.rated or self.biases == "none":
            return None
        if catalogue.meaning.lowest == catalogue.meaning.highest:
            raise InputError(
                f"Every rating is {catalogue.meaning.lowest:g}, so {self.name} has nothing left "
                f"once it has centred them. {RANKING_MODELS}."
            )
        key = (self.biases, self.user_ridge, self.item_ridge)
        return data.remembered(key, lambda: fit_biases(data, *key))

    def centred_matrix(
        self, data: Dataset, biases: Biases | None, with_hashes: bool = False
    ) -> Matrix:
        rated = data.catalogue.rated
        rows = partial(centred, biases, rated, fitted=True)
        weighted = rated or data.catalogue.meaning.weighted
        return Matrix.of(data, rows, weighted=weighted, with_hashes=with_hashes)

    def formula(self, learned: Learned, damping: float = 0.0) -> Formula:
        biases, catalogue = learned.biases, learned.catalogue
        history = partial(centred, biases, catalogue.rated)
        if biases is None:
            return Formula(history, learned.factors, damping=damping, least=NOISE)
        prior = biases.cautious(
            catalogue.pairs, catalogue.meaning.highest - catalogue.meaning.lowest
        )
        return Formula(history, learned.factors, prior, lambda b: biases.levels(b.seen), damping)

    def ranking(self, learned: Learned) -> tuple[Formula, Links | Peers | None]:
        return self.formula(learned), None

    def predicted(
        self,
        learned: Learned,
        data: Dataset,
        pairs_of: PairsOf,
        use: UsePredictions,
        step: Step[Any],
    ) -> DataFrame:
        finish, factors, biases = finisher(learned, use), learned.factors, learned.biases

        def task(blocks: Iterator[UserBlock]) -> Iterator[Any]:
            for block in blocks:
                pairs = pairs_of(block)
                terms = np.zeros(len(pairs.columns))
                if factors is not None:
                    _add_factor_terms(terms, factors, centred(biases, True, block), pairs)
                yield from finish(block, pairs, terms)

        return data.blocks.stream(task, step)


def finisher(learned: Learned, use: UsePredictions) -> UsePredictions:
    """Add the biases to a model's terms, and clip."""
    biases, meaning = learned.biases, learned.catalogue.meaning

    def finish(block: UserBlock, pairs: Rows, terms: Array) -> Iterable[Any]:
        values = terms if biases is None else terms + biases.at(block.seen, pairs)
        return use(block, pairs, np.clip(values, meaning.lowest, meaning.highest))

    return finish


def _add_factor_terms(terms: Array, factors: Factors, history: Rows, pairs: Rows) -> None:
    known = np.flatnonzero(pairs.columns.astype(np.int64) < len(factors.right))
    owners, step = pairs.owners, max(1, DENSE_CELLS // max(1, factors.right.shape[1]))
    left = factors.left.astype(np.float64)  # float32 sums over a long history would show in ranks
    for own in slices(known, step):
        users, places = np.unique(owners[own], return_inverse=True)
        tastes = history.take(users).times(left)
        terms[own] += np.einsum("ij,ij->i", tastes[places], factors.right[pairs.columns[own]])
