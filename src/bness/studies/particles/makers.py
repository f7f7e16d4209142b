"""One file of each corpus: a short run in a detector of its own.

Each file also leaves out some of the optional inputs, so that a network learns to do without them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import awkward as ak
import numpy as np

from bness.detector.description import Detector, load_detector
from bness.events.flavours import Flavour, Label
from bness.events.model import CORRELATIONS, Events, collection, flat
from bness.reco.clustering import kinematics, nearest_jets
from bness.reco.jet_tracks import select_tracks
from bness.reco.soft_drop import soft_drop
from bness.simulation.fast.engine import respond
from bness.simulation.fast.particle_flow import (
    constituents,
    with_false_hadrons,
    with_neutrals,
    with_puppi_weights,
    with_summed_jets,
)
from bness.simulation.generators.evtgen.decays import with_evtgen_decays
from bness.simulation.generators.processes import NO_UNDERLYING_EVENT, Process
from bness.simulation.generators.pythia import generate
from bness.simulation.generators.records import Generated
from bness.simulation.jets import truth_of
from bness.studies.particles import herwig
from bness.studies.particles.delphes import Card, through_delphes
from bness.studies.particles.detectors import electron_detector, hadron_detector, track_detector
from bness.studies.particles.formats import (
    ANGLE_ERRORS,
    as_stored,
    thinned,
    tracks_where,
    with_nearest_tracks,
    without_fields,
)
from bness.studies.particles.processes import (
    EE_SHARES,
    W_TO_LEPTONS,
    Mixture,
    between,
    boosted_mixture,
    electron_mixture,
    electron_process,
    hadron_process,
    narrow_process,
)
from bness.studies.particles.shortcuts import with_pileup, with_pileup_neutrals, with_soft_particles
from bness.support.arrays import Array, offsets_of, parents_of

_HEAVY = (Flavour.B, Flavour.CHARM, Flavour.TAU)
_BOSONS = (23, 25)
_CONE = 0.4
_ELECTRON_KINDS = {
    "two": 0.36,
    "herwig": 0.18,
    "leptons": 0.13,
    "fusion": 0.12,
    "four": 0.1,
    "z-pole": 0.07,
    "hard": 0.04,
}
_DURHAM_SHARES = {"leptons": 0.2, "fusion": 0.4, "hard": 0.4}
_ELECTRON_PRESETS = {"fcc-ee": 0.7, "ild": 0.11, "cepc": 0.11, "clic": 0.08}
_HIGH_ENERGY_PRESETS = {"muon-collider": 0.65, "clic": 0.35}
_HERWIG_EVENTS = 3000
_HERWIG_SHARE = 0.2
"""Of the files of narrow jets that our engine makes."""
_TRACK_FAMILIES = {"hadron": 0.47, "ideal": 0.41, "electron": 0.12}
_TRACK_EVENTS = 2000
_TRACK_CONE = 0.5


def _generated(mixture: Mixture, detector: Detector, rng: np.random.Generator) -> Generated:
    pieces = [generate(process, detector.beams, events, rng) for process, events in mixture]
    return Generated.joined(pieces, None)


def _with_jets(events: Events, **columns: Array) -> Events:
    jets, offsets = flat(events["jets"])
    return ak.with_field(events, collection(jets | columns, offsets), "jets")


def _groomed(events: Events) -> Events:
    """With the soft-drop mass of each jet's measured particles."""
    particles = constituents(events)
    _, jet_offsets = flat(events["jets"], ())
    offsets = offsets_of(np.bincount(particles["jet"], minlength=jet_offsets[-1]))
    _, groomed = soft_drop(particles, offsets)
    return _with_jets(events, softdrop_mass=groomed["mass"])


def _drawn(rng: np.random.Generator, shares: Mapping[str, float]) -> str:
    return str(rng.choice(list(shares), p=list(shares.values())))


