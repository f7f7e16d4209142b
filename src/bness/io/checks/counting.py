"""One pass over the jets and their tracks, which fills the sums of all checks.

Pulls are judged in *balanced* jets only: those whose tracks, weighted by pT, lie about evenly to
the left and right of the vertex, and about evenly ahead of and behind it. A prompt track's sign
says nothing of its size, so this choice leaves their width as it is. But the tracks of one
displaced decay, of a B hadron or of a long-lived particle, share one of the two signs.
"""

import math
from typing import Any

import awkward as ak
import numpy as np

from bness.events.flavours import Flavour
from bness.events.model import Events, flat
from bness.io.checks.fields import RULES
from bness.io.checks.fields.sample import CONE, SEVERAL, Sample
from bness.io.checks.sums import (
    BLOCK,
    CORE,
    DROPPED_BITS,
    ETA_EDGES,
    FIRST_OF_PHI,
    FIRST_OF_PT,
    FIRST_SIZE,
    PHI_SECTORS,
    PT_EDGES,
    SIZE_EDGES,
    SIZES,
    SUMS,
)
from bness.reco.jet_tracks import listed
from bness.reco.jit import filling_kernel, inlined
from bness.reco.tracks import KINEMATICS, SPREAD, usable
from bness.support.arrays import Array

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
_COLUMNS = ("pt", "eta", "phi", "d0", "z0", "d0_err", "z0_err")
_TRACK = np.dtype(
    [(name, np.float32) for name in (*_COLUMNS, "pull", "signed", "z0_pull")]
    + [(name, np.int32) for name in ("of_eta", "of_phi", "of_pt")]
)
"""A track of the jet at hand: its d0 pull as it is and signed, its signed z0 pull, its ranges."""
_ETA_STEP = ETA_EDGES[1] - ETA_EDGES[0]
_ETA_START = np.float32(ETA_EDGES[0] - _ETA_STEP)
_ETA_SCALE = np.float32(1 / _ETA_STEP)
_ETA_END = np.float32(FIRST_OF_PHI - 1)
_PHI_START = np.float32(1.5 * PHI_SECTORS)
_PHI_END = np.float32(4 * PHI_SECTORS)
_PHI_SCALE = np.float32(PHI_SECTORS / (2 * math.pi))
_HALF_TURN = np.float32(math.pi)
_ONE = np.float32(1)
_PT_STEPS = tuple(PT_EDGES[1:].astype(np.float32))
_B = int(Flavour.B)
_LIGHT = int(Flavour.LIGHT)


def counted(events: Events, first_entry: int = 0) -> Array:
    """`SUMS` for each block that these events reach into, if they start at this entry."""
    block = (first_entry % BLOCK + np.arange(len(events))) // BLOCK
    sums = np.zeros(block[-1] + 1 if len(block) else 1, SUMS)
    given = events["jets"]
    jets, jet_offsets = flat(given["axis"] if "axis" in given.fields else given, _COLUMNS[:3])
    axes = tuple(jets[name].astype(np.float32, copy=False) for name in _COLUMNS[:3])
    _count_jets(sums, block.repeat(np.diff(jet_offsets)), *axes)
    _count_odd_fields(sums, block, events, first_entry)
    if "tracks" not in events.fields or not {*_COLUMNS, "charge"} <= {*events["tracks"].fields}:
        return sums
    tracks, track_offsets = flat(events["tracks"], (*KINEMATICS, *SPREAD, "silicon_hits"))
    columns = tuple(tracks[name].astype(np.float32, copy=False) for name in _COLUMNS)
    good = usable(tracks)
    measured = good & (tracks["silicon_hits"] > 0) if "silicon_hits" in tracks else good
    flavour = flat(given, ["flavour"])[0].get("flavour", np.zeros(jet_offsets[-1]))
    vertex = np.zeros((2, len(events)), np.float32)
    for row, name in zip(vertex, ("xy_err", "z_err"), strict=True):
        if "vertex" in events.fields and name in events["vertex"].fields:
            row[:] = np.nan_to_num(ak.to_numpy(events["vertex", name]))
    room = np.diff(track_offsets).max(initial=0) + 1
    _count_tracks(
        sums, block, jet_offsets, axes, flavour.astype(np.int8, copy=False),
        track_offsets.astype(np.uint64), columns, good, measured, vertex,
        np.empty(room, np.uint32), np.empty(room, _TRACK),
    )  # fmt: skip
    return sums


