"""Pile-up: minimum-bias collisions that go through Geant4 once, and are reused turned about."""

from dataclasses import dataclass, fields
from functools import partial
from typing import Self

import numpy as np

from bness.detector.description import Detector
from bness.detector.pixels import Pixels
from bness.events.model import Columns
from bness.simulation.fast.pileup import collision_points
from bness.simulation.geant4.showers import Rows, Showers, shower
from bness.simulation.geant4.transport import Apparatus
from bness.simulation.generators.processes import MINIMUM_BIAS
from bness.simulation.generators.pythia import generate
from bness.simulation.kept import kept_library
from bness.support.arrays import Array, offsets_of
from bness.tracking.charged import Charged

_MIN_TRACK_PT = 0.2
_OF_CHARGED = [field.name for field in fields(Charged)]
_TABLES = ("deposits", "pixel_truth", "strip_hits")


@dataclass(frozen=True)
class Draws:
    """The library collisions that join each event, flat."""

    offsets: Array
    collision: Array
    angle: Array
    """How far each is turned about the beam."""
    flipped: Array
    """Whether each is mirrored in z, which leaves a solenoid's field as it is."""

    @classmethod
    def as_made(cls, events: int) -> Self:
        """Each event has the collision of its own number, as that was simulated."""
        return cls(
            offsets=np.arange(events + 1),
            collision=np.arange(events),
            angle=np.zeros(events),
            flipped=np.zeros(events, bool),
        )


def draw(mean: float, events: int, pixels: Pixels, rng: np.random.Generator) -> Draws:
    """A Poisson number of collisions for each event, turned so that staves fall on staves."""
    offsets = offsets_of(rng.poisson(mean, events))
    total = offsets[-1]
    angle = rng.uniform(0, 2 * np.pi, total)
    if pixels.symmetry:
        angle -= angle % (2 * np.pi / pixels.symmetry)
    collision = rng.integers(pixels.library_events, size=total)
    return Draws(offsets, collision, angle, rng.random(total) < 0.5)


def _simulated(detector: Detector, apparatus: Apparatus) -> Columns:
    count = apparatus.pixels.library_events
    rng = np.random.default_rng(0)
    particles = generate(MINIMUM_BIAS, detector.beams, count, rng).particles
    collisions = collision_points(detector.beams, count, rng)
    names = [f"event {number} of the pile-up library" for number in range(count)]
    showers = shower(
        particles,
        wanted=np.ones(len(particles.pdg), bool),
        collisions=collisions,
        apparatus=apparatus,
        rng=rng,
        names=names,
    )
    stiff = showers.charged.take(np.hypot(*showers.charged.momentum[:, :2].T) > _MIN_TRACK_PT)
    arrays = {name: getattr(stiff, name) for name in _OF_CHARGED}
    for name in _TABLES:
        arrays[name], arrays[f"{name}_offsets"] = getattr(showers, name)
    return arrays


def library(detector: Detector, apparatus: Apparatus) -> Showers:
    """The detector's library. None serves another detector."""
    decisive = [*apparatus.built, detector.beams.model_dump(exclude={"pileup"})]
    count = apparatus.pixels.library_events
    arrays = kept_library(decisive, count, partial(_simulated, detector, apparatus))
    tables = {name: Rows(arrays[name], arrays[f"{name}_offsets"]) for name in _TABLES}
    return Showers(**tables, charged=Charged(*(arrays[name] for name in _OF_CHARGED)))
