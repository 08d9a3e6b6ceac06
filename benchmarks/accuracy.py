"""Measure every model on the public splits, beside two ALS peers, and rewrite docs/accuracy.md."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import SparkSession
from scipy.sparse import csr_matrix

from measure import HERE
from pages import fill
from recsys_spark import run
from recsys_spark.evaluation.metrics import ranking_metrics
from recsys_spark.kernels.sparse import Rows
from recsys_spark.settings import merged, read_config
from recsys_spark.spark.session import command_session

PAGE, K = HERE.parent / "docs/accuracy.md", 20
RANKED = {"ml-1m": ["ndcg"], "ml-latest-small": ["ndcg"], "gowalla": ["recall", "ndcg"]}
RATED = ["ml-100k", "ml-latest-small", "ml-1m"]
ALS_GRID = [(64, 30.0), (64, 100.0), (32, 10.0), (128, 10.0)]  # rank and ridge

Table = Iterator[dict[str, Any]]


class Sets:
    def __init__(self, spark: SparkSession, folder: Path) -> None:
        self.spark, self.folder = spark, folder

    def evaluate(self, name: str, *layers: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """Each model's metrics on the set's test file."""
        files: dict[str, Any] = {"input.path": "train.parquet", "test": "test.parquet"}
        if name == "ml-100k":
            files = {"input.path": "u1.base", "test": "u1.test"}
        files = {key: self.folder / name / file for key, file in files.items()}
        files["input.columns"] = "user,item,rating,time"
        with tempfile.TemporaryDirectory() as output:
            manifest = run("evaluate", merged(*layers, files, {"output": output}), self.spark)
        if "tuning" in manifest:
            print(name, "chose", manifest["tuning"]["best"], f"in {manifest['seconds']:.0f} s")
        return {
            result["label"]: {key: figure["value"] for key, figure in result["metrics"].items()}
            for result in manifest["results"]
        }

    def matrices(self, name: str) -> list[csr_matrix]:
        sides = [
            pd.read_parquet(self.folder / name / f"{side}.parquet") for side in ("train", "test")
        ]
        both = pd.concat(sides, keys=[0, 1])
        users, items = (pd.factorize(both.iloc[:, column])[0] for column in (0, 1))
        shape, side = (users.max() + 1, items.max() + 1), both.index.get_level_values(0)
        masks = (side == 0, side == 1)
        return [csr_matrix((np.ones(m.sum(), "f"), (users[m], items[m])), shape) for m in masks]


def scored(factors: Any, training: csr_matrix, test: csr_matrix) -> dict[str, float]:
    users, lists = np.flatnonzero(test.getnnz(1)), []
    for some in np.array_split(users, len(users) // 1000 + 1):
        scores = factors[0][some] @ factors[1].T
        scores[training[some].nonzero()] = -np.inf
        best = np.argpartition(-scores, K)[:, :K]
        lists.append(np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1))
    wanted, width = test[users], test.shape[1]
    found = Rows(np.arange(len(users) + 1) * K, np.vstack(lists).ravel(), None, width)
    metrics = ranking_metrics(found, Rows(wanted.indptr, wanted.indices, None, width), K)
    return {name: float(values.amounts.mean()) for name, values in metrics.items()}


def implicit_als(x: csr_matrix, rank: int, ridge: float) -> Any:
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(rank, ridge, confidence_of(x) + 1, random_state=0)
        model.fit(x, show_progress=False)
    return model.user_factors, model.item_factors


def mllib_als(spark: SparkSession, x: csr_matrix, rank: int, ridge: float) -> Any:
    from pyspark.ml.recommendation import ALS

    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(dict(zip(["user", "item"], x.nonzero(), strict=True))).to_parquet(
            f"{folder}/x"
        )
        rows = spark.read.parquet(f"{folder}/x").selectExpr("*", "1 as rating")
        # MLlib multiplies the ridge by a line's number of entries.
        per_entry = ridge * sum(x.shape) / (2 * x.nnz)
        options = {"rank": rank, "regParam": per_entry, "alpha": confidence_of(x), "seed": 0}
        model = ALS(implicitPrefs=True, numUserBlocks=2, numItemBlocks=2, **options).fit(rows)
    factors = [np.zeros((size, rank), np.float32) for size in x.shape]
    for side, frame in zip(factors, (model.userFactors, model.itemFactors), strict=True):
        for row in frame.collect():
            side[row.id] = row.features
    return factors


def confidence_of(x: csr_matrix) -> float:
    """A sparser table needs more weight on its entries."""
    return float(0.4 / np.sqrt(x.nnz / np.prod(x.shape)))


def als_peers(sets: Sets, name: str) -> dict[str, dict[str, float]]:
    """implicit's rank and ridge are chosen on a tenth of the training rows. MLlib gets the same."""
    training, test = sets.matrices(name)
    held = training.copy()
    held.data = (np.random.default_rng(0).random(held.nnz) < 0.1).astype(np.float32)
    held.eliminate_zeros()
    rest = training - held
    best = max(ALS_GRID, key=lambda s: scored(implicit_als(rest, *s), rest, held)[f"ndcg@{K}"])
    return {
        "implicit's ALS": scored(implicit_als(training, *best), training, test),
        "MLlib's ALS": scored(mllib_als(sets.spark, training, *best), training, test),
    }


def ranking(sets: Sets) -> Table:
    rows: dict[str, dict[str, Any]] = {}
    settings = {
        "models.item_knn, cosine": {"similarity": "cosine"},
        "compare": ["popular", "item_knn, cosine", "item_knn", "hybrid", "ease", "auto"],
        "input.min_rating": 0,
    }
    for name, metrics in RANKED.items():
        for label, found in (sets.evaluate(name, settings) | als_peers(sets, name)).items():
            cells = {f"{name} {metric}@{K}": found[f"{metric}@{K}"] for metric in metrics}
            rows[label] = rows.get(label, {"Model": label}) | cells
    yield from rows.values()


def rating(sets: Sets) -> Table:
    settings = {"compare": "baseline,baseline_knn,user_knn,svd,cur", "evaluate.metrics": "rating"}
    found = {name: sets.evaluate(name, settings) for name in RATED}
    for label in found[RATED[0]]:
        yield {"Model": label} | {name: found[name][label]["rmse"] for name in RATED}


def recipe(sets: Sets) -> Table:
    for label, found in sets.evaluate(
        "ml-100k", read_config(HERE.parent / "conf/ratings.toml")
    ).items():
        metrics = ("rmse", "training_rmse", "rated_precision@25", "spearman")
        yield {"Model": label} | {metric: found[metric] for metric in metrics}


def sweep(sets: Sets) -> Table:
    models, counts = ("user_knn", "baseline_knn"), list(range(15, 91, 15))
    swept = {f"models.{name}.neighbours": counts for name in models} | {"compare": list(models)}
    found = sets.evaluate("ml-100k", read_config(HERE.parent / "conf/ratings.toml"), swept)
    for name in models:
        yield {"Neighbours": name} | {
            str(k): found[f"{name}(neighbours={k})"]["rmse"] for k in counts
        }


def main() -> None:
    tables = {table.__name__: table for table in (recipe, sweep, rating, ranking)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(tables)}; all by default")
    parser.add_argument("--public", type=Path, default=HERE.parent.parent / "shared/data")
    given = parser.parse_args()
    with command_session(None) as spark:
        for name in given.tables or tables:
            started = time.perf_counter()
            fill(PAGE, name, list(tables[name](Sets(spark, given.public))), digits=4)
            print(f"{name}: {time.perf_counter() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
