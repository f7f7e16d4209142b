"""Staves, disks, dead pixels and noise, against their geometry worked out by hand."""

import time

import awkward as ak
import numpy as np
import pytest
from toy_hits import PIXEL4

import bness
from bness.detector.description import presets, with_own_pixels
from bness.events.model import collection, make_events
from bness.reco.hits import count_hits
from bness.simulation.geant4.library import Draws, draw
from bness.simulation.geant4.readout import Grid, Regions, fired_pixels, is_dead, stored_hits
from bness.simulation.geant4.showers import Rows, Showers
from bness.simulation.geant4.transport import DEPOSIT, PRIMARY, Apparatus, transport
from bness.studies.jump.layouts import with_ideal_settings
from bness.support.arrays import offsets_of, parents_of
from bness.taggers.transformer.inputs.hits import Points

FULL = bness.load_detector("pixel-full")
FLAWLESS = FULL.changed(pixels={"dead_fraction": 0.0, "noise": 0.0}).pixels


def read(pixels, deposits, eta, phi, z0=0.0, draws=None):
    """Events with one jet each, and one list of deposits each."""
    count = len(eta)
    showers = Showers(Rows.of(deposits), None, None, None)
    each = np.arange(count + 1)
    draws = draws or Draws(each, each[:-1], np.zeros(count), np.zeros(count, bool))
    jets, vertices = {"eta": eta, "phi": phi}, np.zeros((count, 3))
    vertices[:, 2] = z0
    regions = Regions(vertices, jets, each, pixels.stored_cone)
    fired = fired_pixels(pixels, [(showers, draws)], regions, np.random.default_rng(0))
    hits = stored_hits(pixels, fired, regions)
    return make_events(collection(jets, each), hits=collection(*hits))


def straight_muons(pixels, eta, phi, z0):
    rows = np.zeros(len(eta), PRIMARY)
    rows["pdg"], rows["charge"], rows["length"], rows["z"] = -13, 1, np.inf, z0
    rows["px"], rows["py"], rows["pz"] = 20 * np.array([np.cos(phi), np.sin(phi), np.sinh(eta)])
    shots = list(enumerate(rows[:, None], 1))
    answers = transport(Apparatus(pixels, 1e-9), shots, ["a muon"] * len(shots))
    return read(pixels, [answer.deposits for answer in answers], eta, phi, z0)


@pytest.fixture(scope="module")
def muons(geant4):
    rng = np.random.default_rng(0)
    eta, phi, z0 = rng.uniform((-2.8, -np.pi, -60), (2.8, np.pi, 60), (3000, 3)).T
    return eta, phi, z0, straight_muons(FLAWLESS, eta, phi, z0)


def fired(events, keep, by="layer", cone=0.004):
    """For each muon and layer, whether some of the marked hits lie on its line."""
    hits = events.hits[keep][["eta", "phi"]]
    hits["layer"] = events.hits[by][keep]
    return count_hits(make_events(events.jets, hits=hits), [cone], 7)[:, 0] > 0


def test_straight_muons_fire_the_staves_and_disks_on_their_line(muons):
    eta, phi, z0, events = muons
    cot, tilt, radii = np.sinh(eta), np.radians(20), np.full((len(eta), 7), np.nan)
    twice, clear = np.zeros((len(eta), 4), bool), np.ones(len(eta), bool)
    for k, (radius, staves) in enumerate(((25.7, 16), (50.5, 32), (88.5, 48), (122.5, 64))):
        # In half steps from the middle of the front stave, which covers -1.1 to 1.1 of them.
        half = np.pi / staves
        place = (phi / half + 1.1) % 2 - 1.1
        front, rear = (radius * np.cos(tilt) / np.cos(p * half + tilt) for p in (place, place + 2))
        ends = np.abs(z0 + np.array([front, rear]) * cot) - 400
        radii[:, k] = np.where(ends[0] < 0, front, np.nan)
        twice[:, k] = (place < -0.9) & (ends[1] < 0)
        clear &= (np.abs(np.abs(place + 1) - 0.1) > 0.02) & (place < 0.88)
        clear &= np.abs(z0 + radius * cot) < 380 if k < 2 else np.abs(ends[0]) > 20
    for k, z in enumerate((495, 580, 650), 4):
        radius = (z - z0 * np.sign(eta)) / np.abs(cot)
        radii[:, k] = np.where((radius > 88.8) & (radius < 149.6), radius, np.nan)
        clear &= np.abs(np.abs(radius - 119.2) - 30.4) > 0.5
    crossed, counted = np.isfinite(radii), events.hits.crossing >= 0
    assert clear.sum() > 2000 and crossed[clear, 4:].sum(axis=0).min() > 200
    assert np.mean(fired(events, counted, cone=0.007)[clear] == crossed[clear], axis=0).min() > 0.99
    behind = fired(events, ~counted, cone=0.007)[clear]
    assert np.mean(behind[:, :4] == twice[clear], axis=0).min() > 0.99
    assert not behind[:, 4:].any()
    central = fired(events, ~counted, cone=0.007)[np.abs(eta) < 1.5, :4]
    assert central.mean(axis=0) == pytest.approx([0.1] * 4, abs=0.025)

    # The crossings count from 0 in the order of their radii, whatever each sensor's own number.
    hits, which = ak.flatten(events.hits), parents_of(offsets_of(ak.to_numpy(ak.num(events.hits))))
    layer, crossing = hits.layer.to_numpy(), hits.crossing.to_numpy()
    own = (np.abs(hits.eta.to_numpy() - eta[which]) < 0.003) & clear[which] & (crossing >= 0)
    places = np.argsort(np.argsort(radii, axis=1), axis=1)[which, layer]
    assert np.mean(crossing[own] == places[own]) > 0.995
    assert np.sum(own & (layer == 4) & (crossing == 3)) > 100

    # A hit on a disk is within half a pixel of the line, and the muon scatters a little.
    on_disk = own & (layer >= 4)
    across = np.angle(np.exp(1j * (hits.phi.to_numpy() - phi[which]))) * radii[which, layer]
    along = (hits.eta.to_numpy() - eta[which]) * radii[which, layer]
    assert np.quantile(np.abs([across[on_disk], along[on_disk]]), 0.8, axis=1) == pytest.approx(
        [0.025, 0.16], abs=0.025
    )


