"""Track finding and fitting: each particle's track is followed over the hits, from outside in."""

import math
from typing import Any, NamedTuple

import numpy as np

from bness.reco.helix import PION_MASS, curvature
from bness.reco.jit import exact_inner_kernel, filling_kernel, inner_kernel, kernel
from bness.support.arrays import Array
from bness.tracking.dice import mixed, normals, uniform
from bness.tracking.geometry import CROSSING, cross
from bness.tracking.hits import (
    Effects,
    Flight,
    Hit,
    address,
    fire,
    merge,
    offset_between,
    own_hit,
    scattering,
)
from bness.tracking.kalman import Estimate, moved, unknown, updated

_SEED_HITS = 3
"""A track needs this many hits of its own before it can predict where the next one is."""
_MAX_BORROWED = 2
"""A track may use this many hits of other simulated particles."""
_WRONG_HIT_CHI2 = 6.0
"""A wrong hit's cluster seldom suits a track, so it is taken only where 95% of right ones lie."""
_NOISE_DISTANCE = 20
_NOISE_DIRECTION = 21
_READ_OUT = 22

SHIFTS = slice(0, 5)
VARIANCES = slice(5, 10)
COVARIANCES = slice(10, 14)
"""Columns of a fit: the fitted minus the true helix, its variances, and the covariances of d0 and
phi, d0 and q/pT, phi and q/pT, and z0 and cot."""
SILICON_HITS = 14
GAS_HITS = 15
SHARED_HITS = 16
INNER_HOLES = 17
HOLES = 18
SHARED_WITH_ANY = 19
"""A hit is shared if it merged with a harder particle's, or is another particle's altogether.
A hole is a silicon sensor that a track crosses without a hit before its last one, and an inner
hole lies before its first. The last column also counts hits that merged with softer particles'."""
_COLUMNS = 20


class Rules(NamedTuple):
    """How tracks are found."""

    field: float
    hit_chi2: float
    """A silicon hit must be this close to a track. At infinity a track takes all of its own."""
    min_hits: int
    min_silicon_hits: int
    soft_particles: float
    """In a unit of eta, from all collisions: particles that leave hits and are not simulated."""
    background: float
    falloff: float
    """The beams leave background / radius^falloff hits in a mm^2."""


class Hits(NamedTuple):
    """The hits of an event that a track can take by mistake."""

    crossings: Array
    order: Array
    """Rows of `crossings`, by rising `addresses`."""
    addresses: Array


@exact_inner_kernel
def _chi2(across: float, up: float, expected: Hit) -> float:
    in_rphi = (across - expected.across) ** 2 / expected.across2
    in_z = (up - expected.up) ** 2 / expected.up2
    return in_rphi + in_z


@inner_kernel
def _nearest_rival(
    crossing: np.record, hits: Hits, expected: Hit, limit: float
) -> tuple[float, float, float]:
    """The chi-square and offsets of the other particles' best hit, if that is below `limit`."""
    centre = address(crossing, expected.up)
    reach = abs(crossing.stretch) * math.sqrt(limit * expected.up2)
    low = 0
    high = len(hits.order)
    while low < high:
        middle = (low + high) // 2
        if hits.addresses[middle] < centre - reach:
            low = middle + 1
        else:
            high = middle
    best = (limit, 0.0, 0.0)
    while low < len(hits.order) and hits.addresses[low] < centre + reach:
        other = hits.crossings[hits.order[low]]
        low += 1
        across, up = offset_between(crossing, other)
        chi2 = _chi2(across, up, expected)
        is_own = other.x == crossing.x and other.y == crossing.y
        if chi2 < best[0] and other.surface == crossing.surface and not is_own:
            best = (chi2, across, up)
    return best


@exact_inner_kernel
def _nearest_noise(
    key: np.uint64, crossing: np.record, density: float, expected: Hit
) -> tuple[float, float, float]:
    """The chi-square and offsets of the best hit among those strewn at random, if it is near."""
    key = mixed(key, crossing.surface)
    wide = math.sqrt(expected.across2)
    tall = math.sqrt(expected.up2)
    within_unit_chi2 = density * math.pi * wide * tall * abs(crossing.stretch)
    chi2 = -math.log(uniform(key, _NOISE_DISTANCE)) / within_unit_chi2
    if chi2 > _WRONG_HIT_CHI2:
        return math.inf, 0.0, 0.0
    first, second = normals(key, _NOISE_DIRECTION)
    scale = math.sqrt(chi2) / math.hypot(first, second)
    return chi2, expected.across + first * scale * wide, expected.up + second * scale * tall


