import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from recsys_spark.evaluation.metrics import PerUser, ranking_metrics, rating_metrics
from recsys_spark.evaluation.moments import Moments
from recsys_spark.kernels.sparse import Rows, offsets


def rows(lists, values=None):
    columns = np.array([item for own in lists for item in own], np.uint32)
    return Rows(offsets([len(own) for own in lists]), columns, None, 100).with_values(values)


def means(per_user):
    return {name: figure.value for name, figure in Moments.of(per_user, {}).figures().items()}


def test_the_worked_list():
    found = means(ranking_metrics(rows([[0, 7, 8, 9, 6]]), rows([[0, 1]]), 5))
    expected = {"precision@5": 0.2, "recall@5": 0.5, "ndcg@5": 0.6131, "map@5": 0.5}
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_user_without_a_list_scores_zero():
    assert means(ranking_metrics(rows([[0], []]), rows([[0], [1]]), 5))["recall@5"] == 0.5


def test_ranking_metrics_agree_with_mllib(spark):
    from pyspark.mllib.evaluation import RankingMetrics

    random = np.random.default_rng(0)
    lists, wanted = (
        [random.permutation(20)[: random.integers(1, most)].tolist() for _ in range(50)]
        for most in (6, 12)
    )
    theirs = RankingMetrics(spark.sparkContext.parallelize(zip(lists, wanted, strict=True), 1))
    expected = [theirs.precisionAt, theirs.recallAt, theirs.ndcgAt, theirs.meanAveragePrecisionAt]
    found = means(ranking_metrics(rows(lists), rows(wanted), 5))
    assert list(found.values()) == pytest.approx([metric(5) for metric in expected])


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5)), min_size=1, max_size=30))
def test_spearman_agrees_with_scipy_and_is_undefined_for_a_constant(pairs):
    truth, predicted = np.array(pairs, float).T
    noise = 1e-9 * np.arange(len(truth))
    found = means(rating_metrics(rows([range(len(truth))], truth), predicted + noise, 25, 3.5))
    defined = np.ptp(truth) and np.ptp(predicted)
    assert found["spearman"] == pytest.approx(
        stats.spearmanr(truth, predicted)[0] if defined else None
    )
    assert found["rmse"] == pytest.approx(np.mean((truth - predicted) ** 2) ** 0.5, abs=1e-6)


def test_items_tied_at_the_cut_share_its_places():
    found = rating_metrics(rows([range(4)], np.array([5, 4, 1, 1])), np.array([5, 3, 3, 3]), 2, 3.5)
    assert means(found)["rated_precision@2"] == pytest.approx((1 + 1 / 3) / 2)


def test_the_interval_over_blocks_is_scipys_paired_t():
    own, trivial = np.random.default_rng(0).random((2, 40))
    first, second = (
        Moments.of(*({"ndcg": PerUser(x[part], np.ones(20))} for x in (own, trivial)))
        for part in (slice(20), slice(20, 40))
    )
    figure = (first + second).figures()["ndcg"]
    expected = stats.ttest_rel(own, trivial).confidence_interval()
    assert (figure.low, figure.high) == pytest.approx(tuple(expected))
