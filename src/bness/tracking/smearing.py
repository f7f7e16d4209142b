"""`--smear`: a file's true tracks, measured by the simulation's own tracker."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bness.detector.description import Detector, tracker_of
from bness.events.model import Columns, Origin
from bness.reco.helix import curvature, transport
from bness.reco.jit import kernel
from bness.reco.tracks import KINEMATICS, SPREAD, pack_helix
from bness.support.arrays import Array, offsets_of, parents_of
from bness.support.options import Option
from bness.tracking.charged import Charged, transported, within_reach
from bness.tracking.dice import Dice
from bness.tracking.geometry import point_at
from bness.tracking.material import through_material
from bness.tracking.tracker import measure_with

BIRTH = ("birth_x", "birth_y", "birth_z")
_REPLACED = frozenset({*KINEMATICS, *SPREAD, *BIRTH, "pdg", "muon", "electron", "dndx", "beta"})
"""Columns of true values, which must not reach a tagger."""
_PION = 211
_NEUTRAL_TWINS = {_PION: 22, 321: 130, 2212: 2112}
"""By isospin, a jet has a photon for each pion, a K0 for each kaon and a neutron for a proton."""
_TWIN_KICK = 0.3
"""In GeV, along each axis: about the momentum of a jet's hadrons across its direction."""
_PROMPT = 1e-4
"""In mm. A track with a smaller d0 comes from the beam line."""
_MISS = 0.02
"""How far two tracks of one decay may miss each other, over their distance at the beam line."""
_BENDING_DOUBT = 0.05
"""The share by which a curvature may be off, since Delphes has smeared the momenta."""
_MAX_PATH = 1500.0
_STEPS = 4


@dataclass(frozen=True)
class Smeared:
    """Measured tracks, hardest first in each event. They bend in the detector's field."""

    tracks: Columns
    offsets: Array
    source: Array
    """For each track, the row of the true track that it follows or comes from."""
    description: str
    """What was done, and what the file did not allow."""


def smear(
    tracks: Columns, offsets: Array, detector: Detector, field: float, has_losses: bool = False
) -> Smeared:
    """Send the true tracks of whole events through a detector.

    The tracks need `KINEMATICS` about a point on the beam line, in the file's own `field`. They
    may have their production points as `BIRTH`, and their species as ``pdg``. Other columns go
    along with them. A track's random numbers come from its momentum, so the result does not
    depend on the order of the tracks, or on which events are smeared together.

    With `has_losses` the file has been through a tracking efficiency, as Delphes' tracks have. That
    stands for the particles that material absorbs, so those are not taken away a second time.
    """
    tracker = tracker_of(detector, str(Option("smear")))
    if has_losses:
        tracker = tracker.model_copy(update={"efficiency": 1.0})
        detector = detector.model_copy(update={"tracker": tracker})
    particles = _true_particles(tracks, offsets, field)
    in_acceptance = within_reach(tracks["pt"], tracks["eta"], tracker)[particles.particle]
    particles = particles.take(in_acceptance)
    dice = Dice.of(*(tracks[name][particles.particle] for name in ("pt", "eta", "phi")))
    if not tracker.ideal:
        particles, dice = _with_neutral_twins(particles, dice)
        particles, dice = through_material(
            particles, dice, tracker, detector.field, absorb=not has_losses
        )
    result = measure_with(particles, dice, detector)

    source = particles.particle[result.rows]
    measured = {
        name: result.tracks[name] for name in result.tracks if name not in _unknowable(tracks)
    }
    carried = {name: column[source] for name, column in tracks.items() if name not in _REPLACED}
    counts = np.bincount(particles.event[result.rows], minlength=len(offsets) - 1)
    return Smeared(carried | measured, offsets_of(counts), source, _description(tracks, detector))


def _unknowable(tracks: Columns) -> set[str]:
    """The tracker's columns that would be made up, given what the file holds."""
    names = {"origin", "truth_vertex", "muon", "electron"} - tracks.keys()
    if "pdg" in tracks:
        return names - {"muon", "electron"}
    return names | {"dndx", "beta"}


def _species(tracks: Columns) -> Array:
    """PDG codes. What the file does not identify is a pion."""
    if "pdg" in tracks:
        return np.where(tracks["pdg"] == 0, _PION, tracks["pdg"]).astype(np.int64)
    none = np.zeros(len(tracks["pt"]))
    return np.select(
        [tracks.get("muon", none) > 0, tracks.get("electron", none) > 0], [13, 11], _PION
    )


