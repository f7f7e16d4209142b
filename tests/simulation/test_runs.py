"""Chunks, resuming and options, with the fast engine on cheap Z decays."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest

import bness
from bness.simulation import fingerprint, recipe
from bness.simulation.generators.processes import PROCESSES, Process
from bness.simulation.generators.pythia import generate
from bness.workflows.simulate import make_recipe, sample

LEP = bness.load_detector("lhc").changed(beams={"particles": "ee", "energy": 91.2})
Z = Process("z", ("WeakSingleBoson:ffbar2gmZ = on", "23:onMode = off", "23:onIfAny = 1 5"))


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setitem(recipe.CHUNK_EVENTS, "fast", 10)


@pytest.fixture
def made_chunks(monkeypatch):
    """Notes the index of each chunk that is simulated, and stops the first run at its third."""
    make, indices = recipe.Recipe.make, []

    def noting(self, chunk, runs):
        indices.append(chunk.index)
        if len(indices) == 3:
            raise KeyboardInterrupt
        return make(self, chunk, runs)

    monkeypatch.setattr(recipe.Recipe, "make", noting)
    return indices


def test_a_stopped_run_resumes_and_makes_a_damaged_chunk_again(tmp_path, made_chunks):
    with pytest.raises(KeyboardInterrupt):
        bness.simulate(Z, LEP, tmp_path / "a.parquet", events=25)
    (second,) = (tmp_path / ".a.parquet.chunks").glob("*-1-10.events")
    second.write_bytes(second.read_bytes()[:500])
    summary = bness.simulate(Z, LEP, tmp_path / "a.parquet", events=25)
    assert made_chunks == [0, 1, 2, 1, 2]
    bness.simulate(Z, LEP, tmp_path / "b.parquet", events=25)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.parquet", "b.parquet"]
    assert (tmp_path / "a.parquet").read_bytes() == (tmp_path / "b.parquet").read_bytes()
    events = bness.read(summary.path)
    assert len(set(events.vertex.z.tolist())) == events.attrs["sum_of_weights"] == 25
    # 30.5 nb of hadrons at the peak after radiation, 22% of them for each down-type quark.
    assert events.attrs["cross_section"] == pytest.approx(30_500 * 0.44, rel=0.25)


@pytest.mark.parametrize("change", [{"seed": 1}, {"min_jet_pt": 5}, {"pythia": ["23:m0 = 91"]}])
def test_chunks_of_other_options_are_not_reused(tmp_path, made_chunks, change):
    with pytest.raises(KeyboardInterrupt):
        bness.simulate(Z, LEP, tmp_path / "a.parquet", events=30)
    bness.simulate(Z, LEP, tmp_path / "a.parquet", events=10, overwrite=True, **change)
    assert made_chunks == [0, 1, 2, 0]


def test_the_chunks_of_a_stopped_run_are_not_lost_to_another(tmp_path, made_chunks):
    with pytest.raises(KeyboardInterrupt):
        bness.simulate(Z, LEP, tmp_path / "a.parquet", events=30)
    with pytest.raises(bness.BnessError, match="finished chunks of another run"):
        bness.simulate(Z, LEP, tmp_path / "a.parquet", events=30, seed=1)


def test_a_sample_is_made_again_for_another_revision_release_or_preset(tmp_path, monkeypatch):
    paths = [sample(Z, LEP, tmp_path, events=1)]
    assert sample(Z, LEP, tmp_path, events=1) == paths[0]
    for name, value in (("REVISION", fingerprint.REVISION + 1), ("__version__", "99.0")):
        monkeypatch.setattr(fingerprint, name, value)
        paths.append(sample(Z, LEP, tmp_path, events=1))
    paths.append(sample(Z, LEP.changed(field=3), tmp_path, events=1))
    assert len(set(paths)) == 4


def test_without_an_output_the_same_events_stay_in_memory(tmp_path):
    held = bness.simulate(Z, LEP, events=12)
    stored = bness.simulate(Z, LEP, tmp_path / "z.parquet", events=12)
    assert held.path is None and held.read().tracks.d0.tolist() == stored.read().tracks.d0.tolist()
    assert f"12 events with {held.jets} jets" in held._repr_html_()
    assert "Wrote" in repr(stored) and "Wrote" not in repr(held)


def test_a_sample_is_made_once_and_can_leave_out_its_truth(tmp_path, made_chunks):
    paths = [sample(Z, LEP, tmp_path, events=5, truth=truth) for truth in (True, True, False)]
    assert made_chunks == [0, 0]
    labelled, bare = bness.read(paths[0]), bness.read(paths[2])
    assert ak.array_equal(labelled.tracks.d0, bare.tracks.d0)
    assert not {"flavour", "label", "origin"} & {*bare.jets.fields, *bare.tracks.fields}


@pytest.mark.parametrize(
    ("process", "options", "message"),
    [
        ("ttbar", {}, "events="),
        ("ttbar", {"events": 0}, "events= must be"),
        ("ttbar", {"events": 1, "seed": -1}, "seed= must be"),
        ("ttbar", {"events": 1, "pileup": -1}, "pileup"),
        ("ttbar", {"events": 1, "engine": "geant"}, "Did you mean geant4"),
        ("ttbar", {"events": 1, "engine": "geant4"}, r"needs a \[pixels\] table"),
        ("ttbar", {"events": 1, "pythia": ["Tpo:all = on"]}, "Tpo:all"),
        ("ttbr", {"events": 1}, "Did you mean ttbar"),
        ("ttbar", {"events": 1, "pythia": ["Random:seed = 0"]}, "from the clock"),
        ("ttbar", {"events": 1, "pythia": ["/* Top:all = on"]}, r"no \*/"),
        ("ttbar", {"events": 1, "pythia": ["HadronLevel:all = off"]}, "hadronisation on"),
        ("ttbar", {"events": 1, "jets": "kt0.4"}, "antikt0.4 or durham2"),
        ("ttbar", {"events": 1, "decays": "evtgn"}, "Did you mean evtgen"),
        ("z-pole", {"events": 1}, "needs electron or muon beams.*ttbar"),
        ("events.lhe.gz", {"events": 1}, "as lhe="),
        (None, {"events": 1}, "either process="),
    ],
)
def test_bad_options_are_named_and_leave_nothing(tmp_path, process, options, message):
    with pytest.raises(bness.BnessError, match=message):
        bness.simulate(process, "lhc", tmp_path / "out.parquet", **options)
    assert not list(tmp_path.iterdir())


def test_the_flat_spectrum_fills_its_range():
    beams, rng = bness.load_detector("pixel4").beams, np.random.default_rng(0)
    particles = generate(PROCESSES["flat-tev"], beams, 10, rng).particles
    half_sum = np.sort(np.bincount(particles.event, particles.pt * particles.final) / 2)
    assert half_sum == pytest.approx(np.arange(1250, 6000, 500), abs=900)


def test_the_command_takes_a_pythia_file(run, tmp_path):
    (tmp_path / "z.cmnd").write_text(
        "\n".join(["! Z to b b", *Z.commands, "PartonLevel:MPI = off"])
    )
    options = ("--detector", "cdf", "--events", 4, "-o", tmp_path / "z.parquet")
    assert (
        "Simulated 4 events" in run("simulate", "--process", tmp_path / "z.cmnd", *options).stdout
    )
    assert bness.read(tmp_path / "z.parquet").attrs["process"] == "z.cmnd"


def test_the_fast_engine_refuses_pixels_that_it_would_ignore():
    """The released preset lists its pixel layers in both tables."""
    preset = bness.load_detector(Path(__file__).parents[1] / "released/1a8463f/pixel-full.toml")
    assert make_recipe("bb-tev", preset, events=1, engine="fast").engine == "fast"
    edited = preset.changed(pixels={"dead_fraction": 0.9})
    with pytest.raises(bness.BnessError, match=r"ignore the changes to \[pixels\]"):
        make_recipe("bb-tev", edited, events=1, engine="fast")
