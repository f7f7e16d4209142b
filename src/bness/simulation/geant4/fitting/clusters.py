"""Clusters of pixels, with their places, their errors and how many particles they hold.

The place comes from the charge in a cluster's first and last pixels, as in CMS's generic algorithm
(arXiv:1405.6569, section 3.1.1). A cluster with the charge of several particles is split, for which
ATLAS has a network (arXiv:1406.7690). Pairs of numbers are across the beam and along it.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bness.detector.sensors import PixelDisk, PixelLayer
from bness.reco.helix import curvature
from bness.simulation.geant4.efficiency import deposits_of, muons_for
from bness.simulation.geant4.fitting.modules import Part, Spots, on_pixels
from bness.simulation.geant4.readout import Fired, above_threshold, address, is_dead
from bness.simulation.geant4.transport import Apparatus
from bness.support.arrays import Array, offsets_of, parents_of, places_of

_NEIGHBOURS = ((0, 1), (1, -1), (1, 0), (1, 1), (0, 2), (2, -1), (2, 0), (2, 1))
"""Steps in the row and in the cell."""
_LEAST_MEV_PER_MM = 0.15
"""About half of what a fast particle most often leaves in silicon."""
_MAX_REACH = 40
_MUONS = 6000
_ETA_BINS = 4
_FEW_CLUSTERS = 20
_CORE = 3.0
"""An error is the spread of the residuals that lie within so many times that spread."""
_UNIFORM = 12**-0.5
_PARTICLES_FROM = np.array([1.7, 2.8, 3.9])
"""The charges, over one particle's median, from which a cluster holds two, three and four."""
_LEAST_SEPARATION = 0.4
"""In pitches, of the parts of a split cluster."""


def groups_of(count: int, first: Array, second: Array) -> Array:
    """For each of some objects, the number of the group that these links join it to."""
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    groups: Array = connected_components(links, directed=False)[1].astype(np.int64)
    return groups


def _reach(part: Part, fired: Fired, collisions: Array) -> Array:
    """How many rows a cluster may skip after each pixel.

    Where a pixel is too short to be sure of the threshold, that is the length of a whole cluster.
    """
    layer = part.pixels
    if not isinstance(layer, PixelLayer) or _LEAST_MEV_PER_MM * layer.pitch_z > part.threshold_mev:
        return np.zeros(len(fired.event))
    middle = np.zeros(len(fired.event))
    rise = on_pixels(part, fired.pixel, middle, middle).z - collisions[fired.event, 2]
    rows: Array = np.abs(rise) / layer.radius * layer.thickness / layer.pitch_z
    return np.minimum(rows, _MAX_REACH)


