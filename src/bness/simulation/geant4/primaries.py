"""Which generator particles go into Geant4, and in what form."""

import math

import numpy as np

from bness.detector.pixels import Pixels
from bness.events.model import Columns, Origin
from bness.reco.ancestry import LONG_LIVED, Particles
from bness.reco.helix import curvature, delta_r2, wrap
from bness.reco.jit import kernel
from bness.simulation.geant4.transport import PRIMARY, Apparatus
from bness.support.arrays import Array

MARGIN = 0.15
"""Particles this far outside the stored cone are simulated too, as they scatter into it."""

_NEUTRINOS = (12, 14, 16)


def handed_over(particles: Particles) -> Array:
    """The particles whose fate is Geant4's: the final ones, and K_S and hyperons undecayed."""
    undecayed = particles.final | (particles.weak == LONG_LIVED)
    chosen: Array = undecayed & (particles.lineage[0] != Origin.SECONDARY) & (particles.pt > 0)
    return chosen & ~np.isin(np.abs(particles.pdg), _NEUTRINOS)


def stand_ins(particles: Particles, pixels: Pixels) -> Array:
    """Charged heavy hadrons and taus that get as far as the first layer before they decay."""
    decay_radius = np.hypot(*particles.decay_position[:, :2].T)
    flying = ~particles.final & (particles.weak != LONG_LIVED) & (particles.charge != 0)
    flying &= (particles.decay_position != particles.position).any(axis=1) & (particles.pt > 0)
    chosen: Array = flying & (decay_radius > pixels.layers[0].extent[0] / 2)
    chosen &= particles.lineage[0] != Origin.SECONDARY
    return chosen


def near_jets(
    particles: Particles, jets: Columns, offsets: Array, pixels: Pixels, field: float
) -> Array:
    """Particles that head for a jet's stored cone, bend into it, or are born in it."""
    return _near(
        particles.event,
        particles.eta,
        particles.phi,
        qpt=particles.charge.astype(float) / np.maximum(particles.pt, 1e-9),
        position=particles.position,
        offsets=offsets,
        jet_eta=jets["eta"],
        jet_phi=jets["phi"],
        cone=pixels.stored_cone + MARGIN,
        last_radius=max([pixels.layers[-1].radius, *(disk.outer_radius for disk in pixels.disks)]),
        field=field,
    )


@kernel
def _near(
    event: Array,
    eta: Array,
    phi: Array,
    qpt: Array,
    position: Array,
    offsets: Array,
    jet_eta: Array,
    jet_phi: Array,
    cone: float,
    last_radius: float,
    field: float,
) -> Array:
    near = np.zeros(len(event), np.bool_)
    for i in range(len(event)):
        # Seen from the collision, the hits of a charged particle sweep from phi to phi + bend.
        bend = math.asin(min(1.0, max(-1.0, 0.5 * last_radius * curvature(qpt[i], field))))
        x, y, z = position[i]
        flown = math.hypot(x, y)
        for j in range(offsets[event[i]], offsets[event[i] + 1]):
            across = max(0.0, abs(wrap(phi[i] + bend / 2 - jet_phi[j])) - abs(bend) / 2)
            near[i] |= (eta[i] - jet_eta[j]) ** 2 + across**2 < cone**2
            if flown > 1.0:
                born = delta_r2(math.asinh(z / flown), math.atan2(y, x), jet_eta[j], jet_phi[j])
                near[i] |= born < cone**2
    return near


def primary_rows(particles: Particles, index: Array, vertices: Array) -> Array:
    """`PRIMARY` rows of these particles, with each event moved to its vertex."""
    rows = np.empty(len(index), PRIMARY)
    rows["pdg"] = particles.pdg[index]
    rows["charge"] = particles.charge[index]
    position = particles.position[index]
    rows["x"], rows["y"], rows["z"] = (position + vertices[particles.event[index]]).T
    rows["px"], rows["py"], rows["pz"] = particles.momentum[index, :3].T
    flight = np.linalg.norm(particles.decay_position[index] - position, axis=1)
    free = particles.final[index] | (particles.weak[index] == LONG_LIVED)
    rows["length"] = np.where(free, np.inf, flight)
    return rows


def inside(rows: Array, apparatus: Apparatus) -> Array:
    """Which rows start within the simulated volume."""
    radius, half_length = apparatus.envelope
    within: Array = np.hypot(rows["x"], rows["y"]) < radius - 1e-3
    within &= np.abs(rows["z"]) < half_length - 1e-3
    return within
