"""Track selection: the good tracks in each jet's cone, with their lifetime-signed distances."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import awkward as ak
import numpy as np

from bness.events.model import Columns, Events, flat, name_of
from bness.reco.helix import delta_r2
from bness.reco.jit import filling_kernel, inlined
from bness.reco.members import Flat
from bness.reco.track_geometry import TrackGeometry
from bness.reco.tracks import KINEMATICS, SPREAD, pack_helix, pack_spread, usable
from bness.support.arrays import Array, count_in_lists, offsets_of, parents_of, places_of
from bness.support.errors import BnessError
from bness.support.options import Option
from bness.support.public import public


def rows_with_ids(event: Array, jet_id: Array, ids: Array, jet_offsets: Array) -> Array:
    """The flat index of the jet with each particle's ``jet_id`` in its event, or -1.

    >>> rows_with_ids(np.array([0, 1, 1, 1]), np.array([7, 7, 9, -1]), np.array([7, 3, 7]),
    ...               np.array([0, 1, 3]))
    array([ 0,  2, -1, -1])
    >>> rows_with_ids(np.array([0, 0, 1, 1]), np.array([0, 1, 1, -1]), np.array([0, 0, 1]),
    ...               np.array([0, 1, 3]))
    array([ 0, -1,  2, -1])
    """
    if np.array_equal(ids, places_of(jet_offsets)):
        # No jet was dropped or moved, so an id is the jet's place in its event.
        is_there = (jet_id >= 0) & (jet_id < np.diff(jet_offsets)[event])
        return np.where(is_there, jet_offsets[event] + jet_id, -1).astype(np.int64, copy=False)
    stride = int(np.max(ids, where=np.isfinite(ids), initial=0)) + 1
    is_linked = (jet_id >= 0) & (jet_id < stride)
    keys = np.where(ids >= 0, parents_of(jet_offsets) * stride + ids, -1)
    wanted = event.astype(np.int64) * stride + np.where(is_linked, jet_id, 0)
    order = np.argsort(keys, kind="stable")
    place = np.searchsorted(keys[order], wanted)
    is_there = is_linked & (np.append(keys[order], -1)[place] == wanted)
    return np.where(is_there, np.append(order, -1)[place], -1)


MAX_TRACKS_IN_JET = 2000
MEASURED = (*KINEMATICS, *SPREAD, "muon", "electron", "silicon_hits")
_AXIS = ("pt", "eta", "phi", "mass")
_REQUIRED = (*KINEMATICS, "d0_err", "z0_err")


@dataclass(frozen=True)
class JetTracks(TrackGeometry):
    """The tracks of each jet, hardest first. A track in two cones appears in both."""

    jets: Columns
    """pt, eta, phi, mass, and from the jet's event: field, and the vertex's xy_err and z_err."""
    offsets: Array
    tracks: Columns
    """The measured columns, with ``index`` in the event and ``row`` among all flat tracks."""
    has_bad_track: Array
    bad_tracks: int

    def where(self, keep: Array) -> "JetTracks":
        """The same jets with only the marked tracks."""
        rows = np.flatnonzero(keep)
        tracks = {name: column.take(rows) for name, column in self.tracks.items()}
        return replace(self, tracks=tracks, offsets=offsets_of(count_in_lists(keep, self.offsets)))

    @property
    def counts(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def members(self) -> Flat:
        return Flat(self.offsets)

    @property
    def jet(self) -> Array:
        """The flat jet index of each track."""
        return self.members.jet

    def helix(self, rows: Array) -> Array:
        """The ``helix`` block of some tracks."""
        return pack_helix({name: self.tracks[name].take(rows) for name in KINEMATICS})

    def blocks(self, rows: Array) -> tuple[Array, Array]:
        """The ``helix`` and ``spread`` blocks of some tracks."""
        spread = {name: self.tracks[name].take(rows) for name in SPREAD if name in self.tracks}
        return self.helix(rows), pack_spread(spread)

    @cached_property
    def jet_et(self) -> Array:
        """Transverse energy, E sin(theta), of each jet."""
        with np.errstate(over="ignore"):
            et: Array = np.hypot(self.jets["pt"], self.jets["mass"] / np.cosh(self.jets["eta"]))
        return et

    def per_jet(self, columns: Columns) -> ak.Array:
        """Per-track results as a list of records for each jet, each with its track's ``index``."""
        return ak.unflatten(ak.zip({"index": self.tracks["index"], **columns}), self.counts)


