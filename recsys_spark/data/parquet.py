"""Parquet on a local or mounted disk, decoded by Arrow inside Spark's tasks.

Spark's reader turns columns into rows and back on their way to Python, which takes longer than
all the rest of a scan.
"""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

from recsys_spark.data.ids import arrow_type
from recsys_spark.data.table import Decoded, FrameTable, Scan
from recsys_spark.errors import InputError

# The types on which the two readers always agree.
PLAIN_TYPES = {"long", "integer", "short", "double", "float", "string"}
PIECE_BYTES = 32 << 20
TASK_BYTES = 256 << 20
BATCH_ROWS = 1 << 18

# A file, and n and m: every m-th of its row groups from the n-th on.
Piece = tuple[str, int, int]


class LocalParquetTable(FrameTable):
    """What Arrow cannot read as it stands, such as a partition column, is left to Spark."""

    def scans(self, columns: list[str], where: str | None, careful: bool) -> list[Scan]:
        kinds = [self.type_of(column) for column in columns]
        if careful or where or any(kind.typeName() not in PLAIN_TYPES for kind in kinds):
            return super().scans(columns, where, careful)
        paths = sorted(unquote(urlsplit(uri).path) for uri in self.source.inputFiles())
        sizes = [Path(path).stat().st_size for path in paths]
        shares = [-(-size // PIECE_BYTES) for size in sizes]
        pieces = [(path, n, m) for path, m in zip(paths, shares, strict=True) for n in range(m)]
        spark = self.source.sparkSession
        cores = spark.sparkContext.defaultParallelism
        tasks = max(1, min(len(pieces), cores * -(-sum(sizes) // (cores * TASK_BYTES))))
        schema = pa.schema(zip(columns, map(arrow_type, kinds), strict=True))
        return [Scan(spark.range(0, len(pieces), 1, tasks), partial(_decode, pieces, schema))]


def _decode(pieces: list[Piece], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Decoded:
    for path, first, step in (pieces[at] for batch in batches for at in batch["id"].to_pylist()):
        try:
            file = pq.ParquetFile(path, page_checksum_verification=True)
            groups = range(first, file.num_row_groups, step)
            for batch in file.iter_batches(BATCH_ROWS, groups, schema.names, use_threads=False):
                yield path, pa.table(batch.select(schema.names)).cast(schema)
        except (pa.ArrowException, OSError, KeyError) as error:
            raise InputError(f"{path} cannot be read: {error}") from None