@inlined
def _size_bin(size: float) -> int:
    """A float's leading bits rise with its logarithm, and cost far less."""
    leading = int(np.float32(size).view(np.int32)) >> DROPPED_BITS
    return min(max(leading - FIRST_SIZE, 0), SIZES - 1)


@inlined
def _ranges(pt: float, eta: float, phi: float) -> tuple[int, int, int]:
    in_eta = min(max((eta - _ETA_START) * _ETA_SCALE, np.float32(0)), _ETA_END)
    in_phi = int(min(max(phi * _PHI_SCALE + _PHI_START, np.float32(0)), _PHI_END))
    in_pt = 0
    for edge in _PT_STEPS:
        in_pt += pt > edge
    return int(in_eta), FIRST_OF_PHI + (in_phi & PHI_SECTORS - 1), FIRST_OF_PT + in_pt


def _count_jets(sums: Array, block: Array, pt: Array, eta: Array, phi: Array) -> None:
    odd = {"jets_odd_phi": np.abs(phi) > MAX_PHI, "jets_odd_eta": np.abs(eta) > MAX_ETA}
    for name, these in ({"jets": slice(None)} | odd).items():
        sums[name] = np.bincount(block[these], minlength=len(sums))
    cell = block * SIZES + np.digitize(pt, SIZE_EDGES[1:-1])
    sums["jet_pt"] = np.bincount(cell[pt > 0], minlength=len(sums) * SIZES).reshape(-1, SIZES)


@np.errstate(all="ignore")
def _count_odd_fields(sums: Array, block: Array, events: Events, first_entry: int) -> None:
    entry = first_entry + np.arange(len(events))
    chosen = np.flatnonzero((entry < _ALL_SAMPLED) | (entry % BLOCK < _SAMPLED_IN_BLOCK))
    if len(chosen):
        sample = Sample.of(events, chosen)
        for place, rule in enumerate(RULES):
            sums["tallies"][:, place] = rule.tallied(sample, block[chosen], len(sums))


