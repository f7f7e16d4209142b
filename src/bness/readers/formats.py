"""Tells a file's format from its content."""

from collections.abc import Collection

from bness.events.model import PARTS
from bness.readers.delphes import Delphes
from bness.readers.native import Native
from bness.readers.physlite import Physlite
from bness.readers.root import failing_by_name, root_tables
from bness.readers.source import ReadOptions, Source
from bness.support.errors import BnessError
from bness.support.files import PathLike, existing


def open_source(path: PathLike, options: ReadOptions, parts: Collection[str] = PARTS) -> Source:
    """The reader for a file."""
    path = existing(path)
    with failing_by_name(path), path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return Native(path, options, parts)
    if magic != b"root":
        raise BnessError(f"{path}: is not a ROOT or Parquet file.")
    for table in root_tables(path):
        for reader in (Delphes, Physlite):
            if reader.recognises(table):
                return reader(path, options, parts, table)
    raise BnessError(f"{path}: is a ROOT file, but holds no Delphes or PHYSLITE tree.")
