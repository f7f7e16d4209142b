"""A model file governs its model, whatever this release adds to the catalogue."""

import json
import pkgutil
import zipfile
from pathlib import Path

import pytest

import bness
from bness.nn.inputs import Input
from bness.taggers.model_file import read_model_file
from bness.taggers.registry import KINDS, tagger_of
from bness.taggers.transformer.inputs import cone

RELEASED = Path(__file__).parents[1] / "released/7db1afd"
FINGERPRINTS = {
    "bness-cdf": "322193b194fc4be2",
    "bness-lhc": "34729d0ac070bed0",
    "jetprob": "b5ce3defa0886155",
    "jump-ann": "55ab628a485b05a3",
    "jump-cut": "388cb54888707959",
    "jump-full": "52d9d1d9bcd6adad",
    "jump-multicone": "fc40a3fc1b0803df",
    "kit": "8c057cb4381e61ab",
    "origin-ee": "034d07da70ac377d",
    "origin-lhc": "a0e3ee4e95f3362a",
    "particles-boosted": "371c2c934f53add8",
    "particles-ee": "8628375854639130",
    "particles-lhc": "e441f80681ff3cf4",
    "roma": "cbe4ab0eb2e9b8b8",
    "secvtx": "cfb5d5d0a8a517a2",
    "soft-muon": "0ad97df829ed912a",
    "transformer-fitted": "f6c7006a6d525e13",
    "transformer-lhc": "b90e4bcfe111fea9",
    "transformer-tev": "8344dedffe091ae6",
    "bness.bness": "2852a626ab63db7c",
    "jetprob.bness": "4f7e2ccd66f56e78",
    "transformer.bness": "e11eef05d007eb32",
}
"""Those that each model had at its release. Users' calibrations name them."""


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_a_model_keeps_its_fingerprint_also_when_it_is_saved_again(name, tmp_path):
    model = bness.load_model(RELEASED / name if name.endswith(".bness") else name)
    model.file.with_card(name="copy", working_points=[]).save(tmp_path / "copy.bness")
    assert model.fingerprint == FINGERPRINTS[name]
    assert bness.load_model(tmp_path / "copy.bness").fingerprint == FINGERPRINTS[name]


def test_a_new_entry_of_the_catalogue_changes_no_stored_model(demo_file, monkeypatch):
    events = bness.read(demo_file)[:20]
    before = bness.load_model("transformer-lhc")(events).tolist()
    monkeypatch.setattr(cone, "TRACK_INPUTS", {"new": Input("", "", 1.0)} | cone.TRACK_INPUTS)
    assert bness.load_model("transformer-lhc")(events).tolist() == before


def test_an_input_of_a_later_release_is_named():
    file = bness.load_model("transformer-lhc").file
    listed = {"transformer": [*file.card.inputs["transformer"], "track_shape"]}
    with pytest.raises(bness.BnessError, match=r"needs the input track_shape.*Upgrade"):
        tagger_of(file.with_card(inputs=listed))


def test_settings_that_do_not_fit_the_weights_are_refused():
    file = bness.load_model("transformer-lhc").file
    with pytest.raises(bness.BnessError, match="disagree on the weights"):
        tagger_of(file.with_card(settings=file.card.settings | {"classes": ["b", "light"]}))


def test_a_later_format_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "new.bness", "w") as archive:
        archive.writestr("model.json", json.dumps({"format_version": 4}))
    with pytest.raises(bness.BnessError, match="model format 4"):
        read_model_file(tmp_path / "new.bness")


def test_every_shipped_model_has_the_code_that_its_kind_names():
    for path in bness.shipped_models().values():
        kind = KINDS[read_model_file(path).card.kind]
        assert callable(pkgutil.resolve_name(f"bness.studies.{kind.recipe}:remake"))
        assert callable(pkgutil.resolve_name(f"bness.taggers.{kind.trainer or kind.tagger}"))


def test_a_model_prints_its_points_and_escapes_its_name():
    model = tagger_of(bness.load_model("secvtx").file.with_card(name="<b>mine"))
    assert repr(model).splitlines()[2].split() == ["loose", "3", "65.46%", "18.06%", "1.10%"]
    assert "&lt;b&gt;mine" in model._repr_html_()


def test_a_model_takes_a_single_event(demo_file):
    events, model = bness.read(demo_file)[5:9], bness.load_model("transformer-lhc")
    assert model(events[2]).tolist() == model(events)[2].tolist()
    assert model.details(events[2]).tolist() == model.details(events)[2].tolist()
    with pytest.raises(TypeError, match="takes events"):
        model(str(demo_file))