def labelled_by_decay(events: Events, generated: Generated) -> Events:
    """Each jet is named after the nearest parton or tau of a boson's decay, as FCC studies do.

    So a gluon that splits into b quarks is still a gluon. Unless two jets share out two partons,
    the nearest is often not the right one, and a jet's own label must agree or be a light one.
    """
    jets, offsets = flat(events["jets"])
    partons = generated.partons
    of_boson = np.isin(np.append(partons.pdg, 0)[partons.mother], _BOSONS)
    prongs = partons.where(of_boson & np.isin(np.abs(partons.pdg), list(EE_SHARES)))
    event = parents_of(offsets)
    nearest = nearest_jets(
        event, objects=jets, jets=kinematics(prongs.momentum), offsets=prongs.offsets, radius=None
    )
    code = np.append(prongs.pdg, 0)[nearest]
    label = np.where(code == 0, Label.UNKNOWN, np.abs(code))
    label[label == 2] = Label.UD
    quark = np.where(np.abs(code) <= Flavour.B, code, 0)
    is_exclusive = events.attrs["jet_algorithm"] == "durham"
    is_doubtful = (np.diff(prongs.offsets)[event] != 2) | (not is_exclusive)
    differs = is_doubtful & (label != jets["label"])
    is_radiated = differs & (jets["label"] == Label.GLUON) & (not is_exclusive)
    label[differs] = Label.UNKNOWN
    label[is_radiated] = Label.GLUON
    quark[differs] = 0
    flavour = np.where(np.isin(label, (*_HEAVY, Label.UNKNOWN)), label, Flavour.LIGHT)
    # A jet without a parton is mostly a prompt lepton. It is light, but of no finer class.
    flavour[(jets["label"] == Label.UNKNOWN) & (not is_exclusive)] = Flavour.LIGHT
    return _with_jets(events, label=label, flavour=flavour, quark=quark)


def _electron_jets(rng: np.random.Generator, kind: str, count: int) -> dict[str, object]:
    """Durham jets, or cones. The wide ones stand in for Valencia jets."""
    if rng.random() < _DURHAM_SHARES.get(kind, 0.8):
        return {"algorithm": "durham", "radius": None, "count": count, "min_pt": 1.0}
    radius = rng.uniform(0.4, 0.7) if rng.random() < 0.55 else rng.uniform(0.7, 1.5)
    return {
        "algorithm": "antikt",
        "radius": radius,
        "count": None,
        "large": False,
        "label_radius": max(0.3, 0.7 * radius),
        "min_pt": between(rng, 5, 20),
        "with_leptons": True,
    }


def electron_events(rng: np.random.Generator) -> Events:
    """One file for the taggers of lepton collisions."""
    kind = _drawn(rng, _ELECTRON_KINDS)
    preset = _drawn(rng, _HIGH_ENERGY_PRESETS if kind in ("fusion", "hard") else _ELECTRON_PRESETS)
    clean = rng.random() < (0.65 if preset == "fcc-ee" else 0.15)
    mixture = electron_mixture(rng, "two" if kind == "herwig" else kind)
    detector = electron_detector(rng, clean, preset)
    detector = detector.changed(jets=_electron_jets(rng, kind, mixture[0][0].jets))
    if kind == "herwig":
        commands = herwig.higgs_and_neutrinos(between(rng, 230, 380), EE_SHARES)
        generated = herwig.through_herwig(commands, _HERWIG_EVENTS, rng)
    else:
        generated = _generated(mixture, detector, rng)
    events = respond(generated, detector, rng)
    assert detector.calorimeter is not None
    chance = between(rng, 0.003, 0.08)
    events = with_summed_jets(with_false_hadrons(events, detector.calorimeter.hadrons, chance, rng))
    chances = {
        ("dndx", "beta"): 0.12,
        ("dndx",): 0.06,
        ("beta",): 0.12,
        ("neutrals",): 0.1,
        ("muon", "electron"): 0.1,
        CORRELATIONS: 0.05,
        ANGLE_ERRORS: 0.05,
    }
    return as_stored(labelled_by_decay(events, generated), chances, rng)


def _boosted_from_delphes(rng: np.random.Generator, mixture: Mixture) -> Events:
    card = Card("CMS" if rng.random() < 0.9 else "ATLAS", radius=0.8, min_pt=200.0)
    rules = load_detector("cms").changed(jets={"radius": card.radius}).jets
    pieces = []
    for process, count in mixture:
        events, generated = through_delphes(process, count, card, rng)
        events = _groomed(with_summed_jets(with_neutrals(events)))
        pieces.append(_with_jets(events, **truth_of(generated, *flat(events["jets"]), rules)))
    return as_stored(ak.concatenate(pieces, attrs=pieces[0].attrs), {}, rng)


