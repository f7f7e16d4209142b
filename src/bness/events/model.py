"""The event model: an Awkward array with a record for each event, in GeV, mm and tesla.

`docs/reference/events.md` has every field. Tracks are perigee parameters about the primary vertex,
with d0 = -x sin(phi) + y cos(phi) at closest approach. What holds for a whole file (its name,
the label definition, the detector) is in the array's ``attrs``, which follow it through slices.
"""

from collections.abc import Collection, Iterable, Mapping
from enum import IntEnum
from typing import Any, TypeAlias

import awkward as ak
import numpy as np

from bness.events.fields import FIELDS, truth_fields
from bness.events.fields import HELIX as HELIX
from bness.support.arrays import Array, offsets_of
from bness.support.errors import BnessError, suggest

Events: TypeAlias = ak.Array
Columns: TypeAlias = dict[str, Array]

PARTS = frozenset({"tracks", "neutrals", "hits", "leptons", "met", "truth"})
"""What a reader can be asked for beside the jets. ``truth`` is the truth of each track."""

ERRORS = tuple(f"{name}_err" for name in HELIX)
CORRELATIONS = tuple(name for name in FIELDS["tracks"] if name.startswith("corr_"))

JET_TRUTH = truth_fields("jets")
TRACK_TRUTH = truth_fields("tracks")


class Origin(IntEnum):
    """Values of ``tracks.origin``."""

    UNKNOWN = -1
    PROMPT = 0
    PILEUP = 1
    FAKE = 2
    B = 3
    B_CHARM = 4
    CHARM = 5
    TAU = 6
    SECONDARY = 7
    """From a strange hadron's decay, a conversion or a nuclear interaction."""


_TYPES = {name: field.type for part in FIELDS.values() for name, field in part.items()}


def _typed(name: str, column: object) -> Array:
    """A column that the model does not know stays whole numbers or flags, if it is such."""
    values = np.asarray(column)
    is_exact = values.dtype.kind in "biu"
    return np.ascontiguousarray(values, _TYPES.get(name, values.dtype if is_exact else np.float32))


def records(columns: Mapping[str, object]) -> ak.Array:
    """One record for each row of equal columns, in the model's types (float32 unless listed)."""
    contents = [
        column.layout
        if isinstance(column, ak.Array) and column.fields
        else ak.contents.NumpyArray(_typed(name, column))
        for name, column in columns.items()
    ]
    if len({len(content) for content in contents}) > 1:
        lengths = ", ".join(f"{k} has {len(c)}" for k, c in zip(columns, contents, strict=True))
        raise BnessError(f"Columns of one collection differ in length: {lengths}.")
    return ak.Array(ak.contents.RecordArray(contents, list(columns)))


def collection(columns: Mapping[str, object], offsets: Array) -> ak.Array:
    """A list of records for each event, from flat columns."""
    index = ak.index.Index64(np.asarray(offsets, np.int64))
    return ak.Array(ak.contents.ListOffsetArray(index, records(columns).layout))


def make_events(
    jets: ak.Array, *, weight: Any = 1.0, attrs: Mapping[str, Any] | None = None, **parts: Any
) -> Events:
    """Put the parts of events together. Parts that are None are left out; numbers are repeated."""
    parts = {"jets": jets, "weight": np.asarray(weight, np.float64), **parts}
    fields = {
        name: part if isinstance(part, ak.Array) else np.broadcast_to(part, len(jets)).copy()
        for name, part in parts.items()
        if part is not None
    }
    return ak.zip(fields, depth_limit=1, attrs=dict(attrs or {}))


