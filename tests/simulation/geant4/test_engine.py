"""Real Geant4, against closed forms and another program's hit counts."""

import csv
import gzip
import os
import signal
from dataclasses import replace
from functools import partial

import awkward as ak
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_hits import PIXEL4

import bness
from bness.detector.description import presets, with_own_pixels
from bness.detector.pixels import Pixels
from bness.performance.working_points import by_flavour
from bness.simulation import child_process, recipe
from bness.simulation.geant4.library import Draws
from bness.simulation.geant4.readout import Regions, fired_pixels, stored_hits
from bness.simulation.geant4.showers import Rows, Showers
from bness.simulation.geant4.tracks import with_wrong_hits
from bness.simulation.geant4.transport import DEPOSIT, PRIMARY, Apparatus, transport
from bness.studies.jump.layouts import with_fifth_layer
from bness.studies.jump.measuring import JumpJets
from bness.studies.jump.results import matched_mistag
from bness.tracking.charged import Charged
from bness.tracking.tracker import measure
from bness.workflows.simulate import make_recipe, samples

SMALL_LIBRARY = PIXEL4.changed(pixels={"library_events": 30})


@pytest.fixture(scope="module")
def files(geant4, tmp_path_factory):
    """By pile-up, a QCD file and a b dijet file. No shipped model has seen their seeds."""
    folder = tmp_path_factory.mktemp("tev")
    runs = []
    for process, seed in (("qcd-tev", 101), ("bb-tev", 102)):
        recipe = partial(make_recipe, process, SMALL_LIBRARY, events=400, seed=seed)
        runs.append(samples([recipe(pileup=0), recipe(pileup=45)], folder))
    return dict(zip((0, 45), zip(*runs, strict=True), strict=True))


def test_hit_counts_match_the_reference(files, data):
    with gzip.open(data / "reference/geant4_hit_counts.csv.gz", "rt") as file:
        reference = list(csv.DictReader(file))
    jets = JumpJets.of([[path] for path in files[0]])
    for kind, sample, rate in (
        ("all b", "bbbar", None),
        ("b", "bbbar", 0.576),
        ("light", "qcd", 0.121),
    ):
        theirs = [
            [int(row[f"N{k}_dr004"]) for k in (1, 2, 3, 4)]
            for row in reference
            if (row["sample"] == "bbbar") == (sample == "bbbar")
            and (row["flavour"] == "b") == (kind != "light")
            and row["flavour"][0] != "c"
            and (kind != "b" or 25.7 < float(row["decay_radius"]) < 122.5)
        ]
        ours = jets.where((jets["id"] < 2) & (jets["run"] == (sample == "bbbar")))
        means = [ours.mean(ours[f"hits_{k}"], kind) for k in (1, 2, 3, 4)]
        assert means == pytest.approx(np.mean(theirs, axis=0), rel=0.1)
        if rate:
            error = np.sqrt(rate * (1 - rate) / ours.members(kind).sum())
            assert ours.rate("max_jump", kind, 1) == pytest.approx(rate, abs=3 * error)


def test_the_shipped_networks_beat_the_cut_under_pileup(files):
    models = {name: bness.load_model(name) for name in ("jump-ann", "jump-multicone")}
    jets = JumpJets.of([[path] for path in files[45]], models).equalised()
    for name in models:
        assert matched_mistag(jets, name) < 0.5 * matched_mistag(jets, "max_jump")


def test_the_transformer_rejects_five_times_as_many_light_jets_as_the_network(files):
    events, mistags = bness.read(files[45]), []
    for name in ("transformer-tev", "jump-ann"):
        scores = bness.load_model(name).judge(events).jets["score"]
        classes = by_flavour(scores, ak.flatten(events.jets.flavour).to_numpy())
        mistags.append(classes["light"].efficiency(classes["b"].cut_nearest(0.5)).value)
    assert 5 * mistags[0] < mistags[1]


