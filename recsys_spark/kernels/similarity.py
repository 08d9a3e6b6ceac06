"""Rows of a similarity matrix, each computed, cut to its best k and dropped."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from recsys_spark.kernels.accumulate import add_rows, aligned_zeros
from recsys_spark.kernels.bitmaps import Bitmaps
from recsys_spark.kernels.jit import Array, inlined, kernel
from recsys_spark.kernels.loops import span
from recsys_spark.kernels.sparse import Rows, index_type, offsets
from recsys_spark.kernels.topk import STRIDE, key_of, new_buffer, padded, select, write_best

PRODUCT, JACCARD, LIKELIHOOD = range(3)
# float32 stops counting here.
EXACT_IN_FLOAT32 = 1 << 24
SMALLEST = np.float32(1e-30)
# A cosine below this is rounding noise on a true zero.
NOISE = 1e-7
ALL = slice(None)


class Measure(NamedTuple):
    """How the dot product of two vectors, of squared norms a and b, becomes a similarity.

    PRODUCT     dot / (a^target_power · b^neighbour_power + shrinkage)
    JACCARD     dot / (a + b − dot + shrinkage)
    LIKELIHOOD  G² of the 2 × 2 table of counts among `population`, times dot / (dot + shrinkage)
    """

    form: int = PRODUCT
    target_power: float = 0.5
    neighbour_power: float = 0.5
    shrinkage: float = 0.0
    min_overlap: int = 1
    population: float = 0.0


@dataclass(frozen=True)
class Tile:
    """Target vectors, and the candidate vectors that they are compared with.

    For items, a row of `targets` lists an item's users, and a row of `candidates` a user's items.
    """

    targets: Rows
    candidates: Rows
    target_squares: Array
    candidate_squares: Array
    selves: Array  # each target's own column among the candidates, or -1
    measure: Measure

    def nearest(self, k: int, some: slice = ALL) -> Rows:
        """Each target's k most similar candidates with a positive similarity, best first."""
        width, targets = self.candidates.width, np.arange(*some.indices(len(self.targets)))
        k = max(1, min(k, width))
        starts = np.zeros(len(targets) + 1, np.int64)
        columns = np.empty(len(targets) * k, np.uint32)
        similarities = np.empty(len(columns), np.float32)
        _nearest(self._workspace, targets, k, starts, columns, similarities)
        end = starts[-1]
        return Rows(starts, columns[:end].astype(index_type(width)), similarities[:end], width)

    def nearest_among(
        self, pair_targets: Array, offers: Rows, pair_offers: Array, k: int
    ) -> tuple[Rows, Array]:
        """For each pair, the k candidates of its row of `offers` that are nearest to its target.

        Returns them with their similarities, and the value that `offers` holds for each.
        Pairs must be grouped by target, so that a target's similarities are computed once.
        """
        room = int(np.minimum(offers.lengths[pair_offers], k).sum())
        lengths = np.zeros(len(pair_targets), np.int64)
        entries, similarities = np.empty(room, np.uint32), np.empty(room, np.float32)
        pairs = (pair_targets.astype(np.int64), pair_offers.astype(np.int64))
        found = (lengths, entries, similarities)
        _nearest_among(self._workspace, *pairs, offers.starts, offers.columns, k, *found)
        starts = offsets(lengths)
        entries = entries[: starts[-1]]
        chosen = Rows(starts, offers.columns[entries], similarities[: starts[-1]], offers.width)
        return chosen, offers.data[entries]

    def products(self, some: slice = ALL) -> Array:
        """The dot products of the targets with every candidate."""
        targets = self.targets.slice(*some.indices(len(self.targets))[:2])
        candidates = self.candidates
        cells = np.zeros((len(targets), padded(candidates.width)), np.float32)
        arrays = (candidates.starts, candidates.columns, candidates.values, candidates.bitmaps)
        _products(cells, *arrays, targets.starts, targets.columns, targets.values)
        return cells[:, : candidates.width]

    @cached_property
    def _workspace(self) -> _Workspace:
        targets, candidates, measure = self.targets, self.candidates, self.measure
        exact = len(targets) == 0 or targets.lengths.max() < EXACT_IN_FLOAT32
        dots = aligned_zeros(padded(candidates.width), np.float32 if exact else np.float64)
        own_scales = self.target_squares.astype(np.float64)
        scales = self.candidate_squares.astype(np.float64)
        reach = np.ones(len(dots), np.float32)
        if measure.form == PRODUCT:
            own_scales **= measure.target_power
            scales **= measure.neighbour_power
            reach[: len(scales)] = 1.0001 / np.maximum(scales, SMALLEST)
        return _Workspace(
            (targets.starts, targets.columns, targets.values),
            (candidates.starts, candidates.columns, candidates.values, candidates.bitmaps),
            own_scales,
            scales,
            reach,
            self.selves.astype(np.int64),
            measure,
            dots,
            np.zeros(len(dots) if measure.min_overlap > 1 else 0, np.float32),
        )


class _Workspace(NamedTuple):
    """A tile as the kernels take it. They add into its sums, so it serves one thread."""

    targets: tuple[Array, Array, Array | None]
    candidates: tuple[Array, Array, Array | None, Bitmaps | None]
    own_scales: Array
    scales: Array
    reach: Array  # dot · reach bounds a PRODUCT similarity times the target's scale
    selves: Array
    measure: Measure
    dots: Array  # these two are 0 between calls
    overlaps: Array


