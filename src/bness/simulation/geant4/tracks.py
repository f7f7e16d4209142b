"""Tracks for the Geant4 engine: its particles, measured by the parametric tracker.

The tracker's model loses tracks that are born late or that merge. This adds the losses of the
pixels' readout, and what is particular to the core of a TeV jet: a track born past a pixel layer
can pick up another particle's hit there.
"""

import math
from dataclasses import replace

import numpy as np

from bness.detector.description import Detector, tracker_of, with_own_pixels
from bness.detector.sensors import PixelLayer
from bness.events.model import Columns, Origin
from bness.reco.helix import curvature, path_to_radius, wrap
from bness.reco.jit import kernel
from bness.reco.neighbours import near_a_jet
from bness.simulation.geant4.efficiency import readout_efficiencies
from bness.simulation.geant4.library import Draws
from bness.simulation.geant4.primaries import MARGIN
from bness.simulation.geant4.showers import Showers, pixels_of
from bness.support.arrays import Array, offsets_of, parents_of
from bness.tracking.charged import Charged, helices_of
from bness.tracking.geometry import point_at, surface_table
from bness.tracking.tracker import reconstruct

_SLACK = 0.1
"""How far outside the cone a particle can be, and still be measured to lie in it."""


def tracks_near_jets(
    hard: Charged,
    pileup: list[tuple[Showers, Draws]],
    jets: Columns,
    jet_offsets: Array,
    detector: Detector,
    rng: np.random.Generator,
) -> tuple[Columns, Array, Columns]:
    """Flat tracks near the jets, their offsets, and the vertex that all hard tracks give."""
    detector = with_own_pixels(detector)
    count = len(jet_offsets) - 1
    cone = pixels_of(detector).stored_cone + MARGIN
    axes = (jet_offsets, jets["eta"], jets["phi"])
    soft = 0.7 * tracker_of(detector).min_pt
    others = [
        _drawn_near(
            _above(showers.charged, soft),
            size=len(showers.deposits.offsets) - 1,
            draws=draws,
            axes=axes,
            cone=cone,
        )
        for showers, draws in pileup
    ]
    charged = Charged.joined(with_wrong_hits(_above(hard, soft), detector), *others)
    readout = _readout_chances(charged, detector)
    tracks, offsets, vertex = reconstruct(
        charged, count, detector, rng, keep_hit_counts=True, readout=readout
    )
    near = near_a_jet(parents_of(offsets), tracks["eta"], tracks["phi"], *axes, cone)
    kept = {name: column[near] for name, column in tracks.items()}
    return kept, offsets_of(near)[offsets], vertex


def _readout_chances(charged: Charged, detector: Detector) -> Array:
    """For each particle and surface of the tracker, the chance that a hit there is read out."""
    pixels = pixels_of(detector)
    surfaces = surface_table(tracker_of(detector))
    px, py, pz = charged.momentum.T
    abs_eta = np.abs(np.arcsinh(pz / np.hypot(px, py)))
    chances = np.ones((len(abs_eta), len(surfaces)))
    curves = readout_efficiencies(pixels, detector.field)
    for sensor, curve in zip(pixels.sensors, curves, strict=True):
        if isinstance(sensor, PixelLayer):
            columns = (surfaces["disk"] == 0) & (surfaces["place"] == sensor.radius)
        else:
            columns = (surfaces["place"] == sensor.z) & (surfaces["low"] == sensor.inner_radius)
        chances[:, columns] = np.interp(abs_eta, *curve)[:, None]
    return chances


def _above(charged: Charged, min_pt: float) -> Charged:
    return charged.take(np.hypot(*charged.momentum[:, :2].T) > min_pt)


