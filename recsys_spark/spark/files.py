"""Small files and folders on any file system that Spark can reach, through Hadoop's API."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from recsys_spark.errors import InputError

# Here a write appears whole or not at all, while a rename is a copy and a delete.
OBJECT_STORES = {"s3", "s3a", "s3n", "gs", "oss", "cos", "cosn"}
PLAIN_TEXT = (".csv", ".tsv", ".txt", ".dat", ".json", ".jsonl")  # never compressed


class Entry(NamedTuple):
    path: str
    size: int
    is_folder: bool

    @property
    def name(self) -> str:
        return self.path.rsplit("/", 1)[-1]


class Files:
    def __init__(self, spark: SparkSession) -> None:
        session: Any = spark
        self._jvm = session._jvm
        self._gateway = session.sparkContext._gateway
        self._state = session._jsparkSession.sessionState()
        self._conf = self._state.newHadoopConf()
        self._hadoop = self._jvm.org.apache.hadoop
        self._new_path = self._hadoop.fs.Path

    def _locate(self, path: str) -> tuple[Any, Any]:
        try:
            place = self._new_path(path)
            return place.getFileSystem(self._conf), place
        except Exception as error:
            raise InputError(
                f"Spark cannot reach {path}: {java_reason(error)}. Check the path, and that "
                "Spark has the connector and the credentials for its file system."
            ) from error

    @property
    def never_split(self) -> int:
        """The size up to which Spark's readers leave a file in one piece."""
        conf = self._state.conf()
        return int(min(conf.filesOpenCostInBytes(), conf.filesMaxPartitionBytes()))

    def absolute(self, path: str) -> str:
        system, place = self._locate(path)
        return str(system.makeQualified(place).toString())

    def exists(self, path: str) -> bool:
        system, place = self._locate(path)
        return bool(system.exists(place))

    def is_file(self, path: str) -> bool:
        system, place = self._locate(path)
        return bool(system.isFile(place))

    def matching(self, pattern: str) -> list[Entry]:
        """The file or folder of this name, or else those that it matches as a glob."""
        system, place = self._locate(pattern)
        found = [system.getFileStatus(place)] if system.exists(place) else system.globStatus(place)
        return sorted(_entry(status) for status in found or [])

    def children(self, folder: str) -> list[Entry]:
        system, place = self._locate(folder)
        found = system.listStatus(place) if system.exists(place) else []
        return sorted(_entry(status) for status in found)

    def delete(self, path: str) -> None:
        system, place = self._locate(path)
        system.delete(place, True)

    def head(self, path: str, size: int) -> bytes:
        """The first bytes of a file, decompressed as Spark would."""
        system, place = self._locate(path)
        stream = system.open(place)
        try:
            if not path.lower().endswith(PLAIN_TEXT):
                codec = self._hadoop.io.compress.CompressionCodecFactory(self._conf).getCodec(place)
                stream = codec.createInputStream(stream) if codec else stream
            return bytes(stream.readNBytes(size))
        finally:
            stream.close()

    def read_text(self, path: str) -> str | None:
        return self.head(path, 1 << 30).decode() if self.exists(path) else None

    def read_json(self, path: str) -> Any:
        text = self.read_text(path)
        return None if text is None else json.loads(text)

    def write_json(self, path: str, value: Any) -> None:
        self.write_text(path, json.dumps(value, indent=2, ensure_ascii=False, default=str) + "\n")

    def write_text(self, path: str, text: str) -> None:
        """Create or replace a file so that a reader sees all of the old or all of the new."""
        system, place = self._locate(path)
        if not system.exists(place.getParent()):
            system.mkdirs(place.getParent())
        # A mount table hides which file system really holds the folder.
        folder = system.resolvePath(place.getParent()).toString()
        system, place = self._locate(f"{folder}/{place.getName()}")
        scheme = system.getUri().getScheme()
        if scheme in OBJECT_STORES:
            _put(system, place, text)
            return
        draft = self._new_path(f"{folder}/_{place.getName()}.{uuid.uuid4().hex}")
        if scheme == "file":
            # Past the checksum layer, whose second file cannot be replaced in the same step.
            system.delete(system.getChecksumFile(place), False)
            system = system.getRawFileSystem()
        try:
            _put(system, draft, text)
            if scheme == "file":
                if not system.rename(draft, place):
                    raise OSError(f"{path} could not be replaced")
            else:
                rename = getattr(self._hadoop.fs, "Options$Rename")
                overwrite = self._gateway.new_array(rename, 1)
                overwrite[0] = rename.OVERWRITE
                context = self._hadoop.fs.FileContext.getFileContext(place.toUri(), self._conf)
                context.rename(draft, place, overwrite)
        except BaseException:
            system.delete(draft, False)
            raise

    def write_table(self, folder: str, table: pa.Table) -> None:
        """Write a table that the driver holds as a Parquet folder, without a Spark job."""
        system, place = self._locate(f"{folder}/part-00000.parquet")
        with self._scratch_file() as (local, local_place):
            pq.write_table(table, local)
            system.copyFromLocalFile(False, True, local_place, place)

    def read_table(self, folder: str) -> pa.Table:
        system, place = self._locate(f"{folder}/part-00000.parquet")
        with self._scratch_file() as (local, local_place):
            system.copyToLocalFile(False, place, local_place, True)
            return pq.ParquetFile(local).read()

    @contextmanager
    def _scratch_file(self) -> Iterator[tuple[Path, Any]]:
        with TemporaryDirectory() as folder:
            local = Path(folder, "table.parquet")
            yield local, self._new_path(f"file://{local}")


def java_reason(error: BaseException) -> str:
    """The first line of a JVM error's innermost cause."""
    if not isinstance(error, Py4JJavaError):
        return str(error).strip().split("\n")[0]
    cause = error.java_exception
    while cause.getCause() is not None:
        cause = cause.getCause()
    return str(cause.getMessage() or cause.toString()).split("\n")[0]


def local_path(path: str) -> Path | None:
    """Where Python finds a path that Hadoop has qualified, if it is on a local or mounted disk."""
    return Path(path.removeprefix("file:")) if path.startswith("file:") else None


def unglobbed(path: str) -> str:
    """A path in the form that Spark's readers, which expand globs, take literally."""
    return "".join(f"\\{char}" if char in "\\*?[]{}" else char for char in path)


def _put(system: Any, place: Any, text: str) -> None:
    stream = system.create(place, True)
    try:
        stream.write(bytearray(text.encode()))
    finally:
        stream.close()


def _entry(status: Any) -> Entry:
    return Entry(status.getPath().toString(), status.getLen(), status.isDirectory())
