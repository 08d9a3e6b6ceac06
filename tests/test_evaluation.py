import tomllib
from pathlib import Path

import numpy as np
import pytest

from recsys_spark import Auto, InputError
from recsys_spark.blocks.dataset import build_dataset
from recsys_spark.data.events import Role
from recsys_spark.data.frames import source_of
from recsys_spark.evaluation.settings import EvaluateSettings
from recsys_spark.evaluation.splits import with_split
from recsys_spark.evaluation.tuning import FOR_RANKING
from support import PLAIN, T_CSV, csv_of, frame_of, lists, metrics, random_table, rows_of, table

X = random_table(9, users=100, density=0.4)
RATINGS = random_table(10, rated=True)


@pytest.fixture(scope="module")
def frame(spark):
    """Every pair twice."""
    return frame_of(spark, rows_of(X) * 2)


def sides(frame, engine=None, seed=0, **settings):
    source = source_of({Role.HISTORY: frame}, {"engine": engine or {}, "seed": seed})
    data = build_dataset(source, with_split(source, EvaluateSettings(**settings)))
    ids = np.append(data.catalogue.ids, -1)
    found = data.blocks.sum(
        lambda block: [
            (side, block.users[user].as_py(), ids[item])
            for side, rows in enumerate([block.seen, block.held])
            for user, item in zip(rows.owners, rows.columns, strict=True)
        ]
    )
    assert not data.counts["test_pairs_seen_in_training"]
    return [{(user, item) for side, user, item in found if side == own} for own in (0, 1)]


def test_a_random_split_takes_each_users_share_of_whole_pairs(frame):
    training, test = sides(frame, test_share=0.25)
    assert len(training) + len(test) == X.sum()
    held = np.bincount([user for user, _ in test], minlength=len(X))
    assert (np.abs(held - X.sum(1) / 4) < 1).all()
    assert sides(frame, {"user_blocks": 4}, test_share=0.25) == [training, test]
    assert sides(frame, seed=1, test_share=0.25)[1] != test


def test_nothing_after_the_cut_reaches_training(job, write):
    rows = ["a,P,1,10", "a,Q,1,10", "b,P,1,10", "a,Q,-1,90", "b,Q,1,90", "c,new,1,90", "b,P,1,90"]
    path = write("in.csv", "\n".join(["user,item,quantity,time", *rows]))
    split = {"split": "time", "cut": "1970-01-01T00:00:50", "k": 1}
    run = job("evaluate", PLAIN, input=path, evaluate=split)
    assert metrics(run)["item_knn", "recall@1"] == 0.5  # b gets Q, whose return came later
    assert (run["input"]["items"], run["counts"]["test_users_new"]) == (2, 1)
    assert run["counts"]["test_pairs_seen_in_training"] == 2


def test_the_last_split_holds_out_each_users_latest_item(job, write):
    rows = ["a,P,1", "a,Q,2", "a,late,3", "b,P,1", "b,Q,2", "alone,P,9"]
    path = write("in.csv", "\n".join(["user,item,time", *rows]))
    run = job("evaluate", input=path, evaluate={"split": "last"}, compare="popular")
    assert (run["counts"]["test_pairs"], run["counts"]["test_pairs_with_new_items"]) == (2, 1)
    assert metrics(run)["popular", "recall@20"] == 0.5


def test_metrics_score_the_lists_that_would_ship(job, write):
    tables = {"input": write("in.csv", T_CSV), "test": write("test.csv", "item,user\nC,u5\nB,u3\n")}
    sweep = {"models.near": {"similarity": "cosine", "neighbours": [1, 5]}, "evaluate.k": 1}
    found = metrics(job("evaluate", tables, sweep, {"recommend.block_items": write("no.txt", "B")}))
    assert found["near(neighbours=1)", "ndcg@1"] == found["near(neighbours=5)", "ndcg@1"] == 0.5
    assert found["popular", "coverage@1"] == 0.5


def test_unknown_users_and_items_count_in_the_rmse(job, write):
    training = write("in.csv", "user,item,rating\na,P,5\na,Q,3\nb,P,1\n")
    test = write("test.csv", "user,item,rating\na,new,5\nnew,P,1\n")
    run = job("evaluate", {"evaluate.metrics": "rating"}, input=training, test=test)
    assert metrics(run)["mean", "rmse"] == pytest.approx(np.sqrt((1**2 + 2**2) / 2))
    assert run["counts"]["test_pairs_with_new_users"] == run["counts"]["test_pairs_with_new_items"]


def test_testing_on_the_training_rows_is_refused(job, write):
    with pytest.raises(InputError, match="already seen in training"):
        job("evaluate", input=write("in.csv", T_CSV), test=write("test.csv", T_CSV))


def test_the_report_escapes_ids_and_shows_users_only_on_request(job, write):
    text = csv_of(RATINGS).replace("\n", "\n<b>").removesuffix("<b>")
    titles = write("titles.csv", "item,title\n" + "".join(f"{n},<script>{n}\n" for n in range(30)))
    settings = {"input": {"path": write("in.csv", text), "titles": titles}, "compare": "svd"}
    quiet, open_ = (
        Path(job("evaluate", settings, evaluate={"sample_users": n})["folder"], "report.html")
        for n in (0, 2)
    )
    assert "&lt;b&gt;" not in quiet.read_text()
    assert "Energy of the singular values" in quiet.read_text()
    page = open_.read_text()
    assert page.count("&lt;b&gt;") == 2
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "http" not in page.replace("http-equiv", "")


def test_tune_writes_every_trial_and_a_winner_that_recommend_takes(job, write):
    path, tuning = write("in.csv", csv_of(X)), {"trials": 4, "metric": "recall@3"}
    run = job("tune", input=path, tune=tuning, signals={"min_item_count": 2})
    values = {model: v for (model, metric), v in metrics(run).items() if metric == "recall@3"}
    assert len(values) == 5
    assert {"item_knn", "ease", "hybrid", "popular"} < set(values)
    assert values[run["tuning"]["best"]] == max(values.values())
    best = tomllib.loads(Path(run["folder"], "best.toml").read_text())
    assert best["signals"] == {"min_item_count": 2}
    auto = {"model.name": "auto", "signals.min_item_count": 2}
    assert lists(job("recommend", best, input=path)) == lists(
        job("recommend", auto, input=path, tune=tuning)
    )


def test_auto_never_sees_the_test_rows(job, write):
    def validation(test):
        tables = {"input": write("in.csv", csv_of(X)), "test": write("test.csv", csv_of(test))}
        trials = job("evaluate", tables, {"tune.trials": 1}, compare="auto")["tuning"]["trials"]
        return [trial["metrics"]["ndcg@20"] for trial in trials]

    assert validation(1 - X) == validation((1 - X)[:10])


def test_predict_with_auto_chooses_by_rmse(job, write):
    tables = {"input": write("in.csv", csv_of(RATINGS)), "pairs": write("p.csv", "user,item\n0,x")}
    run = job("predict", tables, {"model.name": "auto", "tune.trials": 2})
    assert run["tuning"]["metric"] == "rmse"
    assert [(row["user"], row["item"]) for row in table(run, "predictions")] == [("0", "x")]


def test_auto_fits_from_python(frame, monkeypatch):
    for kind in FOR_RANKING:
        monkeypatch.setattr(kind, "grid", ({},))
    assert len(lists(Auto().fit(frame).recommend(frame))) == len(X)
