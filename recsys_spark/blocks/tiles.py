"""Deal the items into column blocks, and join the blocks into tiles of the item × item matrix."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.blocks.user_block import UserBlock
from recsys_spark.errors import LimitError
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.similarity import Measure, Tile
from recsys_spark.kernels.sparse import Rows, index_type, places_of, stacked
from recsys_spark.spark.packed import Inbox, Keyed, Packed, Side, Step, join_tiles
from recsys_spark.spark.resources import Resources

MOST_COLUMN_BLOCKS = 200
ENTRIES_WORTH_A_TASK = 50_000


@dataclass(frozen=True)
class Strip:
    """One user block's rows of a matrix."""

    number: int
    rows: Rows
    user_weights: Array | None = None  # each user's factor in a dot product of two columns
    hashes: Array | None = None


@dataclass(frozen=True)
class Matrix:
    """A users × items matrix on Spark, with the sizes that decide how it is cut."""

    strips: Packed[Strip]
    users: int
    width: int
    entries: int
    weighted: bool

    @staticmethod
    def of(
        data: Dataset,
        rows_of: Callable[[UserBlock], Rows],
        *,
        weighted: bool,
        user_power: float = 0.0,
        width: int | None = None,
        with_hashes: bool = False,
    ) -> Matrix:
        """The first `width` columns. In a dot product a user counts length^−user_power."""
        size = width or len(data.catalogue)

        def strip(block: UserBlock) -> list[Keyed]:
            rows = rows_of(block)
            weights = np.maximum(rows.lengths, 1.0) ** -user_power if user_power else None
            hashes = block.hashes if with_hashes else None
            return [Keyed(block.number, Strip(block.number, rows.head(size), weights, hashes))]

        entries = int(data.catalogue.pairs[:size].sum())
        return Matrix(data.blocks.map(strip, Strip), data.counts["users"], size, entries, weighted)

    @property
    def bytes(self) -> int:
        per_entry = np.dtype(index_type(self.width)).itemsize + 4 * self.weighted
        return self.entries * per_entry + 8 * min(self.users, self.entries)


@dataclass(frozen=True)
class Crossing:
    """What a task computes: some items of one column block against all those of another."""

    tile: Tile
    targets: Array  # catalogue positions
    candidates: Array


@dataclass(frozen=True)
class Comparison:
    """Which columns to compare, and how."""

    measure: Measure
    targets: Array | None = None  # masks over the catalogue
    candidates: Array | None = None


