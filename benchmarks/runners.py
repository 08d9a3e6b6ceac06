"""Ways to run this product and its peers on a table, and to check that they agree."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq

from measure import COMMAND, HERE, Run, measured, table

COSINE = "model.similarity=cosine"


@dataclass(frozen=True)
class Bench:
    folder: Path  # for tables and outputs
    repeats: int
    peer_python: str  # with RePlay and Surprise
    public: Path  # the folder of public data sets

    def pairs(self, shape: str, *options: object) -> Path:
        return table(self.folder, shape, "--pairs-only", *options)

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name

    @property
    def last_run(self) -> Path:
        return self.folder / "ours/runs/run"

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

    def logged(self, path: Path, *settings: str) -> tuple[Run, list[dict[str, Any]]]:
        """A run, and its tasks from Spark's event log."""
        folder = self.fresh("events")
        folder.mkdir()
        conf = {"enabled": "true", "dir": folder, "compress": "false", "rolling.enabled": "false"}
        lines = [f"spark.eventLog.{key} {value}\n" for key, value in conf.items()]
        (folder / "spark-defaults.conf").write_text("".join(lines))
        with patch.dict(os.environ, SPARK_CONF_DIR=str(folder)):
            run = self.ours(path, *settings)
        names, tasks = {}, []
        for event in map(json.loads, next(folder.glob("local-*")).read_text().splitlines()):
            if event["Event"] == "SparkListenerJobStart":
                name = event["Properties"].get("spark.job.description", "")
                names |= dict.fromkeys(event["Stage IDs"], name)
            elif event["Event"] == "SparkListenerTaskEnd":
                stage, metrics = event["Stage ID"], event["Task Metrics"]
                shuffled = metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"]
                seconds = metrics["Executor Run Time"] / 1000
                tasks.append(
                    {"name": names[stage], "stage": stage, "seconds": seconds, "bytes": shuffled}
                )
        return run, tasks