def test_an_overlap_fakes_no_jump(muons):
    eta, *_, events = muons
    in_overlap = ak.to_numpy(ak.any((events.hits.crossing < 0) & (events.hits.layer == 2), axis=1))
    central = np.abs(eta) < 1.5
    each_stave = make_events(events.jets, hits=events.hits[["layer", "eta", "phi"]])
    for counted, factor in ((events, 1), (each_stave, 2)):
        third = count_hits(counted, [0.002], 4)[:, 0, 2]
        ratio = third[central & in_overlap].mean() / third[central & ~in_overlap].mean()
        assert ratio == pytest.approx(factor, rel=0.15)


def test_the_hit_transformer_sees_the_counts_of_the_jump_taggers(muons):
    events = muons[-1][:300]
    points = Points.of_hits(events, 5)
    counts = np.zeros((300, 5), int)
    np.add.at(counts, (parents_of(points.offsets), points.layer), 1)
    assert np.array_equal(counts, count_hits(events, [0.2], 5)[:, 0])


@pytest.mark.usefixtures("geant4")
def test_ideal_settings_give_the_hits_of_pixel4():
    rng = np.random.default_rng(1)
    shots = rng.uniform((-1.6, -np.pi, -45), (1.6, np.pi, 45), (2000, 3)).T
    ideal, barrel = (
        count_hits(straight_muons(detector.pixels, *shots), [0.01], 4)[:, 0].mean(axis=0)
        for detector in (with_ideal_settings(FULL), PIXEL4)
    )
    assert ideal == pytest.approx(barrel, rel=0.05)


@pytest.mark.usefixtures("geant4")
def test_geant4_finds_staves_that_run_into_each_other():
    untilted = FLAWLESS.layers[1].model_copy(update={"tilt": 0.0})
    unchecked = FLAWLESS.model_copy(update={"layers": (FLAWLESS.layers[0], untilted)})
    with pytest.raises(bness.BnessError, match=r"overlapping volumes: layer 2\.$"):
        transport(Apparatus(unchecked, 2.0), [], [])


@pytest.mark.usefixtures("geant4")
def test_forward_b_jets_are_tagged():
    wide = ["PhaseSpace:mHatMin = 5000", "PhaseSpace:pTHatMax = 750", "PartonLevel:MPI = off"]
    events = bness.simulate("bb-tev", "pixel-full", events=700, decays="evtgen", pythia=wide).read()
    jets = ak.flatten(events.jets)
    forward = ak.to_numpy((jets.flavour == 5) & (np.abs(jets.eta) > 1.9))
    between = ak.to_numpy((jets.decay_radius > 26) & (jets.decay_radius < 88))
    early = ak.to_numpy(jets.decay_radius < 22)
    assert np.sum(forward & between) >= 15
    for name in ("jump-cut", "jump-full"):
        found = bness.load_model(name).judge(events).jets
        tagged = found["pass_paper" if name == "jump-cut" else "pass_like_cut"]
        assert tagged[forward & between].mean() > max(0.4, 2 * tagged[forward & early].mean())
    assert np.mean(found["hits_4"][forward] > 0) > 0.9
    assert ak.any(np.abs(events.tracks.eta) > 2.3)
    with pytest.raises(bness.BnessError, match="3 disks, not 0"):
        bness.load_model("jump-ann")(events)
    events.attrs["any_geometry"] = True
    assert np.isfinite(bness.load_model("transformer-tev").judge(events).jets["score"]).all()


