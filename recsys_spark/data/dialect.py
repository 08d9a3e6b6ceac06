"""The separator, header and title rows of a delimited file, from its first lines."""

import codecs
import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice

from recsys_spark.data.columns import USUAL_NAMES, simplified
from recsys_spark.data.settings import InputSettings
from recsys_spark.errors import InputError

# Stands in for separators that parsers cannot take: those of several characters, or none at all.
UNIT_SEPARATOR = "\x1f"
SAMPLE_ROWS = 200
LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


@dataclass(frozen=True)
class Expectation:
    """What the caller knows of a table: the roles that it needs, and how far settings bind."""

    settings: InputSettings
    roles: tuple[str, ...] = ("user", "item")
    side: bool = False  # a side table may or may not share the input's names and separator

    def is_header(self, row: list[str]) -> bool:
        cells = {simplified(cell) for cell in row}
        if self.settings.columns and row == self.settings.columns:
            return True
        return all(cells & self._names(role) for role in self.roles)

    def _names(self, role: str) -> frozenset[str]:
        given = getattr(self.settings, role, None)
        bare = ["id", "ids", f"{role}s", f"{role}ids"] if len(self.roles) == 1 else []
        return USUAL_NAMES[role] | {*bare, *([simplified(given)] if given else [])}


@dataclass(frozen=True)
class Dialect:
    """Files with equal dialects are read together."""

    encoding: str
    separator: str
    names: tuple[str, ...]
    header: tuple[str, ...]  # as written; empty if there is none
    preamble: tuple[str, ...]  # the lines down to the header's last
    line_breaks_in_fields: bool
    sample: tuple[tuple[str, ...], ...] = field(compare=False, repr=False)

    @property
    def splittable(self) -> bool:
        return not self.line_breaks_in_fields and not is_wide_encoding(self.encoding)


def is_wide_encoding(encoding: str) -> bool:
    return encoding.startswith(("utf-16", "utf-32"))


def encoding_complaint(error: UnicodeError, encoding: str) -> str:
    near = ""
    if isinstance(error, UnicodeDecodeError):
        near = f" near {bytes(error.object[max(0, error.start - 20) : error.end + 10])!r}"
    return (
        f"is not {encoding} text{near}. Name its encoding, as in --set input.encoding=windows-1252"
    )


def decoded(name: str, head: bytes, encoding: str) -> tuple[str, str]:
    """The text of a file's first bytes, and its encoding, which a byte order mark overrules."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and encoding != "utf-32":
        encoding = "utf-16"
    elif head.startswith(codecs.BOM_UTF8) or encoding == "utf-8-sig":
        encoding = "utf-8"
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(head)
        if "\0" in text:
            raise UnicodeError
    except UnicodeError as error:
        raise InputError(f"{name} {encoding_complaint(error, encoding)}") from None
    return text.lstrip("\ufeff"), encoding


def parser_form(text: str, separator: str) -> tuple[str, str]:
    """The text with a separator of one byte, and no padding before an opening quote."""
    if len(separator.encode()) > 1:
        text, separator = text.replace(separator, UNIT_SEPARATOR), UNIT_SEPARATOR
    if separator != " " and '"' in text:
        padded = rf'(?<={re.escape(separator)}) +(?="[^"{re.escape(separator)}\r\n])'
        text = re.sub(padded, "", text)
    return text, separator


def sniff(name: str, text: str, encoding: str, expected: Expectation) -> Dialect | None:
    """None for a file without a row. `text` holds whole lines."""
    lines = [line[0] for line in islice(LINE.finditer(text), SAMPLE_ROWS)]
    separator = expected.settings.separator
    if not separator or (expected.side and separator not in text):
        separator = _separator("".join(lines[:40]))
    rows = _rows(lines, separator)
    one_column = len(expected.roles) == 1
    if one_column and not any(expected.is_header(row) for _, row in rows[:5]):
        separator = UNIT_SEPARATOR
        rows = _rows(lines, separator)
    if not rows:
        return None
    first, header, names = _find_header(name, [row for _, row in rows], expected)
    body = [row for _, row in rows[first:]]
    if body and all(len(row) == len(names) + 1 and not row[-1] for row in body):
        names = [*names, ""]  # every row ends in a separator, but the header does not
    return Dialect(
        encoding,
        separator,
        tuple(names),
        tuple(header),
        tuple(line.rstrip("\r\n") for line in lines[: rows[first - 1][0] if first else 0]),
        any("\n" in cell or "\r" in cell for _, row in rows for cell in row),
        tuple(tuple(row) for row in body if len(row) == len(names)),
    )


@lru_cache(maxsize=16)
def _separator(sample: str) -> str:
    import clevercsv

    if sample.count("::") >= max(1, len(sample.splitlines()) // 2):
        return "::"
    sample = "\n".join(line[:400] for line in sample.splitlines() if line.strip())
    marks = [mark for mark in ",;\t|" if mark in sample] or [" "]
    if len(marks) == 1:
        return marks[0]
    found = clevercsv.Detector().detect(sample, delimiters=marks)
    return (found and found.delimiter) or max(marks, key=sample.count)


def _rows(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, each with the number of its last line."""
    text, delimiter = parser_form("".join(lines), separator)
    reader = csv.reader(io.StringIO(text[: 1 << 24], newline=""), delimiter=delimiter)
    rows = []
    try:
        for row in reader:
            if any(cell.strip() for cell in row):
                cells = [cell.strip().replace(UNIT_SEPARATOR, separator) for cell in row]
                rows.append((reader.line_num, cells))
    except csv.Error:
        pass  # a field too long for this sample; the real read will judge it
    return rows


def _find_header(
    name: str, rows: list[list[str]], expected: Expectation
) -> tuple[int, list[str], list[str]]:
    """The first row of data, the header as written, and the columns' names."""
    settings = expected.settings

    def filled(row: list[str]) -> int:
        return sum(map(bool, row))

    if len(expected.roles) == 1:
        at = next((at for at, row in enumerate(rows[:5]) if expected.is_header(row)), None)
        return (0, [], list(expected.roles)) if at is None else (at + 1, rows[at], rows[at])
    width = Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]
    least = max(2, width // 2 + 1) if settings.layout == "wide" else 2
    top = next(
        (n for n, row in enumerate(rows) if len(row) >= width - 1 and filled(row) >= least), 0
    )
    at = next((at for at, row in enumerate(rows[:50]) if expected.is_header(row)), None)
    if at is None and settings.columns:
        names = settings.columns[:width] if expected.side else settings.columns
        if len(names) != width and not all(not any(row[len(names) :]) for row in rows[top:]):
            raise InputError(
                f"{name} has {width} fields in a row, but input.columns names {len(names)}. "
                "Name every field, or set input.separator."
            )
        return next((n for n, row in enumerate(rows) if len(row) > 1), 0), [], names
    at = top if at is None else at
    for row in rows[:at]:
        if filled(row) == len(row) == len(rows[at]):
            raise InputError(
                f"{name} has the row {row} above its header, and it could be data or a title. "
                "Move the header to the top."
            )
    renamed = settings.columns and len(settings.columns) == len(rows[at]) and not expected.side
    return at + 1, rows[at], (settings.columns or []) if renamed else rows[at]
