"""The hits that a particle leaves, as offsets from the helix that it was born on."""

import math
from typing import NamedTuple

import numpy as np

from bness.reco.jit import exact_inner_kernel, inner_kernel
from bness.support.arrays import Array
from bness.tracking.dice import mixed, normals, uniform
from bness.tracking.geometry import ON_A_SURFACE, hit_errors, point_at

_HIGHLAND = 0.0136 * 0.85
"""In GeV. The logarithm of Highland's formula is taken at 2% of a radiation length."""
_HARD_SCATTER = 2.0
_HARD_SCATTER_CHANCE = 0.05
"""Rutherford's tail starts at `_HARD_SCATTER` widths of the core. In Moliere's theory, with B = 10,
the chance of a kick past k widths is 2 / (B k^2)."""
_CORE_SHARE = 0.94
"""Highland's width describes the central 98% of the angles, and so a part of that tail too."""
_MAX_COULOMB_KICK = 0.05
"""In GeV. The size of a nucleus ends the tail."""
_ELASTIC_SHARE = 0.3
"""Elastic collisions with a nucleus for each inelastic one."""
_ELASTIC_KICK = 0.1
"""In GeV, along each axis."""
_LEAST_ENERGY = 0.25
"""An electron that is left with a smaller share of its energy curls away from its track."""
_HIT_TAIL_WIDTH = 4.0
"""A delta ray or a dead pixel makes a hit this much worse than its error."""
_BEHIND, _FIRES, _HIT, _HIT_TAIL, _KICK, _RARE, _RARE_KICK, _RADIATES, _PHOTON, _BLUR = range(10)
"""What a particle's random numbers on one surface are for."""


class Flight(NamedTuple):
    """A particle, as far as its hits depend on it."""

    key: np.uint64
    rho: float
    born: float
    """The transverse path from its perigee to its birth."""
    end_radius: float
    mass: float
    is_hadron: bool
    is_electron: bool


class Effects(NamedTuple):
    """What material and sensors do, beyond their Gaussian cores."""

    full: bool
    """Whether there are hard scatters and bremsstrahlung."""
    nuclear_per_x0: float
    hit_tail_fraction: float
    material_in_front: float


@exact_inner_kernel
def scattering(qpt: float, cot: float, mass: float) -> float:
    """The variance of the projected scattering angle, for each radiation length."""
    p2 = (1.0 + cot * cot) / (qpt * qpt)
    return _HIGHLAND**2 * (p2 + mass * mass) / (p2 * p2)


@exact_inner_kernel
def _rare_kick(
    key: np.uint64, core: float, momentum: float, elastic_chance: float
) -> tuple[float, float]:
    """The angles of a single hard scatter off a nucleus, if there is one."""
    luck = uniform(key, _RARE)
    if luck > _HARD_SCATTER_CHANCE + elastic_chance:
        return 0.0, 0.0
    first, second = normals(key, _RARE_KICK)
    if luck > _HARD_SCATTER_CHANCE:
        return first * _ELASTIC_KICK / momentum, second * _ELASTIC_KICK / momentum
    angle = core * _HARD_SCATTER * math.sqrt(_HARD_SCATTER_CHANCE / luck)
    scale = angle / math.hypot(first, second) if angle * momentum < _MAX_COULOMB_KICK else 0.0
    return first * scale, second * scale


@exact_inner_kernel
def _energy_kept(key: np.uint64, material: float) -> float:
    """Bethe and Heitler's share. Its -log is a gamma variate of the small shape X / ln 2."""
    size = uniform(key, _RADIATES) ** (math.log(2.0) / material)
    return math.exp(size * math.log(uniform(key, _PHOTON)))


