"""Printing. Users' text never acts as markup or as a control code."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from recsys_spark.runs.redaction import redacted

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _console(stderr: bool) -> Console:
    console = Console(stderr=stderr, highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # a log has no right margin
    return console


def plain(value: object, style: str = "") -> Text:
    return Text(CONTROL.sub(lambda match: ascii(match[0])[1:-1], redacted(str(value))), style)


def say(text: object = "", style: str = "") -> None:
    _console(stderr=False).print(plain(text, style), soft_wrap=True)


def tell(text: object, style: str = "") -> None:
    """Progress and errors go to standard error."""
    _console(stderr=True).print(plain(text, style), soft_wrap=True)


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[object]], numbers: Sequence[int] = ()
) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for place, name in enumerate(header):
        table.add_column(
            plain(name), justify="right" if place in numbers else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(plain, row))
    _console(stderr=False).print(table)


@contextmanager
def watched(name: str, tasks: Callable[[], tuple[int, int]] | None = None) -> Iterator[None]:
    """A line for a stage with its time, and on a terminal its tasks while it runs."""
    console, started, done = _console(stderr=True), time.perf_counter(), threading.Event()

    def follow() -> None:
        with console.status(plain(name)) as status:
            while not done.wait(0.5):
                finished, total = tasks() if tasks else (0, 0)
                share = f", {finished} of {total} tasks" if total else ""
                status.update(plain(f"{name}: {time.perf_counter() - started:.0f} s{share}"))

    spinner = threading.Thread(target=follow if console.is_terminal else None, daemon=True)
    spinner.start()
    try:
        yield
    finally:
        done.set()
        spinner.join()
    tell(f"{time.perf_counter() - started:7.1f} s  {name}", "dim")
