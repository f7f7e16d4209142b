"""The pixel barrel that the Geant4 engine builds. `presets/pixel4.toml` explains each key."""

import math
from itertools import pairwise
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from bness.support.settings import Settings

MAX_PIXEL_LAYERS = 30
MAX_PIXELS = 2**31 - 1
"""Geant4 numbers the pixels of one layer with a 32-bit integer."""
MAX_SIZE = 10_000.0
RADIATION_LENGTHS = {
    "silicon": 93.7,
    "beryllium": 352.8,
    "carbon": 213.5,
    "aluminium": 88.97,
    "copper": 14.36,
}
"""In mm, at the densities of Geant4's materials."""


class PixelLayer(Settings):
    """A silicon cylinder cut into pixels, between two passive cylinders. Lengths are in mm."""

    radius: float = Field(gt=0, le=MAX_SIZE)
    half_length: float = Field(gt=0, le=MAX_SIZE)
    thickness: PositiveFloat
    pitch_phi: float = Field(ge=0.001)
    pitch_z: float = Field(ge=0.001)
    passive_inside: NonNegativeFloat = 0.0
    passive_outside: NonNegativeFloat = 0.0

    @property
    def shape(self) -> tuple[int, int]:
        """Pixels around and along the beam. The pitches stretch a little to fit whole numbers."""
        return (
            round(2 * math.pi * self.radius / self.pitch_phi),
            round(2 * self.half_length / self.pitch_z),
        )

    @property
    def surfaces(self) -> tuple[float, float, float, float]:
        """Radii where the inner passive cylinder, the sensor and the outer one begin and end."""
        inner, outer = self.radius - self.thickness / 2, self.radius + self.thickness / 2
        return inner - self.passive_inside, inner, outer, outer + self.passive_outside

    @model_validator(mode="after")
    def _is_buildable(self) -> Self:
        around, along = self.shape
        if self.surfaces[0] <= 0:
            raise ValueError(f"at radius {self.radius:g} mm its material reaches the beam line")
        if around < 8 or along < 1:
            raise ValueError("its pixels are larger than the layer. Pitches are in mm")
        if around * along > MAX_PIXELS:
            raise ValueError(
                f"has {around * along:.3g} pixels, and the limit is {MAX_PIXELS:.3g} a layer"
            )
        return self


class Pixels(Settings):
    """The ``[pixels]`` table of a detector file."""

    layers: tuple[PixelLayer, ...] = Field(min_length=2, max_length=MAX_PIXEL_LAYERS)
    threshold_mev: PositiveFloat
    passive_material: Literal["silicon", "beryllium", "carbon", "aluminium", "copper"] = "silicon"
    gas: Literal["air", "vacuum"] = "air"
    stored_cone: float = Field(0.25, gt=0, le=1.5)
    library_events: int = Field(500, ge=10, le=20_000)
    wrong_hit_rphi: NonNegativeFloat = 0.0
    wrong_hit_z: NonNegativeFloat = 0.0

    @model_validator(mode="after")
    def _layers_nest(self) -> Self:
        for number, (inner, outer) in enumerate(pairwise(self.layers), 1):
            if outer.radius <= inner.radius:
                raise ValueError(
                    f"layers must be listed from the beam outwards, but layer {number + 1} at "
                    f"{outer.radius:g} mm follows one at {inner.radius:g} mm"
                )
            if outer.surfaces[0] < inner.surfaces[-1]:
                raise ValueError(
                    f"layers {number} and {number + 1} overlap: with their passive material, one "
                    f"ends at {inner.surfaces[-1]:g} mm and the next begins at "
                    f"{outer.surfaces[0]:g} mm"
                )
        return self

    @property
    def geometry(self) -> dict[str, Any]:
        """All that decides which pixels a particle fires."""
        physical = {"layers", "threshold_mev", "passive_material", "gas"}
        return self.model_dump(mode="json", include=physical)

    @property
    def envelope(self) -> tuple[float, float]:
        """Radius and half-length of the simulated volume. Particles that leave it are gone."""
        return (
            self.layers[-1].surfaces[-1] + 25.0,
            max(layer.half_length for layer in self.layers) + 25.0,
        )
