"""Singular values and right singular vectors of a matrix of user blocks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys_spark.blocks.tiles import Matrix, Strip
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows, stacked
from recsys_spark.spark.packed import Inbox, Keyed, Side, Step, join_tiles, total_of

OVERSAMPLING = 10
RESULT_BYTES = 24 << 20
PRODUCT_CELLS = 1 << 19  # a slice of users times the thin matrix, sized for the cache
WORK_IN_FLOAT64 = 2e8  # below this many multiply-adds a pass, precision costs no time


@dataclass(frozen=True)
class Spectrum:
    values: Array
    vectors: Array  # items × values

    def first(self, rank: int) -> Spectrum:
        return Spectrum(self.values[:rank], self.vectors[:, :rank])

    def without_noise(self) -> Spectrum:
        floor = 2e-3 if self.vectors.dtype == np.float32 else 1e-6
        return self.first(int(np.sum(self.values > floor * self.values.max(initial=0))))


def column_squares(matrix: Matrix) -> Array:
    return np.asarray(matrix.strips.sum(lambda strip: strip.rows.column_sums(2), 8 * matrix.width))


def gram_times(matrix: Matrix, thin: Array) -> Array:
    """AᵀA × thin. A wide one takes several passes, since the JVM copies a result many times."""
    pieces = np.array_split(thin, min(thin.shape[1], -(-thin.nbytes // RESULT_BYTES)), axis=1)
    return np.hstack([_gram_times(matrix, np.ascontiguousarray(piece)) for piece in pieces])


def _gram_times(matrix: Matrix, thin: Array) -> Array:
    def task(strips: Iterator[Strip]) -> Iterator[Keyed]:
        total, step = np.zeros_like(thin), max(64, PRODUCT_CELLS // thin.shape[1])
        for strip in strips:
            for first in range(0, len(strip.rows), step):
                rows = strip.rows.slice(first, first + step)
                product = rows.times(thin)
                if strip.user_weights is not None:
                    product *= strip.user_weights[first : first + step, None]
                rows.add_transposed_times(product, total)
        yield Keyed(0, None, total)

    frame = matrix.strips.stream(task, Step())
    return np.asarray(total_of(frame, matrix.strips.partitions, thin.nbytes))


def largest_rank(width: int, passes: int, budget: int) -> int:
    return _thin_cells(passes, budget) // width - OVERSAMPLING


def widest_table(rank: int, passes: int, budget: int) -> int:
    return _thin_cells(passes, budget) // (rank + OVERSAMPLING)


def _thin_cells(passes: int, budget: int) -> int:
    """A task holds three thin matrices, and the driver one for each pass and three more."""
    return min(budget // 4, 2 * budget // (passes + 3)) // 4


def randomized_svd(matrix: Matrix, rank: int, passes: int, seed: int) -> Spectrum:
    """Block Lanczos from a random start: every pass's block stays in the search space.

    For the same passes, that is several times as accurate as power iteration.
    """
    size = min(matrix.width, rank + OVERSAMPLING)
    kind = np.float64 if matrix.entries * size < WORK_IN_FLOAT64 else np.float32
    start = np.random.default_rng(seed).standard_normal((matrix.width, size), np.float32)
    basis = np.empty((matrix.width, min(matrix.width, size * passes)), kind, order="F")
    projected = np.zeros((basis.shape[1], basis.shape[1]))
    block, used = _orthonormal(_orthonormal(start.astype(kind), 0), 0), 0
    for done in range(1, passes + 1):
        first, used = used, used + block.shape[1]
        basis[:, first:used] = block
        known, image = basis[:, :used], gram_times(matrix, block)
        projected[:used, first:used] = overlap = known.T @ image
        if done == passes or used == matrix.width:
            break
        floor = float(np.abs(projected).max()) * float(np.finfo(kind).eps) * 100
        block = _orthonormal(image - known @ overlap, floor)[:, : matrix.width - used]
        if not block.shape[1]:
            break
        block = _orthonormal(block - known @ (known.T @ block), 0.1)
    squares, rotation = np.linalg.eigh(projected[:used, :used], UPLO="U")
    vectors = basis[:, :used] @ rotation[:, ::-1][:, :rank].astype(kind)
    return Spectrum(np.sqrt(np.maximum(squares[::-1][:rank], 0)), vectors).without_noise()


def _orthonormal(block: Array, floor: float) -> Array:
    """A basis of the directions in which `block` is longer than `floor`, longest first."""
    squares, rotation = np.linalg.eigh((block.T @ block).astype(np.float64))
    real = squares > max(floor**2, squares.max(initial=0) * float(np.finfo(block.dtype).eps) * 4)
    change = (rotation[:, real] / np.sqrt(squares[real]))[:, ::-1]
    return np.asarray(block @ change.astype(block.dtype))


def row_matrix_svd(matrix: Matrix, rank: int, budget: int) -> Spectrum:
    """MLlib's cost goes with the columns, so the narrow side becomes the columns."""
    # MLlib is slow to import, and every Python worker imports this module.
    from recsys_spark.spark.row_matrix import VECTORS, as_vectors, right_singular

    vectors: Step[Any] = Step(schema=VECTORS)
    if matrix.users >= matrix.width or 4 * matrix.bytes > budget:
        rows = matrix.strips.stream(lambda strips: (as_vectors(s.rows) for s in strips), vectors)
        return Spectrum(*right_singular(rows, rank)).without_noise().first(rank)

    def by_item(strips: Inbox[Strip]) -> Rows:
        rows = stacked([strip.rows for strip in strips])
        return rows.take(np.flatnonzero(rows.lengths)).transposed()

    # There are fewer users than items here, so their vectors are no burden to the driver.
    whole = [Side(matrix.strips, [[0]])]
    columns = join_tiles(whole, lambda _, strips: [as_vectors(by_item(strips))], vectors)
    users = Spectrum(*right_singular(columns, rank)).without_noise().first(rank)
    thin = np.ascontiguousarray(users.vectors / users.values)
    items = join_tiles(whole, lambda _, s: [Keyed(0, None, by_item(s).times(thin))], Step())
    return Spectrum(users.values, total_of(items, 1))
