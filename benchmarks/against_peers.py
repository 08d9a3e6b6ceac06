"""Cases that time us beside another library. Each yields rows for docs/speed.md."""

from functools import partial
from typing import Any

from measure import Run
from runners import COSINE, SHAPES, Bench, Rows, relative


def versus(measure: str, peer: str, ours: Run | float, theirs: Run | float) -> dict[str, Any]:
    row: dict[str, Any] = {"table": "peers", "Measure": measure, "Peer": peer}
    for side, run in (("Our", ours), ("Peer", theirs)):
        row[f"{side} s"] = run.seconds if isinstance(run, Run) else run
        row[f"{side} GiB"] = run.gib if isinstance(run, Run) else None
    return row | {"Times faster": row["Peer s"] / row["Our s"]}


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


def implicit(bench: Bench) -> Rows:
    for shape in SHAPES:
        path = bench.pairs(shape)
        ours, peer = bench.ours(path, COSINE), bench.peer("implicit", path)
        bench.check_neighbours()
        yield versus(f"Whole process, {shape}", "implicit", ours, peer)


def million_items(bench: Bench) -> Rows:
    path = bench.pairs("market-10m", "--text-ids")
    ours, peer = bench.ours(path, COSINE), bench.peer("similaripy", path)
    bench.check_neighbours()
    yield versus("Whole process, market-10m", "similaripy", ours, peer)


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


def spark_libraries(bench: Bench) -> Rows:
    path, measure = bench.pairs("movies-1m"), "Spark started, movies-1m"
    ours = bench.script("in_session.py", "recommend", path).parts["work"]
    paths = (path, bench.fresh("peer"))
    replay = bench.script("other_peers.py", "replay", *paths, python=bench.peer_python)
    yield versus(measure, "RePlay ItemKNN", ours, replay.parts["work"])
    yield versus(measure, "RePlay ItemKNN, its fit alone", ours, replay.parts["fit"])
    mllib = bench.script("other_peers.py", "column_similarities", path)
    yield versus(measure, "MLlib columnSimilarities", ours, mllib.parts["work"])


def svd(bench: Bench) -> Rows:
    parts = bench.script("in_session.py", "svd", bench.pairs("movies-20m")).parts
    assert parts["error"] < 0.01, f"singular values differ by {parts['error']:.2%}"
    for start, key in (("Parquet", "whole"), ("built rows", "solve")):
        measure = f"Rank-50 SVD from {start}, movies-20m"
        yield versus(measure, "MLlib computeSVD", parts[key], parts[f"peer {key}"])


def ratings(bench: Bench) -> Rows:
    paths = [bench.public / f"ml-1m/{name}.parquet" for name in ("train", "test")]
    ours = bench.script("in_session.py", "predict", *paths)
    peer = bench.script("other_peers.py", "surprise", *paths, python=bench.peer_python)
    times = (run.parts["work"] for run in (ours, peer))
    yield versus("baseline_knn fits and predicts ml-1m", "Surprise KNNBaseline", *times)


CASES = [libraries, implicit, million_items, scale, spark_libraries, svd, ratings]
