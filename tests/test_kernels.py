import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
from recsys_spark.blocks.windows import Lists
from recsys_spark.kernels.hashing import hash_ids, uniform
from recsys_spark.kernels.picking import reasons, strongest
from recsys_spark.kernels.ranking import LOWEST, Prior, best_items
from recsys_spark.kernels.similarity import JACCARD, LIKELIHOOD, Measure, Tile
from recsys_spark.kernels.sparse import beside, from_sorted, stacked
from recsys_spark.kernels.topk import from_keys, to_keys
from recsys_spark.spark.packing import pack, unpack


@st.composite
def matrices(draw, rows=None, columns=None, binary=False):
    """Small whole numbers, so that float32 sums are exact and ties are many."""
    rows = rows or draw(st.integers(1, 40))
    columns = columns or draw(st.sampled_from([1, 2, 9, 64, 65, 400]))
    random = np.random.default_rng(draw(st.integers(0, 1 << 30)))
    filled = random.random((rows, columns)) < draw(st.sampled_from([0.005, 0.03, 0.2, 0.8]))
    return 1.0 * filled * (1 if binary else random.integers(1, 5, filled.shape))


def sparse(dense, binary=False):
    owners, columns = np.nonzero(dense)
    return from_sorted(owners, columns, None if binary else dense[owners, columns], dense.shape)


def tile(x, measure, binary=False):
    rows, squares = sparse(x, binary), (x**2).sum(0)
    return Tile(rows.transposed(), rows, squares, squares, np.arange(x.shape[1]), measure)


@given(matrices())
def test_rearranged_rows_match_the_dense_matrix(x):
    rows, order = sparse(x), np.arange(len(x))[::-2]
    thin = np.arange(2.0 * x.shape[1]).reshape(-1, 2)
    assert np.array_equal(rows.transposed().dense(), x.T)
    assert np.array_equal(rows.take(order).dense(), x[order])
    assert np.array_equal(stacked([rows, rows.slice(1, 3)]).dense(), np.vstack([x, x[1:3]]))
    assert np.array_equal(beside(sparse(x * (x > 2)), sparse(x * (x <= 2))).dense(), x)
    assert np.array_equal(rows.times(thin), x @ thin)
    assert np.array_equal(rows.column_sums(2), (x**2).sum(0))


@given(matrices())
def test_a_packed_record_comes_back_whole(x):
    back = unpack(Lists, pack(Lists(np.arange(len(x)), sparse(x), x)))
    assert np.array_equal(back.rows.dense(), x)
    assert np.array_equal(back.extras, x)


@given(matrices(), st.integers(1, 70), st.sampled_from([0.0, 7.0]))
def test_neighbours_are_the_best_cosines_with_ties_to_the_first(x, k, shrinkage):
    found = tile(x, Measure(shrinkage=shrinkage)).nearest(k)
    expected = reference.nearest(reference.cosine(x, shrinkage), k, np.zeros(x.shape[1]))
    np.testing.assert_allclose(found.dense(), expected, rtol=1e-6)
    assert (np.diff(found.data)[np.diff(found.owners) == 0] <= 0).all()


@given(matrices(), st.integers(1, 70))
def test_one_tile_serves_its_targets_in_slices(x, step):
    whole, firsts = tile(x, Measure()), range(0, x.shape[1], step)
    whole.nearest_among(np.array([0]), sparse(x), np.array([0]), 3)
    slices = [slice(first, first + step) for first in firsts]
    found = stacked([whole.nearest(3, some) for some in slices])
    assert np.array_equal(found.dense(), tile(x, Measure()).nearest(3).dense())
    assert np.array_equal(np.vstack([whole.products(some) for some in slices]), x.T @ x)


@given(st.integers(0, 1 << 30), st.sampled_from([33, 64, 700]), st.booleans())
def test_rows_held_partly_as_bits_give_the_same_sums(seed, width, shuffled):
    random = np.random.default_rng(seed)
    x = 1.0 * (random.random((50, width)) < 30 * random.random((50, 1)) / np.arange(1, width + 1))
    rows, weights = sparse(x, binary=True), random.integers(1, 9, len(x))
    if shuffled:  # each row's first two entries change places
        firsts = rows.starts[:-1][rows.lengths > 1]
        rows.columns[[*firsts, *firsts + 1]] = rows.columns[[*firsts + 1, *firsts]]
    assert rows.bitmaps is not None
    unused = np.zeros(width)
    whole = Tile(rows.scaled(weights).transposed(), rows, unused, unused, unused, Measure())
    assert np.array_equal(whole.products(), x.T @ (x * weights[:, None]))


