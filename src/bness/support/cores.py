"""The command line's default runner, which takes further cores when tasks are waiting.

The calling process keeps working, and a helper gets tasks only once it has started up. So a job
that ends before then is no slower for it.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from bness.support.runner import Runner, Workers, process_pool

MAX_CORES = 4
_BATCH_LIMITS = ("SLURM_CPUS_PER_TASK", "PYTHON_CPU_COUNT")
"""HTCondor sets the second to the cores of a job."""
_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_TASKS_FOR_A_HELPER = 2


def allowed_cores() -> int:
    """Within the process's affinity, its container's quota and its batch job's request."""
    limits = [MAX_CORES, os.cpu_count() or 1]
    with suppress(AttributeError):
        limits.append(len(os.sched_getaffinity(0)))
    with suppress(OSError, ValueError):
        quota, period = map(int, _QUOTA.read_text().split())
        limits.append(math.ceil(quota / period))
    limits += [int(os.environ[name]) for name in _BATCH_LIMITS if os.getenv(name, "").isdecimal()]
    return max(min(limits), 1)


def _start_up(function: object) -> None:
    """To unpickle a task's function is to import all that it needs."""


@dataclass(frozen=True)
class _Task:
    team: "_Team"
    work: Callable[[], Any]
    outcome: Future[Any] = field(default_factory=Future)

    def result(self) -> Any:
        while not self.outcome.done() and self.team.do_one():
            pass
        return self.outcome.result()


class _Team:
    """One queue of tasks, from which this process and its helpers each take the next."""

    def __init__(self, pool: Callable[[], ProcessPoolExecutor], most_helpers: int) -> None:
        self._pool = pool
        self._most_helpers = most_helpers
        self._helpers = 0
        self._idle = 0
        self._waiting: deque[_Task] = deque()
        self._lock = threading.RLock()

    def submit(self, function: Callable[[Any], Any], given: Any) -> _Task:
        task = _Task(self, partial(function, given))
        self._waiting.append(task)
        is_busy = len(self._waiting) > _TASKS_FOR_A_HELPER * (self._helpers + 1)
        if is_busy and self._helpers < self._most_helpers:
            self._helpers += 1
            self._pool().submit(_start_up, function).add_done_callback(partial(self._ended, None))
        self._hand_out()
        return task

    def _next(self) -> _Task | None:
        with self._lock:
            return self._waiting.popleft() if self._waiting else None

    def do_one(self) -> bool:
        """Do the next task here, if one is waiting. Its error keeps its place in the order."""
        if task := self._next():
            try:
                task.outcome.set_result(task.work())
            except Exception as error:
                task.outcome.set_exception(error)
        return task is not None

    def _hand_out(self) -> None:
        with self._lock:
            while self._idle and (task := self._next()):
                self._idle -= 1
                try:
                    self._pool().submit(task.work).add_done_callback(partial(self._ended, task))
                except RuntimeError as error:  # The pool is broken, or the run is over.
                    task.outcome.set_exception(error)

    def _ended(self, task: _Task | None, done: Future[Any]) -> None:
        """It runs in the pool's own thread, so a helper never waits for this process's task."""
        if done.cancelled():
            return
        if (error := done.exception()) is None:
            if task:
                task.outcome.set_result(done.result())
        elif task:
            task.outcome.set_exception(error)
        with self._lock:
            self._idle += error is None
        self._hand_out()


@dataclass(frozen=True)
class OnAllowedCores(Runner):
    """``workers`` is the most processes that it uses, with the calling one."""

    @contextmanager
    def started(self) -> Iterator[Workers]:
        if self.workers == 1:
            yield Workers()
            return
        with process_pool(self.workers - 1) as pool:
            yield Workers(_Team(pool, self.workers - 1).submit, lambda: self.workers)
