import os
import signal
import sys

import awkward as ak
import numpy as np
import pytest

import bness
from bness.events.model import Origin, flat
from bness.simulation import child_process
from bness.simulation.geant4.fitting.clusters import Clusters, Response, split
from bness.simulation.geant4.fitting.modules import on_pixels, parts_of
from bness.simulation.geant4.readout import Fired, Grid

FULL = bness.load_detector("pixel-full").changed(
    jets={"min_pt": 0.8}, pixels={"library_events": 10}
)
MASSES = {13: 0.10566, 211: 0.13957}
OTHER = FULL.changed(
    field=3.5,
    pixels={
        "layers": [
            layer.model_dump() | {"staves": 0, "tilt": 0.0, "overlap": 0.0, "pitch_z": 0.05}
            for layer in FULL.pixels.layers
        ],
        "disks": [],
    },
    tracker={
        "layers": [layer.model_dump() | {"half_length": 750.0} for layer in FULL.tracker.layers],
        "disks": [
            {"z": z, "inner_radius": 250.0, "outer_radius": 560.0, "material": 0.02}
            | {"pitch_phi": 0.08, "pitch_r": 2.0}
            for z in (850.0, 1100.0, 1400.0, 1800.0)
        ],
        "passive_layers": [{"radius": 200.0, "half_length": 700.0, "material": 0.02}],
    },
)
"""Cylinders with fine pixels, strip disks and a passive layer, in another field."""


def lone_particles(folder, detector, species, count, max_eta, flight=0.0, **options):
    """Events of one particle each, and the particles. A neutral one may carry it some way first."""
    rng = np.random.default_rng(species)
    true = {
        "pt": 1.05 * 50 ** rng.random(count),
        "eta": rng.uniform(-max_eta, max_eta, count),
        "phi": rng.uniform(-np.pi, np.pi, count),
        "charge": rng.choice([-1, 1], count),
    }
    lines = ["HepMC::Version 3.02.05", "HepMC::Asciiv3-START_EVENT_LISTING"]
    for number, (pt, eta, phi, charge) in enumerate(zip(*true.values(), strict=True)):
        p = pt * np.array([np.cos(phi), np.sin(phi), np.sinh(eta)])
        mass = MASSES[species]
        motion = f"{p[0]} {p[1]} {p[2]} {np.hypot(np.linalg.norm(p), mass)} {mass}"
        pdg = charge * (-13 if species == 13 else species)
        x, y, z = flight * p / pt
        lines += [f"E {number} 2 4", "U GEV MM"]
        lines += [f"P {k} 0 2212 0 0 {pz} 6500 0.938 4" for k, pz in ((1, 6500), (2, -6500))]
        lines += ["V -1 0 [1,2]", f"P 3 -1 35 {motion} 2"]
        lines += [f"V -2 0 [3] @ {x} {y} {z} 0", f"P 4 -2 {pdg} {motion} 1"]
    path = folder / "lone.hepmc"
    path.write_text("\n".join([*lines, "HepMC::Asciiv3-END_EVENT_LISTING", ""]))
    still = detector.changed(beams={"sigma_z": 0.0})
    made = bness.simulate(
        None, still, folder / "lone.parquet", hepmc=path, tracking="acts", **options
    )
    return bness.read(made.path, skip_checks=True), true


def hardest_tracks(events):
    """Which events have the track of their own particle, and the columns of the first one."""
    tracks = events.tracks[(events.tracks.truth_vertex >= 0) & (events.tracks.truth_vertex < 10)]
    has_track = ak.to_numpy(ak.num(tracks) > 0)
    first = {name: ak.to_numpy(tracks[has_track][name][:, 0]) for name in tracks.fields}
    return has_track, first | {axis: ak.to_numpy(events.vertex[axis])[has_track] for axis in "xyz"}


def pull_widths(events, true):
    has_track, tracks = hardest_tracks(events)
    qpt = (true["charge"] / true["pt"])[has_track]
    residuals = {
        "d0": tracks["d0"],
        "z0": tracks["z0"] + tracks["z"],
        "qpt": tracks["charge"] / tracks["pt"] - qpt,
    }
    return {k: np.median(np.abs(x / tracks[f"{k}_err"])) / 0.6745 for k, x in residuals.items()}


