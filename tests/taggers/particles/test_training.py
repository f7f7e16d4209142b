import awkward as ak
import numpy as np
import pytest

import bness
from bness.events.model import flat

SMALL = {"blocks": 1, "heads": 2, "head_width": 8, "max_tracks": 8, "max_others": 8}


@pytest.fixture(scope="module")
def events(data):
    return bness.read(data / "delphes/higgs_idea.root")[::2]


@pytest.fixture(scope="module")
def model(events):
    return bness.train(events[::2], tagger="particles", epochs=8, **SMALL)


def test_it_learns_the_finer_classes_of_the_jets_that_it_is_given(events, model):
    assert model.card.settings["jet_kind"] == "ee"
    assert list(model.for_signal("charm").cuts)[:3] == ["10", "30", "50"]
    unseen = events[1::2]
    found, label = model.judge(unseen).jets, flat(unseen.jets)[0]["label"]
    parts = found["p_ud"] + found["p_strange"] + found["p_gluon"]
    np.testing.assert_allclose(parts, found["p_light"], 1e-4, 1e-7)
    ratio = found["p_gluon"] / found["p_ud"]
    assert np.mean(ratio[label == 21][:, None] > ratio[label == 1]) > 0.75
    assert np.mean(found["score"][label == 5][:, None] > found["score"][label == 1]) > 0.95


def test_the_clock_ends_a_training_that_its_epochs_would_not(events):
    unlabelled = ak.without_field(events[::2], ("jets", "label"))
    model = bness.train(unlabelled, tagger="particles", epochs=8, minutes=0.001, **SMALL)
    assert model.card.provenance["learning"]["epochs"] < 8
    assert "p_gluon" not in model.judge(events[:2]).jets


def test_it_tags_files_without_neutrals(events, model):
    scores = model(ak.without_field(events[:50], "neutrals"))
    assert ak.all(np.isfinite(scores))
    assert ak.any(scores != model(events[:50]))


def test_fine_tuning_the_default_on_few_events_keeps_its_rejection(data):
    events = bness.read(data / "delphes/ttbar_pf_pileup.root")
    start, unseen = bness.load_model(), events[1::3]
    tuned = bness.train(events[::3], start=start)
    jets = flat(unseen.jets)[0]
    central = (jets["pt"] > 20) & (abs(jets["eta"]) < 2.5)

    def mistags(model, flavour):
        score = model.judge(unseen).jets["score"]
        b, other = (score[central & (jets["flavour"] == code)] for code in (5, flavour))
        return np.sum(other[:, None] >= np.quantile(b, [0.35, 0.3, 0.23, 0.15]))

    assert tuned.fingerprint != start.fingerprint
    assert tuned.card.provenance["started_from"] == f"origin-lhc ({start.fingerprint})"
    for flavour in (4, 0):  # The margin is that of a few jets that change sides.
        assert mistags(tuned, flavour) <= 1.05 * mistags(start, flavour) + 3
