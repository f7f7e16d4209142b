"""The cylinders and disks that a detector is built from. Lengths are in mm.

`Cylinder` and `Ring` hold only shape and material, so that any engine can build them. `Layer` and
`Disk` add what the parametric tracker needs to know of their sensors.
"""

import math
from typing import NamedTuple, Self, TypeAlias

from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from bness.detector.jets import Fraction
from bness.support.settings import Settings

SET_BY_PITCH = {
    "pitch_phi": ("resolution_rphi", "merge_rphi"),
    "pitch_z": ("resolution_z", "resolution_z_inclined", "merge_z"),
    "pitch_r": ("resolution_r", "merge_r"),
}
"""The keys that each pitch stands for."""
_PITCHES_IN_RPHI = 5.0
"""A pitch over its resolution. With shared charge, ATLAS's 50 micron pixels measure to 10."""
_PITCHES_ALONG = math.sqrt(12)
SILICON_X0 = 93.7
THINNEST_SHEET = 0.002

Outline: TypeAlias = tuple[tuple[float, float], tuple[float, float]]
"""The ranges of radius and of |z| that a part takes up."""


def _thickness(material: float) -> float:
    return max(material * SILICON_X0, THINNEST_SHEET)


class Cylinder(Settings):
    """A thin tube about the beam, centred on the detector."""

    radius: PositiveFloat
    half_length: PositiveFloat
    material: Fraction
    """In radiation lengths, at right angles to the surface."""

    @property
    def outline(self) -> Outline:
        """As a sheet of silicon that begins at its radius."""
        return (self.radius, self.radius + _thickness(self.material)), (0.0, self.half_length)


class Ring(Settings):
    """A pair of thin flat rings about the beam, one at +z and one at -z."""

    z: PositiveFloat
    inner_radius: PositiveFloat
    outer_radius: PositiveFloat
    material: Fraction
    """In radiation lengths, at right angles to the surface."""

    @model_validator(mode="after")
    def _has_a_width(self) -> Self:
        if self.outer_radius <= self.inner_radius:
            raise ValueError(
                f"outer_radius is {self.outer_radius:g} mm, which is not past inner_radius, "
                f"{self.inner_radius:g} mm"
            )
        return self

    @property
    def outline(self) -> Outline:
        """As a sheet of silicon that begins at its z."""
        return (self.inner_radius, self.outer_radius), (self.z, self.z + _thickness(self.material))

    def cuts(self, cylinder: Cylinder) -> bool:
        """Whether the two would have to pass through each other."""
        between = self.inner_radius < cylinder.radius < self.outer_radius
        return between and self.z < cylinder.half_length


class Readout(NamedTuple):
    """What a sensor does in one of its two directions."""

    resolution: float
    merge: float
    """Hits closer than this merge. It is 0 where they are taken never to."""


class Sensor(Settings):
    """What barrel layers and disks have in common.

    Each direction has either a pitch, or a resolution and perhaps a distance for merging.
    """

    pitch_phi: PositiveFloat | None = None
    resolution_rphi: PositiveFloat | None = None
    efficiency: Fraction = 1.0
    silicon: bool = True
    merge_rphi: NonNegativeFloat = 0.0
    noise: NonNegativeFloat = 0.0
    """Hits for each mm^2 that no simulated particle makes, and that a track can take by mistake."""

    @model_validator(mode="after")
    def _has_one_readout(self) -> Self:
        for pitch, keys in SET_BY_PITCH.items():
            if pitch not in type(self).model_fields:
                continue
            given = [key for key in keys if getattr(self, key)]
            if getattr(self, pitch) and given:
                raise ValueError(f"{pitch} sets {given[0]}, so give only one of the two")
            if not (getattr(self, pitch) or getattr(self, keys[0])):
                raise ValueError(f"{keys[0]} or {pitch} is required")
        return self

    @property
    def across(self) -> Readout:
        """In r-phi."""
        return _readout(self.pitch_phi, _PITCHES_IN_RPHI, self.resolution_rphi, self.merge_rphi)


def _readout(pitch: float | None, pitches: float, given: float | None, merge: float) -> Readout:
    if pitch:
        return Readout(pitch / pitches, pitch)
    assert given is not None
    return Readout(given, merge)


class Layer(Sensor, Cylinder):
    """A barrel layer, which measures r-phi and z."""

    pitch_z: PositiveFloat | None = None
    resolution_z: PositiveFloat | None = None
    resolution_z_inclined: PositiveFloat | None = None
    """For tracks past 45 degrees, whose clusters span several pixels. By default no different."""
    merge_z: NonNegativeFloat = 0.0

    @property
    def along(self) -> Readout:
        """In z."""
        return _readout(self.pitch_z, _PITCHES_ALONG, self.resolution_z, self.merge_z)


class Disk(Sensor, Ring):
    """An end-cap disk on each side, which measures r-phi and r."""

    pitch_r: PositiveFloat | None = None
    resolution_r: PositiveFloat | None = None
    merge_r: NonNegativeFloat = 0.0

    @property
    def along(self) -> Readout:
        """In r."""
        return _readout(self.pitch_r, _PITCHES_ALONG, self.resolution_r, self.merge_r)
