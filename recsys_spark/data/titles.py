"""Readable names for items."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from recsys_spark.data.columns import find_column, listed, require_column
from recsys_spark.data.ids import no_match_report, places_in
from recsys_spark.data.settings import InputSettings
from recsys_spark.data.sources import blaming
from recsys_spark.data.table import Table
from recsys_spark.errors import InputError


def read_titles(
    table: Table, settings: InputSettings, known: pa.Array, warn: Callable[[str], None]
) -> pa.Table:
    """Each known item's most frequent title, so that order lines can serve as the table."""
    item = require_column(table.name, table.columns, "item", settings.item, lenient=True)
    others = [column for column in table.columns if column != item]
    title = (
        others[0] if len(others) == 1 else find_column(table.name, others, "title", settings.title)
    )
    frame = table.frame([item, title]) if title else None
    if frame is None:
        raise InputError(
            f"{table.name} has no title column. Its columns are {listed(table.columns)}. "
            "Name it with --set input.title=NAME"
        )
    counted = frame.groupBy("c0", F.col("c1").cast("string").alias("title"), "problem").count()
    usual = F.min_by(
        "title", F.struct(F.coalesce("title", F.lit("")) == "", -F.col("count"), "title")
    )
    with blaming(table.name):
        rows = counted.groupBy("c0").agg(usual, F.max("problem")).collect()
    for _, _, problem in rows:
        if problem:
            raise InputError(problem)
    ids = pa.array([row[0] for row in rows])
    titles = pa.array([row[1] for row in rows], pa.string())
    places = places_in(known, ids)
    if not (places >= 0).any():
        warn(no_match_report("input.titles", ids, "item", known))
    named = pa.table({"item": known, "title": titles.take(pa.array(places, mask=places < 0))})
    return named.filter(pc.is_valid(named["title"]))
