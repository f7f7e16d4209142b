"""All that ACTS is given of some events: the clusters of the pixels and the hits of the strips."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.spatial import KDTree

from bness.detector.surfaces import Disk, Layer
from bness.reco.helix import wrap
from bness.simulation.geant4.fitting.clusters import Clusters, Response, groups_of, split
from bness.simulation.geant4.fitting.modules import Part, measurements, on_thin_surface
from bness.simulation.geant4.library import Draws
from bness.simulation.geant4.readout import Fired, Grid, Regions, address, drawn
from bness.simulation.geant4.showers import Showers
from bness.support.arrays import Array, offsets_of, parents_of, places_of

Sources = list[tuple[Showers, Draws]]
"""The hard collisions, and perhaps the pile-up."""

_PARTICLE_BITS = 24
_DRAW_BITS = 32
_MERGE_IN_RESOLUTIONS = 7.0
"""For strips that state no distance. ATLAS's measure to 17 microns, and part hits at about 120."""


def particle_key(source: int, draw: Array, particle: Array) -> Array:
    """One number for a particle of any collision. Those of the hard ones are the smallest."""
    key: Array = (((source << _DRAW_BITS) + draw) << _PARTICLE_BITS) + particle
    return key


class _OfPart(NamedTuple):
    """The points of one part, and the pairs of a cluster and a particle that made it."""

    measurements: Array
    event: Array
    cluster: Array
    made_cluster: Array
    made_by: Array


def _of_pixels(
    part: Part,
    first_module: int,
    *,
    fired: Fired,
    response: Response,
    sources: Sources,
    regions: Regions,
) -> _OfPart:
    assert part.pixels is not None
    clusters = Clusters.of(part, fired, regions.collisions)
    cluster, spots, errors = split(clusters, response)
    grid = Grid.of(part.pixels)
    addresses = np.append(address(fired.event, fired.pixel), np.iinfo(np.int64).max)
    made_cluster = []
    made_by = []
    for source, (showers, draws) in enumerate(sources):
        draw, pixel, rows = drawn(showers.pixel_truth, draws, part.layer, grid, regions.boxes(grid))
        touched = address(parents_of(draws.offsets)[draw], pixel)
        place = np.searchsorted(addresses, touched)
        has_fired = addresses[place] == touched
        made_cluster.append(clusters.of_pixel[place[has_fired]])
        made_by.append(particle_key(source, draw, rows["particle"])[has_fired])
    return _OfPart(
        measurements=measurements(part, first_module, spots, errors),
        event=clusters.event[cluster],
        cluster=cluster,
        made_cluster=np.concatenate(made_cluster),
        made_by=np.concatenate(made_by),
    )


_TRUE_HIT = np.dtype(
    [("event", np.int64), ("sheet", np.int16), ("key", np.int64), ("plane", complex), ("z", float)]
)


def _strip_hits(source: int, showers: Showers, draws: Draws, regions: Regions, event: int) -> Array:
    """The `_TRUE_HIT` rows that an event's drawn collisions leave in its regions."""
    table = showers.strip_hits
    its_draws = np.arange(*draws.offsets[event : event + 2])
    collision = draws.collision[its_draws]
    offsets = offsets_of(np.diff(table.offsets)[collision])
    draw = its_draws[parents_of(offsets)]
    rows = table.rows[table.offsets[draws.collision[draw]] + places_of(offsets)]
    z = np.where(draws.flipped[draw], -rows["z"], rows["z"])
    radius = np.hypot(rows["x"], rows["y"])
    eta = np.arcsinh((z - regions.collisions[event, 2]) / radius)
    phi = np.arctan2(rows["y"], rows["x"]) + draws.angle[draw]
    jets = slice(*regions.jet_offsets[event : event + 2])
    is_near = np.abs(eta - regions.jets["eta"][jets, None]) < regions.cone
    is_near &= np.abs(wrap(phi - regions.jets["phi"][jets, None])) < regions.cone + regions.bend(
        radius
    )
    near = np.flatnonzero(is_near.any(axis=0))
    hits = np.empty(len(near), _TRUE_HIT)
    hits["event"] = event
    hits["sheet"] = rows["sheet"][near]
    particle = rows["particle"][near]
    hits["key"] = np.where(particle < 0, -1, particle_key(source, draw[near], particle))
    hits["plane"] = radius[near] * np.exp(1j * phi[near])
    hits["z"] = z[near]
    return hits


