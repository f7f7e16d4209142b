"""Columns of a ROOT TTree or RNTuple, by names that do not depend on which it is."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import awkward as ak
import uproot

from bness.events.model import Columns
from bness.support.arrays import Array, offsets_of
from bness.support.errors import BnessError, suggest


@contextmanager
def failing_by_name(name: object) -> Iterator[None]:
    """Turn whatever a file library raises on damaged bytes into an error that names the file."""
    try:
        yield
    except (BnessError, MemoryError):
        raise
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:160]
        raise BnessError(f"{name}: is truncated or damaged ({cause}).") from None


def _opened(path: Path) -> Any:
    return uproot.open({path: None}, handler=uproot.MemmapSource, array_cache=None)


class RootTable:
    """A tree whose columns are named as ``Track.PT``, whether stored so or as ``Track:PT``."""

    def __init__(self, path: Path, tree: str, directory: Any) -> None:
        self.path, self.name, self.tree = path.absolute(), str(path), tree
        self._tree = directory[tree]
        self.entries = int(self._tree.num_entries)
        self.columns = tuple(self._branches)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if not key.startswith("_")}

    def __contains__(self, column: str) -> bool:
        return column in self._branches

    @cached_property
    def _tree(self) -> Any:
        with failing_by_name(self.name):
            return _opened(self.path)[self.tree]

    @cached_property
    def _branches(self) -> dict[str, Any]:
        is_tree = isinstance(self._tree, uproot.behaviors.TTree.TTree)
        branches: dict[str, Any] = {}
        for name, branch in self._tree.items(full_paths=not is_tree):
            branches.setdefault(name.replace(":", "."), branch)
        return branches

    def array(self, column: str, start: int, stop: int) -> ak.Array:
        """A column's entries."""
        if column not in self:
            raise BnessError(
                f"{self.name}: has no branch {column}. {suggest(column, self.columns)}"
            )
        with failing_by_name(self.name):
            return self._branches[column].array(entry_start=start, entry_stop=stop)

    def lists(
        self, prefix: str, leaves: Iterable[str], start: int, stop: int
    ) -> tuple[Columns, Array]:
        """Flat columns of one collection, by leaf, and their offsets."""
        columns, counts = {}, None
        for leaf in leaves:
            array = self.array(prefix + leaf, start, stop)
            if array.ndim < 2:
                raise BnessError(f"{self.name}: {prefix}{leaf} should hold a list for each event.")
            lengths = ak.to_numpy(ak.num(array))
            if counts is not None and (lengths != counts).any():
                raise BnessError(
                    f"{self.name}: {prefix}{leaf} and {prefix}{next(iter(columns))} "
                    "have different lengths in one event."
                )
            columns[leaf], counts = ak.to_numpy(ak.flatten(array)), lengths
        assert counts is not None
        return columns, offsets_of(counts)


def root_tables(path: Path) -> Iterator[RootTable]:
    """The trees and RNTuples of a ROOT file."""
    with failing_by_name(path):
        directory = _opened(path)
        if directory.file.fEND > path.stat().st_size:
            raise BnessError(
                f"{path}: is truncated: it has {path.stat().st_size:,} of its "
                f"{directory.file.fEND:,} bytes. Copy it again."
            )
        for key, kind in directory.classnames(cycle=False).items():
            if kind == "TTree" or kind.endswith("RNTuple"):
                yield RootTable(path, key, directory)
