"""The surfaces that ACTS measures on: each stave, cylinder and side of a disk is a module.

A module's two coordinates are ACTS's: across and along a stave from its middle, r-phi and z on a
cylinder, and r and phi on a disk.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bness.detector.description import Detector, tracker_of, with_own_pixels
from bness.detector.sensors import PixelDisk, PixelLayer
from bness.detector.surfaces import Cylinder, Outline, Ring, Sensor
from bness.simulation.geant4.showers import apparatus_of
from bness.support.arrays import Array

MEASUREMENT = np.dtype(
    [("module", np.int32), ("place", np.float64, 2), ("variance", np.float64, 2)]
)
"""A cluster, or a part of one, in its module's coordinates."""


@dataclass(frozen=True)
class Part:
    """A layer, a pair of disks, or a passive surface."""

    surface: Cylinder | Ring
    """Its place and all its material."""
    pixels: PixelLayer | PixelDisk | None = None
    layer: int = -1
    """The pixels' place among the sensors."""
    dead_fraction: float = 0.0
    threshold_mev: float = 0.0

    @property
    def measures(self) -> bool:
        return isinstance(self.surface, Sensor)

    @property
    def staves(self) -> int:
        return self.pixels.staves if isinstance(self.pixels, PixelLayer) else 0

    @property
    def modules(self) -> int:
        """Of a disk, the one at -z comes first."""
        return 2 if isinstance(self.surface, Ring) else self.staves or 1

    @property
    def outline(self) -> Outline:
        """Of its modules, which have no thickness."""
        surface = self.surface
        if isinstance(surface, Ring):
            return (surface.inner_radius, surface.outer_radius), (surface.z, surface.z)
        radii = surface.radius, surface.radius
        if self.staves and isinstance(self.pixels, PixelLayer):
            bare = {"thickness": 0.0, "passive_inside": 0.0, "passive_outside": 0.0}
            radii = self.pixels.model_copy(update=bare).extent
        return radii, (0.0, surface.half_length)


def parts_of(detector: Detector) -> tuple[Part, ...]:
    """The pixels' sensors, then the sheets that Geant4 builds outside them, and the beam pipe."""
    apparatus = apparatus_of(detector, for_fitting=True)
    pixels = apparatus.pixels
    tracker = tracker_of(with_own_pixels(detector))
    surfaces: list[Cylinder | Ring] = [*tracker.layers[: len(pixels.layers)]]
    surfaces += tracker.disks[: len(pixels.disks)]
    readout = pixels.model_dump(include={"dead_fraction", "threshold_mev"})
    parts = [
        Part(surfaces[layer], sensor, layer=layer, **readout)
        for layer, sensor in enumerate(pixels.sensors)
    ]
    parts += map(Part, apparatus.sheets)
    if pixels.beam_pipe_radius:
        radius = sum(pixels.beam_pipe) / 2
        length = pixels.layers[0].half_length
        parts.append(
            Part(Cylinder(radius=radius, half_length=length, material=pixels.beam_pipe_material))
        )
    return tuple(parts)


class Spots(NamedTuple):
    """Points on one part. Places in the transverse plane are complex numbers."""

    plane: Array
    z: Array
    module: Array
    """Counted within the part."""
    place: Array
    """Rows of the module's coordinates."""


def on_thin_surface(surface: Cylinder | Ring, phi: Array, along: Array) -> Spots:
    """`along` is z on a cylinder. On a disk it is the radius, with the sign of z."""
    direction = np.exp(1j * phi)
    phi = np.angle(direction)
    if isinstance(surface, Ring):
        radius = np.abs(along)
        side = (along > 0).astype(np.int64)
        z = np.copysign(surface.z, along)
        return Spots(radius * direction, z, side, np.column_stack([radius, phi]))
    place = np.column_stack([surface.radius * phi, along])
    return Spots(surface.radius * direction, along, np.zeros(len(phi), np.int64), place)


def on_pixels(part: Part, first_pixel: Array, across: Array, along: Array) -> Spots:
    """The points that lie so many pitches from the middles of some pixels."""
    sensor = part.pixels
    assert sensor is not None
    around, rows = sensor.shape
    row, cell = np.divmod(first_pixel, around)
    if isinstance(sensor, PixelDisk):
        side, ring = np.divmod(row, rows // 2)
        width = sensor.outer_radius - sensor.inner_radius
        radius = sensor.inner_radius + width * (ring + along + 0.5) / (rows // 2)
        phi = 2 * np.pi * (cell + across + 0.5) / around
        return on_thin_surface(part.surface, phi, radius * (2 * side - 1))
    z = sensor.half_length * (2 * (row + along + 0.5) / rows - 1)
    if not sensor.staves:
        return on_thin_surface(part.surface, 2 * np.pi * (cell + across + 0.5) / around, z)
    low, high = sensor.edges
    stave, cell = np.divmod(cell, around // sensor.staves)
    u = low + (high - low) * (cell + across + 0.5) / (around // sensor.staves)
    plane = (sensor.radius + 1j * sensor.normal * u) * np.exp(2j * np.pi * stave / sensor.staves)
    return Spots(plane, z, stave, np.column_stack([u - (low + high) / 2, z]))


def measurements(part: Part, first_module: int, spots: Spots, errors: Array) -> Array:
    """`MEASUREMENT` rows, from rows of the errors across and along, in mm."""
    rows = np.empty(len(errors), MEASUREMENT)
    rows["module"] = first_module + spots.module
    rows["place"] = spots.place
    if isinstance(part.surface, Ring):
        errors = np.column_stack([errors[:, 1], errors[:, 0] / np.abs(spots.plane)])
    rows["variance"] = errors**2
    return rows
