"""Keeps a tagger's mistag rate from growing in hard jets.

Their tracks merge and take wrong hits, so more light jets really look like b jets, and a fixed cut
on true probabilities passes several times its name. The b logit is lowered there to prevent that.
"""

from pathlib import Path

import numpy as np

from bness.events.flavours import Flavour
from bness.events.model import Events, flat
from bness.io.reading import read
from bness.scoring.table import Acceptance
from bness.simulation.generators.processes import NO_UNDERLYING_EVENT, Process
from bness.support.arrays import Array
from bness.support.runner import Runner
from bness.taggers.model_file import ModelFile
from bness.taggers.registry import tagger_of
from bness.taggers.transformer.graph import to_onnx, weights_of
from bness.taggers.transformer.heads.classes import Level
from bness.taggers.transformer.settings import TransformerSettings
from bness.workflows.simulate import sample

POINT = "M"
MOST_MISTAG = 0.01
PT_EDGES = (300, 600, 1000, 1600, 2500, 4000)
"""In GeV. Below the first, nothing changes."""
_EVENTS = 5000
_QUARK_JETS = ("HardQCD:qq2qq = on", NO_UNDERLYING_EVENT)
"""They are mistagged more often than gluon jets."""
_SPECTRA = {9101: (300, 1100), 9102: (1000, 4000)}
"""The range of pT for each seed."""


def hard_quark_jets(detector: str, folder: Path, runner: Runner) -> Events:
    """The sample that sets the level."""
    processes = {seed: Process("quarks", _QUARK_JETS, flat=pts) for seed, pts in _SPECTRA.items()}
    return read(
        [
            sample(process, detector, folder, events=_EVENTS, seed=seed, runner=runner)
            for seed, process in processes.items()
        ]
    )


def level_for(pt: Array, score: Array, cut: float) -> Level:
    """The least fall of the score with pT at which no more than `MOST_MISTAG` of these pass."""
    cell = np.digitize(pt, PT_EDGES)
    cells = range(1, len(PT_EDGES))
    knots = [float(np.median(pt[cell == k])) for k in cells]
    excess = [np.quantile(score[cell == k], 1 - MOST_MISTAG) - cut for k in cells]
    fall = np.maximum.accumulate([0.0, *excess])
    return Level(input="size", knots=[PT_EDGES[0], *knots], shifts={"b": (-fall).round(4).tolist()})


def _with_levels(model: ModelFile, *levels: Level) -> ModelFile:
    settings = TransformerSettings.model_validate(model.card.settings)
    settings = settings.with_classifier(levels=levels)
    graphs = {name: to_onnx(settings, weights_of(graph)) for name, graph in model.graphs.items()}
    return ModelFile(model.card, graphs).with_card(settings=settings.model_dump(mode="json"))


def levelled_in_pt(model: ModelFile, events: Events) -> ModelFile:
    """The model with the level that these events' light jets give, in place of any that it had."""
    plain = tagger_of(_with_levels(model))
    jets, _ = flat(events["jets"])
    is_light = Acceptance()(jets) & (jets["flavour"] == Flavour.LIGHT)
    score = plain.judge(events).jets["score"][is_light]
    return _with_levels(model, level_for(jets["pt"][is_light], score, plain.cuts[POINT]))
