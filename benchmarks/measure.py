"""Time a whole process, and watch the memory of everything that it starts."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import psutil

HERE = Path(__file__).parent
COMMAND = [sys.executable, "-m", "recsys_spark"]
REPEATS = 3  # within one session


@dataclass(frozen=True)
class Run:
    seconds: float
    gib: float  # at the peak, over all its processes
    parts: dict[str, float] = field(default_factory=dict)  # what it timed itself

    @staticmethod
    def median(runs: list["Run"]) -> "Run":
        parts = {name: median(run.parts[name] for run in runs) for name in runs[0].parts}
        return Run(median(run.seconds for run in runs), max(run.gib for run in runs), parts)


def measured(*arguments: object) -> Run:
    """A last line of JSON on standard output gives the run's `parts`."""
    line, peak, done = list(map(str, arguments)), [0], threading.Event()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(line, stdout=out, stderr=log)

        def watch() -> None:
            while not done.wait(0.25):
                with suppress(psutil.Error):
                    parent = psutil.Process(process.pid)
                    family = [parent, *parent.children(recursive=True)]
                    # Resident sizes count shared pages once a process, so the sum errs upwards.
                    peak.append(sum(member.memory_info().rss for member in family))

        threading.Thread(target=watch).start()
        try:
            status = process.wait()
            seconds = time.perf_counter() - started
        finally:
            done.set()
        out.seek(0)
        log.seek(0)
        if status:
            raise RuntimeError(f"{' '.join(line)} exited with {status}:\n{log.read()[-3000:]}")
        last = ["", *out.read().splitlines()][-1]
    return Run(seconds, max(peak) / 2**30, json.loads(last) if last.startswith("{") else {})


def table(folder: Path, shape: str, *options: object) -> Path:
    """A table of make_ratings.py, made on first use."""
    path = folder / "".join(map(str, [shape, *options]))
    if not path.exists():
        draft = path.with_name(f"{path.name}.draft")
        measured(sys.executable, HERE / "make_ratings.py", shape, draft, *options)
        draft.rename(path)
    return path


def job_variants(pairs: object, saved: object) -> dict[str, tuple[str, dict[str, Any]]]:
    """The jobs to time, with their settings. `saved` is the output of the first."""
    return {
        "recommend": ("recommend", {}),
        "--from-run": ("recommend", {"from_run": str(saved)}),
        "predict": ("predict", {"predict.pairs": str(pairs)}),
        "evaluate": ("evaluate", {}),
        "tune": ("tune", {"tune.trials": 2}),
    }


class Clock:
    """Named times, which a measured script prints as its last line."""

    def __init__(self) -> None:
        self.parts: dict[str, Any] = {}

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.parts[name] = time.perf_counter() - started

    def report(self) -> None:
        print(json.dumps(self.parts))