@pytest.mark.usefixtures("geant4")
@pytest.mark.parametrize(
    ("detector", "species", "max_eta"), [(FULL, 13, 2.45), (FULL, 211, 2.45), (OTHER, 13, 1.8)]
)
def test_lone_tracks_are_found_with_honest_errors(tmp_path, detector, species, max_eta):
    count = 1500
    events, true = lone_particles(tmp_path, detector, species, count, max_eta)
    has_track, tracks = hardest_tracks(events)
    assert has_track.mean() > 0.95 - 2 * (0.05 * 0.95 / count) ** 0.5
    assert pull_widths(events, true) == pytest.approx(
        dict.fromkeys(("d0", "z0", "qpt"), 1.05), abs=0.15
    )
    assert np.mean(tracks["charge"] == true["charge"][has_track]) > 0.99
    assert np.median(tracks["silicon_hits"]) >= 8
    assert tracks["shared_hits"].mean() < 0.1 and tracks["missing_hits"].mean() < 0.3


@pytest.mark.usefixtures("geant4")
def test_a_track_from_between_the_layers_misses_those_before_it(tmp_path):
    events, _ = lone_particles(tmp_path, FULL, 13, 100, max_eta=1.0, flight=70.0)
    has_track, tracks = hardest_tracks(events)
    assert has_track.mean() > 0.9
    assert np.mean((tracks["missing_inner_hits"] == 2) & (tracks["silicon_hits"] == 6)) > 0.85


@pytest.mark.usefixtures("geant4")
def test_tev_jets_with_pileup_have_their_tracks_and_can_be_tagged(tmp_path):
    detector = FULL.changed(jets={"min_pt": 350.0})
    run = {"events": 25, "pileup": 20, "pythia": "PartonLevel:MPI = off"}
    paths = {how: tmp_path / f"{how}.parquet" for how in ("acts", "parametric")}
    for how, path in paths.items():
        bness.simulate("bb-tev", detector, path, tracking=how, **run)
    fitted, parametric = (bness.read(path) for path in paths.values())
    assert fitted.attrs["tracking"] == "acts"
    assert ak.array_equal(fitted.jets.pt, parametric.jets.pt)
    assert set(fitted.tracks.fields) == set(parametric.tracks.fields)
    tracks, _ = flat(fitted.tracks)
    assert {Origin.PROMPT, Origin.B, Origin.PILEUP} <= set(tracks["origin"])
    assert np.mean(tracks["origin"] == Origin.FAKE) < 0.1
    assert tracks["shared_hits"].max() >= 2
    is_prompt = tracks["origin"] == Origin.PROMPT
    for name in ("d0", "z0"):
        significance = (tracks[name] / tracks[f"{name}_err"])[is_prompt]
        assert 0.8 < np.median(np.abs(significance)) / 0.6745 < 1.5
    is_b = fitted.jets.flavour == 5
    assert ak.mean(bness.load_model("transformer-lhc")(fitted)[is_b]) > 0
    # These jets are softer than those that set the point, and 45 of them give the share to 0.07.
    assert ak.mean(bness.load_model("transformer-fitted").details(fitted).pass_70[is_b]) > 0.6


@pytest.mark.usefixtures("geant4")
def test_the_wide_tail_of_the_hardest_b_jets_is_not_taken_for_another_unit():
    detector = FULL.changed(jets={"min_pt": 350.0})
    commands = ["PartonLevel:MPI = off", "PhaseSpace:pTHatMin = 3000"]
    events = bness.simulate("bb-tev", detector, events=100, pythia=commands, tracking="acts").read()
    assert len(bness.read(events)) == 100
    for name in ("d0", "z0", "d0_err", "z0_err"):
        events["tracks", name] = 10 * events.tracks[name]
    with pytest.raises(bness.BnessError, match="lengths are in a smaller unit"):
        bness.read(events)


@pytest.mark.usefixtures("geant4")
def test_events_without_jets_have_no_tracks(tmp_path):
    detector = FULL.changed(jets={"min_pt": 350.0})
    made = bness.simulate(
        "minimum-bias", detector, tmp_path / "a.parquet", events=2, tracking="acts"
    )
    assert bness.read(made.path).tracks.tolist() == [[], []]


