"""Numbers, times and event types from Arrow columns, or an error that quotes the bad value."""

import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.errors import InputError
from recsys_spark.kernels.jit import Array

MISSING = pa.array(["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "\\N", "NaT"])
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
LARGEST_VALUE = 1e15  # squares and sums of more would overflow float32
SPREADSHEET_DAYS_TO_1970 = 25_569
UNITS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def numbers(column: pa.Array, name: str, decimal: str | None, semicolons: bool = False) -> Array:
    """float64 values, with NaN for an empty cell."""
    if is_text(column):
        texts, codes = _distinct_texts(column)
        plain = _with_decimal_point(texts, name, decimal, semicolons)
        _refuse(texts, pc.invert(pc.match_substring_regex(plain, NUMBER)), name, "is not a number")
        column = plain.cast(pa.float64()).take(codes)
    elif pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
        raise InputError(f"column {name} holds {column.type} values, not numbers.")
    column = column.cast(pa.float64(), safe=False)
    usable = pc.less(pc.abs(column), LARGEST_VALUE)
    _refuse(column, pc.invert(usable), name, f"is not a finite number below {LARGEST_VALUE:g}")
    return np.asarray(column.to_numpy(zero_copy_only=False))


def event_weights(column: pa.Array, name: str, weights: dict[str, float]) -> Array:
    texts, codes = _distinct_texts(column.cast(pa.string()))
    places = pc.index_in(pc.utf8_lower(texts), pa.array([event.lower() for event in weights]))
    advice = "has no weight. Give it one under signals.events, or 0 to ignore it"
    _refuse(texts, pc.and_(pc.is_null(places), pc.is_valid(texts)), name, advice)
    chosen = pa.array(list(weights.values()), pa.float64()).take(places).take(codes)
    return np.asarray(chosen.to_numpy(zero_copy_only=False))


def seconds(column: pa.Array, name: str, time_format: str | None) -> Array:
    """Seconds since 1970 in UTC, with NaN for an empty cell."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    if pa.types.is_timestamp(column.type):
        ticks = column.cast(pa.int64()).to_numpy(zero_copy_only=False)
        return np.asarray(ticks / UNITS_PER_SECOND[column.type.unit])
    if time_format == "days":
        return np.asarray((numbers(column, name, None) - SPREADSHEET_DAYS_TO_1970) * 86_400)
    if not time_format and (epochs := _as_epochs(column)) is not None:
        _refuse(column, pa.array(np.isinf(epochs)), name, "is not a time")
        return epochs
    texts, codes = _distinct_texts(column.cast(pa.string()))
    if not time_format and (epochs := _as_epochs(texts)) is not None:
        return np.asarray(pa.array(epochs).take(codes).to_numpy(zero_copy_only=False))
    parsed = pa.array(_parse_times(texts, name, time_format))
    return np.asarray(parsed.take(codes).to_numpy(zero_copy_only=False))


def _as_epochs(column: pa.Array) -> Array | None:
    """Epoch seconds, milliseconds, microseconds or nanoseconds, told apart by their size."""
    try:
        ticks = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    known = ticks[~np.isnan(ticks)]
    for digits, form in ((8, "%Y%m%d"), (14, "%Y%m%d%H%M%S")):
        years = known // 10 ** (digits - 4)
        if len(known) and years.min() >= 1950 and years.max() <= 2100:
            texts = pa.array(ticks, from_pandas=True).cast(pa.int64(), safe=False).cast(pa.string())
            dates = pc.strptime(texts, form, "s", error_is_null=True)
            if dates.null_count == texts.null_count:
                return seconds(dates, "", None)
    return np.asarray(ticks / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], np.abs(ticks)))


def _parse_times(texts: pa.Array, name: str, time_format: str | None) -> Array:
    import pandas as pd

    def attempt(form: str, dayfirst: bool = False) -> Array:
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(
                texts.to_pandas(), format=form, dayfirst=dayfirst, utc=True, errors="coerce"
            )
        return np.asarray((times - pd.Timestamp(0, tz="UTC")).dt.total_seconds())

    advice = 'Give its format, as in --set input.time_format="%d/%m/%Y %H:%M"'
    known = np.asarray(pc.is_valid(texts))
    try:
        times = attempt(time_format or "ISO8601")
    except ValueError as error:
        raise InputError(f"input.time_format is not a strftime format: {error}") from None
    if not time_format and np.isnan(times[known]).any():
        parts = pc.extract_regex(
            texts.drop_null(), r"^(?P<a>\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)[-/.]"
        )
        parts = parts.drop_null()
        first, second = (np.asarray(parts.field(part).cast(pa.int8())) for part in "ab")
        dotted = pc.all(pc.equal(parts.field("mark"), ".")).as_py()
        dayfirst, monthfirst = bool((first > 12).any() or dotted), bool((second > 12).any())
        if dayfirst == monthfirst and (first != second).any():
            unsure = pc.match_substring_regex(texts, r"^\d\d?[-/.]\d\d?[-/.]")
            _refuse(texts, unsure, name, f"could be day-first or month-first. {advice}")
        dated = pc.match_substring_regex(texts, r"\d{4}|\d[-/.]\w+[-/.]\d")
        _refuse(texts, pc.invert(dated), name, f"has no date. {advice}")
        times = np.where(np.isnan(times), attempt("mixed", dayfirst), times)
    _refuse(texts, pa.array(np.isnan(times) & known), name, f"is not a time. {advice}")
    return times


def _distinct_texts(column: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The trimmed distinct values, null where they mean "missing", and each row's code."""
    encoded = column.dictionary_encode()
    texts = pc.utf8_trim_whitespace(encoded.dictionary).cast(pa.string())
    return pc.if_else(pc.is_in(texts, MISSING), None, texts), encoded.indices


def _with_decimal_point(
    texts: pa.Array, name: str, decimal: str | None, semicolons: bool
) -> pa.Array:
    plain = pc.replace_substring(texts, "\N{MINUS SIGN}", "-")
    plain = pc.replace_substring_regex(plain, r"(\d)[ '\x{a0}\x{202f}](\d{3})", r"\1\2")
    if decimal is None:
        # Files with semicolons come from places that write a thousand as 1.000.
        marks = "[,.]" if semicolons else ","
        unsure = pc.match_substring_regex(plain, rf"^[-+]?[1-9]\d{{0,2}}{marks}\d{{3}}$")
        advice = 'could hold a decimal or a thousands mark. Set input.decimal to "." or ","'
        _refuse(texts, unsure, name, advice)
    for mark, point in ((",", "."), (".", ",")):
        if decimal in (None, point):
            pattern = rf"^[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{point}\d*)?$"
            grouped = pc.match_substring_regex(plain, pattern)
            if decimal is None:
                alone = pc.match_substring_regex(plain, r"^[^.,]*[.,]\d{3}$")
                grouped = pc.and_not(grouped, alone)
            plain = pc.if_else(grouped, pc.replace_substring(plain, mark, ""), plain)
    return plain if decimal == "." else pc.replace_substring(plain, ",", ".")


def _refuse(values: pa.Array, bad: pa.Array, name: str, complaint: str) -> None:
    if pc.any(bad).as_py():
        value = repr(values.filter(bad)[0].as_py())[:80]
        raise InputError(f"column {name} holds {value}, which {complaint}.")
