"""The library's inputs: the caller's DataFrames and lists, read as a job reads its tables."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import NonNegativeInt
from pyspark.sql import DataFrame

from recsys_spark.data.columns import require_column
from recsys_spark.data.events import Role
from recsys_spark.data.ids import collect_ids, no_match_report, places_in
from recsys_spark.data.settings import InputSettings, SignalSettings
from recsys_spark.data.source import Source, read_source
from recsys_spark.data.sources import blaming
from recsys_spark.data.table import FrameTable, Table
from recsys_spark.errors import InputError
from recsys_spark.kernels.jit import Array
from recsys_spark.options import Options, checked
from recsys_spark.spark.resources import EngineSettings, Resources

NAMES = {Role.ASKED: "pairs", Role.EXCLUDED: "exclude_pairs", Role.REQUESTED: "users"}


class DataSettings(Options):
    input: InputSettings = InputSettings()
    signals: SignalSettings = SignalSettings()
    engine: EngineSettings = EngineSettings()
    seed: NonNegativeInt = 0


def source_of(frames: dict[Role, DataFrame], sections: dict[str, Any]) -> Source:
    settings, tables = checked(DataSettings, "", sections), dict[Role, Table]()
    for role, frame in frames.items():
        name = NAMES.get(role, "interactions")
        if not isinstance(frame, DataFrame):
            raise InputError(f"{name} must be a Spark DataFrame. Use spark.createDataFrame.")
        tables[role] = FrameTable(f"The DataFrame of {name}", frame)
    resources = Resources.of(frames[Role.HISTORY].sparkSession, settings.engine)
    return read_source(tables, settings.input, settings.signals, resources, settings.seed)


@dataclass(frozen=True)
class ItemFilter:
    """Lists of item ids. They grow with the catalogue alone, so the driver may hold them."""

    blocked: pa.Array | None = None
    allowed: pa.Array | None = None

    @staticmethod
    def of(blocked: Any, allowed: Any, item_column: str | None = None) -> "ItemFilter":
        """Each list is a table, a DataFrame, some ids or None."""
        return ItemFilter(_ids_of(blocked, item_column), _ids_of(allowed, item_column))

    def mask(self, known: pa.Array, warn: Callable[[str], None] = warnings.warn) -> Array | None:
        """Which of the `known` items may be offered, or None for all."""
        if self.blocked is None and self.allowed is None:
            return None
        mask = np.full(len(known), self.allowed is None)
        for name, ids in (("allow_items", self.allowed), ("block_items", self.blocked)):
            if ids is not None:
                places, allowing = places_in(ids, known), name == "allow_items"
                mask[places[places >= 0]] = allowing
                if (len(ids) or allowing) and not (places >= 0).any():
                    warn(no_match_report(f"recommend.{name}", ids, "item", known))
        return mask


def _ids_of(given: Any, item_column: str | None) -> pa.Array | None:
    if given is None:
        return None
    if isinstance(given, DataFrame):
        given = FrameTable("The DataFrame of items", given)
    if not isinstance(given, Table):
        return pa.array([given] if isinstance(given, str) else list(given))
    column = given.columns[0]
    if len(given.columns) > 1:
        column = require_column(given.name, given.columns, "item", item_column, lenient=True)
    with blaming(given.name):
        frame = given.frame([column])
        return collect_ids(frame.distinct()) if frame is not None else pa.array([], pa.string())