def boosted_from_our_engine(rng: np.random.Generator, mixture: Mixture) -> Events:
    """With an underlying event, and in some files pile-up."""
    clean = rng.random() < 0.4
    detector = hadron_detector(rng, clean, "cms" if rng.random() < 0.7 else "lhc")
    radius = float(rng.choice([0.8, 1.0, 1.2], p=[0.7, 0.25, 0.05]))
    # The engine would groom the true jets, which takes most of its time and is not needed.
    detector = detector.changed(jets={"radius": radius, "min_pt": 200.0, "large": False})
    generated = _generated(mixture, detector, rng)
    generated = with_soft_particles(generated, rng.uniform(0, 130), rng)
    events = respond(generated, detector, rng)
    assert detector.calorimeter is not None
    events = with_false_hadrons(events, detector.calorimeter.hadrons, rng.uniform(0, 0.2), rng)
    if rng.random() < 0.3:
        events = with_pileup_neutrals(events, between(rng, 1, 15), radius, rng)
    events = _groomed(with_summed_jets(events))
    rules = detector.changed(jets={"large": True}).jets
    label = truth_of(generated, *flat(events["jets"]), rules)["label"]
    chances = {
        ("dndx", "beta"): 1.0,
        ("neutrals",): 0.1,
        ("muon", "electron"): 0.12,
        ("electron",): 0.1 if clean else 0.4,
        CORRELATIONS: 0.2,
        ANGLE_ERRORS: 0.25,
    }
    return as_stored(_with_jets(events, label=label), chances, rng)


def boosted_events(rng: np.random.Generator) -> Events:
    """One file for `particles-boosted`, from real Delphes or from our fast engine."""
    maker = _boosted_from_delphes if rng.random() < 0.5 else boosted_from_our_engine
    return maker(rng, boosted_mixture(rng))


def _narrow_process(rng: np.random.Generator, as_flow: bool) -> Process:
    return narrow_process(rng).plus(*(W_TO_LEPTONS if as_flow else ()))


def _narrow_from_delphes(rng: np.random.Generator, as_flow: bool) -> Events:
    process = _narrow_process(rng, as_flow)
    count = 3000
    if rng.random() < 0.12:
        process = process.plus("PartonLevel:MPI = on")
        count = 1500
    card = Card(
        "CMS" if rng.random() < 0.85 else "ATLAS",
        radius=float(rng.choice([0.4, 0.5, 0.6], p=[0.8, 0.15, 0.05])),
        min_pt=10.0 if rng.random() < 0.1 else 18.0,
        flow=rng.random() < 0.82,
        scaled=rng.random() < 0.3,
        smear=str(rng.choice(["lhc", "cms"])) if rng.random() < 0.12 else None,
    )
    events, generated = through_delphes(process, count, card, rng)
    truth = truth_of(generated, *flat(events["jets"]), load_detector("lhc").jets)
    events = _with_jets(events, **truth)
    if not card.flow:
        return with_nearest_tracks(events, _CONE)
    if rng.random() < 0.4:
        events = with_pileup_neutrals(events, between(rng, 3, 25), card.radius, rng)
        if as_flow:
            events = with_puppi_weights(events, between(rng, 0.3, 4), rng)
        events = with_summed_jets(events)
    return as_stored(events, {("muon", "electron"): 0.04}, rng)


