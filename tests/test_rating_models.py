import numpy as np
import pytest

import reference
from recsys_spark import CUR, SVD, Baseline, BaselineKNN, InputError, LimitError, UserKNN
from support import assert_best, frame_of, lists, random_table, rows_of, table

# Uneven ratings, so that no two similarities tie at the edge of a neighbourhood.
RATINGS = random_table(6, users=40, items=25, density=0.4, rated=True)
RATINGS += (RATINGS > 0) * np.random.default_rng(0).integers(0, 64, RATINGS.shape) / 64
RATED, A = RATINGS > 0, reference.centred(RATINGS)
CLASSIC = {"neighbours": 4, "shrinkage": 0, "damping": 0}


@pytest.fixture(scope="module")
def frame(spark):
    return frame_of(spark, rows_of(RATINGS))


@pytest.fixture(scope="module")
def predict(spark, frame):
    def predict(model):
        found = np.zeros(RATINGS.shape)
        for row in table(model.predict(frame, frame_of(spark, list(np.ndindex(found.shape))))):
            found[row["user"], row["item"]] = row["prediction"]
        return pytest.approx(found, abs=2e-4)

    return predict


def clipped(predictions):
    return np.clip(predictions, RATINGS[RATED].min(), RATINGS.max())


def test_user_knn_counts_neighbours_among_those_who_rated_the_item(frame, predict):
    terms = reference.neighbour_means(reference.cosine(A.T), A.T, RATED.T, 4).T
    model = UserKNN(biases="user_mean", **CLASSIC).fit(frame, engine={"user_blocks": 3})
    assert clipped(reference.user_means(RATINGS) + terms) == predict(model)


@pytest.mark.parametrize("engine", [{}, {"user_blocks": 3, "column_blocks": 3}])
def test_baseline_knn_counts_neighbours_among_the_rated_items(frame, predict, engine):
    baseline = reference.mean_baseline(RATINGS)
    terms = reference.neighbour_means(reference.cosine(A), RATINGS - baseline, RATED, 4)
    model = BaselineKNN(biases="means", similarity="adjusted_cosine", **CLASSIC)
    assert clipped(baseline + terms) == predict(model.fit(frame, engine=engine))


def test_regularised_biases_are_near_the_ridge_solution(frame, predict):
    users, items = np.nonzero(RATED)
    design = np.hstack([np.eye(40)[users], np.eye(25)[items]])
    ridge, mean = np.diag([10] * 40 + [5] * 25), RATINGS[RATED].mean()
    biases = np.linalg.solve(design.T @ design + ridge, design.T @ (RATINGS[RATED] - mean))
    found = predict(Baseline().fit(frame)).expected
    assert found == pytest.approx(mean + biases[:40, None] + biases[40:], abs=2e-3)


@pytest.mark.parametrize("solver", ["rowmatrix", "randomized"])
def test_both_solvers_give_numpys_svd(frame, predict, solver):
    _, values, right = np.linalg.svd(A)
    rank = np.searchsorted(np.cumsum(values**2), 0.6 * (A**2).sum()) + 1
    model = SVD(biases="user_mean", energy=0.6, solver=solver).fit(frame)
    assert model.details["singular_values"] == pytest.approx(values[:rank], rel=1e-5)
    expected = reference.user_means(RATINGS) + A @ right[:rank].T @ right[:rank]
    assert clipped(expected) == predict(model)


@pytest.mark.parametrize("solver", ["rowmatrix", "randomized"])
def test_a_table_of_rank_one_gets_no_noise_factor(spark, solver):
    frame = frame_of(spark, rows_of(np.array([[1.0, 2, 3], [2, 4, 6]])))
    model = SVD(rank=2, biases="none", solver=solver).fit(frame)
    assert model.details["singular_values"] == pytest.approx([70**0.5])


