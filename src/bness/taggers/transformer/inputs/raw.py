"""The inputs of an origin tagger, which its graph works out from a jet's raw particles.

They are those of `particles` that need no kernel. Arrays of particles are [slots, jets].
"""

from dataclasses import dataclass, replace

import numpy as np

from bness.events.fields import FIELDS, IDENTIFICATION
from bness.nn.inputs import Input
from bness.reco.helix import GEV_PER_TESLA_MM
from bness.reco.members import Backend, Members, Padded, Tensor, Tensors
from bness.reco.track_geometry import PaddedTracks
from bness.reco.tracks import cot_theta
from bness.taggers.base import Status
from bness.taggers.transformer.inputs import particles, shapes
from bness.taggers.transformer.inputs.constituents import (
    DIRECTION,
    hard_electrons,
    is_pileup,
    photon_share,
    size_of,
)
from bness.taggers.transformer.inputs.cuts import Cuts
from bness.taggers.transformer.inputs.tracks import track_columns

FIXED_IN_PARTICLES = ("primary_err", "has_angle_errors")
"""Inputs that the `particles` models hold at one value."""
_OF_THE_FORMAT = ("has_muon_flags", "has_electron_flags")
"""At hadron colliders these would betray Delphes, which always has flags and clean tracks."""
SEEN = "seen_"
"""The prefix of the outputs that show what the network was given."""
OWNERS = {"jets": "jet", "tracks": "track", "neutrals": "neutral"}
"""The prefix of the raw inputs of each part of an event."""
_MEANINGS = {
    "jets": {
        "pt": "transverse momentum",
        "eta": "pseudorapidity",
        "phi": "azimuth",
        "mass": "mass; NaN if unknown",
    },
    "tracks": {
        "pt": "transverse momentum",
        "eta": "pseudorapidity",
        "phi": "azimuth at the perigee",
        "charge": "1 or -1",
        "d0": "-x sin(phi) + y cos(phi), with (x, y) the perigee about the reference point",
        "z0": "z of that perigee",
        "d0_err": "error on d0",
        "z0_err": "error on z0",
        "muon": "muon likelihood above 0 and up to 1, or 0 for no muon; NaN if none are marked",
        "electron": "1 for an electron, else 0; NaN if none are marked",
        "silicon_hits": "a track with 0 is left out; NaN if unknown",
        "dndx": "clusters along its path, on the scale of IDEA's gas; NaN if unknown",
        "beta": "speed over that of light; NaN if unknown",
    },
    "neutrals": {
        "pt": "transverse momentum",
        "eta": "pseudorapidity",
        "phi": "azimuth",
        "photon": "1 for a photon, else 0; NaN if unknown",
    },
}
_OF_THE_EVENT = {
    **{
        f"vertex_{axis}": Input(f"{axis} of the primary vertex, from the reference point", "mm")
        for axis in "xyz"
    },
    "vertex_xy_err": Input("transverse error of the primary vertex; 0 if unknown", "mm"),
    "vertex_z_err": Input("longitudinal error of the primary vertex; 0 if unknown", "mm"),
    "field": Input("magnetic field along +z", "T"),
}
_LARGEST_ETA = 12.0
PAGE = """\
The graph starts from raw particles. `track_*` arrays have the shape (jets, tracks), `neutral_*`
have (jets, neutrals) and all others (jets), for any sizes, 0 too. A mask is 1 for a slot that is in
use and else 0, and what another slot holds has no effect.

- Give each jet its own tracks and neutrals, in any order. The cuts on them, the choice of the
  leading ones and every derived input are inside the graph.
- The tracks may have any reference point that is within a few mm of the primary vertex across the
  beam. The graph moves them to the vertex, and leaves their errors as they are.
- A jet that is left without tracks is called {background}.

The outputs are {outputs} and `status`.
Each has the shape (jets), and is that column of `bness tag`. Of the bits of `status`, the graph
sets 2 (no tracks) and 8 (a displaced track was left out).
"""


def raw_inputs(cuts: Cuts, columns: tuple[str, ...]) -> dict[str, Input]:
    """The inputs of the graph, with one for each of the user's further `columns`."""
    entries = {}
    for part, owner in OWNERS.items():
        for name, meaning in _MEANINGS[part].items():
            if cuts.by_angle or name not in IDENTIFICATION:
                entries[f"{owner}_{name}"] = Input(meaning, FIELDS[part][name].unit)
        for column in columns:
            if column.startswith(f"{part}."):
                meaning = f"the file's own {column}; NaN if unknown"
                entries[raw_name(column)] = Input(meaning, "as in the file")
        if part != "jets":
            entries[f"{owner}_mask"] = Input("1 for a slot that is in use, else 0")
    return entries | _OF_THE_EVENT