@filling_kernel
def _count_tracks(
    sums: Array,
    block: Array,
    jet_offsets: Array,
    axes: tuple[Array, ...],
    flavour: Array,
    track_offsets: Array,
    columns: tuple[Array, ...],
    good: Array,
    measured: Array,
    vertex: Array,
    near: Array,
    tracks: Array,
) -> None:
    """The last two are scratch space, for the tracks of one event."""
    jet_pt, jet_eta, jet_phi = axes
    pt, eta, phi, d0, z0, d0_err, z0_err = columns
    for event in range(len(block)):
        block_sums = sums[block[event]]
        start = track_offsets[event]
        stop = track_offsets[event + 1]
        xy_err = vertex[0, event]
        z_err = vertex[1, event]
        odd_phi = odd_eta = hard = bad = core = within = 0
        for i in range(start, stop):
            is_hard = pt[i] > MIN_PT
            size = abs(_pull(d0[i], d0_err[i], xy_err))
            odd_phi += abs(phi[i]) > MAX_PHI
            odd_eta += abs(eta[i]) > MAX_ETA
            hard += is_hard
            bad += is_hard & ~good[i]
            core += is_hard & measured[i] & (size < CORE)
            within += is_hard & measured[i] & (size < 4 * CORE)
        is_busy = has_prompt = at_vertex = False
        for jet in range(jet_offsets[event], jet_offsets[event + 1]):
            count = 0
            carried = 0.0
            softest = np.inf
            axis_eta = jet_eta[jet]
            axis_phi = jet_phi[jet]
            for i in range(start, stop):
                near[i - start] = _is_in_cone(eta[i] - axis_eta, phi[i] - axis_phi)
            for k in range(listed(near, stop - start)):
                i = start + near[k]
                track = tracks[count]
                if measured[i]:
                    carried = carried + pt[i]
                    softest = np.minimum(softest, pt[i])
                    track["pt"] = pt[i]
                    track["d0"] = d0[i]
                    track["pull"] = _pull(d0[i], d0_err[i], xy_err)
                    track["d0_err"] = d0_err[i]
                    track["z0_err"] = z0_err[i]
                    track["eta"] = eta[i]
                    track["phi"] = phi[i]
                    track["z0"] = z0[i]
                    count += pt[i] > MIN_PT
                elif not good[i] and pt[i] > MIN_PT:
                    for place in _ranges(pt[i], eta[i], phi[i]):
                        block_sums["bad_in_range"][place] += 1
            if jet_pt[jet] > CENTRAL_PT and abs(jet_eta[jet]) < CENTRAL_ETA:
                block_sums["central_jets"] += 1
                block_sums["bare_jets"] += carried == 0
                block_sums["sparse_jets"] += count < SEVERAL
            if carried > 0 and jet_pt[jet] > 0:
                block_sums["carried"][_size_bin(carried / jet_pt[jet])] += 1
                block_sums["ordinary_tracks"] += softest < _ORDINARY
            if count:
                first, is_balanced = _sign_tracks(tracks, count, axis_eta, axis_phi, z_err)
                is_plain = flavour[jet] <= _LIGHT and jet_pt[jet] < _HARD_JET
                _count_leading(block_sums, tracks[first])
                _count_tail(block_sums, tracks, count, flavour[jet] == _B)
                _count_pulls(
                    block_sums, tracks, count, is_balanced, np.inf if is_plain else _HARD_TRACK
                )
                is_prompt = abs(tracks[first]["pull"]) < 4 * CORE
                has_prompt |= is_prompt
                at_vertex |= is_prompt & (abs(tracks[first]["z0_pull"]) < 4 * CORE)
                is_busy |= count >= SEVERAL
        block_sums["prompt_events"] += has_prompt
        block_sums["events_at_vertex"] += at_vertex
        block_sums["busy_events"] += is_busy
        block_sums["any_tracks"] += is_busy * (hard - bad)
        block_sums["any_core"] += is_busy * core
        block_sums["any_shoulder"] += is_busy * (within - core)
        block_sums["tracks"] += np.int64(stop - start)
        block_sums["tracks_odd_phi"] += odd_phi
        block_sums["tracks_odd_eta"] += odd_eta
        block_sums["hard_tracks"] += hard
        block_sums["bad_tracks"] += bad


@inlined
def _pull(distance: float, error: float, vertex_error: float) -> float:
    return distance / math.sqrt(error * error + vertex_error * vertex_error)


@inlined
def _is_in_cone(delta_eta: float, delta_phi: float) -> bool:
    """In single precision, which is twice as fast as `delta_r2`."""
    turn = _HALF_TURN - abs(_HALF_TURN - abs(delta_phi))
    return bool(delta_eta * delta_eta + turn * turn < np.float32(CONE * CONE))


@inlined
def _sign_tracks(
    tracks: Array, count: int, jet_eta: float, jet_phi: float, z_err: float
) -> tuple[int, bool]:
    """Sign the pulls. Return the hardest track, and if the jet is balanced."""
    first = 0
    hardest = 0.0
    total = 0.0
    across = 0.0
    along = 0.0
    for k in range(count):
        track = tracks[k]
        pt = track["pt"]
        pull = track["pull"]
        error = track["z0_err"]
        turn = jet_phi - track["phi"]  # Near 0, or near a whole turn either way.
        track["signed"] = pull * math.copysign(_ONE, turn * (_HALF_TURN - abs(turn)))
        z0 = track["z0"] * math.copysign(_ONE, jet_eta - track["eta"])
        track["z0_pull"] = _pull(z0, error, z_err)
        track["of_eta"], track["of_phi"], track["of_pt"] = _ranges(pt, track["eta"], track["phi"])
        total += pt
        across += math.copysign(pt, pull) * (pull != 0)
        along += math.copysign(pt, track["signed"]) * (pull != 0)
        first = first + (k - first) * (pt > hardest)
        hardest = max(hardest, pt)
    return first, max(abs(across), abs(along)) < _BALANCE * total


