"""A recipe in stages, with a small network on a few small files."""

from dataclasses import replace

import numpy as np
import pytest

import bness
from bness.events.model import flat
from bness.studies.particles import corpus, origin, recipes
from bness.studies.particles.stages import STAGED_RECIPES, Stage
from bness.studies.particles.trials import TRIALS

NAME = "origin-ee"
SMALL = {"blocks": 1, "heads": 2, "head_width": 8, "max_tracks": 8, "track_outputs": False}
STAGES = (
    Stage({"particles-ee": 1}, epochs=2, rate=0.01),
    Stage({"particles-ee": 2}, epochs=2, rate=0.005),
)


def small_file(rng):
    return bness.simulate("zh-flavours", "fcc-ee", events=700, seed=int(rng.integers(1e6))).read()


@pytest.fixture
def small_recipe(monkeypatch):
    recipe = replace(STAGED_RECIPES[NAME], settings=SMALL, stages=STAGES, trials=("higgs-pythia",))
    for name in (recipe.reference, "higgs-pythia"):
        monkeypatch.setitem(corpus.MAKERS, name, small_file)
    points = replace(recipes.RECIPES[recipe.reference], reference=("zh-flavours", "fcc-ee", 1500))
    monkeypatch.setitem(recipes.RECIPES, recipe.reference, points)
    monkeypatch.setitem(STAGED_RECIPES, NAME, replace(recipe, trial_points={"b": "M"}))


def test_a_remake_goes_on_from_its_last_stage(small_recipe, tmp_path, monkeypatch):
    first = origin.after_stages(NAME, tmp_path, 1)
    starts = []

    def noting(stream, job, train=origin.train):
        starts.append(job.start.fingerprint)
        return train(stream, job)

    monkeypatch.setattr(origin, "train", noting)
    model = bness.remake(NAME, tmp_path / "mine.bness", samples=tmp_path)
    assert starts == [first.fingerprint]
    provenance = model.card.provenance
    one, two = provenance["stages"]
    assert two["jets"] > 1.9 * one["jets"] and "started_from" not in provenance
    assert two["validation_loss"]["after"] < one["validation_loss"]["after"]

    events = bness.read(
        corpus.corpus("higgs-pythia", tmp_path, range(TRIALS["higgs-pythia"].files))
    )
    jets, _ = flat(events.jets)
    is_b = (jets["flavour"] == 5) & (jets["pt"] > 20) & (np.abs(jets["eta"]) < 2.5)
    (trial,) = provenance["trials"]
    assert trial["rates"]["b"][0] == pytest.approx(model.judge(events).jets["pass_M"][is_b].mean())

    other = replace(STAGED_RECIPES[NAME], stages=(STAGES[0], replace(STAGES[1], rate=0.1)))
    monkeypatch.setitem(STAGED_RECIPES, NAME, other)
    with pytest.raises(bness.BnessError, match="made by another recipe"):
        origin.after_stages(NAME, tmp_path, 2)