def _of_strips(part: Part, first_module: int, hits: Array, rng: np.random.Generator) -> _OfPart:
    """Close hits merge into one, which is smeared by the resolution."""
    surface = part.surface
    assert isinstance(surface, Layer | Disk)
    hits = hits[rng.random(len(hits)) < surface.efficiency]
    resolution = np.array([surface.across.resolution, surface.along.resolution])
    merge = np.array([surface.across.merge, surface.along.merge])
    merge = np.where(merge > 0, merge, _MERGE_IN_RESOLUTIONS * resolution)
    radius = np.abs(hits["plane"])
    along = np.copysign(radius, hits["z"]) if isinstance(surface, Disk) else hits["z"]
    plane = hits["plane"] / merge[0]
    scaled = np.column_stack([plane.real, plane.imag, along / merge[1], 2 * hits["event"]])
    cluster = groups_of(len(hits), *KDTree(scaled).query_pairs(1.0, output_type="ndarray").T)

    first = np.unique(cluster, return_index=True)[1]
    counts = np.bincount(cluster)
    turn = np.angle(hits["plane"] / hits["plane"][first][cluster])
    steps = (turn * radius, along - along[first][cluster])
    mean = np.column_stack([np.bincount(cluster, step) / counts for step in steps])
    square = np.column_stack([np.bincount(cluster, step**2) / counts for step in steps])
    errors = np.sqrt(resolution**2 + np.maximum(square - mean**2, 0))
    across, onward = (mean + resolution * rng.normal(size=mean.shape)).T
    phi = np.angle(hits["plane"][first]) + across / radius[first]
    spots = on_thin_surface(surface, phi, along[first] + onward)
    is_known = hits["key"] >= 0
    return _OfPart(
        measurements=measurements(part, first_module, spots, errors),
        event=hits["event"][first],
        cluster=np.arange(len(first)),
        made_cluster=cluster[is_known],
        made_by=hits["key"][is_known],
    )


@dataclass(frozen=True)
class Points:
    """Flat, by event and module."""

    measurements: Array
    offsets: Array
    part: Array
    cluster: Array
    """The parts of a split cluster have the same number."""
    particles: Array
    """The `particle_key` of each column of `made_by`."""
    made_by: csr_array
    """Clusters by particles: whether the particle has a share in the cluster."""

    @classmethod
    def of(
        cls,
        parts: tuple[Part, ...],
        fired: list[Fired],
        responses: list[Response],
        sources: Sources,
        regions: Regions,
        rng: np.random.Generator,
    ) -> Self:
        events = len(regions.collisions)
        strip_hits = np.concatenate(
            [
                _strip_hits(source, showers, draws, regions, event)
                for source, (showers, draws) in enumerate(sources)
                for event in range(events)
            ]
        )
        first_modules = offsets_of(np.array([part.modules for part in parts]))
        pieces: dict[int, _OfPart] = {}
        for number, part in enumerate(parts):
            if part.pixels:
                pieces[number] = _of_pixels(
                    part,
                    first_modules[number],
                    fired=fired[number],
                    response=responses[number],
                    sources=sources,
                    regions=regions,
                )
            elif part.measures:
                its_hits = strip_hits[strip_hits["sheet"] == number - len(fired)]
                pieces[number] = _of_strips(part, first_modules[number], its_hits, rng)
        # No part has more clusters than points.
        sizes = np.array([len(piece.event) for piece in pieces.values()])
        starts = offsets_of(sizes)
        renumbered = [
            piece._replace(cluster=piece.cluster + start, made_cluster=piece.made_cluster + start)
            for piece, start in zip(pieces.values(), starts, strict=False)
        ]
        whole = _OfPart(*map(np.concatenate, zip(*renumbered, strict=True)))
        particles, column = np.unique(whole.made_by, return_inverse=True)
        pairs = (np.ones(len(column), bool), (whole.made_cluster, column))
        order = np.lexsort((whole.measurements["module"], whole.event))
        return cls(
            measurements=whole.measurements[order],
            offsets=offsets_of(np.bincount(whole.event, minlength=events)),
            part=np.repeat(list(pieces), sizes)[order],
            cluster=whole.cluster[order],
            particles=particles,
            made_by=coo_array(pairs, shape=(starts[-1], len(particles))).tocsr(),
        )
