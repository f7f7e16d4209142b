"""The tracks and neutrals of each jet: its own where the file links them, else its algorithm's."""

from dataclasses import dataclass, replace

import numpy as np

from bness.events.fields import IDENTIFICATION
from bness.events.metadata import Metadata
from bness.events.model import Columns, Events, flat, name_of
from bness.reco.clustering import nearest_jets
from bness.reco.jet_tracks import (
    MEASURED,
    JetTracks,
    jet_axes,
    rows_with_ids,
    select_among,
)
from bness.reco.members import Backend, Flat, Tensor, Tensors
from bness.support.arrays import Array, offsets_of, parents_of
from bness.support.errors import BnessError
from bness.taggers.transformer.inputs.cuts import Cuts

MAX_NEUTRALS_IN_JET = 5000
"""Some inputs sum over all pairs of a jet's particles. Pile-up 200 gives a jet a few hundred."""
DIRECTION = ("pt", "eta", "phi")
_PILEUP_MAX_D0 = 1.0
_MIN_ELECTRON_PT = 2.0
"""Delphes knows every electron. No detector does, and training has seen none that is softer."""


def linked(
    events: Events, axes: tuple[Columns, Array], objects: Columns, offsets: Array, cuts: Cuts
) -> tuple[Array, Array]:
    """The flat rows of the objects that are in a jet, in the order of the jets, and those jets."""
    jets, jet_offsets = axes
    metadata = Metadata.of(events)
    shares_out = metadata.jet_algorithm == "durham" or (cuts.by_angle and not metadata.jet_radius)
    radius = None if shares_out else metadata.jet_radius or cuts.cone
    # A reader that had to guess the radius may have guessed another than this model takes.
    links_suit = metadata.assumed_radius in (None, radius or 0.0)
    if "id" in jets and "jet_id" in objects and links_suit:
        jet = rows_with_ids(parents_of(offsets), objects["jet_id"], jets["id"], jet_offsets)
    else:
        jet = nearest_jets(parents_of(offsets), objects, jets, jet_offsets, radius)
    rows = np.flatnonzero(jet >= 0)
    rows = rows[np.argsort(jet[rows], kind="stable")]
    return rows, jet[rows]


def hard_electrons(tracks: Tensors) -> Tensor:
    """The electron flags that count."""
    return tracks["electron"] * (tracks["pt"] > _MIN_ELECTRON_PT)


def is_pileup(xp: Backend, tracks: Tensors, cuts: Cuts) -> Tensor:
    """Marks the tracks that come from the beam line, far from the primary vertex."""
    is_apart = xp.abs(tracks["z0"]) >= cuts.max_z0 * xp.cosh(tracks["eta"])
    return is_apart & ~(xp.abs(tracks["d0"]) > _PILEUP_MAX_D0)


def tracks_of(events: Events, cuts: Cuts) -> JetTracks:
    """Each jet's usable tracks, with `IDENTIFICATION`, and without those plainly of pile-up."""
    tracks, offsets = flat(events.layout["tracks"], (*MEASURED, "jet_id", *IDENTIFICATION))
    jets, jet_offsets = axes = jet_axes(events)
    rows, jet = linked(events, axes, tracks, offsets, cuts)
    event = parents_of(jet_offsets)
    in_jets = {name: tracks[name][rows] for name in MEASURED if name in tracks}
    if "electron" in in_jets:
        in_jets["electron"] = in_jets["electron"].astype(bool)
    own_lists = offsets_of(np.bincount(jet, minlength=len(event))), np.arange(len(event))
    usable = select_among(
        events, jets, event, tracks=in_jets, lists=own_lists, min_pt=cuts.min_pt, cone=np.inf
    )
    row = rows[usable.tracks["row"]]
    columns = usable.tracks | {"row": row, "index": row - offsets[event[usable.jet]]}
    for name in IDENTIFICATION:
        columns[name] = tracks[name][row] if name in tracks else np.full(len(row), np.nan)
    if "electron" in columns:
        columns["electron"] = hard_electrons(columns)
    return replace(usable, tracks=columns).where(~is_pileup(np, columns, cuts))


