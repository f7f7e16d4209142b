"""From the inputs that a user names to chunks of events."""

import glob
import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeAlias

import awkward as ak
import numpy as np

from bness.events.model import PARTS, Events
from bness.readers.checks import SAMPLE_EVENTS, guard
from bness.readers.formats import open_source
from bness.readers.source import ReadOptions, Source
from bness.support.errors import BnessError
from bness.support.files import PathLike, existing
from bness.support.settings import read_text

Inputs: TypeAlias = PathLike | Iterable[PathLike]

CHUNK_EVENTS = 10_000
_EVENT_SUFFIXES = {".root", ".parquet", ".h5", ".hdf5"}
_LIST_SUFFIXES = {".txt", ".list"}

log = logging.getLogger("bness")


def _matches(path: Path) -> list[Path]:
    path = path.expanduser()
    if path.is_dir():
        found = [item for item in path.iterdir() if _EVENT_SUFFIXES & set(item.suffixes)]
        found = [item for item in found if item.is_file() and not item.name.startswith(".")]
    elif not path.exists() and glob.has_magic(str(path)):
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    else:
        return [path]
    if not found:
        raise BnessError(f"{path}: no event files are there.")
    return sorted(found)


def _listed(path: Path) -> Iterator[Path]:
    """The lines of a list of files. A relative one starts from the list's own folder."""
    for line in read_text(path).splitlines():
        if (name := line.strip().strip('"')) and not name.startswith("#"):
            yield from _matches(path.parent / Path(name).expanduser())


def expand(inputs: Inputs) -> list[Path]:
    """The files that paths, globs, folders and ``.txt`` lists name, in order."""
    given = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    paths: list[Path] = []
    for path in map(Path, given):
        paths += _listed(path) if path.suffix in _LIST_SUFFIXES else _matches(path)
    if not paths:
        raise BnessError(f"No input files are named{f' in {given[0]}' if given else ''}.")
    return paths


@dataclass(frozen=True)
class Chunk:
    """A range of one file's entries, which any worker can read."""

    source: Source
    start: int
    stop: int
    done: float = 1.0
    """The share of all input bytes that has been read once this chunk has."""

    def unchecked(self) -> Events:
        events = self.source.read(self.start, self.stop)
        attrs = {**events.attrs, "file": self.source.name, "format": self.source.format}
        events = ak.with_field(events, np.arange(self.start, self.stop), "entry")
        events.attrs = attrs
        return events

    def read(self) -> Events:
        """The events. A file's first chunk also checks its physics, whatever the chunk size."""
        events = self.unchecked()
        if self.start == 0 and not self.source.options.skip_checks:
            sample = min(SAMPLE_EVENTS, self.source.entries)
            guard(events if self.stop >= sample else Chunk(self.source, 0, sample).unchecked())
        return events


def _refuse_mixture(source: Source, first: Source) -> None:
    if source.format != first.format:
        raise source.fault(
            f"is {source.format}, but {first.name} is {first.format}. Give one format at a time."
        )
    if source.simulated != first.simulated:
        kinds = ("collision data (it has no truth)", "simulation")
        raise source.fault(
            f"is {kinds[source.simulated]}, but {first.name} is {kinds[first.simulated]}. "
            "Give data and simulation apart."
        )


def plan(
    inputs: Inputs,
    options: ReadOptions,
    parts: Collection[str] = PARTS,
    chunk_size: int = CHUNK_EVENTS,
    on_bad_file: Callable[[Path, BnessError], None] | None = None,
) -> Iterator[Chunk]:
    """Chunks in input order. Files open as their turn comes, and each note is logged once.

    With `on_bad_file`, a file that does not open is handed to it and left out.
    """
    if chunk_size < 1:
        raise BnessError(f"The chunk size must be at least 1, not {chunk_size}.")
    paths = expand(inputs)
    if on_bad_file is None:
        paths = [existing(path) for path in paths]
    sizes = [path.stat().st_size if path.is_file() else 0 for path in paths]
    said: set[str] = set()
    first, total, events = None, sum(sizes), 0
    for path, size, before in zip(paths, sizes, accumulate(sizes, initial=0), strict=False):
        try:
            source = open_source(path, options, parts)
        except BnessError as error:
            if on_bad_file is None:
                raise
            on_bad_file(path, error)
            continue
        if not source.entries:
            continue
        first = first or source
        _refuse_mixture(source, first)
        for note in source.notes:
            if note not in said:
                said.add(note)
                log.warning("%s: %s", path, note)
        for start in range(0, source.entries, chunk_size):
            stop = min(start + chunk_size, source.entries)
            yield Chunk(source, start, stop, (before + size * stop / source.entries) / total)
        events += source.entries
    if not events:
        raise BnessError(f"{paths[0]}: holds no events{' that can be read' * bool(on_bad_file)}.")


def iterate(
    inputs: Inputs,
    *,
    parts: Collection[str] = PARTS,
    chunk_size: int = CHUNK_EVENTS,
    **options: Any,
) -> Iterator[Events]:
    """Events of any number of files, a chunk at a time. `options` are those of `ReadOptions`."""
    return (chunk.read() for chunk in plan(inputs, ReadOptions(**options), parts, chunk_size))


def read(inputs: Inputs, **options: Any) -> Events:
    """All events of one or more files. It takes the options of `iterate`."""
    chunks = list(iterate(inputs, **options))
    for other in chunks[1:]:
        if differ := _all_fields(other) ^ _all_fields(chunks[0]):
            raise BnessError(
                f"{other.attrs['file']}: differs from {chunks[0].attrs['file']} in "
                f"{', '.join(sorted(differ)[:5])}. Read them apart, or use bness.iterate."
            )
    return chunks[0] if len(chunks) == 1 else ak.concatenate(chunks)


def _all_fields(events: Events) -> set[str]:
    return {f"{part}.{name}" for part in events.fields for name in events[part].fields} | set(
        events.fields
    )
