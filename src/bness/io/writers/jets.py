"""Writes the table of jets that `bness tag` makes. See `docs/reference/outputs.md`."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import uproot

from bness.events.flavours import Flavour
from bness.events.model import Columns, flat
from bness.io.writers.rows import JetRows, alike
from bness.support import checksums, outputs
from bness.support.arrays import Array, parents_of
from bness.support.errors import BnessError
from bness.support.files import printable
from bness.support.options import Option

FORMAT_VERSION = 1
METADATA_KEY = "bness"
FRIEND_TREE = "bness_friend"
_CHECKSUM_KEY = "checksum"
_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")


def _as_arrow(column: Array | list[str], unknown: Array | None = None) -> pa.Array:
    """Through Awkward, since `pa.array` imports pandas, which a short run would notice."""
    values = ak.to_layout(column)
    if unknown is not None and unknown.any():
        values = ak.contents.ByteMaskedArray(ak.index.Index8(unknown), values, valid_when=False)
    return values.to_arrow(extensionarray=False, string_to32=True)


def _repeated(text: str, rows: JetRows) -> pa.Array:
    word = _as_arrow([printable(text)])
    return pa.DictionaryArray.from_arrays(_as_arrow(np.zeros(rows.offsets[-1], np.int32)), word)


def _unknown(name: str, column: Array) -> Array | None:
    if name in ("flavour", "label"):
        return np.equal(column, Flavour.UNKNOWN)
    return np.isnan(column) if column.dtype.kind == "f" else None


def _as_text(text: str, guard: str) -> str:
    """With `guard` in front, if a spreadsheet would take it for a formula."""
    return guard + text if text.lstrip(" ").startswith(_FORMULA_MARKS) else text


def _arrow(rows: JetRows) -> pa.Table:
    columns = {"file": _repeated(rows.file, rows)}
    for name, column in rows.columns().items():
        columns[name] = _as_arrow(column, _unknown(name, column))
    if rows.tracks is not None:
        tracks, offsets = flat(rows.tracks)
        for name, column in tracks.items():
            columns[f"track_{name}"] = pa.LargeListArray.from_arrays(offsets, column)
    return pa.table(columns)


def _parquet(chunks: Iterator[JetRows], path: Path, header: Mapping[str, object]) -> None:
    tables = map(_arrow, chunks)
    first = next(tables)
    metadata = {METADATA_KEY: json.dumps(header), f"bness.{_CHECKSUM_KEY}": checksums.BLANK}
    schema = first.schema.with_metadata(metadata)
    with path.open("wb") as file, pq.ParquetWriter(file, schema, use_dictionary=["file"]) as out:
        for table in chain([first], tables):
            out.write_table(table)


def _csv(chunks: Iterator[JetRows], path: Path, header: Mapping[str, Any]) -> None:
    """CSV has no place for metadata but columns. No text may start as a formula does."""
    with path.open("wb") as out:
        for number, rows in enumerate(chunks):
            if rows.tracks is not None:
                raise BnessError("CSV cannot hold per-track results. Use .parquet, .root or .h5.")
            table = _arrow(rows).set_column(0, "file", _repeated(_as_text(rows.file, "./"), rows))
            for name in ("model", "bness_version"):
                table = table.append_column(name, _repeated(_as_text(header[name], "'"), rows))
            pyarrow.csv.write_csv(table, out, pyarrow.csv.WriteOptions(include_header=not number))


def _jet_branches(rows: JetRows) -> dict[str, object]:
    branches = {"file": ak.Array([rows.file])[np.zeros(rows.offsets[-1], np.int64)]}
    return branches | rows.columns() | ({} if rows.tracks is None else {"track": rows.tracks})


def _event_branches(prefix: str, rows: JetRows) -> dict[str, object]:
    """Every name has a prefix, so that none hides a branch of the input."""
    if rows.tracks is not None:
        raise BnessError(
            "A friend tree cannot hold per-track results. Leave out ", Option("friend", True), "."
        )
    jets = ak.unflatten(ak.zip(rows.jets), np.diff(rows.offsets))
    return {f"{prefix}_{name}": column for name, column in rows.events.items()} | {prefix: jets}


def _root(
    batches: Iterator[dict[str, Any]], path: Path, header: Mapping[str, Any], name: str
) -> None:
    first = next(batches)
    types = {
        key: column.type.content if isinstance(column, ak.Array) else column.dtype
        for key, column in first.items()
    }
    with path.open("w+b") as file, uproot.recreate(file) as out:
        compression = out.compression
        out.compression = None  # The checksum is filled in among the file's own bytes.
        out[METADATA_KEY] = json.dumps({**header, _CHECKSUM_KEY: checksums.BLANK})
        out.compression = compression
        tree = out.mktree(name, types, f"{header['model']}, bness {header['bness_version']}")
        for batch in chain([first], batches):
            if len(next(iter(batch.values()))):
                tree.extend(batch)


class _Unfailing(io.FileIO):
    """Keeps a write's error until the file closes: HDF5 would crash the process after one."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        left = memoryview(content).cast("B")
        try:
            while left:
                left = left[super().write(left) :]
        except OSError as error:
            self.error = error
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        return self.tell() if self.error else super().truncate(size)

    def __exit__(self, *_: object) -> None:
        self.close()
        if self.error:
            raise self.error