@pytest.mark.usefixtures("geant4")
def test_a_crash_of_acts_names_the_event_and_leaves_no_output(tmp_path, monkeypatch):
    send = child_process.Child.send

    def crash(child, message):
        if child.program.name == "ACTS" and isinstance(message, list):
            os.kill(child.process.pid, signal.SIGKILL)
        send(child, message)

    monkeypatch.setattr(child_process.Child, "send", crash)
    with pytest.raises(bness.BnessError, match=r"ACTS crashed \(SIGKILL\) in event 0"):
        lone_particles(tmp_path, FULL, 13, 2, max_eta=1.0)
    assert not (tmp_path / "lone.parquet").exists()


@pytest.mark.parametrize(
    ("detector", "options", "message"),
    [
        ("lhc", {"tracking": "acts"}, "fits tracks to Geant4's hits"),
        ("pixel-full", {"tracking": "acts", "engine": "fast"}, "fits tracks to Geant4's hits"),
        (FULL.changed(tracker=None), {"tracking": "acts"}, r"both \[pixels\] and \[tracker\]"),
        ("pixel-full", {"tracking": "ACTS"}, "Did you mean acts"),
    ],
)
def test_runs_that_cannot_fit_tracks_are_refused(tmp_path, detector, options, message):
    with pytest.raises(bness.BnessError, match=message):
        bness.simulate("ttbar", detector, tmp_path / "a.parquet", events=1, **options)


@pytest.mark.usefixtures("geant4")
def test_without_acts_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "acts", None)
    with pytest.raises(bness.BnessError, match=r'pip install "\.\[acts\]"'):
        bness.simulate("ttbar", FULL, tmp_path / "a.parquet", events=1, tracking="acts")


@pytest.mark.parametrize("part", [*parts_of(FULL)[:5], parts_of(OTHER)[1]])
def test_modules_put_each_pixel_where_the_readout_has_it(part):
    pixel = np.random.default_rng(0).integers(np.prod(part.pixels.shape), size=200)
    spots = on_pixels(part, pixel, np.zeros(200), np.zeros(200))
    plane, z = Grid.of(part.pixels).places(pixel)
    assert spots.plane == pytest.approx(plane) and spots.z == pytest.approx(z)


def clusters_of(part, cells, mev):
    around, rows = part.pixels.shape
    pixel = np.array([(rows // 2 + row) * around + cell % around for row, cell in cells])
    order = np.argsort(pixel)
    fired = Fired(np.zeros(len(pixel), np.int64), pixel[order], np.array(mev)[order])
    return Clusters.of(part, fired, np.zeros((1, 3)))


def test_clusters_go_round_a_cylinder_but_not_from_stave_to_stave():
    cells = [(0, -1), (1, 0), (5, 5)]
    assert clusters_of(parts_of(OTHER)[0], cells, [0.1] * 3).size.tolist() == [[2, 2], [1, 1]]
    assert len(clusters_of(parts_of(FULL)[0], cells, [0.1] * 3).size) == 3


@pytest.mark.parametrize("particles", [1, 2, 3])
def test_a_cluster_is_split_by_its_charge(particles):
    part = parts_of(OTHER)[0]
    response = Response(mev_per_mm=0.3, eta_edges=np.zeros(0), errors=np.full((3, 2), 0.2))
    clusters = clusters_of(part, [(0, 10), (0, 11), (0, 12)], [0.03 * particles] * 3)
    _, spots, _ = split(clusters, response)
    pitch = 2 * np.pi * part.surface.radius / part.pixels.shape[0]
    expected = {1: [11.5], 2: [10.5, 12.5], 3: [10.5, 11.5, 12.5]}[particles]
    assert spots.place[:, 0] / pitch == pytest.approx(expected, abs=0.01)


@pytest.mark.usefixtures("geant4")
def test_parametric_tracks_of_b_decays_are_as_many_as_the_fitted_ones():
    """Some 1,200 particles give the ratio to 2%. The rest of the bound is for a simpler model."""
    detector = FULL.changed(jets={"min_pt": 350.0})
    commands = ["PartonLevel:MPI = off", "PhaseSpace:pTHatMin = 400"]
    counts = {}
    for how in ("acts", "parametric"):
        made = bness.simulate("bb-tev", detector, events=200, pythia=commands, tracking=how)
        tracks, _ = flat(made.read().tracks)
        is_from_b = np.isin(tracks["origin"], (Origin.B, Origin.B_CHARM))
        counts[how] = np.sum(is_from_b & (tracks["pt"] > 1))
    assert counts["parametric"] == pytest.approx(counts["acts"], rel=0.1)
