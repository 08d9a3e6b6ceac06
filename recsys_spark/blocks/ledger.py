"""One block's raw rows in order of user and item, and the merging of their repeats."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys_spark.data.events import Events
from recsys_spark.kernels.hashing import hash_ids, mixed
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.loops import grouped
from recsys_spark.kernels.sparse import Rows, from_sorted
from recsys_spark.spark.packed import Keyed

# Of a pair's gross weight. 0.1 + 0.2 − 0.3 is a full return, and not a liking.
ROUNDING = 1e-9


def dealt(events: Events, blocks: int) -> Iterator[Keyed]:
    """Each block takes a range of user hashes, so users have one order however many blocks."""
    homes = ((events.user_hashes >> np.uint64(32)) * np.uint64(blocks)) >> np.uint64(32)
    starts, order = grouped(homes.astype(np.uint32)[events.user], blocks)
    for block in np.flatnonzero(np.diff(starts)):
        yield Keyed(int(block), events.take(order[starts[block] : starts[block + 1]]).compacted())


@dataclass(frozen=True)
class Pairs:
    """A user × item matrix of ratings or total weights, with the time of each entry."""

    rows: Rows
    times: Array | None

    def where(self, kept: Array) -> Pairs:
        return Pairs(self.rows.where(kept), None if self.times is None else self.times[kept])


@dataclass(frozen=True)
class Ledger:
    events: Events

    @property
    def times(self) -> Array:
        assert self.events.time is not None
        return self.events.time

    def where(self, kept: Array) -> Ledger:
        return Ledger(self.events.take(kept))

    def pair_starts(self) -> Array:
        user, item = self.events.user, self.events.item
        first = np.ones(len(user), bool)
        first[1:] = (user[1:] != user[:-1]) | (item[1:] != item[:-1])
        return np.flatnonzero(first)

    def matrix(self, rows: Array | slice = slice(None), values: Array | None = None) -> Rows:
        events = self.events
        shape = (len(events.users), len(events.items))
        return from_sorted(events.user[rows], events.item[rows], values, shape)

    def pair_hashes(self, pairs: Rows, seed: int) -> Array:
        users = mixed(self.events.user_hashes, seed)
        return mixed(users[pairs.owners], hash_ids(self.events.items)[pairs.columns])

    def merged(self, kind: str) -> Pairs:
        """Weights are summed. Of ratings the latest wins, and equally late ones are averaged."""
        value, time, starts = self.events.value, self.events.time, self.pair_starts()
        if len(starts) == len(self.events):
            return Pairs(self.matrix(values=value), time)
        if time is not None and value is not None and kind == "weight":
            time = np.where(value > 0, time, -np.inf)  # a return does not freshen a purchase
        latest = None if time is None else np.maximum.reduceat(time, starts)
        if value is None:
            return Pairs(self.matrix(starts), latest)
        if kind == "weight":
            totals = np.add.reduceat(value, starts)
            totals[np.abs(totals) <= ROUNDING * np.add.reduceat(np.abs(value), starts)] = 0
            return Pairs(self.matrix(starts, totals), latest)
        counted = np.ones(len(value))
        if latest is not None:
            counted[time != np.repeat(latest, np.diff(starts, append=len(value)))] = 0
        means = np.add.reduceat(value * counted, starts) / np.add.reduceat(counted, starts)
        return Pairs(self.matrix(starts, means), latest)


def ledgers(
    pieces: Iterable[Events], roles: Iterable[int], item_type: pa.DataType
) -> dict[int, Ledger]:
    """A ledger for each role. They share their users, and each numbers its own items."""
    received = list(pieces)
    users, user_places = _united([piece.users for piece in received])
    hashes = np.empty(len(users), np.uint64)
    for piece, places in zip(received, user_places, strict=True):
        hashes[places] = piece.user_hashes
    order = np.argsort(hashes)
    ranks = np.empty(len(users), np.uint32)
    ranks[order] = np.arange(len(users))
    users, hashes = users.take(order), hashes[order]
    result = {}
    for role in roles:
        own = [at for at, piece in enumerate(received) if piece.role == role]
        items, item_places = _united(
            [received[at].items for at in own] or [pa.array([], item_type)]
        )
        user = _joined([ranks[user_places[at]][received[at].user] for at in own], np.uint32)
        item = _joined(
            [p[received[at].item] for p, at in zip(item_places, own, strict=False)], np.uint32
        )
        value, time = (
            _optional([getattr(received[at], name) for at in own]) for name in ("value", "time")
        )
        by_item = grouped(item, len(items))[1]
        by_pair = by_item[grouped(user[by_item], len(users))[1]]
        events = Events(role, users, hashes, items, user, item, value, time)
        result[role] = Ledger(events.take(by_pair))
    return result


def _united(dictionaries: list[pa.Array]) -> tuple[pa.Array, list[Array]]:
    encoded = pa.concat_arrays(dictionaries).dictionary_encode(null_encoding="encode")
    ends = np.cumsum([len(dictionary) for dictionary in dictionaries])
    return encoded.dictionary, np.split(encoded.indices.to_numpy().astype(np.uint32), ends[:-1])


def _joined(arrays: list[Array], kind: type[np.generic]) -> Array:
    return np.concatenate([np.zeros(0, kind), *arrays])


def _optional(arrays: list[Array]) -> Array | None:
    """A role without rows gets empty values and times, which suit any use."""
    return None if arrays and arrays[0] is None else _joined(arrays, np.float64)