@kernel
def _likelihood_ratio(both: float, first: float, second: float, everyone: float) -> float:
    if both * everyone <= first * second:
        return 0.0
    total = 0.0
    for seen, row, column in (
        (both, first, second),
        (first - both, first, everyone - second),
        (second - both, everyone - first, second),
        (everyone - first - second + both, everyone - first, everyone - second),
    ):
        if seen > 0:
            total += seen * np.log(seen * everyone / (row * column))
    return 2 * total


@inlined
def _similarity(dot: Any, own: float, other: float, measure: Measure) -> Any:
    if measure.form == PRODUCT:
        return np.float32(dot / (own * other + measure.shrinkage))
    if measure.form == JACCARD:
        return np.float32(dot / (own + other - dot + measure.shrinkage))
    ratio = _likelihood_ratio(np.float64(dot), own, other, measure.population)
    return np.float32(ratio * dot / (dot + measure.shrinkage))


@kernel
def _dot_row(space: _Workspace, target: int) -> int:
    """Add one target's dot products with all others to `dots`, and return the number of terms."""
    target_starts, links, weights = space.targets
    starts, columns, values, bitmaps = space.candidates
    dots, overlaps = space.dots, space.overlaps
    first, last = target_starts[target], target_starts[target + 1]
    work = add_rows(dots, starts, columns, values, bitmaps, links, weights, first, last)
    if len(overlaps):
        add_rows(overlaps, starts, columns, None, bitmaps, links, None, first, last)
        for cell in range(len(overlaps)):
            dots[cell] = dots[cell] if overlaps[cell] >= space.measure.min_overlap else 0
            overlaps[cell] = 0
    if space.selves[target] >= 0:
        dots[space.selves[target]] = 0
    return work


@kernel
def _products(
    cells: Array,
    starts: Array,
    columns: Array,
    values: Array | None,
    bitmaps: Bitmaps | None,
    target_starts: Array,
    links: Array,
    weights: Array | None,
) -> None:
    for target in range(len(cells)):
        first, last = target_starts[target], target_starts[target + 1]
        add_rows(cells[target], starts, columns, values, bitmaps, links, weights, first, last)


@kernel
def _nearest(
    space: _Workspace,
    chosen: Array,
    k: int,
    out_starts: Array,
    out_columns: Array,
    out_similarities: Array,
) -> None:
    target_starts, links, _ = space.targets
    starts, columns, _, _ = space.candidates
    dots, scales, reach, measure = space.dots, space.scales, space.reach, space.measure
    keys = new_buffer(k)
    full = len(keys) - STRIDE
    for row, target in enumerate(chosen):
        work, own = _dot_row(space, target), space.own_scales[target]
        bar = np.float32(own if measure.form == PRODUCT else 0)
        count, least, cutoff = 0, SMALLEST, SMALLEST
        if work * 8 >= len(dots):
            for base in range(0, len(dots), STRIDE):
                cells, reaches = dots[base : base + STRIDE], reach[base : base + STRIDE]
                passing = 0
                for cell in range(STRIDE):
                    passing |= cells[cell] * reaches[cell] >= cutoff
                if passing:
                    for cell in range(STRIDE):
                        if cells[cell] * reaches[cell] >= cutoff:
                            value = _similarity(cells[cell], own, scales[base + cell], measure)
                            keys[count] = key_of(value, base + cell)
                            count += value >= least
                    if count >= full:
                        least, count = select(keys, count, k), k
                        cutoff = max(SMALLEST, least * bar)
            dots[:] = 0
        else:
            for entry in span(target_starts, target):
                for link in span(starts, links[entry]):
                    column = columns[link]
                    value = _similarity(dots[column], own, scales[column], measure)
                    dots[column] = 0
                    keys[count] = key_of(value, column)
                    count += value >= least
                    if count == len(keys):
                        least, count = select(keys, count, k), k
        at = out_starts[row]
        out_starts[row + 1] = write_best(keys, count, k, out_columns, out_similarities, at)


@kernel
def _nearest_among(
    space: _Workspace,
    pair_targets: Array,
    pair_offers: Array,
    offer_starts: Array,
    offer_columns: Array,
    k: int,
    out_lengths: Array,
    out_entries: Array,
    out_similarities: Array,
) -> None:
    dots, scales, measure = space.dots, space.scales, space.measure
    keys = new_buffer(k)
    current, at, own = -1, 0, 0.0
    for pair in range(len(pair_targets)):
        if pair_targets[pair] != current:
            current = pair_targets[pair]
            dots[:] = 0
            _dot_row(space, current)
            own = space.own_scales[current]
        count, least = 0, np.float32(NOISE)
        for entry in span(offer_starts, pair_offers[pair]):
            column = offer_columns[entry]
            value = _similarity(dots[column], own, scales[column], measure)
            keys[count] = key_of(value, entry)
            count += value >= least
            if count == len(keys):
                least, count = select(keys, count, k), k
        end = write_best(keys, count, k, out_entries, out_similarities, at)
        out_lengths[pair], at = end - at, end
    dots[:] = 0