def _true_particles(tracks: Columns, offsets: Array, field: float) -> Charged:
    """The particles as they were born. Rows that describe no particle are left out."""
    helices = pack_helix({name: tracks[name].astype(np.float64) for name in KINEMATICS}).T
    given = np.column_stack([tracks[name] for name in BIRTH]) if _has_births(tracks) else helices
    valid = np.isfinite(helices.sum(axis=1) + given.sum(axis=1)) & (tracks["pt"] > 0)
    valid &= (tracks["charge"] != 0) & np.isfinite(tracks["pt"])
    rows = np.flatnonzero(valid)
    helices = np.ascontiguousarray(helices[rows])
    if _has_births(tracks):
        births = given[rows].astype(np.float64)
    else:
        births = inferred_births(helices, offsets_of(valid)[offsets], float(field))
    at_birth, _ = transported(helices, births, float(field))
    phi = at_birth[:, 1]
    pt = tracks["pt"][rows]
    unknown = np.full(len(valid), Origin.UNKNOWN)
    return Charged(
        event=parents_of(offsets)[rows],
        pdg=_species(tracks)[rows],
        charge=tracks["charge"][rows].astype(np.float64),
        momentum=pt[:, None] * np.column_stack([np.cos(phi), np.sin(phi), helices[:, 4]]),
        position=births,
        end_radius=np.full(len(rows), np.inf),
        origin=tracks.get("origin", unknown)[rows].astype(np.int8),
        truth_vertex=tracks.get("truth_vertex", unknown)[rows].astype(np.int64),
        particle=rows,
    )


def _with_neutral_twins(charged: Charged, dice: Dice) -> tuple[Charged, Dice]:
    """The particles, and stand-ins for the neutral ones, whose products in material fake tags."""
    species = np.abs(charged.pdg)
    code = np.select([species == key for key in _NEUTRAL_TWINS], list(_NEUTRAL_TWINS.values()))
    rows = np.flatnonzero(code)
    twins = charged.take(rows)
    code = code[rows]
    twin_dice = dice.take(rows).fork(code)
    # A photon takes any share of a neutral pion's momentum with equal chance.
    share = np.where(code == 22, twin_dice.uniform("share"), 1.0)
    kicks = _TWIN_KICK * np.column_stack([twin_dice.normal(f"kick along {axis}") for axis in "xyz"])
    momentum = share[:, None] * (twins.momentum + kicks)
    neutral = replace(twins, pdg=code, charge=np.zeros(len(code)), momentum=momentum)
    return Charged.chained(charged, neutral), Dice(np.concatenate([dice.keys, twin_dice.keys]))


def _has_births(tracks: Columns) -> bool:
    return tracks.keys() >= set(BIRTH)


def _description(tracks: Columns, detector: Detector) -> str:
    start = f"Its true tracks were smeared by the tracker of the detector {detector.name}"
    if tracker_of(detector).ideal:
        return f"{start}, which is ideal: each has a prompt track's errors, wherever it was born."
    lacking = []
    if detector.beams.pileup:
        lacking.append("pile-up adds hits but no tracks")
    if not _has_births(tracks):
        lacking.append("production points are missing, and are inferred")
    if "pdg" not in tracks:
        lacking.append("species are missing, so hadrons count as pions")
    return "; ".join([start, *lacking]) + "."


@kernel
def _meeting(
    helix: Array, other: Array, field: float, near: Array, jacobian: Array
) -> tuple[float, float]:
    """The path along one helix to where the other is nearest, and their miss over its limit."""
    rho = curvature(helix[2], field)
    other_rho = curvature(other[2], field)
    weight = 1.0 / (1.0 + helix[4] ** 2)
    dip = other[4] - helix[4]
    apart = math.sqrt((other[0] - helix[0]) ** 2 + weight * (other[3] - helix[3]) ** 2)
    path = miss = 0.0
    for _ in range(_STEPS):
        x, y, z = point_at(helix, rho, path)
        transport(other, field, x, y, z, near, jacobian)
        across = near[0]
        up = near[3]
        turn = math.sin(near[1] - helix[1] - rho * path)
        step = -(across * turn + weight * up * dip) / (turn * turn + weight * dip * dip)
        miss = math.sqrt((across + step * turn) ** 2 + weight * (up + step * dip) ** 2)
        path += step
        if not 0.0 < path < _MAX_PATH:
            return 0.0, math.inf
    bending = 0.5 * path * path * (abs(rho) + abs(other_rho))
    return path, miss / min(_MISS * apart + _BENDING_DOUBT * bending, 5 * _MISS * apart)


@kernel
def inferred_births(helices: Array, offsets: Array, field: float) -> Array:
    """Rows of x, y, z where each true helix starts, for files that do not keep those points.

    The unsmeared helices of one decay pass through one point, which two unrelated ones all but
    never do. So a displaced track starts where it meets another best, or else at its perigee.
    """
    births = np.empty((len(helices), 3))
    near = np.empty(5)
    jacobian = np.zeros((5, 8))
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            born = 0.0
            least = 1.0
            for j in range(offsets[event], offsets[event + 1]):
                if i != j and min(abs(helices[i, 0]), abs(helices[j, 0])) > _PROMPT:
                    path, miss = _meeting(helices[i], helices[j], field, near, jacobian)
                    if miss < least:
                        born = path
                        least = miss
            rho = curvature(helices[i, 2], field)
            births[i, 0], births[i, 1], births[i, 2] = point_at(helices[i], rho, born)
    return births
