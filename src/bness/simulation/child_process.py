"""A child process for a C++ library that aborts on errors, so that a crash becomes a message.

The child reads its setup and then batches of events from one pipe. It answers event by event on
another, so that after a crash its parent knows which event was in flight.
"""

import atexit
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bness.support.errors import BnessError

_LIBRARIES = (
    "On Debian or Ubuntu, run: sudo apt-get install libgl1 libx11-6 libxext6 libsm6 libice6\n"
    "On Fedora or AlmaLinux, run: sudo dnf install mesa-libGL libX11 libXext libSM libICE"
)
_LOG_TAIL = 8000


@dataclass(frozen=True)
class Program:
    """One kind of child. Its module calls `parent` and answers through that."""

    name: str
    module: str
    environment: Callable[[], Mapping[str, str]]
    """It also refuses, with the remedy, if something is not installed."""
    fatal: str
    """A pattern whose group is the cause of a crash, in what the library prints."""

    def run(self, setup: object, events: Sequence[object], names: Sequence[str]) -> list[Any]:
        """The answer to each event. `names` says what to call each if the child crashes on it.

        The child stays for the next call with an equal `setup`, since starting one takes seconds.
        """
        key = self.name, threading.get_ident()
        try:
            child = _children.get(key)
            if child is None or child.setup != setup or child.process.poll() is not None:
                _stop_child(key)
                child = _children[key] = Child(self, setup)
                child.send(setup)
                if complaint := child.receive("while it built the detector"):
                    raise BnessError(complaint)
            child.send(list(events))
            return [child.receive(f"in {name}") for name, _ in zip(names, events, strict=True)]
        except BaseException:
            _stop_child(key)
            raise


class Child:
    """A running process with one setup."""

    def __init__(self, program: Program, setup: object) -> None:
        environment = {**program.environment(), "OPENBLAS_NUM_THREADS": "1"}
        self.program = program
        self.setup = setup
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        reading, writing = os.pipe()
        self._answers = os.fdopen(reading, "rb")
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", program.module, str(writing)],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            pass_fds=[writing],
            env=environment,
        )
        os.close(writing)

    def send(self, message: object) -> None:
        """A dead child shows at the next `receive`."""
        assert self.process.stdin is not None
        with suppress(BrokenPipeError):
            pickle.dump(message, self.process.stdin)
            self.process.stdin.flush()

    def receive(self, doing: str) -> Any:
        try:
            return pickle.load(self._answers)
        except (EOFError, pickle.UnpicklingError):
            raise BnessError(self._crash_report(doing)) from None

    def _crash_report(self, doing: str) -> str:
        name = self.program.name
        code = self.process.wait()
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL))
        log = self._log.read().decode(errors="replace")
        if library := re.search(r"(\S+): cannot open shared object file", log):
            return f"{name} lacks the system library {library[1]}.\n{_LIBRARIES}"
        cause = signal.Signals(-code).name if code < 0 else f"exit status {code}"
        fatal = re.search(self.program.fatal, log) or re.search(r"(\w+Error.*)", log)
        return f"{name} crashed ({cause}) {doing}.\n{fatal[1] if fatal else ''}".strip()

    def close(self) -> None:
        self.process.kill()
        with suppress(BrokenPipeError):
            self.process.communicate()
        self._answers.close()
        self._log.close()


_children: dict[tuple[str, int], Child] = {}
"""By the program's name and the thread."""


def _stop_child(key: tuple[str, int]) -> None:
    if key in _children:
        _children.pop(key).close()


@atexit.register
def stop() -> None:
    """End the children that this process started."""
    for key in list(_children):
        _stop_child(key)


def parent() -> tuple[Iterator[Any], Callable[[object], None]]:
    """In a child: the setup and then each batch of events, and the function that answers.

    The first answer is a complaint about the setup, or None. The process ends with the requests.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    answers = os.fdopen(int(sys.argv[1]), "wb")

    def requests() -> Iterator[Any]:
        with suppress(EOFError):
            while True:
                yield pickle.load(sys.stdin.buffer)
        os._exit(0)  # The library's destructors and Python's would free the same objects.

    def answer(message: object) -> None:
        pickle.dump(message, answers)
        answers.flush()

    return requests(), answer
