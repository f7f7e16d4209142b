"""Tracking efficiency in the cores of TeV jets, to set beside ATLAS's.

    python benchmarks/tev_tracks.py [DETECTOR]

The default is pixel-full, through Geant4, with parametric tracks and with ACTS's, for
docs/guide/geant4.md. A detector without pixels goes through the fast engine, as lhc does for
docs/results/realism.md.
"""

import sys
from itertools import pairwise

import numpy as np

from bness.detector.description import load_detector, with_own_pixels
from bness.events.fields import HIT_COUNTS
from bness.events.flavours import Flavour
from bness.events.model import Origin, flat
from bness.simulation.fast.engine import respond
from bness.simulation.geant4.engine import labelled_jets, simulate_hard
from bness.simulation.geant4.fitting.tracks import fitted_tracks, for_tracks
from bness.simulation.geant4.library import Draws
from bness.simulation.geant4.readout import Regions, fired_pixels
from bness.simulation.geant4.tracks import with_wrong_hits
from bness.simulation.generators.processes import load_process
from bness.simulation.generators.pythia import generate
from bness.support.arrays import parents_of
from bness.tracking.charged import helices_of
from bness.tracking.dice import Dice
from bness.tracking.material import charged_particles
from bness.tracking.tracker import measure_with

EVENTS = 300
RADII = (0, 25, 122, 300)


def with_parametric_tracks(entering, detector, rng):
    """Each has the ``row`` of its particle, or -1 for a fake."""
    measured = measure_with(entering, Dice.drawn(rng, len(entering.event)), detector)
    return (
        measured.tracks
        | measured.hit_counts
        | {"row": np.where(measured.tracks["origin"] == Origin.FAKE, -1, measured.rows)}
    )


def tracked(generated, detector, rng):
    """The charged particles, flat jets and their offsets, and the tracks of each tracker."""
    if not detector.pixels:
        centre = np.zeros((EVENTS, 3))
        charged = charged_particles(
            generated.particles, centre, detector.tracker, detector.field, rng
        )
        tracks = {"parametric": with_parametric_tracks(charged, detector, rng)}
        return charged, *flat(respond(generated, detector, rng).jets), tracks
    hard = simulate_hard(generated, labelled_jets(generated, detector), detector, rng, 0, "acts")
    charged = hard.showers.charged
    sources = [(hard.showers, Draws.as_made(EVENTS))]
    regions = for_tracks(Regions(hard.collisions, hard.jets, hard.jet_offsets, 0.0), detector)
    fired = fired_pixels(detector.pixels, sources, regions, rng)
    entering = with_wrong_hits(charged, detector)
    tracks = {
        "parametric": with_parametric_tracks(entering, with_own_pixels(detector), rng),
        "ACTS": fitted_tracks(fired, sources, regions, detector, rng, 0),
    }
    return charged, hard.jets, hard.jet_offsets, tracks


def share(passed):
    return f"{passed.mean():.3f} +- {passed.std() / max(len(passed), 1) ** 0.5:.3f}"


def compare(detector, process, low, high, origins, cone):
    """For the generator's charged particles above 1 GeV, near jets in a range of pT."""
    rng = np.random.default_rng(low)
    process = load_process(process).plus(f"PhaseSpace:pTHatMin = {low}")
    generated = generate(process, detector.beams, EVENTS, rng)
    charged, jets, jet_offsets, by_tracker = tracked(generated, detector, rng)
    number = np.arange(len(charged.event))
    px, py, pz = charged.momentum.T
    pt = np.hypot(px, py)
    near = np.zeros(len(number), bool)
    wanted = (low < jets["pt"]) & (jets["pt"] < high)
    wanted &= (jets["flavour"] == Flavour.B) == (Origin.B in origins)
    for event, eta, phi in zip(
        parents_of(jet_offsets)[wanted], jets["eta"][wanted], jets["phi"][wanted], strict=True
    ):
        rows = np.flatnonzero((charged.event == event) & (pt > 1))
        turn = np.angle((px[rows] + 1j * py[rows]) / np.exp(1j * phi))
        near[rows] |= np.hypot(np.arcsinh(pz[rows] / pt[rows]) - eta, turn) < cone
    stable = np.isin(np.abs(charged.pdg), (11, 13, 211, 321, 2212))
    chosen = near & stable & np.isin(charged.origin, origins)
    born = np.hypot(*charged.position[:, :2].T)
    d0 = helices_of(charged, detector.field)[0][:, 0]
    for name, tracks in by_tracker.items():
        has_track = np.isin(number, tracks["row"])
        print(f"  {name}: found {share(has_track[chosen])}")
        for inner, outer in pairwise(RADII if Origin.B in origins else ()):
            here = chosen & (inner <= born) & (born < outer)
            print(f"    born from {inner} to {outer} mm: {share(has_track[here])}")
        its = np.append(chosen, False)[tracks["row"]]
        pulls = np.abs(tracks["d0"] - d0[tracks["row"]])[its] / tracks["d0_err"][its]
        means = ", ".join(f"{key} {tracks[key][its].mean():.2f}" for key in HIT_COUNTS)
        print(f"    d0 off by over 5 errors: {share(pulls > 5)}; {means}")


if __name__ == "__main__":
    chosen = load_detector(sys.argv[1] if sys.argv[1:] else "pixel-full")
    print("Prompt, dR < 0.02, 1400-1600 GeV")
    compare(chosen, "qcd-tev", 1400, 1600, [Origin.PROMPT], 0.02)
    print("Prompt, dR < 0.2, 350-500 GeV")
    compare(chosen, "qcd-tev", 350, 500, [Origin.PROMPT], 0.2)
    for low, high in ((350, 500), (1000, 1500), (2500, 4000)):
        print(f"From B decays, {low}-{high} GeV")
        compare(chosen, "bb-tev", low, high, [Origin.B, Origin.B_CHARM], 0.2)
