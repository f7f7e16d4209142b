"""How kernels are compiled."""

import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numba.core.entrypoints

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy"}
_INNER = _OPTIONS | {"_nrt": False, "fastmath": {"reassoc", "contract", "arcp", "nsz"}}

if os.environ.get("BNESS_OWNS_PROCESS"):
    # Numba would import the extension of every installed package, which can take over a second.
    # The command line needs none of them. A user's own program may, and keeps them.
    numba.core.entrypoints._already_initialized = True


def kernel(function: F) -> F:
    """Compile without the GIL, with a cache, and with division that gives NaN as NumPy's does."""
    return cast(F, numba.njit(**_OPTIONS)(function))


def inner_kernel(function: F) -> F:
    """A kernel that allocates nothing, and so can skip the counting of references to arrays.

    Its arithmetic may be reordered, so that sums run on vector units. NaN still propagates.
    """
    return cast(F, numba.njit(**_INNER)(function))


def inlined(function: F) -> F:
    """An inner kernel that is copied into its callers, where a call would cost as much as it."""
    return cast(F, numba.njit(**_INNER, forceinline=True)(function))
