"""Fills the sums of all checks from the jets and their tracks.

Pulls are judged in *balanced* jets only: those whose tracks, weighted by pT, lie about evenly to
the left and right of the vertex, and about evenly ahead of and behind it. A prompt track's sign
says nothing of its size, so this choice leaves their width as it is. But the tracks of one
displaced decay, of a B hadron or of a long-lived particle, share one of the two signs.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bness.events.flavours import Flavour
from bness.events.model import Columns, Events, flat
from bness.io.checks.fields import RULES
from bness.io.checks.fields.sample import CONE, SEVERAL, Sample
from bness.io.checks.sums import (
    BLOCK,
    CORE,
    FIRST_OF_PHI,
    PHI_SECTORS,
    SUMS,
    ranges_of,
    size_bins,
)
from bness.reco.jet_tracks import jet_axes, rows_in_cones, vertex_error_of
from bness.reco.tracks import KINEMATICS, SPREAD, usable
from bness.support.arrays import Array, offsets_of, parents_of

MIN_PT = 1.0
DISPLACED = 3.0
MAX_PHI = 7.0
MAX_ETA = 12.0
CENTRAL_PT = 40.0
CENTRAL_ETA = 2.5
_BALANCE = 0.5
_ALL_SAMPLED = 500
_SAMPLED_IN_BLOCK = 10
"""`RULES` see all of a file's first entries, and after those the first few of each block."""
_HARD_TRACK = 20.0
_HARD_JET = 500.0
"""Hard tracks of heavy or very hard jets are often from a decay, and have either sign."""
_SOFT = 2.0
_ORDINARY = 50.0
_MAX_Z0_ERROR = 1.0
"""Pile-up is flat under the peak of the z0 pulls only where the errors are small."""
_AXIS = ("pt", "eta", "phi")
_COLUMNS = (*_AXIS, "d0", "z0", "d0_err", "z0_err")
_QUADRANTS = 4


@np.errstate(all="ignore")
def counted(events: Events, first_entry: int = 0) -> Array:
    """`SUMS` for each block that these events reach into, if they start at this entry."""
    block = (first_entry % BLOCK + np.arange(len(events))) // BLOCK
    sums = np.zeros(block[-1] + 1 if len(block) else 1, SUMS)
    axes, jet_offsets = jet_axes(events)
    jets: Columns = {name: axes[name].astype(np.float32, copy=False) for name in _AXIS}
    jets["event"] = parents_of(jet_offsets)
    jets["block"] = block[jets["event"]]
    _count_jets(sums, jets)
    _count_odd_fields(sums, block, events, first_entry)
    if "tracks" in events.fields and {*_COLUMNS, "charge"} <= {*events["tracks"].fields}:
        labels, _ = flat(events["jets"], ["flavour"])
        jets["flavour"] = labels.get("flavour", np.zeros(jet_offsets[-1]))
        _count_tracks(sums, block, events, jets)
    return sums


def _add(counts: Array, *places: Array, weights: Array | None = None) -> None:
    """Fill a histogram, whose first axis is the block."""
    cell = places[0]
    for size, place in zip(counts.shape[1:], places[1:], strict=True):
        cell = cell * size + place
    counts += np.bincount(cell, weights, counts.size).reshape(counts.shape).astype(np.int64)


def _count_jets(sums: Array, jets: Columns) -> None:
    block = jets["block"]
    _add(sums["jets"], block)
    _add(sums["jets_odd_phi"], block[np.abs(jets["phi"]) > MAX_PHI])
    _add(sums["jets_odd_eta"], block[np.abs(jets["eta"]) > MAX_ETA])
    _add(sums["jet_pt"], block, size_bins(jets["pt"]), weights=jets["pt"] > 0)


def _count_odd_fields(sums: Array, block: Array, events: Events, first_entry: int) -> None:
    entry = first_entry + np.arange(len(events))
    chosen = np.flatnonzero((entry < _ALL_SAMPLED) | (entry % BLOCK < _SAMPLED_IN_BLOCK))
    if len(chosen):
        sample = Sample.of(events, chosen)
        for place, rule in enumerate(RULES):
            sums["tallies"][:, place] = rule.tallied(sample, block[chosen], len(sums))


def _pull(distance: Array, error: Array, vertex_error: Array) -> Array:
    pull: Array = distance / np.sqrt(error * error + vertex_error * vertex_error)
    return pull


