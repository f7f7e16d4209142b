"""Ctrl-C and a batch system's SIGTERM end a command, whatever code they land in.

Python raises the interrupt at any line. Numba and extension modules that are being imported turn
it into other errors, and a finaliser drops it, so the signal is remembered as well as raised.
"""

import gc
import os
import signal
import sys
from collections.abc import Callable

from bness.support.runner import Progress

_INTERRUPTED = 130
_received: list[int] = []


def _interrupt(number: int, frame: object) -> None:
    _received.append(number)
    sys.unraisablehook = lambda unraisable: None
    raise KeyboardInterrupt


def run_until_signal(command: Callable[[], object]) -> None:
    """After a signal, the command unwinds and the process exits with no traceback."""
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    try:
        command()
    except BaseException:
        if not _received:
            raise
    if _received:
        gc.collect()  # Closes suspended generators, which hold workers and scratch folders.
        sys.stdout.flush()
        os._exit(_INTERRUPTED)  # Python's own shutdown crashes a JAX thread that still compiles.


def interruptible(progress: Progress) -> Progress:
    """Progress that raises a lost interrupt again, before the work that it reports is used."""

    def report(stage: str, fraction: float, remark: str) -> None:
        if _received:
            raise KeyboardInterrupt
        progress(stage, fraction, remark)

    return report
