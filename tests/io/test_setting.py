"""A file's beams and kind of jet, and all that follows from them."""

import awkward as ak
import numpy as np
import pytest
import uproot

import bness
from bness import BnessError

SETTINGS = [
    ("delphes/muon_collider_wide.root", {"jets": "VLCjetR10N2", "smear": "muon-collider"}, "ee"),
    ("delphes/ilc.root", {"jets": "Jet_N2", "smear": "fcc-ee"}, "ee"),
    ("delphes/ilc.root", {"smear": "fcc-ee"}, "ee"),
    ("delphes/cepc.root", {"smear": "fcc-ee"}, "ee"),
    ("delphes/z_idea.root", {}, "ee"),
    ("delphes/z_idea.root", {"jets": "JetDurhamN2"}, "ee"),
    ("edm4hep/fcc_winter2023.root", {}, "ee"),
    ("delphes/stock_boosted_truth.root", {"jets": "FatJet", "smear": "cms"}, "boosted"),
    ("delphes/stock_boosted_truth.root", {"smear": "cms"}, "lhc"),
    ("delphes/stock_long_lived.root", {"smear": "cms"}, "lhc"),
    ("cms/pfnano.root", {}, "lhc"),
]


def first(path, count=60, **reading):
    return next(bness.iterate(path, chunk_size=count, **reading))


@pytest.mark.parametrize(("name", "reading", "model"), SETTINGS)
def test_the_default_model_is_that_of_the_beams_and_the_jets(data, name, reading, model):
    family = "particles" if model == "boosted" else "origin"
    assert bness.tag(first(data / name, 10, **reading)).model == f"{family}-{model}"


def test_a_muon_colliders_wide_b_jets_are_tagged(data, caplog):
    path = data / "delphes/muon_collider_wide.root"
    reading = {"jets": "VLCjetR10N2", "smear": "muon-collider"}
    jets = ak.flatten(bness.tag(path, **reading).jets)
    # The point is named for 85% at 240 GeV. The Higgs tagger passed under a tenth.
    assert ak.mean(jets.pass_85[jets.flavour == 5]) > 0.35
    bness.tag(first(path, 5, **reading), model="particles-ee")
    assert "was made for" not in caplog.text


@pytest.mark.parametrize("step", [1, -1])
def test_files_with_different_kinds_of_jet_are_refused_in_either_order(data, tmp_path, step):
    paths = [tmp_path / "ee.parquet", tmp_path / "pp.parquet"]
    for path, name in zip(paths, ("higgs_idea", "ttbar_pf"), strict=True):
        bness.write(first(data / f"delphes/{name}.root", 20), path)
    with pytest.raises(BnessError, match="a call of its own"):
        bness.tag(paths[::step], f"{tmp_path}/tags/", skip_bad_files=True)
    with pytest.raises(BnessError, match="a call of its own"):
        bness.evaluate(paths[::step])


def test_a_first_file_without_jets_does_not_choose_the_model(data, tmp_path):
    events = first(data / "delphes/higgs_idea.root", 20)
    empty = first(data / "delphes/ttbar_pf.root", 5)
    empty["jets"] = empty.jets[:, :0]
    bness.write(empty, tmp_path / "a.parquet")
    bness.write(events, tmp_path / "b.parquet")
    assert bness.tag(tmp_path / "*.parquet", f"{tmp_path}/tags/").model == "origin-ee"


@pytest.mark.parametrize(
    ("name", "preset", "remedy"),
    [("ilc", "lhc", "--smear ild"), ("stock_card", "fcc-ee", "--smear lhc")],
)
def test_a_preset_for_other_beams_is_refused(data, run, tmp_path, name, preset, remedy):
    path = data / f"delphes/{name}.root"
    done = run("tag", path, "--smear", preset, "-o", tmp_path / "jets.parquet", ok=False)
    assert remedy in " ".join(done.stderr.split())


def test_jets_of_an_unknown_kind_are_said_to_be_taken_as_narrow(plain, caplog):
    events = ak.Array(plain[:3].layout, attrs={})
    events["jets"] = events.jets[:, :1]
    assert bness.tag(events).model == "origin-lhc"
    assert "narrow jets are assumed" in caplog.text


def test_inspect_says_how_the_setting_is_known(data):
    (inspection,) = bness.inspect(data / "edm4hep/fcc_winter2023.root")
    assert "ee beams, since" in inspection.conventions["setting"]


CUT_FILES = [
    ("delphes/z_idea.root", {"jets": "JetDurhamN2"}),
    ("delphes/z_idea.root", {}),
    ("delphes/higgs_idea.root", {}),
    ("delphes/ttbar.root", {}),
    ("delphes/ttbar_pf.root", {}),
    ("delphes/stock_boosted_truth.root", {"jets": "FatJet", "smear": "cms"}),
    ("atlas/physlite_rntuple.root", {}),
    ("edm4hep/fcc_winter2023.root", {}),
]


def assert_no_cut_changes_a_score(events):
    everything = bness.tag(events)
    model = bness.load_model(everything.model)
    kept = events.jets.phi > 0
    expected = ak.to_numpy(ak.flatten(model(events)[kept]))
    selected = bness.tag(events, select=lambda events: events.jets.phi > 0)
    cut = ak.with_field(events, events.jets[kept], "jets")
    assert len(expected) >= 10
    np.testing.assert_array_equal(ak.to_numpy(ak.ravel(selected.jets.score)), expected)
    np.testing.assert_array_equal(ak.to_numpy(ak.flatten(model(cut))), expected)


@pytest.mark.parametrize(("name", "reading"), CUT_FILES)
def test_no_cut_on_jets_changes_the_score_of_another(data, name, reading):
    assert_no_cut_changes_a_score(first(data / name, 40, **reading))


def test_no_cut_changes_the_score_of_a_simulated_jet(demo_file):
    assert_no_cut_changes_a_score(first(demo_file, 40))


def test_a_selection_file_changes_no_score_of_exclusive_jets(data, tmp_path):
    path = data / "delphes/z_idea.root"
    (tmp_path / "cut.toml").write_text('jets = "pt > 40"')
    everything = ak.flatten(bness.tag(path, jets="JetDurhamN2", model="particles-ee").jets)
    selected = bness.tag(
        path, jets="JetDurhamN2", model="particles-ee", select=tmp_path / "cut.toml"
    )
    expected = everything.score[everything.pt > 40]
    assert ak.ravel(selected.jets.score).tolist() == expected.tolist()


def test_neither_other_files_nor_their_order_change_a_score(demo_file, tmp_path):
    events = first(demo_file, 60)
    paths = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    bness.write(events[:20], paths[0])
    bness.write(events[20:], paths[1])
    alone = [ak.ravel(bness.tag(path).jets.score).tolist() for path in paths]
    assert ak.ravel(bness.tag(paths).jets.score).tolist() == alone[0] + alone[1]
    assert ak.ravel(bness.tag(paths[::-1]).jets.score).tolist() == alone[1] + alone[0]


def test_the_neutrals_of_puppi_jets_take_their_puppi_weight(data):
    path = data / "cms/pfnano.root"
    with uproot.open(path) as file:
        names = [f"PFCands_{leaf}" for leaf in ("pt", "puppiWeight", "charge")]
        pt, weight, charge = ak.unzip(file["Events"].arrays(names))
    weighted = ak.to_numpy(ak.flatten((pt * weight)[charge == 0]))
    read = ak.to_numpy(ak.flatten(bness.read(path, jets="FatJet").neutrals.pt))
    assert len(read) > 20
    assert np.abs(read[:, None] / weighted[weighted > 0] - 1).min(axis=1).max() < 1e-5
