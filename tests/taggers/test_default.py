import json

import awkward as ak
import numpy as np
import onnxruntime
import pytest

import bness
from bness.events.metadata import with_metadata
from bness.taggers.default import kind_of_jets


def first(path, count=150):
    return next(bness.iterate(path, chunk_size=count))


@pytest.mark.parametrize(
    ("name", "kind"), [("ttbar_pf", "narrow"), ("higgs_idea", "ee"), ("boosted", "large")]
)
def test_the_kind_of_jets_comes_from_the_file(data, name, kind):
    assert kind_of_jets(first(data / f"delphes/{name}.root")) == kind


def test_narrow_jets_and_jets_of_an_unknown_kind_get_particles_lhc(data, demo_file):
    assert bness.load_model().name == "origin-lhc"
    for path in (data / "delphes/ttbar_pf.root", data / "delphes/ttbar.root", demo_file):
        assert bness.tag(first(path)).model == "origin-lhc"


def test_wide_cones_are_told_apart_by_where_their_jets_point(data):
    for name, kind in (("higgs_idea", "ee"), ("ttbar_pf", "large")):
        events = with_metadata(first(data / f"delphes/{name}.root"), setting=None)
        assert kind_of_jets(with_metadata(events, jet_algorithm="antikt", jet_radius=1.0)) == kind


@pytest.mark.parametrize(
    ("name", "model"), [("higgs_idea", "origin-ee"), ("boosted", "particles-boosted")]
)
def test_a_command_takes_the_model_for_its_jets_and_says_so(data, caplog, name, model):
    events = first(data / f"delphes/{name}.root")
    tagged = bness.tag(events).jets
    assert f"so the model is {model}" in caplog.text
    np.testing.assert_array_equal(ak.ravel(tagged.score), ak.ravel(bness.load_model(model)(events)))


def test_weights_for_any_score_are_those_of_the_model_that_tags(data, tmp_path):
    events, factors = first(data / "delphes/higgs_idea.root"), tmp_path / "factors.toml"
    factors.write_text("b.error = 0.1\ncharm.error = 0.1\nlight.error = 0.1")
    chosen, named = (
        bness.event_weights(events, factors, model=model)["up"] for model in (None, "origin-ee")
    )
    np.testing.assert_array_equal(chosen, named)


def test_a_file_gives_the_same_choice_as_its_events(data):
    assert bness.points(data / "delphes/higgs_idea.root").model.card.kind == "origin"


def test_a_model_names_the_right_one_for_other_jets(data, caplog):
    bness.tag(data / "delphes/boosted.root", model="transformer-lhc")
    assert "transformer-lhc was made for narrow jets" in caplog.text
    assert "The model for them is particles-boosted." in caplog.text
    bness.load_model("particles-ee")(first(data / "delphes/ttbar_pf.root"))
    assert "particles-ee was made for jets of lepton" in caplog.text


def test_a_model_that_suits_the_jets_says_nothing(data, caplog):
    bness.tag(first(data / "delphes/ttbar_pf.root"), model="transformer-lhc")
    bness.tag(first(data / "delphes/higgs_idea.root"), model="particles-ee")
    assert "was made for" not in caplog.text
    assert "so the model is" not in caplog.text


@pytest.mark.parametrize(
    ("model", "network", "name"),
    [("particles-ee", "transformer", "higgs_idea.root"), ("bness-lhc", "jet", None)],
)
def test_exported_examples_are_what_the_graph_and_bness_give(data, model, network, name):
    inputs = data / "delphes" / name if name else ()
    files = bness.export(model, to="onnx", inputs=inputs).contents
    examples = json.loads(files["examples.json"])
    own, session = (
        examples["networks"][network],
        onnxruntime.InferenceSession(files[f"{network}.onnx"]),
    )
    feed = {
        key: np.array(values, bool if key.endswith("_mask") else np.float32)
        for key, values in own["inputs"].items()
    }
    (score,) = session.run(["score"], feed)
    assert len(score) >= 12
    np.testing.assert_allclose(score, own["outputs"]["score"], atol=1e-6)
    np.testing.assert_allclose(score, examples["jets"]["score"], atol=1e-3)
