"""Runs tasks here, in local processes or on a Dask cluster, and yields results in order."""

import atexit
import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Generic, TypeAlias, TypeVar

from bness.support.errors import BnessError, require

T = TypeVar("T")
R = TypeVar("R")

Progress: TypeAlias = Callable[[str, float, str], None]
"""Called with a stage's name, the fraction of it that is done, and a short remark."""

MAX_WORKERS = 1024


def silent(stage: str, fraction: float, remark: str) -> None:
    """The progress callback that shows nothing."""


def collect_garbage_rarely() -> None:
    """For processes of our own. Imports and ROOT trees make many objects, and little garbage.

    The first collection waits until the imports are over. This saves about half a second of each
    command, and uses only the collector's public settings.
    """

    def after_start_up(phase: str, _: object) -> None:
        if phase == "stop":
            gc.set_threshold(50_000, 5, 5)
            gc.callbacks.remove(after_start_up)

    gc.set_threshold(300_000)
    gc.callbacks.append(after_start_up)
    atexit.register(gc.freeze)


def _serve_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    collect_garbage_rarely()
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@dataclass(frozen=True)
class Done(Generic[R]):
    """A result that is known already, and only has to keep its place among the tasks."""

    value: R

    def result(self) -> R:
        return self.value


@dataclass(frozen=True)
class Workers:
    """Running workers, which several maps can share. The default is the calling process."""

    submit: Callable[[Callable[[Any], Any], Any], Any] = lambda function, task: Done(function(task))
    slots: Callable[[], int] = lambda: 0

    def map(self, function: Callable[[T], R], tasks: Iterable[T | Done[R]]) -> Iterator[R]:
        """Results in task order. Only a few tasks are in flight, so memory stays flat."""
        pending: deque[Any] = deque()
        for task in tasks:
            pending.append(task if isinstance(task, Done) else self.submit(function, task))
            del task  # Or it would hold its data while the next one is made.
            while len(pending) > 2 * self.slots():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@dataclass(frozen=True)
class Runner:
    """Where work runs, and who hears of its progress.

    With one worker and no scheduler, tasks run in the calling process. A script that asks for
    more workers needs the usual ``if __name__ == "__main__":`` guard.

    Args:
        workers: The number of processes on this machine.
        scheduler: The address of a running Dask scheduler, whose workers then do the work.
        progress: Called with a stage's name, the fraction of it that is done, and a remark.

    >>> import bness
    >>> list(bness.Runner().map(abs, [-1, 2]))
    [1, 2]
    """

    workers: int = 1
    scheduler: str | None = None
    progress: Progress = silent

    def __post_init__(self) -> None:
        if not isinstance(self.workers, Integral) or not 1 <= int(self.workers) <= MAX_WORKERS:
            raise BnessError(
                f"The number of workers must be from 1 to {MAX_WORKERS}, not {self.workers!r}."
            )
        if self.scheduler and self.workers > 1:
            raise BnessError("Give workers for this machine or a scheduler, not both.")
        if not callable(self.progress):
            raise TypeError(f"Runner(): the argument 'progress' cannot be {self.progress!r}.")

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
        """`Workers.map`, on workers that last as long as it does."""
        with self.started() as workers:
            yield from workers.map(function, tasks)

    @contextmanager
    def started(self) -> Iterator[Workers]:
        """The workers, for the length of a block."""
        if self.workers == 1 and not self.scheduler:
            yield Workers()
            return
        with self._cluster() if self.scheduler else self._pool() as workers:
            yield workers

    @contextmanager
    def _pool(self) -> Iterator[Workers]:
        others = set(multiprocessing.active_children())
        context = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(self.workers, context, _serve_parent)
        try:
            yield Workers(pool.submit, lambda: self.workers)
        except BaseException as error:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            if isinstance(error, BrokenExecutor):
                raise BnessError(
                    "A worker process died. If memory ran out, use fewer --workers."
                ) from error
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    @contextmanager
    def _cluster(self) -> Iterator[Workers]:
        distributed = require("distributed", "dask")
        try:
            client = distributed.Client(self.scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise BnessError(f"No Dask scheduler answers at {self.scheduler}: {error}") from None
        with client:
            try:
                yield Workers(
                    lambda function, task: client.submit(function, task, pure=False),
                    lambda: max(1, sum(client.nthreads().values())),
                )
            except distributed.KilledWorker as error:
                raise BnessError(f"One task killed every worker that tried it: {error}") from None
