"""What every kind of table offers to its readers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StringType

from recsys_spark.data.delimited import by_file
from recsys_spark.errors import InputError, SettingsError
from recsys_spark.spark.packed import struct

Decoded = Iterator[tuple[str | None, pa.Table]]


def _as_they_come(batches: Iterable[pa.RecordBatch]) -> Decoded:
    for batch in batches:
        for file, piece in by_file(batch):
            table = pa.Table.from_batches([piece])
            if "problem" in table.column_names and table["problem"].null_count < len(table):
                raise InputError(table["problem"].drop_null()[0].as_py())
            yield file, table.select([name for name in table.column_names if name[0] == "c"])


@dataclass(frozen=True)
class Scan:
    """A DataFrame, and how a task turns its batches into tables of the columns c0, c1, …

    As it comes, the DataFrame has those columns, and may have `file` and `problem` too.
    """

    frame: DataFrame
    decode: Callable[[Iterable[pa.RecordBatch]], Decoded] = _as_they_come

    def as_text(self, width: int) -> DataFrame:
        """The decoded rows back in Spark, with `file` and `problem`, for SQL to work on."""
        names = [*(f"c{place}" for place in range(width)), "file", "problem"]
        decode = self.decode
        if decode is _as_they_come:
            present = self.frame.columns
            return self.frame.select(
                [F.col(n) if n in present else F.lit(None).cast("string").alias(n) for n in names]
            )

        def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            try:
                for file, table in decode(batches):
                    extra = [pa.repeat(pa.scalar(v, pa.string()), len(table)) for v in (file, None)]
                    yield from pa.table([*table.columns, *extra], names=names).to_batches()
            except InputError as error:
                cells = [*[pa.nulls(1, pa.string())] * (width + 1), pa.array([str(error)])]
                yield pa.record_batch(cells, names=names)

        return self.frame.mapInArrow(task, struct(**dict.fromkeys(names, StringType())))


class Table(ABC):
    name: str
    columns: list[str]
    semicolons = False

    @abstractmethod
    def scans(self, columns: list[str], where: str | None, careful: bool) -> list[Scan]:
        """A `careful` scan is slower: it keeps each file whole, and names it."""

    @abstractmethod
    def type_of(self, column: str) -> DataType: ...

    def sample(self, column: str) -> list[str]:
        """Some of a column's first values, where they are known without a Spark job."""
        return []

    def frame(self, columns: list[str]) -> DataFrame | None:
        """The columns as c0, c1, …, with `problem`, or None for an empty file. For side tables."""
        frames = [scan.as_text(len(columns)) for scan in self.scans(columns, None, careful=True)]
        return reduce(DataFrame.union, frames).drop("file") if frames else None


class FrameTable(Table):
    """Typed columns: Parquet, ORC, a catalog table or the caller's DataFrame."""

    def __init__(self, name: str, frame: DataFrame, from_files: bool = False) -> None:
        self.name, self.source, self.from_files = name, frame, from_files
        self.columns = frame.columns

    def scans(self, columns: list[str], where: str | None, careful: bool) -> list[Scan]:
        source = filtered(self.source, where) if where else self.source
        chosen = [f"{quoted(name)} as c{place}" for place, name in enumerate(columns)]
        named = ["input_file_name() as file"] if careful and self.from_files else []
        return [Scan(source.selectExpr(*chosen, *named))]

    def type_of(self, column: str) -> DataType:
        return self.source.schema[column].dataType


class TextTable(Table):
    """Columns that are all text. `where` sees as numbers those that it treats as numbers."""

    @abstractmethod
    def text_scans(self, columns: list[str], careful: bool) -> list[Scan]: ...

    def type_of(self, column: str) -> DataType:
        return StringType()

    def scans(self, columns: list[str], where: str | None, careful: bool) -> list[Scan]:
        if not where:
            return self.text_scans(columns, careful)
        used = [name for name in self.columns if name and re.search(_mention(name), where, re.I)]
        places = range(len(columns), len(columns) + len(used))
        shown, problems = [], [F.col("problem")]
        for name, place in zip(used, places, strict=True):
            value = F.expr(f"nullif(c{place}, '')")
            if self._is_numeric(name, where):
                value, problem = _as_number(f"c{place}", name)
                problems.append(problem)
            shown.append(value.alias(name))
        kept = F.struct(*(f"c{place}" for place in range(len(columns))), "file").alias("_kept")
        scans = []
        for scan in self.text_scans([*columns, *used], careful):
            frame = scan.as_text(places.stop)
            frame = frame.select(*shown, kept, F.coalesce(*problems).alias("_problem"))
            frame = filtered(frame, f"_problem is not null or ({where}\n)")
            scans.append(Scan(frame.selectExpr("_kept.*", "_problem as problem")))
        return scans

    def _is_numeric(self, name: str, where: str) -> bool:
        # Left as text, "0.5" > 0 would be an error under ANSI mode and false without it.
        compared = rf"{_mention(name)}\s*(?:[<>=!]+|(?:not\s+)?(?:between|in\s*\(|r?i?like))\s*"
        if re.search(compared + "['\"]", where, re.I):
            return False
        values = [value for value in self.sample(name) if value]
        looks_numeric = all(re.fullmatch(r"-?(0|[1-9]\d*)([.,]\d+)?", value) for value in values)
        return bool(re.search(compared + r"[-.\d]", where, re.I) or (values and looks_numeric))


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def filtered(frame: DataFrame, where: str) -> DataFrame:
    try:
        return frame.where(where)
    except AnalysisException as error:
        reason = str(error).strip().split("\n")[0].split(" SQLSTATE")[0]
        raise SettingsError(f"input.where is not a condition on the input: {reason}") from None


def _mention(name: str) -> str:
    return rf"(?<![\w'\"])`?{re.escape(name)}`?(?![\w'\"])"


def _as_number(column: str, name: str) -> tuple[Column, Column]:
    unmarked = f"regexp_replace({column}, '^(-?[0-9]+),([0-9]{{1,2}})$', '$1.$2')"
    number = F.expr(f"try_cast({unmarked} as decimal(38, 12))")
    complaint = F.format_string(
        "%s: column %s holds '%s', which input.where needs as a number. Quote text values.",
        F.col("file"),
        F.lit(name),
        F.col(column),
    )
    return number, F.when(number.isNull() & (F.col(column) != ""), complaint)
