"""Look one user or item up in a run, with Spark only if the folder is not local."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from recsys_spark.errors import InputError
from recsys_spark.terminal.console import print_table, say
from recsys_spark.terminal.summary import print_summary

Row = dict[str, Any]


class LocalRuns:
    def text(self, path: str) -> str | None:
        return Path(path).read_text(encoding="utf-8") if Path(path).is_file() else None

    def rows(self, folder: str, column: str, ids: list[str]) -> list[Row] | None:
        import pyarrow as pa
        import pyarrow.compute as pc
        import pyarrow.parquet as pq

        if not Path(folder).is_dir():
            return None
        found: list[Row] = []
        for path in sorted(Path(folder).glob("*.parquet")):
            file = pq.ParquetFile(path)
            try:
                wanted = pa.array(ids, pa.string()).cast(file.schema_arrow.field(column).type)
            except pa.ArrowInvalid:
                return []  # no id of that column's type is written like this
            for group in range(file.num_row_groups):
                marks = pc.is_in(file.read_row_group(group, [column])[0], wanted)
                if pc.any(marks).as_py():
                    found += file.read_row_group(group).filter(marks).to_pylist()
        return found


class HadoopRuns:
    def __init__(self, spark: Any) -> None:
        from recsys_spark.spark.files import Files

        self.spark, self.files = spark, Files(spark)

    def text(self, path: str) -> str | None:
        return self.files.read_text(path)

    def rows(self, folder: str, column: str, ids: list[str]) -> list[Row] | None:
        if not self.files.exists(folder):
            return None
        frame = self.spark.read.parquet(folder)
        return [
            r.asDict(True) for r in frame.where(frame[column].cast("string").isin(ids)).collect()
        ]


@contextmanager
def opened(path: str) -> Iterator[tuple[LocalRuns | HadoopRuns, str]]:
    scheme = urlsplit(path).scheme
    if scheme in ("", "file") or Path(path).exists():
        yield LocalRuns(), urlsplit(path).path if scheme == "file" else path
    else:
        from recsys_spark.spark.session import command_session

        with command_session("local[2]") as spark:
            yield HadoopRuns(spark), path


def show(path: str, user: str | None = None, item: str | None = None) -> None:
    with opened(path.rstrip("/")) as (runs, root):
        latest = (runs.text(f"{root}/LATEST") or "").strip()
        folder = f"{root}/runs/{latest}" if latest else root
        manifest = runs.text(f"{folder}/manifest.json")
        if manifest is None:
            raise InputError(
                f"{path} has no published run. Give an output folder, or one of its runs."
            )
        if user is not None:
            _show_user(runs, folder, user)
        if item is not None:
            _show_item(runs, folder, item)
        if user is None and item is None:
            state = {"state": "published" if latest else "complete", "folder": folder}
            print_summary(json.loads(manifest) | state | {"repeated": False, "deleted": []})


def lists_of(runs: LocalRuns | HadoopRuns, folder: str, user: str) -> list[Row]:
    rows = _required(
        runs.rows(f"{folder}/recommendations", "user", [user]), folder, "list", "user", user
    )
    return sorted(rows[0].get("items", rows), key=lambda row: row["rank"])


def _show_user(runs: LocalRuns | HadoopRuns, folder: str, user: str) -> None:
    predictions = runs.rows(f"{folder}/predictions", "user", [user])
    if predictions is not None:
        rows = _required(predictions, folder, "prediction", "user", user)
        print_table(
            ["item", "prediction"], [[r["item"], f"{r['prediction']:.3f}"] for r in rows], [1]
        )
        return
    rows = lists_of(runs, folder, user)
    causes = [reason["item"] for row in rows for reason in row.get("reasons", [])]
    titles = _titles(runs, folder, [*(row["item"] for row in rows), *causes])
    columns: dict[str, list[Any]] = {
        "rank": [r["rank"] for r in rows],
        "item": [r["item"] for r in rows],
    }
    if titles:
        columns["title"] = [titles.get(row["item"], "") for row in rows]
    columns |= {"score": [f"{r['score']:.4f}" for r in rows], "source": [r["source"] for r in rows]}
    if causes:
        columns["because of"] = [
            ", ".join(
                f"{titles.get(r['item'], r['item'])} ({r['share']:.0%})" for r in row["reasons"]
            )
            for row in rows
        ]
    say(f"User {user}", "bold")
    print_table(list(columns), list(zip(*columns.values(), strict=True)))


def _show_item(runs: LocalRuns | HadoopRuns, folder: str, item: str) -> None:
    rows = _required(
        runs.rows(f"{folder}/similar_items", "item", [item]), folder, "neighbour", "item", item
    )
    rows.sort(key=lambda row: row["rank"])
    titles = _titles(runs, folder, [rows[0]["item"], *(row["neighbour"] for row in rows)])
    say(f"Item {item} {titles.get(rows[0]['item'], '')}", "bold")
    print_table(
        ["rank", "neighbour", *["title"] * bool(titles), "similarity"],
        [
            [
                r["rank"],
                r["neighbour"],
                *[titles.get(r["neighbour"], "")] * bool(titles),
                f"{r['similarity']:.4f}",
            ]
            for r in rows
        ],
    )


def _required(rows: list[Row] | None, folder: str, noun: str, role: str, wanted: str) -> list[Row]:
    if rows is None:
        raise InputError(
            f"{folder} has no {noun}s. They come from recommend, with a model that has them."
        )
    if not rows:
        raise InputError(
            f"{folder} has no {noun} for {role} {wanted}. Write the id as the input does."
        )
    return rows


def _titles(runs: LocalRuns | HadoopRuns, folder: str, items: list[Any]) -> dict[Any, str]:
    rows = runs.rows(f"{folder}/titles", "item", [str(item) for item in items])
    return {row["item"]: row["title"] for row in rows or []}
