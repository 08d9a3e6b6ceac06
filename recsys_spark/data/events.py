"""Cleaned rows in compact form, and the cleaning that makes them."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.data import values
from recsys_spark.data.ids import converted
from recsys_spark.data.settings import InputSettings
from recsys_spark.errors import InputError
from recsys_spark.kernels.hashing import hash_ids
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.loops import recoded
from recsys_spark.spark.packing import narrowed

LONGEST_ID = 4096
TOTAL = r"(?i)^(grand )?totals?:?$"


class Role(IntEnum):
    """What a table's rows are for. All of a user's rows meet in one block, whatever their role."""

    HISTORY = 0
    TEST = 1
    ASKED = 2  # pairs to predict
    EXCLUDED = 3
    REQUESTED = 4  # users to recommend for


@dataclass(frozen=True)
class Events:
    """Rows whose ids are codes into small dictionaries of their own."""

    role: int
    users: pa.Array
    user_hashes: Array
    items: pa.Array
    user: Array
    item: Array
    value: Array | None
    time: Array | None

    def __len__(self) -> int:
        return len(self.user)

    def take(self, rows: Array) -> Events:
        """Some of the rows, with the same dictionaries."""
        value, time = (None if array is None else array[rows] for array in (self.value, self.time))
        return replace(self, user=self.user[rows], item=self.item[rows], value=value, time=time)

    def compacted(self) -> Events:
        """The same rows without the ids that they do not use."""
        users, user = _used(self.user, len(self.users))
        items, item = _used(self.item, len(self.items))
        named = (self.users.take(users), self.user_hashes[users], self.items.take(items))
        return Events(self.role, *named, user, item, self.value, self.time)

    @staticmethod
    def of(role: int, table: pa.Table) -> Events:
        """From the columns user and item, and value and time where there are any."""
        (users, user), (items, item) = _encoded(table["user"]), _encoded(table["item"])
        value, time = (
            table[name].to_numpy() if name in table.column_names else None
            for name in ("value", "time")
        )
        return Events(role, users, hash_ids(users), items, user, item, value, time)


def _used(codes: Array, size: int) -> tuple[Array, Array]:
    distinct, places = recoded(codes.astype(np.uint32, copy=False), size)
    return distinct, narrowed(places)


def _encoded(column: pa.ChunkedArray) -> tuple[pa.Array, Array]:
    encoded = column.dictionary_encode(null_encoding="encode").combine_chunks()
    return encoded.dictionary, narrowed(encoded.indices.to_numpy())


@dataclass(frozen=True)
class Cleaner:
    """Turns a table's raw columns into user, item, value and time, counting what it drops."""

    role: Role
    columns: dict[str, str]  # from part (user, item, rating, weight, event, time) to name
    cell_columns: list[str]  # of a wide table, the columns that are items
    settings: InputSettings
    event_weights: dict[str, float] = field(default_factory=dict)
    needs_time: bool = False
    semicolons: bool = False
    user_type: pa.DataType | None = None  # the type that all tables' users are brought to

    @property
    def names(self) -> list[str]:
        return [*self.columns.values(), *self.cell_columns]

    def clean(self, raw: pa.Table, counts: Counter[str]) -> pa.Table:
        arrays = [column.combine_chunks() for column in raw.columns]
        parts = dict(zip(self.columns, arrays, strict=False))
        counts["rows"] += len(raw)
        if self.cell_columns:
            table = self._melted(parts["user"], arrays[len(parts) :], counts)
        else:
            table = {"user": parts["user"], "item": parts.get("item", parts["user"])}
            table |= self._value(parts)
        if "time" in parts:
            name, form = self.columns["time"], self.settings.time_format
            table["time"] = values.seconds(parts["time"], name, form)
        faults = self._faults(table)
        if self.user_type is not None and table["user"].type != self.user_type:
            table["user"] = converted(table["user"], self.user_type)
            faults["user that cannot be in the input"] = _is_missing(table["user"])
        kept = np.ones(len(table["user"]), bool)
        if self.role != Role.ASKED:
            for reason, faulty in faults.items():
                counts[f"dropped: {reason}"] += int(np.count_nonzero(faulty & kept))
                kept &= ~faulty
        if "time" in table:
            table["time"] = np.where(np.isnan(table["time"]), -np.inf, table["time"])
        return pa.table(table) if kept.all() else pa.table(table).filter(kept)

    def _numbers(self, column: pa.Array, name: str, rating: bool = False) -> Any:
        semicolons = self.semicolons and not rating  # nobody rates in thousands
        return values.numbers(column, name, self.settings.decimal, semicolons)

    def _value(self, parts: dict[str, pa.Array]) -> dict[str, Any]:
        factors = [
            self._numbers(parts[part], self.columns[part], part == "rating")
            for part in ("rating", "weight")
            if part in parts
        ]
        if "event" in parts:
            name = self.columns["event"]
            factors.append(values.event_weights(parts["event"], name, self.event_weights))
        return {"value": np.prod(factors, axis=0)} if factors else {}

    def _melted(
        self, users: pa.Array, cells: list[pa.Array], counts: Counter[str]
    ) -> dict[str, Any]:
        try:
            grid = self._numbers(_as_digits(pa.concat_arrays(cells)), "")
        except (InputError, pa.ArrowInvalid):  # mixed types, or a bad value whose column we want
            named = zip(cells, self.cell_columns, strict=True)
            grid = np.concatenate([self._numbers(_as_digits(cell), name) for cell, name in named])
        grid = grid.reshape(len(cells), -1)
        self._refuse_totals(users, grid)
        filled = ~np.isnan(grid)
        real = grid[:, ~_is_missing(users)]
        counts["empty cells"] += int(np.isnan(real).sum())
        counts["zero cells"] += int((real == 0).sum())
        counts["other cells"] += int(((real != 0) & (real != 1) & ~np.isnan(real)).sum())
        counts["large cells"] += int((np.abs(real) > 10).sum())
        item, user = np.nonzero(filled)
        items = pa.array(self.cell_columns).take(item)
        return {"user": users.take(user), "item": items, "value": grid[filled]}

    def _refuse_totals(self, users: pa.Array, grid: Array) -> None:
        """A spreadsheet's sums would pass for a user who has everything, or an item for all."""
        row = values.is_text(users) and pc.any(pc.match_substring_regex(users, TOTAL)).as_py()
        column = re.match(TOTAL, self.cell_columns[-1]) and np.allclose(
            np.nansum(grid[:-1], axis=0), np.nan_to_num(grid[-1])
        )
        if row or column:
            raise InputError(f"it has a {'row' if row else 'column'} of totals. Remove it.")

    def _faults(self, table: dict[str, Any]) -> dict[str, Array]:
        faults = {"no user": _is_missing(table["user"]), "no item": _is_missing(table["item"])}
        if "value" in table and not self.cell_columns:
            rated = "rating" in self.columns
            faults["no rating" if rated else "no weight"] = np.isnan(table["value"])
            if not rated:
                faults["zero weight"] = table["value"] == 0
        if "time" in table and self.needs_time:
            faults["no time"] = np.isnan(table["time"])
        if "time" in table and self.settings.as_of and self.role == Role.HISTORY:
            faults["after as_of"] = table["time"] > self.settings.as_of.timestamp()
        return faults


def _as_digits(cells: pa.Array) -> pa.Array:
    """TRUE and FALSE, as spreadsheets write a matrix of ticks."""
    if not values.is_text(cells):
        return cells
    truth = pc.index_in(pc.ascii_lower(cells), pa.array(["false", "true"]))
    return pc.coalesce(truth.cast(cells.type), cells)


def _is_missing(ids: pa.Array) -> Array:
    if not values.is_text(ids):
        if not ids.null_count and not pa.types.is_floating(ids.type):
            return np.zeros(len(ids), bool)
        return np.asarray(pc.is_null(ids, nan_is_null=True))
    lengths = np.asarray(pc.binary_length(ids).fill_null(0))
    if lengths.max(initial=0) > LONGEST_ID:
        raise InputError(
            f"the id {ids[lengths.argmax()].as_py()[:60]!r}… is longer than {LONGEST_ID} bytes. "
            "Look for a stray quote, or name another column."
        )
    return np.asarray(lengths == 0)
