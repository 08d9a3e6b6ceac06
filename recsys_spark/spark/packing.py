"""Dataclasses of arrays as Arrow IPC bytes: how blocks travel, and how models are stored."""

import json
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np
import pyarrow as pa

from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows, offsets

Record = TypeVar("Record")


def narrowed(codes: Array) -> Array:
    """Whole numbers from zero up, in the smallest type that holds them."""
    return codes.astype(np.min_scalar_type(codes.max(initial=0)), copy=False)


def pack(record: Any) -> pa.Buffer:
    """Fields may be NumPy or Arrow arrays, JSON values, None or further dataclasses."""
    arrays: dict[str, pa.Array] = {}
    layout = _flatten(record, "", arrays)
    columns = [pa.LargeListArray.from_arrays([0, len(array)], array) for array in arrays.values()]
    batch = pa.record_batch(columns, names=list(arrays), metadata={"layout": json.dumps(layout)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def unpack(kind: type[Record], payload: Any) -> Record:
    batch = pa.ipc.open_stream(payload).read_next_batch()
    record: Record = _rebuild(kind, json.loads(batch.schema.metadata[b"layout"]), "", batch)
    return record


def _flatten(value: Any, name: str, arrays: dict[str, pa.Array]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name] = pa.array(value.ravel())
        return {"shape": value.shape}
    if isinstance(value, pa.Array):
        arrays[name] = value
        return {"arrow": True}
    if isinstance(value, Rows):
        value = Rows(narrowed(value.lengths), value.columns, value.values, value.width)
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"fields": {key: _flatten(v, f"{name}/{key}", arrays) for key, v in parts.items()}}
    return {"value": value.item() if isinstance(value, np.generic) else value}


def _rebuild(kind: Any, layout: dict[str, Any], name: str, batch: pa.RecordBatch) -> Any:
    if "value" in layout:
        return layout["value"]
    if "arrow" in layout:
        return pa.concat_arrays([batch[name].values])
    if "shape" in layout:
        # A copy is aligned, writable, and lets go of the batch that it came in.
        return np.array(batch[name].values.to_numpy(zero_copy_only=False)).reshape(layout["shape"])
    kinds = _field_kinds(kind)
    parts = {
        key: _rebuild(kinds[key], part, f"{name}/{key}", batch)
        for key, part in layout["fields"].items()
    }
    if kind is Rows:
        parts["starts"] = offsets(parts["starts"])
    return kind(**parts)


@cache
def _field_kinds(kind: Any) -> dict[str, Any]:
    return {
        name: next(filter(is_dataclass, (hint, *get_args(hint))), None)
        for name, hint in get_type_hints(kind).items()
    }
