"""A job from start to end: the work, the checks, the manifest, and then publication."""

import platform
import shlex
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

from pyspark.sql import SparkSession

from recsys_spark import __version__
from recsys_spark.errors import RecsysError, RunHeldError
from recsys_spark.runs.checks import run_checks
from recsys_spark.runs.ids import new_run_id
from recsys_spark.runs.output import FORMAT_VERSION, Manifest, Output
from recsys_spark.runs.redaction import redacted
from recsys_spark.runs.view import check_view
from recsys_spark.settings import Settings, job_settings
from recsys_spark.spark.context import cluster_facts
from recsys_spark.spark.files import java_reason
from recsys_spark.stages import Stages, Watcher
from recsys_spark.workflows.job import Job


def run(job: str, settings: Mapping[str, Any], spark: SparkSession) -> Manifest:
    """Run `recommend`, `evaluate`, `predict` or `tune` in the caller's session.

    `settings` has the sections of a settings file, or dotted keys. Returns the manifest, with
    the run's `folder`, and its `state`: published, superseded or withdrawn.
    """
    return run_checked(job, job_settings(job, settings), spark)


def run_checked(
    name: str, settings: Settings, spark: SparkSession, watcher: Watcher | None = None
) -> Manifest:
    output, run_id = Output(spark, settings.output.path or ""), settings.run_id or new_run_id()
    output.check_serves(name)
    manifest = output.manifest(run_id)
    repeated = manifest is not None
    if manifest is None:
        job = Job(name, run_id, time.time(), spark, settings, Stages(spark, watcher), output)
        try:
            manifest = _complete(job)
        except Exception as error:
            _record_failure(job, error)
            raise
    if _failed(manifest) and not output.was_accepted(run_id):
        raise RunHeldError(_held_message(output, manifest), manifest)
    state = output.offer(manifest)
    deleted = output.prune(settings.output.keep) if settings.output.keep else []
    folder = redacted(output.folder(run_id))
    return manifest | {"state": state, "folder": folder, "repeated": repeated, "deleted": deleted}


def _complete(job: Job) -> Manifest:
    settings, output = job.settings, job.output
    if settings.output.table:
        check_view(job.spark, settings.output.table)
    getattr(import_module(f"recsys_spark.workflows.{job.name}"), job.name)(job)
    as_of = settings.input.as_of.timestamp() if settings.input.as_of else job.started
    order = [min(as_of, job.started), job.started]
    manifest: Manifest = redacted(
        {
            "format_version": FORMAT_VERSION,
            "job": job.name,
            "run_id": job.run_id,
            "started": datetime.fromtimestamp(job.started, UTC).isoformat(timespec="seconds"),
            "seconds": round(time.time() - job.started, 3),
            "order": order,
            **job.facts,
            "warnings": job.warnings,
            "stages": job.stages.seconds,
            "settings": settings.model_dump(mode="json"),
            "versions": _versions(job.spark),
            "spark": cluster_facts(job.spark),
        }
    )
    # A backfill replaces nothing, so it is not compared with the published run.
    rival = None if output.is_superseded(order) else output.manifest(output.latest())
    manifest["checks"] = run_checks(settings.checks, manifest, rival)
    held = _held_message(output, manifest) if _failed(manifest) else None
    _write_outcome(
        job, "held" if held else "complete", RunHeldError.exit_status if held else 0, held
    )
    output.files.write_json(f"{job.folder}/manifest.json", manifest)
    return manifest


def _failed(manifest: Manifest) -> list[dict[str, Any]]:
    return [check for check in manifest["checks"] if not check["passed"]]


def _held_message(output: Output, manifest: Manifest) -> str:
    findings = "; ".join(f"{check['finding']} ({check['name']})" for check in _failed(manifest))
    run_id = manifest["run_id"]
    return (
        f"Run {run_id} is held back: {findings}. Inspect it in {output.folder(run_id)}, and accept "
        f"it with: recsys-spark publish {shlex.quote(output.path)} {run_id}"
    )


def _write_outcome(job: Job, status: str, exit_status: int, message: str | None) -> None:
    outcome = {"status": status, "exit_status": exit_status, "message": message}
    job.output.files.write_json(f"{job.output.folder(job.run_id)}/outcome.json", redacted(outcome))


def _record_failure(job: Job, error: Exception) -> None:
    """Free the space of half-written tables, and leave a named run's cause for its scheduler."""
    # The disk may be the very thing that failed.
    with suppress(Exception):
        if job.output.manifest(job.run_id) is None:
            if "folder" in vars(job):
                job.output.files.delete(job.folder)
            if job.settings.run_id:
                status = error.exit_status if isinstance(error, RecsysError) else 1
                message = str(error) if isinstance(error, RecsysError) else java_reason(error)
                _write_outcome(job, "failed", status, message)


def _versions(spark: SparkSession) -> dict[str, str]:
    libraries = {name: import_module(name).__version__ for name in ("numpy", "pyarrow", "numba")}
    own = {"recsys_spark": __version__, "python": platform.python_version(), "spark": spark.version}
    return own | libraries
