"""From the hits near the jets to fitted tracks, with their truth and the counts of their hits."""

import math
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array

from bness.detector.description import Detector, tracker_of, with_own_pixels
from bness.detector.surfaces import Ring
from bness.events.model import ERRORS, HELIX, Columns, Origin
from bness.reco.helix import curvature
from bness.reco.jit import kernel
from bness.reco.neighbours import near_a_jet
from bness.simulation.geant4.fitting.clusters import responses
from bness.simulation.geant4.fitting.finding import Found, Search, find_tracks
from bness.simulation.geant4.fitting.modules import Part, parts_of
from bness.simulation.geant4.fitting.points import Points, Sources, particle_key
from bness.simulation.geant4.primaries import MARGIN
from bness.simulation.geant4.readout import Fired, Regions
from bness.simulation.geant4.showers import apparatus_of, pixels_of
from bness.support.arrays import Array, offsets_of, parents_of
from bness.tracking.charged import Charged
from bness.tracking.dice import Dice
from bness.tracking.geometry import CROSSING, cross, surface_table
from bness.tracking.identification import lepton_flags
from bness.tracking.tracker import CORRELATED, about_primary_vertex, measure

_LEAST_PURITY = 0.5
"""A track is a particle's if more than this share of its hits are. Any other is a fake."""


def for_tracks(regions: Regions, detector: Detector) -> Regions:
    """The regions that hold all hits of the tracks that are written."""
    bending = abs(curvature(1 / tracker_of(detector).min_pt, detector.field))
    return replace(regions, cone=pixels_of(detector).stored_cone + MARGIN, curvature=bending)


def _helices(found: Found) -> Columns:
    """The event model's parameters and errors, from ACTS's."""
    d0, z0, phi, theta, q_over_p = found.parameters.T
    sin = np.sin(theta)
    cot = np.cos(theta) / sin
    qpt = q_over_p / sin
    jacobian = np.zeros((len(d0), len(HELIX), 5))
    for name, column in (("d0", 0), ("z0", 1), ("phi", 2)):
        jacobian[:, HELIX.index(name), column] = 1
    jacobian[:, HELIX.index("cot"), 3] = -1 / sin**2
    jacobian[:, HELIX.index("qpt"), 3] = -qpt * cot
    jacobian[:, HELIX.index("qpt"), 4] = 1 / sin
    covariance = jacobian @ found.covariances @ jacobian.transpose(0, 2, 1)
    errors = np.sqrt(np.abs(covariance.diagonal(axis1=1, axis2=2)))
    tracks = {"pt": 1 / np.abs(qpt), "eta": np.arcsinh(cot), "phi": phi, "charge": np.sign(qpt)}
    tracks |= {"d0": d0, "z0": z0} | dict(zip(ERRORS, errors.T, strict=True))
    for first, second in CORRELATED:
        a = HELIX.index(first)
        b = HELIX.index(second)
        tracks[f"corr_{first}_{second}"] = covariance[:, a, b] / (errors[:, a] * errors[:, b])
    return tracks


@kernel
def _missing(helices: Array, field: float, surfaces: Array, has_hit: Array, counts: Array) -> None:
    """For each track, the sensors without a hit before its last one, and before its first."""
    crossings = np.empty(len(surfaces), CROSSING)
    for i in range(len(helices)):
        missed = 0
        started = False
        for k in range(cross(helices[i], curvature(helices[i, 2], field), surfaces, crossings)):
            surface = crossings[k].surface
            if has_hit[i, surface]:
                counts[i, 0] = missed
                counts[i, 1] = counts[i, 1] if started else missed
                started = True
            elif surfaces[surface].efficiency > 0 and surfaces[surface].silicon:
                missed += 1


def _row_among(surfaces: Array, part: Part) -> int:
    if isinstance(part.surface, Ring):
        is_it = (surfaces["place"] == part.surface.z) & (surfaces["disk"] == 1)
        is_it &= surfaces["low"] == part.surface.inner_radius
    else:
        is_it = (surfaces["place"] == part.surface.radius) & (surfaces["disk"] == 0)
    return int(np.argmax(is_it & (surfaces["efficiency"] > 0)))


def _hit_counts(
    tracks: Columns, found: Found, points: Points, parts: tuple[Part, ...], detector: Detector
) -> Columns:
    """A hit is shared if another track has the same cluster, or a part of it."""
    count = len(tracks["pt"])
    surfaces = surface_table(tracker_of(with_own_pixels(detector)))
    surface = np.array([_row_among(surfaces, part) for part in parts])[points.part[found.point]]
    has_hit = np.zeros((count, len(surfaces)), bool)
    has_hit[found.track, surface] = True
    derived = {"qpt": tracks["charge"] / tracks["pt"], "cot": np.sinh(tracks["eta"])}
    helices = np.column_stack([(tracks | derived)[name] for name in HELIX])
    missing = np.zeros((count, 2), np.int64)
    _missing(helices, detector.field, surfaces, has_hit, missing)
    cluster = points.cluster[found.point]
    is_shared = np.bincount(cluster)[cluster] > 1
    counts = {
        "silicon_hits": has_hit[:, surfaces["silicon"] > 0].sum(axis=1),
        "shared_hits": np.bincount(found.track[is_shared], minlength=count),
        "missing_hits": missing[:, 0],
        "missing_inner_hits": missing[:, 1],
    }
    return {name: column.astype(np.int8) for name, column in counts.items()}


