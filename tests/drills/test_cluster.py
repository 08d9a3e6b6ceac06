"""A standalone master and two workers on loopback, whose Python has no library at all."""

import os
import socket
import subprocess
import sys
import time
import venv
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pyspark
import pytest

from support import PROJECT, command, metrics

pytestmark = pytest.mark.drill
SUBMIT = [PROJECT / "submit.sh"]


@pytest.fixture(scope="module")
def ratings(tmp_path_factory):
    path, maker = tmp_path_factory.mktemp("table") / "ratings", "benchmarks/make_ratings.py"
    subprocess.run([sys.executable, PROJECT / maker, "movies-1m", path], check=True)
    return path


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The options that submit to it, and its workers."""
    folder = tmp_path_factory.mktemp("cluster")
    venv.create(folder / "bare")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    home, url = pyspark.__path__[0], f"spark://127.0.0.1:{port}"
    environment = os.environ | {"SPARK_HOME": home, "SPARK_LOCAL_IP": "127.0.0.1", "PYTHONPATH": ""}
    environment["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"

    def start(kind, *options):
        line = [f"{home}/bin/spark-class", f"org.apache.spark.deploy.{kind}", *map(str, options)]
        with (folder / "cluster.log").open("a") as log:
            line[2:2] = ["--host", "127.0.0.1", "--webui-port", "0"]
            return psutil.Popen(line, env=environment, stdout=log, stderr=log, cwd=folder)

    master = start("master.Master", "--port", port)
    workers = [start("worker.Worker", "-c", 1, "-m", "2g", "-d", folder / n, url) for n in "ab"]
    python = f"spark.pyspark.python={folder}/bare/bin/python"
    yield (
        ["--", "--master", url, "--conf", python, "--conf", "spark.driver.host=127.0.0.1"],
        workers,
    )
    for process in (*workers, master):
        for member in (*process.children(recursive=True), process):
            with suppress(psutil.NoSuchProcess):
                member.kill()


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")


def results(folder):
    order = {"recommendations": "user", "similar_items": "item"}
    return [
        pq.read_table(f"{folder}/{name}")
        .sort_by([(key, "ascending"), ("rank", "ascending")])
        .to_pydict()
        for name, key in order.items()
    ]


def test_evaluate_gives_local_sparks_metrics(job, cluster, ratings, tmp_path):
    options = ["--input", ratings, "--output", "out", "--run-id=a", "--models=item_knn,svd"]
    done = command("evaluate", *options, *cluster[0], program=SUBMIT, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    local = metrics(job("evaluate", input=ratings, compare="item_knn,svd"))
    for key, value in metrics(tmp_path / "out/runs/a").items():
        assert "seconds" in key[1] or value == pytest.approx(local[key], abs=1e-4, nan_ok=True)


@pytest.mark.parametrize("kills", [False, True], ids=["undisturbed", "executors killed"])
def test_recommend_gives_local_sparks_tables(job, cluster, ratings, tmp_path, kills):
    options, workers = cluster
    line = [*SUBMIT, "recommend", "--input", ratings, "--output", tmp_path, "--run-id=a", *options]
    environment = os.environ | {"PYSPARK_DRIVER_PYTHON": sys.executable}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    driver = subprocess.Popen(line, **streams, text=True, env=environment)
    # A stage's line is printed as it ends, so these mark the starts of fitting and of scoring.
    victims, log = dict(zip(["Build the user", "s  Fit item_knn"], workers, strict=True)), []
    for text in driver.stdout:
        log.append(text)
        for mark in [mark for mark in victims if kills and mark in text]:
            time.sleep(0.5)
            for process in victims[mark].children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    assert driver.wait() == 0, "".join(log)
    assert sum("Lost executor" in text for text in log) == 2 * kills
    assert results(tmp_path / "runs/a") == results(job("recommend", input=ratings)["folder"])


def test_a_second_application_reads_the_view_through_the_metastore(tmp_path):
    Path(tmp_path, "in.csv").write_text("user,item\na,P\na,Q\na,R\nb,P\n")
    for top_n in (1, 2):
        options = [f"--set=recommend.top_n={top_n}", "--set=output.table=lists"]
        done = command("recommend", "--input=in.csv", "--output=out", *options, cwd=tmp_path)
        assert done.returncode == 0, done.stderr

    def rows():
        code = "from pyspark.sql import SparkSession as S\n"
        code += "print(S.builder.enableHiveSupport().getOrCreate().table('lists').count())"
        return command("-c", code, program=[sys.executable], cwd=tmp_path).stdout.split()[-1]

    assert rows() == "2"
    assert command("rollback", "out", cwd=tmp_path).returncode == 0
    assert rows() == "1"
