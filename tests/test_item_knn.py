import numpy as np
import pytest

import reference
from recsys_spark import InputError, ItemKNN
from recsys_spark.blocks.windows import Lists, TopK
from recsys_spark.kernels.sparse import Rows, stacked
from support import (
    T_LISTS,
    T,
    assert_best,
    frame_of,
    grouped,
    lists,
    random_table,
    rows_of,
    sql_setting,
    table,
)

X = random_table(1)
SIMILAR = ("item", "neighbour", "similarity")
COSINE = ItemKNN(similarity="cosine", neighbours=5)


@pytest.fixture(scope="module")
def frame(spark):
    return frame_of(spark, rows_of(X))


def everything(model, frame, **options):
    tables = (model.recommend(frame, 8, **options), model.similar_items())
    return [sorted(map(tuple, rows.collect())) for rows in tables]


@pytest.fixture(scope="module")
def usual(frame):
    return everything(COSINE.fit(frame, engine={"user_blocks": 1}), frame, reasons=2)


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, lambda kept: kept.T),
        ({"scoring": "weighted_mean"}, lambda kept: reference.ratio(kept.T, kept.sum(1))),
        ({"neighbours_of": "history"}, lambda kept: kept),
    ],
)
def test_neighbours_and_scores_match_dense_numpy(frame, settings, weights):
    model = ItemKNN(similarity="cosine", neighbours=5, **settings).fit(frame)
    kept = reference.nearest(reference.cosine(X), 5, X.sum(0))
    assert_best(table(model.similar_items()), kept, 5, SIMILAR)
    scores = reference.unseen(X @ weights(kept), X)
    assert_best(table(model.recommend(frame, 8, fallback="none")), scores, 8)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"similarity": "jaccard", "shrinkage": 3}, reference.jaccard(X, 3)),
        ({"similarity": "asymmetric_cosine", "alpha": 0.2}, reference.cosine(X, alpha=0.2)),
        ({"similarity": "rp3beta", "alpha": 0.8, "beta": 0.3}, reference.degree(X, 0.8, 0.8, 0.3)),
        ({"similarity": "log_likelihood"}, reference.log_likelihood(X)),
        ({"similarity": "cosine", "min_overlap": 3}, reference.cosine(X) * (X.T @ X >= 3)),
        ({}, reference.degree(X, 0.5, 0.4, 0.6)),
    ],
)
def test_each_similarity_matches_its_formula_across_tiles(frame, settings, expected):
    model = ItemKNN(neighbours=6, **settings).fit(frame, engine={"column_blocks": 2})
    assert_best(table(model.similar_items()), reference.without_selves(expected), 6, SIMILAR)


def test_adjusted_cosine_centres_each_users_ratings(spark, frame):
    ratings, recipe = random_table(2, rated=True), ItemKNN(similarity="adjusted_cosine")
    expected = reference.without_selves(reference.cosine(reference.centred(ratings)))
    model = recipe.fit(frame_of(spark, rows_of(ratings)))
    assert_best(table(model.similar_items(4)), expected, 4, SIMILAR)
    with pytest.raises(InputError, match="needs ratings"):
        recipe.fit(frame)


@pytest.mark.parametrize("partitions", [7, 200])
def test_lists_do_not_depend_on_partitions_or_order(spark, usual, partitions):
    frame = frame_of(spark, rows_of(X)[::-1]).repartition(partitions)
    model = COSINE.fit(frame)
    assert everything(model, frame.coalesce(3), reasons=2) == usual


def test_lists_do_not_depend_on_blocks_or_batches(spark, frame, usual):
    engine = {"user_blocks": 5, "column_blocks": 3, "model_splits": 3}
    with sql_setting(spark, "spark.sql.execution.arrow.maxRecordsPerBatch", "2"):
        assert everything(COSINE.fit(frame, engine=engine), frame, reasons=2) == usual


def test_long_lists_of_a_split_model_are_shared_among_more_tasks(frame):
    engine = {"memory": "48k", "user_blocks": 3, "column_blocks": 1, "model_splits": 2}
    whole, split = (
        COSINE.fit(frame, engine=own).recommend(frame, 30, reasons=2) for own in ({}, engine)
    )
    assert split.rdd.getNumPartitions() > 3
    assert sorted(split.collect()) == sorted(whole.collect())


def test_merged_lists_are_cut_into_records_of_bounded_size(monkeypatch):
    monkeypatch.setattr("recsys_spark.blocks.windows.PART", 12)
    top, scores = TopK(2, 9, extras=1), np.arange(20.0)
    rows = Rows(np.arange(11) * 2, np.arange(20) % 9, None, 9).with_values(scores)
    batch = top.partial(np.arange(10) // 8, Lists(np.arange(10), rows, -scores))
    keys, records, _ = zip(*top._packed([batch[:1], batch[1:1], batch[1:]]), strict=True)
    assert keys == (0, 0, 0, 1)
    assert [list(lists.owners) for lists in records] == [[0, 1, 2], [3, 4, 5], [6, 7], [8, 9]]
    assert np.array_equal(stacked([lists.rows for lists in records]).dense(), rows.dense())
    assert np.array_equal(np.vstack([lists.extras for lists in records])[:, 0], -scores)


def test_five_users_get_their_worked_lists(spark):
    frame = frame_of(spark, [*T, *T[:1] * 2])  # a repeated row counts once
    model = COSINE.fit(frame)
    assert lists(model.recommend(frame, 50, fallback="none")) == T_LISTS
    rows = table(model.similar_items())
    assert grouped(rows, "item", "neighbour")["D"] == ["B"]
    assert grouped(rows, "item", "similarity")["A"] == pytest.approx([0.5774, 0.5], abs=1e-4)


def test_the_neighbours_are_those_of_the_candidate(five_users):
    model = ItemKNN(similarity="cosine", neighbours=1).fit(five_users)
    assert lists(model.recommend(five_users, fallback="none"))["u5"] == ["B", "C"]


def test_twin_items_are_each_others_neighbours_and_not_their_own(spark):
    model = COSINE.fit(frame_of(spark, [(user, item) for user in "xy" for item in "PQ"]))
    assert grouped(table(model.similar_items()), "item", "neighbour") == {"P": ["Q"], "Q": ["P"]}


def test_an_item_that_everyone_has_scores_like_any_other(spark, tmp_path):
    import pandas as pd
    from scipy.sparse import csr_matrix

    size = 5000  # enough for the scorer to treat the item as a prior
    users = np.repeat(np.arange(size), 3)
    items = np.column_stack([0 * users[::3], users[::3] + 1, users[::3] * 7 % size + 1]).ravel()
    pd.DataFrame({"user": users, "item": items}).to_parquet(tmp_path / "hub.parquet")
    frame = spark.read.parquet(str(tmp_path / "hub.parquet"))
    rows = table(COSINE.fit(frame).recommend(frame.where("user < 20"), 6))
    x = (csr_matrix((np.ones(len(users)), (users, items))) > 0).astype(float)
    norms = np.sqrt(x.sum(0).A1)
    cosines = (x.T @ x).multiply(1 / norms).multiply(1 / norms[:, None])
    assert_best(rows, reference.unseen((x[:20] @ cosines).toarray(), x[:20].toarray()), 6)
