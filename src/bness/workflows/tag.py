"""`bness tag`: a row for each jet of the input."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import awkward as ak
import numpy as np

from bness import __version__
from bness.events.model import Events, Flavour, flat, name_of
from bness.readers.files import CHUNK_EVENTS, Inputs, expand
from bness.readers.source import ReadOptions
from bness.support.errors import BnessError
from bness.support.files import PathLike, whole_file
from bness.support.runner import Runner
from bness.taggers.base import Status, Tagger
from bness.taggers.catalogue import DEFAULT_MODEL, load_model
from bness.workflows.chunks import map_events
from bness.workflows.tables import JetRows, write_table


@dataclass
class Summary:
    """What a run of `tag` saw."""

    model: str
    events: int = 0
    jets: int = 0
    bad_tracks: int = 0
    passed: Counter[str] = field(default_factory=Counter)
    """Jets that pass each working point."""
    statuses: Counter[Status] = field(default_factory=Counter)

    def add(self, rows: JetRows, bad_tracks: int) -> None:
        self.events += len(rows.offsets) - 1
        self.jets += int(rows.offsets[-1])
        self.bad_tracks += bad_tracks
        for name, column in rows.jets.items():
            if name.startswith("pass_"):
                self.passed[name.removeprefix("pass_")] += np.count_nonzero(column)
        for status in Status:
            self.statuses[status] += np.count_nonzero(rows.jets["status"] & status)


def _rows(tagger: Tagger, events: Events) -> tuple[JetRows, int]:
    found = tagger.judge(events)
    jets, offsets = flat(events["jets"], ("pt", "eta", "phi", "flavour", "decay_radius"))
    jets.setdefault("flavour", np.full(offsets[-1], Flavour.UNKNOWN, np.int8))
    names = {"event": "entry", "run": "run", "event_number": "event_number", "weight": "weight"}
    per_event = {
        column: ak.to_numpy(events[name]).astype(np.float64 if name == "weight" else np.int64)
        for column, name in names.items()
        if name in events.fields
    }
    return JetRows(name_of(events), offsets, per_event, jets | found.jets), found.bad_tracks


def tag(
    inputs: Inputs,
    output: PathLike,
    model: Tagger | PathLike = DEFAULT_MODEL,
    *,
    options: ReadOptions = ReadOptions(),
    runner: Runner = Runner(),
    chunk_size: int = CHUNK_EVENTS,
) -> Summary:
    """Score every jet, and write them in input order. The output's suffix picks its format."""
    tagger, paths = load_model(model), expand(inputs)
    summary = Summary(tagger.name)

    def chunks() -> Iterator[JetRows]:
        first: JetRows | None = None
        work = partial(_rows, tagger)
        for rows, bad in map_events(
            work, paths, tagger.needs, options, runner, "tagging", chunk_size
        ):
            first = first or rows
            if differ := (rows.jets.keys() ^ first.jets.keys()) | (
                rows.events.keys() ^ first.events.keys()
            ):
                raise BnessError(
                    f"{rows.file}: differs from {first.file} in {', '.join(sorted(differ))}, "
                    "so they cannot share one table. Tag them apart."
                )
            summary.add(rows, bad)
            yield rows

    metadata = {
        "bness_version": __version__,
        "model": tagger.name,
        "fingerprint": tagger.file.fingerprint,
        "working_points": {point.name: point.cut for point in tagger.card.working_points},
    }
    with whole_file(output, paths) as partial_output:
        write_table(chunks(), partial_output, Path(output).suffix.lower(), metadata)
    return summary
