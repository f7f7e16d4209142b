"""The statements of arXiv:1701.06832, each as a figure and the range that would bear it out."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from bness.detector.description import load_detector
from bness.reco.hits import relative_jumps
from bness.simulation.geant4.showers import pixels_of
from bness.studies.jump import causes
from bness.studies.jump.measuring import SEEDS, JumpJets, Measured, ratio
from bness.studies.jump.networks import Anatomy
from bness.studies.jump.results import (
    CUT,
    LOOSE,
    TIGHT,
    Results,
    matched_mistag,
    significance,
)
from bness.support.arrays import Array
from bness.taggers.jump.tagger import PAPER_CONE

FLAT_MISTAG = 0.1
"""Where the networks for the flat spectrum are compared."""
_ERRORS_TO_DECIDE = 3
"""Among some forty figures, two would be past two errors by chance."""
_WINDOW = 0.15


@dataclass(frozen=True)
class Claim:
    """The ranges are our reading of words such as "little" and "much more".

    A figure without a range is only shown: it would judge a sentence twice, or by a choice of
    units or a yardstick that the paper does not make.
    """

    section: str
    statement: str
    quantity: str
    ours: Measured
    low: float = -math.inf
    high: float = math.inf

    @property
    def is_judged(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)

    @property
    def criterion(self) -> str:
        if not self.is_judged:
            return ""
        if math.isinf(self.low) or math.isinf(self.high):
            return f"above {self.low:g}" if math.isinf(self.high) else f"below {self.high:g}"
        return f"{self.low:g} to {self.high:g}"

    @property
    def verdict(self) -> str:
        """A figure within three errors of the range's edge decides nothing.

        >>> [Claim("", "", "", Measured(x, 0.1), low=1).verdict for x in (1.4, 1.2, 0.9, 0.6)]
        ['yes', 'undecided', 'undecided', 'no']
        """
        if not self.is_judged:
            return "not judged"
        margin = min(self.ours.value - self.low, self.high - self.ours.value)
        if abs(margin) > _ERRORS_TO_DECIDE * self.ours.error:
            return "yes" if margin > 0 else "no"
        return "undecided"


def _mode(jets: JumpJets, name: str) -> float:
    """The middle of the window that holds the most b jets."""
    rows = jets.members("all b")
    middles = np.linspace(0, 1, 201)
    within = np.abs(jets[name][rows] - middles[:, None]) < _WINDOW / 2
    held = within @ jets.weights[rows]
    return float(middles[np.isclose(held, held.max())].mean())


def _rate_ratio(
    jets: JumpJets, kind: str, top: tuple[str, float], bottom: tuple[str, float]
) -> Measured:
    """Each is a score and its cut. A name with ``{}`` stands for a network of each seed."""

    def figure(resampled: JumpJets, seed: int) -> float:
        rates = [resampled.rate(score.format(seed), kind, cut) for score, cut in (top, bottom)]
        return ratio(*rates)

    return jets.over_seeds(figure)


def _by_energy(
    jets: JumpJets, score: str, cut: float, low: float, high: float = math.inf
) -> Measured:
    """The b efficiency in a range of energy, over that below 1 TeV."""

    def figure(resampled: JumpJets, seed: int) -> float:
        in_range = resampled.between(low, high).rate(score.format(seed), "b", cut)
        below_1_tev = resampled.between(0, 1000).rate(score.format(seed), "b", cut)
        return ratio(in_range, below_1_tev)

    return jets.over_seeds(figure)


def _area_gain(jets: JumpJets, score: str, other: str) -> Measured:
    return jets.over_seeds(
        lambda sample, seed: sample.auc(score.format(seed)) - sample.auc(other.format(seed))
    )


_PAPER = "paper-{}"


# fmt: off
def _hadrons_and_cut(results: Results) -> Iterator[Claim]:
    dijets = results.dijets
    zprime = results.zprime
    cut = f"{CUT}@0"
    boosted = dijets.where(dijets["hadron_boost"] > 200)
    past = dijets["decay_radius"] > pixels_of(load_detector("pixel4")).layers[0].radius
    yield Claim("2", "A B hadron with a boost above 200 often passes the inner layers",
                "share that pass the first, in b dijets", boosted.measured_mean(past, "all b"),
                low=0.3)
    yield Claim("2", "In Z' events the cut clearly separates b from light jets",
                "b efficiency / mistag rate, without pile-up",
                zprime.measured_rate(cut, "b", 1) / zprime.measured_rate(cut, "light", 1), low=2)
    yield Claim("2", "There its efficiency is fairly stable up to 1.5 TeV",
                "efficiency at 1-1.5 TeV / below 1 TeV",
                _by_energy(zprime, cut, 1, low=1000, high=1500), low=0.8, high=1.25)
    yield Claim("3", "The B hadron most likely takes about 85% of the jet's energy",
                "likeliest share, in b dijets",
                dijets.measure(lambda sample: _mode(sample, "hadron_share")), low=0.78, high=0.92)


def _pileup(test: JumpJets) -> Iterator[Claim]:
    def mistag_ratio(score: str, cut: float, suffix: str) -> Measured:
        return _rate_ratio(test, "light", (score + suffix, cut), (f"{score}@0", cut))

    yield Claim("4.1", "Pile-up 200 has little effect on the cut",
                "mistag rate / that without pile-up", mistag_ratio(CUT, 1, "@200"),
                low=0.8, high=1.25)
    yield Claim("4.1", "Pile-up 200 has little effect on the network", "the same",
                mistag_ratio(_PAPER, LOOSE, "@200"))
    yield Claim("4.1", "Pile-up 45 has little effect on the cut", "the same",
                mistag_ratio(CUT, 1, ""))
    yield Claim("4.1", "Pile-up 45 has little effect on the network", "the same",
                mistag_ratio(_PAPER, LOOSE, ""))
    yield Claim("4.1", "The b jets' tail at f >= 1 survives pile-up 200",
                "b efficiency / that without pile-up",
                _rate_ratio(test, "b", (f"{CUT}@200", 1), (f"{CUT}@0", 1)), low=0.85, high=1.15)
    quiet, busy = (causes.counts_at(test, mean) for mean in (0, 200))
    hard = quiet.sum(axis=1)
    every = busy.sum(axis=1)

    def pileup_share(sample: JumpJets) -> float:
        return 1 - sample.mean(hard, "light") / sample.mean(every, "light")

    yield Claim("4.1", "The narrow cone keeps out most of the hits of pile-up 200",
                "pile-up's share of a light jet's hits",
                test.measure(pileup_share), high=0.5)

    def change(passes: Callable[[Array], Array]) -> Measured:
        before, after = (passes(relative_jumps(hits)).mean(axis=1) for hits in (quiet, busy))
        return test.measured_mean(after - before, "b")

    yield Claim("4.1", "Pile-up makes f = 0 rarer", "change in its share of b jets' gaps",
                change(lambda f: f == 0), high=0)
    yield Claim("4.1", "Pile-up makes f <= 0 commoner", "the same", change(lambda f: f <= 0), low=0)


def _network(results: Results) -> Iterator[Claim]:
    test = results.qcd
    yield Claim("4.2", "The network beats boosted trees", "difference in ROC area",
                _area_gain(test, _PAPER, "trees"), low=0)
    box = min(results.boxes, key=lambda passes: abs(test.mean(passes, "b") - 0.5))
    yield Claim("4.2", "The network beats optimised cuts", "mistag ratio near 50% efficiency",
                test.over_seeds(lambda sample, seed: ratio(
                    sample.rate(f"paper-{seed}", "light",
                           sample.cut_for(f"paper-{seed}", "b", sample.mean(box, "b"))),
                    sample.mean(box, "light"))), high=1)
    yield Claim("4.2", "Eight hidden layers give the same result as two",
                "difference in ROC area", _area_gain(test, "eight layers-{}", _PAPER),
                low=-0.01, high=0.01)

    def share(kind: str, low: float) -> Measured:
        return test.over_seeds(lambda sample, seed: sample.rate(f"paper-{seed}", kind, low))

    yield Claim("4.2", "The output of b jets peaks towards 1", "share above 0.75",
                share("b", 0.75), low=0.5)
    yield Claim("4.2", "The output of light jets peaks towards 0", "share below 0.25",
                Measured(1, 0) - share("light", 0.25), low=0.5)
    yield Claim("4.2", "Fiducial charm jets spread evenly over the output", "share above 0.5",
                share("charm", 0.5), low=0.4, high=0.6)

    def near_best(jets: JumpJets, seed: int) -> float:
        cuts, merit = significance(jets, f"paper-{seed}")
        return float(np.interp(TIGHT, cuts, merit) / merit.max())

    yield Claim("4.3", "S is near its maximum at an output of 0.9", "S there / the maximum",
                test.over_seeds(near_best), low=0.9)
    yield Claim("4.3", "At 0.9 the network tags no more b jets than the cut", "efficiency ratio",
                _rate_ratio(test, "b", (_PAPER, TIGHT), (CUT, 1)), high=1)
    yield Claim("4.3", "At 0.75 the network tags as many b jets as the cut", "efficiency ratio",
                _rate_ratio(test, "b", (_PAPER, LOOSE), (CUT, 1)), low=0.9, high=1.1)

    def over_cut(kind: str) -> Measured:
        return test.over_seeds(lambda sample, seed: ratio(
            *(matched_mistag(sample, score, kind) for score in (f"paper-{seed}", CUT))))

    yield Claim("4.3", "At equal b efficiency the network mistags fewer light jets than the cut",
                "mistag ratio", over_cut("light"), high=1)
    yield Claim("abstract", "It also mistags fewer charm jets", "mistag ratio",
                over_cut("all charm"), high=1)


def _cross_checks(results: Results) -> Iterator[Claim]:
    test = results.qcd
    flat = results.flat
    bare = results.bare
    dijets = results.dijets
    for kind, what in (("b", "efficiency"), ("light", "mistag rate")):
        yield Claim("5", f"Training on a flat 1-6 TeV spectrum leaves the {what} as it is",
                    "ratio at 0.75, for test jets above 1 TeV",
                    _rate_ratio(test.between(1000), kind, ("flat-{}", LOOSE), (_PAPER, LOOSE)),
                    low=0.8, high=1.25)
    yield Claim("5", "The two trainings separate alike at the highest energies",
                "difference in ROC area, flat less falling, above 3 TeV",
                _area_gain(flat.between(3000), "flat-{}", _PAPER), low=-0.03, high=0.03)

    def kept(score: str, kind: str, cut: float) -> Measured:
        def rate(jets: JumpJets) -> float:
            return float(np.mean([jets.rate(score.format(seed), kind, cut) for seed in SEEDS]))

        return bare.measure(rate) / dijets.measure(rate)

    by_cut = kept(CUT, "light", 1)
    by_network = kept(_PAPER, "light", LOOSE)
    yield Claim("5", "Without passive material the cut's mistag rate falls",
                "rate without / with", by_cut, high=1)
    yield Claim("5", "So does the network's", "rate without / with, at 0.75", by_network, high=1)
    yield Claim("5", "The network's falls much more", "its ratio / the cut's",
                by_network / by_cut, high=0.8)
    yield Claim("5", "The network's b efficiency drops somewhat",
                "efficiency without / with, in b dijets", kept(_PAPER, "b", LOOSE), low=0.8, high=1)
    for score, cut, name in ((CUT, 1.0, "cut"), (_PAPER, TIGHT, "network")):
        yield Claim("5", f"The {name}'s efficiency falls above 1 TeV",
                    "efficiency above / below 1 TeV", _by_energy(test, score, cut, 1000), high=1)
    yield Claim("5", "Some 85% of B hadrons decay to charm hadrons", "share in EvtGen",
                dijets.measured_mean(dijets["to_charm"], "all b"), low=0.8, high=0.9)

    def efficiency(jets: JumpJets, score: str, seed: int, *span: float) -> float:
        return jets.between(*span).efficiency_at(score.format(seed), FLAT_MISTAG)

    five = "five layers-{}@five"
    yield Claim("5", "A fifth layer helps harder jets",
                "efficiency above 2 TeV with / without, for the same B hadrons at 10% mistag",
                flat.over_seeds(lambda sample, seed: ratio(
                    *(efficiency(sample, score, seed, 2000) for score in (five, "flat-{}")))),
                low=1)
    yield Claim("5", "It keeps up their efficiency",
                "efficiency above / below 2 TeV with it, each at 10% mistag",
                flat.over_seeds(lambda sample, seed: ratio(
                    *(efficiency(sample, five, seed, *span) for span in ((2000,), (0, 2000))))),
                low=0.8)


def _inputs(anatomies: list[Anatomy]) -> Iterator[Claim]:
    """Each figure follows the inputs' units, and the paper does not give those of its fit."""

    def over_seeds(figure: Callable[[Anatomy], float]) -> Measured:
        return Measured.mean_of([figure(anatomy) for anatomy in anatomies])

    yield Claim("5", "Energy, mass and pT move the output ten times less than the jumps",
                "mean derivative by the first, in GeV / by the second",
                over_seeds(lambda a: causes.kinematic_impact(a, in_own_units=True)))
    yield Claim("5.1", "The kinematic inputs have small weights", "their size / the other inputs'",
                over_seeds(causes.kinematic_weights))
    yield Claim("5.1", "Layers 1 and 4 have large weights", "their size / the other inputs'",
                over_seeds(causes.outer_weights))
    yield Claim("5.1", "The weights of layers 1 and 4 are almost fully anti-correlated",
                "correlation", over_seeds(causes.first_against_last))
    yield Claim("5.1", "Derivatives are large where weights are", "rank correlation over inputs",
                over_seeds(lambda a: spearmanr(a.impact, a.strength)[0]))