@inner_kernel
def _store(bent: Estimate, straight: Estimate, field: float, fit: Array) -> None:
    per_qpt = curvature(1.0, field)
    fit[0] = bent.offset
    fit[1] = bent.slope
    fit[2] = bent.bend / per_qpt
    fit[3] = straight.offset
    fit[4] = straight.slope
    fit[5] = bent.v00
    fit[6] = bent.v11
    fit[7] = bent.v22 / per_qpt**2
    fit[8] = straight.v00
    fit[9] = straight.v11
    fit[10] = bent.v01
    fit[11] = bent.v02 / per_qpt
    fit[12] = bent.v12 / per_qpt
    fit[13] = straight.v01


@exact_inner_kernel
def _follow(
    helix: Array,
    key: np.uint64,
    crossings: Array,
    hits: Hits,
    surfaces: Array,
    rules: Rules,
    with_silicon: np.bool_,
    fit: Array,
) -> None:
    """Fit one track. On each surface it takes the hit that suits it best, whoever left it.

    It takes no wrong hit after a layer without any, since such a gap would give it away. The fit
    takes the particle for a pion that came from the beam line.
    """
    cot = helix[4]
    secant2 = 1.0 + cot * cot
    kick2 = scattering(helix[2], cot, PION_MASS) * secant2
    bent = unknown(True)  # The estimate across the field, in r-phi.
    straight = unknown(False)  # That along it, in z.
    silicon = gas = shared = borrowed = holes = all_holes = merged = 0
    here = 0.0
    for i in range(len(crossings) - 1, -1, -1):
        crossing = crossings[i]
        started = silicon + gas > 0
        surface = surfaces[crossing.surface]
        if started:
            kick = kick2 * crossing.material
            bent = moved(bent, crossing.path - here, kick)
            straight = moved(straight, crossing.path - here, kick * secant2)
        here = crossing.path
        if surface.efficiency == 0 or (surface.silicon and not with_silicon):
            continue
        hit = own_hit(key, crossing, surface, cot)
        across = hit.across
        up = hit.up
        taken = crossing.fired
        is_shared = crossing.merged == 2

        if rules.hit_chi2 < math.inf and surface.silicon and silicon + gas >= _SEED_HITS:
            wide = bent.v00 + hit.across2
            tall = straight.v00 + hit.up2
            expected = Hit(bent.offset, straight.offset, wide, tall)
            least = min(_chi2(across, up, expected) if taken else math.inf, rules.hit_chi2)
            taken = least < rules.hit_chi2
            may_borrow = borrowed < _MAX_BORROWED and not (taken and crossing.merged)
            if surface.merge_across and may_borrow and not holes:
                limit = min(least, _WRONG_HIT_CHI2)
                rival = _nearest_rival(crossing, hits, expected, limit)
                if rival[0] < limit:
                    least, across, up = rival
                    taken = True
                    is_shared = True
                    borrowed = borrowed + 1
            soft = rules.soft_particles if surface.merge_across else 0.0
            density = surface.noise + soft / (2 * math.pi * crossing.radius**2)
            if rules.background:
                density += rules.background / crossing.radius**rules.falloff
            if density > 0 and not holes:
                rival = _nearest_noise(key, crossing, density, expected)
                if rival[0] < least:
                    least, across, up = rival
                    taken = True
                    is_shared = False

        if taken:
            bent = updated(bent, across, hit.across2)
            straight = updated(straight, up, hit.up2)
            silicon = silicon + (surface.silicon > 0)
            gas = gas + (surface.silicon == 0)
            shared += is_shared
            merged += is_shared or crossing.merged > 0
        all_holes += started and not taken and surface.silicon > 0
        holes = 0 if taken else holes + (surface.silicon > 0)
    _store(moved(bent, -here, 0.0), moved(straight, -here, 0.0), rules.field, fit)
    fit[SILICON_HITS] = silicon
    fit[GAS_HITS] = gas
    fit[SHARED_HITS] = shared
    fit[INNER_HOLES] = holes
    fit[HOLES] = all_holes
    fit[SHARED_WITH_ANY] = merged


@exact_inner_kernel
def _hit_count(crossings: Array) -> int:
    count = 0
    for row in range(len(crossings)):
        count += crossings[row].fired
    return count