def _hdf5(chunks: Iterator[JetRows], path: Path, header: Mapping[str, object]) -> None:
    import h5py

    def append(name: str, columns: Columns) -> None:
        types = [(key, column.dtype) for key, column in columns.items()]
        block = np.rec.fromarrays(list(columns.values()), types)
        if name not in out:
            out.create_dataset(name, (0,), block.dtype, maxshape=(None,), chunks=(4096,))
        out[name].resize(len(out[name]) + len(block), axis=0)
        out[name][len(out[name]) - len(block) :] = block

    with _Unfailing(path, "w+") as file, h5py.File(file, "w") as out:
        out.attrs[METADATA_KEY] = json.dumps(header)
        out.attrs[_CHECKSUM_KEY] = checksums.BLANK
        out.attrs.update({name: header[name] for name in ("model", "bness_version")})
        for rows in chunks:
            if rows.tracks is not None:
                tracks, offsets = flat(rows.tracks)
                append("tracks", {"row": len(out.get("jets", ())) + parents_of(offsets)} | tracks)
            names = np.full(rows.offsets[-1], rows.file, h5py.string_dtype())
            append("jets", {"file": names} | rows.columns())
            if file.error:
                break


_WRITERS = {".parquet": _parquet, ".csv": _csv, ".h5": _hdf5, ".hdf5": _hdf5}
SUFFIXES = (*_WRITERS, ".root")


def write_table(
    chunks: Iterable[JetRows],
    path: Path,
    suffix: str,
    metadata: Mapping[str, object],
    friend: bool = False,
    collection: str | None = None,
) -> None:
    """Stream chunks into `path` in the format of `suffix`.

    A `friend` is a ROOT tree with an entry for each event, and a list of its jets in each. The
    name of a `collection` goes into its names, so that one input can have several friends.
    """
    header = {"format_version": FORMAT_VERSION, **metadata}
    chunks = (replace(rows, file=printable(rows.file)) for rows in alike(chunks))
    if friend:
        ending = "_" + re.sub(r"\W", "_", collection, flags=re.ASCII) if collection else ""
        batches = map(partial(_event_branches, f"bness{ending}"), chunks)
        _root(batches, path, header, FRIEND_TREE + ending)
    elif suffix == ".root":
        _root(map(_jet_branches, chunks), path, header, "jets")
    else:
        _WRITERS[suffix](chunks, path, header)
    if suffix != ".csv":
        checksums.fill(path)


def first_input(path: Path) -> str | None:
    """The ``file`` of a table's first row. A friend tree names none, and nor does another file."""
    if not outputs.TAGGED_JETS.matches(path) or checksums.is_edited(path):
        return None
    if path.suffix == ".parquet":
        with path.open("rb") as raw:
            names = pq.ParquetFile(raw).read(["file"])["file"][:1].to_pylist()
    elif path.suffix == ".csv":
        with path.open(newline="", encoding="utf-8") as text:
            names = [row["file"] for row in islice(csv.DictReader(text), 1)]
    elif path.suffix == ".root":
        with path.open("rb") as raw, uproot.open(raw) as file:
            names = file["jets/file"].array(entry_stop=1).tolist() if "jets" in file else []
    else:
        import h5py

        with h5py.File(path) as file:
            names = [name.decode() for name in file["jets"][:1]["file"]]
    return next(iter(names), None)
