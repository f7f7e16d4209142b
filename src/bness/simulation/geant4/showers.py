"""What generated collisions leave in the pixel detector, before pile-up and threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bness.detector.description import Detector, tracker_of
from bness.detector.joined import outside
from bness.detector.pixels import Pixels
from bness.detector.surfaces import Cylinder, Ring
from bness.events.model import Origin
from bness.reco.ancestry import Particles
from bness.simulation.geant4.primaries import handed_over, inside, primary_rows, stand_ins
from bness.simulation.geant4.transport import Apparatus, transport
from bness.support.arrays import Array, offsets_of, parents_of, places_of
from bness.support.errors import BnessError
from bness.tracking.charged import Charged, origin_and_vertex

_FIRST_SECONDARY_VERTEX = 1_000_000


class Rows(NamedTuple):
    """Flat rows of some collisions."""

    rows: Array
    offsets: Array

    @classmethod
    def of(cls, collisions: Sequence[Array]) -> Self:
        return cls(np.concatenate(collisions), offsets_of(np.array(list(map(len, collisions)))))


@dataclass(frozen=True)
class Showers:
    """Geant4's account of some collisions."""

    deposits: Rows
    """Of `DEPOSIT`, sorted in each collision by layer and pixel, as those of `PIXEL_TRUTH` are."""
    pixel_truth: Rows
    strip_hits: Rows
    charged: Charged
    """Geant4's charged particles, and the generator's where Geant4 did not follow them.

    ``particle`` is the place of one among its collision's `CHARGED`, or -1 for the generator's.
    """


def pixels_of(detector: Detector) -> Pixels:
    """The detector's pixels, if it has one."""
    if detector.pixels is None:
        raise BnessError(
            f"detector {detector.name}: the geant4 engine needs a [pixels] table, as in the "
            "preset pixel4."
        )
    return detector.pixels


def apparatus_of(detector: Detector, for_fitting: bool = False) -> Apparatus:
    """What Geant4 builds. To fit tracks to the hits, that is the whole tracker."""
    pixels = pixels_of(detector)
    if not for_fitting:
        return Apparatus(pixels, detector.field)
    tracker = tracker_of(detector, "track finding")
    surfaces: list[Cylinder | Ring] = [*tracker.layers, *tracker.disks]
    surfaces += [*tracker.passive_layers, *tracker.passive_disks]
    return Apparatus(pixels, detector.field, tuple(outside(pixels, surfaces)))


def shower(
    particles: Particles,
    wanted: Array,
    collisions: Array,
    apparatus: Apparatus,
    rng: np.random.Generator,
    names: list[str],
) -> Showers:
    """Run the `wanted` particles through Geant4. `collisions` has each event's x, y, z."""
    count = len(particles)
    free = handed_over(particles)
    index = np.flatnonzero(wanted & (free | stand_ins(particles, apparatus.pixels)))
    index = index[inside(primary_rows(particles, index, collisions), apparatus)]
    starts = offsets_of(np.bincount(particles.event[index], minlength=count))
    primaries = np.split(primary_rows(particles, index, collisions), starts[1:-1])
    seeds = rng.integers(1, 2**62, count).tolist()
    answers = transport(apparatus, list(zip(seeds, primaries, strict=True)), names)
    deposits, followed, pixel_truth, strip_hits = map(Rows.of, zip(*answers, strict=True))

    rows = followed.rows
    event = parents_of(followed.offsets)
    source = np.append(index, -1)[np.where(rows["row"] < 0, -1, starts[event] + rows["row"])]
    free[index] = False
    rest = np.flatnonzero(free & (particles.charge != 0))
    return Showers(
        deposits=deposits,
        pixel_truth=pixel_truth,
        strip_hits=strip_hits,
        charged=Charged.joined(
            _followed(followed, source, particles), _untouched(particles, rest, collisions)
        ),
    )


def _followed(followed: Rows, source: Array, particles: Particles) -> Charged:
    """`source` is each row's generator particle, or -1 if Geant4 made it."""
    rows = followed.rows
    origin, vertex = origin_and_vertex(particles, source)
    birthplace = np.unique(rows["z"], return_inverse=True)[1]
    return Charged(
        event=parents_of(followed.offsets),
        pdg=rows["pdg"],
        charge=rows["charge"].astype(np.float64),
        momentum=np.column_stack([rows[axis] for axis in ("px", "py", "pz")]),
        position=np.column_stack([rows[axis] for axis in "xyz"]),
        end_radius=rows["end"],
        origin=np.where(source < 0, np.int8(Origin.SECONDARY), origin),
        truth_vertex=np.where(source < 0, _FIRST_SECONDARY_VERTEX + birthplace, vertex),
        particle=places_of(followed.offsets),
    )


def _untouched(particles: Particles, index: Array, collisions: Array) -> Charged:
    origin, vertex = origin_and_vertex(particles, index)
    moved = collisions[particles.event[index]]
    end = np.hypot(*(particles.decay_position[index] + moved)[:, :2].T)
    return Charged(
        event=particles.event[index],
        pdg=particles.pdg[index],
        charge=particles.charge[index].astype(np.float64),
        momentum=particles.momentum[index, :3],
        position=particles.position[index] + moved,
        end_radius=np.where(particles.final[index], np.inf, end),
        origin=origin,
        truth_vertex=vertex,
    )
