"""One file of each corpus: a short run in a detector of its own.

Each file also leaves out some of the optional inputs, so that a network learns to do without them.
"""

from dataclasses import replace

import awkward as ak
import numpy as np

from bness.detector.description import Detector, load_detector
from bness.events.flavours import Flavour, Label
from bness.events.model import CORRELATIONS, Events, collection, flat
from bness.reco.clustering import kinematics, nearest_jets
from bness.simulation.fast.engine import respond
from bness.simulation.generators.evtgen.decays import with_evtgen_decays
from bness.simulation.generators.pythia import generate
from bness.simulation.generators.records import Generated
from bness.simulation.labels import truth_of
from bness.studies.particles import flow
from bness.studies.particles.delphes import Card, through_delphes
from bness.studies.particles.detectors import electron_detector, hadron_detector, with_pileup
from bness.studies.particles.processes import (
    Mixture,
    between,
    boosted_mixture,
    electron_mixture,
    narrow_process,
)
from bness.support.arrays import Array, parents_of

_ANGLE_ERRORS = ("phi_err", "qpt_err", "cot_err")
_HEAVY = (Flavour.B, Flavour.CHARM, Flavour.TAU)
_BOSONS = (23, 25)
_CONE = 0.4


def _generated(mixture: Mixture, detector: Detector, rng: np.random.Generator) -> Generated:
    pieces = [generate(process, detector.beams, events, rng) for process, events in mixture]
    return Generated.joined(pieces, None)


def _with_jets(events: Events, **columns: Array) -> Events:
    jets, offsets = flat(events["jets"])
    return ak.with_field(events, collection(jets | columns, offsets), "jets")


def _without(
    events: Events, chances: dict[tuple[str, ...], float], rng: np.random.Generator
) -> Events:
    """Leaves out each group of track fields, or the neutrals, with its chance."""
    gone = {name for names, chance in chances.items() if rng.random() < chance for name in names}
    tracks, offsets = flat(events["tracks"])
    tracks = {name: column for name, column in tracks.items() if name not in gone}
    if "muon" in tracks and rng.random() < 0.85:  # Most formats say only yes or no.
        tracks["muon"] = np.where(tracks["muon"] >= 0, 1, -1)
    events = ak.with_field(events, collection(tracks, offsets), "tracks")
    events = flow.tracks_where(events, tracks["jet_id"] >= 0)
    return events[[name for name in events.fields if name not in {*gone, "leptons", "met"}]]


def labelled_by_decay(events: Events, generated: Generated) -> Events:
    """Each jet is named after the nearest parton or tau of a boson's decay, as FCC studies do.

    So a gluon that splits into b quarks is still a gluon. Among more than two jets the nearest
    parton is often not the right one, and a jet's own label must agree.
    """
    jets, offsets = flat(events["jets"])
    partons = generated.partons
    of_boson = np.isin(np.append(partons.pdg, 0)[partons.mother], _BOSONS)
    prongs = partons.where(of_boson & ~np.isin(partons.pdg, _BOSONS))
    event = parents_of(offsets)
    nearest = nearest_jets(event, jets, kinematics(prongs.momentum), prongs.offsets, None)
    label = np.append(np.abs(prongs.pdg), Label.UNKNOWN)[nearest]
    label[label == 2] = Label.UD
    label[(np.diff(prongs.offsets)[event] > 2) & (label != jets["label"])] = Label.UNKNOWN
    flavour = np.where(np.isin(label, (*_HEAVY, Label.UNKNOWN)), label, Flavour.LIGHT)
    return _with_jets(events, label=label, flavour=flavour)


def electron_events(rng: np.random.Generator) -> Events:
    """One file for `particles-ee`."""
    clean, mixture = rng.random() < 0.6, electron_mixture(rng)
    detector = electron_detector(rng, clean).changed(jets={"count": mixture[0][0].jets})
    generated = _generated(mixture, detector, rng)
    events = respond(generated, detector, rng)
    assert detector.calorimeter is not None
    false = flow.false_hadrons(events, detector.calorimeter.hadrons, between(rng, 0.003, 0.08), rng)
    events = flow.with_summed_jets(flow.with_neutrals(events, false), groomed=False)
    chances = {
        ("dndx", "beta"): 0.2, ("dndx",): 0.08, ("beta",): 0.15, ("neutrals",): 0.12,
        ("muon", "electron"): 0.12, CORRELATIONS: 0.05, (*CORRELATIONS, *_ANGLE_ERRORS): 0.05,
    }  # fmt: skip
    return _without(labelled_by_decay(events, generated), chances, rng)


def _boosted_from_delphes(rng: np.random.Generator, mixture: Mixture) -> Events:
    card = Card("CMS" if rng.random() < 0.9 else "ATLAS", radius=0.8, min_pt=200.0)
    rules, pieces = load_detector("cms").changed(jets={"radius": card.radius}).jets, []
    for process, count in mixture:
        events, generated = through_delphes(process, count, card, rng)
        events = flow.with_summed_jets(flow.with_neutrals(events), groomed=True)
        pieces.append(_with_jets(events, **truth_of(generated, *flat(events["jets"]), rules)))
    return _without(ak.concatenate(pieces, attrs=pieces[0].attrs), {}, rng)