def _true_particles(found: Found, points: Points) -> Array:
    """The `particle_key` of each track, or -1."""
    count = len(found.parameters)
    if not (count and len(points.particles)):
        return np.full(count, -1)
    hits = (np.ones(len(found.track)), (found.track, points.cluster[found.point]))
    shares = coo_array(hits, shape=(count, points.made_by.shape[0])).tocsr() @ points.made_by
    purity = shares.max(axis=1).toarray().ravel() / np.bincount(found.track)
    return np.where(purity > _LEAST_PURITY, points.particles[shares.argmax(axis=1)], -1)


def _rows_in(hard: Charged, keys: Array) -> Array:
    """The row of each key's particle, or -1 if it is not of a hard collision."""
    followed = np.flatnonzero(hard.particle >= 0)
    known = np.append(particle_key(0, hard.event, hard.particle)[followed], -1)
    place = np.searchsorted(known[:-1], keys)
    return np.where(known[place] == keys, np.append(followed, -1)[place], -1)


def fitted_tracks(
    fired: list[Fired],
    sources: Sources,
    regions: Regions,
    detector: Detector,
    rng: np.random.Generator,
    first_event: int,
) -> Columns:
    """The tracks near the jets, about the origin, by event and hardest first.

    They also have their ``event``, and their ``row`` among the hard collisions' particles or -1.
    """
    tracker = tracker_of(detector)
    parts = parts_of(detector)
    of_sensors = responses(apparatus_of(detector, for_fitting=True), parts)
    points = Points.of(parts, fired, of_sensors, sources, regions, rng)
    search = Search(parts, detector.field, tracker.min_pt, tracker.max_eta, tracker.min_hits)
    by_event = find_tracks(search, np.split(points.measurements, points.offsets[1:-1]), first_event)
    offsets = offsets_of(np.array([len(one.parameters) for one in by_event]))
    renumbered = [
        one._replace(track=one.track + first_track, point=one.point + first_point)
        for one, first_track, first_point in zip(by_event, offsets, points.offsets, strict=False)
    ]
    found = Found(*map(np.concatenate, zip(*renumbered, strict=True)))

    tracks = _helices(found)
    tracks |= _hit_counts(tracks, found, points, parts, detector)
    hard = sources[0][0].charged
    keys = _true_particles(found, points)
    row = _rows_in(hard, keys)
    origin = np.append(hard.origin, Origin.PILEUP)[row]
    tracks["origin"] = np.where(keys < 0, Origin.FAKE, origin)
    tracks["truth_vertex"] = np.append(hard.truth_vertex, -1)[row]
    species = np.abs(np.append(hard.pdg, 0)[row])
    tracks |= lepton_flags(tracks, species, Dice.drawn(rng, len(row)), detector)
    tracks |= {"event": parents_of(offsets), "row": row}

    axes = (regions.jet_offsets, regions.jets["eta"], regions.jets["phi"])
    is_kept = near_a_jet(tracks["event"], tracks["eta"], tracks["phi"], *axes, regions.cone)
    is_kept &= (tracks["pt"] > tracker.min_pt) & (np.abs(tracks["eta"]) < tracker.max_eta)
    is_kept &= np.abs(tracks["d0"]) < (tracker.max_d0 or math.inf)
    kept = np.flatnonzero(is_kept)
    kept = kept[np.lexsort((-tracks["pt"][kept], tracks["event"][kept]))]
    return {name: column[kept] for name, column in tracks.items()}


def about_vertex(
    fitted: Columns, hard: Charged, regions: Regions, detector: Detector, rng: np.random.Generator
) -> tuple[Columns, Array, Columns]:
    """Flat tracks about the primary vertex, their offsets, and that vertex.

    The particles far from all jets have no hits. Their parametric tracks join in the vertex's fit.
    """
    far, far_event = measure(hard.take(hard.particle < 0), with_own_pixels(detector), rng)
    tracks = {name: column for name, column in fitted.items() if name not in ("event", "row")}
    event = np.append(fitted["event"], far_event)
    order = np.argsort(event, kind="stable")
    both = {name: np.append(tracks[name], far[name])[order] for name in tracks.keys() & far.keys()}
    count = len(regions.collisions)
    offsets = offsets_of(np.bincount(event, minlength=count))
    moved, vertex = about_primary_vertex(both, offsets, detector)
    is_fitted = order < len(fitted["event"])
    tracks |= {name: column[is_fitted] for name, column in moved.items()}
    return tracks, offsets_of(is_fitted)[offsets], vertex
