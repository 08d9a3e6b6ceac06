"""Saved models: model.json, written last, beside folders of Parquet. See docs/output.md."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.types import StructField

from recsys_spark.blocks.catalogue import Catalogue, Meaning
from recsys_spark.blocks.neighbours import Links
from recsys_spark.blocks.scorer import Factors
from recsys_spark.blocks.tiles import Matrix, Strip
from recsys_spark.blocks.windows import Lists
from recsys_spark.data.ids import arrow_type
from recsys_spark.errors import InputError
from recsys_spark.kernels.jit import Array
from recsys_spark.models import MODELS
from recsys_spark.models.biases import Biases
from recsys_spark.models.learned import Learned
from recsys_spark.models.model import Model
from recsys_spark.spark.files import Files, unglobbed
from recsys_spark.spark.packed import Packed
from recsys_spark.spark.resources import EngineSettings
from recsys_spark.spark.sink import RECORDS, to_parquet

FORMAT_VERSION = 1


def save_model(model: Model, path: str) -> None:
    files, learned = Files(model.spark), model.learned
    if files.children(path):
        raise InputError(f"{path} already exists. Save the model to a new folder.")
    catalogue, biases, matrix = learned.catalogue, learned.biases, learned.matrix
    items = {name: getattr(catalogue, name) for name in ("likes", "pairs", "popularity")}
    parts: dict[str, Any] = {}
    if biases is not None:
        items["bias"] = biases.items
        parts["biases"] = {key: value for key, value in asdict(biases).items() if key != "items"}
    files.write_table(f"{path}/items", pa.table({"item": catalogue.ids, **items}))
    if learned.neighbours is not None:
        _write_records(learned.neighbours.parts, files, f"{path}/neighbours")
        parts["neighbours"] = {"entries": learned.neighbours.entries, "k": learned.neighbours.k}
    if matrix is not None:
        _write_records(matrix.strips, files, f"{path}/matrix")
        parts["matrix"] = {
            key: getattr(matrix, key) for key in ("users", "width", "entries", "weighted")
        }
    if learned.factors is not None:
        sides = {"left": learned.factors.left, "right": learned.factors.right}
        parts["factors"] = {"symmetric": sides["left"] is sides["right"]}
        for side in ["right"] if parts["factors"]["symmetric"] else sides:
            files.write_table(f"{path}/{side}_factors", _as_table(sides[side]))
    description = {
        "format_version": FORMAT_VERSION,
        "model": model.recipe.described(),
        "item": StructField("item", catalogue.id_type).jsonValue(),
        "meaning": catalogue.meaning.model_dump(mode="json"),
        "parts": parts,
        "details": learned.details,
    }
    files.write_json(f"{path}/model.json", description)


def load_model(spark: SparkSession, path: Any, engine: EngineSettings | None = None) -> Model:
    """Open a saved model, a run folder, or the published run of an output folder."""
    files = Files(spark)
    folder, saved = _located(files, str(path))
    if saved["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {saved['format_version']}, and this recsys-spark reads "
            f"up to version {FORMAT_VERSION}. Upgrade recsys-spark."
        )
    parts, settings = saved["parts"], dict(saved["model"])
    recipe = MODELS[settings.pop("name")](**settings)
    items = files.read_table(f"{folder}/items")
    id_type = StructField.fromJson(saved["item"]).dataType
    counts = [items[name].to_numpy() for name in ("likes", "pairs", "popularity")]
    ids = items["item"].combine_chunks().cast(arrow_type(id_type))
    catalogue = Catalogue(
        ids, id_type, counts[0], counts[1], counts[2], Meaning(**saved["meaning"])
    )
    learned = Learned(catalogue, details=saved["details"])
    if "biases" in parts:
        learned = replace(learned, biases=Biases(items=items["bias"].to_numpy(), **parts["biases"]))
    if "neighbours" in parts:
        records = _read_records(spark, files, f"{folder}/neighbours", Lists)
        learned = replace(learned, neighbours=Links(records, **parts["neighbours"]))
    if "matrix" in parts:
        records = _read_records(spark, files, f"{folder}/matrix", Strip)
        learned = replace(learned, matrix=Matrix(records, **parts["matrix"]))
    if "factors" in parts:
        left = right = _as_array(files.read_table(f"{folder}/right_factors"))
        if not parts["factors"]["symmetric"]:
            left = _as_array(files.read_table(f"{folder}/left_factors"))
        learned = replace(learned, factors=Factors(left, right))
    return Model(recipe, learned, spark, engine or EngineSettings())


def _located(files: Files, path: str) -> tuple[str, dict[str, Any]]:
    latest = (files.read_text(f"{path}/LATEST") or "").strip()
    for folder in (path, f"{path}/model", f"{path}/runs/{latest}/model"):
        if saved := files.read_json(f"{folder}/model.json"):
            return folder, saved
    raise InputError(
        f"{path} holds no saved model. Give the output folder of recommend or predict, one of its "
        "runs, or a folder written by save()."
    )


def _write_records(records: Packed[Any], files: Files, folder: str) -> None:
    rows = records.frame.select("key", "payload").where("payload is not null")
    sink = to_parquet(files.absolute(folder), RECORDS)
    sink(rows.schema).run(rows, _one_by_one)


def _one_by_one(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A row group is read whole, so it should not hold many records."""
    return (batch.slice(row, 1) for batch in batches for row in range(len(batch)))


def _read_records(spark: SparkSession, files: Files, folder: str, kind: type[Any]) -> Packed[Any]:
    if not files.children(folder):
        raise InputError(f"{folder} is missing. Copy the whole model folder, or fit again.")
    frame = spark.read.schema("key long, payload binary").parquet(unglobbed(files.absolute(folder)))
    return Packed(frame, kind, 1)


def _as_table(factors: Array) -> pa.Table:
    starts = np.arange(len(factors) + 1) * factors.shape[1]
    return pa.table({"factors": pa.LargeListArray.from_arrays(starts, factors.ravel())})


def _as_array(table: pa.Table) -> Array:
    return np.array(table["factors"].combine_chunks().flatten()).reshape(len(table), -1)
