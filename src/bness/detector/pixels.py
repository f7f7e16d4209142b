"""The pixel detector that the Geant4 engine builds. `presets/pixel-full.toml` explains each key."""

import math
from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from bness.detector.jets import Fraction
from bness.detector.sensors import PixelDisk, PixelLayer
from bness.detector.surfaces import SILICON_X0
from bness.support.settings import Settings

MAX_PIXEL_LAYERS = 30
"""Barrel layers and disks together."""
MAX_NOISE_HITS = 50_000
"""In the whole detector, for each event."""
RADIATION_LENGTHS = {
    "silicon": SILICON_X0,
    "beryllium": 352.8,
    "carbon": 213.5,
    "aluminium": 88.97,
    "copper": 14.36,
}
"""In mm, at the densities of Geant4's materials."""

_BUILT = {"layers", "disks", "beam_pipe_radius", "beam_pipe_material", "passive_material", "gas"}
_READ_OUT = {"threshold_mev", "dead_fraction", "noise"}
_STAVE_KEYS = ("staves", "tilt", "overlap")


def _overlap(first: tuple[float, float], second: tuple[float, float]) -> bool:
    return first[0] < second[1] and second[0] < first[1]


class Pixels(Settings):
    """The ``[pixels]`` table of a detector file."""

    layers: tuple[PixelLayer, ...] = Field(min_length=2, max_length=MAX_PIXEL_LAYERS)
    disks: tuple[PixelDisk, ...] = ()
    beam_pipe_radius: NonNegativeFloat = 0.0
    beam_pipe_material: Fraction = 0.0
    """Radiation lengths of beryllium, outwards from the pipe's radius. There is vacuum inside."""
    threshold_mev: PositiveFloat
    dead_fraction: float = Field(0.0, ge=0, lt=1)
    noise: Fraction = 0.0
    """The chance that a pixel fires by itself in an event."""
    passive_material: Literal["silicon", "beryllium", "carbon", "aluminium", "copper"] = "silicon"
    gas: Literal["air", "vacuum"] = "air"
    stored_cone: float = Field(0.25, gt=0, le=1.5)
    library_events: int = Field(500, ge=10, le=20_000)
    wrong_hit_rphi: NonNegativeFloat = 0.0
    wrong_hit_z: NonNegativeFloat = 0.0

    @property
    def sensors(self) -> tuple[PixelLayer | PixelDisk, ...]:
        """In the order of a hit's ``layer``."""
        return (*self.layers, *self.disks)

    @property
    def beam_pipe(self) -> tuple[float, float]:
        """Its inner and outer radius."""
        wall = self.beam_pipe_material * RADIATION_LENGTHS["beryllium"]
        return self.beam_pipe_radius, self.beam_pipe_radius + wall

    def faces(self, disk: PixelDisk) -> tuple[float, float, float]:
        """The z where a disk's sensor begins and ends, and where its passive material ends."""
        rest = disk.material - disk.thickness / RADIATION_LENGTHS["silicon"]
        back = disk.z + disk.thickness / 2
        return back - disk.thickness, back, back + rest * RADIATION_LENGTHS[self.passive_material]

    def _outlines(self) -> Iterator[tuple[str, tuple[float, float], tuple[float, float]]]:
        """The name of each part, and the ranges of radius and of |z| that it takes up."""
        for number, layer in enumerate(self.layers, 1):
            yield f"layer {number}", layer.extent, (0.0, layer.half_length)
        for number, disk in enumerate(self.disks, 1):
            front, _, back = self.faces(disk)
            yield f"disk {number}", (disk.inner_radius, disk.outer_radius), (front, back)

    @model_validator(mode="after")
    def _layers_nest(self) -> Self:
        for number, (inner, outer) in enumerate(pairwise(self.layers), 1):
            if outer.radius <= inner.radius:
                raise ValueError(
                    f"layers must be listed from the beam outwards, but layer {number + 1} at "
                    f"{outer.radius:g} mm follows one at {inner.radius:g} mm"
                )
            if outer.extent[0] < inner.extent[1]:
                raise ValueError(
                    f"layers {number} and {number + 1} overlap: with their passive material, one "
                    f"ends at {inner.extent[1]:g} mm and the next begins at "
                    f"{outer.extent[0]:g} mm"
                )
        return self

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if len(self.sensors) > MAX_PIXEL_LAYERS:
            raise ValueError(
                f"has {len(self.sensors)} layers and disks, and the limit is {MAX_PIXEL_LAYERS}"
            )
        if bool(self.beam_pipe_radius) != bool(self.beam_pipe_material):
            raise ValueError("a beam pipe needs both beam_pipe_radius and beam_pipe_material")
        for number, disk in enumerate(self.disks, 1):
            _, sensor_end, material_end = self.faces(disk)
            if material_end < sensor_end:
                raise ValueError(f"the sensor of disk {number} alone is more than its material")
        parts = [*self._outlines(), ("the beam pipe", (0.0, self.beam_pipe[1]), (0.0, math.inf))]
        for (name, radii, z), (other_name, other_radii, other_z) in combinations(parts, 2):
            if _overlap(radii, other_radii) and _overlap(z, other_z):
                raise ValueError(f"{name} runs into {other_name}")
        return self

    @model_validator(mode="after")
    def _noise_is_bounded(self) -> Self:
        hits = self.noise * sum(math.prod(sensor.shape) for sensor in self.sensors)
        if hits > MAX_NOISE_HITS:
            raise ValueError(
                f"noise would fire {hits:,.0f} pixels an event, and the limit is {MAX_NOISE_HITS:,}"
            )
        return self

    @property
    def built(self) -> dict[str, Any]:
        """All that Geant4 builds. Parts that the detector lacks are not named."""
        content = self.model_dump(mode="json", include=_BUILT)
        content["layers"] = [
            {key: value for key, value in layer.items() if value or key not in _STAVE_KEYS}
            for layer in content["layers"]
        ]
        return {key: value for key, value in content.items() if value}

    @property
    def geometry(self) -> dict[str, Any]:
        """All that decides which pixels fire."""
        return self.built | self.model_dump(include=_READ_OUT, exclude_defaults=True)

    @property
    def envelope(self) -> tuple[float, float]:
        """Radius and half-length of the simulated volume. Particles that leave it are gone."""
        _, radii, lengths = zip(*self._outlines(), strict=True)
        return max(high for _, high in radii) + 25.0, max(high for _, high in lengths) + 25.0

    @property
    def symmetry(self) -> int:
        """In how many equal turns about the beam all staves fall on staves. 0 without any."""
        return math.gcd(*(layer.staves for layer in self.layers))

    @property
    def is_plain_barrel(self) -> bool:
        """Whether it has only cylinders, so that a particle crosses them once and in order."""
        return not (self.disks or self.symmetry)
