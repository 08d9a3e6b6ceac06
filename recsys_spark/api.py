"""The library's public names, which `recsys_spark` loads on first use."""

from recsys_spark.evaluation.tuning import Auto
from recsys_spark.models import (
    CUR,
    EASE,
    SVD,
    Baseline,
    BaselineKNN,
    Hybrid,
    ItemKNN,
    Popular,
    UserKNN,
)
from recsys_spark.models.model import Model
from recsys_spark.models.storage import load_model
from recsys_spark.workflows.running import run

__all__ = [
    "CUR",
    "EASE",
    "SVD",
    "Auto",
    "Baseline",
    "BaselineKNN",
    "Hybrid",
    "ItemKNN",
    "Model",
    "Popular",
    "UserKNN",
    "load_model",
    "run",
]
