"""Bring a model and the user blocks together on Spark, and make every user's list."""

from collections.abc import Callable, Iterable, Iterator
from math import ceil
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.blocks.neighbours import Links
from recsys_spark.blocks.peers import Crowd, Peers
from recsys_spark.blocks.scorer import Filler, Formula, Ranked, Scorer, Wanted
from recsys_spark.blocks.user_block import UserBlock
from recsys_spark.blocks.windows import Lists, TopK
from recsys_spark.kernels.picking import reason_cells
from recsys_spark.spark.packed import Inbox, Keyed, Side, Step, join_tiles

Finish = Callable[[UserBlock, Ranked], Iterable[Any]]

# A link is held twice while a task turns the model round: 4 bytes of position, 4 of weight.
BYTES_PER_LINK = 16


def ranked(
    data: Dataset,
    formula: Formula,
    links: Links | Peers | None,
    wanted: Wanted,
    finish: Finish,
    step: Step[Any],
) -> DataFrame:
    """Call `finish` with a block and its users' lists, in slices. Candidates own the `links`."""
    width, popularity = len(data.catalogue), data.catalogue.popularity
    candidates = np.arange(width) if wanted.allowed is None else np.flatnonzero(wanted.allowed)

    def whole(model: list[Lists] | Crowd, blocks: Iterable[UserBlock]) -> Iterator[Any]:
        scorer = Scorer(formula, wanted, candidates, width, model)
        filler = Filler(popularity, wanted)
        for block in blocks:
            for lists in scorer.lists(block):
                yield from finish(block, filler.filled(block, lists))

    if links is None:
        return data.blocks.stream(lambda blocks: whole([], blocks), step)
    if isinstance(links, Peers):
        return links.run(data, whole, step)

    resources = data.resources
    needed = int(links.entries * BYTES_PER_LINK / (0.7 * resources.scoring_budget)) + 1
    splits = resources.forced.model_splits or needed
    groups = _user_groups(data, splits)
    tasks = np.arange(groups * splits).reshape(groups, splits)
    users = Side(data.blocks, tasks.tolist())
    if splits == 1:
        sides = [users, Side(links.parts, tasks.T.tolist())]
        return join_tiles(sides, lambda _, blocks, parts: whole(list(parts), blocks), step)

    top = TopK(min(wanted.top_n, width), width, reason_cells(wanted.reasons))

    def cut(part: Lists) -> Iterator[Keyed]:
        for split in range(splits):
            own = np.flatnonzero(part.owners % splits == split)
            yield Keyed(split, Lists(part.owners[own], part.rows.take(own)))

    def partial(task: int, blocks: Inbox[UserBlock], parts: Inbox[Lists]) -> Iterator[Any]:
        own = candidates[candidates % splits == task % splits]
        scorer = Scorer(formula, wanted, own, width, list(parts))
        return (top.partial(b.number, lists) for b in blocks for lists in scorer.lists(b))

    def finished(block: UserBlock, found: Inbox[Lists]) -> Iterator[Any]:
        filler = Filler(popularity, wanted)
        for lists in found:
            yield from finish(block, filler.filled(block, lists))

    sides = [users, Side(links.parts.map(cut, Lists), tasks.T.tolist())]
    merged = top.merged(join_tiles(sides, partial, top.step), data.blocks.partitions)
    return data.joined(merged, finished, step)


def _user_groups(data: Dataset, splits: int) -> int:
    """Each group gets its own copy of the model, so take the fewest that keep the cores busy."""
    most, cores = data.blocks.partitions, data.resources.cores
    even = [count for count in range(data.fewest_tasks, most) if most % count == 0]
    return min([*even, most], key=lambda count: ceil(count * splits / cores) / count)
