"""What each piece of physics is worth: one epoch of training with it blanked out.

ablation.py FOLDER SAMPLES
"""

import sys
from pathlib import Path

import numpy as np
from jets import SETTINGS, Part

from bness.studies.particles.corpus import TRACKS, corpus
from bness.support.runner import silent
from bness.taggers.transformer.attention import Attention
from bness.taggers.transformer.features import input_names
from bness.taggers.transformer.graph import to_onnx
from bness.taggers.transformer.inputs.tracks import LINE_INPUTS
from bness.taggers.transformer.training.batches import Batches
from bness.taggers.transformer.training.checks import Trial
from bness.taggers.transformer.training.examples import targets_of
from bness.taggers.transformer.training.fit import fit
from bness.taggers.transformer.training.start import first_weights
from bness.taggers.transformer.training.steps import Learner
from bness.taggers.transformer.training.trainer import RATE

PARTS = (Part("ablation-training", slice(0, 36)), Part("ablation-test", slice(36, 40)))
NAMES = input_names(SETTINGS)
BLANKED = {
    "nothing": (),
    "pair inputs": LINE_INPUTS,
    "vertex fit": tuple(name for group in NAMES.values() for name in group if "vertex" in name),
    "track truth": ("truth",),
}


def losses(folder, blanked, rate=RATE):
    """The flavour loss of each test jet."""
    training, test = (part.read(folder) for part in PARTS)
    for examples in (training, test):
        for group, rows in (
            ("jet", examples.inputs.jets),
            ("track", examples.inputs.sets["track"].rows),
        ):
            rows[:, np.isin(NAMES[group], blanked)] = 0
        if "truth" in blanked:
            examples.truth.rows[:] = -1
    every = np.arange(len(test.inputs.jets))
    targets = targets_of(test, SETTINGS)

    def trial(graph, rows=every[::20]):
        return Trial.of(Attention(graph, SETTINGS, with_logits=True), test, targets, rows)

    batches = Batches(
        training,
        np.arange(len(training.inputs.jets)),
        targets_of(training, SETTINGS),
        1,
        0,
    )
    learner = Learner(SETTINGS, first_weights(training, SETTINGS, 0))
    fit(learner, batches, rate, trial, "", None, silent, in_step=4)
    return trial(to_onnx(SETTINGS, learner.weights), every).jets["loss"]


if __name__ == "__main__":
    folder, samples = map(Path, sys.argv[1:])
    for part in PARTS:
        part.write(corpus(TRACKS, samples, range(part.files.stop)), folder)
    loss_without = {}
    for name, blanked in BLANKED.items():
        loss_without[name] = losses(folder, blanked)
        rise = loss_without[name] - loss_without["nothing"]
        error = rise.std() / len(rise) ** 0.5
        print(
            f"without {name}: loss {loss_without[name].mean():.4f}, "
            f"{rise.mean():+.4f} +- {error:.4f}",
            flush=True,
        )
