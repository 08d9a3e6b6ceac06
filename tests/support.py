"""Small tables, and ways to read results."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

PROJECT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "recsys_spark"]

T = [(f"u{n}", item) for n, own in enumerate(["AB", "AB", "AC", "BD", "A"], 1) for item in own]
T_CSV = "user,item\n" + "".join(f"{user},{item}\n" for user, item in T)
T_LISTS = {"u1": ["D", "C"], "u2": ["D", "C"], "u3": ["B"], "u4": ["A"], "u5": ["B", "C"]}
PLAIN = {"model.similarity": "cosine", "recommend.fallback": "none"}


def frame_of(spark, rows, columns="user item rating"):
    """Built from literals, which spares each read a pass through a Python worker."""

    def literal(value):
        return "null" if value is None else repr(value) + "D" * isinstance(value, float)

    listed = ",".join(f"({','.join(map(literal, row))})" for row in rows)
    names = ",".join(columns.split()[: len(rows[0])])
    return spark.sql(f"select * from values {listed} as given({names})")


def random_table(seed, users=60, items=30, density=0.25, rated=False):
    """A dense matrix with 0 for nothing, in which every user and item has an entry."""
    random = np.random.default_rng(seed)
    filled = random.random((users, items)) < 2 * density * random.random(items)
    filled[np.arange(users), np.arange(users) % items] = True
    filled[np.arange(items) % users, np.arange(items)] = True
    return 1.0 * filled * (random.integers(1, 6, filled.shape) if rated else 1)


def rows_of(matrix):
    rated = matrix.max() > 1
    return [
        (int(user), int(item), *[float(matrix[user, item])] * int(rated))
        for user, item in np.argwhere(matrix)
    ]


def csv_of(matrix):
    rows = rows_of(matrix)
    header = ["user", "item", "rating"][: len(rows[0])]
    return "".join(",".join(map(str, row)) + "\n" for row in [header, *rows])


def table(result, name=None):
    """A Spark DataFrame, or the table `name` of a run, as a list of dictionaries."""
    if name is None:
        return [row.asDict(recursive=True) for row in result.collect()]
    folder = result["folder"] if isinstance(result, dict) else result
    return pq.read_table(f"{folder}/{name}").to_pylist()


def grouped(rows, owner="user", shown="item"):
    lists = {}
    for row in sorted(rows, key=lambda row: row["rank"]):
        lists.setdefault(row[owner], []).append(row[shown])
    return lists


def lists(result):
    is_run = isinstance(result, dict | Path)
    return grouped(table(result, "recommendations" if is_run else None))


def metrics(manifest):
    rows = pd.DataFrame(table(manifest, "metrics"))
    return rows.set_index(["model", "metric"])["value"].to_dict()


def assert_best(rows, expected, n, columns=("user", "item", "score"), least=1e-6):
    """Each list holds the n best cells of its row of `expected`. Equal ones may swap."""
    owner, shown, value = columns
    items, scores = grouped(rows, owner, shown), grouped(rows, owner, value)
    for row, cells in enumerate(expected):
        best = np.sort(cells[cells > least])[::-1][:n]
        found = [score for score in scores.get(row, []) if score > least]
        assert found == pytest.approx(best, rel=2e-4, abs=2e-5)
        assert cells[items.get(row, [])[: len(found)]] == pytest.approx(best, rel=2e-4, abs=2e-5)
        assert len(set(items.get(row, []))) == len(items.get(row, []))


def assert_same_lists(first, second):
    """The same scores at every rank, and the same items except where scores all but tie."""
    scores = [grouped(rows, shown="score") for rows in (first, second)]
    items = [grouped(rows) for rows in (first, second)]
    assert scores[0].keys() == scores[1].keys()
    for user, own in scores[0].items():
        assert own == pytest.approx(scores[1][user], rel=1e-4, abs=1e-5)
        for place, score in enumerate(own[:-1]):
            if np.isclose(own, score, rtol=2e-4, atol=2e-5).sum() == 1:
                assert items[0][user][place] == items[1][user][place]


@contextmanager
def sql_setting(spark, key, value):
    before = spark.conf.get(key)
    spark.conf.set(key, value)
    try:
        yield
    finally:
        spark.conf.set(key, before)


def command(*arguments, program=COMMAND, cwd=None, **environment):
    line = [*map(str, program), *map(str, arguments)]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | environment
    return subprocess.run(line, capture_output=True, text=True, cwd=cwd, env=environment)
