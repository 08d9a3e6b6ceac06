"""What the speed suite measures. Each case yields the rows of one table of docs/speed.md."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq

from measure import HERE, Run, table
from recsys_spark.models import MODELS
from runners import COSINE, Bench

Rows = Iterator[dict[str, Any]]
CASES: dict[str, Callable[[Bench], Rows]] = {}
SHAPES = ("movies-20m", "shop-20m")


def case(function: Callable[[Bench], Rows]) -> Callable[[Bench], Rows]:
    CASES[function.__name__] = function
    return function


def versus(measure: str, peer: str, ours: Run | float, theirs: Run | float) -> dict[str, Any]:
    row: dict[str, Any] = {"table": "peers", "Measure": measure, "Peer": peer}
    for side, run in (("Our", ours), ("Peer", theirs)):
        row[f"{side} s"] = run.seconds if isinstance(run, Run) else run
        row[f"{side} GiB"] = run.gib if isinstance(run, Run) else None
    return row | {"Times faster": row["Peer s"] / row["Our s"]}


def relative(measure: str, run: Run, against: str, base: Run) -> dict[str, Any]:
    row = {"table": "costs", "Measure": measure, "s": run.seconds, "GiB": run.gib}
    return row | {"Against": against, "Times as long": run.seconds / base.seconds}


@case
def libraries(bench: Bench) -> Rows:
    for shape in SHAPES:
        path = bench.pairs(shape)
        ours, peer = bench.in_turn(
            partial(bench.ours, path, COSINE), partial(bench.peer, "similaripy", path)
        )
        bench.check_neighbours()
        core, kernels = sum(peer.parts.values()), bench.script("in_session.py", "kernels", path)
        yield versus(f"Whole process, {shape}", "similaripy", ours, peer)
        yield versus(f"Fit and score, {shape}", "similaripy", ours.parts["fit and score"], core)
        yield versus(f"Kernels alone, {shape}", "similaripy", kernels.parts["work"], core)


@case
def implicit(bench: Bench) -> Rows:
    for shape in SHAPES:
        path = bench.pairs(shape)
        ours, peer = bench.ours(path, COSINE), bench.peer("implicit", path)
        bench.check_neighbours()
        yield versus(f"Whole process, {shape}", "implicit", ours, peer)


@case
def scale(bench: Bench) -> Rows:
    for shape, times in zip(SHAPES, (10, 5), strict=True):
        path, name = bench.pairs(shape, "--scale", times), f"{shape} × {times}"
        usual, large = bench.ours(bench.pairs(shape), COSINE), bench.ours(path, COSINE)
        yield relative(name, large, shape, usual)
        if shape == "movies-20m":
            yield versus(
                f"Whole process, {name}", "similaripy", large, bench.peer("similaripy", path)
            )
            bench.check_neighbours()


@case
def spark_libraries(bench: Bench) -> Rows:
    path, measure = bench.pairs("movies-1m"), "Spark started, movies-1m"
    ours = bench.script("in_session.py", "recommend", path).parts["work"]
    replay = bench.script("other_peers.py", "replay", path, python=bench.peer_python)
    yield versus(measure, "RePlay ItemKNN, fit only", ours, replay.parts["work"])
    mllib = bench.script("in_session.py", "column_similarities", path)
    yield versus(measure, "MLlib columnSimilarities", ours, mllib.parts["work"])


@case
def svd(bench: Bench) -> Rows:
    parts = bench.script("in_session.py", "svd", bench.pairs("movies-20m")).parts
    assert parts["error"] < 0.01, f"singular values differ by {parts['error']:.2%}"
    for start, key in (("Parquet", "whole"), ("built rows", "solve")):
        measure = f"Rank-50 SVD from {start}, movies-20m"
        yield versus(measure, "MLlib computeSVD", parts[key], parts[f"peer {key}"])


@case
def ratings(bench: Bench) -> Rows:
    paths = [bench.public / f"ml-1m/{name}.parquet" for name in ("train", "test")]
    ours = bench.script("in_session.py", "predict", *paths)
    peer = bench.script("other_peers.py", "surprise", *paths, python=bench.peer_python)
    times = (run.parts["work"] for run in (ours, peer))
    yield versus("baseline_knn fits and predicts ml-1m", "Surprise KNNBaseline", *times)


@case
def small(bench: Bench) -> Rows:
    path = bench.public / "lastfm-germany/lastfm-matrix-germany.csv"
    recipe = partial(bench.ours, path, f"--config={HERE.parent}/conf/lastfm.toml")
    ours, submitted, bare = bench.in_turn(
        recipe,
        partial(recipe, program=[HERE.parent / "submit.sh"]),
        lambda: bench.script("other_peers.py", "bare_spark", path, bench.fresh("peer")),
    )
    yield relative("Last.fm recipe", ours, "Spark copying the file to Parquet", bare)
    yield relative("Last.fm recipe through submit.sh", submitted, "the same", bare)


@case
def options(bench: Bench) -> Rows:
    path, folder = bench.pairs("movies-20m"), bench.folder
    rows = pq.read_table(path)
    named = {
        n: pc.binary_join_element_wise(n, rows[n].cast("string"), "-") for n in rows.schema.names
    }
    csv.write_csv(pa.table(named), folder / "text.csv", csv.WriteOptions(quoting_style="none"))
    pq.write_table(pa.table({"item": pc.unique(rows["item"])[::5]}), folder / "blocked")
    pq.write_table(rows.take(np.arange(0, len(rows), 100)), folder / "excluded")
    crawler = {"user": np.full(200_000, -1), "item": np.arange(200_000)}
    hit = {"user": pc.unique(rows["user"]), "item": np.full(len(pc.unique(rows["user"])), -1)}
    pq.write_table(pa.concat_tables([rows, pa.table(crawler), pa.table(hit)]), folder / "skewed")
    del rows, named
    filters = [
        f"recommend.block_items={folder}/blocked",
        f"recommend.exclude_pairs={folder}/excluded",
    ]
    variants = {
        "CSV with text ids": [folder / "text.csv"],
        "A fifth of the items blocked, 200,000 pairs excluded": [path, *filters],
        "Three reasons an item": [path, "recommend.reasons=3"],
        "Top 500": [path, "recommend.top_n=500"],
        "8 column blocks and a split model": [
            path,
            "engine.column_blocks=8",
            "engine.model_splits=2",
        ],
        "A user with 200,000 items, an item with every user": [folder / "skewed"],
    }
    usual = Run.median([bench.ours(path, COSINE) for _ in range(bench.repeats)])
    for name, (source, *settings) in variants.items():
        yield relative(name, bench.ours(source, COSINE, *settings), "movies-20m", usual)


@case
def strong_models(bench: Bench) -> Rows:
    path = bench.pairs("shop-20m")
    usual = bench.ours(path)
    for name in ("ease", "hybrid"):
        yield relative(
            f"{name}, shop-20m", bench.ours(path, f"model.name={name}"), "item_knn", usual
        )


@case
def tuning(bench: Bench) -> Rows:
    path = table(bench.folder, "movies-1m", "--seed", 1)
    one = bench.ours(path, "--models=ease", job="evaluate")
    twenty = bench.ours(path, "tune.trials=20", job="tune")
    yield relative("20 trials of tune, movies-1m", twenty, "evaluate with ease", one)


@case
def models(bench: Bench) -> Rows:
    path = table(bench.folder, "movies-20m")
    for name in MODELS:
        run = bench.ours(path, f"--models={name}", job="evaluate")
        yield {"table": "models", "Model": name, "GiB": run.gib}


@case
def balance(bench: Bench) -> Rows:
    for shape in SHAPES:
        tasks = bench.logged(bench.pairs(shape), COSINE, "engine.cores=16")[1]
        row: dict[str, Any] = {"table": "balance", "Table": shape}
        for name in ("Fit", "Rank"):
            own = sorted((task["stage"], task["seconds"]) for task in tasks if name in task["name"])
            stages = ([time for _, time in group] for _, group in groupby(own, lambda t: t[0]))
            times = max(stages, key=sum)
            row |= {
                f"{name} tasks": len(times),
                f"{name}: longest / median": max(times) / median(times),
            }
        yield row


@case
def growth(bench: Bench) -> Rows:
    for shape, times, blocks in [
        ("movies-20m", 0.25, 1),
        ("movies-20m", 1, 1),
        ("movies-20m", 1, 2),
        ("movies-20m", 1, 4),
        ("movies-20m", 1, 8),
        ("shop-20m", 1, 1),
    ]:
        path = bench.pairs(shape, *["--scale", times] * (times != 1))
        run, tasks = bench.logged(path, COSINE, f"engine.column_blocks={blocks}")
        read = bench.manifest()["input"]
        sizes = {"Rows": read["rows"], "Items": read["items"], "Column blocks": blocks}
        shuffled = sum(task["bytes"] for task in tasks) >> 20
        yield {"table": "growth", **sizes, "s": run.seconds, "MiB shuffled": shuffled}
