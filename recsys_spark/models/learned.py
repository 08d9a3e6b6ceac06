"""What fitting leaves behind. Every model is made of some of these parts."""

from dataclasses import dataclass, field
from typing import Any

from recsys_spark.blocks.catalogue import Catalogue
from recsys_spark.blocks.neighbours import Links
from recsys_spark.blocks.scorer import Factors
from recsys_spark.blocks.tiles import Comparison, Matrix
from recsys_spark.models.biases import Biases


@dataclass(frozen=True)
class Learned:
    catalogue: Catalogue
    neighbours: Links | None = None
    matrix: Matrix | None = None  # the fitted rows, where predictions compare with them
    factors: Factors | None = None
    biases: Biases | None = None
    details: dict[str, Any] = field(default_factory=dict)  # facts for the manifest, as JSON
    # How the neighbours were found, to find more when filters empty their lists. Not saved.
    search: tuple[Matrix, Comparison] | None = None
