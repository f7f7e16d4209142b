"""The recipes of `bness-cdf` and `bness-lhc`."""

from pathlib import Path

import numpy as np

from bness.events.model import Flavour, flat
from bness.performance.scores import Scores
from bness.performance.working_points import by_flavour
from bness.readers.files import iterate
from bness.studies.corpus import corpus
from bness.support.runner import Runner
from bness.taggers.base import Tagger
from bness.taggers.model_file import WorkingPoint
from bness.training.job import stacked, working_points
from bness.workflows.simulate import sample
from bness.workflows.train import train

PAPER_POINTS = {"loose": 0.072, "tight": 0.0087}
"""The non-b mistag rates of the paper's cuts at 0.0 and 0.85, which belong to CDF's weights."""
_CORPUS_FILES = 120
_ZZ_EVENTS = {"train": (40_000, 1), "points": (12_000, 2)}
_MIN_PT = 20.0


def zz_sample(name: str, samples: Path, runner: Runner) -> Path:
    """Four-jet ZZ events in the `cdf` detector, for training or for the working points."""
    events, seed = _ZZ_EVENTS[name]
    return sample("zz", "cdf", samples, events=events, seed=seed, runner=runner)


def _paper_points(tagger: Tagger, path: Path) -> list[WorkingPoint]:
    jets = stacked(
        [
            flat(events["jets"], ("pt", "flavour"))[0]
            | {"score": tagger.judge(events).jets["score"]}
            for events in iterate(path)
        ]
    )
    score, flavour = (jets[name][jets["pt"] > _MIN_PT] for name in ("score", "flavour"))
    non_b = Scores.of(score[np.not_equal(flavour, Flavour.B)])
    cuts = {name: non_b.cut_at_most(rate) for name, rate in PAPER_POINTS.items()}
    return working_points(cuts, by_flavour(score, flavour))


def remake(name: str, output: Path, *, runner: Runner, samples: Path) -> None:
    """Simulate what is missing from `samples`, train, and write the model."""
    scratch = samples / f"{name}.bness"
    if name == "bness-lhc":
        files = corpus(samples, runner, _CORPUS_FILES)
        model = train(files, scratch, "bness", runner=runner).file
        model = model.with_card(summary="CDF's two-network tagger, for any LHC or e+e- detector")
    else:
        tagger = train(zz_sample("train", samples, runner), scratch, "bness", runner=runner)
        points = _paper_points(tagger, zz_sample("points", samples, runner))
        model = tagger.file.with_card(
            summary="CDF's two-network tagger, trained on ZZ in the cdf detector as in the paper",
            working_points=points + tagger.card.working_points,
        )
    model.save(output)
