"""Reading cells and lines, without Spark."""

import csv
import io

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys_spark import InputError
from recsys_spark.data.delimited import parse_lines
from recsys_spark.data.dialect import Expectation, decoded, sniff
from recsys_spark.data.ids import converted, places_in
from recsys_spark.data.settings import InputSettings
from recsys_spark.data.values import numbers, seconds

NOON = 1_700_049_600  # 2023-11-15 12:00 UTC
IDS = st.text("ab7é東 ,;\"'\n|", min_size=1, max_size=6).filter(lambda text: text == text.strip())


def parsed(content, batch=3, **settings):
    """The user and item of each row, fed in a few lines at a time, as Spark would."""
    expected = Expectation(InputSettings(**settings))
    dialect = sniff("file", *decoded("file", content, expected.settings.encoding), expected)
    lines = [line + b"\n" for line in content.split(b"\n")]
    pieces = (lines[at : at + batch] for at in range(0, len(lines), batch))
    batches = (pa.record_batch({"line": piece, "file": ["file"] * len(piece)}) for piece in pieces)
    names = [name.lower() for name in dialect.names]
    tables = parse_lines(batches, dialect, [names.index("user"), names.index("item")])
    return [(row["c0"], row["c1"]) for _, table in tables for row in table.to_pylist()]


@given(
    st.lists(st.tuples(IDS, IDS), min_size=1, max_size=12),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(1, 5),
)
def test_what_pythons_csv_writes_comes_back_as_typed(rows, separator, end, batch):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end).writerows([("user", "item"), *rows])
    assert parsed(text.getvalue().encode(), batch) == rows


@pytest.mark.parametrize(
    "content",
    [
        b"user::item\nu1::A\nu2::B",
        b"\xef\xbb\xbfuser,item\r\nu1,A\r\nu2,B\r\n",
        b"user,item\ru1,A\ru2,B\r",
        b"\nuser,item\n\nu1,A\n  \nu2,B\n\n",
        b"Orders as exported\n\n USER , Item \nu1 , A\nu2, B\n",
        b"sep=;\nuser;item\nu1;A\nu2;B\n",
        b"user,item\nu1,A,\nu2,B,\n",
        b"user,item\nu1,A\nuser,item\nu2,B\n",
        "user\titem\r\nu1\tA\r\nu2\tB\r\n".encode("utf-16"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content):
    assert parsed(content) == [("u1", "A"), ("u2", "B")]


def test_a_headerless_file_keeps_its_first_row():
    assert parsed(b"1\t007\t5\n2\t7\t4\n", columns="user,item,rating") == [("1", "007"), ("2", "7")]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"user,item\nu1,A\nu2,B,C\nu3,D\n", "'u2,B,C' has 3 fields"),
        (b'user,item\nu1,"A\nu2,B\n', "never closes"),
        ("user,item\nu1,Beyoncé\n".encode("cp1252"), "input.encoding"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(content, complaint):
    with pytest.raises(InputError, match=complaint):
        parsed(content)


def test_numbers_as_people_write_them():
    texts = ["4,5", " 3 ", "1,234.5", "1.234,5", "\N{MINUS SIGN}2", "1e3", "", "NA"]
    expected = [4.5, 3, 1234.5, 1234.5, -2, 1000, np.nan, np.nan]
    np.testing.assert_array_equal(numbers(pa.array(texts), "n", None), expected)
    assert numbers(pa.array(["1,234"]), "n", ",").tolist() == [1.234]


@pytest.mark.parametrize("value", ["four", "NaN", "inf", "1,234", float("nan"), float("inf")])
def test_a_bad_or_ambiguous_number_is_quoted(value):
    with pytest.raises(InputError, match=f"column stars holds '?{value}"):
        numbers(pa.array([value]), "stars", None)


@pytest.mark.parametrize(
    "column",
    [
        *([NOON * 1000**power] for power in range(4)),
        [str(NOON)],
        ["2023-11-15 12:00"],
        ["2023-11-15T13:00:00+01:00"],
        ["15/11/2023 12:00"],
        ["11/15/2023 12:00"],
        ["20231115120000"],
        pa.array([NOON * 10**9], pa.timestamp("ns")),
    ],
)
def test_every_form_of_a_time_is_the_same_moment(column):
    assert seconds(pa.array(column), "time", None) == pytest.approx([NOON], abs=1e-3)


def test_a_date_that_could_be_day_or_month_first_needs_a_format():
    with pytest.raises(InputError, match="day-first or month-first.*input.time_format"):
        seconds(pa.array(["01/02/1970"]), "time", None)
    assert seconds(pa.array(["01/02/1970"]), "time", "%m/%d/%Y").tolist() == [86_400]


def test_ids_of_other_types_match_by_their_text():
    assert places_in(pa.array(["42", "042", "7.0"]), pa.array([7, 42])).tolist() == [1, -1, 0]
    assert converted(pa.array(["42", "x", "300"]), pa.int8()).to_pylist() == [42, None, None]
