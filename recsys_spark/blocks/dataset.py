"""Build the user blocks: one shuffle of the scanned rows, then a count of the items."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql.types import DataType

from recsys_spark.blocks.catalogue import Catalogue, Meaning, Tally
from recsys_spark.blocks.ledger import dealt
from recsys_spark.blocks.merging import MergedBlock, Merger, Split
from recsys_spark.blocks.user_block import Indexer, UserBlock
from recsys_spark.data.events import Events, Role
from recsys_spark.data.ids import arrow_type, no_match_report
from recsys_spark.data.scan import BYTES_PER_ROW, CHUNK_ROWS
from recsys_spark.data.source import Source
from recsys_spark.errors import InputError
from recsys_spark.spark.packed import Inbox, Keyed, Packed, Side, Step, join_tiles, total_of
from recsys_spark.spark.resources import Resources

Value = TypeVar("Value")

SHUFFLED_BYTES_PER_ROW = 100  # with long text ids, times and values
ROWS_WORTH_A_TASK = 25_000
REMEMBERED = 4
ROLE_SETTINGS = ("user", "item", "time", "rating", "weight", "event")


@dataclass(frozen=True)
class Dataset:
    blocks: Packed[UserBlock]
    catalogue: Catalogue
    counts: Counter[str]
    user_type: DataType
    held_kind: str
    resources: Resources
    seed: int
    mismatches: list[str]
    fewest_tasks: int  # that can hold all the blocks between them
    memo: dict[Hashable, Any] = field(default_factory=dict)

    def remembered(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Let the trials of a sweep share a Gram matrix, neighbours or factors."""
        value: Value = self.memo.pop(key) if key in self.memo else make()
        self.memo[key] = value
        while len(self.memo) > REMEMBERED:
            del self.memo[next(iter(self.memo))]
        return value

    def joined(
        self,
        other: Packed[Value],
        work: Callable[[Iterable[tuple[UserBlock, Inbox[Value]]]], Iterable[Any]],
        step: Step[Any],
        shares: int = 1,
    ) -> DataFrame:
        """Run `work` once a task, on blocks paired with their records of `other`.

        A record's key is its block's number × `shares` + its share. Each share has its own task.
        """

        def task(_: int, blocks: Inbox[UserBlock], others: Inbox[Value]) -> Iterable[Any]:
            by_block = others.split(lambda key: key // shares)
            return work((block, by_block[block.number]) for block in blocks)

        tiles = np.arange(self.blocks.partitions * shares)
        sides = [
            Side(self.blocks, tiles.reshape(-1, shares).tolist()),
            Side(other, tiles[:, None].tolist()),
        ]
        return join_tiles(sides, task, step)


def build_dataset(
    source: Source,
    splits: tuple[Split, ...] = (),
    catalogue: Catalogue | None = None,
    allow_seen: bool = False,
) -> Dataset:
    """With the `catalogue` of a fitted model, the blocks are for scoring with that model."""
    history, as_of = source.history, source.settings.as_of
    now = min([as_of.timestamp() if as_of else history.report.last_time, *(s.cut for s in splits)])
    kinds = {role: table.kind for role, table in source.tables.items()}
    item_type = arrow_type(history.item_type)
    merger = Merger(kinds, history.drop_zeros, item_type, source.signals, splits, now, source.seed)
    merged = _merged(source, merger)
    if catalogue is None:
        catalogue = _catalogue(source, merged.cached(), now)
    indexer = Indexer(catalogue, now, merger.held_kind, allow_seen)
    blocks = merged.map(lambda block: [Keyed(block.number, *indexer.indexed(block))], UserBlock)
    counts = total_of(blocks.cached().frame, blocks.partitions) or Counter()
    user_type = source.tables.get(Role.ASKED, history).user_type
    settings = (merger.held_kind, source.resources, source.seed)
    mismatches = list(_mismatches(source, catalogue, counts))
    return Dataset(
        blocks, catalogue, counts, user_type, *settings, mismatches, _fewest_tasks(source)
    )


def _mismatches(source: Source, catalogue: Catalogue, counts: Counter[str]) -> Iterator[str]:
    """Tables that share no user or no item with the input, as when their ids are padded."""
    known = {"user": source.history.report.examples["user"], "item": catalogue.ids}
    for role, table in source.tables.items():
        name = role.name.lower()
        for part in known:
            total, new = counts[f"{name}_pairs"], counts[f"{name}_pairs_with_new_{part}s"]
            if role == Role.REQUESTED and part == "user":
                total, new = counts["requested_users"], counts["requested_users_new"]
            if total and new == total:
                yield no_match_report(table.name, table.report.examples[part], part, known[part])
    if not counts["pairs"]:
        ids = source.history.report.examples["item"]
        raise InputError(no_match_report(source.history.name, ids, "item", catalogue.ids, "model"))


def _fewest_tasks(source: Source) -> int:
    return -(-source.rows * SHUFFLED_BYTES_PER_ROW // source.resources.budget)


def _merged(source: Source, merger: Merger) -> Packed[MergedBlock]:
    resources, rows = source.resources, source.rows
    partitions = resources.tasks(_fewest_tasks(source), rows / ROWS_WORTH_A_TASK)
    block_rows = min(CHUNK_ROWS, resources.budget // BYTES_PER_ROW)
    blocks = resources.forced.user_blocks or partitions * -(-rows // (partitions * block_rows))
    frame = reduce(DataFrame.union, [table.chunks.frame for table in source.tables.values()])
    pieces = Packed(frame, Events, partitions).map(partial(dealt, blocks=blocks), Events)
    return pieces.group(
        min(partitions, blocks),
        lambda number, inbox: [Keyed(number, merger.merged(number, inbox))],
        MergedBlock,
    )


def _catalogue(source: Source, merged: Packed[MergedBlock], now: float) -> Catalogue:
    history, scale = source.history, {}
    if history.kind == "rating":
        ends = merged.sum(_rating_ends) or [0.0]
        given, middle = source.settings.min_rating, (min(ends) + max(ends)) / 2
        least = middle if given is None else given
        scale = {"lowest": min(ends), "highest": max(ends), "min_rating": least}
    reading = source.settings.model_dump(include=set(ROLE_SETTINGS), exclude_defaults=True)
    meaning = Meaning(kind=history.kind, signals=source.signals, reading=reading, **scale)
    tally: Tally = merged.sum(partial(Tally.of, meaning=meaning, now=now))
    catalogue = tally.catalogue(history.item_type, meaning)
    if not catalogue.pairs.any():
        raise InputError(
            f"No row of {history.name} is left to fit. Check that its weights are positive, and "
            "loosen the split, signals.window and the least counts."
        )
    return catalogue


def _rating_ends(block: MergedBlock) -> list[float]:
    ratings = block.pairs.rows.data
    return [float(np.min(ratings)), float(np.max(ratings))] if len(ratings) else []