@exact_inner_kernel
def _sort(keys: Array, rows: Array) -> None:
    """Both by the keys, with Shell's method. NumPy's sort would take two seconds to compile."""
    gap = len(keys)
    while gap > 1:
        gap = max(gap * 4 // 9, 1)
        for last in range(gap, len(keys)):
            key = keys[last]
            row = rows[last]
            place = last
            while place >= gap and keys[place - gap] > key:
                keys[place] = keys[place - gap]
                rows[place] = rows[place - gap]
                place -= gap
            keys[place] = key
            rows[place] = row


class _Scratch(NamedTuple):
    """Room for the particles of one event, and for their crossings."""

    starts: Array
    crossings: Array
    owners: Array
    listed: Array
    addresses: Array


def find_tracks(offsets: Array, surfaces: Array, **particles_and_rules: Any) -> Array:
    """A fit for each particle of some events. `_find_tracks` lists what else that takes."""
    most = np.diff(offsets).max(initial=0)
    room = most * len(surfaces)
    scratch = _Scratch(
        starts=np.zeros(most + 1, np.int64),
        crossings=np.empty(room, CROSSING),
        owners=np.empty(room, np.int64),
        listed=np.empty(room, np.int64),
        addresses=np.empty(room),
    )
    fits = np.zeros((offsets[-1], _COLUMNS))
    _find_tracks(offsets, surfaces=surfaces, scratch=scratch, fits=fits, **particles_and_rules)
    return fits


@filling_kernel
def _find_tracks(
    offsets: Array,
    helices: Array,
    born: Array,
    end_radius: Array,
    mass: Array,
    species: Array,
    keys: Array,
    with_silicon: Array,
    readout: Array,
    surfaces: Array,
    effects: Effects,
    rules: Rules,
    scratch: _Scratch,
    fits: Array,
) -> None:
    """`species` holds unsigned PDG codes.

    `readout` is empty, or holds the chance that a hit is read out, by particle and surface.
    """
    starts, crossings, owners, listed, addresses = scratch
    for event in range(len(offsets) - 1):
        first = offsets[event]
        count = 0
        for i in range(first, offsets[event + 1]):
            start = starts[i - first]
            rho = curvature(helices[i, 2], rules.field)
            stop = start + cross(helices[i], rho, surfaces, crossings[start:])
            starts[i - first + 1] = stop
            is_hadron = species[i] > 100
            is_electron = species[i] == 11
            flight = Flight(keys[i], rho, born[i], end_radius[i], mass[i], is_hadron, is_electron)
            fire(helices[i], flight, surfaces, effects, crossings[start:stop])
            for row in range(start, stop):
                crossing = crossings[row]
                owners[row] = i
                if len(readout):
                    luck = uniform(mixed(keys[i], crossing.surface), _READ_OUT)
                    crossing.fired = crossing.fired and luck < readout[i, crossing.surface]
                if crossing.fired and surfaces[crossing.surface].merge_across:
                    listed[count] = row
                    addresses[count] = address(crossing, crossing.up)
                    count += 1
        hits = Hits(crossings, listed[:count], addresses[:count])
        _sort(hits.addresses, hits.order)
        merge(hits.order, hits.addresses, owners, helices, surfaces, crossings)
        for i in range(first, offsets[event + 1]):
            its_crossings = crossings[starts[i - first] : starts[i - first + 1]]
            if _hit_count(its_crossings) + _MAX_BORROWED < rules.min_hits:
                continue
            _follow(
                helices[i], keys[i], its_crossings, hits, surfaces, rules, with_silicon[i], fits[i]
            )
            too_few = 0 < fits[i, SILICON_HITS] < rules.min_silicon_hits
            if too_few and fits[i, GAS_HITS]:
                _follow(
                    helices[i],
                    keys[i],
                    its_crossings,
                    hits,
                    surfaces,
                    rules,
                    np.bool_(False),
                    fits[i],
                )


@kernel
def fit_prompt_tracks(helices: Array, surfaces: Array, field: float) -> Array:
    """Fits of lone tracks that leave a hit on each sensor that they cross. The shifts are 0."""
    fits = np.zeros((len(helices), _COLUMNS))
    crossings = np.empty(len(surfaces), CROSSING)
    no_rivals = Hits(crossings, np.empty(0, np.int64), np.empty(0))
    rules = Rules(field, np.inf, 0, 0, 0.0, 0.0, 0.0)
    for i in range(len(helices)):
        count = cross(helices[i], curvature(helices[i, 2], field), surfaces, crossings)
        its_crossings = crossings[:count]
        for row in range(len(its_crossings)):
            its_crossings[row].fired = True
        _follow(
            helices[i],
            np.uint64(0),
            its_crossings,
            no_rivals,
            surfaces,
            rules,
            np.bool_(True),
            fits[i],
        )
    return fits
