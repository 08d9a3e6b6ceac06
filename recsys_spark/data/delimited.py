"""Parse the lines that Spark hands to a task.

Spark splits and decompresses the files, and Arrow parses them. Spark's own CSV reader is slower,
and turns bytes that are not UTF-8 into one replacement character, which would merge ids.
"""

import codecs
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from recsys_spark.data.dialect import (
    LINE,
    UNIT_SEPARATOR,
    Dialect,
    encoding_complaint,
    parser_form,
)
from recsys_spark.errors import InputError

END_MARK = "\x02"
LONGEST_ROW = 64 << 20


def parse_lines(
    batches: Iterable[pa.RecordBatch], dialect: Dialect, wanted: list[int]
) -> Iterator[tuple[str | None, pa.Table]]:
    """Tables of the `wanted` columns as text, each with its file's name where that is known.

    Batches with a `file` column hold whole files in order. Others hold any lines.
    """
    pieces = (piece for batch in batches for piece in by_file(batch))
    for file, group in groupby(pieces, key=lambda piece: piece[0]):
        lines = (batch["line"] for _, batch in group)
        try:
            for table in parse_stream(lines, dialect, wanted, whole=file is not None):
                yield file, table
        except UnicodeError as error:
            raise InputError(f"{file} {encoding_complaint(error, dialect.encoding)}") from None
        except InputError as error:
            raise InputError(f"{file}: {error}") from None


def by_file(batch: pa.RecordBatch) -> Iterator[tuple[str | None, pa.RecordBatch]]:
    if "file" not in batch.schema.names:
        yield None, batch
        return
    runs, start = pc.run_end_encode(batch["file"]), 0
    for file, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
        yield file and unquote(file).removeprefix("file://"), batch.slice(start, end - start)
        start = end


def parse_stream(
    batches: Iterable[pa.Array], dialect: Dialect, wanted: list[int], whole: bool
) -> Iterator[pa.Table]:
    """A `whole` stream starts at the top of its file."""
    decoder = codecs.getincrementaldecoder(dialect.encoding)()
    preamble = [f"{line}\n".encode(dialect.encoding) for line in dialect.preamble]
    pending, to_skip = "", len(preamble) if whole else 0
    for lines in batches:
        if preamble and not whole:
            lines = lines.filter(pc.invert(pc.is_in(lines, pa.array(preamble, lines.type))))
        pending += decoder.decode(_joined(lines))
        for line in list(islice(LINE.finditer(pending), to_skip)):
            if line[0].endswith(("\r", "\n")):
                pending, to_skip = pending[len(line[0]) :], to_skip - 1
        end = pending.rfind("\n") + 1
        table = _parse(pending[:end], dialect, wanted)
        if table is not None:
            pending = pending[end:]
            yield table
        elif len(pending) > LONGEST_ROW:
            break
    table = _parse(pending + "\n", dialect, wanted)
    if table is None:
        raise InputError('a quote (") opens a field and never closes. Close it, or double it.')
    yield table


def _joined(lines: pa.Array) -> bytes:
    if not len(lines):
        return b""
    _, ends, data = lines.buffers()
    offsets = np.frombuffer(ends, np.int64 if pa.types.is_large_binary(lines.type) else np.int32)
    return bytes(data[offsets[lines.offset] : offsets[lines.offset + len(lines)]])


def _parse(text: str, dialect: Dialect, wanted: list[int]) -> pa.Table | None:
    """None if the text ends inside quotes, which shows as the end mark being swallowed."""
    text, delimiter = parser_form(text, dialect.separator)
    names = [str(place) for place in range(len(dialect.names))]
    chosen = [names[place] for place in dict.fromkeys(wanted)]
    data = f"\n{text}{delimiter.join([END_MARK] * len(names))}\n".encode()
    ragged: list[csv.InvalidRow] = []

    def note_ragged(row: csv.InvalidRow) -> str:
        if not ragged and row.text.replace(delimiter, "").strip(" \t\x1a"):
            ragged.append(row)
        return "skip"

    table = csv.read_csv(
        pa.py_buffer(data),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, invalid_row_handler=note_ragged
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(chosen, pa.string()),
            include_columns=chosen,
            check_utf8=False,
        ),
    )
    if not len(table) or table[0][-1].as_py() != END_MARK:
        return None
    for row in ragged:
        line = row.text.replace(UNIT_SEPARATOR, dialect.separator)[:200]
        raise InputError(
            f"the row {line!r} has {row.actual_columns} fields, not {len(names)}. "
            "Mend or remove it, and quote values that hold the separator."
        )
    columns = [table[names[place]].combine_chunks()[:-1] for place in wanted]
    if not text.isascii() or " " in text or (delimiter != "\t" and "\t" in text):
        columns = [pc.utf8_trim(column, " \t\xa0\ufeff") for column in columns]
    if delimiter != dialect.separator and '"' in text:
        columns = [pc.replace_substring(c, UNIT_SEPARATOR, dialect.separator) for c in columns]
    table = pa.table(columns, names=[f"c{place}" for place in range(len(wanted))])
    return _without_headers(table, dialect, wanted)


def _without_headers(table: pa.Table, dialect: Dialect, wanted: list[int]) -> pa.Table:
    """Files joined with `cat` repeat their header."""
    if not dialect.header:
        return table
    repeated = pa.scalar(True)
    for column, place in zip(table.columns[:3], wanted, strict=False):
        repeated = pc.and_(repeated, pc.equal(column, dialect.header[place]))
    return table.filter(pc.invert(repeated)) if pc.any(repeated).as_py() else table
