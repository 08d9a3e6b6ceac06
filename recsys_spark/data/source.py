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
    """`time_for` names a setting that needs each row's time, `last_time_for` one that needs the last."""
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
    return Source(scanned, settings, signals, resources, seed)
