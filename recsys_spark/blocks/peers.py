"""User neighbours. Each task holds the whole fitted matrix, and compares its own users with it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.blocks.pair_neighbours import damped_means
from recsys_spark.blocks.tiles import Matrix, Strip
from recsys_spark.blocks.user_block import UserBlock
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.similarity import Measure, Tile
from recsys_spark.kernels.sparse import Rows, slices, stacked
from recsys_spark.spark.packed import PART, Inbox, Side, Step, join_tiles


@dataclass(frozen=True)
class Peers:
    matrix: Matrix
    measure: Measure
    k: int
    damping: float

    def run(
        self,
        data: Dataset,
        work: Callable[["Crowd", Iterable[UserBlock]], Iterable[Any]],
        step: Step[Any],
    ) -> DataFrame:
        # A task must not capture `self`, whose matrix is a DataFrame.
        measure, k, damping = self.measure, self.k, self.damping
        tasks = range(data.blocks.partitions)

        def task(_: int, blocks: Inbox[UserBlock], strips: Inbox[Strip]) -> Iterable[Any]:
            return work(Crowd(list(strips), measure, k, damping), blocks)

        sides = [Side(data.blocks, [[at] for at in tasks]), Side(self.matrix.strips, [tasks])]
        return join_tiles(sides, task, step)


class Crowd:
    """The fitted users, in order of their hashes."""

    def __init__(self, strips: list[Strip], measure: Measure, k: int, damping: float) -> None:
        self.measure, self.k, self.damping = measure, k, damping
        self.rows = stacked([strip.rows for strip in strips])
        self.hashes = np.concatenate([s.hashes for s in strips if s.hashes is not None])
        self.squares = np.concatenate([strip.rows.row_squares() for strip in strips])
        self.by_item = self.rows.transposed()

    def shares(self, history: Rows, hashes: Array) -> Rows:
        """Each user's k nearest users, with s / (Σ s + damping)."""
        nearest = self._tile(history, hashes).nearest(self.k)
        totals = nearest.row_sums(nearest.data) + self.damping
        return nearest.scaled(1 / np.where(totals, totals, 1))

    def terms(self, history: Rows, hashes: Array, pairs: Rows) -> Array:
        """For each pair, the mean value of its item among the nearest users who have one."""
        known = np.flatnonzero(pairs.columns.astype(np.int64) < self.rows.width)
        tile, users, terms = self._tile(history, hashes), pairs.owners, np.zeros(len(pairs.columns))
        for own in slices(known, max(1, PART // self.k)):
            found = tile.nearest_among(users[own], self.by_item, pairs.columns[own], self.k)
            terms[own] = damped_means(*found, self.damping)
        return terms

    def _tile(self, history: Rows, hashes: Array) -> Tile:
        places = np.minimum(np.searchsorted(self.hashes, hashes), len(self.hashes) - 1)
        selves = np.where(self.hashes[places] == hashes, places, -1)
        return Tile(
            history, self.by_item, history.row_squares(), self.squares, selves, self.measure
        )