def flat(
    lists: ak.Array | ak.contents.Content, names: Iterable[str] | None = None
) -> tuple[Columns, Array]:
    """The flat columns and offsets of a collection. Names that it lacks are left out.

    By default that is every numeric field. ``events.layout[part]`` serves too, and costs less.
    """
    layout = lists.layout if isinstance(lists, ak.Array) else lists
    present = layout.fields
    if names is None:
        names = [name for name in present if not layout[name].fields]
    wanted = [name for name in names if name in present]
    if isinstance(layout, ak.contents.ListOffsetArray) and layout.content.is_record:
        # The readers' own layout, whose buffers need none of Awkward's slower slicing.
        edges = np.asarray(layout.offsets.data, np.int64)
        contents = dict(zip(present, layout.content.contents, strict=True))
        if all(contents[name].is_numpy for name in wanted):
            span = slice(edges[0], edges[-1])
            columns = {name: np.ascontiguousarray(contents[name].data[span]) for name in wanted}
            return columns, edges - edges[0]
    lists = ak.Array(layout)
    offsets = offsets_of(ak.to_numpy(ak.fill_none(ak.num(lists), 0)))
    rows = ak.flatten(lists[wanted] if wanted else lists)
    return {name: _numbers(rows[name]) for name in wanted}, offsets


def _numbers(column: ak.Array) -> Array:
    """A slot that padding left as None becomes NaN, so that it is treated as a bad value."""
    values = ak.to_numpy(column)
    if isinstance(values, np.ma.MaskedArray):
        values = values.filled(np.nan if values.dtype.kind == "f" else 0)
    return np.ascontiguousarray(values)


def require_events(events: Events) -> None:
    """Refuse an array that does not have the form of the event model."""
    jets = events["jets"] if events.ndim == 1 and "jets" in events.fields else None
    if jets is None or jets.ndim != 2 or not {"pt", "eta", "phi"} <= set(jets.fields):
        raise BnessError(
            "These are not events, each of which has a list of jets with pt, eta and phi. "
            "Make them with bness.read or bness.from_arrays."
        )


def name_of(events: Events) -> str:
    """What to call these events in a message."""
    return str(events.attrs.get("file", "events"))


def flat_weights(events: Events) -> Array:
    """Each event's weight, which is 1 where the events have none."""
    if "weight" not in events.fields:
        return np.ones(len(events))
    return _numbers(events["weight"]).astype(np.float64)


def weights_of(events: Events) -> Array:
    """The weights for a sum over events, which one that is not a finite number would spoil."""
    weights = flat_weights(events)
    if not np.isfinite(weights).all():
        raise BnessError(f"{name_of(events)}: has an event weight that is NaN or infinite.")
    return weights


def parts_named(parts: str | Iterable[str]) -> frozenset[str]:
    """Some of `PARTS`, and further columns: ``PART.NAME`` of events, jets, tracks or neutrals.

    >>> sorted(parts_named("tracks.L"))
    ['tracks', 'tracks.L']
    """
    names = {parts} if isinstance(parts, str) else set(parts)
    owners = ("events.", "jets.", "tracks.", "neutrals.")
    columns = {name for name in names if name.startswith(owners)}
    if unknown := sorted(names - columns - PARTS - {"jets"}):
        raise BnessError(
            f"Events have no part '{unknown[0]}'. {suggest(unknown[0], sorted(PARTS))}"
        )
    return frozenset(names | {name.partition(".")[0] for name in columns}) - {"events", "jets"}


def missing_parts(events: Events, parts: Collection[str]) -> list[str]:
    """Those of some parts, and of further columns such as ``tracks.NAME``, that events lack."""

    def has(part: str, column: str) -> bool:
        if part == "events":
            return column in events.fields
        return part in events.fields and (not column or column in events[part].fields)

    return [name for name in sorted(parts) if not has(*name.partition(".")[::2])]


def only_selected(events: Events) -> Events:
    """Without the events and jets whose ``selected`` is false. Jets gain their former ``index``."""
    if "selected" not in events.fields:
        return events
    events = events[events["selected"]]
    jets = events["jets"]
    if "index" not in jets.fields:
        jets = ak.with_field(jets, ak.values_astype(ak.local_index(jets), np.int32), "index")
    jets = ak.without_field(jets[jets["selected"]], "selected")
    return ak.to_packed(ak.without_field(ak.with_field(events, jets, "jets"), "selected"))


def without_truth(events: Events) -> Events:
    """The events as an experiment would have recorded them."""
    for part, names in (("jets", JET_TRUTH), ("tracks", TRACK_TRUTH)):
        if part in events.fields:
            events = ak.with_field(
                events, events[part][[f for f in events[part].fields if f not in names]], part
            )
    events.attrs = {key: value for key, value in events.attrs.items() if key != "labels"}
    return events