def raw_name(column: str) -> str:
    """The input of the graph that holds a further column.

    >>> raw_name("tracks.dedx")
    'track_column_dedx'
    """
    part, _, name = column.partition(".")
    return f"{OWNERS[part]}_column_{name}"


def inputs(cuts: Cuts) -> dict[str, dict[str, Input]]:
    """The compressed inputs that `derived` makes, by group."""
    hidden = FIXED_IN_PARTICLES if cuts.by_angle else FIXED_IN_PARTICLES + _OF_THE_FORMAT
    groups = {
        group: {
            name: entry
            for name, entry in entries.items()
            if not entry.needs_kernel and name not in hidden
        }
        for group, entries in particles.inputs(cuts).items()
    }
    groups["jet"]["has_neutrals"] = Input("1 if the jet has neutrals, else 0", "", 1.0)
    return groups


def from_axis(members: Members, objects: Tensors, jets: Tensors) -> Tensor:
    """[3, ...]: each object's unit vector less that of its jet.

    Angles and masses that are built from these keep their digits in single precision.
    """
    xp = members.xp

    def direction(of: Tensors) -> Tensor:
        cot = cot_theta(of["eta"], xp)
        return xp.stack([xp.cos(of["phi"]), xp.sin(of["phi"]), cot]) / xp.sqrt(1.0 + cot * cot)

    return direction(objects) - members.of_jet(direction(jets))


def angle_of(xp: Backend, chord: Tensor) -> Tensor:
    """The angle between two unit vectors, from their difference."""
    return 2.0 * xp.arcsin(xp.minimum(0.5 * xp.sqrt(shapes.dot(chord, chord)), 1.0))


def _mass(members: Padded, objects: Tensors, chord: Tensor) -> Tensor:
    """Of massless particles: m^2 = (sum p) (sum p chord^2) - |sum p chord|^2."""
    xp = members.xp
    p = size_of(xp, objects, by_angle=True)
    imbalance = [members.total(p * chord[axis]) for axis in range(3)]
    spread = members.total(p) * members.total(p * shapes.dot(chord, chord))
    return xp.sqrt(xp.maximum(spread - shapes.dot(imbalance, imbalance), 0.0))


def _about_vertex(xp: Backend, tracks: Tensors, raw: Tensors) -> Tensors:
    """The perigees about the primary vertex, by the series of `reco.helix.closest_approach`."""
    field = xp.where(xp.isfinite(raw["field"]), raw["field"], 0.0)
    curvature = -GEV_PER_TESLA_MM * field * tracks["charge"] / tracks["pt"]
    sin = xp.sin(tracks["phi"])
    cos = xp.cos(tracks["phi"])
    along = raw["vertex_x"] * cos + raw["vertex_y"] * sin
    across = raw["vertex_y"] * cos - raw["vertex_x"] * sin - tracks["d0"]
    a = curvature * along
    b = 1.0 - curvature * across
    path = along / b * (1.0 - (a / b) ** 2 * (1 / 3))
    return {
        "d0": (curvature * (along**2 + across**2) - 2.0 * across) / (xp.hypot(a, b) + 1.0),
        "z0": tracks["z0"] - raw["vertex_z"] + cot_theta(tracks["eta"], xp) * path,
        "phi": tracks["phi"] + curvature * path,
    }


def _in_use(xp: Backend, objects: Tensors) -> Tensor:
    is_finite = xp.isfinite(objects["pt"] + objects["phi"])
    return (objects["mask"] > 0.5) & is_finite & (xp.abs(objects["eta"]) < _LARGEST_ETA)


def _of_owner(raw: Tensors, owner: str) -> Tensors:
    prefix = f"{owner}_"
    return {name.removeprefix(prefix): raw[name] for name in raw if name.startswith(prefix)}


def _jets(xp: Backend, raw: Tensors) -> Tensors:
    jets = _of_owner(raw, "jet")
    jets["mass"] = xp.where(xp.isfinite(jets["mass"]), jets["mass"], 0.0)
    for name in ("xy_err", "z_err"):
        error = raw[f"vertex_{name}"]
        jets[name] = xp.where(xp.isfinite(error) & (error > 0.0), error, 0.0)
    return jets


def _tracks(xp: Backend, raw: Tensors, cuts: Cuts) -> PaddedTracks:
    """Those that `constituents.tracks_of` would keep."""
    tracks = {name: xp.transpose(column) for name, column in _of_owner(raw, "track").items()}
    tracks |= _about_vertex(xp, tracks, raw)
    tracks["electron"] = hard_electrons(tracks)
    is_good = xp.isfinite(tracks["d0"] + tracks["z0"] + tracks["d0_err"] + tracks["z0_err"])
    is_good &= (
        (xp.abs(tracks["charge"]) > 0.0) & (tracks["d0_err"] > 0.0) & (tracks["z0_err"] > 0.0)
    )
    is_wanted = (tracks["pt"] > cuts.min_pt) & ~(tracks["silicon_hits"] < 1.0)
    mask = _in_use(xp, tracks) & is_good & is_wanted & ~is_pileup(xp, tracks, cuts)
    return PaddedTracks(_jets(xp, raw), tracks, Padded(xp, mask))


