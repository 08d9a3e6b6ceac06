"""Inside a task: the one formula of all ranking, its filters, and the popular fallback."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys_spark.blocks.peers import Crowd
from recsys_spark.blocks.user_block import UserBlock
from recsys_spark.blocks.windows import Lists
from recsys_spark.data.settings import ListSettings
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.picking import reasons
from recsys_spark.kernels.ranking import LOWEST, POSITIVE, Prior, best_items
from recsys_spark.kernels.sparse import (
    Rows,
    beside,
    empty,
    places_of,
    slices,
    stacked,
    transposed_together,
)

LIST_CELLS = 1 << 21  # users × list length in one step
DENSE_CELLS = 1 << 22  # users × items in one dense product


@dataclass(frozen=True)
class Factors:
    """history × left × rightᵀ. Each may cover the most popular items only."""

    left: Array
    right: Array


@dataclass(frozen=True)
class Formula:
    """score = history × (links + factors) + prior + offset, where the links come separately."""

    history: Callable[[UserBlock], Rows]
    factors: Factors | None = None
    prior: Array | None = None  # for each item
    offset: Callable[[UserBlock], Array] | None = None  # for each user; any score then counts
    damping: float = 0.0
    least: float = POSITIVE


def everyone(block: UserBlock) -> Array:
    return block.seen.lengths > 0 if block.requested is None else block.requested


@dataclass(frozen=True)
class Wanted:
    """Whose lists to make, and what may be in them."""

    top_n: int
    allowed: Array | None = None  # a mask over the catalogue
    allow_seen: bool = False
    fallback: bool = True
    reasons: int = 0
    audience: Callable[[UserBlock], Array] = everyone

    @staticmethod
    def of(settings: ListSettings, allowed: Array | None) -> Wanted:
        fallback = settings.fallback == "popular"
        return Wanted(settings.top_n, allowed, settings.allow_seen, fallback, settings.reasons)

    def user_slices(self, block: UserBlock) -> Iterator[Array]:
        step = max(1, LIST_CELLS // (min(self.top_n, block.seen.width) * (1 + self.reasons)))
        return slices(np.flatnonzero(self.audience(block)), step)

    def barred(self, block: UserBlock) -> Rows:
        own = block.barred(self.allow_seen)
        return own if block.excluded is None else beside(own, block.excluded)


@dataclass(frozen=True)
class Ranked:
    """Finished lists. The first `from_model` entries of each are the model's, the rest popular."""

    users: Array  # places in the block
    rows: Rows
    from_model: Array
    reasons: Array | None  # a row for each of the model's entries

    @property
    def is_model(self) -> Array:
        return np.asarray(self.rows.ranks < np.repeat(self.from_model, self.rows.lengths))


