import csv
import gzip
import io
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys_spark import InputError, SettingsError
from recsys_spark.blocks.dataset import build_dataset
from recsys_spark.data.dialect import Expectation
from recsys_spark.data.events import Role
from recsys_spark.data.settings import InputSettings, SignalSettings
from recsys_spark.data.source import read_source
from recsys_spark.data.sources import open_table
from recsys_spark.spark.resources import EngineSettings, Resources
from support import PLAIN, T_CSV, T_LISTS, T, lists, sql_setting, table

DAY = 86_400
CLEAN = dict.fromkeys(T, 1)
FRAME = pd.DataFrame(T, columns=["user", "item"])


@pytest.fixture
def read(spark):
    """One matrix of the user blocks, as {(user, item): value}."""

    def read(path, matrix="seen", signals=None, **options):
        settings, resources = InputSettings(**options), Resources.of(spark, EngineSettings())
        tables = {Role.HISTORY: open_table(spark, str(path), Expectation(settings))}
        source = read_source(tables, settings, SignalSettings(**signals or {}), resources, 0)
        data = build_dataset(source)
        ids = data.catalogue.ids

        def entries(block):
            rows = getattr(block, matrix)
            users, items = block.users.take(rows.owners), ids.take(rows.columns)
            return [*zip(users.to_pylist(), items.to_pylist(), rows.data.tolist(), strict=True)]

        return {(user, item): value for user, item, value in data.blocks.sum(entries)}

    return read


def test_ids_come_back_as_typed(job, write):
    ids = ["007", "7", "NA", "null", "1e5", "Beyoncé", "東京", "a,b", "two\nlines", 'say "x"']
    text = io.StringIO()
    rows = [*(("all", item) for item in ids), *((item, item) for item in ids)]
    csv.writer(text).writerows([("UserId", "product_id"), *rows])
    found = lists(job("recommend", input=write("in.csv", text.getvalue())))
    assert {user: set(items) for user, items in found.items()} == {i: set(ids) - {i} for i in ids}


def test_large_integers_stay_apart_and_a_null_is_counted(job, tmp_path):
    big = 2**53
    items = pa.array([1, 2, 1, 1], pa.int16())
    pq.write_table(pa.table({"user": [big, big, big + 1, None], "item": items}), tmp_path / "in")
    run = job("recommend", input=tmp_path / "in")
    assert lists(run) == {big + 1: [2]}
    assert run["input"]["dropped"] == {"no user": 1}
    assert pq.read_table(f"{run['folder']}/recommendations")["item"].type == pa.int16()


def test_files_are_read_by_their_own_headers(read, write, tmp_path):
    write("in/a.csv", FRAME[:4].to_csv(index=False))
    write("in/b.csv.gz", gzip.compress(FRAME[4:][["item", "user"]].to_csv(sep=";").encode()))
    write("in/empty.csv", "")
    assert read(tmp_path / "in") == CLEAN


@pytest.mark.parametrize(
    "save",
    [
        lambda path: FRAME.to_json(path, orient="records", lines=True),
        lambda path: path.write_text(json.dumps(FRAME.to_dict("records"), indent=2)),
        lambda path: FRAME.to_orc(path),
        lambda path: FRAME.to_parquet(path, partition_cols=["item"]),
        lambda path: path.write_bytes(("A title\r" + T_CSV.replace("\n", "\r")).encode()),
    ],
    ids=["json lines", "json array", "orc", "partitioned", "title and bare CR"],
)
def test_every_format_gives_the_same_rows(read, tmp_path, save):
    save(tmp_path / "in [1].orc")
    assert read(tmp_path / "in [1].orc") == CLEAN


def test_a_catalog_table_with_a_condition(job, five_users):
    five_users.union(five_users.selectExpr("user", "'test'")).createOrReplaceTempView("orders")
    settings = {"input.path": "table:orders", "input.where": "item != 'test'"}
    assert lists(job("recommend", PLAIN, settings)) == T_LISTS


def test_a_condition_on_text_compares_numbers_as_numbers(read, write):
    path = write("in.csv", "user,item,price,shop\na,P,0.5,x\na,Q,10,x\nb,P,0,x\nb,Q,9,y\n")
    assert set(read(path, where="price > 0 and shop = 'x'")) == {("a", "P"), ("a", "Q")}
    with pytest.raises(SettingsError, match="input.where"):
        read(path, where="cost > 0")


