"""What every reader offers, and the options that every reading command takes."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from bness.events.model import Events
from bness.support.errors import BnessError
from bness.support.files import PathLike

MAX_FIELD = 20.0


@dataclass(frozen=True)
class ReadOptions:
    """How to read files. The defaults suit any file whose format bness knows."""

    map: PathLike | None = None
    """A TOML file that names the branches, units and signs of another format."""
    smear: PathLike | None = None
    """A detector whose resolution is applied to tracks that were never smeared."""
    jets: str | None = None
    tracks: str | None = None
    field: float | None = None
    """The solenoid's field in tesla."""
    scores: tuple[str, ...] = ()
    """Scores stored in the file, which become fields of ``jets.stored``."""
    skip_checks: bool = False
    """Read a file even if its units or signs look wrong."""

    def __post_init__(self) -> None:
        if self.field is not None and not abs(self.field) <= MAX_FIELD:
            raise BnessError(f"--field is in tesla, up to {MAX_FIELD:g}; found {self.field:g}.")


class Source(ABC):
    """One open file. It settles the file's conventions once, so that all chunks share them.

    A source is pickled to reach a worker, and must reopen its file there.
    """

    format: ClassVar[str]
    entries: int

    def __init__(self, path: Path, options: ReadOptions, parts: Collection[str]) -> None:
        self.path = path.absolute()
        self.name = str(path)
        self.options = options
        self.parts = frozenset(parts)
        """Which of `events.model.PARTS` to read. Those that the file lacks are left out."""
        self.notes: list[str] = []
        """What the reader had to assume. The user sees each note once."""

    @abstractmethod
    def read(self, start: int, stop: int) -> Events:
        """A range of entries in the event model. `Chunk.read` adds ``file`` and ``entry``."""

    def fault(self, cause: str) -> BnessError:
        """An error that names this file."""
        return BnessError(f"{self.name}: {cause}")