def vertex_error_of(events: Events, name: str) -> Array:
    """One of the primary vertex's errors, or 0 where it is absent or a placeholder."""
    if "vertex" not in events.fields or name not in (vertex := events.layout["vertex"]).fields:
        return np.zeros(len(events), np.float32)
    error = np.ma.filled(vertex[name].to_backend_array().astype(np.float32), 0)
    return np.where(np.isfinite(error) & (error > 0), error, np.float32(0))


def select_tracks(events: Events, min_pt: float, cone: float) -> JetTracks:
    """Usable tracks above `min_pt` within `cone` of each jet, with silicon hits where known."""
    jets, jet_offsets = jet_axes(events)
    tracks, offsets = flat(events["tracks"], MEASURED)
    event = parents_of(jet_offsets)
    return select_among(
        events, jets, event, tracks=tracks, lists=(offsets, event), min_pt=min_pt, cone=cone
    )


def jet_axes(events: Events) -> tuple[Columns, Array]:
    """The flat jets that tracks are measured against, with their ``id``, and their offsets."""
    given = events.layout["jets"]
    jets, offsets = flat(given, (*_AXIS, "id"))
    if "axis" in given.fields:
        jets = flat(given["axis"], _AXIS)[0] | flat(given, ["id"])[0]
    return jets, offsets


def select_among(
    events: Events,
    jets: Columns,
    event: Array,
    *,
    tracks: Columns,
    lists: tuple[Array, Array],
    min_pt: float,
    cone: float,
) -> JetTracks:
    """`select_tracks` of flat tracks, for the `jet_axes` and each one's `event`.

    `lists` has the offsets of lists of the tracks, and the list that each jet chooses from.
    """
    track_offsets, its_list = lists
    if missing := [f"tracks.{name}" for name in _REQUIRED if name not in tracks]:
        raise BnessError(f"{name_of(events)}: lacks {', '.join(missing)}.")
    if "field" not in events.fields:
        raise BnessError(
            f"{name_of(events)}: lacks the magnetic field. Give it with ", Option("field"), "."
        )
    tracks = {name: column.astype(np.float32, copy=False) for name, column in tracks.items()}
    jets = {name: jets[name].astype(np.float32, copy=False) for name in _AXIS if name in jets}
    jets["mass"] = np.nan_to_num(jets.get("mass", np.zeros_like(jets["pt"])), posinf=0, neginf=0)
    jets["field"] = events.layout["field"].to_backend_array().astype(np.float64)[event]
    for name in ("xy_err", "z_err"):
        jets[name] = vertex_error_of(events, name)[event]
    if "muon" in tracks:  # A flag of 0 means no muon, as -1 does.
        tracks["muon"] = np.where(tracks["muon"] > 0, tracks["muon"], np.float32(-1))

    good = usable(tracks)
    wanted = tracks["pt"] > min_pt
    if "silicon_hits" in tracks:
        wanted &= tracks.pop("silicon_hits") > 0
    offsets, rows, has_bad, is_crowded = rows_in_cones(jets, tracks, lists, good, wanted, cone)
    if is_crowded.any():
        raise BnessError(
            f"{name_of(events)}: a jet has more than the limit of {MAX_TRACKS_IN_JET} tracks."
        )
    chosen = {name: column.take(rows) for name, column in tracks.items()}
    chosen |= {"row": rows, "index": rows - np.repeat(track_offsets[its_list], np.diff(offsets))}
    return JetTracks(jets, offsets, chosen, has_bad, int(len(good) - good.sum()))


class InCones(NamedTuple):
    """The rows of the tracks about each jet, hardest first."""

    offsets: Array
    rows: Array
    has_bad_track: Array
    is_crowded: Array
    """Marks the jets with over `MAX_TRACKS_IN_JET`, whose lists are left empty."""