def test_pileup_adds_hits_and_tracks_to_the_same_jets(files):
    quiet, busy = (bness.read(files[mean][0]) for mean in (0, 45))
    assert ak.array_equal(quiet.jets, busy.jets, equal_nan=True)
    for few, many in zip(quiet.hits[:20].tolist(), busy.hits[:20].tolist(), strict=True):
        assert {tuple(hit.values()) for hit in few} <= {tuple(hit.values()) for hit in many}
    # Some 6 charged particles a collision and a unit of eta, most of them above the threshold.
    in_cone = 45 * 6 * np.pi * 0.25**2 / (2 * np.pi)
    added = (ak.count(busy.hits.layer) - ak.count(quiet.hits.layer)) / ak.count(busy.jets.pt) / 4
    assert in_cone < added < 5 * in_cone
    assert not ak.any(quiet.tracks.origin == 1)
    assert ak.any(busy.tracks.origin == 1)
    assert ak.std(busy.vertex.z) == pytest.approx(45, rel=0.15)


def test_prompt_tracks_have_unit_pulls(files):
    tracks = ak.flatten(bness.read(files[0][0]).tracks)
    prompt = tracks[tracks.origin == 0]
    assert np.median(np.abs(prompt.d0 / prompt.d0_err)) / 0.6745 == pytest.approx(1, abs=0.1)


def shoot(pdg, pt, length=np.inf, shots=1, pixels=PIXEL4.pixels):
    row = np.array([(pdg, 1, 0, 0, 0.1, pt * np.cos(1), pt * np.sin(1), 0, length)], PRIMARY)
    events = [(seed, row) for seed in range(1, shots + 1)]
    names = [f"event {number}" for number in range(shots)]
    return [answer.deposits for answer in transport(Apparatus(pixels, 2.0), events, names)]


@pytest.mark.usefixtures("geant4")
def test_a_muon_follows_its_circle_and_loses_what_silicon_takes():
    deposits = np.concatenate(shoot(-13, 5.0, shots=100))
    for k, layer in enumerate(PIXEL4.pixels.layers):
        own = deposits[(deposits["layer"] == k) & (deposits["mev"] > 0.05)]
        ring, cell = np.divmod(own["pixel"], layer.shape[0])
        bend = np.arcsin(layer.radius / (2 * 5 * 1667.8))
        assert np.median(cell + 0.5) / layer.shape[0] * 2 * np.pi == pytest.approx(
            1 - bend, abs=1.2e-3
        )
        assert np.median(ring) == layer.shape[1] // 2
    # A Landau peak at 0.08 MeV in 300 microns, whose median is a little higher.
    assert 0.075 < np.median(deposits["mev"][deposits["mev"] > 0.05]) < 0.1


@pytest.mark.usefixtures("geant4")
def test_a_charged_b_hadron_fires_only_the_layers_before_its_decay():
    reached = [set(shot["layer"][shot["mev"] > 0.03]) for shot in shoot(521, 900, 60, shots=20)]
    assert sum(layers == {0, 1} for layers in reached) >= 17


@pytest.mark.usefixtures("geant4")
def test_any_number_of_workers_gives_the_same_events(tmp_path, monkeypatch):
    monkeypatch.setitem(recipe.CHUNK_EVENTS, "geant4", 3)
    made = []
    for workers in (1, 2):
        path, runner = tmp_path / f"{workers}.parquet", bness.Runner(workers)
        bness.simulate("zprime", SMALL_LIBRARY, path, events=6, pileup=5, runner=runner)
        made.append(bness.read(path)[["jets", "hits", "tracks"]])
    assert ak.count(made[0].hits.layer) > 100
    assert ak.array_equal(*made, equal_nan=True)


@pytest.mark.parametrize("name", ["ee_higgs.hepmc3.gz", "one_event.hepmc2"])
@pytest.mark.usefixtures("geant4")
def test_hepmc_files_give_labelled_jets_with_hits(data, tmp_path, name):
    path = tmp_path / "events.parquet"
    bness.simulate(None, "pixel4", path, hepmc=data / "hepmc" / name, min_jet_pt=20)
    events = bness.read(path)
    found = bness.load_model("jump-multicone").judge(events).jets
    assert np.mean(found["hits_4_cone3"] > 0) > 0.9
    assert {0, 5} <= set(ak.flatten(events.jets.flavour).tolist())
    assert ak.all(events.jets.decay_radius[events.jets.flavour == 5] > 0)


