"""The formulas of docs/methods.md in dense float64 NumPy, sharing no code with the package."""

import numpy as np
from scipy.special import xlogy


def ratio(above, below):
    below = np.broadcast_to(below, np.shape(above))
    return np.divide(above, below, out=np.zeros(np.shape(above)), where=below != 0)


def cosine(x, shrinkage=0.0, alpha=0.5):
    squares = (x**2).sum(0)
    return ratio(x.T @ x, np.outer(squares**alpha, squares ** (1 - alpha)) + shrinkage)


def jaccard(x, shrinkage=0.0):
    both = x.T @ x
    return ratio(both, x.sum(0)[:, None] + x.sum(0) - both + shrinkage)


def degree(x, user_power, alpha, beta):
    paths = x.T @ (x * ratio(np.ones(len(x)), x.sum(1) ** user_power)[:, None])
    return ratio(paths, np.outer(x.sum(0) ** alpha, x.sum(0) ** beta))


def log_likelihood(x):
    """Dunning's G² in its entropy form, for pairs that meet more often than by chance."""
    total, both, first, second = len(x), x.T @ x, x.sum(0)[:, None], x.sum(0)[None, :]

    def spread(*counts):
        return sum(xlogy(count, count) for count in counts)

    cells = spread(both, first - both, second - both, total - first - second + both)
    margins = spread(first, total - first, second, total - second)
    return 2 * (cells - margins + spread(total)) * (both * total > first * second)


def without_selves(similarities):
    return similarities * (1 - np.eye(len(similarities)))


def nearest(similarities, k, popularity):
    """Each row's k best. Ties go to the more popular item, then to the smaller id."""
    kept = np.zeros_like(similarities)
    for item, row in enumerate(without_selves(similarities)):
        best = np.lexsort((-popularity, -row.astype(np.float32)))[:k]
        kept[item, best] = np.maximum(row[best], 0)
    return kept


def unseen(scores, x):
    return np.where(x != 0, -np.inf, scores)


def user_means(ratings):
    return ratio(ratings.sum(1), (ratings != 0).sum(1))[:, None]


def centred(ratings):
    return (ratings - user_means(ratings)) * (ratings != 0)


def mean_baseline(ratings):
    return user_means(ratings) + user_means(ratings.T).T - ratings[ratings != 0].mean()


def neighbour_means(similarities, values, rated, k, damping=0.0):
    """For each row and column of `values`, a mean over the k nearest columns that it has rated."""
    similarities, terms = without_selves(similarities), np.zeros(values.shape)
    for row, column in np.ndindex(values.shape):
        weights = np.where(rated[row] & (similarities[column] > 1e-7), similarities[column], 0)
        best = np.argsort(-weights)[:k]
        terms[row, column] = ratio(weights[best] @ values[row, best], weights[best].sum() + damping)
    return terms
