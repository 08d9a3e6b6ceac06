"""Ways to run this product and its peers on a table, and to check that they agree."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq

from measure import COMMAND, HERE, Run, measured, table

COSINE = "model.similarity=cosine"
SHAPES = ("movies-20m", "shop-20m")
Rows = Iterator[dict[str, Any]]


def relative(measure: str, run: Run, against: str, base: Run) -> dict[str, Any]:
    row = {"table": "costs", "Measure": measure, "s": run.seconds, "GiB": run.gib}
    return row | {"Against": against, "Times as long": run.seconds / base.seconds}


class Stage(NamedTuple):
    name: str
    seconds: dict[int, float]  # by task
    shuffled: list[int]


@dataclass(frozen=True)
class Bench:
    folder: Path  # for tables and outputs
    repeats: int
    peer_python: str  # with RePlay and Surprise
    public: Path  # the folder of public data sets

    def pairs(self, shape: str, *options: object) -> Path:
        return table(self.folder, shape, "--pairs-only", *options)

    def sampled(self, path: Path, columns: list[str], every: int) -> Path:
        """Some rows of a table, as users to serve or pairs to predict."""
        rows, sample = pq.read_table(path, columns=columns), self.folder / "sample"
        pq.write_table(rows.take(np.arange(0, len(rows), every)), sample)
        return sample

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name

    @property
    def last_run(self) -> Path:
        return self.folder / "ours/runs/run"

    def kept(self) -> Path:
        """Set the last run aside, for --from-run."""
        return self.last_run.rename(self.fresh("kept"))

    def manifest(self) -> Any:
        return json.loads((self.last_run / "manifest.json").read_text())

    def ours(self, path: Path, *settings: str, job: str = "recommend", program: Any = None) -> Run:
        """Settings that start with two dashes are options."""
        options = [part for s in settings for part in ([s] if s[:2] == "--" else ["--set", s])]
        paths = ["--input", path, "--output", self.fresh("ours"), "--run-id", "run"]
        run = measured(*(program or COMMAND), job, *paths, *options)
        stages = self.manifest()["stages"]
        core = sum(time for name, time in stages.items() if name.startswith(("Fit", "Rank")))
        return replace(run, parts={"fit and score": core})

    def peer(self, library: str, path: Path) -> Run:
        return self.script("single_machine.py", library, path, self.fresh("peer"))

    def script(self, name: str, *arguments: object, python: str = sys.executable) -> Run:
        return measured(python, HERE / name, *arguments)

    def in_turn(self, *runners: Callable[[], Run]) -> list[Run]:
        """Each one's median. They take turns, so that a drifting machine favours none."""
        rounds = [[runner() for runner in runners] for _ in range(self.repeats)]
        return [Run.median(list(runs)) for runs in zip(*rounds, strict=True)]

    def check_neighbours(self) -> None:
        """The last runs of ours and of the peer have the same score at every item and rank."""
        ours, theirs = (
            pq.read_table(folder / "similar_items").sort_by(
                [("item", "ascending"), ("rank", "ascending")]
            )
            for folder in (self.last_run, self.folder / "peer")
        )
        np.testing.assert_array_equal(ours["item"], theirs["item"])
        np.testing.assert_allclose(ours["similarity"], theirs["similarity"], rtol=1e-4)

    def logged(self, runner: Callable[[], Run]) -> list[Stage]:
        """The stages of a run, from Spark's event log."""
        folder = self.fresh("events")
        folder.mkdir()
        conf = {"enabled": "true", "dir": folder, "compress": "false", "rolling.enabled": "false"}
        options = [f"--conf=spark.eventLog.{key}={value}" for key, value in conf.items()]
        with patch.dict(os.environ, PYSPARK_SUBMIT_ARGS=shlex.join([*options, "pyspark-shell"])):
            runner()
        stages: dict[int, Stage] = {}
        for event in map(json.loads, next(folder.glob("local-*")).read_text().splitlines()):
            if event["Event"] == "SparkListenerStageSubmitted":
                name = event["Properties"].get("spark.job.description", "")
                stages[event["Stage Info"]["Stage ID"]] = Stage(name, {}, [])
            elif event["Event"] == "SparkListenerTaskEnd":
                stage, metrics = stages[event["Stage ID"]], event["Task Metrics"]
                stage.seconds[event["Task Info"]["Index"]] = metrics["Executor Run Time"] / 1000
                stage.shuffled.append(metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"])
        return list(stages.values())