@given(st.lists(st.tuples(st.floats(width=32, allow_nan=False), st.integers(0, 2**32 - 1))))
def test_keys_sort_by_score_and_then_by_the_smaller_position(pairs):
    pairs = [(score + 0.0, position) for score, position in pairs]  # no negative zero
    scores = np.array([score for score, _ in pairs], np.float32)
    keys = to_keys(scores, np.array([position for _, position in pairs], np.uint32))
    found = list(zip(*from_keys(np.sort(keys)[::-1].copy()), strict=True))
    assert found == sorted(pairs, key=lambda pair: (-pair[0], pair[1]))


@given(matrices(binary=True))
def test_other_measures_match_their_formulas(x):
    for measure, expected in [
        (Measure(JACCARD, shrinkage=2.0), reference.jaccard(x, 2)),
        (Measure(LIKELIHOOD, population=float(len(x))), reference.log_likelihood(x)),
        (Measure(target_power=0.25, neighbour_power=0.75), reference.cosine(x, alpha=0.25)),
        (Measure(min_overlap=2), reference.cosine(x) * (x.T @ x >= 2)),
    ]:
        found = tile(x, measure, binary=True).nearest(x.shape[1]).dense()
        np.testing.assert_allclose(found, reference.without_selves(expected), 1e-5, 1e-9)


@pytest.mark.parametrize("name", ["cosine", "jaccard", "asymmetric_cosine"])
def test_measures_agree_with_similaripy(name):
    peer = pytest.importorskip("similaripy")
    from scipy.sparse import csr_matrix

    x = 1.0 * (np.random.default_rng(0).random((80, 30)) < 0.3)
    measure, options = {
        "cosine": (Measure(shrinkage=3.0), {"shrink": 3}),
        "jaccard": (Measure(JACCARD), {}),
        "asymmetric_cosine": (Measure(target_power=0.3, neighbour_power=0.7), {"alpha": 0.3}),
    }[name]
    theirs = getattr(peer, name)(csr_matrix(x.T), k=30, verbose=False, **options).toarray()
    ours = tile(x, measure).nearest(30).dense()
    np.testing.assert_allclose(ours, reference.without_selves(theirs), rtol=1e-5)


def test_one_shared_rater_does_not_give_a_cosine_of_one():
    ratings = np.array([[5.0, 1], [1, 0], [0, 5]])
    assert tile(ratings, Measure()).nearest(1).data == pytest.approx([0.1923] * 2, abs=1e-4)


@given(st.data(), matrices(), st.integers(1, 30), st.booleans(), st.booleans(), st.booleans())
def test_lists_are_the_best_unseen_scores(data, x, n, with_dense, with_prior, damped):
    users, items = x.shape
    weights, options = data.draw(matrices(items, items)), {"least": 1e-30}
    scores = x @ weights
    if damped:
        scores, options["damping"] = scores / ((x != 0) @ weights + 1), 1.0
    if with_dense:
        options["dense"] = data.draw(matrices(users, -(-items // 3))).astype(np.float32)
        scores[:, : -(-items // 3)] += options["dense"]
    if with_prior:
        prior = np.cos(np.arange(items))
        scores, options = scores + prior, options | {"prior": Prior.of(prior), "least": LOWEST}
    found = best_items(sparse(x), sparse(weights), sparse(x), n, **options)
    for user, cells in enumerate(reference.unseen(scores, x)):
        own = found.slice(user, user + 1)
        best = [
            item for item in np.argsort(-cells, kind="stable") if cells[item] > options["least"]
        ]
        np.testing.assert_allclose(own.data, cells[best[:n]], rtol=1e-5, atol=1e-6)
        np.testing.assert_allclose(own.data, cells[own.columns], rtol=1e-5, atol=1e-6)
        if not damped and not with_prior:
            assert own.columns.tolist() == best[:n]


@given(st.data(), matrices(columns=9))
def test_reasons_are_the_largest_terms_of_a_score(data, x):
    links = data.draw(matrices(9, 9))
    listed = strongest(sparse(x @ links.T), 3)
    for user, item, found in zip(
        listed.owners, listed.columns, reasons(sparse(x), sparse(links), listed, 2), strict=True
    ):
        terms = x[user] * links[item]
        assert found[2:].tolist() == [*np.sort(terms)[:-3:-1], terms.sum()]
        assert terms[int(found[0])] == terms.max()


def test_an_id_has_one_hash_in_any_type():
    assert hash_ids(pa.array([42, 7])).tolist() == hash_ids(pa.array(["x", "42", "7"])[1:]).tolist()
    shares = uniform(hash_ids(pa.array(np.arange(20_000))), 3)
    assert np.histogram(shares, 10, (0, 1))[0] == pytest.approx([2000] * 10, rel=0.08)
