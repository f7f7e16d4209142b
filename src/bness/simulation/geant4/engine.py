"""The Geant4 engine: labelled jets, with the pixel hits and the tracks near them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bness.detector.description import Detector
from bness.events.model import Columns, Events, collection, make_events, records
from bness.simulation.fast.pileup import collision_points
from bness.simulation.geant4.fitting.tracks import about_vertex, fitted_tracks, for_tracks
from bness.simulation.geant4.library import Draws, draw, library
from bness.simulation.geant4.primaries import near_jets
from bness.simulation.geant4.readout import Regions, fired_pixels, stored_hits
from bness.simulation.geant4.showers import Showers, apparatus_of, pixels_of, shower
from bness.simulation.geant4.tracks import tracks_near_jets
from bness.simulation.geant4.transport import Apparatus
from bness.simulation.generators.records import Generated
from bness.simulation.jets import (
    Accepted,
    algorithm_of,
    flavour_definition,
    lone_leptons,
    true_jets,
    truth_of,
)
from bness.simulation.volume import within_detector
from bness.support.arrays import Array, parents_of


@dataclass(frozen=True)
class HardEvents:
    """Simulated hard collisions, which any amount of pile-up can join."""

    weights: Array
    collisions: Array
    accepted: Accepted
    apparatus: Apparatus
    showers: Showers
    first_event: int

    @property
    def jets(self) -> Columns:
        return self.accepted.columns

    @property
    def jet_offsets(self) -> Array:
        return self.accepted.offsets


def labelled_jets(generated: Generated, detector: Detector) -> Accepted:
    """The jets of the visible particles, with their truth."""
    particles = generated.particles
    rules = detector.jets
    chosen = particles.make_jets
    if rules.algorithm == "durham":
        leptons, photons, _ = lone_leptons(particles, detector)
        chosen[leptons] = chosen[photons] = False
    jets, offsets = true_jets(particles, chosen, rules, rules.min_pt)
    return Accepted(jets | truth_of(generated, jets, offsets, rules), offsets, rules)


def simulate_hard(
    generated: Generated,
    jets: Accepted,
    detector: Detector,
    rng: np.random.Generator,
    first_event: int,
    tracking: str = "parametric",
) -> HardEvents:
    """Run the particles near these jets through Geant4."""
    apparatus = apparatus_of(detector, for_fitting=tracking == "acts")
    particles = generated.particles
    count = len(generated.particles)
    collisions = collision_points(detector.beams, count, rng)
    wanted = near_jets(
        particles,
        jets=jets.columns,
        offsets=jets.offsets,
        pixels=pixels_of(detector),
        field=detector.field,
    )
    names = [f"event {first_event + number}" for number in range(count)]
    showers = shower(particles, wanted, collisions, apparatus, rng, names)
    return HardEvents(generated.weights, collisions, jets, apparatus, showers, first_event)


def digitise(hard: HardEvents, detector: Detector, rng: np.random.Generator) -> Events:
    """Add the detector's pile-up, read out the pixels, and find tracks if it has a tracker."""
    pixels = pixels_of(detector)
    count = len(hard.weights)
    sources = [(hard.showers, Draws.as_made(count))]
    if detector.beams.pileup:
        draws = draw(detector.beams.pileup, count, pixels, rng)
        sources.append((library(detector, hard.apparatus), draws))
    regions = Regions(hard.collisions, hard.jets, hard.jet_offsets, pixels.stored_cone)
    is_fitted = bool(hard.apparatus.sheets)
    if is_fitted:
        regions = for_tracks(regions, detector)
    fired = fired_pixels(pixels, sources, regions, rng)
    hits = stored_hits(pixels, fired, regions)
    parts = {"vertex": records(dict(zip("xyz", hard.collisions.T, strict=True)))}
    if is_fitted:
        fitted = fitted_tracks(fired, sources, regions, detector, rng, hard.first_event)
        tracks, offsets, vertex = about_vertex(fitted, hard.showers.charged, regions, detector, rng)
    elif detector.tracker:
        tracks, offsets, vertex = tracks_near_jets(
            hard.showers.charged,
            pileup=sources[1:],
            jets=hard.jets,
            jet_offsets=hard.jet_offsets,
            detector=detector,
            rng=rng,
        )
    if detector.tracker:
        tracks["jet_id"] = hard.accepted.ids_for(parents_of(offsets), tracks)
        parts = {"vertex": records(vertex), "tracks": collection(tracks, offsets)}
    return make_events(
        collection(hard.jets, hard.jet_offsets),
        weight=hard.weights,
        field=np.float32(detector.field),
        hits=collection(*hits),
        **parts,
        attrs={
            "labels": flavour_definition(detector.jets),
            **algorithm_of(detector.jets).attrs,
            "detector": detector.name,
            "geometry": {"field": detector.field} | pixels.geometry,
            "hit_cone": pixels.stored_cone,
        },
    )


def respond_to_pileups(
    generated: Generated,
    detectors: Sequence[Detector],
    seed: np.random.SeedSequence,
    first_event: int,
    tracking: str = "parametric",
) -> list[Events]:
    """The events in each of some detectors that differ only in their pile-up."""
    for_hard, for_rest = seed.spawn(2)
    generated = within_detector(generated, detectors[0])
    jets = labelled_jets(generated, detectors[0])
    rng = np.random.default_rng(for_hard)
    hard = simulate_hard(
        generated, jets, detector=detectors[0], rng=rng, first_event=first_event, tracking=tracking
    )
    return [digitise(hard, detector, np.random.default_rng(for_rest)) for detector in detectors]