@dataclass(frozen=True)
class _InJets:
    """The measured tracks above `MIN_PT` in each jet, hardest first."""

    jets: Columns
    tracks: Columns
    """Also with their ``jet`` and ``block``, the d0 ``pull``, and the lifetime-signed pulls
    ``signed`` and ``z0_pull``."""

    @classmethod
    def of(cls, jets: Columns, jet: Array, tracks: Columns, z_err: Array) -> Self:
        turn = jets["phi"][jet] - tracks["phi"]  # Near 0, or near a whole turn either way.
        is_ahead = turn * (np.float32(math.pi) - np.abs(turn))
        z0 = tracks["z0"] * np.copysign(1, jets["eta"][jet] - tracks["eta"])
        derived = {
            "jet": jet,
            "block": jets["block"][jet],
            "signed": tracks["pull"] * np.copysign(1, is_ahead),
            "z0_pull": _pull(z0, tracks["z0_err"], z_err[jets["event"]][jet]),
        }
        return cls(jets, tracks | derived)

    def summed(self, values: Array | None = None) -> Array:
        """Over the tracks of each jet."""
        return np.bincount(self.tracks["jet"], values, len(self.jets["pt"]))

    def count_of(self, rows: Array) -> Array:
        """How many of these tracks each jet has."""
        return np.bincount(self.tracks["jet"][rows], minlength=len(self.jets["pt"]))

    @cached_property
    def counts(self) -> Array:
        return self.summed()

    @cached_property
    def leading(self) -> Array:
        """The row of each jet's hardest track, for the jets that have one."""
        return offsets_of(self.counts)[:-1][self.counts > 0]

    @cached_property
    def ranges(self) -> tuple[Array, Array, Array]:
        return ranges_of(self.tracks)

    @cached_property
    def sector(self) -> Array:
        return self.ranges[1] - FIRST_OF_PHI

    @property
    def is_balanced(self) -> Array:
        pt = self.tracks["pt"]
        across, along = (self.summed(pt * np.sign(self.tracks[k])) for k in ("pull", "signed"))
        return np.asarray(np.maximum(np.abs(across), np.abs(along)) < _BALANCE * self.summed(pt))


def _count_tracks(sums: Array, block: Array, events: Events, jets: Columns) -> None:
    given, offsets = flat(events["tracks"], (*KINEMATICS, *SPREAD, "silicon_hits"))
    tracks = {name: given[name].astype(np.float32, copy=False) for name in _COLUMNS}
    xy_err = vertex_error_of(events, "xy_err").repeat(np.diff(offsets))
    tracks["pull"] = _pull(tracks["d0"], tracks["d0_err"], xy_err)
    is_good = usable(given)
    is_hard = tracks["pt"] > MIN_PT
    is_bad = is_hard & ~is_good
    is_measured = is_good & (given["silicon_hits"] > 0) if "silicon_hits" in given else is_good

    lists = offsets, jets["event"]
    is_wanted = is_measured | is_bad
    cone_offsets, rows, _, _ = rows_in_cones(jets, tracks, lists, is_wanted, is_wanted, CONE)
    jet = parents_of(cone_offsets)
    if is_bad.any():
        bad = is_bad[rows]
        for place in ranges_of({name: tracks[name][rows[bad]] for name in _AXIS}):
            _add(sums["bad_in_range"], jets["block"][jet[bad]], place)
        rows = rows[~bad]
        jet = jet[~bad]
    pt = tracks["pt"][rows]
    hard = np.flatnonzero(pt > MIN_PT)
    hard_rows = rows[hard]
    chosen = {name: column.take(hard_rows) for name, column in tracks.items()}
    in_jets = _InJets.of(jets, jet[hard], chosen, vertex_error_of(events, "z_err"))
    _count_carried(sums, in_jets, jet, pt)
    _count_leading(sums, in_jets, block)
    _count_tail(sums, in_jets)
    _count_pulls(sums, in_jets)

    is_busy = np.zeros(len(events), bool)
    is_busy[jets["event"][in_jets.counts >= SEVERAL]] = True
    _add(sums["busy_events"], block[is_busy])
    is_in_busy = (is_hard & is_good) & is_busy.repeat(np.diff(offsets))
    size = np.abs(tracks["pull"])
    marked = {
        "tracks_odd_phi": np.abs(tracks["phi"]) > MAX_PHI,
        "tracks_odd_eta": np.abs(tracks["eta"]) > MAX_ETA,
        "hard_tracks": is_hard,
        "bad_tracks": is_bad,
        "any_tracks": is_in_busy,
        "any_core": is_in_busy & is_measured & (size < CORE),
        "any_shoulder": is_in_busy & is_measured & (size >= CORE) & (size < 4 * CORE),
    }
    edges = offsets[np.searchsorted(block, np.arange(len(sums) + 1))]
    sums["tracks"] = np.diff(edges)
    for name, marks in marked.items():
        sums[name] = [np.count_nonzero(part) for part in np.split(marks, edges[1:-1])]


def _count_carried(sums: Array, in_jets: _InJets, jet: Array, pt: Array) -> None:
    """`jet` and `pt` are of all measured tracks in jets, soft ones too."""
    jets = in_jets.jets
    block = jets["block"]
    carried = np.bincount(jet, pt, len(block))
    is_central = (jets["pt"] > CENTRAL_PT) & (np.abs(jets["eta"]) < CENTRAL_ETA)
    _add(sums["central_jets"], block[is_central])
    _add(sums["bare_jets"], block[is_central & (carried == 0)])
    _add(sums["sparse_jets"], block[is_central & (in_jets.counts < SEVERAL)])
    has_share = (carried > 0) & (jets["pt"] > 0)
    _add(sums["carried"], block, size_bins(carried / jets["pt"]), weights=has_share)
    has_ordinary = np.bincount(jet[pt < _ORDINARY], minlength=len(block)) > 0
    _add(sums["ordinary_tracks"], block[has_share & has_ordinary])


