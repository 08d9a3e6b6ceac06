"""Fit one model and measure it on the held-out rows, block by block on Spark."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.blocks.scorer import Filler, Ranked, Wanted
from recsys_spark.blocks.user_block import UserBlock
from recsys_spark.errors import InputError
from recsys_spark.evaluation import metrics
from recsys_spark.evaluation.moments import Figure, Moments
from recsys_spark.evaluation.settings import EvaluateSettings
from recsys_spark.kernels.hashing import uniform
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows
from recsys_spark.models.biases import Biases, fit_biases
from recsys_spark.models.model import Model
from recsys_spark.models.recommender import Recommender
from recsys_spark.spark.packed import Keyed, Step, total_of

TRAINING_SAMPLE = 200_000  # rows for the training RMSE
SAMPLE_SALT = 0x5A17


@dataclass(frozen=True)
class Result:
    label: str
    recipe: Recommender
    figures: dict[str, Figure]
    details: dict[str, Any]
    problem: str | None = None  # why a trial was skipped

    def value(self, metric: str) -> float | None:
        return self.figures.get(metric, Figure(None)).value


@dataclass(frozen=True)
class Sample:
    """The same seeded share of users, in any layout of blocks."""

    share: float
    seed: int

    def of(self, block: UserBlock) -> Array:
        return uniform(block.hashes, self.seed ^ SAMPLE_SALT) < self.share

    def rows(self, block: UserBlock, rows: Rows | None) -> Rows:
        assert rows is not None
        return rows if self.share >= 1 else rows.where(np.repeat(self.of(block), rows.lengths))


@dataclass(frozen=True)
class Bench:
    """One split, on which any number of models are measured."""

    data: Dataset
    settings: EvaluateSettings
    wanted: Wanted
    most_users: int | None = None
    training_error: bool = True

    def __post_init__(self) -> None:
        counts = self.data.counts
        if not counts["test_pairs"]:
            seen = counts["test_pairs_seen_in_training"]
            raise InputError(
                f"No test row is left ({seen:,} were already seen in training). Hold out more with "
                "evaluate.test_share, or give a --test table that differs from the input."
            )

    @property
    def rates(self) -> bool:
        rated = self.data.catalogue.rated and self.data.held_kind == "rating"
        return rated and self.settings.metrics != "ranking"

    @property
    def ranks(self) -> bool:
        return self.settings.metrics != "rating" and self.data.counts["test_users"] > 0

    def measure(self, label: str, recipe: Recommender, ranks: bool = True) -> tuple[Result, Model]:
        rates = self.rates and recipe.predicts_ratings(self.data.catalogue)
        ranks &= self.ranks
        if not rates and not ranks:
            if self.settings.metrics == "rating":
                raise recipe.cannot_predict()
            raise InputError(
                "No test row is a liking, so no list can be scored. Lower input.min_rating."
            )
        clock = _stopwatch()
        next(clock)
        model = recipe.fit_blocks(self.data, for_lists=ranks)
        figures, seconds = dict[str, Figure](), {"fit_seconds": next(clock)}
        if ranks:
            figures |= self._ranking(model)
            seconds["predict_seconds"] = seconds["recommend_seconds"] = next(clock)
        if rates:
            figures |= self._rating(model)
            seconds["predict_seconds"] = next(clock)
            figures |= self._training(model) if self.training_error else {}
        figures |= {name: Figure(value) for name, value in seconds.items()}
        return Result(label, recipe, figures, model.details), model

    @property
    def _sample(self) -> Sample:
        users = max(1, self.data.counts["test_users"])
        return Sample((self.most_users or users) / users, self.data.seed)

    def _total(self, frame: Any) -> Moments:
        total: Moments | None = total_of(frame, self.data.blocks.partitions)
        return total or Moments()

    def _ranking(self, model: Model) -> dict[str, Figure]:
        k, sample, catalogue = self.settings.k, self._sample, self.data.catalogue
        likes, users, popularity = catalogue.likes, catalogue.meaning.users, catalogue.popularity

        def audience(block: UserBlock) -> Array:
            return sample.rows(block, block.wanted).lengths > 0

        wanted = replace(self.wanted, top_n=k, reasons=0, audience=audience)

        def finish(block: UserBlock, lists: Ranked) -> Iterator[Keyed]:
            assert block.wanted is not None
            liked = block.wanted.take(lists.users)
            popular = Filler(popularity, wanted).popular(wanted.barred(block).take(lists.users))
            if not wanted.fallback:
                popular = popular.where(
                    np.repeat(block.seen.lengths[lists.users] > 0, popular.lengths)
                )
            own, trivial = (
                metrics.ranking_metrics(rows, liked, k) for rows in (lists.rows, popular)
            )
            own[f"novelty@{k}"] = metrics.novelty(lists.rows, likes, users)
            yield Keyed(0, None, Moments.of(own, trivial, lists.rows.column_sums(0) > 0))

        total = self._total(model.ranked(self.data, wanted, finish, Step()))
        return total.figures() | {
            f"coverage@{k}": Figure(float(np.sum(total.covered)) / len(likes))
        }

    def _rating(self, model: Model) -> dict[str, Figure]:
        sample, settings = self._sample, self.settings
        means: Biases = fit_biases(self.data, "user_mean", 0, 0)

        def use(block: UserBlock, pairs: Rows, predictions: Array) -> Iterator[Keyed]:
            own, trivial = (
                metrics.rating_metrics(pairs, values, settings.rated_k, settings.threshold)
                for values in (predictions, means.at(block.seen, pairs))
            )
            del trivial["spearman"]  # undefined for a constant
            own["long"] = metrics.PerUser(np.zeros(len(pairs)), pairs.lengths > settings.rated_k)
            yield Keyed(0, None, Moments.of(own, trivial))

        frame = model.predicted(
            self.data, lambda block: sample.rows(block, block.held), use, Step()
        )
        figures = self._total(frame).figures()
        long = figures.pop("long", Figure(None, 0)).users
        return figures | {f"users_with_over_{settings.rated_k}_test_items": Figure(long)}

    def _training(self, model: Model) -> dict[str, Figure]:
        counts = self.data.counts
        share = TRAINING_SAMPLE / counts["pairs"]
        sample = Sample(share, self.data.seed)

        def use(_: UserBlock, pairs: Rows, predictions: Array) -> Iterator[Keyed]:
            errors = {"training_rmse": metrics.squared_errors(pairs, predictions)}
            yield Keyed(0, None, Moments.of(errors, {}))

        frame = model.predicted(self.data, lambda b: sample.rows(b, b.fitted_ratings), use, Step())
        return self._total(frame).figures()


def _stopwatch() -> Iterator[float]:
    """The seconds since it was last asked."""
    last = time.perf_counter()
    while True:
        last, before = time.perf_counter(), last
        yield last - before
