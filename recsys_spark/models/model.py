"""A fitted model: lists, predictions and similar items."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.blocks import outputs
from recsys_spark.blocks.dataset import Dataset, build_dataset
from recsys_spark.blocks.factor_neighbours import factor_neighbours
from recsys_spark.blocks.neighbours import Links, refilled
from recsys_spark.blocks.scorer import Ranked, Wanted
from recsys_spark.blocks.scoring import Finish, ranked
from recsys_spark.blocks.user_block import UserBlock
from recsys_spark.data.events import Role
from recsys_spark.data.frames import ItemFilter, source_of
from recsys_spark.data.settings import ListSettings
from recsys_spark.data.source import Source
from recsys_spark.errors import InputError, SettingsError
from recsys_spark.kernels.jit import Array
from recsys_spark.models.learned import Learned
from recsys_spark.models.recommender import PairsOf, Recommender, UsePredictions
from recsys_spark.options import checked
from recsys_spark.spark.packed import Step
from recsys_spark.spark.resources import EngineSettings, Resources
from recsys_spark.spark.sink import Sink, to_frame

SIMILAR_N = 20
FACTOR_NEIGHBOURS = 50_000  # only the most popular items: the cost is their square


@dataclass(frozen=True)
class Model:
    recipe: Recommender
    learned: Learned
    spark: SparkSession
    engine: EngineSettings

    def __repr__(self) -> str:
        return f"<{self.recipe!r} fitted to {len(self.learned.catalogue):,} items>"

    @property
    def details(self) -> dict[str, Any]:
        """What fitting found, such as singular values or the sampled users and items."""
        return self.learned.details

    def recommend(
        self,
        interactions: DataFrame,
        top_n: int = 10,
        *,
        users: DataFrame | None = None,
        exclude_pairs: DataFrame | None = None,
        block_items: Any = None,
        allow_items: Any = None,
        input: dict[str, Any] | None = None,
        **options: Any,
    ) -> DataFrame:
        """Each user's best items: user, item, rank, score, source.

        The users may be new. `block_items` and `allow_items` are DataFrames or lists of ids, and
        `options` are the job's `fallback`, `allow_seen`, `reasons` and `layout`.
        """
        lists = checked(ListSettings, "recommend", {"top_n": top_n, **options})
        frames = {Role.HISTORY: interactions, Role.REQUESTED: users, Role.EXCLUDED: exclude_pairs}
        data = self.blocks_of(self._source(frames, input))
        allowed = ItemFilter.of(block_items, allow_items).mask(self.learned.catalogue.ids)
        return _keeping(self.lists(data, lists, allowed), data, self)

    def predict(
        self, interactions: DataFrame, pairs: DataFrame, *, input: dict[str, Any] | None = None
    ) -> DataFrame:
        """A rating for every row of `pairs`, given the users' `interactions`."""
        source = self._source({Role.HISTORY: interactions, Role.ASKED: pairs}, input)
        data = self.blocks_of(source)
        return _keeping(self.predictions(data, source), data, self)

    def similar_items(
        self, n: int = SIMILAR_N, *, block_items: Any = None, allow_items: Any = None
    ) -> DataFrame:
        """Each item's nearest items: item, neighbour, rank, similarity."""
        checked(ListSettings, "recommend", {"similar_n": n})
        frame = self.similar(
            n, ItemFilter.of(block_items, allow_items).mask(self.learned.catalogue.ids)
        )
        if frame is None:
            raise SettingsError(f"{self.recipe.name} does not compare items. Use item_knn.")
        return _keeping(frame, self)

    def save(self, path: Any) -> None:
        """Write the model to a new folder, as JSON and Parquet."""
        from recsys_spark.models.storage import save_model

        save_model(self, str(path))

    def blocks_of(self, source: Source) -> Dataset:
        """The blocks of a table that this model may not have been fitted to."""
        catalogue, kind = self.learned.catalogue, source.history.kind
        if (kind == "rating") != catalogue.rated and (
            kind == "rating" or self.recipe.predicts_ratings(catalogue)
        ):
            fitted, given = ("without", "has them") if kind == "rating" else ("to", "has none")
            raise InputError(
                f"The model was fitted {fitted} ratings, and {source.history.name} {given}. "
                "Give it a table of the same kind, or fit it again."
            )
        return build_dataset(source, catalogue=catalogue)

    def lists(
        self,
        data: Dataset,
        settings: ListSettings,
        allowed: Array | None,
        sink: Sink = to_frame,
        counts: Any = None,
    ) -> DataFrame:
        """`counts` is an accumulator for `ListCounts`."""
        if settings.reasons and not self.recipe.gives_reasons:
            raise self.recipe.cannot_explain()
        catalogue, arrays = self.learned.catalogue, settings.layout == "array"
        kinds = (catalogue.id_type, data.user_type)
        writer = outputs.ListWriter(catalogue.ids, *kinds, settings.reasons, arrays)

        def finish(block: UserBlock, lists: Ranked) -> list[Any]:
            if counts is not None:
                counts.add(outputs.ListCounts.of(block, lists))
            return [writer.batch(block, lists)]

        return self.ranked(data, Wanted.of(settings, allowed), finish, sink(writer.schema))

    def ranked(self, data: Dataset, wanted: Wanted, finish: Finish, step: Step[Any]) -> DataFrame:
        return ranked(data, *self.recipe.ranking(self.learned), wanted, finish, step)

    def predictions(self, data: Dataset, source: Source, sink: Sink = to_frame) -> DataFrame:
        asked = source.tables[Role.ASKED]
        writer = outputs.PredictionWriter(asked.user_type, asked.item_type)
        return self.predicted(data, _asked, writer.batches, sink(writer.schema))

    def predicted(
        self, data: Dataset, pairs_of: PairsOf, use: UsePredictions, step: Step[Any]
    ) -> DataFrame:
        if not self.recipe.predicts_ratings(self.learned.catalogue):
            raise self.recipe.cannot_predict()
        return self.recipe.predicted(self.learned, data, pairs_of, use, step)

    def similar(self, n: int, allowed: Array | None, sink: Sink = to_frame) -> DataFrame | None:
        learned, resources = self.learned, Resources.of(self.spark, self.engine)
        links: Links | None = learned.neighbours
        if links is not None and allowed is not None and learned.search is not None:
            links = refilled(links, *learned.search, allowed, n, resources)
        if links is None and learned.factors is not None:
            weights = np.array(learned.details["singular_values"], np.float32)
            vectors = learned.factors.right[:FACTOR_NEIGHBOURS]
            vectors = vectors * (weights / np.linalg.norm(learned.factors.right, axis=0))
            links = factor_neighbours(self.spark, vectors, n, allowed, resources.cores)
        if links is None:
            return None
        return outputs.similar_items(links, learned.catalogue, n, allowed, sink)

    def _source(
        self, frames: dict[Role, DataFrame | None], reading: dict[str, Any] | None
    ) -> Source:
        meaning = self.learned.catalogue.meaning
        sections = {"input": meaning.reading | (reading or {}), "signals": meaning.signals}
        given = {role: frame for role, frame in frames.items() if frame is not None}
        return source_of(given, sections | {"engine": self.engine})


def _asked(block: UserBlock) -> Any:
    return block.asked


def _keeping(frame: DataFrame, *cached: object) -> DataFrame:
    """Caches last as long as their owners, so let the result own them."""
    frame.__dict__["_recsys_spark_caches"] = cached
    return frame
