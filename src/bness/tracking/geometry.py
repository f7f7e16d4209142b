"""A tracker's surfaces as a table for kernels, and where a helix crosses them."""

import math
from functools import lru_cache

import numpy as np

from bness.detector.surfaces import Cylinder, Disk, Layer, Ring
from bness.detector.tracker import Tracker
from bness.reco.helix import path_to_radius
from bness.reco.jit import exact_inner_kernel, inner_kernel
from bness.support.arrays import Array

ON_A_SURFACE = 1e-6
"""In mm. Far above rounding, which differs between processors and so must decide no hit."""

_SHAPE = ("disk", "place", "low", "high", "material")
_SENSOR = ("efficiency", "silicon", "noise", "sigma_across", "merge_across")
_ALONG = ("sigma_along", "sigma_inclined", "merge_along")
SURFACE = np.dtype([(name, np.float64) for name in _SHAPE + _SENSOR + _ALONG])
"""A cylinder is at the radius ``place`` and has |z| below ``high``. A disk is at |z| = ``place``
and has radii from ``low`` to ``high``. "Across" is r-phi, and "along" is the other direction."""

CROSSING = np.dtype(
    [
        ("surface", np.int64),
        ("path", np.float64),  # Transverse, from the perigee.
        ("radius", np.float64),
        ("material", np.float64),  # In radiation lengths, along the track.
        ("stretch", np.float64),  # How far a hit moves along the surface for each mm of z.
        ("fired", np.bool_),
        ("merged", np.int8),  # 1 with a softer particle's hit, 2 with a harder one's.
        ("across", np.float64),  # How far the hit is from the helix: to its left, and in z.
        ("up", np.float64),
        ("x", np.float64),  # Where the helix is. Filled only where hits can be confused.
        ("y", np.float64),
        ("along", np.float64),
    ],
    align=True,
)
"""A helix on a surface, and the hit that its particle leaves there."""


def _row(surface: Cylinder | Ring) -> tuple[float, ...]:
    if isinstance(surface, Ring):
        shape = (1.0, surface.z, surface.inner_radius, surface.outer_radius, surface.material)
    else:
        shape = (0.0, surface.radius, 0.0, surface.half_length, surface.material)
    if not isinstance(surface, Layer | Disk):
        return shape + (0.0,) * len(_SENSOR + _ALONG)
    resolution, merge = surface.along
    inclined = surface.resolution_z_inclined if isinstance(surface, Layer) else None
    along = (resolution, inclined or resolution, merge)
    return (*shape, surface.efficiency, surface.silicon, surface.noise, *surface.across, *along)


@lru_cache(maxsize=16)
def surface_table(tracker: Tracker) -> Array:
    """A `SURFACE` for the beam pipe, and for each layer and disk, passive ones too."""
    pipe = Cylinder(
        radius=tracker.beam_pipe_radius, half_length=1e9, material=tracker.beam_pipe_material
    )
    cylinders: list[Cylinder] = [pipe, *tracker.layers, *tracker.passive_layers]
    rings: list[Ring] = [*tracker.disks, *tracker.passive_disks]
    cylinders.sort(key=lambda cylinder: cylinder.radius)
    rings.sort(key=lambda ring: ring.z)
    return np.array([*map(_row, cylinders), *map(_row, rings)], SURFACE)


@exact_inner_kernel
def _chord(rho: float, path: float) -> float:
    half = 0.5 * rho * path
    return path * math.sin(half) / half if abs(half) > 1e-9 else path


@exact_inner_kernel
def point_at(helix: Array, rho: float, path: float) -> tuple[float, float, float]:
    """Where a helix is after some transverse path from its perigee."""
    chord = _chord(rho, path)
    direction = helix[1] + 0.5 * rho * path
    return (
        chord * math.cos(direction) - helix[0] * math.sin(helix[1]),
        chord * math.sin(direction) + helix[0] * math.cos(helix[1]),
        helix[3] + helix[4] * path,
    )


@inner_kernel
def cross(helix: Array, rho: float, surfaces: Array, crossings: Array) -> int:
    """Fill in the first `crossings`, in the order of flight, and return how many there are.

    A helix is followed for half a turn, until it bends back towards the beam.
    """
    d0 = helix[0]
    z0 = helix[3]
    cot = helix[4]
    secant = math.sqrt(1.0 + cot * cot)
    count = 0
    for k in range(len(surfaces)):
        surface = surfaces[k]
        if surface.disk:
            path = (math.copysign(surface.place, cot) - z0) / cot
            # A half circle is pi / 2 times as long as it is wide.
            if not 0.0 < path < min(math.pi / abs(rho), 1.6 * (surface.high + abs(d0))):
                continue
            radius = math.sqrt(d0 * d0 + (1.0 + rho * d0) * _chord(rho, path) ** 2)
            if not surface.low < radius < surface.high:
                continue
            slant = secant / abs(cot)
            stretch = -1.0 / abs(cot)
        else:
            radius = surface.place
            slant = secant
            stretch = 1.0
            path = path_to_radius(d0, rho, radius)
            if not abs(z0 + cot * path) < surface.high:
                continue
        slot = count
        while slot and crossings[slot - 1].path > path:
            crossings[slot] = crossings[slot - 1]
            slot -= 1
        new = crossings[slot]
        new.surface = k
        new.path = path
        new.radius = radius
        new.material = surface.material * slant
        new.stretch = stretch
        new.fired = False
        new.merged = 0
        new.across = 0.0
        new.up = 0.0
        count += 1
    return count


@exact_inner_kernel
def hit_errors(surface: np.record, stretch: float, cot: float) -> tuple[float, float]:
    """The resolution of a hit: across the track, and in z at a fixed transverse path."""
    gain = (surface.sigma_inclined - surface.sigma_along) * min(abs(cot), 1.0)
    return surface.sigma_across, (surface.sigma_along + gain) / abs(stretch)
