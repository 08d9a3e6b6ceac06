"""An output folder: its runs, and which of them LATEST names.

Hadoop has no compare-and-swap. So each decision is a file of its own under history/, LATEST
follows from those files, and whoever writes LATEST then looks again until the two agree.
"""

import json
import re
import time
from typing import Any

from pyspark.sql import SparkSession

from recsys_spark.errors import InputError, SettingsError
from recsys_spark.runs.ids import checked_run_id
from recsys_spark.runs.view import point_view
from recsys_spark.spark.files import Files

Manifest = dict[str, Any]

FORMAT_VERSION = 1
VIEWED = {"recommend": "recommendations", "predict": "predictions"}


class Output:
    def __init__(self, spark: SparkSession, path: str) -> None:
        self.spark, self.files = spark, Files(spark)
        self.path = path.rstrip("/") or "/"

    def folder(self, run: str) -> str:
        return f"{self.path}/runs/{checked_run_id(run)}"

    def latest(self) -> str | None:
        return (self.files.read_text(f"{self.path}/LATEST") or "").strip() or None

    def manifest(self, run: str | None) -> Manifest | None:
        """None unless the run is complete."""
        manifest: Manifest | None = (
            run and self.files.read_json(f"{self.folder(run)}/manifest.json") or None
        )
        if manifest and manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"Run {run} has format version {manifest['format_version']}, and this recsys-spark "
                f"reads up to version {FORMAT_VERSION}. Upgrade recsys-spark."
            )
        return manifest

    def check_serves(self, job: str) -> None:
        if self.files.is_file(self.path):
            raise SettingsError(f"{self.path} is a file. Give --output a folder.")
        owner = (self.files.read_text(f"{self.path}/JOB") or job).strip()
        if owner != job:
            raise SettingsError(f"{self.path} holds runs of {owner}. Give {job} its own --output.")

    def begin(self, job: str, run: str) -> None:
        """Claim the folder, and clear what an earlier attempt at this run left."""
        if not self.files.exists(f"{self.path}/JOB"):
            self.files.write_text(f"{self.path}/JOB", job + "\n")
        self.check_serves(job)
        self.files.delete(self.folder(run))

    def is_superseded(self, order: list[float]) -> bool:
        return any(other > order for other in self._accepted().values())

    def was_accepted(self, run: str) -> bool:
        return self.files.exists(self._record(run))

    def offer(self, manifest: Manifest) -> str:
        """Publish a run that passed its checks, unless a later one is there. Returns its state."""
        run = manifest["run_id"]
        if (self.files.read_json(self._record(run)) or {}).get("withdrawn"):
            return "withdrawn"
        if not self.was_accepted(run) and not self.is_superseded(manifest["order"]):
            self.files.write_json(self._record(run), {"order": manifest["order"]})
        return "published" if self._settle(manifest) == run else "superseded"

    def publish(self, run: str) -> None:
        """Make a complete run the published one, whatever its checks and its age."""
        manifest = self.manifest(run)
        if manifest is None:
            runs = ", ".join(entry.name for entry in self.files.children(f"{self.path}/runs")[-5:])
            raise InputError(
                f"{self.path} has no complete run {run}. Its last runs: {runs or 'none'}."
            )
        order = max([manifest["order"], *self._accepted().values()])
        self.files.write_json(self._record(run), {"order": [*order[:2], time.time()]})
        self._settle(manifest)

    def rollback(self) -> tuple[str, str]:
        """Withdraw the published run. Returns its id and the id of the one before."""
        current, accepted = self.latest(), self._accepted()
        if current is None:
            raise InputError(f"{self.path} has no published run. Check the path.")
        limit = accepted.get(current, [float("inf")])
        earlier = self._best({run: order for run, order in accepted.items() if order < limit})
        if earlier is None:
            raise InputError(f"{self.path} has no published run before {current} to return to.")
        # Also any later run that stopped just short of moving LATEST.
        for run in (run for run, order in accepted.items() if order >= limit):
            self.files.write_json(self._record(run), {"withdrawn": True})
        return current, self._settle(self.manifest(current) or {}) or earlier

    def prune(self, keep: int) -> list[str]:
        """Delete all but the newest `keep` complete runs and the published one."""
        names = [
            e.name for e in self.files.children(f"{self.path}/runs") if re.match(r"[^\W_]", e.name)
        ]
        complete = sorted((m["order"], name) for name in names if (m := self.manifest(name)))
        spared = {self.latest(), self._best(self._accepted())}
        old = [name for _, name in complete[:-keep] if name not in spared]
        for run in old:
            # The manifest goes first, so that a half-deleted run never looks complete.
            for path in (f"{self.folder(run)}/manifest.json", self.folder(run), self._record(run)):
                self.files.delete(path)
        return old

    def _record(self, run: str) -> str:
        return f"{self.path}/history/{run}.json"

    def _accepted(self) -> dict[str, list[float]]:
        records = {
            entry.name.removesuffix(".json"): json.loads(self.files.read_text(entry.path) or "{}")
            for entry in self.files.children(f"{self.path}/history")
            if entry.name.endswith(".json")
        }
        return {run: record["order"] for run, record in records.items() if "order" in record}

    def _best(self, accepted: dict[str, list[float]]) -> str | None:
        newest_first = sorted(accepted, key=lambda run: (accepted[run], run), reverse=True)
        complete = (r for r in newest_first if self.files.exists(f"{self.folder(r)}/manifest.json"))
        return next(complete, None)

    def _settle(self, cause: Manifest) -> str | None:
        """Bring the view, and then LATEST, to the best accepted run."""
        done = None
        while (best := self._best(self._accepted())) and (best != done or self.latest() != best):
            manifests = [self.manifest(best) or {}, cause]
            views = {m.get("settings", {}).get("output", {}).get("table") for m in manifests}
            for view in views - {None}:
                table = VIEWED.get(manifests[0]["job"], "metrics")
                point_view(self.spark, view, self.files.absolute(f"{self.folder(best)}/{table}"))
            if self.latest() != best:
                self.files.write_text(f"{self.path}/LATEST", best)
            done = best
        return best