def rows_in_cones(
    jets: Columns,
    tracks: Columns,
    lists: tuple[Array, Array],
    good: Array,
    wanted: Array,
    cone: float,
) -> InCones:
    """Of the tracks that are both good and wanted. `lists` is as in `select_among`."""
    track_offsets, its_list = lists
    offsets = np.zeros(len(its_list) + 1, np.int64)
    has_bad, is_crowded = np.zeros((2, len(its_list)), bool)
    near = np.empty(np.diff(track_offsets).max(initial=0) + 1, np.uint32)
    rows = np.empty(0, np.int64)
    room = len(good) + MAX_TRACKS_IN_JET  # Only jets that overlap much can need more.
    while len(rows) < room:
        rows = np.empty(room, np.int64)
        _in_cones(
            its_list, jets["eta"], jets["phi"], track_offsets, tracks["pt"], tracks["eta"],
            tracks["phi"], tracks["d0"], good, wanted, cone, near, offsets, rows, has_bad,
            is_crowded,
        )  # fmt: skip
        room = offsets[-1]
    return InCones(offsets, rows[:room], has_bad, is_crowded)


@public
def jet_tracks(events: Events, min_pt: float = 0.5, cone: float = 0.4) -> ak.Array:
    """The good tracks of each jet, hardest first, as records by event, jet and track.

    ``d0`` and ``z0`` are signed by lifetime: positive where the track crosses the jet ahead of the
    collision. Beside the measured fields there are ``d0_significance``, ``z0_significance``,
    ``p_perp`` (the momentum across the jet), ``eta_axis`` (the rapidity along it) and ``index``,
    the track's place in ``events.tracks``.

    Args:
        events: Events with tracks.
        min_pt: The least transverse momentum of a track, in GeV.
        cone: The largest distance in (eta, phi) from the jet's axis.

    >>> import awkward as ak, bness
    >>> tracks = bness.jet_tracks(bness.read(bness.demo_sample()), min_pt=1.0)
    >>> bool(ak.sum(tracks.d0_significance > 3) > ak.sum(tracks.d0_significance < -3))
    True
    """
    if "tracks" not in events.fields:
        raise BnessError(f"{name_of(events)}: has no tracks.")
    selected = select_tracks(events, min_pt, cone)
    measured = {name: column for name, column in selected.tracks.items() if name != "row"}
    by_jet = selected.per_jet(measured | selected.lifetime | selected.about_axis)
    return ak.unflatten(by_jet, ak.num(events["jets"]))


@filling_kernel
def _in_cones(
    event: Array,
    jet_eta: Array,
    jet_phi: Array,
    track_offsets: Array,
    pt: Array,
    eta: Array,
    phi: Array,
    d0: Array,
    good: Array,
    wanted: Array,
    cone: float,
    near: Array,
    offsets: Array,
    rows: Array,
    has_bad: Array,
    is_crowded: Array,
) -> None:
    """Fills `offsets` and the last two, and `rows` as far as it has room.

    Sorting makes every later sum, and so every score, independent of the order of the input.
    """
    for jet in range(len(event)):
        start = np.uint64(track_offsets[event[jet]])
        stop = np.uint64(track_offsets[event[jet] + 1])
        for i in range(start, stop):
            near[i - start] = delta_r2(eta[i], phi[i], jet_eta[jet], jet_phi[jet]) < cone * cone
        used = first = offsets[jet]
        for k in range(_listed(near, stop - start)):
            i = start + near[k]
            if not good[i]:
                has_bad[jet] = True
            elif wanted[i]:
                if used < len(rows) and used - first < MAX_TRACKS_IN_JET:
                    slot = used
                    while slot > first:
                        other = rows[slot - 1]
                        if pt[other] > pt[i] or (pt[other] == pt[i] and d0[other] >= d0[i]):
                            break
                        rows[slot] = other
                        slot -= 1
                    rows[slot] = i
                used += 1
        is_crowded[jet] = used - first > MAX_TRACKS_IN_JET
        offsets[jet + 1] = first if is_crowded[jet] else used


@inlined
def _listed(marks: Array, count: np.uint64) -> np.uint32:
    """Replaces the first marks by a list of those that are set, with no branch to mispredict."""
    listed_count = np.uint32(0)
    for i in range(count):
        is_set = marks[i]
        marks[listed_count] = i
        listed_count = np.uint32(listed_count + is_set)
    return listed_count