def boosted_from_our_engine(rng: np.random.Generator, mixture: Mixture) -> Events:
    """With an underlying event, and in some files pile-up."""
    clean = rng.random() < 0.4
    detector = hadron_detector(rng, clean, "cms" if rng.random() < 0.7 else "lhc")
    radius = float(rng.choice([0.8, 1.0, 1.2], p=[0.7, 0.25, 0.05]))
    # The engine would groom the true jets, which takes most of its time and is not needed.
    detector = detector.changed(jets={"radius": radius, "min_pt": 200.0, "large": False})
    generated = _generated(mixture, detector, rng)
    generated = flow.with_soft_particles(generated, rng.uniform(0, 130), rng)
    events = respond(generated, detector, rng)
    assert detector.calorimeter is not None
    further = [flow.false_hadrons(events, detector.calorimeter.hadrons, rng.uniform(0, 0.2), rng)]
    if rng.random() < 0.3:
        further.append(flow.pileup_neutrals(events, between(rng, 1, 15), radius, rng))
    events = flow.with_summed_jets(flow.with_neutrals(events, *further), groomed=True)
    rules = detector.changed(jets={"large": True}).jets
    label = truth_of(generated, *flat(events["jets"]), rules)["label"]
    chances = {
        ("dndx", "beta"): 1.0, ("neutrals",): 0.1, ("muon", "electron"): 0.12,
        ("electron",): 0.1 if clean else 0.4, CORRELATIONS: 0.2,
        (*CORRELATIONS, *_ANGLE_ERRORS): 0.25,
    }  # fmt: skip
    return _without(_with_jets(events, label=label), chances, rng)


def boosted_events(rng: np.random.Generator) -> Events:
    """One file for `particles-boosted`, from real Delphes or from our fast engine."""
    maker = _boosted_from_delphes if rng.random() < 0.5 else boosted_from_our_engine
    return maker(rng, boosted_mixture(rng))


def _narrow_from_delphes(rng: np.random.Generator) -> Events:
    process, count = narrow_process(rng), 3000
    if rng.random() < 0.12:
        process, count = process.plus("PartonLevel:MPI = on"), 1500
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
        return flow.with_nearest_tracks(events, _CONE)
    if rng.random() < 0.4:
        further = flow.pileup_neutrals(events, between(rng, 3, 25), card.radius, rng)
        events = flow.with_summed_jets(flow.with_neutrals(events, further), groomed=False)
    return _without(events, {("muon", "electron"): 0.04}, rng)


def _narrow_from_our_engine(rng: np.random.Generator) -> Events:
    clean, count = rng.random() < 0.2, 2000
    preset = str(rng.choice(["lhc", "cms", "hl-lhc"], p=[0.45, 0.35, 0.2]))
    jets = {"radius": 0.4, "min_pt": 10.0 if rng.random() < 0.15 else 18.0}
    detector = hadron_detector(rng, clean, preset).changed(jets=jets)
    collisions = between(rng, 10, 200) if rng.random() < 0.3 else 0.0
    if preset == "hl-lhc" and rng.random() < 0.6:
        collisions = rng.uniform(140, 200)
    detector, count = with_pileup(detector, collisions), count // (2 if collisions else 1)
    generated = _generated([(narrow_process(rng), count)], detector, rng)
    if rng.random() < 0.35:
        generated = replace(generated, particles=with_evtgen_decays(generated.particles, rng))
    generated = flow.with_soft_particles(generated, rng.uniform(0, 130), rng)
    events = respond(generated, detector, rng)
    assert detector.calorimeter is not None
    further = [flow.false_hadrons(events, detector.calorimeter.hadrons, rng.uniform(0, 0.2), rng)]
    if collisions:
        further.append(flow.pileup_neutrals(events, collisions * rng.uniform(0, 0.2), _CONE, rng))
    events = flow.with_neutrals(events, *further)
    if rng.random() < 0.6:
        events = flow.with_summed_jets(events, groomed=False)
    thin = not clean and rng.random() < 0.25
    if thin:
        events = flow.thinned(events, min(between(rng, 1.5, 20), 10), rng.uniform(0, 0.6), rng)
    chances = {
        ("dndx", "beta"): 1.0, ("neutrals",): 0.9 if thin else 0.35, ("muon", "electron"): 0.12,
        ("electron",): 0.1 if clean else 0.4, CORRELATIONS: 0.2,
        (*CORRELATIONS, *_ANGLE_ERRORS): 0.1 if thin else 0.25,
    }  # fmt: skip
    return _without(events, chances, rng)


def narrow_events(rng: np.random.Generator) -> Events:
    """One file for `particles-lhc`, from real Delphes or from our fast engine."""
    return _narrow_from_delphes(rng) if rng.random() < 0.55 else _narrow_from_our_engine(rng)
