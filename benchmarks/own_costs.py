"""Cases that time us against our own usual run. Each yields rows for docs/speed.md."""

import sys
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq

from measure import COMMAND, HERE, REPEATS, Run, job_variants, table
from recsys_spark.models import MODELS
from runners import COSINE, SHAPES, Bench, Rows, relative


def job_tables(bench: Bench) -> dict[str, Path]:
    large = table(bench.folder, "movies-20m", "--scale", 0.25, "--seed", 7, "--text-ids")
    return {"small": bench.public / "ml-latest-small/train.parquet", "large": large}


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


def few_users(bench: Bench) -> Rows:
    path = bench.pairs("shop-20m")
    everyone, few = bench.ours(path), f"recommend.users={bench.sampled(path, ['user'], 200_000)}"
    saved = f"--from-run={bench.kept()}"
    yield relative("100 users out of 2 million", bench.ours(path, few), "shop-20m", everyone)
    yield relative("The same with --from-run", bench.ours(path, few, saved), "shop-20m", everyone)


def strong_models(bench: Bench) -> Rows:
    path = bench.pairs("shop-20m")
    usual = bench.ours(path)
    for name in ("ease", "hybrid"):
        yield relative(
            f"{name}, shop-20m", bench.ours(path, f"model.name={name}"), "item_knn", usual
        )


def tuning(bench: Bench) -> Rows:
    path = table(bench.folder, "movies-1m", "--seed", 1)
    one = bench.ours(path, "--models=ease", job="evaluate")
    twenty = bench.ours(path, "tune.trials=20", job="tune")
    yield relative("20 trials of tune, movies-1m", twenty, "evaluate with ease", one)


def models(bench: Bench) -> Rows:
    path = table(bench.folder, "movies-20m")
    for name in MODELS:
        run = bench.ours(path, f"--models={name}", job="evaluate")
        yield {"table": "models", "Model": name, "GiB": run.gib}


def balance(bench: Bench) -> Rows:
    for shape in SHAPES:
        runner = partial(bench.script, "in_session.py", "cut_for", bench.pairs(shape), 16)
        stages = bench.logged(runner)
        row: dict[str, Any] = {"table": "balance", "Table": shape}
        for name in ("Fit", "Rank"):
            own = [stage.seconds for stage in stages if name in stage.name]
            each = len(own) // (1 + REPEATS)
            heaviest = max(range(each), key=lambda at: sum(own[at].values()))
            repeats = own[each + heaviest :: each]
            times = [median(run[task] for run in repeats) for task in repeats[0]]
            row[f"{name} tasks"] = len(times)
            row[f"{name}: longest / median"] = max(times) / median(times)
        yield row


def growth(bench: Bench) -> Rows:
    quarter = bench.pairs("movies-20m", "--scale", 0.25)
    movies, shop, market = map(bench.pairs, (*SHAPES, "market-10m"))
    half_shop = bench.pairs("shop-20m", "--scale", 0.5)
    layouts = [(quarter, 1), *((movies, n) for n in (1, 2, 4, 8)), (half_shop, 1), (shop, 1)]
    for path, blocks in [*layouts, (market, 1)]:
        layout = [f"engine.column_blocks={blocks}", "engine.memory=1536m"]
        stages = bench.logged(partial(bench.ours, path, COSINE, *layout))
        manifest = bench.manifest()
        sizes = {name.title(): manifest["input"][name] for name in ("rows", "users", "items")}
        yield {
            "table": "growth",
            **sizes,
            "Column blocks": blocks,
            "s": manifest["seconds"],
            "MiB shuffled": sum(sum(stage.shuffled) for stage in stages) >> 20,
        }


def jobs(bench: Bench) -> Rows:
    for size, path in job_tables(bench).items():
        pairs = bench.sampled(path, ["user", "item"], 10)
        times = bench.script("in_session.py", "jobs", path, pairs).parts
        for model in MODELS:
            own = {job: times.get(f"{model} {job}") for job in job_variants(pairs, None)}
            yield {"table": "jobs", "Table": size, "Model": model, **own}


def interfaces(bench: Bench) -> Rows:
    programs = {
        "Command": COMMAND,
        "submit.sh": [HERE.parent / "submit.sh"],
        "Python": [sys.executable, HERE / "own_session.py"],
    }
    for size, path in job_tables(bench).items():
        pairs = bench.sampled(path, ["user", "item"], 10)
        for label, (job, settings) in job_variants(pairs, bench.folder / "kept").items():
            given = [f"{key}={value}" for key, value in settings.items()]
            times = {
                name: bench.ours(path, *given, job=job, program=program).seconds
                for name, program in programs.items()
            }
            if label == "recommend":
                bench.kept()
            yield {"table": "interfaces", "Table": size, "Job": label, **times}


CASES = [
    small,
    options,
    few_users,
    strong_models,
    tuning,
    models,
    balance,
    growth,
    jobs,
    interfaces,
]
