"""Columns of a ROOT TTree or RNTuple, by names that do not depend on which it is."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import awkward as ak
import uproot

from bness.readers.table import Table, failing_by_name
from bness.support.errors import BnessError


def _opened(path: Path) -> Any:
    return uproot.open({path: None}, handler=uproot.MemmapSource, array_cache=None)


class RootTable(Table):
    """A tree whose columns are named as ``Track.PT``, whether stored so or as ``Track:PT``."""

    def __init__(self, path: Path, tree: str, directory: Any) -> None:
        self.path, self.name, self.tree = path.absolute(), str(path), tree
        self._tree = directory[tree]
        self.entries = int(self._tree.num_entries)

    @cached_property
    def _tree(self) -> Any:
        with failing_by_name(self.name):
            return _opened(self.path)[self.tree]

    @cached_property
    def _branches(self) -> dict[str, Any]:
        with failing_by_name(self.name):
            if isinstance(self._tree, uproot.behaviors.TTree.TTree):
                found = [(branch.name, branch) for branch in self._tree.itervalues()]
            else:  # An RNTuple's items() takes a time that is quadratic in its fields.
                found = [(field.path, field) for field in self._tree.all_fields if field.path]
        branches: dict[str, Any] = {}
        for name, branch in found:
            branches.setdefault(name.replace(":", "."), branch)
        return branches

    def _read(self, branch: Any, start: int, stop: int) -> ak.Array:
        return branch.array(entry_start=start, entry_stop=stop)

    def rows(self, column: str) -> int:
        return self.entries


def root_tables(path: Path) -> Iterator[RootTable]:
    """The trees and RNTuples of a ROOT file."""
    with failing_by_name(path):
        directory = _opened(path)
        if path.stat().st_size < directory.file.fEND:
            raise BnessError(
                f"{path}: is truncated: it has {path.stat().st_size:,} of its "
                f"{directory.file.fEND:,} bytes. Copy it again."
            )
        for key, kind in directory.classnames(cycle=False).items():
            if kind in ("TTree", "TNtuple", "TNtupleD") or kind.endswith("RNTuple"):
                yield RootTable(path, key, directory)
