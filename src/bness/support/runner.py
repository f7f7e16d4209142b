"""Runs tasks here, in local processes or on a Dask cluster, and yields results in order."""

import atexit
import gc
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Generic, TypeAlias, TypeVar

from bness.support.errors import BnessError, require
from bness.support.options import Option, declare, documented, on_command_line

T = TypeVar("T")
R = TypeVar("R")

Progress: TypeAlias = Callable[[str, float, str], None]
"""Called with a stage's name, the fraction of it that is done, and a short remark."""

MAX_WORKERS = 1024
_SECONDS_BETWEEN_LOOKS = 3.0
_SECONDS_BETWEEN_NOTES = 300.0

_logger = logging.getLogger("bness")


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


def keep_freed_memory() -> None:
    """For processes of our own, whose arrays would else be paged in anew for each chunk.

    Once glibc has freed a block of up to 32 MB, it keeps twice that much for reuse (see
    M_MMAP_THRESHOLD in mallopt(3)). This block is never touched, so it takes no memory.
    """
    bytes(31 * 2**20)


def _serve_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    collect_garbage_rarely()
    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def process_pool(size: int) -> Iterator[Callable[[], ProcessPoolExecutor]]:
    """Gives a pool when it is first called. Its processes end with the block, idle or not."""
    others = set(multiprocessing.active_children())
    pools: list[ProcessPoolExecutor] = []

    def pool() -> ProcessPoolExecutor:
        if not pools:
            pools.append(
                ProcessPoolExecutor(size, multiprocessing.get_context("spawn"), _serve_parent)
            )
        return pools[0]

    try:
        yield pool
    except BrokenExecutor as error:
        raise BnessError(
            "A worker process died. If memory ran out, use fewer ",
            Option("workers", record="Runner"),
            ".",
        ) from error
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        for started in pools:
            started.shutdown(cancel_futures=True)


def _for_caller(is_command_line: bool, function: Callable[[T], R], task: T) -> R:
    """A worker's messages name options as its caller types them."""
    token = on_command_line.set(is_command_line)
    try:
        return function(task)
    finally:
        on_command_line.reset(token)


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
        function = partial(_for_caller, on_command_line.get(), function)
        for task in tasks:
            pending.append(task if isinstance(task, Done) else self.submit(function, task))
            del task  # Or it would hold its data while the next one is made.
            while len(pending) > 2 * self.slots():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _has_no_traceback(record: logging.LogRecord) -> bool:
    """Dask logs some for a lost scheduler, which would bury the error that `_Cluster` raises."""
    return not record.exc_info


class _Cluster:
    """A Dask client that says when its scheduler is lost, or has no worker."""

    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address
        self._next_note = 0.0

    @contextmanager
    def _connected(self, runs_a_task: bool = False) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            is_lost = self._client.status != "running" or isinstance(error, CancelledError)
            if is_lost or (isinstance(error, OSError) and not runs_a_task):
                raise BnessError(
                    f"The Dask scheduler at {self._address} has stopped answering. "
                    "Start it again, and repeat the command."
                ) from None
            raise

    def threads(self) -> int:
        with self._connected():
            return sum(self._client.nthreads().values())

    def submit(self, function: Callable[[Any], Any], task: Any) -> "_ClusterTask":
        with self._connected():
            return _ClusterTask(self, self._client.submit(function, task, pure=False))

    def result_of(self, future: Any) -> Any:
        """It waits for workers without a limit, since a batch queue may take hours."""
        while not future.done():
            with self._connected(runs_a_task=True), suppress(TimeoutError):
                future.exception(timeout=_SECONDS_BETWEEN_LOOKS)
            if not future.done() and not self.threads() and time.monotonic() > self._next_note:
                self._next_note = time.monotonic() + _SECONDS_BETWEEN_NOTES
                _logger.warning(
                    "The Dask scheduler at %s has no worker. Waiting for one to join.",
                    self._address,
                )
        with self._connected(runs_a_task=future.status == "error"):
            return future.result()


@dataclass(frozen=True)
class _ClusterTask:
    cluster: _Cluster
    future: Any

    def result(self) -> Any:
        return self.cluster.result_of(self.future)


@documented
@dataclass(frozen=True)
class Runner:
    """Where work runs, and who hears of its progress.

    With one worker and no scheduler, tasks run in the calling process. A script that asks for
    more workers needs the usual ``if __name__ == "__main__":`` guard.

    >>> import bness
    >>> list(bness.Runner().map(abs, [-1, 2]))
    [1, 2]
    """

    workers: int = declare(
        1,
        "How many processes to use on this machine. A command takes up to four by itself.",
        metavar="N",
    )
    scheduler: str | None = declare(
        None, "Send the work to the workers of this Dask scheduler.", metavar="ADDRESS"
    )
    progress: Progress = declare(  # noqa: RUF009
        silent,
        "Called with a stage's name, the fraction of it that is done, and a remark.",
        flag=False,
    )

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
        with process_pool(self.workers) as pool:
            yield Workers(pool().submit, lambda: self.workers)

    @contextmanager
    def _cluster(self) -> Iterator[Workers]:
        distributed = require("distributed", "dask")
        try:
            client = distributed.Client(self.scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise BnessError(f"No Dask scheduler answers at {self.scheduler}: {error}") from None
        logging.getLogger("distributed.client").addFilter(_has_no_traceback)
        with client:
            cluster = _Cluster(client, str(self.scheduler))
            try:
                yield Workers(cluster.submit, slots=lambda: max(1, cluster.threads()))
            except distributed.KilledWorker as error:
                raise BnessError(f"One task killed every worker that tried it: {error}") from None