@pytest.mark.parametrize("name", ["read by tasks.csv", "read by Spark"])
@pytest.mark.parametrize("item", ["plain", "line\n" * 400 + "end"], ids=["plain", "line breaks"])
def test_text_split_across_tasks_loses_no_row(spark, read, write, monkeypatch, name, item):
    monkeypatch.setattr("recsys_spark.data.local.PIECE_BYTES", 777)
    rows = [(f"u{n}", item if n == 700 else "A") for n in range(900)]
    path = write(name, pd.DataFrame(rows, columns=["user", "item"]).to_csv(index=False))
    with sql_setting(spark, "spark.sql.files.maxPartitionBytes", "1500"):
        assert set(read(path)) == set(rows)


def test_parquet_split_across_tasks_loses_no_row(read, tmp_path, monkeypatch):
    monkeypatch.setattr("recsys_spark.data.local.PIECE_BYTES", 900)
    FRAME.astype("category").to_parquet(tmp_path / "in", row_group_size=2)
    assert read(tmp_path / "in") == CLEAN


def test_another_encoding_must_be_named(read, write):
    path = write("in.csv", (T_CSV + "u1,A\n" * 5000 + "u1,Beyoncé\n").encode("cp1252"))
    with pytest.raises(InputError, match="in.csv.*input.encoding"):
        read(path)
    assert ("u1", "Beyoncé") in read(path, encoding="windows-1252")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("user,item,rating\na,P,4\nb,P,four\n", "in.csv: column rating holds 'four'"),
        ("user,item\n,P\na,\n", "no usable rows"),
        ("", "is empty"),
        ("user,item\n", "has no rows"),
        ("1,2,5\n1,3,4\n", "input.columns"),
        ("user,customer,item\na,b,P\n", "2 user columns"),
        ("user,item,rating,count\na,P,1,1\n", "both ratings"),
        ('{"user": 1, "item": 2}\n{"user": 1, "item"\n', "not one JSON object"),
        (b"PAR1 cut short", "cannot be read"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(job, write, tmp_path, content, complaint):
    with pytest.raises(InputError, match=complaint):
        job("recommend", input=write("in.csv", content), output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("marker", ["_delta_log/0.json", ".hoodie/a", "metadata/v1.metadata.json"])
def test_a_table_format_is_never_read_as_plain_parquet(read, write, tmp_path, marker):
    write(f"in/{marker}", "{}")
    FRAME.to_parquet(tmp_path / "in/part.parquet")
    with pytest.raises(InputError, match="table:NAME"):
        read(tmp_path / "in")


def test_the_latest_rating_wins_or_else_the_mean(read, write):
    path = write("in.csv", "user;item;rating;time\na;P;4,5;20\na;P;1,5;10\na;Q;0;10\n")
    assert read(path) == {("a", "P"): 4.5, ("a", "Q"): 0}
    assert read(path, time="") == {("a", "P"): 3, ("a", "Q"): 0}


def test_wide_tables_and_their_zeros(read, write):
    ticks = write("ticks.csv", "user,P,Q\na,1,0\nb,,1\nc,0,0\n")
    assert read(ticks, layout="wide") == {("a", "P"): 1, ("b", "Q"): 1}
    unsure = write("stars.csv", "user,P,Q\na,5,0\nb,,3\n")
    with pytest.raises(InputError, match="input.zeros"):
        read(unsure, layout="wide")
    assert read(unsure, layout="wide", zeros="rating") == {
        ("a", "P"): 5,
        ("a", "Q"): 0,
        ("b", "Q"): 3,
    }


def test_a_wide_table_drops_a_row_without_an_id_unless_that_column_could_be_an_item(read, write):
    named = write("named.csv", "who,P,Q\nann,1,0\n,1,1\nbob,0,1\n")
    assert read(named, layout="wide") == {("ann", "P"): 1, ("bob", "Q"): 1}
    with pytest.raises(InputError, match="empty cells among numbers"):
        read(write("bare.csv", "O,P,Q\n5,1,2\n,1,1\n3,2,1\n"), layout="wide")


def test_a_wide_table_may_have_remarks_but_no_totals(read, write):
    noted = write("noted.csv", "user,P,Remarks\na,1,checked\nb,1,to check\n")
    assert read(noted, layout="wide") == {("a", "P"): 1, ("b", "P"): 1}
    for text in ("user,P,Q\na,1,1\nTotal,1,1\n", "user,P,Q,Total\na,1,1,2\nb,,1,1\n"):
        with pytest.raises(InputError, match="of totals"):
            read(write("sums.csv", text), layout="wide")


def test_day_numbers_are_not_taken_for_seconds(read, write):
    path, decay = write("in.csv", "user,item,date\na,P,45000\na,Q,45001\n"), {"half_life": "1d"}
    with pytest.raises(InputError, match="input.time_format=days"):
        read(path, "liked", decay)
    assert read(path, "liked", decay, time_format="days") == {("a", "P"): 0.5, ("a", "Q"): 1}


def test_events_have_weights_and_an_unlisted_one_is_refused(read, write):
    path = write("in.csv", "user,item,event\na,P,view\na,P,Purchase\na,Q,view\n")
    weights = {"events": {"view": 1, "purchase": 10}}
    assert read(path, "liked", weights) == {("a", "P"): 11, ("a", "Q"): 1}
    with pytest.raises(InputError, match="'Purchase', which has no weight"):
        read(path, signals={"events": {"view": 1}})


@pytest.mark.parametrize(
    ("weighting", "expected"),
    [
        ("log", [1.386294, 0.693147]),
        ("tfidf", [2.079442, 1.098612]),
        ("bm25", [0.267405, 0.609970]),
    ],
)
def test_weightings_stay_positive_for_an_item_that_everyone_has(read, write, weighting, expected):
    path = write("in.csv", "user,item,plays\na,P,3\na,Q,1\nb,P,1\n")
    found = read(path, "liked", {"weighting": weighting})
    assert [found["a", "P"], found["a", "Q"]] == pytest.approx(expected, rel=1e-5)


def test_ages_count_from_the_last_row_or_the_given_time(read, write):
    path = write("in.csv", f"user,item,time\na,P,{DAY}\na,Q,{3 * DAY}\na,R,{4 * DAY}\n")
    decay = {"half_life": "1d"}
    assert read(path, "liked", decay) == {("a", "P"): 0.125, ("a", "Q"): 0.5, ("a", "R"): 1}
    assert read(path, "liked", decay, as_of="1970-01-04") == {("a", "P"): 0.25, ("a", "Q"): 1}


def test_what_fitting_leaves_out_is_still_seen(read, write):
    rows = [("a", "old", 1), ("a", "P", 9), ("a", "Q", 9), ("b", "P", 9), ("b", "Q", 9)]
    rows += [("b", "rare", 9), ("light", "P", 9)]
    path = write("in.csv", "user,item,time\n" + "".join(f"{u},{i},{t * DAY}\n" for u, i, t in rows))
    signals = {"window": "2d", "min_user_count": 2, "min_item_count": 2}
    assert set(read(path, "fitted_likes", signals)) == {(u, i) for u in "ab" for i in "PQ"}
    assert len(read(path, "seen", signals)) == len(rows)


def test_a_crawler_is_thinned_for_fitting_and_reported(job, read, write):
    path = write("in.csv", T_CSV + "".join(f"crawler,page{n}\n" for n in range(50)))
    thinned = read(path, "fitted_likes", {"max_history": 10})
    assert len(thinned) == len(T) + 10
    run = job("recommend", input=path, signals={"max_history": 10})
    assert run["counts"]["users_thinned"] == 1
    assert lists(run)["crawler"] == ["A", "B", "C", "D"]
    fitted = {row["item"] for row in table(run, "similar_items")}
    assert fitted == {item for _, item in thinned}


@pytest.mark.parametrize(
    ("name", "options", "pairs", "example"),
    [
        ("movietweetings-100k", {"columns": "user,item,rating,time"}, 100_000, "0086250"),
        ("ml-latest-small/ratings.csv", {}, 100_836, "1"),
    ],
)
def test_public_files_are_read_as_they_are(read, data, name, options, pairs, example):
    found = read(data / name, **options)
    assert len(found) == pairs
    assert example in {item for _, item in found}