def _count_leading(sums: Array, in_jets: _InJets, block_of_event: Array) -> None:
    rows = in_jets.leading
    names = ("jet", "block", "pull", "z0_pull", "d0_err")
    jet, block, pull, z0_pull, error = (in_jets.tracks[name][rows] for name in names)
    sector = in_jets.sector[rows]
    _add(sums["leading"], block, sector)
    _add(sums["left"], block, sector, weights=pull > CORE)
    _add(sums["right"], block, sector, weights=pull < -CORE)
    _add(sums["leading_error"], block, size_bins(error))
    is_prompt = np.abs(pull) < 4 * CORE
    is_at_vertex = is_prompt & (np.abs(z0_pull) < 4 * CORE)
    for name, marks in (("prompt_events", is_prompt), ("events_at_vertex", is_at_vertex)):
        its_jets = np.bincount(in_jets.jets["event"][jet[marks]], minlength=len(block_of_event))
        _add(sums[name], block_of_event, weights=its_jets > 0)


def _count_tail(sums: Array, in_jets: _InJets) -> None:
    tracks = in_jets.tracks
    block = in_jets.jets["block"]
    is_displaced = np.abs(tracks["signed"]) > DISPLACED
    displaced = np.flatnonzero(is_displaced)
    quadrant = tracks["jet"] * _QUADRANTS + in_jets.sector // (PHI_SECTORS // _QUADRANTS)
    cells = block.repeat(_QUADRANTS), np.tile(np.arange(_QUADRANTS), len(block))
    for name, seen in (("quadrant_jets", quadrant), ("quadrant_tagged", quadrant[displaced])):
        _add(sums[name], *cells, weights=np.bincount(seen, minlength=len(cells[0])) > 0)

    soft = np.flatnonzero((tracks["pt"] < _SOFT) & ~is_displaced)
    soft_error = np.zeros(len(block), np.float32)
    np.maximum.at(soft_error, tracks["jet"][soft], tracks["d0_err"][soft])
    _add(sums["soft_error"], block, size_bins(soft_error), weights=soft_error > 0)

    side = np.sign(tracks["signed"][displaced])
    ahead = in_jets.count_of(displaced[side > 0])
    behind = in_jets.count_of(displaced[side < 0])
    variance = (ahead - behind) ** 2
    for name, counts in (("ahead", ahead), ("behind", behind), ("tail_variance", variance)):
        _add(sums[name], block, weights=counts)
    jet = tracks["jet"][displaced]
    _add(sums["displaced"], block[jet], in_jets.sector[displaced])

    is_prompt = (tracks["pt"] > _SOFT) & ~is_displaced & (np.abs(tracks["z0_pull"]) < DISPLACED)
    has_prompt = in_jets.summed(is_prompt) > 0
    has_tail = ahead + behind > 0
    size = size_bins(np.abs(tracks["d0"][displaced]))
    is_b = in_jets.jets["flavour"] == Flavour.B
    for kind, chosen in enumerate((has_tail, has_tail & is_b)):
        with_prompt = chosen & has_prompt
        _add(sums["with_tail"][:, kind], block[chosen])
        _add(sums["with_prompt_and_tail"][:, kind], block[with_prompt])
        _add(sums["tail_d0_variance"][:, kind], block, weights=variance * with_prompt)
        _add(sums["tail_d0"][:, kind], block[jet], size, weights=side * with_prompt[jet])


def _count_pulls(sums: Array, in_jets: _InJets) -> None:
    jets = in_jets.jets
    tracks = in_jets.tracks
    jet = tracks["jet"]
    block = tracks["block"]
    is_plain = (jets["flavour"] <= Flavour.LIGHT) & (jets["pt"] < _HARD_JET)
    max_pt = np.where(is_plain, np.inf, _HARD_TRACK) * (in_jets.counts >= SEVERAL)
    counts = tracks["pt"] < max_pt[jet]
    in_d0 = counts & (tracks["signed"] <= 0)
    for place in in_jets.ranges:
        _add(sums["in_range"], block, in_d0, place)

    is_balanced = in_jets.is_balanced[jet]
    of_d0 = np.flatnonzero(in_d0 & is_balanced)
    of_z0 = np.flatnonzero(counts & is_balanced & (tracks["z0_pull"] <= 0) & (tracks["pt"] > _SOFT))
    _add(sums["d0_sizes"], block[of_d0], size_bins(np.abs(tracks["signed"][of_d0])))
    _add(sums["z0_sizes"], block[of_z0], size_bins(np.abs(tracks["z0_pull"][of_z0])))
    of_z0 = of_z0[tracks["z0_err"][of_z0] < _MAX_Z0_ERROR]
    for name, pull, rows in (("d0_pulls", "signed", of_d0), ("z0_pulls", "z0_pull", of_z0)):
        size = np.abs(tracks[pull][rows])
        band = sum(size > edge for edge in (CORE, 4 * CORE, 16 * CORE))
        for place in in_jets.ranges:
            _add(sums[name], block[rows], np.asarray(band), place[rows])