@dataclass(frozen=True)
class Constituents:
    """Tracks and neutrals together."""

    columns: Tensors
    """`DIRECTION`, ``size``, ``photon``, and a track's ``charge`` and ``displacement``, else 0."""
    members: Flat
    track: Array
    """Each one's row among the jets' tracks, or -1."""
    neutral: Array
    """Each one's flat row among the events' neutrals, or -1."""


def size_of(xp: Backend, particles: Tensors, by_angle: bool) -> Tensor:
    """The pT of massless particles or, `by_angle`, their energy."""
    return particles["pt"] * xp.cosh(particles["eta"]) if by_angle else particles["pt"]


def photon_share(pt: Tensor) -> Tensor:
    """The share of photons among the neutrals of a particle-flow jet, which falls with their pT.

    It stands in for the flag where a file has none, so the network gets the expected counts.

    >>> photon_share(np.array([0.5, 4.0, 40.0])).round(2)
    array([0.89, 0.65, 0.4 ])
    """
    return 0.4 + 0.5 / (1.0 + (pt / 4.0) ** 2)


def neutrals_of(events: Events, cuts: Cuts) -> Columns:
    """Those in a jet that are sound and hard enough, with their ``size``, ``jet`` and ``row``."""
    if "neutrals" not in events.fields:
        empty = dict.fromkeys((*DIRECTION, "size"), np.zeros(0))
        return empty | dict.fromkeys(("jet", "row"), np.zeros(0, np.int64))
    neutrals, offsets = flat(events.layout["neutrals"], (*DIRECTION, "photon", "jet_id"))
    rows, jet = linked(events, jet_axes(events), neutrals, offsets, cuts)
    columns = {name: neutrals[name][rows].astype(np.float64) for name in DIRECTION}
    size = size_of(np, columns, cuts.by_angle)
    columns |= {"size": size, "jet": jet, "row": rows}
    if "photon" in neutrals:
        columns["photon"] = neutrals["photon"][rows].astype(bool)
    is_sound = np.isfinite(size + columns["eta"] + columns["phi"]) & (size > cuts.min_neutral)
    if (most := np.bincount(jet, is_sound).max(initial=0)) > MAX_NEUTRALS_IN_JET:
        raise BnessError(
            f"{name_of(events)}: a jet has {most:,.0f} neutrals above {cuts.min_neutral:g} GeV, "
            f"and the limit is {MAX_NEUTRALS_IN_JET:,}."
        )
    return {name: column[is_sound] for name, column in columns.items()}


def hardest_first(jet: Array, size: Array, phi: Array) -> Array:
    """The order by jet, falling size and phi. One key settles nearly all, five times as fast."""
    key = (jet << 32) - size.astype(np.float32).view(np.int32)
    order = np.argsort(key)
    same = np.flatnonzero(np.diff(key[order]) == 0)
    places = np.union1d(same, same + 1)
    tied = order[places]
    order[places] = tied[np.lexsort((tied, phi[tied], -size[tied], jet[tied]))]
    return order


def constituents_of(events: Events, tracks: JetTracks, cuts: Cuts) -> Constituents:
    """The tracks, and those neutrals of the events that are sound and hard enough."""
    count = len(tracks.jet)
    of_tracks = {name: tracks.tracks[name].astype(np.float64) for name in DIRECTION}
    of_tracks |= {"size": size_of(np, of_tracks, cuts.by_angle), "photon": np.zeros(count, bool)}
    of_tracks |= {"jet": tracks.jet, "track": np.arange(count), "neutral": np.full(count, -1)}
    neutrals = neutrals_of(events, cuts)
    neutrals |= {"track": np.full(len(neutrals["row"]), -1), "neutral": neutrals["row"]}
    if "photon" not in neutrals:
        neutrals["photon"] = photon_share(neutrals["pt"].astype(np.float32))
    columns = {name: np.concatenate([of_tracks[name], neutrals[name]]) for name in of_tracks}
    order = hardest_first(columns["jet"], columns["size"], columns["phi"])
    columns = {name: column[order] for name, column in columns.items()}
    members = Flat(offsets_of(np.bincount(columns.pop("jet"), minlength=len(tracks.counts))))
    track = columns.pop("track")
    neutral = columns.pop("neutral")
    columns["charge"] = np.append(tracks.tracks["charge"], 0.0)[track]
    columns["displacement"] = np.append(tracks.displacement, 0.0)[track]
    return Constituents(columns, members, track=track, neutral=neutral)
