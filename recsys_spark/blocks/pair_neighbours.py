"""For a user and an item, the nearest items among those that the user has rated.

No stored list holds them. The pair goes to the tiles of its item, which compute that item's
row of similarities, use it and drop it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.blocks.tiles import Comparison, Crossing, Matrix, Tiling
from recsys_spark.blocks.user_block import UserBlock
from recsys_spark.blocks.windows import Lists, TopK
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows, places_of, slices, stacked
from recsys_spark.spark.packed import PART, Keyed, Packed, Step

RowsOf = Callable[[UserBlock], Rows]


@dataclass(frozen=True)
class Query:
    """One user block's pairs and offered values, for the items of one column block."""

    number: int
    offers: Rows
    users: Array  # of each pair: its row of `offers`, its item, and its place in the block
    items: Array
    places: Array


@dataclass(frozen=True)
class Terms:
    """Σ s · value / (Σ s + damping), for some of a block's pairs."""

    places: Array
    means: Array


def damped_means(neighbours: Rows, values: Array, damping: float) -> Array:
    weights = neighbours.row_sums(neighbours.data) + damping
    return np.asarray(neighbours.row_sums(neighbours.data * values) / np.where(weights, weights, 1))


def neighbour_terms(
    data: Dataset,
    matrix: Matrix,
    how: Comparison,
    rows: tuple[RowsOf, RowsOf],
    k: int,
    damping: float,
) -> Packed[Terms]:
    """`rows` gives a block's pairs, and the values that its users offer. Keys are block numbers."""
    pairs_of, offers_of = rows
    width, partitions = matrix.width, data.blocks.partitions
    tiling = Tiling.plan(matrix, data.resources, companions=8 * data.counts["pairs"])
    top = TopK(k, width, extras=1)

    def queries(block: UserBlock) -> Iterator[Keyed]:
        pairs = pairs_of(block)
        asking, owners = np.unique(pairs.owners, return_inverse=True)
        offers, items = offers_of(block).take(asking), pairs.columns.astype(np.int64)
        for part in range(tiling.blocks):
            own = np.flatnonzero((items % tiling.blocks == part) & (items < width))
            query = Query(
                block.number, tiling.columns_of(offers, part), owners[own], items[own], own
            )
            yield Keyed(tiling.key(block.number, part), query)

    def terms(lists: Lists) -> Terms:
        assert lists.extras is not None
        return Terms(lists.owners, damped_means(lists.rows, lists.extras.ravel(), damping))

    def tile(crossing: Crossing, asking: list[Query], offering: list[Query]) -> Iterator[Any]:
        for numbers, lists in _nearest(crossing, asking, offering, k, width):
            if tiling.blocks > 1:
                yield top.partial(numbers, lists)
                continue
            found = terms(lists)
            for number in np.unique(numbers):
                own = numbers == number
                yield Keyed(int(number), Terms(found.places[own], found.means[own]))

    step = Step(Terms) if tiling.blocks == 1 else top.step
    frame = tiling.run(matrix, how, tile, step, data.blocks.map(queries, Query))
    if tiling.blocks == 1:
        return Packed(frame, Terms, tiling.stripes)
    merged = top.merged(frame, partitions)
    return merged.group(partitions, lambda key, inbox: (Keyed(key, terms(x)) for x in inbox), Terms)


def _nearest(
    crossing: Crossing, asking: list[Query], offering: list[Query], k: int, width: int
) -> Iterator[tuple[Array, Lists]]:
    """Lists for a slice of the pairs at a time, with the number of each pair's user block."""
    offers = stacked([query.offers for query in offering])
    firsts = np.cumsum([0, *(len(query.offers) for query in offering)])
    users = np.concatenate(
        [query.users + first for query, first in zip(asking, firsts, strict=False)]
    )
    numbers = np.concatenate([np.full(len(query.users), query.number) for query in asking])
    places = np.concatenate([query.places for query in asking])
    targets = places_of(crossing.targets, width)[np.concatenate([query.items for query in asking])]
    order = np.flatnonzero(targets >= 0)
    order = order[np.argsort(targets[order], kind="stable")]
    for pairs in slices(order, max(1, PART // k)):
        rows, values = crossing.tile.nearest_among(targets[pairs], offers, users[pairs], k)
        yield (
            numbers[pairs],
            Lists(places[pairs], rows.renumbered(crossing.candidates, width), values),
        )
