"""What `svd` and `cur` share: a rank or an energy, the solvers, and the limits on both."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.blocks.spectrum import (
    Spectrum,
    column_squares,
    largest_rank,
    randomized_svd,
    row_matrix_svd,
)
from recsys_spark.blocks.tiles import Matrix
from recsys_spark.errors import InputError, LimitError
from recsys_spark.kernels.jit import Array
from recsys_spark.models.biases import Biases
from recsys_spark.models.rating import RANKING_MODELS, RatingRecommender
from recsys_spark.options import PositiveShare

DEFAULT_RANK = 20
NARROW = 100  # MLlib solves a table this narrow exactly, in one pass
SMALL = 2000  # up to this rank, finding every value is quicker than searching for an energy


@dataclass(frozen=True)
class Centred:
    matrix: Matrix
    biases: Biases | None
    squares: Array  # of each column

    @property
    def energy(self) -> float:
        return float(self.squares.sum())

    @property
    def narrow_side(self) -> int:
        return min(self.matrix.users, self.matrix.width)


def rank_for(values: Array, energy: float, total: float) -> int:
    """The fewest values whose squares sum to this share of `total`."""
    if energy == 1:
        return len(values)
    return min(
        len(values), int(np.searchsorted(np.cumsum(values**2), energy * total * (1 - 1e-7))) + 1
    )


def energy_details(values: Array, total: float) -> dict[str, Any]:
    return {"rank": len(values), "singular_values": values.tolist(), "total_energy": total}


class LowRank(RatingRecommender):
    """With both a `rank` and an `energy`, the one that keeps fewer values holds."""

    rank: PositiveInt | None = None
    energy: PositiveShare | None = None
    solver: Literal["auto", "rowmatrix", "randomized"] = "auto"
    passes: int = Field(default=6, ge=2, le=50)

    def centred_table(self, data: Dataset) -> Centred:
        def make() -> Centred:
            biases = self.fitted_biases(data)
            matrix = self.centred_matrix(data, biases)
            matrix.strips.cached()
            return Centred(matrix, biases, column_squares(matrix))

        table = data.remembered(("centred", *self._centring), make)
        if not table.energy:
            raise InputError(
                f"No user has rated two items differently, so {self.name} has nothing left once "
                f"it has centred the ratings. {RANKING_MODELS}."
            )
        return table

    @property
    def _centring(self) -> tuple[Any, ...]:
        return (self.biases, self.user_ridge, self.item_ridge)

    @property
    def fixed_rank(self) -> int | None:
        return self.rank or (None if self.energy else DEFAULT_RANK)

    def solver_for(self, table: Centred) -> str:
        if self.solver != "auto":
            return self.solver
        return "rowmatrix" if table.narrow_side <= NARROW else "randomized"

    def spectrum(self, data: Dataset, table: Centred, energy: float | None) -> Spectrum:
        """The leading singular values: `fixed_rank` of them, or those that hold `energy`."""
        most = largest_rank(table.matrix.width, self.passes, data.resources.budget)
        ceiling = min(table.narrow_side, self.fixed_rank or table.narrow_side)
        searching = energy is not None and energy < 1 and ceiling > min(SMALL, most)
        rank = min(ceiling, max(1, min(64, most))) if searching else ceiling
        while True:
            if rank > most:
                asked = f"Energy {energy} needs a rank of at least" if energy else "model.rank is"
                raise self.too_large(f"{asked} {rank}", most, table)
            found = self._solved(data, table, rank)
            if energy is None:
                return found
            missing = energy * table.energy - float(np.sum(found.values**2))
            if missing <= 0 or rank == ceiling or len(found.values) < rank:
                return found.first(rank_for(found.values, energy, table.energy))
            # No later value is larger than the last one found, which bounds the rank from below.
            least = rank + int(np.ceil(missing / found.values[-1] ** 2))
            rank = min(ceiling, max(least, min(2 * least, most)))

    def too_large(self, asked: str, most: int, table: Centred) -> LimitError:
        remedy = f"Set model.rank={most} or less" if most > 0 else "Set signals.min_item_count"
        return LimitError(
            f"{asked}, and such factors for {table.matrix.width:,} items do not fit in memory. "
            f"{remedy}, or raise engine.memory."
        )

    def _solved(self, data: Dataset, table: Centred, rank: int) -> Spectrum:
        solver, matrix = self.solver_for(table), table.matrix

        def solve() -> Spectrum:
            if solver == "rowmatrix":
                return row_matrix_svd(matrix, rank, data.resources.budget)
            return randomized_svd(matrix, rank, self.passes, data.seed)

        return data.remembered(("spectrum", *self._centring, solver, self.passes, rank), solve)