@inlined
def _count_leading(sums: Any, track: Any) -> None:
    sector = track["of_phi"] - FIRST_OF_PHI
    sums["leading"][sector] += 1
    sums["left"][sector] += track["pull"] > CORE
    sums["right"][sector] += track["pull"] < -CORE
    sums["leading_error"][_size_bin(track["d0_err"])] += 1


@inlined
def _count_tail(sums: Any, tracks: Array, count: int, is_b: bool) -> None:
    ahead = behind = seen = tagged = 0
    has_prompt = False
    soft_error = 0.0
    for k in range(count):
        track = tracks[k]
        quadrant = (track["of_phi"] - FIRST_OF_PHI) // (PHI_SECTORS // 4)
        displaced = abs(track["signed"]) > DISPLACED
        ahead += track["signed"] > DISPLACED
        behind += track["signed"] < -DISPLACED
        seen = seen | 1 << quadrant
        tagged = tagged | displaced << quadrant
        has_prompt |= (track["pt"] > _SOFT) & ~displaced & (abs(track["z0_pull"]) < DISPLACED)
        soft_error = max(soft_error, track["d0_err"] * ((track["pt"] < _SOFT) & ~displaced))
    for quadrant in range(4):
        sums["quadrant_jets"][quadrant] += seen >> quadrant & 1
        sums["quadrant_tagged"][quadrant] += tagged >> quadrant & 1
    sums["soft_error"][_size_bin(soft_error)] += soft_error > 0
    if not ahead + behind:
        return
    sums["ahead"] += ahead
    sums["behind"] += behind
    sums["tail_variance"] += (ahead - behind) ** 2
    for kind, counts in enumerate((True, is_b)):
        sums["with_tail"][kind] += counts
        sums["with_prompt_and_tail"][kind] += counts & has_prompt
        sums["tail_d0_variance"][kind] += (counts & has_prompt) * (ahead - behind) ** 2
    for k in range(count):
        track = tracks[k]
        side = (track["signed"] > DISPLACED) - (track["signed"] < -DISPLACED)
        size = _size_bin(abs(track["d0"]))
        sums["displaced"][track["of_phi"] - FIRST_OF_PHI] += abs(side)
        sums["tail_d0"][0, size] += side * has_prompt
        sums["tail_d0"][1, size] += side * (has_prompt & is_b)


@inlined
def _count_pulls(sums: Any, tracks: Array, count: int, is_balanced: bool, max_pt: float) -> None:
    for k in range(count):
        track = tracks[k]
        ranges = track["of_eta"], track["of_phi"], track["of_pt"]
        counts = (count >= SEVERAL) & (track["pt"] < max_pt)
        in_d0 = counts & (track["signed"] <= 0)
        for place in ranges:
            sums["in_range"][int(in_d0), place] += 1
        if is_balanced:
            in_z0 = counts & (track["z0_pull"] <= 0) & (track["pt"] > _SOFT)
            d0 = abs(track["signed"])
            z0 = abs(track["z0_pull"])
            sums["d0_sizes"][_size_bin(d0)] += in_d0
            sums["z0_sizes"][_size_bin(z0)] += in_z0
            for place in ranges:
                sums["d0_pulls"][_band(d0), place] += in_d0
                sums["z0_pulls"][_band(z0), place] += in_z0 & (track["z0_err"] < _MAX_Z0_ERROR)


@inlined
def _band(size: float) -> int:
    return int(size > CORE) + int(size > 4 * CORE) + int(size > 16 * CORE)