class Scorer:
    """Ranks some `candidates`. It numbers them in order, so ties fall as they would among all.

    It leaves out the formula's offset, whose rounding would make ties before lists are merged.
    """

    def __init__(
        self,
        formula: Formula,
        wanted: Wanted,
        candidates: Array,
        width: int,
        links: list[Lists] | Crowd,
    ) -> None:
        self.formula, self.wanted, self.candidates, self.width = formula, wanted, candidates, width
        self.places = places_of(candidates, width)
        self.crowd = links if isinstance(links, Crowd) else None
        self.weights = self._weights(links)
        self.prior = None if formula.prior is None else Prior.of(formula.prior[candidates])
        self.right = None
        if formula.factors is not None:
            right = formula.factors.right
            self.right = right[candidates[candidates < len(right)]].T
        # An item that nearly all users have is the neighbour of nearly all items. Adding its
        # row for every user would cost users × items, and as a prior it costs nothing.
        self.hub = None
        crowded = self.weights.starts[1] > max(4096, len(candidates) // 4)
        if crowded and self.prior is None and self.crowd is None and self.right is None:
            row = self.weights.slice(0, 1)
            self.hub = Prior.of(row.dense()[0]) if row.data.min() > 0 else None

    def _weights(self, links: list[Lists] | Crowd) -> Rows:
        """A row for each history item, over the candidates."""
        size = len(self.candidates)
        if isinstance(links, Crowd):
            return links.rows.renumbered(self.places, size)
        parts, labels = [], []
        while links:
            part = links.pop(0)
            kept = np.flatnonzero(self.places[part.owners] >= 0)
            parts.append(part.rows if len(kept) == len(part.rows) else part.rows.take(kept))
            labels.append(self.places[part.owners[kept]])
        return transposed_together(parts, labels, size) if parts else empty(self.width, size)

    @cached_property
    def _by_candidate(self) -> Rows:
        return self.weights.transposed()

    def lists(self, block: UserBlock) -> Iterator[Lists]:
        formula, wanted, size = self.formula, self.wanted, len(self.candidates)
        histories = formula.history(block)
        barred = wanted.barred(block).renumbered(self.places, size)
        for users in wanted.user_slices(block):
            history = histories if len(users) == len(histories) else histories.take(users)
            seen = barred if len(users) == len(barred) else barred.take(users)
            rows = self._best(history, seen, block.hashes[users]) if size else empty(len(users), 0)
            if not history.lengths.all():
                rows = rows.where(np.repeat(history.lengths > 0, rows.lengths))
            why = None
            if wanted.reasons:
                why = reasons(history, self._by_candidate, rows, wanted.reasons, formula.damping)
            columns = rows.columns if size == self.width else self.candidates[rows.columns]
            yield Lists(users, Rows(rows.starts, columns, rows.values, self.width), why)

    def _best(self, history: Rows, seen: Rows, hashes: Array) -> Rows:
        formula, prior, leaning = self.formula, self.prior, None
        if self.crowd is not None:
            history = self.crowd.shares(history, hashes)
        if self.hub is not None:
            prior, leaning = self.hub, history.head(1).dense()[:, 0]
            history = history.where(history.columns > 0)

        def best(history: Rows, seen: Rows, dense: Array | None) -> Rows:
            return best_items(
                history,
                self.weights,
                seen,
                self.wanted.top_n,
                dense=dense,
                prior=prior,
                prior_weights=leaning,
                damping=formula.damping,
                least=LOWEST if formula.offset else formula.least,
            )

        if formula.factors is None or self.right is None:
            return best(history, seen, None)
        step, parts = max(128, DENSE_CELLS // max(1, self.right.shape[1])), []
        for first in range(0, len(history), step):
            some = history.slice(first, first + step)
            dense = some.times(formula.factors.left) @ self.right
            parts.append(best(some, seen.slice(first, first + step), dense))
        return stacked(parts)


class Filler:
    """Tops short lists up with the most popular items that the user may be offered."""

    def __init__(self, popularity: Array, wanted: Wanted) -> None:
        self.wanted = wanted
        allowed = True if wanted.allowed is None else wanted.allowed
        self.prior = Prior.of(np.where(allowed, popularity, 0))

    def popular(self, barred: Rows) -> Rows:
        width = len(self.prior.scores)
        nothing = (empty(len(barred), 1), empty(1, width))
        return best_items(*nothing, barred, self.wanted.top_n, prior=self.prior)

    def filled(self, block: UserBlock, lists: Lists) -> Ranked:
        rows, lengths = lists.rows, lists.rows.lengths
        short = np.flatnonzero(lengths < self.wanted.top_n)
        if self.wanted.fallback and len(short):
            barred = beside(self.wanted.barred(block).take(lists.owners[short]), rows.take(short))
            extra = self.popular(barred)
            room = self.wanted.top_n - lengths[short]
            extra = extra.where(extra.ranks < np.repeat(room, extra.lengths))
            rows = beside(rows, extra.spread(short, len(rows)))
        return Ranked(lists.owners, rows, lengths, lists.extras)
