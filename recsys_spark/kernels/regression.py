"""Ridge regressions of every item on all the others, from one inverse."""

from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows, index_type, offsets

# Of the diagonal. With less, float32 cannot invert the products of two items with the same users.
LEAST_RIDGE = 1e-4


def invert(gram: Array, ridges: Array, threads: int) -> None:
    """Replace the upper triangle of `gram` with that of (gram + diag(ridges))⁻¹."""
    from scipy.linalg import lapack

    gram[np.diag_indices(len(gram))] += np.maximum(ridges, LEAST_RIDGE * gram.diagonal())
    with threadpool_limits(threads):
        _, failed = lapack.spotrf(gram.T, lower=True, overwrite_a=True, clean=False)
        if failed or lapack.spotri(gram.T, lower=True, overwrite_c=True)[1]:
            raise np.linalg.LinAlgError("The Gram matrix is singular. Raise the ridge.")


def regression_weights(
    inverse: Array, k: int, noise: float, step: int
) -> Iterator[tuple[Array, Rows]]:
    """`step` items at a time, with the weights that predict each from its k strongest others.

    The weakest `noise` share of an item's weights go, and the rest shrink by the largest of those.
    """
    size = len(inverse)
    for first in range(0, size, step):
        own = np.arange(first, min(size, first + step))
        rows, columns = inverse[first : first + step], inverse[:, first : first + step].T
        weights = np.where(np.arange(size) >= own[:, None], rows, columns)
        weights /= -inverse[own, own][:, None]
        weights[own - first, own] = 0
        strengths = np.abs(weights)
        edges = [int(noise * size), max(int(noise * size), size - k - 1)]
        ordered = np.sort(strengths) if edges[1] else np.zeros((len(own), 1), np.float32)
        kept = strengths > ordered[:, edges[1], None]
        weights -= np.copysign(ordered[:, edges[0], None], weights)
        columns = np.broadcast_to(np.arange(size, dtype=index_type(size)), kept.shape)[kept]
        yield own, Rows(offsets(kept.sum(axis=1)), columns, weights[kept], size)