@pytest.mark.usefixtures("geant4")
def test_a_slow_electron_that_spirals_down_the_pipe_takes_no_time():
    row = np.array([(11, -1, 0, 0, 0, 1e-4, 0, 1e-7, np.inf)], PRIMARY)
    transport(Apparatus(FULL.pixels, 2.0), [], [])
    start = time.monotonic()
    ((deposits, *_),) = transport(Apparatus(FULL.pixels, 2.0), [(1, row)], ["an electron"])
    assert len(deposits) == 0 and time.monotonic() - start < 5


def test_noise_fires_its_share_of_the_live_pixels():
    pixels = FULL.changed(pixels={"noise": 2e-4, "dead_fraction": 0.25}).pixels
    nothing = [np.zeros(0, DEPOSIT)] * 200
    events = read(pixels, nothing, np.tile([0.0, -2.17], 100), np.full(200, 3.1))
    counts = count_hits(events, [0.2], 6)[:, 0]
    barrel = np.pi * (0.2 * 88.5) ** 2 / (0.05 * 0.4) / np.cos(np.radians(20))
    assert counts[::2, 2].mean() == pytest.approx(0.75 * 2e-4 * barrel, rel=0.12)
    # On a disk, dr = r deta / tanh(eta), and a pixel is 0.05 mm wide at r = 119.2 mm.
    on_disk = ak.sum(events.hits.layer[1::2] == 4) / 100
    disk = np.pi * 0.25**2 * (495 / np.sinh(2.17) / np.tanh(2.17)) * 119.2 / (0.05 * 0.4)
    assert on_disk == pytest.approx(0.75 * 2e-4 * disk, rel=0.1)


def test_dead_pixels_are_scattered_and_stay_dead():
    dead = np.array([is_dead(layer, np.arange(200_000), 0.1) for layer in (0, 1)])
    assert dead.mean() == pytest.approx(0.1, abs=0.002)
    for together in (dead[0] & dead[1], dead[0, 1:] & dead[0, :-1]):
        assert together.mean() == pytest.approx(0.01, abs=0.001)
    numbers = FLAWLESS.layers[1].shape[0] * 1000 + np.arange(50)
    deposits = np.array([(1, number, 1.0) for number in numbers], DEPOSIT)
    pixels = FLAWLESS.model_copy(update={"dead_fraction": 0.1})
    first, second = read(pixels, [deposits] * 2, np.zeros(2), np.zeros(2)).hits.tolist()
    assert first == second and len(first) == np.sum(~is_dead(1, numbers, 0.1)) < 50


@pytest.mark.parametrize("layer", [0, 2, 5])
def test_pileup_is_turned_and_mirrored_as_a_whole(layer):
    rng, grid = np.random.default_rng(layer), Grid.of(FLAWLESS.sensors[layer])
    pixel = np.array([(len(grid.z) * 5 // 8) * len(grid.plane) + 77])
    (plane,), (z,) = grid.places(pixel)
    turns = draw(40, 1, FLAWLESS, rng)
    count = len(turns.angle)
    draws = Draws(np.arange(count + 1), np.zeros(count, int), turns.angle, turns.flipped)
    eta = np.arcsinh(z / abs(plane)) * np.where(turns.flipped, -1, 1)
    phi = np.angle(plane * np.exp(1j * turns.angle))
    events = read(FLAWLESS, [np.array([(layer, pixel[0], 1.0)], DEPOSIT)], eta, phi, draws=draws)
    assert count_hits(events, [3e-4], 7).sum(axis=(1, 2)).tolist() == [1] * count
    assert len(set(turns.angle.round(6))) > 10


def test_the_tracker_gets_the_disks_and_the_pipe():
    tracker = with_own_pixels(FULL.changed(pixels={"beam_pipe_radius": 20.0})).tracker
    assert [disk.z for disk in tracker.disks] == [495, 580, 650]
    assert (tracker.beam_pipe_radius, tracker.layers[3].half_length) == (20, 400)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tilt = 20.0 ", "tilt = 5.0 ", r"layers\[1\]: its staves run into each other"),
        ("staves = 16 ", "staves = 0 ", "a cylinder has no tilt"),
        ("staves = 16 ", "staves = 3 ", "needs at least 8"),
        ("z = 495.0", "z = 395.0", "layer 3 runs into disk 1"),
        ("z = 580.0", "z = 496.0", "disk 1 runs into disk 2"),
        ("beam_pipe_radius = 22.5 ", "beam_pipe_radius = 24.0 ", "layer 1 runs into the beam pipe"),
        ("beam_pipe_radius = 22.5 ", "#", "needs both"),
        ("material = 0.025  #", "material = 0.001  #", "more than its material"),
        ("noise = 1e-6", "noise = 0.01", "the limit is 50,000"),
        ("dead_fraction = 0.02", "dead_fraction = 2", "dead_fraction"),
    ],
)
def test_a_detector_that_cannot_be_built_is_refused(tmp_path, old, new, message):
    path = tmp_path / "mine.toml"
    path.write_text(presets()["pixel-full"].read_text().replace(old, new))
    with pytest.raises(bness.BnessError, match=f"(?s)mine.toml.*{message}"):
        bness.load_detector(path)
