"""Sums over users, from which a metric and an interval on its gain follow."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from recsys_spark.evaluation.metrics import PerUser
from recsys_spark.kernels.jit import Array


@dataclass(frozen=True)
class Figure:
    """A metric, and its difference from the trivial model's with a 95% interval."""

    value: float | None
    users: int | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Moments:
    """For each metric, ZᵀZ, where a user's row of Z is (1, amount, weight, trivial amount)."""

    sums: dict[str, Array] = field(default_factory=dict)
    covered: Array | bool = False  # the items that are in some list

    def __add__(self, other: Moments) -> Moments:
        names = self.sums | other.sums
        none = np.zeros((4, 4))
        sums = {name: self.sums.get(name, none) + other.sums.get(name, none) for name in names}
        return Moments(sums, self.covered | other.covered)

    @staticmethod
    def of(
        own: dict[str, PerUser], trivial: dict[str, PerUser], covered: Array | bool = False
    ) -> Moments:
        sums = {}
        for name, (amounts, weights) in own.items():
            paired = trivial[name].amounts if name in trivial else np.full(len(amounts), np.nan)
            columns = np.column_stack([np.ones(len(amounts)), amounts, weights, paired])[
                weights > 0
            ]
            sums[name] = columns.T @ columns
        return Moments(sums, covered)

    def figures(self) -> dict[str, Figure]:
        return {name: _figure(sums, name.endswith("rmse")) for name, sums in self.sums.items()}


def _figure(sums: Array, root: bool) -> Figure:
    """A paired t interval over users. For pooled errors it is the delta method's, by user."""
    from scipy.special import stdtrit

    users, amount, weight, trivial_amount = sums[0]
    if not users:
        return Figure(None, 0)
    means = np.array([amount, trivial_amount]) / weight
    values = np.sqrt(means) if root else means
    if np.isnan(trivial_amount):
        return Figure(float(values[0]), int(users))
    difference = float(values[0] - values[1])
    if users < 2:
        return Figure(float(values[0]), 1, difference)
    own, other = 0.5 / np.maximum(values, 1e-12) if root else (1, 1)
    slopes = np.array([0, own, other * means[1] - own * means[0], -other]) / weight
    error = np.sqrt(max(0, slopes @ sums @ slopes) * users / (users - 1))
    margin = float(stdtrit(users - 1, 0.975) * error)
    return Figure(
        float(values[0]), int(users), difference, difference - margin, difference + margin
    )
