"""A model's settings, and what each kind of model has to say about itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import ValidationError
from pyspark.sql import DataFrame

from recsys_spark.blocks.catalogue import Catalogue
from recsys_spark.blocks.dataset import Dataset, build_dataset
from recsys_spark.blocks.neighbours import Links
from recsys_spark.blocks.peers import Peers
from recsys_spark.blocks.scorer import Formula
from recsys_spark.blocks.user_block import UserBlock
from recsys_spark.data.events import Role
from recsys_spark.data.frames import source_of
from recsys_spark.data.source import Source
from recsys_spark.errors import SettingsError
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows
from recsys_spark.models.learned import Learned
from recsys_spark.options import Options, explained
from recsys_spark.spark.packed import Step

if TYPE_CHECKING:
    from recsys_spark.models.model import Model

Grid = tuple[dict[str, Any], ...]
PairsOf = Callable[[UserBlock], Rows]
UsePredictions = Callable[[UserBlock, Rows, Array], Iterable[Any]]


def likings(block: UserBlock) -> Rows:
    return block.liked


def fitted_likings(block: UserBlock) -> Rows:
    return block.fitted_likes


class Recommender(Options):
    """Immutable settings. `fit` returns a separate, immutable model."""

    name: ClassVar[str]
    gives_reasons: ClassVar[bool] = False
    can_predict: ClassVar[bool] = False
    # The trials of `tune`, likeliest first.
    grid: ClassVar[Grid] = ({},)

    def __init__(self, _section: str = "model", /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            known = [f"{_section}.{key}" for key in ("name", *type(self).model_fields)]
            raise explained(error, _section, known, owner=self.name) from None

    def fit(self, interactions: DataFrame, **settings: Any) -> Model:
        """Fit to a DataFrame of interactions.

        `settings` may hold the job's sections `input`, `signals` and `engine`, and `seed`.
        """
        return self.fit_source(source_of({Role.HISTORY: interactions}, settings))

    def fit_source(self, source: Source) -> Model:
        return self.fit_blocks(build_dataset(source))

    def fit_blocks(self, data: Dataset, for_lists: bool = True) -> Model:
        from recsys_spark.models.model import Model

        learned = self.learn(data)
        if learned.matrix is not None:
            learned.matrix.strips.cached().materialise()
        if learned.neighbours is not None and for_lists:
            learned.neighbours.cached().parts.materialise()
        return Model(self, learned, data.blocks.frame.sparkSession, data.resources.forced)

    def described(self) -> dict[str, Any]:
        return {"name": self.name, **self.model_dump(mode="json", exclude_none=True)}

    def learn(self, data: Dataset) -> Learned:
        raise NotImplementedError

    def ranking(self, learned: Learned) -> tuple[Formula, Links | Peers | None]:
        return Formula(likings, learned.factors), learned.neighbours

    def predicts_ratings(self, catalogue: Catalogue) -> bool:
        return self.can_predict and catalogue.rated

    def predicted(
        self,
        learned: Learned,
        data: Dataset,
        pairs_of: PairsOf,
        use: UsePredictions,
        step: Step[Any],
    ) -> DataFrame:
        """Call `use` with each block, its pairs and their predicted ratings."""
        raise self.cannot_predict()

    def cannot_explain(self) -> SettingsError:
        return SettingsError(
            f"{self.name} does not score through a user's own items, so it has no reasons to give. "
            "Use item_knn, baseline_knn, ease or hybrid, or unset recommend.reasons."
        )

    def cannot_predict(self) -> SettingsError:
        return SettingsError(
            f"{self.name} ranks items, and predicts no ratings here. To predict them, give a table "
            "with a rating column to baseline_knn, user_knn, baseline, svd or cur."
        )
