"""The particles that enter the tracker."""

from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np

from bness.detector.tracker import Tracker
from bness.reco.ancestry import Particles
from bness.reco.helix import PION_MASS, transport
from bness.reco.jit import filling_kernel
from bness.support.arrays import Array

_SAME_VERTEX = 1e-4
_MUON = 13
_MASSES = {11: 0.000511, 13: 0.105658, 321: 0.493677, 2212: 0.938272}
"""Of the particles that live to cross a tracker. Any other is taken for a pion."""


@dataclass(frozen=True)
class Charged:
    """Particles of many events, a row each, in the detector's frame."""

    event: Array
    pdg: Array
    charge: Array
    momentum: Array
    """Rows of px, py, pz at birth."""
    position: Array
    """Rows of x, y, z at birth."""
    end_radius: Array
    """Where it decayed or was absorbed; inf if it left the tracker."""
    origin: Array
    truth_vertex: Array
    """Shared by the particles of an event that were born together: 0 at the hard collision."""
    particle: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    """Its row in the record that it came from, or its parent's if material made it; else -1."""

    def __post_init__(self) -> None:
        if len(self.particle) != len(self.event):
            object.__setattr__(self, "particle", np.full(len(self.event), -1))

    @property
    def mass(self) -> Array:
        species = np.abs(self.pdg)
        return np.select([species == code for code in _MASSES], list(_MASSES.values()), PION_MASS)

    def take(self, rows: Array) -> Self:
        """The rows that an index or a mask picks."""
        index = np.flatnonzero(rows) if rows.dtype == bool else rows
        return type(self)(*(getattr(self, f.name).take(index, axis=0) for f in fields(self)))

    @classmethod
    def chained(cls, *tables: Self) -> Self:
        """Several tables, one after another."""
        return cls(*(np.concatenate([getattr(t, f.name) for t in tables]) for f in fields(cls)))

    @classmethod
    def joined(cls, *tables: Self) -> Self:
        """Several tables as one, sorted by event."""
        whole = cls.chained(*tables)
        return whole.take(np.argsort(whole.event, kind="stable"))


def within_reach(pt: Array, eta: Array, tracker: Tracker) -> Array:
    """Which particles are hard and central enough to be measured inside the tracker's limits."""
    return (pt > 0.7 * tracker.min_pt) & (np.abs(eta) < tracker.max_eta + 0.3)


def origin_and_vertex(particles: Particles, rows: Array) -> tuple[Array, Array]:
    """The origin of generator particles, and the number of the vertex that each came from."""
    origin, parent = (column[rows] for column in particles.lineage)
    displaced = (parent >= 0) & (np.abs(particles.position[rows]).max(axis=1) > _SAME_VERTEX)
    return origin, np.where(displaced, parent - particles.offsets[particles.event[rows]] + 1, 0)


def in_flight(particles: Particles, collisions: Array, tracker: Tracker) -> Charged:
    """Particles, neutral ones too, that live to reach the tracker.

    `collisions` has a row of x, y, z for each event. A new particle strikes no nucleus, so a muon
    stands in for a charged one, and a neutral one is left out.
    """
    is_dark = particles.is_new & (np.rint(particles.charge) == 0)
    rows = np.flatnonzero(within_reach(particles.pt, particles.eta, tracker) & ~is_dark)
    end = particles.decay_position[rows] + collisions[particles.event[rows]]
    end_radius = np.where(particles.final[rows], np.inf, np.hypot(end[:, 0], end[:, 1]))
    arrives = end_radius > tracker.beam_pipe_radius
    rows = rows[arrives]
    event = particles.event[rows]
    origin, truth_vertex = origin_and_vertex(particles, rows)
    muon_codes = (-_MUON * np.sign(particles.charge[rows])).astype(particles.pdg.dtype)
    return Charged(
        event=event,
        pdg=np.where(particles.is_new[rows], muon_codes, particles.pdg[rows]),
        charge=np.rint(particles.charge[rows]),
        momentum=particles.momentum[rows, :3],
        position=particles.position[rows] + collisions[event],
        end_radius=end_radius[arrives],
        origin=origin,
        truth_vertex=truth_vertex,
        particle=rows,
    )


def helices_of(charged: Charged, field: float) -> tuple[Array, Array]:
    """Rows of helix parameters about the origin, and the path from each perigee to the birth."""
    px, py, pz = charged.momentum.T
    pt = np.hypot(px, py)
    zero = np.zeros(len(pt))
    at_birth = np.column_stack([zero, np.arctan2(py, px), charged.charge / pt, zero, pz / pt])
    helices, paths = transported(at_birth, -np.ascontiguousarray(charged.position, float), field)
    return helices, -paths


def transported(helices: Array, points: Array, field: float) -> tuple[Array, Array]:
    """Each helix about its own point, and the transverse path to there."""
    moved = np.empty_like(helices)
    paths = np.empty(len(helices))
    _transport(helices, points, field, moved, paths, np.zeros((5, 8)))
    return moved, paths


@filling_kernel
def _transport(
    helices: Array, points: Array, field: float, moved: Array, paths: Array, jacobian: Array
) -> None:
    for i in range(len(helices)):
        x = points[i, 0]
        y = points[i, 1]
        z = points[i, 2]
        paths[i] = transport(helices[i], field, x, y, z, moved[i], jacobian)
