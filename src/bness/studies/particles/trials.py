"""Samples that show how far a model's rates move from those of its working points.

Pythia and Herwig make the same process for the same detector, without multiple interactions.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bness.detector.description import load_detector
from bness.events.model import Events, flat
from bness.performance.efficiency import FEW_JETS, Rate
from bness.performance.scores import Scores
from bness.performance.working_points import MIN_PT
from bness.scoring.table import Acceptance
from bness.simulation.fast.engine import respond
from bness.simulation.generators.processes import NO_UNDERLYING_EVENT, PROCESSES
from bness.simulation.generators.pythia import generate
from bness.studies.particles import herwig
from bness.taggers.base import Tagger

_EQUAL_SHARES = dict.fromkeys((5, 4, 3, 2, 1, 21, 15), 1 / 7)
"""Those of the process ``zh-flavours``."""


def _from_pythia(
    process: str, preset: str, count: int, commands: tuple[str, ...], rng: np.random.Generator
) -> Events:
    detector = load_detector(preset)
    generated = generate(
        PROCESSES[process].plus(NO_UNDERLYING_EVENT, *commands), detector.beams, count, rng
    )
    return respond(generated, detector, rng)


def _tops_from_herwig(rng: np.random.Generator) -> Events:
    return respond(herwig.through_herwig(herwig.top_pairs(), 2000, rng), load_detector("lhc"), rng)


def _higgs_from_herwig(rng: np.random.Generator) -> Events:
    detector = load_detector("fcc-ee")
    commands = herwig.higgs_and_neutrinos(detector.beams.energy, _EQUAL_SHARES)
    return respond(herwig.through_herwig(commands, 4000, rng), detector, rng)


@dataclass(frozen=True)
class Trial:
    """One sample, of some files."""

    title: str
    maker: Callable[[np.random.Generator], Events]
    files: int
    min_pt: float = MIN_PT

    def rates(
        self, model: Tagger, points: Mapping[str, str], events: Events
    ) -> Iterator[dict[str, Any]]:
        """For each signal's working point, each class's rate and its error."""
        jets, _ = flat(events["jets"])
        is_quoted = Acceptance(self.min_pt)(jets)
        members = {kind.name: is_quoted & kind.select(jets) for kind in model.classes}
        results = model.judge(events).jets
        for signal, point in points.items():
            score = results[model.score_column(signal)]
            cut = model.for_signal(signal).cuts[point]
            rates = {
                name: Rate.of(Scores.of(score[is_member]).efficiency(cut))
                for name, is_member in members.items()
                if is_member.sum() >= FEW_JETS
            }
            yield {
                "sample": self.title,
                "point": f"{signal} {point}",
                "rates": {name: [rate.value, rate.error] for name, rate in rates.items()},
            }


_HERWIG_W_DECAYS = ("24:onMode = off", "24:onIfAny = 1 3 15")
_B_OR_DOWN = ("32:onMode = off", "32:onIfAny = 1 5")
TRIALS = {
    "ttbar-pythia": Trial(
        "ttbar in lhc, Pythia", partial(_from_pythia, "ttbar", "lhc", 2000, _HERWIG_W_DECAYS), 2
    ),
    "ttbar-herwig": Trial("ttbar in lhc, Herwig", _tops_from_herwig, 2),
    "above-a-tev": Trial(
        "Z' in lhc, above 1 TeV",
        partial(_from_pythia, "zprime", "lhc", 2000, _B_OR_DOWN),
        files=2,
        min_pt=1000.0,
    ),
    "pileup-200": Trial(
        "ttbar in hl-lhc, pile-up 200", partial(_from_pythia, "ttbar", "hl-lhc", 300, ()), 3
    ),
    "higgs-pythia": Trial(
        "ZH in fcc-ee, Pythia", partial(_from_pythia, "zh-flavours", "fcc-ee", 4000, ()), 2
    ),
    "higgs-herwig": Trial("ZH in fcc-ee, Herwig", _higgs_from_herwig, 2),
}
