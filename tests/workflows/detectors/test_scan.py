import json
from pathlib import Path

import awkward as ak
import pytest
from command_line import command

import bness
from bness.detector.variants import key_and_values, with_value
from bness.simulation.recipe import Recipe

REPEATS = Path(__file__).parents[2] / "released/7db1afd/pixel4.toml"
"""It lists its pixel layers in both tables."""
KEY = "tracker.layers[1-5].resolution_rphi"
RUN = {"process": "z-pole", "events": 1200, "seed": 3}
WORDS = [word for key, value in RUN.items() for word in (f"--{key}", value)]
NAMES = [f"fcc-ee, resolution_rphi = {value}" for value in (0.003, 0.3)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    output = tmp_path_factory.mktemp("scan")
    command("scan", "fcc-ee", "--vary", f"{KEY}=0.003,0.3", *WORDS, "-o", output)
    return output


def test_each_entry_is_what_simulate_and_evaluate_give(folder):
    metrics = bness.load_metrics(folder)
    assert list(metrics) == NAMES
    coarse = with_value(bness.load_detector("fcc-ee"), KEY, 0.3)
    alone = bness.evaluate(bness.simulate(detector=coarse, **RUN).read()).first
    assert metrics[NAMES[1]].auc == pytest.approx(alone.auc, abs=1e-9)
    assert metrics[NAMES[1]].working_points[1].stored() == alone.working_points[1].stored()


def test_a_far_coarser_tracker_is_clearly_worse_and_pairing_narrows_the_error(folder):
    first, second = json.loads((folder / "metrics.json").read_text()).values()
    area = second["differences"]["AUC against charm"]
    assert area["difference"] == pytest.approx(second["auc_charm"] - first["auc_charm"], abs=1e-9)
    assert area["difference"] < -3 * area["paired_error"]
    assert area["paired_error"] < area["unpaired_error"]
    assert "Differences from fcc-ee" in (folder / "report.html").read_text()


def test_a_scan_that_grows_simulates_only_its_new_layouts(folder, tmp_path, monkeypatch):
    make, made = Recipe.make, []

    def noting(self, chunk, runs):
        made.append(len(runs))
        return make(self, chunk, runs)

    monkeypatch.setattr(Recipe, "make", noting)
    (tmp_path / "samples").mkdir()
    for path in (folder / "samples").glob("*.parquet"):
        (tmp_path / "samples" / path.name).write_bytes(path.read_bytes())
    vary = KEY, [0.3, 0.03, 0.003, 0.1]
    grown = bness.scan("fcc-ee", tmp_path, vary=vary, model="jetprob", **RUN)
    assert made == [2, 2]  # Two chunks, each generated once for both new layouts.
    assert grown.reference == NAMES[1] and len(grown) == 4


def test_detectors_of_other_energies_get_the_first_one_s_collisions(tmp_path):
    run = {"process": "zh-flavours", "events": 60, "model": "jetprob"}
    result = bness.scan(["clic", "fcc-ee"], tmp_path, runner=bness.Runner(workers=2), **run)
    assert "ee at 380 GeV" in result.sample
    first, second = map(bness.read, (tmp_path / "samples").glob("*.parquet"))
    decays = [ak.max(abs(events.jets.quark), axis=1) for events in (first, second)]
    assert ak.mean(decays[0] == decays[1]) > 0.9


def test_geant4_gives_each_layout_the_events_of_a_run_of_its_own(geant4, tmp_path):
    run = {"process": "bb-tev", "events": 12}
    key = "pixels.layers.pitch_z"
    bness.scan("pixel4", tmp_path, vary=(key, [0.4, 0.1]), model="jump-cut", **run)
    finer = with_value(bness.load_detector("pixel4"), key, 0.1)
    alone = bness.simulate(detector=finer, **run).read()
    hits = [bness.read(path).hits.tolist() for path in (tmp_path / "samples").glob("*.parquet")]
    assert hits.count(alone.hits.tolist()) == 1


def test_fine_tuning_learns_from_other_collisions_and_is_kept(tmp_path, monkeypatch):
    run = {"process": "z-pole", "events": 1000, "jets": "antikt0.5", "model": "bness-lhc"}
    first = bness.scan("fcc-ee", tmp_path, fine_tune=True, **run)
    (tuned,) = map(bness.load_model, (tmp_path / "models").glob("*.bness"))
    assert first.first.fingerprint == tuned.fingerprint and "fine-tuned" in first.sample
    assert "seed1" in tuned.card.provenance["files"][0]
    monkeypatch.setattr("bness.workflows.detectors.scan.train", None)
    assert bness.scan("fcc-ee", tmp_path, fine_tune=True, **run).first.auc == first.first.auc


@pytest.mark.parametrize(
    ("detectors", "options", "cause"),
    [
        (["fcc-ee", "lhc"], {}, "lhc: is built for pp beams"),
        (["lhc", "pixel4"], {"process": "qcd-tev"}, "uses one engine"),
        ("fcc-ee", {"vary": ("beams.energy", [91, 240])}, "beams.energy has no effect"),
        ("lhc", {"vary": ("beams.pileup", [0, 9]), "pileup": 5, "process": "qcd"}, "no effect"),
        (REPEATS, {"vary": ("tracker.layers[1].radius", [25, 30]), "process": "qcd"}, "no effect"),
        ("fcc-ee", {"vary": ("field", [2, 2.0])}, "the value 2 twice"),
        ("fcc-ee", {"vary": ("tracker.layer[1].radius", [12])}, "Did you mean layers"),
        ("fcc-ee", {"vary": ("tracker.layers[0].radius", [12])}, "count from 1"),
        ("fcc-ee", {"vary": ("tracker.layers[1]", [12])}, "name a key in the rows"),
        ("fcc-ee", {"vary": ("pixels.noise", [0.1])}, "no table with the key 'noise'"),
        ("fcc-ee", {"vary": ("tracker.layers[1].radius", [5])}, "radii must rise"),
        ("fcc-ee", {"process": None, "lhe": "a.lhe", "fine_tune": True}, "further collisions"),
    ],
)
def test_a_scan_that_cannot_compare_is_refused_before_any_work(detectors, options, cause, tmp_path):
    with pytest.raises(bness.BnessError, match=cause):
        bness.scan(detectors, tmp_path / "out", **{"process": "z-pole"} | options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("text", ["field", "field=", "field=2 T", "field=1,000", "a=1]\nb=[2"])
def test_values_that_a_detector_file_would_refuse_are_refused(text):
    with pytest.raises(bness.BnessError, match="takes a key and its values"):
        key_and_values(text)
