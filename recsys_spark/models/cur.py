"""A low-rank model made of real users and items."""

from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.blocks.scorer import Factors
from recsys_spark.blocks.spectrum import gram_times
from recsys_spark.blocks.user_block import UserBlock
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows, stacked
from recsys_spark.models.learned import Learned
from recsys_spark.models.low_rank import Centred, LowRank, energy_details, rank_for
from recsys_spark.models.rating import centred

# Relative to the largest singular value. The table is held in float32.
SINGULAR = 1e-6


class CUR(LowRank):
    """prediction(u, i) = b(u, i) + (C U R)(u, i)

    Columns C and rows R of A are drawn with replacement, in proportion to their squared norms.
    U is C⁺ A R⁺ (`projection`), or the pseudo-inverse of their `intersection`, which is sound
    only with about 4 draws for each of A's singular values.

    Cost: three passes, and dense algebra on items × draws. An energy needs A's SVD first.
    """

    name = "cur"

    middle: Literal["projection", "intersection"] = "projection"
    draws_per_rank: PositiveInt = 4

    def learn(self, data: Dataset) -> Learned:
        table, projecting = self.centred_table(data), self.middle == "projection"
        rank = self.fixed_rank or len(
            self.spectrum(data, table, self.energy if projecting else 1).values
        )
        draws, width = self.draws_per_rank * min(rank, table.narrow_side), table.matrix.width
        # The sampled rows are dense, and so is AᵀC; either in float64, with a working copy.
        room = data.resources.budget // (16 * width)
        if min(draws, width if projecting else table.matrix.users) > room:
            raise self.too_large(f"cur needs {draws} draws", room // self.draws_per_rank, table)
        random = np.random.default_rng(data.seed)
        columns, column_scales = _drawn(table.squares, random.random(draws), table.energy, draws)
        users, rows = _drawn_rows(data, table, random.random(draws))
        if projecting:
            left, values, right = _projection(table, columns, rows)
        else:
            core, values, back = np.linalg.svd(
                rows[:, columns] * column_scales, full_matrices=False
            )
            real = values > SINGULAR * values[0]
            left = column_scales[:, None] * back[real].T / values[real]
            right = rows.T @ core[:, real]
            values = values[real]
        total = float(np.sum(values**2))
        kept = min(rank_for(values, self.energy or 1, total), self.fixed_rank or len(values))
        spread = np.zeros((columns.max() + 1, kept), np.float32)
        spread[columns] = left[:, :kept]
        details = energy_details(values[:kept], total) | {
            "draws": draws,
            "sampled_users": users,
            "sampled_items": data.catalogue.ids.take(columns).to_pylist(),
        }
        factors = Factors(spread, np.ascontiguousarray(right[:, :kept], np.float32))
        return Learned(data.catalogue, factors=factors, biases=table.biases, details=details)


def _drawn(squares: Array, points: Array, total: float, draws: int) -> tuple[Array, Array]:
    """The lines that `points` in [0, 1) fall on, each once, with its scale √(d / (draws · p))."""
    ends = np.cumsum(squares)
    hits = np.searchsorted(ends, np.minimum(points, 1 - 1e-12) * ends[-1], side="right")
    lines, times = np.unique(hits, return_counts=True)
    return lines, np.sqrt(times * total / (draws * squares[lines]))


def _drawn_rows(data: Dataset, table: Centred, points: Array) -> tuple[list[Any], Array]:
    """The users lie end to end in one order, so the draw does not depend on the blocks."""
    total, rows_of = table.energy, partial(centred, table.biases, data.catalogue.rated, fitted=True)
    sizes = sorted(table.matrix.strips.sum(lambda s: [(s.number, s.rows.row_squares().sum())]))
    ends = np.cumsum([size for _, size in sizes])
    points = points * ends[-1]
    homes = np.searchsorted(ends, points, side="right")
    shares = {
        number: (points[homes == at] - ends[at]) / size + 1
        for at, (number, size) in enumerate(sizes)
        if (homes == at).any()
    }

    def draw(block: UserBlock) -> list[tuple[int, list[Any], Rows, Array]]:
        if block.number not in shares:
            return []
        rows = rows_of(block)
        users, scales = _drawn(rows.row_squares(), shares[block.number], total, len(points))
        return [(block.number, block.users.take(users).to_pylist(), rows.take(users), scales)]

    _, users, rows, scales = zip(*sorted(data.blocks.sum(draw)), strict=True)
    return sum(users, []), stacked(rows).dense() * np.concatenate(scales)[:, None]


def _projection(table: Centred, columns: Array, rows: Array) -> tuple[Array, Array, Array]:
    """C U R as (C × left) × rightᵀ, by the SVD of A between orthonormal bases of C and R."""
    picks = np.zeros((table.matrix.width, len(columns)))
    picks[columns, np.arange(len(columns))] = 1
    products = gram_times(table.matrix, picks)
    to_columns, row_basis = _whitening(products[columns]), rows.T @ _whitening(rows @ rows.T)
    core, values, back = np.linalg.svd(to_columns.T @ (products.T @ row_basis), full_matrices=False)
    real = values > SINGULAR * values[0]
    return to_columns @ core[:, real] * values[real], values[real], row_basis @ back[real].T


def _whitening(gram: Array) -> Array:
    """T such that X T is an orthonormal basis of X, where `gram` is XᵀX."""
    squares, rotation = np.linalg.eigh(gram)
    real = squares > SINGULAR**2 * 100 * squares[-1]
    return np.asarray(rotation[:, real] / np.sqrt(squares[real]))
