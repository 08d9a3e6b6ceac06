"""Measure a list of trials on one split, within a budget, and pick the best."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from recsys_spark.blocks.dataset import build_dataset
from recsys_spark.blocks.merging import Split
from recsys_spark.blocks.scorer import Wanted
from recsys_spark.data.events import Role
from recsys_spark.data.frames import ItemFilter
from recsys_spark.data.settings import ListSettings
from recsys_spark.data.source import Source
from recsys_spark.errors import InputError, LimitError
from recsys_spark.evaluation.measuring import Bench, Result
from recsys_spark.evaluation.metrics import LOWER_IS_BETTER
from recsys_spark.evaluation.settings import RANKING_METRICS, EvaluateSettings, TuneSettings
from recsys_spark.evaluation.splits import with_split
from recsys_spark.models import EASE, MODELS, SVD, Baseline, BaselineKNN, Hybrid, ItemKNN, Popular
from recsys_spark.models.model import Model
from recsys_spark.models.recommender import Recommender
from recsys_spark.options import seconds_in
from recsys_spark.stages import Stages

Trials = dict[str, Recommender]

FOR_RANKING = (ItemKNN, EASE, Hybrid)
FOR_RATING = (BaselineKNN, Baseline, SVD)
USUAL_SECONDS = 540


class Auto(Recommender):
    """Tune on a validation split, then fit the winner to all rows."""

    name = "auto"
    gives_reasons = True
    can_predict = True

    def fit_source(self, source: Source) -> Model:
        return Tuner(source, Stages(source.spark)).search().best.recipe.fit_source(source)


def grid_of(base: Recommender, label: str = "") -> Trials:
    """The model's default trials. A setting given in `base` stays as it is."""
    given = {key: getattr(base, key) for key in base.model_fields_set}
    trials = {}
    for change in type(base).grid:
        free = {key: value for key, value in change.items() if key not in given}
        trials[labelled(label or base.name, free)] = type(base)(**given, **free)
    return trials


def labelled(label: str, settings: dict[str, object]) -> str:
    shown = ", ".join(
        f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in settings.items()
    )
    return f"{label}({shown})" if shown else label


def loss(result: Result, metric: str) -> float:
    value = result.value(metric)
    return math.inf if value is None else value * (1 if metric in LOWER_IS_BETTER else -1)


def trivial_model(rating: bool) -> tuple[str, Recommender]:
    return ("mean", Baseline(biases="user_mean")) if rating else ("popular", Popular())


@dataclass(frozen=True)
class Search:
    bench: Bench
    metric: str
    results: list[Result]
    untried: int

    @property
    def best(self) -> Result:
        best = min(self.results, key=lambda result: loss(result, self.metric))
        if best.value(self.metric) is None:
            reason = best.problem or "Choose another tune.metric."
            raise InputError(f"No trial gave a value for {self.metric}. {reason}")
        return best


@dataclass(frozen=True)
class Tuner:
    source: Source
    stages: Stages
    evaluate: EvaluateSettings = field(default_factory=EvaluateSettings)
    tune: TuneSettings = field(default_factory=TuneSettings)
    lists: ListSettings = field(default_factory=ListSettings)
    items: ItemFilter = field(default_factory=ItemFilter)

    def search(
        self, grids: list[Trials] | None = None, outer: tuple[Split, ...] = (), metric: str = "ndcg"
    ) -> Search:
        """Validate on a split of what `outer` leaves for training. A --test table is never read."""
        name, _, cut = (self.tune.metric or metric).partition("@")
        rating = name not in RANKING_METRICS
        changes = {"metrics": "rating" if rating else "ranking"}
        settings = self.evaluate.model_copy(
            update=changes | ({"rated_k" if rating else "k": int(cut)} if cut else {})
        )
        if name == "rated_precision" or not rating:
            name += f"@{settings.rated_k if rating else settings.k}"
        with self.stages.stage("Split for validation"):
            source = self.source.without(Role.TEST, Role.ASKED, Role.REQUESTED)
            splits = with_split(source, settings, outer)
            data = build_dataset(source, splits, allow_seen=self.lists.allow_seen)
        wanted = Wanted.of(self.lists, self.items.mask(data.catalogue.ids))
        bench = Bench(data, settings, wanted, self.tune.users, training_error=False)
        grids = grids or [grid_of(kind()) for kind in (FOR_RATING if rating else FOR_RANKING)]
        results = list(self._within_budget(self._trials(bench, grids, name)))
        untried = sum(map(len, grids)) - len(results)
        label, trivial = trivial_model(rating)
        if all(result.label != label for result in results):
            results.append(self._trial(bench, label, trivial))
        return Search(bench, name, results, untried)

    def _trials(self, bench: Bench, grids: list[Trials], metric: str) -> Iterator[Result]:
        """Each model's first trial, and then the other trials of the likeliest model first."""
        openings = []
        for grid in grids:
            first, *others = grid.items()
            result = self._trial(bench, *first)
            openings.append((loss(result, metric), others))
            yield result
        for _, others in sorted(openings, key=lambda opening: opening[0]):
            yield from (self._trial(bench, *trial) for trial in others)

    def _within_budget(self, results: Iterator[Result]) -> Iterator[Result]:
        usual = math.inf if self.tune.trials else USUAL_SECONDS
        end = time.perf_counter() + (seconds_in(self.tune.time) if self.tune.time else usual)
        for result in islice(results, self.tune.trials):
            yield result
            if time.perf_counter() > end:
                return

    def _trial(self, bench: Bench, label: str, recipe: Recommender) -> Result:
        with self.stages.stage(f"Try {label}"):
            try:
                return bench.measure(label, recipe)[0]
            except LimitError as error:
                return Result(label, recipe, {}, {}, str(error))


RECIPES: dict[str, type[Recommender]] = MODELS | {Auto.name: Auto}
