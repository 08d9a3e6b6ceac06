"""Some thousands of users with all their rows, as sparse matrices over the catalogue."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.catalogue import Catalogue
from recsys_spark.blocks.merging import MergedBlock, Named
from recsys_spark.data.ids import places_in
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows


@dataclass(frozen=True)
class UserBlock:
    """In `held`, `wanted` and `asked`, one column past the catalogue stands for unknown items."""

    number: int
    users: pa.Array
    hashes: Array
    seen: Rows  # holds the ratings, if there are any
    # These three are None where they would repeat another matrix.
    own_liked: Rows | None
    own_fitted_likes: Rows | None
    own_fitted_ratings: Rows | None
    held: Rows | None  # test pairs
    wanted: Rows | None  # the liked test pairs
    asked: Rows | None
    asked_items: pa.Array | None
    excluded: Rows | None
    requested: Array | None

    @property
    def liked(self) -> Rows:
        return self.seen if self.own_liked is None else self.own_liked

    @property
    def fitted_likes(self) -> Rows:
        return self.liked if self.own_fitted_likes is None else self.own_fitted_likes

    @property
    def fitted_ratings(self) -> Rows:
        return self.seen if self.own_fitted_ratings is None else self.own_fitted_ratings

    def barred(self, allow_seen: bool) -> Rows:
        """What the user's own rows rule out. A returned or disliked item never comes back."""
        return self.seen.where(~self.seen.found_in(self.liked)) if allow_seen else self.seen


@dataclass(frozen=True)
class Indexer:
    """Moves a block's items to their positions in the catalogue."""

    catalogue: Catalogue
    now: float
    held_kind: str
    allow_seen: bool

    def indexed(self, block: MergedBlock) -> tuple[UserBlock, Counter[str]]:
        catalogue, meaning = self.catalogue, self.catalogue.meaning
        places = places_in(block.items, catalogue.ids)
        common = np.where(catalogue.pairs[places] > 0, places, -1)
        likes = np.where(places < 0, 0, catalogue.likes[places])
        narrowed = block.narrowed is not None or not np.array_equal(common, places)

        def placed(rows: Rows, where: Array = places) -> Rows:
            # Sorted, so that sums run in one order whatever the order of the input.
            return rows.renumbered(where, len(catalogue)).sorted()

        pairs = block.pairs.rows
        evidence = meaning.evidence(block.pairs, self.now, likes)
        seen = placed(pairs if catalogue.rated else pairs.with_values(None))
        plain = evidence.values is None and len(evidence.columns) == len(pairs.columns)
        fitted = meaning.evidence(block.fitted, self.now, likes) if narrowed else None
        counts = Counter(block.counts)
        held = None if block.held is None else self._held(block.held, seen, counts)
        asked, excluded = block.asked, block.excluded
        result = UserBlock(
            block.number,
            block.users,
            block.hashes,
            seen,
            None if plain and not catalogue.rated else placed(evidence),
            None if fitted is None else placed(fitted, common),
            placed(block.fitted.rows, common) if narrowed and catalogue.rated else None,
            held,
            None if held is None else held.where(meaning.liked(held, self.held_kind)),
            None if asked is None else self._with_unknown(asked),
            None if asked is None else asked.items.take(asked.rows.columns),
            None if excluded is None else self._with_unknown(excluded).head(len(catalogue)),
            block.requested,
        )
        counts["users"] = int(np.count_nonzero(pairs.lengths))
        counts["pairs_with_unknown_items"] = len(pairs.columns) - len(seen.columns)
        return result, counts + _counts_of(result)

    def _with_unknown(self, named: Named) -> Rows:
        places, size = places_in(named.items, self.catalogue.ids), len(self.catalogue)
        return named.rows.renumbered(np.where(places < 0, size, places), size + 1)

    def _held(self, named: Named, seen: Rows, counts: Counter[str]) -> Rows:
        held = self._with_unknown(named)
        if not self.allow_seen:
            repeated = held.found_in(seen)
            counts["test_pairs_seen_in_training"] = int(repeated.sum())
            held = held.where(~repeated)
        return held


def _counts_of(block: UserBlock) -> Counter[str]:
    known, size = block.seen.lengths > 0, block.seen.width
    counts = Counter(
        pairs=len(block.seen.columns),
        likes=len(block.liked.columns),
        fitted_likes=len(block.fitted_likes.columns),
    )
    for name, rows in (("test", block.held), ("asked", block.asked), ("excluded", block.excluded)):
        if rows is not None:
            counts[f"{name}_pairs"] = len(rows.columns)
            counts[f"{name}_pairs_with_new_users"] = int(rows.lengths[~known].sum())
            counts[f"{name}_pairs_with_new_items"] = int((rows.columns.astype(int) == size).sum())
    if block.wanted is not None:
        counts["test_users"] = int(np.count_nonzero(block.wanted.lengths))
        counts["test_users_new"] = int(np.count_nonzero(block.wanted.lengths[~known]))
    if block.requested is not None:
        counts["requested_users"] = int(block.requested.sum())
        counts["requested_users_new"] = int(block.requested[~known].sum())
    return counts
