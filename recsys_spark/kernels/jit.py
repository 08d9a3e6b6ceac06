"""The one set of compiler options that every kernel uses."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk.

    No fastmath: a sum must not depend on how the compiler chose to reorder it.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """Compile into each caller, for helpers of an inner loop."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