def _drawn_near(
    library: Charged, size: int, draws: Draws, axes: tuple[Array, Array, Array], cone: float
) -> Charged:
    """The particles of the drawn collisions that head for a jet, turned and mirrored with them."""
    first = offsets_of(np.bincount(library.event, minlength=size))
    starts = offsets_of(np.diff(first)[draws.collision])
    which = parents_of(starts)
    rows = np.arange(len(which)) + (first[draws.collision] - starts[:-1])[which]
    event = parents_of(draws.offsets)
    sign = np.where(draws.flipped, -1, 1)
    px, py, pz = library.momentum.T
    eta = np.arcsinh(pz / np.hypot(px, py))[rows] * sign[which]
    phi = np.arctan2(py, px)[rows] + draws.angle[which]
    near = near_a_jet(event[which], eta, phi, *axes, cone + _SLACK)
    chosen = library.take(rows[near])
    which = which[near]

    def moved(vectors: Array) -> Array:
        plane = (vectors[:, 0] + 1j * vectors[:, 1]) * np.exp(1j * draws.angle[which])
        return np.column_stack([plane.real, plane.imag, vectors[:, 2] * sign[which]])

    return replace(
        chosen,
        event=event[which],
        momentum=moved(chosen.momentum),
        position=moved(chosen.position),
        origin=np.full(len(which), Origin.PILEUP, np.int8),
        truth_vertex=np.full(len(which), -1),
    )


def with_wrong_hits(charged: Charged, detector: Detector) -> Charged:
    """Particles born past a barrel layer, moved back to a hit there that lies in their window.

    Layer by layer inwards, such a particle takes the nearest hit, until a layer has none. It then
    starts from the last one, and swings about its place at the outermost silicon layer.
    """
    pixels = pixels_of(detector)
    tracker = tracker_of(detector)
    if not (pixels.wrong_hit_rphi and pixels.wrong_hit_z and len(charged.event)):
        return charged
    position = charged.position.copy()
    momentum = charged.momentum.copy()
    _take_wrong_hits(
        offsets_of(np.bincount(charged.event)),
        *helices_of(charged, detector.field),
        charged.end_radius,
        np.array([layer.radius for layer in pixels.layers]),
        np.array([layer.half_length for layer in pixels.layers]),
        max(layer.radius for layer in tracker.layers if layer.silicon),
        pixels.wrong_hit_rphi,
        pixels.wrong_hit_z,
        detector.field,
        position,
        momentum,
    )
    return replace(charged, position=position, momentum=momentum)


@kernel
def _take_wrong_hits(
    offsets: Array,
    helices: Array,
    born: Array,
    end_radius: Array,
    radii: Array,
    half_lengths: Array,
    pivot: float,
    window_rphi: float,
    window_z: float,
    field: float,
    position: Array,
    momentum: Array,
) -> None:
    paths, azimuth, z = np.empty((3, len(born), len(radii)))
    for i in range(len(born)):
        rho = curvature(helices[i, 2], field)
        for k in range(len(radii)):
            paths[i, k] = path_to_radius(helices[i, 0], rho, radii[k])
            x, y, z[i, k] = point_at(helices[i], rho, paths[i, k])
            azimuth[i, k] = math.atan2(y, x)
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            for k in range(len(radii) - 1, -1, -1):
                if paths[i, k] > born[i] or abs(z[i, k]) > half_lengths[k]:
                    continue
                least = 1.0
                across = math.nan
                along = math.nan
                for j in range(offsets[event], offsets[event + 1]):
                    dz = z[j, k] - z[i, k]
                    if abs(dz) < window_z and paths[j, k] > born[j] and radii[k] < end_radius[j]:
                        rphi = radii[k] * wrap(azimuth[j, k] - azimuth[i, k])
                        distance = (rphi / window_rphi) ** 2 + (dz / window_z) ** 2
                        if distance < least:
                            least = distance
                            across = rphi
                            along = dz
                if math.isnan(across):
                    break
                # A hair inside the layer, so that the tracker counts the hit.
                rho = curvature(helices[i, 2], field)
                path = paths[i, k] - 0.01
                x, y, height = point_at(helices[i], rho, path)
                phi = helices[i, 1] + rho * path
                lever = max(pivot - radii[k], radii[k])
                position[i] = x - across * math.sin(phi), y + across * math.cos(phi), height + along
                pt = abs(1 / helices[i, 2])
                phi = phi - across / lever
                cot = helices[i, 4] - along / lever
                momentum[i] = pt * math.cos(phi), pt * math.sin(phi), pt * cot
