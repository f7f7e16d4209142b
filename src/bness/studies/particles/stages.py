"""The recipes of the origin taggers: stages of training, each on more of the corpus."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Stage:
    """Passes over the first files of some corpora. The learning rate falls from `rate` to 0.

    If its files begin with those of the stage before, no stage has learnt from its validation
    events.
    """

    files: dict[str, int]
    """How many, for each of `corpus.MAKERS`."""
    epochs: int
    rate: float
    batches: int = 4
    """In each step."""


@dataclass(frozen=True)
class StagedRecipe:
    """How one origin tagger is made."""

    reference: str
    """The earlier model whose reference sample sets its points."""
    stages: tuple[Stage, ...]
    sample: str
    weak_points: str
    trials: tuple[str, ...]
    """Those of `trials.TRIALS` whose rates go on the card."""
    trial_points: Mapping[str, str]
    """The working point that they try, for each signal."""
    start: str | None = None
    """The shipped model that gives the first weights."""
    levelled_in: str | None = None
    """The detector in which the mistag rate of hard jets is bounded."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Those of a network that starts from random weights."""


STAGED_RECIPES = {
    "origin-lhc": StagedRecipe(
        reference="particles-lhc",
        start="particles-lhc",
        levelled_in="lhc",
        stages=(
            Stage({"particles-lhc": 210}, epochs=11, rate=0.004),
            Stage({"particles-lhc": 210, "particle-flow": 80}, epochs=12, rate=0.006, batches=12),
        ),
        sample="top quarks, scalars and QCD from Pythia and Herwig, through Delphes' stock cards "
        "and through detectors of our own with wrong errors, tails and stray tracks",
        weak_points="It has seen only parametric detectors. Its working points give their stated "
        "rates only in the detector that set them. Its p_b is lowered in hard jets, to bound the "
        "mistag rate.",
        trials=("ttbar-pythia", "ttbar-herwig", "above-a-tev", "pileup-200"),
        trial_points={"b": "M"},
    ),
    "origin-ee": StagedRecipe(
        reference="particles-ee",
        settings={"heads": 4, "blocks": 4, "max_tracks": 28, "track_weight": 0.5},
        stages=(
            Stage({"particles-ee": 150}, epochs=2, rate=0.016, batches=8),
            Stage({"particles-ee": 400}, epochs=6, rate=0.008, batches=16),
        ),
        sample="Higgs and Z decays from Pythia and Herwig, as Durham jets or cones, from the Z "
        "pole to a muon collider, each file in a detector of its own",
        weak_points="It has seen only parametric detectors. Its classes follow the decay's "
        "partons, so a gluon that splits into b quarks counts as a gluon. It expects the cluster "
        "counts of IDEA's gas.",
        trials=("higgs-pythia", "higgs-herwig"),
        trial_points={"b": "M", "charm": "M", "strange": "L", "gluon": "L"},
    ),
}
