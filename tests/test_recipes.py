"""The classic recipes on public data, against values from a dense float64 computation."""

import math

import pytest

from recsys_spark.settings import read_config
from support import PROJECT, grouped, metrics, table

LASTFM, RATINGS = (read_config(PROJECT / "conf" / f"{name}.toml") for name in ("lastfm", "ratings"))
LISTS = {
    "1": {"flogging molly": 0.332939, "coldplay": 0.311746, "aerosmith": 0.266175},
    "33": {"peter fox": 0.530456, "gentleman": 0.518467, "red hot chili peppers": 0.505186},
    "42": {"oomph!": 0.426284, "lacuna coil": 0.352066, "rammstein": 0.296665},
    "51": {"the subways": 0.608985, "the kooks": 0.608706, "the hives": 0.503065},
    "62": {"mando diao": 0.469543, "the fratellis": 0.415201, "jack johnson": 0.408113},
    "75": {"hoobastank": 0.413361, "papa roach": 0.307696, "the prodigy": 0.306438},
}
NEIGHBOURS = {
    "a perfect circle": ["tool", "dredg", "deftones"],
    "abba": ["madonna", "robbie williams", "elvis presley"],
    "ac/dc": ["red hot chili peppers", "metallica", "iron maiden"],
    "adam green": ["the libertines", "the strokes", "babyshambles"],
    "aerosmith": ["u2", "led zeppelin", "metallica"],
    "afi": ["funeral for a friend", "rise against", "fall out boy"],
}


def ml_100k(data):
    files = {"input.path": data / "ml-100k/u1.base", "test": data / "ml-100k/u1.test"}
    return files | {"input.columns": "user,item,rating,time"}


def split_of(folder):
    return {"input.path": folder / "train.parquet", "test": folder / "test.parquet"}


def test_the_lastfm_recipe(job, data):
    run = job("recommend", LASTFM, input=data / "lastfm-germany/lastfm-matrix-germany.csv")
    rows, similar = table(run, "recommendations"), table(run, "similar_items")
    for user, best in LISTS.items():
        assert grouped(rows)[user][:3] == list(best)
        scores = grouped(rows, shown="score")[user][:3]
        assert scores == pytest.approx(list(best.values()), abs=1e-6)
    neighbours = grouped(similar, "item", "neighbour")
    assert {item: neighbours[item][:3] for item in NEIGHBOURS} == NEIGHBOURS


def test_the_ratings_recipe_on_ml_100k(job, data):
    run = job("evaluate", RATINGS, ml_100k(data))
    found, details = metrics(run), {r["label"]: r["details"] for r in run["results"]}
    errors = {"mean": 1.0630, "user_knn": 0.9489, "baseline_knn": 0.9317}
    for model, error in (errors | {"svd": 1.0630, "svd_90": 1.0606}).items():
        assert found[model, "rmse"] == pytest.approx(error, abs=1e-3)
    for model, precision in {"user_knn": 0.678, "baseline_knn": 0.680, "mean": 0.591}.items():
        assert found[model, "rated_precision@25"] == pytest.approx(precision, abs=2e-3)
    for model in ("user_knn", "baseline_knn"):
        assert found[model, "spearman"] == pytest.approx(0.409, abs=2e-3)
    for cur, svd, training in (("cur", "svd", 0.15), ("cur_90", "svd_90", 0.35)):
        assert found[cur, "rmse"] == pytest.approx(found[svd, "rmse"], abs=0.01)
        assert found[cur, "training_rmse"] < training
    assert math.isnan(found["svd", "spearman"])
    assert found["svd", "training_rmse"] == pytest.approx(0, abs=1e-4)
    assert found["svd_90", "training_rmse"] == pytest.approx(0.213, abs=1e-3)
    assert (details["svd_90"]["rank"], details["svd"]["solver"]) == (318, "rowmatrix")
    values = details["svd"]["singular_values"][:3]
    assert values == pytest.approx([66.836169, 41.524002, 33.635705], rel=1e-4)


@pytest.mark.parametrize(
    ("name", "errors"),
    [
        ("ml-latest-small", [0.9389, 0.8992, 0.8712, 0.8530, 0.9389, 0.9374, 0.9111]),
        ("ml-1m", [1.0363, 0.9353, 0.8926, 0.8627]),
    ],
)
def test_the_ratings_recipe_on_other_sets(job, data, name, errors):
    labels = ["mean", "baseline", "user_knn", "baseline_knn", "svd", "svd_90", "svd_20"]
    more = {
        "models.baseline": {"biases": "means"},
        "models.svd_20": {"name": "svd", "biases": "user_mean", "rank": 20},
    }
    run = job("evaluate", RATINGS, more, split_of(data / name), compare=labels[1 : len(errors)])
    found = [metrics(run)[label, "rmse"] for label in labels[: len(errors)]]
    assert found == pytest.approx(errors, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "most"), [("ml-100k", 0.926), ("ml-latest-small", 0.835), ("ml-1m", 0.852)]
)
def test_default_baseline_knn_is_accurate(job, data, name, most):
    tables = ml_100k(data) if name == "ml-100k" else split_of(data / name)
    run = job("evaluate", tables, {"evaluate.metrics": "rating"}, compare="baseline_knn")
    assert metrics(run)["baseline_knn", "rmse"] <= most
