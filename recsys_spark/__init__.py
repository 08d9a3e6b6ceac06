"""Batch recommendations on Apache Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recsys_spark.errors import (
    InputError,
    LimitError,
    RecsysError,
    RunHeldError,
    SettingsError,
    SetupError,
)

if TYPE_CHECKING:
    from recsys_spark.api import *  # noqa: F403

__version__ = "0.1.0"
__all__ = ["InputError", "LimitError", "RecsysError", "RunHeldError", "SettingsError", "SetupError"]


def __getattr__(name: str) -> Any:
    # On first use, so that `show` and `--help` do not wait for Spark and numba to load.
    if name[0].isupper() or name in ("run", "load_model"):
        return getattr(import_module("recsys_spark.api"), name)
    raise AttributeError(f"module 'recsys_spark' has no attribute {name!r}")
