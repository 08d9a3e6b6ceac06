"""Run folders and their publication."""

import json
import shutil
import threading
from pathlib import Path

import pytest

from recsys_spark import InputError, RunHeldError, SettingsError
from recsys_spark.runs.output import Output
from recsys_spark.spark.files import Files
from recsys_spark.terminal.show import show
from support import PLAIN, PROJECT, T_CSV, T_LISTS, csv_of, lists, metrics, random_table, table


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def nightly(job, write, out):
    def nightly(run_id, *layers, text=T_CSV):
        return job(
            "recommend", PLAIN, *layers, input=write("in.csv", text), output=out, run_id=run_id
        )

    return nightly


def latest(out):
    return (out / "LATEST").read_text()


def test_a_run_holds_its_tables_and_a_retry_leaves_it_alone(nightly, out, write):
    write("out/runs/one/recommendations/half-written.parquet", "left by a dead attempt")
    run, folder = nightly("one"), out / "runs/one"
    assert (latest(out), lists(run)) == ("one", T_LISTS)
    assert metrics(run)["item_knn", "users_served"] == 5
    manifest = json.loads((folder / "manifest.json").read_text())
    assert manifest["format_version"] == 1
    assert manifest["input"]["columns"] == {"user": "user", "item": "item"}
    assert manifest["stages"]["Fit item_knn"] > 0
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    assert nightly("one", text="anything")["repeated"]
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


def test_a_shrunken_or_failed_run_leaves_the_last_one_published(spark, nightly, out):
    nightly("good")
    with pytest.raises(InputError):
        nightly("broken", text="user,item\n")
    assert json.loads((out / "runs/broken/outcome.json").read_text())["exit_status"] == 2
    with pytest.raises(RunHeldError, match=f"3 input rows.*recsys-spark publish {out} small"):
        nightly("small", text="user,item\na,P\na,Q\nb,P\n")
    assert latest(out) == "good"
    output = Output(spark, str(out))
    output.publish("small")
    assert latest(out) == "small"
    assert output.rollback() == ("small", "good")
    assert latest(out) == "good"
    with pytest.raises(InputError, match="no published run before"):
        output.rollback()
    with pytest.raises(InputError, match="no complete run broken"):
        output.publish("broken")


def test_each_optional_check_can_hold_a_run_back(nightly, out):
    text = csv_of(random_table(0)).replace("\n", ",5\n").replace(",5", ",time", 1)
    checks = {"max_input_age": "1d", "min_coverage": 1, "max_fallback": 0, "min_ndcg": 0.99}
    lists = {"top_n": 30, "fallback": "popular", "block_items": str(out.parent / "no.txt")}
    Path(lists["block_items"]).write_text("3\n")
    with pytest.raises(RunHeldError) as held:
        nightly("a", {"checks": checks, "recommend": lists, "model.neighbours": 2}, text=text)
    assert {c["name"] for c in held.value.manifest["checks"] if not c["passed"]} == set(checks)
    assert not (out / "LATEST").exists()


def test_a_backfill_does_not_replace_a_later_run_and_pruning_spares_it(nightly, out):
    nightly("tuesday", {"input.as_of": "2020-01-07"})
    assert nightly("monday", {"input.as_of": "2020-01-06"})["state"] == "superseded"
    assert latest(out) == "tuesday"
    with pytest.raises(RunHeldError):
        nightly("empty", text="user,item\na,P\n")
    assert nightly("tuesday", {"output.keep": 1})["deleted"] == ["monday"]
    assert sorted(path.name for path in (out / "runs").iterdir()) == ["empty", "tuesday"]


def test_the_view_follows_publication_and_rollback(spark, nightly, out):
    view = {"output.table": "published_lists"}
    nightly("one", view)
    nightly("two", view, {"recommend.top_n": 1})
    assert lists(spark.table("published_lists"))["u5"] == ["B"]
    Output(spark, str(out)).rollback()
    assert lists(spark.table("published_lists")) == T_LISTS
    assert nightly("two", view)["state"] == "withdrawn"


def test_a_folder_serves_one_job(job, nightly, out, write):
    nightly("one")
    with pytest.raises(SettingsError, match="holds runs of recommend"):
        job("evaluate", input=write("in.csv", T_CSV), output=out)


def test_a_reader_never_finds_latest_missing_or_half_written(spark, tmp_path):
    files, path, seen, done = Files(spark), tmp_path / "LATEST", set(), threading.Event()
    files.write_text(str(path), "a" * 5000)

    def watch():
        while not done.wait(0.0001):
            seen.add(path.read_text() if path.exists() else None)

    reader = threading.Thread(target=watch)
    reader.start()
    for letter in "ba" * 25:
        files.write_text(str(path), letter * 5000)
    done.set()
    reader.join()
    assert seen == {"a" * 5000, "b" * 5000}


def test_everything_works_on_another_hadoop_file_system(spark, job, write, tmp_path, capsys):
    from recsys_spark.terminal.show import HadoopRuns, lists_of

    write("disk/in.csv", T_CSV)
    mount = "fs.viewfs.mounttable.test.link./disk"
    spark.sparkContext._jsc.hadoopConfiguration().set(mount, (tmp_path / "disk").as_uri())
    paths = {"input": "viewfs://test/disk/in.csv", "output": "viewfs://test/disk/out"}
    job("recommend", PLAIN, paths, run_id="one")
    run = job("recommend", PLAIN, paths, run_id="two", from_run=paths["output"])
    assert lists(tmp_path / "disk/out/runs/two") == T_LISTS
    assert [row["item"] for row in lists_of(HadoopRuns(spark), run["folder"], "u5")] == ["B", "C"]
    Output(spark, paths["output"]).rollback()
    assert latest(tmp_path / "disk/out") == "one"


def test_from_run_reads_new_rows_with_the_saved_columns_and_signals(job, write):
    text = "who,what,plays\n" + "".join(
        f"{u},{i},{1 + u * i % 5}\n" for u in range(9) for i in range(u)
    )
    columns = {"path": write("in.csv", text), "user": "who", "item": "what"}
    first = job("recommend", input=columns, signals={"weighting": "bm25"})
    again = job("recommend", input=columns["path"], from_run=first["folder"])
    for name in ("recommendations", "similar_items"):
        assert table(again, name) == table(first, name)


def test_show_prints_titles_and_reasons_as_plain_text(nightly, out, write, capsys):
    titles = write("titles.csv", "item,title\nA,[red]Apples\nB,Bread\x1b[2J\nC,Cheese\n")
    nightly("one", {"input.titles": titles, "recommend.reasons": 1})
    show(str(out), user="u5")
    show(str(out), item="D")
    printed = capsys.readouterr().out
    assert "[red]Apples (100%)" in printed
    assert printed.count(r"Bread\x1b[2J") == 2
    with pytest.raises(InputError, match="no list for user u9"):
        show(str(out), user="u9")


def test_an_output_folder_of_format_1_takes_new_runs(spark, nightly, out, capsys):
    shutil.copytree(PROJECT / "tests/saved/version-1/output", out)
    show(str(out))
    assert "8 rows for 5 users" in capsys.readouterr().out
    assert lists(nightly("new", {"from_run": str(out)})) == lists(out / "runs/first") == T_LISTS
    assert Output(spark, str(out)).rollback() == ("new", "first")
