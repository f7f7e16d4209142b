"""Writes the table of jets that `bness tag` makes."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bness.events.model import Columns, Flavour
from bness.support.arrays import Array, parents_of
from bness.support.errors import BnessError

FORMAT_VERSION = 1
METADATA_KEY = "bness"


@dataclass(frozen=True)
class JetRows:
    """The jets of one chunk of one file."""

    file: str
    offsets: Array
    events: Columns
    """A row for each event, with or without jets: ``event``, ``weight`` and the like."""
    jets: Columns
    """A row for each jet. An unknown ``flavour`` is -1, and an unknown number NaN."""


def _arrow(rows: JetRows) -> pa.Table:
    event = parents_of(rows.offsets)
    per_event = {name: column[event] for name, column in rows.events.items()}
    columns = {
        "file": pa.DictionaryArray.from_arrays(np.zeros(len(event), np.int32), [rows.file]),
        "event": per_event.pop("event"),
        "jet": (np.arange(len(event)) - rows.offsets[event]).astype(np.int32),
    }
    for name, column in (rows.jets | per_event).items():
        unknown = column == Flavour.UNKNOWN if name == "flavour" else None
        columns[name] = pa.array(column, mask=unknown, from_pandas=True)
    return pa.table(columns)


def write_table(
    chunks: Iterable[JetRows], path: Path, suffix: str, metadata: Mapping[str, Any]
) -> None:
    """Stream chunks, which all have the same columns, into `path` in the format of `suffix`."""
    if suffix != ".parquet":
        raise BnessError(f"The output must end in .parquet, not '{suffix}'.")
    header = {METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **metadata})}
    tables = map(_arrow, chunks)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema.with_metadata(header), use_dictionary=["file"]) as out:
        out.write_table(first)
        for table in tables:
            out.write_table(table)