def _neutrals(xp: Backend, raw: Tensors, cuts: Cuts) -> tuple[Tensors, Padded]:
    """With one more slot, so that no array of particles is empty."""
    neutrals = {
        name: xp.pad(xp.transpose(column), ((0, 1), (0, 0)))
        for name, column in _of_owner(raw, "neutral").items()
    }
    photon = neutrals["photon"]
    neutrals["photon"] = xp.where(xp.isnan(photon), photon_share(neutrals["pt"]), photon)
    is_hard = size_of(xp, neutrals, cuts.by_angle) > cuts.min_neutral
    return neutrals, Padded(xp, _in_use(xp, neutrals) & is_hard)


@dataclass(frozen=True)
class Derived:
    """What the network is given. Each dict is by group."""

    columns: dict[str, Tensors]
    """Further columns of the user's are there as ``column_NAME``."""
    masks: dict[str, Tensor]
    track_slots: Tensor
    """The raw slot of each track that gets attention."""
    status: Tensor


def derived(xp: Backend, raw: Tensors, cuts: Cuts, pooled_step: int) -> Derived:
    """From the `raw_inputs`. The pooled particles are padded to a multiple of `pooled_step`."""
    tracks = _tracks(xp, raw, cuts)
    jets = tracks.jets
    neutrals, neutral_slots = _neutrals(xp, raw, cuts)
    zero_for_tracks = xp.zeros_like(tracks.tracks["pt"])
    zero_for_neutrals = xp.zeros_like(neutrals["pt"])

    def joined(of_tracks: Tensor, of_neutrals: Tensor) -> Tensor:
        return xp.concatenate([of_tracks, of_neutrals], 0)

    members = Padded(xp, joined(tracks.slots.mask, neutral_slots.mask))
    everything = {name: joined(tracks.tracks[name], neutrals[name]) for name in DIRECTION}
    everything |= {
        "size": size_of(xp, everything, cuts.by_angle),
        "photon": joined(zero_for_tracks, neutrals["photon"]),
        "charge": joined(tracks.tracks["charge"], zero_for_neutrals),
        "displacement": joined(tracks.displacement, zero_for_neutrals),
    }
    chord = from_axis(members, everything, jets)
    everything["angle"] = angle_of(xp, chord)
    of_particles, of_jets = shapes.shape_columns(
        members, everything, jets, mass=_mass(members, everything, chord), by_angle=cuts.by_angle
    )
    of_jets["has_neutrals"] = neutral_slots.counts > 0.0
    for name in neutrals:
        if name.startswith("column_"):
            of_particles[name] = joined(zero_for_tracks + np.nan, neutrals[name])

    def of_the_tracks(column: Tensor) -> Tensor:
        return xp.head(column, xp.size(zero_for_tracks, 0))

    angle = of_the_tracks(everything["angle"])
    candidates = Padded(
        xp, tracks.slots.mask & particles.may_attend(xp, tracks.tracks, angle, cuts)
    )
    worth = particles.worth_of(xp, tracks.displacement, of_the_tracks(of_particles["fraction"]))
    track_slots, attended_slots = candidates.leading(worth, most=cuts.max_tracks)
    is_attended = xp.scattered(zero_for_tracks, track_slots, attended_slots.mask) > 0.0
    is_missed = ~is_attended & (tracks.displacement > particles.PLAINLY_DISPLACED)
    others = Padded(xp, joined(tracks.slots.mask & ~is_attended, neutral_slots.mask))
    other_slots, pooled = others.leading(everything["size"], most=cuts.max_others, step=pooled_step)

    def taken(columns: Tensors, slots: Tensor) -> Tensors:
        return {name: xp.take_along_axis(column, slots, 0) for name, column in columns.items()}

    attended = replace(tracks, tracks=taken(tracks.tracks, track_slots), slots=attended_slots)
    of_tracks, of_their_jets = track_columns(attended)
    of_tracks = taken(of_particles, track_slots) | attended.tracks | of_tracks
    of_tracks, of_attended = particles.attended_columns(attended, of_tracks, cuts.by_angle)
    is_empty = of_attended["n_tracks"] < 1.0
    is_truncated = candidates.total(is_missed) > 0.0
    return Derived(
        columns={
            "jet": jets | of_their_jets | of_jets | of_attended,
            "track": of_tracks,
            "other": taken(of_particles, other_slots),
        },
        masks={"track": attended_slots.mask, "other": pooled.mask},
        track_slots=track_slots,
        status=is_empty * float(Status.NO_TRACKS) + is_truncated * float(Status.TRUNCATED),
    )
