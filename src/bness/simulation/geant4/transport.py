"""Runs events through Geant4 in a child process.

The rows that pass between the two processes are in GeV and mm, about the origin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from bness.detector.pixels import Pixels
from bness.detector.surfaces import Cylinder, Ring, Sensor
from bness.simulation.child_process import Program
from bness.simulation.geant4.data import environment
from bness.support.arrays import Array
from bness.support.errors import require

_MOTION = [(name, np.float64) for name in ("x", "y", "z", "px", "py", "pz")]

PRIMARY = np.dtype([("pdg", np.int64), ("charge", np.float64), *_MOTION, ("length", np.float64)])
"""A particle to inject. A finite length makes it a stand-in, which stops after that path."""

DEPOSIT = np.dtype([("layer", np.int8), ("pixel", np.int32), ("mev", np.float32)])
"""The energy left in one pixel, before any threshold."""

CHARGED = np.dtype(
    [("row", np.int32), ("pdg", np.int32), ("charge", np.int8), *_MOTION, ("end", np.float64)]
)
"""A charged particle as it was born, and the radius where it ended: infinite if it got out.

``row`` is its place among the event's primaries, or -1 if Geant4 made it.
"""

PIXEL_TRUTH = np.dtype([("layer", np.int8), ("pixel", np.int32), ("particle", np.int32)])
"""A pixel that a particle went through. That is given by its place among the event's `CHARGED`."""

STRIP_HIT = np.dtype(
    [("sheet", np.int16), ("particle", np.int32), *((axis, np.float32) for axis in "xyz")]
)
"""Where a charged particle met one of `Apparatus.sheets`. It is -1 if it is not among `CHARGED`."""

MIN_TRACK_ENERGY = 0.1
"""Charged particles with less kinetic energy are not reported."""
_CLEARANCE = 25.0


@dataclass(frozen=True)
class Apparatus:
    """All that Geant4 builds."""

    pixels: Pixels
    field: float
    sheets: tuple[Cylinder | Ring, ...] = ()
    """The tracker's surfaces outside the pixels. With any, hits come with their true particles."""

    @property
    def built(self) -> list[object]:
        """As JSON, and without what only the readout decides."""
        sheets = [(sheet.outline, isinstance(sheet, Sensor)) for sheet in self.sheets]
        return [self.field, self.pixels.built, sheets]

    @property
    def envelope(self) -> tuple[float, float]:
        """Radius and half-length of the simulated volume. Particles that leave it are gone."""
        corners = [self.pixels.envelope]
        for sheet in self.sheets:
            (_, radius), (_, length) = sheet.outline
            corners.append((radius + _CLEARANCE, length + _CLEARANCE))
        return max(radius for radius, _ in corners), max(length for _, length in corners)


class Transported(NamedTuple):
    """Geant4's account of one event."""

    deposits: Array
    charged: Array
    pixel_truth: Array
    strip_hits: Array


def check_installation() -> dict[str, str]:
    """Geant4's environment. It refuses, with the remedy, if the package or the data are missing."""
    if find_spec("geant4_pybind") is None:
        require("geant4_pybind", "geant4")
    return environment()


_GEANT4 = Program("Geant4", f"{__package__}.child", check_installation, r"EEEE -+\n((?:.*\n){3})")


def transport(
    apparatus: Apparatus, events: Sequence[tuple[int, Array]], names: Sequence[str]
) -> list[Transported]:
    """Simulate events, given each one's seed and `PRIMARY` rows.

    `names` says what to call each event if Geant4 crashes on it.
    """
    with_seeds = [
        f"{name}, whose Geant4 seed is {seed}"
        for name, (seed, _) in zip(names, events, strict=True)
    ]
    return _GEANT4.run(apparatus, events, with_seeds)
