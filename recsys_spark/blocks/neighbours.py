"""Each item's k nearest items, as packed lists on Spark."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.tiles import Comparison, Crossing, Matrix, Tiling
from recsys_spark.blocks.windows import Lists, TopK
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.similarity import Measure
from recsys_spark.kernels.sparse import transposed_together
from recsys_spark.spark.packed import PART, Keyed, Packed, Step
from recsys_spark.spark.resources import Resources


@dataclass(frozen=True)
class Links:
    """Weights between items: a record's row r links its owner r to the items in its columns."""

    parts: Packed[Lists]
    entries: int  # at most
    k: int  # the most in a row

    def each(self, change: Callable[[Lists], Lists]) -> Links:
        return replace(self, parts=self.parts.map(lambda part: [Keyed(0, change(part))], Lists))

    def __add__(self, other: Links) -> Links:
        frame = self.parts.frame.union(other.parts.frame)
        partitions = self.parts.partitions + other.parts.partitions
        return Links(
            Packed(frame, Lists, partitions), self.entries + other.entries, max(self.k, other.k)
        )

    def cached(self) -> Links:
        self.parts.cached()
        return self


def flipped(part: Lists) -> Lists:
    """The same links, owned by their other ends."""
    ends = np.flatnonzero(part.rows.column_sums(0))
    return Lists(ends, transposed_together([part.rows], [part.owners], part.rows.width, ends))


def normalised(part: Lists) -> Lists:
    """Each row divided by its sum."""
    sums = part.rows.row_sums(part.rows.data)
    return Lists(part.owners, part.rows.scaled(1 / np.where(sums, sums, 1)))


def nearest_items(matrix: Matrix, how: Comparison, k: int, resources: Resources) -> Links:
    k, width = min(k, matrix.width), matrix.width
    tiling = Tiling.plan(matrix, resources)
    step = max(1, PART // k)

    def lists(crossing: Crossing) -> Iterator[Lists]:
        for first in range(0, len(crossing.targets), step):
            some = slice(first, first + step)
            rows = crossing.tile.nearest(k, some)
            if tiling.blocks > 1:
                rows = rows.renumbered(crossing.candidates, width)
            yield Lists(crossing.targets[some], rows)

    if tiling.blocks == 1:  # every list is already whole
        frame = tiling.run(
            matrix, how, lambda c: (Keyed(0, part) for part in lists(c)), Step(Lists)
        )
        return Links(Packed(frame, Lists, tiling.stripes), width * k, k)

    top = TopK(k, width)
    partitions = resources.tasks(width / step, resources.cores)

    def partial(crossing: Crossing) -> Iterable[pa.RecordBatch]:
        return (top.partial(part.owners % partitions, part) for part in lists(crossing))

    return Links(top.merged(tiling.run(matrix, how, partial, top.step), partitions), width * k, k)


def allowed_links(part: Lists, owners: Array, allowed: Array) -> Lists:
    own = np.flatnonzero(owners[part.owners])
    rows = part.rows.take(own)
    return Lists(part.owners[own], rows.where(allowed[rows.columns]))


def refilled(
    links: Links, matrix: Matrix, how: Comparison, allowed: Array, n: int, resources: Resources
) -> Links:
    """Search again, among allowed items, for the items that have under n allowed neighbours."""
    n, k = min(n, links.k), links.k

    def cut_short(part: Lists) -> list[Array]:
        left = part.rows.row_sums(allowed[part.rows.columns])
        return [part.owners[(part.rows.lengths == k) & (left < n) & allowed[part.owners]]]

    short = np.zeros(len(allowed), bool)
    short[np.concatenate(links.parts.sum(cut_short))] = True
    if not short.any():
        return links
    again = nearest_items(matrix, replace(how, targets=short, candidates=allowed), n, resources)
    return links.each(lambda part: allowed_links(part, allowed & ~short, allowed)) + again


@dataclass(frozen=True)
class Slab:
    """A rectangle of a dense item × item matrix."""

    rows: Array
    columns: Array
    cells: Array


def gram(matrix: Matrix, resources: Resources) -> Packed[Slab]:
    """All dot products of the matrix's columns. The caller has checked that they fit a task."""
    tiling = Tiling.plan(matrix, resources)

    def slabs(crossing: Crossing) -> Iterator[Keyed]:
        step = max(1, PART // len(crossing.candidates))
        for first in range(0, len(crossing.targets), step):
            some = slice(first, first + step)
            cells = crossing.tile.products(some)
            yield Keyed(0, Slab(crossing.targets[some], crossing.candidates, cells))

    frame = tiling.run(matrix, Comparison(Measure()), slabs, Step(Slab))
    return Packed(frame, Slab, len(tiling.tasks))