def test_cur_projects_on_the_users_and_items_that_it_names(frame, predict):
    model = CUR(biases="user_mean", rank=3).fit(frame)
    columns, rows = A[:, model.details["sampled_items"]], A[model.details["sampled_users"]]
    product = columns @ np.linalg.pinv(columns) @ A @ np.linalg.pinv(rows) @ rows
    left, values, right = np.linalg.svd(product)
    expected = reference.user_means(RATINGS) + left[:, :3] * values[:3] @ right[:3]
    assert clipped(expected) == predict(model)
    other = CUR(biases="user_mean", rank=3).fit(frame, seed=1)
    assert other.details["sampled_users"] != model.details["sampled_users"]


def test_cur_by_a_singular_intersection_rebuilds_a_low_rank_table(spark):
    ratings = np.outer([1.0, 2, 1, 2, 2], [1, 2, 2, 1])
    frame = frame_of(spark, rows_of(ratings))
    model = CUR(biases="none", rank=3, middle="intersection").fit(frame)
    for row in table(model.predict(frame, frame)):
        assert row["prediction"] == pytest.approx(ratings[row["user"], row["item"]], abs=1e-4)


def test_without_ratings_the_table_stays_uncentred(spark):
    x = random_table(7)
    frame, right = frame_of(spark, rows_of(x)), np.linalg.svd(x)[2][:4]
    rows = table(SVD(rank=4).fit(frame).recommend(frame, 5, fallback="none"))
    assert_best(rows, reference.unseen(x @ right.T @ right, x), 5)
    peers = reference.without_selves(reference.cosine(x.T))
    rows = table(UserKNN(damping=0).fit(frame).recommend(frame, 5, fallback="none"))
    assert_best(rows, reference.unseen(peers @ x / peers.sum(1)[:, None], x), 5)
    assert len(lists(CUR(rank=4).fit(frame).recommend(frame, fallback="none"))) == len(x)
    with pytest.raises(InputError, match="needs ratings"):
        BaselineKNN().fit(frame)


@pytest.mark.parametrize("recipe", [UserKNN, BaselineKNN])
def test_a_user_who_rates_everything_alike_spreads_no_nan(spark, recipe):
    ratings = RATINGS.copy()
    ratings[0] = 4 * RATED[0]
    frame, pairs = frame_of(spark, rows_of(ratings)), [(0, 999), *np.ndindex(3, 25)]
    model = recipe(biases="user_mean", **CLASSIC).fit(frame)
    rows = table(model.predict(frame, frame_of(spark, pairs)))
    assert all(1 <= row["prediction"] <= 6 for row in rows)
    assert [row["prediction"] for row in rows if row["item"] == 999] == [4]


def test_ratings_that_are_all_the_same_point_to_the_ranking_models(spark):
    with pytest.raises(InputError, match="Every rating is 1.*item_knn"):
        SVD().fit(frame_of(spark, [(1, 1, 1), (1, 2, 1), (2, 1, 1)]))


@pytest.mark.parametrize("recipe", [Baseline, BaselineKNN, UserKNN, SVD, CUR])
def test_one_enthusiast_does_not_lead_a_list(spark, recipe):
    taste = [("good", 4.5), ("liked", 4.5), ("poor", 2.0), ("dull", 3.0)]
    rows = [(f"u{user}", item, rating) for user in range(20) for item, rating in taste]
    rows += [("u0", "obscure", 5.0), *(("me", item, rating) for item, rating in taste[1:])]
    frame = frame_of(spark, rows)
    assert lists(recipe().fit(frame).recommend(frame))["me"] == ["good", "obscure"]


def test_scores_that_round_to_a_tie_keep_their_order_in_a_split_model(spark):
    # float32 cannot tell apart the scores that are added to a user's level of four million.
    frame = frame_of(spark, rows_of(RATINGS + RATED * 4e6))
    whole, split = (
        lists(BaselineKNN().fit(frame, engine={"model_splits": splits}).recommend(frame, 5))
        for splits in (1, 2)
    )
    assert split == whole


def test_work_past_a_limit_is_refused_with_the_way_out(frame):
    with pytest.raises(LimitError, match="Use baseline_knn"):
        UserKNN(max_cost=100).fit(frame)
    with pytest.raises(LimitError, match=r"Set model.rank=\d+ or less"):
        SVD(rank=25).fit(frame, engine={"memory": "10k"})
