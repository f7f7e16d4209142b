"""Inputs that fail by name, and outputs that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from bness.support.errors import BnessError

PathLike: TypeAlias = str | os.PathLike[str]


def existing(path: PathLike) -> Path:
    """The path, if it is a file with something in it."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise BnessError(
            f"{path}: {'is a folder, not a file' if path.is_dir() else 'no such file'}."
        )
    if path.stat().st_size == 0:
        raise BnessError(f"{path}: the file is empty.")
    return path


def cache_folder() -> Path:
    """Where bness keeps what it can fetch or make again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bness"


@contextmanager
def _scratch_in(folder: Path, target: Path) -> Iterator[Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".bness-partial-", dir=folder) as scratch:
            yield Path(scratch)
    except OSError as error:
        raise BnessError(f"{target}: cannot be written: {error.strerror or error}.") from error


@contextmanager
def whole_file(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """A scratch path, which replaces `path` if the block finishes and vanishes if not."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise BnessError(f"{path}: is a folder. Name a file to write.")
    if path.exists() and any(Path(other).exists() and path.samefile(other) for other in inputs):
        raise BnessError(f"{path}: is also an input, and would be overwritten. Name another file.")
    with _scratch_in(path.parent, path) as scratch:
        # Without the real suffix, a killed process leaves nothing that a glob would pick up.
        partial = scratch / "partial"
        yield partial
        partial.replace(path)


@contextmanager
def whole_folder(path: PathLike) -> Iterator[Path]:
    """A scratch folder, whose files move into `path` if the block finishes.

    Other files in `path` stay, since the folder may hold the user's own work.
    """
    path = Path(path).expanduser()
    if path.is_file():
        raise BnessError(f"{path}: is a file. Name a folder to write into.")
    with _scratch_in(path if path.is_dir() else path.parent, path) as scratch:
        yield scratch
        for made in sorted(item for item in scratch.rglob("*") if item.is_file()):
            target = path / made.relative_to(scratch)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(made, target)
