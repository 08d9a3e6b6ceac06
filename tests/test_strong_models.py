import numpy as np
import pytest

import reference
from recsys_spark import EASE, Hybrid
from support import assert_best, frame_of, grouped, random_table, rows_of, table

X = random_table(8, users=80)
POPULAR_FIRST = np.argsort(-X.sum(0), kind="stable")


@pytest.fixture(scope="module")
def frame(spark):
    return frame_of(spark, rows_of(X))


def ease(gram, ridges):
    """Column i holds the weights that predict item i."""
    inverse = np.linalg.inv(gram + np.eye(len(gram)) * ridges)
    return reference.without_selves(-inverse / np.diag(inverse))


def assert_scores(model, frame, scores):
    assert_best(table(model.recommend(frame, 6, fallback="none")), reference.unseen(scores, X), 6)


def test_textbook_ease(frame):
    model = EASE(ridge=7, user_power=0, popularity_power=0).fit(frame, engine={"column_blocks": 2})
    assert_scores(model, frame, X @ ease(X.T @ X, 7))
    assert "note" not in model.details


def test_ease_scales_users_and_ridges_and_shrinks_what_it_keeps(frame):
    gram = X.T @ (X / X.sum(1)[:, None] ** 0.5)
    typical = (np.diag(gram) ** 2).sum() / np.trace(gram)
    relative = np.diag(gram) / typical
    weights = ease(gram, 2 * typical * relative**0.3)
    middle, cut = np.sort(np.abs(weights), axis=0)[[15, -11]]
    kept = (weights - np.sign(weights) * middle) * (np.abs(weights) > cut) * relative**-0.1
    assert_scores(EASE(neighbours=10, noise=0.5).fit(frame), frame, X @ kept)


def test_ease_in_little_memory_is_exact_on_the_head_and_still_offers_the_tail(frame):
    engine = {"memory": "4k", "column_blocks": 1, "user_blocks": 1, "model_splits": 1}
    model = EASE(ridge=7, user_power=0).fit(frame, engine=engine)
    head = POPULAR_FIRST[:20]
    assert "Exact on the 20 most liked of 30" in model.details["note"]
    cosines = reference.without_selves(reference.cosine(X))
    scores = X @ cosines * X.sum(0) / (X.sum(0) @ cosines)
    likes = X.sum(0)
    scores *= (likes / np.average(likes, weights=likes)) ** -0.1
    lift = (likes[head] / np.average(likes[head], weights=likes[head])) ** -0.1
    scores[:, head] = X[:, head] @ ease(X[:, head].T @ X[:, head], 7) * lift
    assert_scores(model, frame, scores)


def test_ease_copes_with_twin_items_and_a_tiny_ridge(spark):
    frame = frame_of(spark, [(user, item) for user in "xy" for item in "PQ"] + [("z", "P")])
    assert grouped(table(EASE(ridge=1e-12).fit(frame).recommend(frame)))["z"] == ["Q"]


@pytest.mark.parametrize("width", [30, 12])
def test_hybrid_adds_the_leading_factors_of_the_normalised_table(frame, width):
    head, roots = POPULAR_FIRST[:width], X.sum(0) ** 0.5
    right = np.linalg.svd((X / roots / X.sum(1)[:, None] ** 0.5)[:, head])[2][:4]
    scores = X @ reference.without_selves(reference.degree(X, 0.5, 0.65, 0.35))
    smooth = (X / roots)[:, head] @ right.T @ right * roots[head]
    scores[:, head] += 0.1 * X.sum(1).mean() ** 0.5 * smooth
    model = Hybrid(rank=4, factor_items=width).fit(frame)
    assert_scores(model, frame, scores)
    assert ("note" in model.details) == (width < 30)
