"""The Geant4 engine: labelled jets, with the pixel hits and the tracks near them."""

from dataclasses import dataclass

import numpy as np

from bness.detector.description import Detector
from bness.events.model import Columns
from bness.reco.ancestry import label_jets
from bness.simulation.clustering import cluster, visible
from bness.simulation.geant4.primaries import near_jets
from bness.simulation.geant4.showers import Showers, pixels_of, shower
from bness.simulation.generator import Generated
from bness.simulation.pileup import collision_points
from bness.support.arrays import Array, offsets_of


@dataclass(frozen=True)
class HardEvents:
    """Simulated hard collisions, which any amount of pile-up can join."""

    weights: Array
    collisions: Array
    jets: Columns
    jet_offsets: Array
    showers: Showers


def simulate_hard(
    generated: Generated, detector: Detector, rng: np.random.Generator, first_event: int
) -> HardEvents:
    """Find and label the jets, and run the particles near them through Geant4."""
    particles, rules, count = generated.particles, detector.jets, len(generated.particles)
    jets, offsets = cluster(particles, visible(particles), rules.radius, rules.min_pt)
    labels = label_jets(particles, jets, offsets, rules.label_radius, rules.label_min_pt)
    central = np.abs(jets["eta"]) < rules.max_eta
    jets = {name: column[central] for name, column in (jets | labels).items()}
    offsets = offsets_of(central)[offsets]
    collisions = collision_points(detector.beams, count, rng)
    wanted = near_jets(particles, jets, offsets, pixels_of(detector), detector.field)
    names = [f"event {first_event + number}" for number in range(count)]
    showers = shower(particles, wanted, collisions, detector, rng, names)
    return HardEvents(generated.weights, collisions, jets, offsets, showers)
