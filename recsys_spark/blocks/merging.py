"""From a block's raw rows to its pairs: split, merge, and choose what fitting may see."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.ledger import Ledger, Pairs, ledgers
from recsys_spark.data.events import Events, Role
from recsys_spark.data.settings import SignalSettings
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows
from recsys_spark.options import seconds_in

THINNED_LENGTH = 1000


@dataclass(frozen=True)
class Split:
    """Marks the rows of a ledger to hold out. No row that stays is later than `cut`."""

    held: Callable[[Ledger], Array]
    cut: float = np.inf


@dataclass(frozen=True)
class Named:
    """Rows whose columns are places in `items`."""

    items: pa.Array
    rows: Rows


@dataclass(frozen=True)
class MergedBlock:
    """A block before the catalogue is known, so with items numbered in its own way."""

    number: int
    users: pa.Array
    hashes: Array
    items: pa.Array
    pairs: Pairs
    narrowed: Pairs | None  # the pairs for fitting, where they are not all of them
    held: Named | None
    asked: Named | None
    excluded: Named | None
    requested: Array | None
    counts: dict[str, int]

    @property
    def fitted(self) -> Pairs:
        return self.narrowed or self.pairs


@dataclass(frozen=True)
class Merger:
    kinds: dict[Role, str]
    drop_zeros: bool
    item_type: pa.DataType
    signals: SignalSettings
    splits: tuple[Split, ...]  # each cuts what the one before left; the last one's rows are held
    now: float
    seed: int

    def merged(self, number: int, pieces: Iterable[Events]) -> MergedBlock:
        found = ledgers(pieces, self.kinds, self.item_type)
        history, kind = found[Role.HISTORY], self.kinds[Role.HISTORY]
        if self.drop_zeros:
            history = history.where(np.asarray(history.events.value != 0))
        test = found.get(Role.TEST)
        for split in self.splits:
            marks = split.held(history)
            history, test = history.where(~marks), history.where(marks)
        pairs, counts = history.merged(kind), Counter[str]()
        fitted = self._for_fitting(history, pairs, counts)
        events = history.events
        asked, excluded, requested = map(found.get, (Role.ASKED, Role.EXCLUDED, Role.REQUESTED))
        return MergedBlock(
            number,
            events.users,
            events.user_hashes,
            events.items,
            pairs,
            None if fitted is pairs else fitted,
            Named(test.events.items, test.merged(self.held_kind).rows) if test else None,
            Named(asked.events.items, asked.matrix()) if asked else None,
            Named(excluded.events.items, excluded.matrix()) if excluded else None,
            None if requested is None else requested.matrix().lengths > 0,
            dict(counts, repeats_merged=len(events) - len(pairs.rows.columns)),
        )

    @property
    def held_kind(self) -> str:
        return self.kinds[Role.TEST if Role.TEST in self.kinds else Role.HISTORY]

    def _for_fitting(self, history: Ledger, pairs: Pairs, counts: Counter[str]) -> Pairs:
        signals, kind = self.signals, self.kinds[Role.HISTORY]
        if signals.window:
            recent = history.times >= self.now - seconds_in(signals.window)
            counts["rows_outside_window"] = int((~recent).sum())
            pairs = history.where(recent).merged(kind)
        if kind == "weight" and (pairs.rows.data <= 0).any():
            pairs = pairs.where(pairs.rows.data > 0)
        lengths = pairs.rows.lengths
        light, heavy = lengths < signals.min_user_count, lengths > signals.max_history
        counts["users_below_least_count"] = int((light & (lengths > 0)).sum())
        counts["users_thinned"] = int(heavy.sum())
        if not counts["users_below_least_count"] and not heavy.any():
            return pairs
        kept = np.repeat(~light, lengths)
        for user in np.flatnonzero(heavy):
            first, last = pairs.rows.starts[user : user + 2]
            alone = np.zeros(len(kept), bool)
            alone[first:last] = True
            order = np.argsort(history.pair_hashes(pairs.rows.where(alone), self.seed))
            kept[first + order[min(signals.max_history, THINNED_LENGTH) :]] = False
        return pairs.where(kept)
