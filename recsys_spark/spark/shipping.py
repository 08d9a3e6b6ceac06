"""Archives of this package and its libraries, for executors that have nothing installed."""

import hashlib
import os
import sys
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from recsys_spark.errors import SetupError
from recsys_spark.spark.java import cache_folder

PACKAGE = Path(__file__).parent.parent
FROM_SPARK = {"pyspark", "py4j"}


def packed_code() -> Path:
    paths = [p for p in sorted(PACKAGE.rglob("*")) if p.is_file() and "__pycache__" not in p.parts]
    files = {str(path.relative_to(PACKAGE.parent)): path for path in paths}
    return _archive(
        "code", repr([(name, path.read_bytes()) for name, path in files.items()]), files
    )


def packed_libraries() -> Path:
    """The very versions that are installed here, so that driver and executors agree."""
    found = _dependencies()
    files = {
        str(file): Path(str(file.locate()))
        for distribution in found
        for file in distribution.files or []
        if not {"..", "__pycache__"} & set(file.parts)
    }
    versions = [(distribution.name, distribution.version) for distribution in found]
    return _archive("libraries", repr([sys.version, sorted(versions)]), files)


def _dependencies() -> list[metadata.Distribution]:
    found: dict[str, metadata.Distribution] = {}
    try:
        pending = list(metadata.requires("recsys-spark") or [])
        while pending:
            needed = Requirement(pending.pop())
            if needed.name in FROM_SPARK or (
                needed.marker and not needed.marker.evaluate({"extra": ""})
            ):
                continue
            distribution = metadata.distribution(needed.name)
            if distribution.name not in found:
                found[distribution.name] = distribution
                pending += distribution.requires or []
    except metadata.PackageNotFoundError as error:
        raise SetupError(
            f"{error.name} is not installed, so it cannot be packed. Run pip install in the "
            "project's folder, or give --environment."
        ) from None
    return list(found.values())


def _archive(kind: str, identity: str, files: dict[str, Path]) -> Path:
    path = cache_folder() / f"{kind}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.zip"
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with zipfile.ZipFile(
                draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
            ) as archive:
                for name, file in files.items():
                    if file.is_file():
                        archive.write(file, name)
        except OSError as error:
            raise SetupError(f"{path} cannot be written: {error}. Set XDG_CACHE_HOME.") from None
        draft.replace(path)
    return path
