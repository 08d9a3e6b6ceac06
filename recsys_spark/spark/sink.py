"""Steps whose rows go straight to a Parquet folder."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from recsys_spark.spark.files import local_path
from recsys_spark.spark.packed import Step
from recsys_spark.spark.resources import is_local

# Where the rows of a given schema go.
Sink = Callable[[StructType], Step[Any]]
GROUP_ROWS = 1 << 20


class Layout(NamedTuple):
    """The options that suit a kind of table, for each of the two writers."""

    arrow: dict[str, Any]
    spark: dict[str, str]


TABLE = Layout({"use_dictionary": ["rank", "source"]}, {})
# A record takes megabytes, so Spark must look at its buffers after each one.
RECORDS = Layout(
    {"compression": "none", "use_dictionary": False, "write_statistics": False},
    {
        "compression": "none",
        "parquet.enable.dictionary": "false",
        "parquet.column.statistics.enabled": "false",
        "parquet.page.size.row.check.min": "1",
        "parquet.page.size.row.check.max": "1",
        "parquet.block.size": str(16 << 20),
    },
)


def to_frame(schema: StructType) -> Step[Any]:
    return Step(schema=schema)


def to_parquet(folder: str, layout: Layout = TABLE) -> Sink:
    """`folder` is a new one, given as Hadoop qualifies it."""
    return lambda schema: _Writing(schema=schema, folder=folder, layout=layout)


@dataclass(frozen=True)
class _Writing(Step[Any]):
    """Runs at once. On one machine Arrow writes the files, several times faster than Spark."""

    folder: str = ""
    layout: Layout = TABLE

    def run(self, frame: DataFrame, work: Callable[[Iterator[Any]], Iterable[Any]]) -> DataFrame:
        from pyspark.sql.pandas.types import to_arrow_schema

        folder = local_path(self.folder)
        if not (folder and is_local(frame.sparkSession.sparkContext.master or "")):
            rows = super().run(frame, work)
            rows.write.options(**self.layout.spark).parquet(self.folder)
            return rows
        folder.mkdir(parents=True)
        form = (to_arrow_schema(self.schema), self.layout.arrow)
        writing = Step[Any]().run(frame, lambda batches: _write(folder, *form, work(batches)))
        writing.collect()
        (folder / "_SUCCESS").touch()
        return writing


def _write(
    folder: Path, schema: pa.Schema, options: dict[str, Any], batches: Iterable[pa.RecordBatch]
) -> list[Any]:
    context = TaskContext.get()
    path = folder / f"part-{context.partitionId() if context else 0:05}.parquet"
    with pq.ParquetWriter(path, schema, store_schema=False, **options) as writer:
        for batch in batches:
            writer.write_table(pa.table(batch).cast(schema), GROUP_ROWS)
    return []