def _touching(part: Part, fired: Fired, collisions: Array) -> Array:
    """The cluster of each pixel. Those of a module touch by a side, a corner or a dead pixel."""
    sensor = part.pixels
    assert sensor is not None
    around, rows = sensor.shape
    rows_in_module = rows // 2 if isinstance(sensor, PixelDisk) else rows
    addresses = address(fired.event, fired.pixel)
    row, cell = np.divmod(fired.pixel, around)

    def pixel_at(up: int, aside: int) -> Array:
        pixel: Array = (row + up) * around + (cell + aside) % around
        return pixel

    links = []
    reach = _reach(part, fired, collisions)
    further = product(range(3, int(reach.max(initial=0)) + 1), (-1, 0, 1))
    for up, aside in (*_NEIGHBOURS, *further):
        wanted = address(fired.event, pixel_at(up, aside))
        place = np.minimum(np.searchsorted(addresses, wanted), len(addresses) - 1)
        touches = addresses[place] == wanted
        touches &= (row + up) // rows_in_module == row // rows_in_module
        if part.staves:
            across = around // part.staves
            touches &= (cell + aside) // across == cell // across
        if max(up, aside) > 1:
            between = (pixel_at(up // 2, aside // 2), pixel_at(-(-up // 2), -(-aside // 2)))
            is_bridged = is_dead(part.layer, np.array(between), part.dead_fraction).any(axis=0)
            touches &= (is_bridged & (up <= 2)) | ((up > 0) & (up <= reach))
        links.append((np.flatnonzero(touches), place[touches]))
    return groups_of(len(addresses), *np.concatenate(links, axis=1))


class _Crossing(NamedTuple):
    """How a straight line from the collision goes through the sensor at each cluster."""

    pitch: Array
    length: Array
    """Its shadow on the sensor, in pitches."""
    path: Array
    abs_eta: Array


@dataclass(frozen=True)
class Clusters:
    """Those of one sensor. Places count in pitches from each one's `first_pixel`."""

    part: Part
    of_pixel: Array
    """The cluster of each fired pixel."""
    event: Array
    collision: Array
    first_pixel: Array
    mev: Array
    middle: Array
    size: Array
    imbalance: Array
    """The charge at the last edge less that at the first, over their sum."""
    slant: Array
    """1 if it lies along the rising diagonal, and else -1."""

    @classmethod
    def of(cls, part: Part, fired: Fired, collisions: Array) -> Self:
        assert part.pixels is not None
        around = part.pixels.shape[0]
        cluster = _touching(part, fired, collisions)
        first = np.unique(cluster, return_index=True)[1]
        row, cell = np.divmod(fired.pixel, around)
        across = (cell - cell[first][cluster] + around // 2) % around - around // 2
        steps = np.column_stack([across, row - row[first][cluster]])
        low = np.zeros((len(first), 2), np.int64)
        high = low.copy()
        np.minimum.at(low, cluster, steps)
        np.maximum.at(high, cluster, steps)

        def charge(share: Array | float) -> Array:
            return np.bincount(cluster, fired.mev * share, len(first))

        head, tail = (
            np.column_stack([charge(is_edge) for is_edge in (steps == edge[cluster]).T])
            for edge in (low, high)
        )
        middle = (low + high) / 2
        skew = charge((steps - middle[cluster]).prod(axis=1))
        return cls(
            part=part,
            of_pixel=cluster,
            event=fired.event[first],
            collision=collisions[fired.event[first]],
            first_pixel=fired.pixel[first],
            mev=charge(1.0),
            middle=middle,
            size=high - low + 1,
            imbalance=(tail - head) / (tail + head),
            slant=np.where(skew < 0, -1, 1),
        )

    @cached_property
    def crossing(self) -> _Crossing:
        sensor = self.part.pixels
        assert sensor is not None
        spots = on_pixels(self.part, self.first_pixel, *self.middle.T)
        seen = spots.plane - self.collision[:, :2] @ (1, 1j)
        rise = np.abs(spots.z - self.collision[:, 2])
        if isinstance(sensor, PixelDisk):
            depth = rise
            shadow = np.column_stack([np.zeros(len(seen)), np.abs(seen)])
        else:
            normal: Array = spots.plane / np.abs(spots.plane)
            if sensor.staves:
                normal = sensor.normal * np.exp(2j * np.pi * spots.module / sensor.staves)
            depth = np.abs((seen / normal).real)
            shadow = np.column_stack([np.abs((seen / normal).imag), rise])
        pitches = []
        for step in np.eye(2):
            beside = on_pixels(self.part, self.first_pixel, *(self.middle + step).T)
            pitches.append(np.hypot(np.abs(beside.plane - spots.plane), beside.z - spots.z))
        pitch = np.column_stack(pitches)
        return _Crossing(
            pitch=pitch,
            length=sensor.thickness * shadow / depth[:, None] / pitch,
            path=sensor.thickness * np.hypot(np.abs(seen), rise) / depth,
            abs_eta=np.arcsinh(rise / np.abs(seen)),
        )

    def centre(self, length: Array) -> Array:
        """Of a charge that is spread evenly over this length."""
        in_edges = np.clip(length - (self.size - 2), 0, 2)
        centre: Array = self.middle + self.imbalance * in_edges / 2
        return centre


@dataclass(frozen=True)
class Response:
    """What lone muons show of a sensor."""

    mev_per_mm: float
    """The median."""
    eta_edges: Array
    errors: Array
    """In pitches, by `kinds` and direction."""

    @staticmethod
    def kinds(clusters: Clusters, eta_edges: Array) -> Array:
        """In each direction: the cluster's bin of eta, and whether it is one, two or more wide."""
        eta_bin = np.digitize(clusters.crossing.abs_eta, eta_edges)
        kinds: Array = 3 * eta_bin[:, None] + np.minimum(clusters.size, 3) - 1
        return kinds


def _excess(clusters: Clusters) -> Array:
    """By how many pitches each is longer than one particle's cluster is on average."""
    excess: Array = np.maximum(clusters.size - clusters.crossing.length - 1, 0)
    return excess


def _residuals(clusters: Clusters, muons: Array, field: float) -> Array:
    """How far each cluster is from its muon, in pitches, by a step of Newton's method."""
    momentum = muons["px"] + 1j * muons["py"]
    bending = curvature(1.0, field) * muons["charge"] / np.abs(momentum)
    centre = clusters.centre(clusters.crossing.length)

    def misses(place: Array) -> Array:
        spots = on_pixels(clusters.part, clusters.first_pixel, *place.T)
        radius = np.abs(spots.plane)
        rise = spots.z - muons["z"] - radius * muons["pz"] / np.abs(momentum)
        return np.column_stack([np.angle(spots.plane / momentum) - bending * radius / 2, rise])

    slopes = np.stack([misses(centre + step) - misses(centre) for step in np.eye(2)], axis=2)
    residuals: Array = np.linalg.solve(slopes, misses(centre)[:, :, None])[:, :, 0]
    return residuals


def _core_width(residuals: Array) -> float:
    if len(residuals) < _FEW_CLUSTERS:
        return _UNIFORM
    width = _UNIFORM
    for _ in range(3):
        width = float(np.sqrt(np.mean(residuals[np.abs(residuals) < _CORE * width] ** 2)))
    return width


@lru_cache(maxsize=8)
def responses(apparatus: Apparatus, parts: tuple[Part, ...]) -> list[Response]:
    """That of each pixel sensor. So the errors follow the pitches, the tilt and the threshold."""
    pixels = apparatus.pixels
    _, muons = muons_for(pixels, _MUONS)
    deposits, muon = deposits_of(muons, apparatus)
    starts = np.column_stack([muons[axis] for axis in "xyz"])
    found = []
    for layer, part in enumerate(parts[: len(pixels.sensors)]):
        here = deposits["layer"] == layer
        summed = (muon[here], deposits["pixel"][here], deposits["mev"][here])
        clusters = Clusters.of(part, above_threshold([summed], layer, pixels), starts)
        residuals = _residuals(clusters, muons[clusters.event], apparatus.field)
        is_own = (np.abs(residuals) < 1).all(axis=1)
        if is_own.sum() < _FEW_CLUSTERS:
            found.append(Response(np.inf, np.zeros(0), np.full((3, 2), _UNIFORM)))
            continue
        charge = clusters.mev / clusters.crossing.path
        median = float(np.median(charge[is_own]))
        is_own &= charge < _PARTICLES_FROM[0] * median
        shares = np.arange(1, _ETA_BINS) / _ETA_BINS
        edges = np.quantile(clusters.crossing.abs_eta[is_own], shares)
        kinds = Response.kinds(clusters, edges)
        errors = [
            [_core_width(residuals[is_own & (kinds[:, k] == kind), k]) for k in range(2)]
            for kind in range(3 * _ETA_BINS)
        ]
        found.append(Response(median, edges, np.array(errors)))
    return found


def split(clusters: Clusters, response: Response) -> tuple[Array, Spots, Array]:
    """A point for each particle in a cluster's charge: its cluster, place and errors in mm."""
    crossing = clusters.crossing
    charge = clusters.mev / crossing.path / response.mev_per_mm
    particles = 1 + np.digitize(charge, _PARTICLES_FROM)
    is_split = (particles > 1)[:, None]
    excess = _excess(clusters)
    errors = np.take_along_axis(response.errors, Response.kinds(clusters, response.eta_edges), 0)
    shortfall = np.maximum(crossing.length - clusters.size, 0)
    is_odd = is_split | (excess > 1) | (shortfall > 0.5)
    errors = np.where(is_odd, np.hypot(_UNIFORM * np.hypot(1, excess), shortfall / 2), errors)
    spread = np.where(is_split, excess, 0)
    centre = clusters.centre(crossing.length + spread)
    spread[:, 0] = np.maximum(spread[:, 0], _LEAST_SEPARATION) * clusters.slant

    offsets = offsets_of(particles)
    cluster = parents_of(offsets)
    count = particles[cluster]
    step = (places_of(offsets) - (count - 1) / 2) / np.maximum(count - 1, 1)
    place = centre[cluster] + step[:, None] * spread[cluster]
    spots = on_pixels(clusters.part, clusters.first_pixel[cluster], *place.T)
    return cluster, spots, (errors * crossing.pitch)[cluster]
