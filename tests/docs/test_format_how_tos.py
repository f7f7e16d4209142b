"""Runs the commands and the Python of each how-to, as they are printed."""

import json

import awkward as ak
import numpy as np
import pytest
from coffea.nanoevents import BaseSchema, NanoEventsFactory
from layouts import blocks, follow, skimmed

import bness


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_delphes_study(data, tmp_path):
    (tmp_path / "ttbar.root").symlink_to(data / "delphes/ttbar_pileup.root")
    assert 0.1 < follow("how-to/delphes.md")["two_tags"] < 0.5
    metrics = json.loads((tmp_path / "report/metrics.json").read_text())
    assert metrics["origin-lhc"]["auc_light"] > metrics["jetprob"]["auc_light"] > 0.7
    assert "BTag" in metrics
    assert (tmp_path / "btagging.tcl").read_text().count("add EfficiencyFormula") == 3


def test_an_fcc_study(data, tmp_path):
    (tmp_path / "mumuH.root").symlink_to(data / "edm4hep/fcc_winter2023.root")
    skimmed(data / "delphes/higgs_idea.root", tmp_path / "nunuH.root", 500, r"(Jet|EFlow).*")
    made = follow("how-to/fcc.md")
    assert len(made["recoil"]) > 25 and np.median(made["recoil"]) == pytest.approx(125.5, abs=1.5)
    assert len((tmp_path / "tagged.csv").read_text().splitlines()) == 1 + 200
    strange = ak.from_parquet("strange.parquet")
    assert {"pass_10", "pass_30", "pass_50"} < set(strange.fields)
    assert np.array_equal(strange.score, strange.p_strange)
    rows = [row.split() for row in blocks("how-to/fcc.md", "text")[0].splitlines()[1:]]
    assert [row[0] for row in rows] == list(made["shares"])
    for decay, *printed in rows:
        shares = np.array([float(share.rstrip("%")) / 100 for share in printed])
        events = np.sum(made["true_label"] == made["decays"][decay])
        errors = np.sqrt((shares * (1 - shares) + 1 / events) / events)
        assert events > 20 and np.all(abs(made["shares"][decay] - shares) < 3.5 * errors)


def test_a_coffea_processor(data, tmp_path):
    counts = json.loads((data / "reference/calibration.json").read_text())["inputs"]
    counts |= {"model": "origin-lhc", "working_point": "70"}
    (tmp_path / "counts.json").write_text(json.dumps(counts))
    bness.calibrate_counts(tmp_path / "counts.json", tmp_path / "calibration")
    (tmp_path / "pfnano.root").symlink_to(data / "cms/pfnano_2020.root")
    tags = follow("how-to/coffea.md")["result"]["tags"]

    events = bness.read("pfnano.root")
    jets = events.jets[(events.jets.pt > 20) & (abs(events.jets.eta) < 2.5)]
    events["jets"] = jets
    passed = np.sum(bness.load_model().details(events).pass_70, axis=1)
    weights = bness.event_weights(events, "calibration", "maps.json", "70")
    for variation in ("central", "up"):
        expected = np.bincount(passed, events.weight * weights[variation], 5)
        assert np.allclose(tags[variation, :].values(), expected, 1e-5) and expected[1] > 0
    assert not np.allclose(tags["up", :].values(), tags["central", :].values(), 1e-4)


@pytest.mark.parametrize("name", ["pfnano", "pfnano_2020"])
def test_the_coffea_how_to_gives_the_reader_s_scores_in_both_layouts(data, name):
    path, made = data / f"cms/{name}.root", {}
    exec(next(code for code in blocks("how-to/coffea.md", "python") if "def part" in code), made)
    nano = NanoEventsFactory.from_root({str(path): "Events"}, schemaclass=BaseSchema).events()
    jets = {leaf: nano[f"Jet_{leaf}"] for leaf in ("pt", "eta", "phi", "mass")}
    events = bness.from_arrays(jets, **made["particles_of"](nano), length_unit="cm", field=3.8)
    model, read = bness.load_model(), bness.read(path)
    assert ak.all(abs(model(events) - model(read)) < 1e-3)
