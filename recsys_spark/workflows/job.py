"""What every job has at hand, and the steps that several of them share."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from recsys_spark.blocks.dataset import Dataset, build_dataset
from recsys_spark.data.dialect import Expectation
from recsys_spark.data.events import Role
from recsys_spark.data.frames import ItemFilter
from recsys_spark.data.settings import InputSettings
from recsys_spark.data.source import Source, read_source
from recsys_spark.data.sources import open_table
from recsys_spark.data.table import Table
from recsys_spark.data.titles import read_titles
from recsys_spark.evaluation.tuning import Auto, Search, Tuner
from recsys_spark.kernels.jit import Array
from recsys_spark.models.model import Model
from recsys_spark.models.storage import load_model
from recsys_spark.runs.output import Output
from recsys_spark.runs.tables import trial_summaries
from recsys_spark.settings import Settings
from recsys_spark.spark.resources import Resources
from recsys_spark.spark.sink import Sink, to_parquet
from recsys_spark.stages import Stages, log

SIDE_NAMES = {
    Role.TEST: "test",
    Role.ASKED: "asked",
    Role.EXCLUDED: "excluded",
    Role.REQUESTED: "requested",
}


@dataclass
class Job:
    name: str
    run_id: str
    started: float
    spark: SparkSession
    settings: Settings
    stages: Stages
    output: Output
    facts: dict[str, Any] = field(default_factory=dict)  # for the manifest
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def folder(self) -> str:
        """The run's folder. Nothing is written until a job first asks for it."""
        self.output.begin(self.name, self.run_id)
        return self.output.folder(self.run_id)

    @cached_property
    def saved_model(self) -> Model | None:
        if not self.settings.from_run:
            return None
        with self.stages.stage("Load the model"):
            return load_model(self.spark, self.settings.from_run, self.settings.engine)

    @cached_property
    def reading(self) -> InputSettings:
        """A saved model's column names hold unless the settings name others."""
        given = self.settings.input.model_dump(exclude_unset=True)
        saved = self.saved_model.learned.catalogue.meaning.reading if self.saved_model else {}
        return InputSettings(**(saved | given))

    @cached_property
    def items(self) -> ItemFilter:
        paths = (self.settings.recommend.block_items, self.settings.recommend.allow_items)
        blocked, allowed = (self.side_table(path, "item") if path else None for path in paths)
        return ItemFilter.of(blocked, allowed, self.reading.item)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            log.warning(message)

    def allowed(self, data: Dataset) -> Array | None:
        return self.items.mask(data.catalogue.ids, self.warn)

    def side_table(self, path: str, *roles: str) -> Table:
        settings = self.reading.model_copy(update={"layout": "long"})
        return open_table(self.spark, path, Expectation(settings, roles, side=True))

    def read(self, sides: dict[Role, str | None], splitting: bool) -> Source:
        settings, saved = self.settings, self.saved_model
        signals = saved.learned.catalogue.meaning.signals if saved else settings.signals
        with self.stages.stage("Read and clean the input"):
            history = open_table(self.spark, settings.input.path or "", Expectation(self.reading))
            tables = {Role.HISTORY: history} | {
                role: self.side_table(
                    path, *(["user"] if role == Role.REQUESTED else ["user", "item"])
                )
                for role, path in sides.items()
                if path
            }
            source = read_source(
                tables,
                self.reading,
                signals,
                Resources.of(self.spark, settings.engine),
                settings.seed,
                settings.evaluate.time_for if splitting else None,
                settings.checks.max_input_age and "checks.max_input_age",
            )
        self.facts["input"] = source.history.summary() | self._age_of(source)
        sides_read = source.without(Role.HISTORY).tables.items()
        self.facts["side_tables"] = {
            SIDE_NAMES[role]: table.summary() for role, table in sides_read
        }
        return source

    def _age_of(self, source: Source) -> dict[str, Any]:
        last, as_of = source.history.report.last_time, self.settings.input.as_of
        if not np.isfinite(last) or abs(last) > 1e11:
            return {"last_time": None, "age_seconds": None}
        age = (as_of.timestamp() if as_of else self.started) - last
        return {"last_time": datetime.fromtimestamp(last, UTC).isoformat(), "age_seconds": age}

    def describe(self, data: Dataset) -> None:
        """Record the table's profile, and report a side table that matches nothing in it."""
        counts, meaning, resources = data.counts, data.catalogue.meaning, data.resources
        self.facts["input"] |= {"users": counts["users"], "items": len(data.catalogue)}
        if data.catalogue.rated:
            self.facts["input"] |= meaning.model_dump(include={"lowest", "highest", "min_rating"})
        self.facts["counts"] = dict(sorted(counts.items()))
        self.facts["engine"] = {"cores": resources.cores, "task_memory": resources.budget}
        for message in data.mismatches:
            self.warn(message)

    def tuner(self, source: Source) -> Tuner:
        settings = self.settings
        return Tuner(
            source, self.stages, settings.evaluate, settings.tune, settings.recommend, self.items
        )

    def record(self, search: Search) -> None:
        self.facts["tuning"] = {
            "metric": search.metric,
            "best": search.best.label,
            "untried": search.untried,
            "trials": trial_summaries(search.results),
        }

    def fitted(self, source: Source, metric: str) -> tuple[Model, Dataset]:
        """The saved model, or one fitted to the source. `auto` chooses by `metric`."""
        model = self.saved_model
        recipe = model.recipe if model else self.settings.recipe(self.name)
        if isinstance(recipe, Auto):
            search = self.tuner(source).search(metric=metric)
            self.record(search)
            recipe = search.best.recipe
            del search
        with self.stages.stage("Build the user blocks"):
            data = model.blocks_of(source) if model else build_dataset(source)
        self.describe(data)
        if model is None:
            with self.stages.stage(f"Fit {recipe.name}"):
                model = recipe.fit_blocks(data)
        self.facts["model"] = recipe.described() | {"details": model.details}
        return model, data

    def titles(self, data: Dataset) -> pa.Table | None:
        if not self.reading.titles:
            return None
        with self.stages.stage("Read the titles"):
            table = self.side_table(self.reading.titles, "item", "title")
            return read_titles(table, self.reading, data.catalogue.ids, self.warn)

    def sink(self, name: str) -> Sink:
        return to_parquet(self.output.files.absolute(f"{self.folder}/{name}"))

    def write(self, name: str, table: pa.Table) -> None:
        self.output.files.write_table(f"{self.folder}/{name}", table)