def _extensions(results: Results) -> Iterator[Claim]:
    test = results.qcd
    seconds = results.trained.seconds
    yield Claim("5.1", "|N4 - N1| could be a powerful tagger alone", "its ROC area less the cut's",
                _area_gain(test, "outer_less_inner", CUT))
    mixed = results.dijets
    yield Claim("5.2", "The cone of 0.04 holds about 85% of the B hadrons", "share, in b dijets",
                mixed.measured_mean(mixed["hadron_dr"] <= PAPER_CONE, "all b"), low=0.8, high=0.9)
    yield Claim("5.2", "Three cones need four hidden layers", "ROC area with four, less with two",
                _area_gain(test, "cones-{}", "shallow cones-{}"), low=0.002)
    yield Claim("5.2", "Three cones gain at low jet energy",
                "efficiency ratio below 800 GeV, at equal overall mistag",
                causes.gain_of_cones(test, test["jet_energy"] < causes.LOW_ENERGY), low=1)
    yield Claim("5.2", "They make no difference at the highest energy", "the same above 1,250 GeV",
                causes.gain_of_cones(test, test["jet_energy"] > causes.HIGH_ENERGY),
                low=0.9, high=1.1)
    # The first training of each shape also compiles it.
    wide, plain = (Measured.mean_of([seconds[f"{name}-{seed}"] for seed in SEEDS[1:]])
                   for name in ("cones", "paper"))
    yield Claim("5.2", "They take far longer to train", "ratio of CPU times, on one sample",
                wide / plain, low=5)
    yield Claim("6", "A charm output may recover charm tags",
                "fiducial charm efficiency at 5% mistag, with / without",
                test.measure(lambda sample: ratio(*(sample.efficiency_at(score, 0.05, "charm")
                    for score in ("charm_against_light@charm-output", "jump-ann")))),
                low=1)
# fmt: on


def claims(results: Results) -> list[Claim]:
    """In the order of the paper."""
    return [
        *_hadrons_and_cut(results),
        *_pileup(results.qcd),
        *_network(results),
        *_cross_checks(results),
        *_inputs(results.anatomies["paper"]),
        *_extensions(results),
    ]
