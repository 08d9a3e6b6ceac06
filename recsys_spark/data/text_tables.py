"""Delimited text and JSON Lines as tables."""

import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from recsys_spark.data.columns import listed, matching, simplified
from recsys_spark.data.delimited import parse_lines
from recsys_spark.data.dialect import Dialect, Expectation, decoded, sniff
from recsys_spark.data.local import text_scan
from recsys_spark.data.table import Scan, TextTable, quoted
from recsys_spark.errors import InputError
from recsys_spark.spark.files import PLAIN_TEXT, Entry, Files, local_path, unglobbed
from recsys_spark.spark.packed import struct

HEAD = 16 << 10
LONGEST_HEAD = 16 << 20


def shown(path: str) -> str:
    return str(local_path(path) or path)


def first_lines(files: Files, entry: Entry, encoding: str, lines: int) -> tuple[str, str]:
    """About `lines` whole lines from the top of a file, and its encoding."""
    size = HEAD
    while True:
        head = files.head(entry.path, size)
        text, encoding = decoded(shown(entry.path), head, encoding)
        if len(head) < size:
            return text, encoding
        if max(text.count("\n"), text.count("\r")) >= lines or size >= LONGEST_HEAD:
            return text[: max(text.rfind("\n"), text.rfind("\r")) + 1] or text, encoding
        size *= 8


class DelimitedTable(TextTable):
    """Each file is read by its own header, so the order of columns may differ between files."""

    def __init__(
        self,
        spark: SparkSession,
        files: Files,
        name: str,
        found: list[Entry],
        expected: Expectation,
    ) -> None:
        self.spark, self.name, self.never_split = spark, name, files.never_split
        self.groups: dict[Dialect, list[Entry]] = defaultdict(list)

        def dialect_of(entry: Entry) -> Dialect | None:
            head = first_lines(files, entry, expected.settings.encoding, 10)
            return sniff(shown(entry.path), *head, expected)

        with ThreadPoolExecutor(16) as pool:  # each read mostly waits
            for entry, dialect in zip(found, pool.map(dialect_of, found), strict=True):
                if dialect:
                    self.groups[dialect].append(entry)
        if not self.groups and len(expected.roles) > 1:
            raise InputError(f"{name} is empty. Point the job at a table with rows.")
        self.columns = list(next(iter(self.groups)).names if self.groups else expected.roles)
        for dialect in self.groups:
            known = {simplified(column) for column in self.columns}
            self.columns += [column for column in dialect.names if simplified(column) not in known]
        self.semicolons = any(dialect.separator == ";" for dialect in self.groups)

    def sample(self, column: str) -> list[str]:
        holding = [(d.sample, d.names.index(column)) for d in self.groups if column in d.names]
        return [row[place] for rows, place in holding for row in rows]

    def text_scans(self, columns: list[str], careful: bool) -> list[Scan]:
        scans = []
        for dialect, entries in self.groups.items():
            wanted = [self._place(dialect, entries[0], column) for column in columns]
            whole = careful or not dialect.splittable
            plain = (local_path(e.path) for e in entries if e.name.lower().endswith(PLAIN_TEXT))
            paths = [path for path in plain if path]
            if not whole and len(paths) == len(entries):
                scans.append(text_scan(self.spark, paths, dialect, wanted))
                continue
            frame = self._whole_files(entries) if whole else self._lines(entries, whole=False)
            scans.append(Scan(frame, partial(parse_lines, dialect=dialect, wanted=wanted)))
        return scans

    def _place(self, dialect: Dialect, entry: Entry, column: str) -> int:
        found = matching(dialect.names, column)
        if len(found) != 1:
            raise InputError(
                f"{shown(entry.path)} has {len(found) or 'no'} columns named {column}. Its columns "
                f"are {listed(dialect.names)}. Mend it, or leave it out with a glob like '*.csv'."
            )
        return dialect.names.index(found[0])

    def _lines(self, entries: list[Entry], whole: bool) -> DataFrame:
        # Splitting at LF alone keeps every other byte, whatever the encoding or the quoting.
        paths = [unglobbed(entry.path) for entry in entries]
        lines = self.spark.read.text(paths, lineSep="\n" if whole else None)
        named = ["input_file_name() as file"] if whole else []
        return lines.selectExpr("concat(cast(value as binary), x'0A') as line", *named)

    def _whole_files(self, entries: list[Entry]) -> DataFrame:
        small = [entry for entry in entries if entry.size <= self.never_split]
        frames = [self._lines([e], True).coalesce(1) for e in entries if e.size > self.never_split]
        return reduce(DataFrame.union, frames + ([self._lines(small, True)] if small else []))


class JsonTable(TextTable):
    """One object a line, or one array of objects a file. The first rows give the columns."""

    def __init__(
        self, spark: SparkSession, name: str, found: list[Entry], text: str, encoding: str
    ):
        self.spark, self.name, self.encoding = spark, name, encoding
        self.paths = [unglobbed(entry.path) for entry in found]
        self.is_array = text.lstrip().startswith("[")
        self.rows: list[dict[str, object]] = []
        decoder, at = json.JSONDecoder(), text.find("{")
        while at >= 0:
            try:
                row, end = decoder.raw_decode(text, at)
            except ValueError:
                break  # the sample's end, or a fault that the real read will report
            self.rows.append(row)
            at = text.find("{", end)
        if not self.rows:
            raise InputError(f"{name} does not start with a JSON object: {text[:80]!r}. Mend it.")
        self.columns = list(dict.fromkeys(key for row in self.rows for key in row))

    def sample(self, column: str) -> list[str]:
        return [str(row[column]) for row in self.rows if row.get(column) is not None]

    def text_scans(self, columns: list[str], careful: bool) -> list[Scan]:
        fields = [*dict.fromkeys(columns), "_unparsed"]
        for column in columns:
            if any(isinstance(row.get(column), dict | list) for row in self.rows):
                raise InputError(f"{self.name}: {column} holds nested JSON, not one value a row.")
        options = {"columnNameOfCorruptRecord": "_unparsed", "multiLine": str(self.is_array)}
        if self.encoding != "utf-8":
            if self.encoding not in ("iso8859-1", "ascii") and not self.is_array:
                raise InputError(
                    f"{self.name}: JSON Lines must be UTF-8. Save it in that encoding."
                )
            options["encoding"] = self.encoding
        schema = struct(**dict.fromkeys(fields, StringType()))
        frame = self.spark.read.schema(schema).options(**options).json(self.paths)
        file = F.input_file_name() if careful else F.lit(None).cast("string")
        complaint = F.concat(
            file if careful else F.lit(""),
            F.lit(" has a row that is not one JSON object in UTF-8. Mend or remove it: "),
            F.substring("_unparsed", 1, 200).cast("binary").cast("string"),
        )
        chosen = [F.col(quoted(name)).alias(f"c{place}") for place, name in enumerate(columns)]
        readable = F.regexp_replace(complaint, "[^ -~]", "?")
        return [Scan(frame.select(*chosen, file.alias("file"), readable.alias("problem")))]
