"""Which rows to hold out. Each choice follows from the ids and the seed, never from row order."""

from functools import partial

import numpy as np

from recsys_spark.blocks.ledger import Ledger
from recsys_spark.blocks.merging import Split
from recsys_spark.data.source import Source
from recsys_spark.evaluation.settings import EvaluateSettings
from recsys_spark.kernels.hashing import uniform
from recsys_spark.kernels.jit import Array
from recsys_spark.kernels.sparse import Rows


def with_split(
    source: Source, settings: EvaluateSettings, outer: tuple[Split, ...] = ()
) -> tuple[Split, ...]:
    """Add a split of the rows that the `outer` ones leave for training."""
    seed = source.seed + 1_000_003 * len(outer)
    if settings.split == "random":
        return (*outer, Split(partial(_random_share, settings.test_share, seed)))
    if settings.split == "last":
        return (*outer, Split(partial(_last, settings.last_n, seed)))
    if settings.cut and not outer:
        cut = settings.cut.timestamp()
    else:
        times = source.history.report.times
        times = times[times < min([np.inf, *(split.cut for split in outer)])]
        cut = np.quantile(times, 1 - settings.test_share, method="higher") if len(times) else 0
    return (*outer, Split(lambda ledger: np.asarray(ledger.times >= cut), float(cut)))


def _random_share(share: float, seed: int, ledger: Ledger) -> Array:
    pairs = ledger.matrix(ledger.pair_starts())
    # Rounding at random gives light users their share too.
    counts = np.floor(
        pairs.lengths * share + uniform(ledger.events.user_hashes, seed) * (1 - 1e-9) + 1e-9
    )
    return _first_pairs(ledger, pairs, uniform(ledger.pair_hashes(pairs, seed), 0), counts)


def _last(n: int, seed: int, ledger: Ledger) -> Array:
    starts = ledger.pair_starts()
    if not len(starts):
        return np.zeros(0, bool)
    pairs = ledger.matrix(starts)
    order = np.lexsort(
        (ledger.pair_hashes(pairs, seed), -np.maximum.reduceat(ledger.times, starts))
    )
    places = np.empty(len(order))
    places[order] = np.arange(len(order)) / len(order)
    return _first_pairs(ledger, pairs, places, np.full(len(pairs), n))


def _first_pairs(ledger: Ledger, pairs: Rows, places: Array, counts: Array) -> Array:
    """All rows of each user's `counts` pairs with the lowest `places` in [0, 1). One pair stays."""
    owners = pairs.owners.astype(np.uint64) << np.uint64(38)
    order = np.argsort(owners | (places * (1 << 38)).astype(np.uint64))
    held = np.empty(len(order), bool)
    held[order] = pairs.ranks < np.repeat(np.minimum(counts, pairs.lengths - 1), pairs.lengths)
    return np.repeat(held, np.diff(ledger.pair_starts(), append=len(ledger.events)))
