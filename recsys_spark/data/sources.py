"""Open a path or a catalog name as a table, whatever its format."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import SparkSession

from recsys_spark.data.dialect import Expectation
from recsys_spark.data.local import LocalParquetTable
from recsys_spark.data.table import FrameTable, Table
from recsys_spark.data.text_tables import DelimitedTable, JsonTable, first_lines, shown
from recsys_spark.errors import InputError
from recsys_spark.spark.files import Entry, Files, java_reason, local_path, unglobbed

CATALOG = "table:"
COLUMNAR = {b"PAR1": "parquet", b"ORC\n": "orc", b"ORC\0": "orc"}
UNREADABLE = {b"PK\x03\x04": "a zip archive or a workbook", b"\xd0\xcf\x11\xe0": "a workbook"}
TABLE_FORMATS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
# Failures of a read that lie with the data. Any other, such as a lost executor, is not bad input.
DATA_FAULTS = re.compile(
    r"CAST_INVALID_INPUT|FAILED_READ_FILE|CANNOT_READ_FILE_FOOTER|CANNOT_MERGE|PARQUET_|"
    r"not a Parquet file|Parquet column cannot be converted|Illegal Parquet type|Failed merging|"
    r"Malformed ORC|Unexpected end of input stream|ZipException|not a gzip file|DIVIDE_BY_ZERO|"
    r"Conflicting (directory|partition)|UNABLE_TO_INFER_SCHEMA|AccessControlException"
)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn Spark's complaints about a table into an InputError."""
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        text = str(error)
        if not DATA_FAULTS.search(text):
            raise
        file = re.search(r"(?:reading file|footer for file:?) (?:file:/+(?=/))?(\S+?)\.? ", text)
        remedy = "Mend or remove the file"
        if "NANOS" in text:
            remedy = "Start Spark with spark.sql.legacy.parquet.nanosAsLong=true"
        elif re.search("CAST_INVALID_INPUT|DIVIDE_BY_ZERO", text):
            remedy = "Check input.where"
        reason = java_reason(error).split(" SQLSTATE")[0][:400].rstrip(".")
        raise InputError(
            f"{file[1] if file else name} cannot be read: {reason}. {remedy}."
        ) from None


def open_table(spark: SparkSession, path: str, expected: Expectation) -> Table:
    if path.startswith(CATALOG):
        try:
            return FrameTable(path, spark.table(path.removeprefix(CATALOG)))
        except AnalysisException as error:
            raise InputError(f"{path} cannot be read: {java_reason(error)}") from None
    files = Files(spark)
    matches = files.matching(path)
    if not matches:
        raise InputError(f"{path} does not exist. Give a file, a folder, a glob or table:NAME.")
    if len(matches) > 1:
        matches = [entry for entry in matches if not _is_hidden(entry)] or matches
    _refuse_table_formats(files, path, matches)
    first = next(_data_files(files, matches), None)
    if first is None and len(expected.roles) > 1:
        raise InputError(f"{path} is empty. Point the job at a table with rows.")
    with blaming(path):
        magic = files.head(first.path, 4) if first else b""
        if first and magic in UNREADABLE:
            raise InputError(f"{shown(first.path)} is {UNREADABLE[magic]}. Save it as CSV.")
        orc = first and magic.startswith(b"ORC") and first.name.endswith(".orc")
        if form := "orc" if orc else COLUMNAR.get(magic):
            return _columnar(spark, files, path, matches, form)
        found = list(_data_files(files, matches))
        if first and (magic.lstrip()[:1] in (b"{", b"[") or "json" in first.name.lower()):
            text, encoding = first_lines(files, first, expected.settings.encoding, 1000)
            if re.match(r"\s*(\[\s*)?\{\s*\"", text) or first.name.endswith(("json", "jsonl")):
                return JsonTable(spark, path, found, text, encoding)
        return DelimitedTable(spark, files, path, found, expected)


def _columnar(spark: SparkSession, files: Files, path: str, found: list[Entry], form: str) -> Table:
    # Spark reads folders named column=value as partitions, and silently skips any other.
    inner = [
        child
        for entry in found[:20]
        if entry.is_folder
        for child in files.children(entry.path)
        if child.is_folder and not _is_hidden(child)
    ]
    base = re.match(r"(.*?)/[^/]+=", found[0].path)
    reader = spark.read.format(form).option("mergeSchema", True)
    if any("=" not in child.name for child in inner):
        reader = reader.option("recursiveFileLookup", True)
    elif len(found) > 1 and base and all(entry.path.startswith(base[1]) for entry in found):
        reader = reader.option("basePath", base[1])
    local = form == "parquet" and all(local_path(entry.path) for entry in found)
    frame = reader.load([unglobbed(entry.path) for entry in found])
    return (LocalParquetTable if local else FrameTable)(path, frame, from_files=True)


def _is_hidden(entry: Entry) -> bool:
    return entry.name.startswith(("_", ".", "~$")) and "=" not in entry.name


def _data_files(files: Files, entries: list[Entry]) -> Iterator[Entry]:
    for entry in entries:
        if entry.is_folder:
            visible = [child for child in files.children(entry.path) if not _is_hidden(child)]
            yield from _data_files(files, visible)
        elif entry.name.startswith(("_", ".")):
            raise InputError(f"Spark skips files named like {entry.name}. Rename it.")
        elif entry.size:
            yield entry


def _refuse_table_formats(files: Files, path: str, matches: list[Entry]) -> None:
    """Such a folder keeps deleted files, which a plain read would bring back."""
    for entry in matches[:1]:
        folder = entry.path if entry.is_folder else entry.path.rsplit("/", 1)[0]
        root = re.sub(r"(/data)?(/[^/]+=[^/]*)*$", "", folder)
        for marker, form in TABLE_FORMATS.items():
            if any(files.matching(f"{unglobbed(place)}/{marker}") for place in {folder, root}):
                raise InputError(
                    f"{path} belongs to a {form} table, whose files alone are not its rows. "
                    "Read it through Spark's catalog, as --input table:NAME."
                )
