"""The ``[tracker]`` table of a detector file. `presets/lhc.toml` explains each key."""

from itertools import pairwise, product
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from bness.detector.jets import Fraction
from bness.detector.surfaces import Cylinder, Disk, Layer, Ring
from bness.support.settings import Settings

MAX_LAYERS = 120
"""Of each kind: barrel layers, disks, and the passive ones of either shape."""


class ClusterCounting(Settings):
    """A volume of gas in which the clusters of ionisation along a track are counted."""

    inner_radius: PositiveFloat
    outer_radius: PositiveFloat
    half_length: PositiveFloat
    clusters_per_mm: float = Field(gt=0, le=100)
    """For a particle at the minimum of ionisation."""
    plateau: float = Field(1.4, gt=1.1, le=2)
    """The count for the fastest particles, over that at the minimum."""
    efficiency: float = Field(1.0, gt=0, le=1)
    """The share of the clusters that are counted."""

    @model_validator(mode="after")
    def _has_a_width(self) -> Self:
        if self.outer_radius <= self.inner_radius:
            raise ValueError("outer_radius must be larger than inner_radius")
        return self


class Timing(Settings):
    """A closed cylinder that measures when a particle arrives."""

    radius: PositiveFloat
    half_length: PositiveFloat
    resolution_ps: PositiveFloat


class Background(Settings):
    """The hits that the beams leave in silicon, which fall as a power of the radius."""

    hits_per_mm2: NonNegativeFloat
    """At `radius`, within the time that a sensor adds up."""
    radius: PositiveFloat
    falloff: float = Field(ge=0, le=10)


class Tracker(Settings):
    """The surfaces of a tracker, and how its tracks are found."""

    layers: tuple[Layer, ...] = Field(min_length=3, max_length=MAX_LAYERS)
    disks: tuple[Disk, ...] = Field((), max_length=MAX_LAYERS)
    passive_layers: tuple[Cylinder, ...] = Field((), max_length=MAX_LAYERS)
    passive_disks: tuple[Ring, ...] = Field((), max_length=MAX_LAYERS)
    beam_pipe_radius: PositiveFloat
    beam_pipe_material: Fraction
    min_pt: float = Field(ge=0.05)
    max_eta: float = Field(gt=0, le=6)
    max_d0: PositiveFloat | None = None
    min_hits: int = Field(ge=3)
    efficiency: Fraction
    silicon_efficiency: Fraction = 1.0
    min_silicon_hits: int = Field(3, ge=0)
    min_gas_hits: int = Field(0, ge=0)
    merge_loss: Fraction = 0.0
    hole_loss: Fraction = 0.0
    hit_chi2: float | None = Field(None, ge=4, le=100)
    soft_particles: NonNegativeFloat = 0.0
    hit_tail_fraction: Fraction = 0.0
    material_effects: Literal["gaussian", "full"] = "gaussian"
    floor_d0: NonNegativeFloat = 0.0
    floor_z0: NonNegativeFloat = 0.0
    floor_qpt: NonNegativeFloat = 0.0
    floor_pt: Fraction = 0.0
    tail_fraction: Fraction = 0.0
    tail_width: float = Field(3.0, ge=1)
    error_scale: PositiveFloat = 1.0
    error_spread: Fraction = 0.0
    fake_rate: Fraction = 0.0
    interactions: NonNegativeFloat = 1.0
    nuclear_per_x0: float = Field(0.2, ge=0, le=1)
    """Interaction lengths in a radiation length. The default is silicon's: 9.37 cm / 46.5 cm."""
    material_in_front: Fraction = 0.5
    ideal: bool = False
    cluster_counting: ClusterCounting | None = None
    timing: Timing | None = None
    background: Background | None = None

    @model_validator(mode="after")
    def _is_buildable(self) -> Self:
        radii = [self.beam_pipe_radius, *(layer.radius for layer in self.layers)]
        for inner, outer in pairwise(radii):
            if outer <= inner:
                raise ValueError(
                    f"radii must rise from the beam pipe outwards, but {outer} follows {inner}"
                )
        for disk, layer in product(self.disks, self.layers):
            if disk.cuts(layer):
                raise ValueError(
                    f"the disk at z = {disk.z:g} mm cuts through the layer at radius "
                    f"{layer.radius:g} mm, which reaches to z = {layer.half_length:g} mm"
                )
        for ring in (*self.disks, *self.passive_disks):
            if ring.inner_radius < self.beam_pipe_radius:
                raise ValueError(f"the disk at z = {ring.z:g} mm reaches into the beam pipe")
        return self