@inner_kernel
def fire(helix: Array, flight: Flight, surfaces: Array, effects: Effects, crossings: Array) -> None:
    """Follow a particle outwards over its crossings, and fill in its hits.

    One born in a layer's material may start in front of its sensor or behind it.
    """
    cot = helix[4]
    secant = math.sqrt(1.0 + cot * cot)
    momentum = secant / abs(helix[2])
    kick2 = scattering(helix[2], cot, flight.mass)
    if effects.full:
        kick2 *= _CORE_SHARE**2
    across = slope = bend = up = rise = here = 0.0
    energy = 1.0
    for i in range(len(crossings)):
        crossing = crossings[i]
        surface = surfaces[crossing.surface]
        key = mixed(flight.key, crossing.surface)
        if surface.merge_across or surface.noise:
            crossing.x, crossing.y, z = point_at(helix, flight.rho, crossing.path)
            crossing.along = math.copysign(crossing.radius, z) if surface.disk else z
        ahead = crossing.path - flight.born
        if ahead < -ON_A_SURFACE:
            continue
        if ahead < ON_A_SURFACE and uniform(key, _BEHIND) > effects.material_in_front:
            continue
        if crossing.radius > flight.end_radius + ON_A_SURFACE or energy < _LEAST_ENERGY:
            continue
        step = crossing.path - here
        here = crossing.path
        across += step * (slope + 0.5 * step * bend)
        slope = slope + step * bend
        up = up + step * rise

        if uniform(key, _FIRES) < surface.efficiency:
            sigma_across, sigma_up = hit_errors(surface, crossing.stretch, cot)
            first, second = normals(key, _HIT)
            in_tail = surface.silicon and uniform(key, _HIT_TAIL) < effects.hit_tail_fraction
            width = _HIT_TAIL_WIDTH if in_tail else 1.0
            crossing.fired = True
            crossing.across = across + width * sigma_across * first
            crossing.up = up + width * sigma_up * second

        core = math.sqrt(kick2 * crossing.material) / energy
        first, second = normals(key, _KICK)
        first = core * first
        second = core * second
        if effects.full:
            elastic = _ELASTIC_SHARE * effects.nuclear_per_x0 * crossing.material
            rare = _rare_kick(key, core, momentum * energy, elastic * flight.is_hadron)
            first = first + rare[0]
            second = second + rare[1]
            if flight.is_electron:
                energy *= _energy_kept(key, crossing.material)
                bend = flight.rho * (1.0 / energy - 1.0)
        slope = slope + first * secant
        rise = rise + second * secant * secant


@exact_inner_kernel
def offset_between(crossing: np.record, other: np.record) -> tuple[float, float]:
    """How far another crossing's hit is from this crossing's helix: across it, and in z."""
    if crossing.x * other.x + crossing.y * other.y < 0.0:
        return math.inf, math.inf
    across = (crossing.x * other.y - crossing.y * other.x) / crossing.radius + other.across
    return across, (other.along + other.stretch * other.up - crossing.along) / crossing.stretch


@exact_inner_kernel
def address(crossing: np.record, up: float) -> float:
    """A number that sorts an event's hits by surface, and then along it."""
    place: float = 1e6 * crossing.surface + crossing.along + crossing.stretch * up
    return place


@inner_kernel
def merge(
    order: Array, addresses: Array, owners: Array, helices: Array, surfaces: Array, crossings: Array
) -> None:
    """Mark the hits that merge. `order` lists an event's hits by their rising `addresses`."""
    for rank in range(len(order)):
        hit = crossings[order[rank]]
        surface = surfaces[hit.surface]
        for later in range(rank + 1, len(order)):
            if addresses[later] - addresses[rank] >= surface.merge_along:
                break
            neighbour = crossings[order[later]]
            if abs(offset_between(hit, neighbour)[0] - hit.across) < surface.merge_across:
                first = owners[order[rank]]
                second = owners[order[later]]
                is_softer = abs(helices[first, 2]) > abs(helices[second, 2])
                hit.merged = max(hit.merged, 2 if is_softer else 1)
                neighbour.merged = max(neighbour.merged, 1 if is_softer else 2)


class Hit(NamedTuple):
    """A hit's offsets from a helix, across it and in z, and their variances."""

    across: float
    up: float
    across2: float
    up2: float


@exact_inner_kernel
def own_hit(key: np.uint64, crossing: np.record, surface: np.record, cot: float) -> Hit:
    """The hit at a crossing, as the fit sees it.

    A merged cluster's centre is off by half of the particles' distance, which is uniform.
    """
    sigma_across, sigma_up = hit_errors(surface, crossing.stretch, cot)
    if not crossing.merged:
        return Hit(crossing.across, crossing.up, sigma_across**2, sigma_up**2)
    across = surface.merge_across / math.sqrt(12.0)
    up = surface.merge_along / (math.sqrt(12.0) * abs(crossing.stretch))
    first, second = normals(mixed(key, crossing.surface), _BLUR)
    return Hit(
        crossing.across + across * first,
        crossing.up + up * second,
        sigma_across**2 + across**2,
        sigma_up**2 + up**2,
    )
