"""How kernels are compiled."""

import functools
import gc
import importlib
import logging
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numba.core.entrypoints
import numba.core.event
import numba.extending

F = TypeVar("F", bound=Callable[..., Any])

_REORDERED_SUMS = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_NO_ARRAYS = {"_nrt": False}
"""A function that makes no array needs no code to count references, and compiles sooner.

The option is private, so a test watches it.
"""
_BLAS = "scipy.linalg.cython_blas"


class _WithoutCollections(numba.core.event.Listener):  # type: ignore[misc]
    """Compiling makes millions of objects, which the garbage collector would look at in vain."""

    depth = 0

    def on_start(self, _: object) -> None:
        self.depth += 1
        gc.disable()

    def on_end(self, _: object) -> None:
        self.depth -= 1
        if not self.depth:
            gc.freeze()
            gc.enable()


if os.environ.get("BNESS_OWNS_PROCESS"):
    numba.core.event.register("numba:compile", _WithoutCollections())
    # Numba would import the extension of every installed package, which takes 0.3 s with only ours.
    # The command line needs none of them. A user's own program may, and keeps them. The switch is
    # private, so a test watches it and pyproject.toml bounds Numba's version.
    numba.core.entrypoints._already_initialized = True
    # Numba also imports SciPy's linear algebra, for 0.15 s, to learn whether np.correlate may use
    # it. No kernel calls that function, so the library is hidden while Numba looks.
    if _BLAS not in sys.modules:
        sys.modules[_BLAS] = None  # type: ignore[assignment]
        importlib.import_module("numba.np.arraymath")
        del sys.modules[_BLAS]


@functools.cache
def _say_uncached() -> None:
    logging.getLogger("bness").warning(
        "Neither the installation nor your home folder can be written, so each run compiles its "
        "kernels again. Set NUMBA_CACHE_DIR to a writable folder to keep them."
    )


def _compiled(function: F, **options: Any) -> F:
    jit = functools.partial(numba.njit, function, **_OPTIONS, **options)
    try:
        return cast(F, jit(cache=True))
    except RuntimeError:  # Numba found no folder for its cache.
        _say_uncached()
        return cast(F, jit())


def kernel(function: F) -> F:
    """Compile without the GIL, with a cache, and with division that gives NaN as NumPy's does."""
    return _compiled(function)


def filling_kernel(function: F) -> F:
    """A kernel that only fills arrays that it is given, which makes it quicker to compile."""
    return _compiled(function, **_NO_ARRAYS)


def summing_kernel(function: F) -> F:
    """A `filling_kernel` whose arithmetic may be reordered, so that sums run on vector units.

    NaN still propagates.
    """
    return _compiled(function, fastmath=_REORDERED_SUMS, **_NO_ARRAYS)


def _for_kernels(function: F, fastmath: set[str] | bool = _REORDERED_SUMS, **options: Any) -> F:
    options |= {"fastmath": fastmath}
    return cast(F, numba.extending.register_jitable(**_OPTIONS, **_NO_ARRAYS, **options)(function))


def exact_inner_kernel(function: F) -> F:
    """An `inner_kernel` whose arithmetic is not reordered."""
    return _for_kernels(function, fastmath=False)


def inner_kernel(function: F) -> F:
    """A part of a kernel, with the arithmetic of a `summing_kernel`.

    When Python calls it, it runs as plain Python. An entry for that would take as long to compile
    as the function itself.
    """
    return _for_kernels(function)


def inlined(function: F) -> F:
    """An inner kernel that is copied into its callers, where a call would cost as much as it."""
    return _for_kernels(function, forceinline=True)


def for_arrays_and_kernels(function: F) -> F:
    """A formula that takes NumPy arrays when Python calls it, and numbers inside a kernel."""
    return cast(F, numba.extending.register_jitable(forceinline=True, **_OPTIONS)(function))
