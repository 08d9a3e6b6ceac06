"""Files on a local or mounted disk, which Spark's tasks open themselves.

Spark's readers make a JVM row of every line on its way to Python, which takes several times as
long as all the rest of a scan. They stay in use for other file systems, and for careful scans.
"""

import codecs
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from recsys_spark.data.delimited import parse_stream
from recsys_spark.data.dialect import Dialect
from recsys_spark.data.ids import arrow_type
from recsys_spark.data.table import Decoded, FrameTable, Scan
from recsys_spark.errors import InputError

# The types on which Spark's and Arrow's Parquet readers always agree.
PLAIN_TYPES = {"long", "integer", "short", "double", "float", "string"}
PIECE_BYTES = 8 << 20
TASK_BYTES = 256 << 20
BATCH_ROWS = 1 << 18

# Reads the n-th of m pieces of a file.
PieceReader = Callable[[Path, int, int], Iterable[pa.Table]]


class LocalParquetTable(FrameTable):
    def scans(self, columns: list[str], where: str | None, careful: bool) -> list[Scan]:
        kinds = [self.type_of(column) for column in columns]
        if careful or where or any(kind.typeName() not in PLAIN_TYPES for kind in kinds):
            return super().scans(columns, where, careful)
        paths = sorted(Path(unquote(urlsplit(uri).path)) for uri in self.source.inputFiles())
        if any(f"/{column}=" in str(path) for path in paths for column in columns):
            return super().scans(columns, where, careful)  # a partition column is in no file
        schema = pa.schema(zip(columns, map(arrow_type, kinds), strict=True))
        return [_scan(self.source.sparkSession, paths, partial(_parquet_piece, schema))]


def text_scan(spark: SparkSession, paths: list[Path], dialect: Dialect, wanted: list[int]) -> Scan:
    return _scan(spark, paths, partial(_text_piece, dialect, wanted))


def _scan(spark: SparkSession, paths: list[Path], read: PieceReader) -> Scan:
    sizes = [path.stat().st_size for path in paths]
    shares = [-(-size // PIECE_BYTES) for size in sizes]
    pieces = [(path, n, m) for path, m in zip(paths, shares, strict=True) for n in range(m)]
    cores = spark.sparkContext.defaultParallelism
    tasks = max(1, min(len(pieces), cores * -(-sum(sizes) // (cores * TASK_BYTES))))

    def decode(batches: Iterable[pa.RecordBatch]) -> Decoded:
        for path, n, m in (pieces[at] for batch in batches for at in batch["id"].to_pylist()):
            try:
                yield from ((str(path), table) for table in read(path, n, m))
            except (pa.ArrowException, OSError, KeyError, UnicodeError) as error:
                # A file may lack a column. The careful scan reads it, or names the cause.
                raise InputError(f"{path} cannot be read: {error}") from None

    return Scan(spark.range(0, len(pieces), 1, tasks), decode)


def _parquet_piece(schema: pa.Schema, path: Path, n: int, m: int) -> Iterable[pa.Table]:
    file = pq.ParquetFile(path, page_checksum_verification=True)
    groups = range(file.num_row_groups * n // m, file.num_row_groups * (n + 1) // m)
    for group in groups:
        for batch in file.iter_batches(BATCH_ROWS, [group], schema.names, use_threads=False):
            yield pa.table(batch.select(schema.names)).cast(schema)


def _text_piece(
    dialect: Dialect, wanted: list[int], path: Path, n: int, m: int
) -> Iterable[pa.Table]:
    """A piece starts after the line that crosses its first byte, and ends where the next starts."""
    size, edges = path.stat().st_size, []
    with path.open("rb") as file:
        for edge in (n, n + 1):
            file.seek(size * edge // m)
            edges.append(edge and file.tell() + len(file.readline()))
        file.seek(edges[0])
        data = file.read(edges[1] - edges[0]).removeprefix(codecs.BOM_UTF8)
    return parse_stream([pa.array([data], pa.large_binary())], dialect, wanted, whole=n == 0)
