"""All the tables of one job, scanned, with their users in one type."""

from dataclasses import dataclass, replace

import pyarrow as pa
from pyspark.sql import SparkSession

from recsys_spark.data.events import Role
from recsys_spark.data.ids import arrow_type
from recsys_spark.data.plan import plan_reading
from recsys_spark.data.scan import Scanned, scan
from recsys_spark.data.settings import InputSettings, SignalSettings
from recsys_spark.data.table import Table
from recsys_spark.errors import InputError
from recsys_spark.spark.resources import Resources


@dataclass(frozen=True)
class Source:
    tables: dict[Role, Scanned]
    settings: InputSettings
    signals: SignalSettings
    resources: Resources
    seed: int

    @property
    def history(self) -> Scanned:
        return self.tables[Role.HISTORY]

    @property
    def rows(self) -> int:
        return sum(table.report.counts["kept"] for table in self.tables.values())

    @property
    def spark(self) -> SparkSession:
        return self.history.chunks.frame.sparkSession

    def without(self, *roles: Role) -> "Source":
        return replace(self, tables={r: t for r, t in self.tables.items() if r not in roles})


def read_source(
    tables: dict[Role, Table],
    settings: InputSettings,
    signals: SignalSettings,
    resources: Resources,
    seed: int,
    time_for: str | None = None,
    last_time_for: str | None = None,
) -> Source:
    """The setting `time_for` needs each row's time, and `last_time_for` only the last."""
    if signals.needs_time:
        time_for = "signals.half_life" if signals.half_life else "signals.window"
    timing = (time_for or last_time_for, bool(time_for))
    plans = {role: plan_reading(t, role, settings, signals, *timing) for role, t in tables.items()}
    kinds = {role: arrow_type(tables[role].type_of(p.columns["user"])) for role, p in plans.items()}
    common = kinds[Role.HISTORY]
    if kinds.get(Role.ASKED, common) != common:
        common = pa.string()  # loses no id of either side, and every asked pair must come back
    scanned = {
        role: scan(tables[role], replace(plan, user_type=common), resources)
        for role, plan in plans.items()
    }
    dated = signals.needs_time or settings.as_of or last_time_for
    if (
        dated
        and not settings.time_format
        and 36_000 < scanned[Role.HISTORY].report.last_time < 60_000
    ):
        raise InputError(
            f"The times of {tables[Role.HISTORY].name} look like a spreadsheet's day numbers, and "
            "not like seconds. If they are, say so with --set input.time_format=days"
        )
    return Source(scanned, settings, signals, resources, seed)
