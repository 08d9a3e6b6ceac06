"""What submit.sh runs: check the settings here, then hand them to spark-submit with the code."""

import argparse
import json
import os
import subprocess
import sys
from base64 import urlsafe_b64encode
from pathlib import Path
from typing import Any

import typer
from pyspark.find_spark_home import _find_spark_home

from recsys_spark.errors import SettingsError
from recsys_spark.runs.ids import new_run_id
from recsys_spark.settings import JOBS, job_settings
from recsys_spark.spark.java import ClassArchive, checked_java
from recsys_spark.spark.resources import is_local
from recsys_spark.spark.session import local_conf, site_conf
from recsys_spark.spark.shipping import packed_code, packed_libraries
from recsys_spark.terminal.cli import app, exits, settings_of
from recsys_spark.terminal.console import tell, watched
from recsys_spark.terminal.show import opened

CODE, LIBRARIES = "recsys_code", "recsys_libraries"


def submit(scripts: Path, arguments: list[str]) -> int:
    names = sorted(script.stem for script in scripts.glob("*.py"))
    if not arguments or arguments[0] not in names:
        raise SettingsError(
            f"Usage: submit.sh JOB ARGS… [-- SPARK-SUBMIT OPTIONS…]. Jobs: {', '.join(names)}."
        )
    job, cut = arguments[0], arguments.index("--") if "--" in arguments else len(arguments)
    own, job_arguments = _picked(arguments[1:cut], "--environment", "--master")
    given, passed_on = _picked(
        arguments[cut + 1 :], "--master", "--deploy-mode", "--archives", "--conf"
    )
    files, _ = _picked(passed_on, "--properties-file")
    site = site_conf(*files["properties_file"][-1:])
    asked = dict(pair.partition("=")[::2] for pair in given["conf"])
    for key, typed in (
        ("spark.master", own["master"] + given["master"]),
        ("spark.submit.deployMode", given["deploy_mode"]),
        ("spark.archives", given["archives"]),
    ):
        asked |= {key: typed[-1]} if typed else {}

    parsed = _parsed(job, job_arguments)
    ours, outcome = {}, None
    if job in JOBS:
        values = {"run_id": new_run_id()} | settings_of(parsed)
        settings = job_settings(job, values)
        job_arguments = [
            "--carried",
            urlsafe_b64encode(json.dumps(values, default=str).encode()).decode(),
        ]
        outcome = f"{settings.output.path}/runs/{settings.run_id}/outcome.json"
    checked_java()

    conf = site | asked
    remote = conf.get("spark.submit.deployMode") == "cluster"
    if is_local(conf.get("spark.master", "local[*]")):
        ours = local_conf(ClassArchive().options_to_use())
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        ours = {"spark.master": "local[*]", **ours}
    else:
        asked |= _shipping_conf(conf, next(reversed(own["environment"]), None), remote)
    if not remote:
        ours["spark.pyspark.driver.python"] = sys.executable
    final = {key: value for key, value in ours.items() if key not in site} | asked
    options = [part for pair in final.items() for part in ("--conf", "=".join(pair))]
    launcher = str(Path(_find_spark_home(), "bin", "spark-submit"))
    line = [launcher, *options, *passed_on, str(scripts / f"{job}.py"), *job_arguments]
    environment = os.environ | {"SPARK_HOME": _find_spark_home()}
    if not (remote and outcome):
        os.execve(launcher, line, environment)
    tell(f"The outcome will be in {outcome}")
    return _status_of(outcome, subprocess.run(line, env=environment).returncode)


def _parsed(job: str, job_arguments: list[str]) -> dict[str, Any]:
    command: Any = typer.main.get_command(app)
    # Parsing with the command itself gives its help and its errors, and runs nothing.
    parser = command.commands[job]
    parsed: dict[str, Any] = {}
    parser.callback = lambda **options: parsed.update(options)
    try:
        parser.main(job_arguments, prog_name=f"submit.sh {job}")
    except SystemExit:
        if not parsed:
            raise
    return parsed


def _picked(arguments: list[str], *options: str) -> tuple[dict[str, list[str]], list[str]]:
    """The values of some options, and the other arguments."""
    parser = argparse.ArgumentParser("submit.sh", add_help=False, allow_abbrev=False)
    for option in options:
        parser.add_argument(option, *["-c"] * (option == "--conf"), action="append", default=[])
    found, rest = parser.parse_known_args(arguments)
    return vars(found), rest


def _shipping_conf(conf: dict[str, str], environment: str | None, remote: bool) -> dict[str, str]:
    """Archives are unpacked in each container's working folder, so their paths are relative."""
    with watched("Pack the code and its libraries"):
        archives = {CODE: str(packed_code())}
        if environment != "none":
            archives[LIBRARIES] = environment or str(packed_libraries())
    shipped, paths = {}, list(archives)
    if environment and environment != "none" and not environment.endswith(".zip"):
        paths, shipped = [CODE], {"spark.pyspark.python": f"./{LIBRARIES}/bin/python"}
    key = "spark.yarn.dist.archives" if conf.get("spark.master") == "yarn" else "spark.archives"
    named = [f"{path}#{name}" for name, path in archives.items()]
    shipped[key] = ",".join(filter(None, [conf.get(key), *named]))
    places = ["executorEnv", *["yarn.appMasterEnv", "kubernetes.driverEnv"] * remote]
    for prefix in (f"spark.{place}" for place in places):
        shipped[f"{prefix}.PYTHONPATH"] = ":".join(
            filter(None, [*paths, conf.get(f"{prefix}.PYTHONPATH")])
        )
        shipped[f"{prefix}.NUMBA_CACHE_DIR"] = conf.get(
            f"{prefix}.NUMBA_CACHE_DIR", "recsys_kernels"
        )
    return shipped


def _status_of(outcome: str, status: int) -> int:
    """A cluster reports success or failure at best. The run's folder has the real status."""
    try:
        with opened(outcome) as (runs, path):
            recorded = json.loads(runs.text(path) or "{}")
    except Exception as error:
        tell(f"{outcome} cannot be read from this machine: {error}")
        return status
    if recorded.get("message"):
        tell(recorded["message"], "red")
    return int(recorded.get("exit_status", 1) or status)


if __name__ == "__main__":
    with exits():
        sys.exit(submit(Path(sys.argv[1]), sys.argv[2:]))