@pytest.mark.usefixtures("geant4")
def test_events_without_jets_have_no_hits(tmp_path):
    made = bness.simulate("minimum-bias", SMALL_LIBRARY, tmp_path / "a.parquet", events=2, pileup=5)
    events = bness.read(made.path)
    assert events.hits.tolist() == bness.load_model("jump-ann")(events).tolist() == [[], []]


@pytest.mark.usefixtures("geant4")
def test_a_crash_names_the_event_and_keeps_the_finished_chunks(tmp_path, monkeypatch):
    monkeypatch.setitem(recipe.CHUNK_EVENTS, "geant4", 2)
    send, batches = child_process.Child.send, []

    def crash_in_second_chunk(child, message):
        if isinstance(message, list) and len(message) == 2:  # Not the muons that test the readout.
            batches.append(message)
            if len(batches) == 2:
                os.kill(child.process.pid, signal.SIGKILL)
        send(child, message)

    monkeypatch.setattr(child_process.Child, "send", crash_in_second_chunk)
    path = tmp_path / "out.parquet"
    with pytest.raises(bness.BnessError, match=r"crashed \(SIGKILL\) in event 2, ") as caught:
        bness.simulate("zprime", "pixel4", path, events=4)
    assert f"seed is {batches[1][0][0]}" in str(caught.value)
    assert not path.exists()
    assert len(list((tmp_path / ".out.parquet.chunks").glob("*.events"))) == 1


def test_missing_data_and_libraries_give_the_command(tmp_path, monkeypatch):
    other = with_fifth_layer(PIXEL4).pixels
    (tmp_path / "geant4_pybind.py").write_text(
        "raise ImportError('libGL.so.1: cannot open shared object file: No such file')"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(bness.BnessError, match=r"(?s)libGL\.so\.1.*apt-get install libgl1"):
        shoot(-13, 5.0, pixels=other)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(bness.BnessError, match="Run `bness install-geant4`"):
        bness.simulate("qcd-tev", "pixel4", tmp_path / "out.parquet", events=1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("radius = 50.5\n", "radius = 27.0\n", "layers 1 and 2 overlap"),
        ("radius = 50.5\n", "radius = 100.0\n", "listed from the beam outwards"),
        ("pitch_z = 0.25", "pitch_z = 0", r"layers\[1\].pitch_z"),
        ("pitch_z = 0.25", "pitch_z = 250000", "Pitches are in mm"),
        ("pitch_z = 0.25", "pich_z = 0.25", "unknown key 'pich_z'. Did you mean pitch_z"),
    ],
)
def test_bad_barrels_are_refused_before_geant4_starts(tmp_path, monkeypatch, old, new, message):
    monkeypatch.delattr(child_process, "Child")
    path = tmp_path / "mine.toml"
    path.write_text(presets()["pixel4"].read_text().replace(old, new))
    with pytest.raises(bness.BnessError, match=f"mine.toml.*{message}"):
        bness.simulate("qcd-tev", path, tmp_path / "out.parquet", events=1)


COARSE = {"half_length": 200.0, "thickness": 0.3, "pitch_phi": 8.0, "pitch_z": 20.0}


@given(st.integers(0, 2**32 - 1))
def test_readout_sums_turned_collisions_before_the_threshold(seed):
    rng = np.random.default_rng(seed)
    layers = [COARSE | {"radius": radius} for radius in (30.0, 60.0)]
    pixels = Pixels(layers=layers, threshold_mev=0.05, stored_cone=0.6)
    maps = [rng.uniform(0, 0.04, (2, *layer.shape[::-1])) for layer in pixels.layers]
    rows = [(k, *cell) for c in (0, 1) for k in (0, 1) for cell in enumerate(maps[k][c].ravel())]
    showers = Showers(Rows.of(np.split(np.array(rows, DEPOSIT), 2)), None, None, None)
    draws = Draws(
        np.array([0, 3]), rng.integers(2, size=3), rng.uniform(0, 6.28, 3), rng.random(3) < 0.5
    )
    vertex = rng.normal(0, (0.5, 0.5, 45), (1, 3))
    jets = {"eta": rng.uniform(-1, 1, 3), "phi": rng.uniform(-np.pi, np.pi, 3)}
    regions = Regions(vertex, jets, np.array([0, 3]), pixels.stored_cone)
    hits, _ = stored_hits(pixels, fired_pixels(pixels, [(showers, draws)], regions, rng), regions)

    for k, layer in enumerate(pixels.layers):
        around, along = layer.shape
        energy = sum(
            np.roll(maps[k][c][:: -1 if flip else 1], round(angle / 2 / np.pi * around), axis=1)
            for c, angle, flip in zip(draws.collision, draws.angle, draws.flipped, strict=True)
        )
        ring, cell = np.nonzero(energy >= 0.05)
        plane = layer.radius * np.exp(2j * np.pi * (cell + 0.5) / around) - complex(*vertex[0, :2])
        eta = np.arcsinh(((ring + 0.5) * 400 / along - 200 - vertex[0, 2]) / np.abs(plane))
        turn = np.angle(plane / np.exp(1j * jets["phi"][:, None]))
        near = (np.hypot(eta - jets["eta"][:, None], turn) < 0.6).any(axis=0)
        assert hits["eta"][hits["layer"] == k] == pytest.approx(eta[near])
        assert hits["phi"][hits["layer"] == k] == pytest.approx(np.angle(plane[near]))


