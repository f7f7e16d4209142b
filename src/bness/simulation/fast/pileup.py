"""Further collisions for the fast engine, drawn from a library of minimum-bias events."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from bness.detector.description import Beams, Detector, tracker_of
from bness.detector.tracker import Tracker
from bness.events.model import Columns, Origin
from bness.reco.ancestry import Particles
from bness.reco.clustering import Algorithm, cluster
from bness.reco.helix import wrap
from bness.simulation.generators.processes import MINIMUM_BIAS
from bness.simulation.generators.pythia import generate
from bness.simulation.kept import kept_library
from bness.support.arrays import Array, offsets_of, parents_of
from bness.support.errors import BnessError
from bness.tracking.charged import Charged, in_flight
from bness.tracking.dice import Dice
from bness.tracking.material import through_material

LIBRARY_EVENTS = 1000
_OF_PARTICLES = ("offsets", "pdg", "final", "mother", "momentum", "position")
_JET_THRESHOLD_SHARE = 1 / 3
"""Jets start this far below the threshold, since the other collisions push some over it."""


@dataclass(frozen=True)
class Overlay:
    """What the further collisions of some events hold, sorted by event."""

    charged: Charged
    jets: Columns
    """``event``, and ``pt``, ``eta``, ``phi`` and ``mass`` of their jets, before any smearing."""
    neutrals: Columns
    """``event``, and the true ``pt``, ``eta``, ``phi`` and ``photon``."""


@dataclass(frozen=True)
class _Draws:
    """The library's collisions that join the events, and how each is turned and moved."""

    collision: Array
    event: Array
    angle: Array
    position: Array

    def rows(self, collision: Array) -> tuple[Array, Array]:
        """Of a table that is sorted by `collision`: the drawn rows, and the draw of each."""
        first = np.searchsorted(collision, np.arange(LIBRARY_EVENTS + 1))
        starts = offsets_of(np.diff(first)[self.collision])
        draw = parents_of(starts)
        return np.arange(len(draw)) + (first[self.collision] - starts[:-1])[draw], draw

    def turned(self, columns: Columns) -> Columns:
        """The drawn rows of a table of the library that has ``event`` and ``phi``."""
        rows, draw = self.rows(columns["event"])
        drawn = {name: column[rows] for name, column in columns.items()}
        return drawn | {"event": self.event[draw], "phi": wrap(drawn["phi"] + self.angle[draw])}


def collision_points(beams: Beams, count: int, rng: np.random.Generator) -> Array:
    """Rows of x, y, z in the luminous region."""
    return rng.normal(0, (beams.sigma_xy, beams.sigma_xy, beams.sigma_z), (count, 3))


@lru_cache(maxsize=4)
def _library(beams: Beams) -> Particles:
    def simulated() -> Columns:
        generated = generate(MINIMUM_BIAS, beams, LIBRARY_EVENTS, np.random.default_rng(0))
        return {name: getattr(generated.particles, name) for name in _OF_PARTICLES}

    arrays = kept_library([beams.model_dump()], LIBRARY_EVENTS, simulated)
    return Particles(**arrays, new_charges={})


@lru_cache(maxsize=4)
def _library_jets(beams: Beams, radius: float, min_pt: float) -> Columns:
    particles = _library(beams)
    visible = particles.visible
    offsets = offsets_of(visible)[particles.offsets]
    clustering = cluster(particles.momentum[visible], offsets, Algorithm(radius), min_pt)
    return {"event": parents_of(clustering.offsets)} | clustering.jets


def _jets(beams: Beams, detector: Detector) -> Columns:
    """The library's jets, with what the detector's removal of pile-up leaves of them."""
    share = detector.beams.pileup_jet_share
    rules = detector.jets
    if not share or rules.radius is None:
        none = np.zeros(0)
        return {"event": none.astype(np.int64), "pt": none, "eta": none, "phi": none, "mass": none}
    jets = _library_jets(beams, rules.radius, _JET_THRESHOLD_SHARE * rules.min_pt / share)
    return jets | {"pt": share * jets["pt"], "mass": share * jets["mass"]}


def _neutrals(particles: Particles, min_pt: float) -> Columns:
    rows = np.flatnonzero(particles.visible & (particles.charge == 0) & (particles.pt > min_pt))
    columns = {name: getattr(particles, name)[rows] for name in ("event", "pt", "eta", "phi")}
    return columns | {"photon": particles.pdg[rows] == 22}


def _flying(particles: Particles, draws: _Draws, tracker: Tracker) -> Charged:
    library = in_flight(particles, np.zeros((len(particles), 3)), tracker)
    rows, draw = draws.rows(library.event)
    chosen = library.take(rows)
    turn = np.exp(1j * draws.angle)[draw]

    def turned(vectors: Array) -> Array:
        plane = (vectors[:, 0] + 1j * vectors[:, 1]) * turn
        return np.column_stack([plane.real, plane.imag, vectors[:, 2]])

    return replace(
        chosen,
        event=draws.event[draw],
        momentum=turned(chosen.momentum),
        position=turned(chosen.position) + draws.position[draw],
    )


def overlay(
    counts: Array, detector: Detector, rng: np.random.Generator, neutral_min_pt: float = math.inf
) -> Overlay:
    """`counts` further collisions in each event, each turned about the beam and moved anew."""
    beams = detector.beams
    tracker = tracker_of(detector)
    if beams.are_leptons:
        raise BnessError(f"detector {detector.name}: lepton beams have no pile-up to simulate.")
    pointlike_beams = Beams(particles=beams.particles, energy=beams.energy, sigma_xy=0, sigma_z=0)
    library = _library(pointlike_beams)
    total = int(counts.sum())
    draws = _Draws(
        collision=rng.integers(LIBRARY_EVENTS, size=total),
        event=parents_of(offsets_of(counts)),
        angle=rng.uniform(0, 2 * np.pi, total),
        position=collision_points(beams, total, rng),
    )
    flying = _flying(library, draws, tracker)
    dice = Dice.drawn(rng, len(flying.event))
    charged, _ = through_material(flying, dice, tracker, detector.field)
    no_truth = np.full(len(charged.event), -1)
    origin = np.full(len(no_truth), Origin.PILEUP, np.int8)

    return Overlay(
        replace(charged, origin=origin, truth_vertex=no_truth, particle=no_truth),
        draws.turned(_jets(pointlike_beams, detector)),
        draws.turned(_neutrals(library, neutral_min_pt)),
    )
