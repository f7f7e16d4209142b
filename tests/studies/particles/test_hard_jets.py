"""The level that bounds the mistag rate of hard jets."""

import numpy as np
import pytest
from scipy.stats import norm

import bness
from bness.events.model import flat
from bness.studies.particles.hard_jets import MOST_MISTAG, level_for


def test_the_level_undoes_a_rise_of_the_scores_and_raises_none():
    rng = np.random.default_rng(0)
    pt = rng.uniform(300, 4000, 400_000)
    rise = np.where(pt > 1000, 1.0, -1.0)
    level = level_for(pt, rng.normal(rise), cut=norm.isf(MOST_MISTAG))
    # The quantile of the smallest bin has an error of 0.02.
    assert level.shifts["b"] == pytest.approx([0, 0, 0, -1, -1, -1], abs=0.06)


def test_the_default_model_mistags_few_jets_above_a_tev():
    commands = ["PartonLevel:MPI = off", "32:onMode = off", "32:onIfAny = 1 2 3"]
    events = bness.simulate("zprime", "lhc", events=6000, seed=5, pythia=commands).read()
    jets, _ = flat(events.jets)
    is_hard = (jets["flavour"] == 0) & (jets["pt"] > 1000)
    passed = bness.load_model().judge(events).jets["pass_M"][is_hard]
    # Past twice its name, `bness tag` calls a point misplaced. 8,000 jets give the rate to 0.14%.
    assert passed.mean() < 2 * MOST_MISTAG