def pions(radii, events, y=0.0):
    """In each event, 100 GeV pions along x, born at these radii."""
    position = np.tile(np.column_stack(np.broadcast_arrays(radii, y, 0.0)), (events, 1))
    one = np.ones(len(position))
    event, number = np.divmod(np.arange(len(one)), len(radii))
    momentum = one[:, None] * [100.0, 0, 0]
    return Charged(event, 211 * one, one, momentum, position, np.inf * one, 0 * one, number)


def test_late_tracks_lose_resolution_and_then_are_lost():
    detector, rng = with_own_pixels(PIXEL4), np.random.default_rng(0)
    tracks = [measure(pions([radius], 500), detector, rng)[0] for radius in (0, 40, 100, 130)]
    assert len(tracks[0]["pt"]) / 500 == pytest.approx(0.86, abs=0.05)
    assert np.all(np.diff([np.median(some["d0_err"]) for some in tracks[:3]]) > 0.002)
    assert len(tracks[3]["pt"]) == 0


def test_a_late_track_takes_a_hit_only_inside_its_window():
    detector = with_own_pixels(PIXEL4)
    for offset, born in ((0.05, 25.7), (0.5, 60)):
        before = pions([0.0, 60.0], 1, np.array([0, offset]))
        after = with_wrong_hits(before, detector)
        assert after.position[1, 0] == pytest.approx(born, abs=0.05)
        assert np.array_equal(after.position[0], before.position[0])
    on_the_hit = with_wrong_hits(pions([0.0, 60.0], 1, np.array([0, 0.05])), detector).position[1]
    assert on_the_hit[1] == pytest.approx(-(25.7**2) / (2 * 100 * 1667.8), abs=2e-4)
    stopped = replace(pions([0.0, 60.0], 1, np.array([0, 0.05])), end_radius=np.array([10, np.inf]))
    assert np.array_equal(with_wrong_hits(stopped, detector).position, stopped.position)


def test_the_tracker_follows_an_edited_barrel():
    layers = with_own_pixels(with_fifth_layer(PIXEL4, 320.0)).tracker.layers
    assert [layer.radius for layer in layers] == [25.7, 50.5, 88.5, 122.5, 320, 371, 443, 514]
    assert layers[0].material == pytest.approx(0.025, rel=0.01)


@pytest.mark.usefixtures("geant4")
def test_evtgens_decays_and_an_lhe_file_go_through_geant4(data):
    options = {"min_jet_pt": 30, "events": 25, "pythia": ["PartonLevel:MPI = off"]}
    lhe = data / "lhe/madgraph_wbj.lhe"
    events = bness.simulate(None, "pixel4", lhe=lhe, decays="evtgen", **options).read()
    b = events.jets[events.jets.flavour == 5]
    assert ak.count(b.pt) >= 5 and ak.all(b.decay_radius > 0) and ak.all(b.label == 5)
    from_b = events.tracks[(events.tracks.origin == 3) | (events.tracks.origin == 4)]
    assert ak.sum(from_b.jet_id >= 0) > ak.count(b.pt)
    assert ak.count(events.hits.layer) > 10 * ak.count(events.jets.pt)
