"""Results as the `metrics` table, and as JSON for the manifest."""

import json
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from recsys_spark.evaluation.measuring import Result

METRICS = pa.schema(
    {
        "model": pa.string(),
        "metric": pa.string(),
        "value": pa.float64(),
        "difference": pa.float64(),
        "low": pa.float64(),
        "high": pa.float64(),
        "users": pa.int64(),
        "settings": pa.string(),
    }
)


def metrics_table(results: list[Result]) -> pa.Table:
    rows = [
        {
            "model": result.label,
            "metric": name,
            **asdict(figure),
            "settings": json.dumps(result.recipe.described()),
        }
        for result in results
        for name, figure in result.figures.items()
    ]
    return pa.Table.from_pylist(rows, METRICS)


def trial_summaries(results: list[Result]) -> list[dict[str, Any]]:
    return [
        {
            "label": result.label,
            "settings": result.recipe.described(),
            "metrics": {name: asdict(figure) for name, figure in result.figures.items()},
            "details": result.details,
            "skipped": result.problem,
        }
        for result in results
    ]
