"""The Java that Spark will start: whether it will do, and an archive that starts it faster."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from recsys_spark.errors import SetupError

OLDEST = 17
REMEDY = (
    f"Install Java {OLDEST} or 21 (apt install openjdk-17-jre-headless, or brew install "
    "openjdk@17), or point JAVA_HOME at it."
)


def java_command() -> Path:
    home = os.environ.get("JAVA_HOME")
    found = shutil.which("java", path=os.path.join(home, "bin") if home else None)
    if not found:
        raise SetupError(f"Java was not found{f' in JAVA_HOME={home}' if home else ''}. {REMEDY}")
    return Path(found).resolve()


def checked_java() -> int:
    """Java's major version, if it is recent enough."""
    answer = subprocess.run([java_command(), "-version"], capture_output=True, text=True)
    match = re.search(r'version "(?:1\.)?(\d+)', answer.stderr + answer.stdout)
    if not match or int(match[1]) < OLDEST:
        found = f"Java {match[1]} is too old" if match else "Java does not start"
        raise SetupError(f"{found}. {REMEDY}")
    return int(match[1])


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "recsys-spark")


class ClassArchive:
    """Spark's classes, parsed and verified once. One run lists them, and later runs map them."""

    def __init__(self) -> None:
        import pyspark  # not at the top: quickstart.sh checks Java before it installs anything

        parts = [(str(p), p.stat().st_mtime) for p in (java_command(), Path(pyspark.__file__))]
        name = hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
        self.archive = cache_folder() / f"classes-{name}.jsa"
        self.listing = cache_folder() / f"classes-{os.getpid()}.list"

    def options_to_use(self) -> str:
        sharing = f'"-XX:SharedArchiveFile={self.archive}" -Xlog:disable'
        return sharing if self.archive.exists() else ""

    def options_to_use_or_list(self) -> str:
        if self.archive.exists():
            return self.options_to_use()
        try:
            self.listing.parent.mkdir(parents=True, exist_ok=True)
            self.listing.touch()
        except OSError:
            return ""  # a read-only home only costs speed
        return f'"-XX:DumpLoadedClassList={self.listing}"'

    def build(self, class_path: str) -> None:
        """Turn this run's listing into the archive. Where Java cannot, an empty file says so."""
        draft = self.listing.with_suffix(".draft")
        draft.touch()
        lists = [f"-XX:SharedClassListFile={self.listing}", f"-XX:SharedArchiveFile={draft}"]
        command = [str(java_command()), "-Xshare:dump", *lists, "-cp", class_path]
        if subprocess.run(command, capture_output=True).returncode:
            draft.unlink(missing_ok=True)
            draft.touch()
        draft.replace(self.archive)

    def forget_listing(self) -> None:
        self.listing.unlink(missing_ok=True)


if __name__ == "__main__":
    try:
        checked_java()
    except SetupError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
