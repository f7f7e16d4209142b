"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile without the GIL, with a cache, and with division that gives NaN as NumPy's does."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