@dataclass(frozen=True)
class Tiling:
    """Item i is in column block i mod `blocks`, which spreads the popular items evenly.

    `stripes` tasks share a tile. Each holds all of it, and takes a part of its target items.
    """

    blocks: int
    stripes: int

    @staticmethod
    def plan(matrix: Matrix, resources: Resources, companions: int = 0) -> Tiling:
        """The fewest blocks that fit, with `companions` more bytes that are cut in the same way."""
        resident, budget = 2 * (matrix.bytes + companions), resources.budget
        blocks = 1 if resident <= 0.65 * budget else int(2 * resident / (0.65 * budget)) + 1
        if blocks > MOST_COLUMN_BLOCKS:
            raise LimitError(
                f"{matrix.entries:,} pairs need more than {MOST_COLUMN_BLOCKS} column blocks in "
                f"{budget >> 20} MiB a task. Raise engine.memory, or set signals.window."
            )
        blocks = min(resources.forced.column_blocks or blocks, matrix.width)
        tiles = blocks * (blocks + 1) // 2
        transposed = matrix.entries * (8 if matrix.weighted else 4)
        needed = transposed / blocks / (0.33 * budget)
        tasks = resources.tasks(tiles * np.ceil(needed), matrix.entries / ENTRIES_WORTH_A_TASK)
        return Tiling(blocks, max(1, int(np.ceil(needed)), tasks // tiles))

    @property
    def tasks(self) -> list[tuple[int, int, int]]:
        pairs = combinations_with_replacement(range(self.blocks), 2)
        return [(*pair, stripe) for pair in pairs for stripe in range(self.stripes)]

    def positions(self, block: int, width: int) -> Array:
        return np.arange(block, width, self.blocks)

    def columns_of(self, rows: Rows, block: int) -> Rows:
        if self.blocks == 1:
            return rows
        positions = self.positions(block, rows.width)
        return rows.renumbered(places_of(positions, rows.width), len(positions))

    def key(self, number: int, block: int) -> int:
        return number * self.blocks + block

    def run(
        self,
        matrix: Matrix,
        comparison: Comparison,
        work: Callable[..., Iterable[Any]],
        step: Step[Any],
        companion: Packed[Any] | None = None,
    ) -> DataFrame:
        """Run work(crossing) on every tile, in both directions.

        A `companion`, keyed by `key`, adds two arguments: its records of the two column blocks.
        """
        tasks, width = self.tasks, matrix.width
        routes: list[list[int]] = [[] for _ in range(self.blocks)]
        for task, (first, second, _) in enumerate(tasks):
            for block in {first, second}:
                routes[block].append(task)

        def tile(task: int, strips: Inbox[Strip], *others: Inbox[Any]) -> Iterator[Any]:
            first, second, stripe = tasks[task]
            shares = strips.split(lambda key: key % self.blocks)
            columns = _Columns.load({block: shares[block] for block in (first, second)})
            extras = [
                {
                    block: list(share)
                    for block, share in other.split(lambda k: k % self.blocks).items()
                }
                for other in others
            ]
            for target, candidate in dict.fromkeys([(first, second), (second, first)]):
                crossing = self._crossing(columns, comparison, target, candidate, stripe, width)
                records = [
                    extra.get(block, []) for extra in extras for block in (target, candidate)
                ]
                yield from work(crossing, *records)

        strips = matrix.strips if self.blocks == 1 else matrix.strips.map(self._cut, Strip)
        tables = [strips] if companion is None else [strips, companion]
        return join_tiles([Side(table, routes) for table in tables], tile, step)

    def _cut(self, strip: Strip) -> Iterator[Keyed]:
        for block in range(self.blocks):
            part = replace(strip, rows=self.columns_of(strip.rows, block))
            yield Keyed(self.key(strip.number, block), part)

    def _crossing(
        self,
        columns: _Columns,
        how: Comparison,
        target: int,
        candidate: int,
        stripe: int,
        width: int,
    ) -> Crossing:
        targets, candidates = self.positions(target, width), self.positions(candidate, width)
        chosen = np.arange(len(targets))
        if how.targets is not None:
            chosen = chosen[how.targets[targets]]
        chosen = chosen[stripe :: self.stripes]
        vectors, others = columns.rows[target].transposed(chosen), columns.rows[candidate]
        if columns.user_weights is not None:
            vectors = vectors.with_values(vectors.data * columns.user_weights[vectors.columns])
        if how.candidates is not None:
            others = others.where(how.candidates[candidates][others.columns])
        squares = (columns.squares[target][chosen], columns.squares[candidate])
        selves = chosen if target == candidate else np.full(len(chosen), -1)
        tile = Tile(vectors, others, *squares, selves, how.measure)
        return Crossing(tile, targets[chosen], candidates)


@dataclass(frozen=True)
class _Columns:
    """A tile's column blocks, for the users who have an entry in each."""

    rows: dict[int, Rows]
    squares: dict[int, Array]
    user_weights: Array | None

    @staticmethod
    def load(inboxes: dict[int, Inbox[Strip]]) -> _Columns:
        parts: dict[int, list[Rows]] = {block: [] for block in inboxes}
        squares: dict[int, Any] = dict.fromkeys(inboxes, 0)
        weights = []
        for strips in zip(*inboxes.values(), strict=True):
            users = np.flatnonzero(np.logical_and.reduce([s.rows.lengths for s in strips]))
            factors = strips[0].user_weights
            weights += [] if factors is None else [factors[users].astype(np.float32)]
            for block, strip in zip(inboxes, strips, strict=True):
                rows = strip.rows
                squares[block] += rows.column_sums(2)
                parts[block].append(rows if len(users) == len(rows) else rows.take(users))
        stacks = {block: stacked(parts.pop(block)) for block in inboxes}
        return _Columns(stacks, squares, np.concatenate(weights) if weights else None)
