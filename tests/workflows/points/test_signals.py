"""Charm and the other classes as the signal of `tag`, `points`, `evaluate` and `export`."""

import re

import awkward as ak
import numpy as np
import pytest

import bness
from bness.events.model import flat


@pytest.fixture(scope="module")
def events(data):
    return ak.to_packed(bness.read(data / "delphes/higgs_idea.root")[::4])


@pytest.fixture(scope="module")
def model():
    return bness.load_model("particles-ee")


@pytest.fixture(scope="module")
def found(events, model):
    return model.judge(events).jets | flat(events.jets)[0]


@pytest.mark.parametrize(
    ("signal", "column", "code"), [("charm", "charm_score", 4), ("strange", "p_strange", 3)]
)
def test_a_copy_for_another_signal_tags_the_share_that_names_its_point(
    events, found, tmp_path, signal, column, code
):
    bness.points(events, tmp_path / "own.bness", "particles-ee", signal=signal)
    jets = flat(bness.tag(events, model=tmp_path / "own.bness").jets)[0]
    np.testing.assert_array_equal(jets["score"], found[column])
    np.testing.assert_array_equal(jets["b_score"], found["score"])
    counted = (found["label"] == code) & (found["pt"] > 20) & (abs(found["eta"]) < 2.5)
    assert jets["pass_30"][counted].mean() == pytest.approx(0.3, abs=0.005)


def test_the_shipped_charm_points_hold_on_another_simulation(events):
    rates = bness.tag(events, signal="charm").points["50"].rates
    assert rates["charm"].value == pytest.approx(0.5, abs=0.15)
    assert max(rates["b"].value, rates["light"].value) < 0.03
    carried = bness.evaluate(events, signal="charm")["origin-ee"].model_working_points
    assert {point.name: point.rates["charm"].value for point in carried}["50"] == pytest.approx(
        rates["charm"].value
    )


def test_a_signal_has_its_own_fingerprint_and_the_way_back_loses_nothing(model):
    charm = model.for_signal("charm")
    assert charm.fingerprint != model.fingerprint
    assert charm.for_signal("b").card == model.card


@pytest.mark.parametrize(
    ("signal", "bit", "codes"), [("charm", 4, {0, 4, 5}), ("strange", 3, {0, 3, 4, 5, 21})]
)
def test_a_delphes_block_tags_the_signal_in_a_bit_of_its_own(events, found, signal, bit, codes):
    block = bness.export(
        "particles-ee", to="delphes", inputs=events, signal=signal, efficiencies=0.6
    )
    assert f"set BitNumber {bit}\n" in block.text
    assert set(map(int, re.findall(r"add EfficiencyFormula \{(\d+)\}", block.text))) == codes
    own = (found["label"] == bit) & (found["pt"] > 20) & (abs(found["eta"]) < 2)
    rates = block.modules[0].rates[signal](found["pt"][own], found["eta"][own])
    assert rates.mean() == pytest.approx(0.6, abs=0.04)


def test_a_shipped_model_exports_its_charm_point_without_inputs(model):
    (module,) = bness.export(model, to="delphes", signal="charm").modules
    assert module.rates["charm"].mean.value == pytest.approx(0.3, abs=0.03)


def test_what_cannot_be_done_for_a_signal_is_refused(events, model):
    charm = model.for_signal("charm")
    for call, cause in [
        (lambda: bness.export(charm, to="onnx"), "cut on the output charm_score"),
        (lambda: bness.export(model, to="delphes", signal="tau"), "one quark or gluon"),
        (lambda: bness.train(events, start=charm), "is a copy for charm jets"),
        (lambda: bness.tag(events, model="bness-lhc", signal="charm"), "no score for charm"),
        (lambda: bness.tag(events, score="BTag", signal="charm"), "cannot go with"),
    ]:
        with pytest.raises(bness.BnessError, match=cause):
            call()
