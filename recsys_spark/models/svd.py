"""Truncated singular value decomposition."""

import numpy as np

from recsys_spark.blocks.dataset import Dataset
from recsys_spark.blocks.scorer import Factors
from recsys_spark.models.learned import Learned
from recsys_spark.models.low_rank import LowRank, energy_details


class SVD(LowRank):
    """prediction(u, i) = b(u, i) + (A V Vᵀ)(u, i)

    A holds the ratings less their biases, with 0 where there is none, and V its leading right
    singular vectors.

    Cost: `passes` passes of 2 · rank multiply-adds a row. Lists cost users · items · rank.
    """

    name = "svd"
    grid = ({}, {"rank": 10}, {"rank": 50})

    def learn(self, data: Dataset) -> Learned:
        table = self.centred_table(data)
        spectrum = self.spectrum(data, table, self.energy)
        vectors = np.ascontiguousarray(spectrum.vectors, np.float32)
        details = energy_details(spectrum.values, table.energy) | {"solver": self.solver_for(table)}
        factors = Factors(vectors, vectors)
        return Learned(data.catalogue, factors=factors, biases=table.biases, details=details)
