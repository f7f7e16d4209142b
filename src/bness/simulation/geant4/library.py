"""Pile-up: minimum-bias collisions that go through Geant4 once, and are reused turned about."""

import hashlib
import json
import logging
import zipfile
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from bness.detector.description import Detector
from bness.detector.pixels import Pixels
from bness.detector.surfaces import Sensor
from bness.simulation.fast.pileup import collision_points
from bness.simulation.fingerprint import simulation_fingerprint
from bness.simulation.geant4.showers import Rows, Showers, shower
from bness.simulation.geant4.transport import Apparatus
from bness.simulation.generators.processes import MINIMUM_BIAS
from bness.simulation.generators.pythia import generate
from bness.support.arrays import Array, offsets_of
from bness.support.files import cache_folder, whole_file
from bness.tracking.charged import Charged

_MIN_TRACK_PT = 0.2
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


def _path(detector: Detector, apparatus: Apparatus) -> Path:
    """The name holds all that decides the content, so no library serves another detector."""
    decisive = [
        simulation_fingerprint(),
        detector.field,
        detector.beams.model_dump(exclude={"pileup"}),
        apparatus.pixels.built,
        apparatus.pixels.library_events,
        [(sheet.outline, isinstance(sheet, Sensor)) for sheet in apparatus.sheets],
    ]
    digest = hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()[:20]
    return cache_folder() / "pileup" / f"{digest}.npz"


def _simulated(detector: Detector, apparatus: Apparatus) -> Showers:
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
    stiff = np.hypot(*showers.charged.momentum[:, :2].T) > _MIN_TRACK_PT
    return replace(showers, charged=showers.charged.take(stiff))


def library(detector: Detector, apparatus: Apparatus) -> Showers:
    """The detector's library, from the cache, or simulated now and stored there."""
    path = _path(detector, apparatus)
    names = [field.name for field in fields(Charged)]
    with (
        suppress(OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile),
        np.load(path) as stored,
    ):
        tables = {name: Rows(stored[name], stored[f"{name}_offsets"]) for name in _TABLES}
        return Showers(**tables, charged=Charged(*(stored[name] for name in names)))
    logging.getLogger("bness").info(
        f"Simulating {apparatus.pixels.library_events} collisions for pile-up, once for this "
        f"detector. They are kept in {path.parent}."
    )
    showers = _simulated(detector, apparatus)
    with whole_file(path) as partial, partial.open("wb") as file:
        columns = {name: getattr(showers.charged, name) for name in names}
        for name in _TABLES:
            columns[name], columns[f"{name}_offsets"] = getattr(showers, name)
        np.savez(file, **columns)
    return showers
