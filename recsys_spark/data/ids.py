"""Users' own ids: matching them across tables, and reading lists of them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, DataType, MapType, StructType

from recsys_spark.errors import InputError
from recsys_spark.kernels.jit import Array


def check_id_type(table: str, column: str, kind: DataType) -> None:
    if isinstance(kind, ArrayType | MapType | StructType):
        raise InputError(
            f"{table}: column {column} is a {kind.simpleString()}, and an id must be one value. "
            "Explode or flatten it first."
        )


def arrow_type(kind: DataType) -> pa.DataType:
    from pyspark.sql.pandas.types import to_arrow_type

    return to_arrow_type(kind)


def places_in(ids: pa.Array, known: pa.Array) -> Array:
    """Each id's place among `known`, or -1. Ids of different types match by their text."""
    if ids.type != known.type:
        ids, known = _as_text(ids), _as_text(known)
    return np.array(pc.index_in(ids, known).fill_null(-1), np.int64)


def _as_text(ids: pa.Array) -> pa.Array:
    # A column of whole numbers that went through pandas with a gap in it is written as 42.0.
    return pc.replace_substring_regex(ids.cast(pa.string()), r"^(-?\d+)\.0$", r"\1")


def converted(ids: pa.Array, kind: pa.DataType) -> pa.Array:
    """The ids in another type, null where that type has no such id."""
    if ids.type == kind or pa.types.is_string(kind):
        return ids.cast(kind)
    texts = _as_text(ids)
    if pa.types.is_integer(kind):
        texts = pc.if_else(pc.match_substring_regex(texts, r"^-?(0|[1-9]\d{0,36})$"), texts, None)
        wide, limits = texts.cast(pa.decimal128(38)), np.iinfo(kind.to_pandas_dtype())
        low, high = (pa.scalar(int(limit)).cast(wide.type) for limit in (limits.min, limits.max))
        texts = pc.if_else(
            pc.and_(pc.greater_equal(wide, low), pc.less_equal(wide, high)), texts, None
        )
    try:
        return texts.cast(kind)
    except pa.ArrowException as error:
        raise InputError(f"its ids do not fit the input's, which are {kind}: {error}") from None


def sample_of(ids: pa.Array) -> str:
    return ", ".join(repr(value) for value in ids[:3].to_pylist()) or "none"


def no_match_report(
    name: str, ids: pa.Array, role: str, known: pa.Array, whole: str = "input"
) -> str:
    return (
        f"No {role} of {name} is in the {whole}. Its ids look like {sample_of(ids)}, "
        f"and the {whole}'s like {sample_of(known)}."
    )


def collect_ids(frame: DataFrame) -> pa.Array:
    """The first column of a table of items. Lists of users stay on the executors."""
    rows = frame.collect()
    for row in rows:
        if row["problem"]:
            raise InputError(row["problem"])
    kind = arrow_type(frame.schema[0].dataType)
    return pa.array([row[0] for row in rows if row[0] not in (None, "")], kind)
