"""The item dictionary, most liked first, and what a pair is worth to a ranking model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql.types import DataType

from recsys_spark.blocks.ledger import Pairs
from recsys_spark.blocks.merging import MergedBlock
from recsys_spark.data.settings import SignalSettings
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows
from recsys_spark.options import Options, seconds_in

# Older pairs keep this weight. Much less would vanish in float32 products.
FAINTEST = 1e-9


class Meaning(Options):
    """What a table's values stand for. A model keeps it, to read new histories in the same way."""

    kind: str  # plain, weight or rating
    signals: SignalSettings
    min_rating: float = 0.0
    lowest: float = 0.0
    highest: float = 0.0
    users: int = 0  # those with a liking, in the fitted rows
    mean_length: float = 1.0
    # The input settings that gave the columns their roles.
    reading: dict[str, Any] = {}

    @property
    def weighted(self) -> bool:
        return self.signals.chosen_weighting != "binary" or bool(self.signals.half_life)

    def liked(self, rows: Rows, kind: str | None = None) -> Array:
        if (kind or self.kind) == "rating":
            return np.asarray(rows.data >= np.float32(self.min_rating))
        return np.asarray(rows.data > 0)

    def likings(self, pairs: Pairs, now: float) -> tuple[Rows, Array | None]:
        """The liked pairs, and how much of each is left after decay."""
        if pairs.rows.values is not None:
            pairs = pairs.where(self.liked(pairs.rows))
        if not self.signals.half_life or pairs.times is None:
            return pairs.rows, None
        halvings = (now - pairs.times) / seconds_in(self.signals.half_life)
        return pairs.rows, np.maximum(0.5**halvings, FAINTEST)

    def evidence(self, pairs: Pairs, now: float, item_likes: Array) -> Rows:
        """The liked pairs, weighted. `item_likes` counts the fitted users of each column."""
        rows, freshness = self.likings(pairs, now)
        weighting = self.signals.chosen_weighting
        if weighting == "binary":
            return rows.with_values(freshness)
        values = rows.data.astype(np.float64)
        if self.kind == "rating" and self.min_rating <= 0 and self.lowest <= 0:
            values = np.maximum(values - self.lowest, 0) + 1  # a liking must weigh something
        likes = np.maximum(item_likes, 1)[rows.columns]
        if weighting == "log":
            values = np.log1p(values)
        elif weighting == "tfidf":
            values *= np.log1p(self.users / likes)
        elif weighting == "bm25":
            k1, b = self.signals.bm25_k1, self.signals.bm25_b
            length = np.repeat(1 - b + b * rows.lengths / self.mean_length, rows.lengths)
            rarity = np.log1p((self.users - likes + 0.5) / (likes + 0.5))
            values = rarity * values * (k1 + 1) / (values + k1 * length)
        return rows.with_values(values if freshness is None else values * freshness)


@dataclass(frozen=True)
class Catalogue:
    """An item's position is its row here. Counts are of the rows that fitting may use."""

    ids: pa.Array
    id_type: DataType
    likes: Array
    pairs: Array  # with ratings, these include the disliked
    popularity: Array  # the share of users who like the item, after decay
    meaning: Meaning

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def rated(self) -> bool:
        return self.meaning.kind == "rating"


@dataclass(frozen=True)
class Tally:
    """Counts per item, for some of the blocks."""

    items: pa.Table
    users: int

    def __add__(self, other: Tally) -> Tally:
        names = self.items.column_names[1:]
        both = pa.concat_tables([self.items, other.items]).group_by("item", use_threads=False)
        sums = both.aggregate([(name, "sum") for name in names])
        columns = {name: sums[f"{name}_sum"] for name in names}
        # Each chunk is a slice of one buffer, and would be pickled with all of it.
        items = pa.table({"item": sums["item"], **columns}).combine_chunks()
        return Tally(items, self.users + other.users)

    @staticmethod
    def of(block: MergedBlock, meaning: Meaning, now: float) -> Tally:
        liked, freshness = meaning.likings(block.fitted, now)
        columns = {
            "item": block.items,
            "likes": liked.column_sums(0),
            "pairs": block.fitted.rows.column_sums(0),
            "recent": liked.with_values(freshness).column_sums(),
        }
        seen = block.pairs.rows.column_sums(0) > 0
        return Tally(pa.table(columns).filter(seen), int(np.count_nonzero(liked.lengths)))

    def catalogue(self, id_type: DataType, meaning: Meaning) -> Catalogue:
        items = self.items.sort_by([("likes", "descending"), ("item", "ascending")])
        common = items["pairs"].to_numpy() >= meaning.signals.min_item_count
        likes, pairs, recent = (items[n].to_numpy() * common for n in ("likes", "pairs", "recent"))
        users = max(1, self.users)
        sizes = {"users": self.users, "mean_length": max(1.0, float(likes.sum()) / users)}
        popularity = (recent / users).astype(np.float32)
        ids = items["item"].combine_chunks()
        return Catalogue(ids, id_type, likes, pairs, popularity, meaning.model_copy(update=sizes))
