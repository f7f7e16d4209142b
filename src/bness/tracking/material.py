"""Photons that convert and hadrons that strike a nucleus, and the particles that this makes."""

import math
from dataclasses import replace

import numpy as np

from bness.detector.tracker import Tracker
from bness.events.model import Origin
from bness.reco.ancestry import Particles
from bness.reco.helix import curvature
from bness.reco.jit import filling_kernel
from bness.support.arrays import Array, offsets_of, parents_of
from bness.tracking.charged import Charged, helices_of, in_flight, within_reach
from bness.tracking.dice import Dice
from bness.tracking.geometry import CROSSING, cross, point_at, surface_table

_CONVERSIONS_PER_X0 = 7 / 9
_FIRST_VERTEX = 1_000_000
"""Interactions are numbered from here, past any generator's record."""


def charged_particles(
    particles: Particles,
    collisions: Array,
    tracker: Tracker,
    field: float,
    rng: np.random.Generator,
) -> Charged:
    """The generator's charged particles, and those that conversions and nuclei add.

    `collisions` has a row of x, y, z for each event.
    """
    flying = in_flight(particles, collisions, tracker)
    charged, _ = through_material(flying, Dice.drawn(rng, len(flying.event)), tracker, field)
    return charged


def through_material(
    flying: Charged, dice: Dice, tracker: Tracker, field: float, absorb: bool = True
) -> tuple[Charged, Dice]:
    """The charged ones among these particles and their products, by event, and their dice.

    Without `absorb`, a particle that interacts gives its products and still goes on.
    """
    species = np.abs(flying.pdg)
    rate = np.select([species == 22, species > 100], [_CONVERSIONS_PER_X0, tracker.nuclear_per_x0])
    with np.errstate(divide="ignore"):
        free_path = dice.exponential("free path") / (rate * tracker.interactions)
    helices, born = helices_of(flying, field)
    surfaces = surface_table(tracker)
    place = np.full((len(born), 4), np.nan)
    _interactions(
        helices,
        born,
        flying.end_radius,
        free_path,
        surfaces=surfaces,
        field=field,
        crossings=np.empty(len(surfaces), CROSSING),
        place=place,
    )
    struck = np.isfinite(place[:, 0])
    charged = flying.charge != 0
    end_radius = np.where(struck & absorb, np.hypot(place[:, 0], place[:, 1]), flying.end_radius)
    products, product_dice = _products(
        flying.take(struck), place[struck], dice.take(struck), tracker
    )
    whole = Charged.chained(replace(flying, end_radius=end_radius).take(charged), products)
    order = np.argsort(whole.event, kind="stable")
    return whole.take(order), Dice(np.concatenate([dice.keys[charged], product_dice.keys])[order])


def _products(parents: Charged, place: Array, dice: Dice, tracker: Tracker) -> tuple[Charged, Dice]:
    """A photon gives an electron pair. A hadron gives a few pions with 0.3 GeV kicks."""
    photon = parents.pdg == 22
    energy = np.linalg.norm(parents.momentum, axis=1)
    count = np.where(photon, 2, 1 + dice.poisson("products", 1 + 0.8 * np.log1p(energy)))
    starts = offsets_of(count)
    parent = parents_of(starts)
    number = np.arange(len(parent)) - starts[parent]
    product_dice = dice.take(parent).fork(-1 - number)
    share = product_dice.exponential("share")
    share *= (np.where(photon, 1.0, 0.6) / np.bincount(parent, share, len(count)))[parent]
    pt = np.hypot(parents.momentum[:, 0], parents.momentum[:, 1])
    arriving = np.column_stack(
        [pt * np.cos(place[:, 3]), pt * np.sin(place[:, 3]), parents.momentum[:, 2]]
    )
    kick = np.where(photon, 0.0005, 0.3 / math.sqrt(2))[parent, None]
    kicks = np.column_stack([product_dice.normal(f"kick along {axis}") for axis in "xyz"])
    first_is_positive = (dice.uniform("first charge") < 0.5)[parent]
    charge = np.where((number % 2 == 0) == first_is_positive, 1.0, -1.0)
    products = Charged(
        event=parents.event[parent],
        pdg=(charge * np.where(photon, -11, 211)[parent]).astype(parents.pdg.dtype),
        charge=charge,
        momentum=share[:, None] * arriving[parent] + kick * kicks,
        position=place[parent, :3],
        end_radius=np.full(len(parent), np.inf),
        origin=np.full(len(parent), Origin.SECONDARY, np.int8),
        truth_vertex=_FIRST_VERTEX + (dice.keys % np.uint64(10**9)).astype(np.int64)[parent],
        particle=parents.particle[parent],
    )
    pt = np.hypot(products.momentum[:, 0], products.momentum[:, 1])
    kept = within_reach(pt, np.arcsinh(products.momentum[:, 2] / pt), tracker)
    return products.take(kept), product_dice.take(kept)


@filling_kernel
def _interactions(
    helices: Array,
    born: Array,
    end_radius: Array,
    free_path: Array,
    surfaces: Array,
    field: float,
    crossings: Array,
    place: Array,
) -> None:
    """Fill in the x, y, z and direction phi where a particle's free path, in X0, runs out."""
    for i in range(len(born)):
        helix = helices[i]
        left = free_path[i]
        if left == math.inf:
            continue
        rho = curvature(helix[2], field)
        for row in range(cross(helix, rho, surfaces, crossings)):
            crossing = crossings[row]
            if crossing.path > born[i] and crossing.radius < end_radius[i]:
                left -= crossing.material
                if left < 0:
                    place[i, 0], place[i, 1], place[i, 2] = point_at(helix, rho, crossing.path)
                    place[i, 3] = helix[1] + rho * crossing.path
                    break