def _narrow_collisions(
    rng: np.random.Generator, detector: Detector, count: int, as_flow: bool
) -> Generated:
    if rng.random() < _HERWIG_SHARE:
        is_top = rng.random() < 0.85
        commands = herwig.top_pairs() if is_top else herwig.qcd_jets(between(rng, 30, 1000))
        return herwig.through_herwig(commands, count // 2, rng)
    generated = _generated([(_narrow_process(rng, as_flow), count)], detector, rng)
    if rng.random() < 0.35:
        return replace(generated, particles=with_evtgen_decays(generated.particles, rng))
    return generated


def _narrow_from_our_engine(rng: np.random.Generator, as_flow: bool) -> Events:
    clean = rng.random() < 0.05
    count = 2000
    preset = str(rng.choice(["lhc", "cms", "hl-lhc"], p=[0.45, 0.35, 0.2]))
    jets = {"radius": 0.4, "min_pt": 10.0 if rng.random() < 0.15 else 18.0}
    if as_flow:
        detector = hadron_detector(rng, clean, preset, min_pt=(0.15, 0.4))
    else:
        detector = hadron_detector(rng, clean, preset)
    detector = detector.changed(jets=jets | {"with_leptons": as_flow})
    collisions = between(rng, 10, 200) if rng.random() < 0.3 else 0.0
    if preset == "hl-lhc" and rng.random() < 0.6:
        collisions = rng.uniform(140, 200)
    detector = with_pileup(detector, collisions)
    count = count // (2 if collisions else 1)
    generated = _narrow_collisions(rng, detector, count, as_flow)
    generated = with_soft_particles(generated, rng.uniform(0, 130), rng)
    events = respond(generated, detector, rng)
    assert detector.calorimeter is not None
    events = with_false_hadrons(events, detector.calorimeter.hadrons, rng.uniform(0, 0.4), rng)
    if collisions or rng.random() < 0.4:
        density = collisions * rng.uniform(0, 0.2) if collisions else between(rng, 2, 25)
        events = with_pileup_neutrals(events, density, _CONE, rng)
    if rng.random() < 0.35:
        events = with_puppi_weights(events, between(rng, 0.3, 4), rng)
    if rng.random() < 0.6:
        events = with_summed_jets(events)
    thin = not clean and rng.random() < 0.25
    if thin:
        events = thinned(events, min(between(rng, 1.5, 20), 10), rng.uniform(0, 0.6), rng)
    chances = {
        ("dndx", "beta"): 1.0,
        ("neutrals",): 0.9 if thin else 0.35,
        ("muon", "electron"): 0.12,
        ("electron",): 0.1 if clean else 0.4,
        CORRELATIONS: 0.2,
        ANGLE_ERRORS: 0.1 if thin else 0.25,
    }
    return as_stored(events, chances, rng)


def narrow_events(rng: np.random.Generator, as_flow: bool = False) -> Events:
    """One file of narrow jets, from real Delphes or from our fast engine.

    `as_flow` makes them as an experiment's particle flow does: jets keep prompt leptons, the
    softest tracks are there, and PUPPI follows pile-up. If only Delphes' files had soft tracks, a
    network would take those for a sign of clean ones.
    """
    maker = _narrow_from_delphes if rng.random() < 1 / 3 else _narrow_from_our_engine
    return maker(rng, as_flow)


@dataclass(frozen=True)
class TrackRun:
    """What one file for the track taggers holds."""

    process: Process
    detector: Detector
    events: int
    dropped: list[str]
    """Track fields that the file leaves out."""
    muon_flag: bool
    """Whether the muon likelihood is reduced to yes or no, as most formats store it."""


def track_run(rng: np.random.Generator) -> TrackRun:
    """The choices for one file."""
    family = _drawn(rng, _TRACK_FAMILIES)
    detector = track_detector(family, rng)
    count = _TRACK_EVENTS
    if family == "electron":
        process, energy = electron_process(rng)
        detector = detector.changed(beams={"energy": energy})
    else:
        process = hadron_process(rng)
        # The underlying event takes four fifths of Pythia's time, and adds few tracks to a jet.
        if rng.random() < 0.88:
            process = process.plus(NO_UNDERLYING_EVENT)
        else:
            count //= 2
    dropped = [name for name, chance in (("muon", 0.2), ("electron", 0.5)) if rng.random() < chance]
    if family == "hadron":
        dropped += [(), CORRELATIONS, ANGLE_ERRORS][rng.choice(3, p=[0.6, 0.15, 0.25])]
    muon_flag = family == "ideal" or rng.random() < 0.6
    return TrackRun(process, detector, events=count, dropped=dropped, muon_flag=muon_flag)


def track_events(rng: np.random.Generator) -> Events:
    """One file for the track taggers, without the tracks that none of them would look at."""
    run = track_run(rng)
    events = respond(generate(run.process, run.detector.beams, run.events, rng), run.detector, rng)
    _, offsets = flat(events["tracks"], ())
    near = np.zeros(offsets[-1], bool)
    near[select_tracks(events, 0.0, _TRACK_CONE).tracks["row"]] = True
    return without_fields(tracks_where(events, near), run.dropped, run.muon_flag)
