"""Bring a model and the user blocks together on Spark, and make every user's list."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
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
from recsys_spark.kernels.jit import Array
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

    def finished(blocks: Iterable[tuple[UserBlock, Iterable[Lists]]]) -> Iterator[Any]:
        filler = Filler(popularity, wanted)
        for block, found in blocks:
            for lists in found if formula.offset is None else _raised(found, formula.offset(block)):
                yield from finish(block, filler.filled(block, lists))

    def whole(model: list[Lists] | Crowd, blocks: Iterable[UserBlock]) -> Iterator[Any]:
        scorer = Scorer(formula, wanted, candidates, width, model)
        return finished((block, scorer.lists(block)) for block in blocks)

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
    # Long lists outweigh their users' rows, so several tasks may have to share a block's lists.
    partitions = data.blocks.partitions
    shares = int(data.counts["users"] * top.list_bytes / (partitions * 0.5 * resources.budget)) + 1

    def cut(part: Lists) -> Iterator[Keyed]:
        for split in range(splits):
            own = np.flatnonzero(part.owners % splits == split)
            yield Keyed(split, Lists(part.owners[own], part.rows.take(own)))

    def partial(task: int, blocks: Inbox[UserBlock], parts: Inbox[Lists]) -> Iterator[Any]:
        own = candidates[candidates % splits == task % splits]
        scorer = Scorer(formula, wanted, own, width, list(parts))
        for block in blocks:
            for lists in scorer.lists(block):
                share = lists.owners * shares // len(block.users)
                yield top.partial(block.number * shares + share, lists)

    sides = [users, Side(links.parts.map(cut, Lists), tasks.T.tolist())]
    merged = top.merged(join_tiles(sides, partial, top.step), partitions * shares)
    return data.joined(merged, finished, step, shares)


def _raised(found: Iterable[Lists], offsets: Array) -> Iterator[Lists]:
    for lists in found:
        scores = lists.rows.data + np.repeat(offsets[lists.owners], lists.rows.lengths)
        yield replace(lists, rows=lists.rows.with_values(scores))


def _user_groups(data: Dataset, splits: int) -> int:
    """Each group gets its own copy of the model, so take the fewest that keep the cores busy."""
    most, cores = data.blocks.partitions, data.resources.cores
    even = [count for count in range(data.fewest_tasks, most) if most % count == 0]
    return min([*even, most], key=lambda count: ceil(count * splits / cores) / count)
