"""The command and submit.sh, as processes."""

import re
import shlex
import subprocess
import sys

import pytest

from recsys_spark.terminal.cli import main
from support import PROJECT, T_CSV, T_LISTS, command, lists, table

PLAIN_TOML = '[model]\nsimilarity = "cosine"\n[recommend]\nfallback = "none"\n'


def test_the_demo_prints_histories_beside_lists_and_few_other_lines(tmp_path):
    done = command("demo", "--output", tmp_path / "out", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert re.search(r"shopper-1 +\S.*, .* {2,}\S.*, ", done.stdout)
    assert len(done.stderr.splitlines()) < 12
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_submit_sh_works_from_any_folder_and_its_driver_needs_no_settings_file(write, tmp_path):
    write("in.csv", T_CSV)
    # Standard input can be read once, and that happens before the driver starts.
    line = f"echo {shlex.quote(PLAIN_TOML)} | {PROJECT}/submit.sh recommend --config /dev/stdin"
    line += " --input in.csv --output out --run-id a -- --master 'local[1]' --driver-memory 900m"
    done = command("-c", line, program=["bash"], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert lists(tmp_path / "out/runs/a") == T_LISTS
    assert '"spark.driver.memory": "900m"' in (tmp_path / "out/runs/a/manifest.json").read_text()


def test_separate_executors_give_the_same_lists(write, tmp_path):
    import pyspark

    paths = ["--config", write("a.toml", PLAIN_TOML), "--input", write("in.csv", T_CSV)]
    blocks = [f"--set=engine.{key}=2" for key in ("user_blocks", "column_blocks", "model_splits")]
    options = ["--output", tmp_path / "out", "--run-id=a", "--master=local-cluster[2,1,2048]"]
    spark = {"SPARK_HOME": pyspark.__path__[0], "SPARK_LOCAL_IP": "127.0.0.1"}
    done = command("recommend", *paths, *blocks, *options, **spark)
    assert done.returncode == 0, done.stderr
    assert lists(tmp_path / "out/runs/a") == T_LISTS


def test_doctor_names_an_output_that_cannot_be_written(write):
    done = command("doctor", "--output", write("a file", "") + "/out")
    assert done.returncode == 2
    assert re.search("ok +kernel cache, executor", done.stdout)
    assert re.findall(r"FAIL +(\w+)", done.stdout) == ["output"]


@pytest.mark.parametrize(
    ("version", "complaint"), [(None, "Java was not found"), ("1.8.0_392", "Java 8 is too old")]
)
def test_a_missing_or_old_java_gets_one_line(tmp_path, write, version, complaint):
    if version:
        write("bin/java", f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2\n")
        (tmp_path / "bin/java").chmod(0o755)
    done = command("demo", JAVA_HOME=str(tmp_path))
    assert done.returncode == 2
    assert re.fullmatch(f"{complaint}.*Install Java 17.*\n", done.stderr)


def test_wrong_settings_are_refused_before_spark_starts(tmp_path):
    done = command("recommend", "--input=a", "--output=b", "--set=sed=1", JAVA_HOME=str(tmp_path))
    assert (done.returncode, done.stderr) == (2, "sed is not a setting. Did you mean seed?\n")


def test_show_does_not_load_spark():
    code = "import sys, recsys_spark.terminal.cli as c; c.app(standalone_mode=False); "
    code += "assert 'pyspark' not in sys.modules"
    folder = PROJECT / "tests/saved/version-1/output"
    printed = subprocess.check_output([sys.executable, "-c", code, "show", folder, "--user", "u5"])
    assert re.findall(rb"([A-D]) +0\.\d+", printed) == [b"B", b"C"]


@pytest.fixture
def status(spark, monkeypatch):
    """Run the command in this process and in the suite's session, and return its exit status."""
    from contextlib import nullcontext

    monkeypatch.setattr("recsys_spark.terminal.cli._session", lambda *_, **__: nullcontext(spark))

    def status(*arguments):
        with pytest.raises(SystemExit) as end:
            main(list(map(str, arguments)))
        return end.value.code

    return status


def test_exit_statuses(status, write, tmp_path, capsys):
    job = ["recommend", "--output", tmp_path / "out", "--input"]
    assert status(*job, tmp_path / "missing") == 2
    assert "Traceback" not in capsys.readouterr().err
    assert status(*job, write("one.csv", "user,item\na,P\n"), "--run-id=empty") == 3
    assert status("publish", tmp_path / "out", "empty") == 0
    assert status("rollback", tmp_path / "out") == 2


def test_the_shop_guide_runs_as_written(status, data, spark, tmp_path, capsys):
    """Its paths are relative, and the suite's JVM has another working folder."""
    blocks = re.findall(r"```(\w+)\n(.*?)```", (PROJECT / "docs/shop.md").read_text(), re.S)

    def placed(text):
        text = re.sub(r"\bexports\b", str(data / "online-retail"), text)
        return re.sub(r"\b(shop\.toml|out-of-stock\.txt|out/\w+)", rf"{tmp_path}/\1", text)

    for language, text in blocks:
        if language in ("toml", "csv"):
            name = "shop.toml" if language == "toml" else "out-of-stock.txt"
            (tmp_path / name).write_text(placed(text))
        elif language == "sh":
            for line in placed(text).replace("\\\n", "").splitlines():
                assert status(*shlex.split(line)[1:]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"item_knn +0\.\d+ +\+0\.\d+ ±", printed)
    assert "because of" in printed
    run = (tmp_path / "out/lists/LATEST").read_text()
    rows = table(tmp_path / "out/lists/runs" / run, "recommendations")
    blocked = (tmp_path / "out-of-stock.txt").read_text().split()
    assert len(rows) == 10 * len({row["user"] for row in rows}) > 40_000
    assert not set(blocked) & {row["item"] for row in rows}
