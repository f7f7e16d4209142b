"""Each claim in the text of arXiv:1701.06832, as a figure and the range that would bear it out."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from bness.studies.jump.anatomy import Anatomy
from bness.studies.jump.inputs import DEPTHS
from bness.studies.jump.jets import Jets, Measured, ratio
from bness.studies.jump.results import (
    ANN,
    CUT,
    FLAT_MISTAG,
    LOOSE,
    MULTICONE,
    TIGHT,
    Results,
    like_cut,
    matched_mistag,
    significance,
)
from bness.support.arrays import Array


@dataclass(frozen=True)
class Claim:
    """The ranges are our reading of words such as "little" and "much more"."""

    section: str
    statement: str
    quantity: str
    ours: Measured
    low: float = -math.inf
    high: float = math.inf

    @property
    def criterion(self) -> str:
        if math.isinf(self.low) or math.isinf(self.high):
            return f"above {self.low:g}" if math.isinf(self.high) else f"below {self.high:g}"
        return f"{self.low:g} to {self.high:g}"

    @property
    def verdict(self) -> str:
        """It says "probably" within two errors of the range's edge.

        >>> [Claim("", "", "", Measured(x, 0.1), low=1).verdict for x in (1.3, 1.1, 0.9, 0.7)]
        ['yes', 'probably', 'probably not', 'no']
        """
        if not math.isfinite(self.ours.value + self.ours.error):
            return "undecided"
        margin = min(self.ours.value - self.low, self.high - self.ours.value)
        if abs(margin) > 2 * self.ours.error:
            return "yes" if margin > 0 else "no"
        return "probably" if margin > 0 else "probably not"


def _jumps(jets: Jets, kind: str, pileup: str, test: Callable[[Array], Array]) -> float:
    """The share of a class's gaps whose jump passes a test."""
    return float(np.mean([jets.mean(test(jets[f"jump_{k}@{pileup}"]), kind) for k in (1, 2, 3)]))


def _rate_ratio(jets: Jets, kind: str, one: tuple[str, float], two: tuple[str, float]) -> Measured:
    return jets.measure(lambda j: ratio(*(j.rate(s, kind, cut) for s, cut in (one, two))))


def _by_energy(jets: Jets, score: str, cut: float, low: float, high: float) -> Measured:
    """The b efficiency in a range of energy, over that below 1 TeV."""
    above, below = jets.between(low, high), jets.between(0, 1000)
    return above.measured_rate(score, "b", cut) / below.measured_rate(score, "b", cut)


# fmt: off
def _hadrons_and_cut(results: Results) -> Iterator[Claim]:
    test, hadrons = results.test, results.hadrons
    yield Claim("2", "A B hadron with a boost above 200 often passes the inner layers",
                "share that pass the first", hadrons["past_first_layer"], low=0.3)
    yield Claim("2", "The cut clearly separates b from light jets", "b efficiency / mistag rate",
                test.measured_rate(CUT, "b", 1) / test.measured_rate(CUT, "light", 1), low=2)
    yield Claim("2", "The cut's efficiency is fairly stable up to 1.5 TeV",
                "efficiency at 1-1.5 TeV / below 1 TeV", _by_energy(test, CUT, 1, 1000, 1500),
                0.85, 1.15)
    yield Claim("3", "The B hadron most likely takes about 85% of the jet's energy",
                "likeliest share", hadrons["likeliest_energy_share"], 0.78, 0.92)


def _pileup(test: Jets) -> Iterator[Claim]:
    for score, cut, name in ((CUT, 1.0, "cut"), (ANN, LOOSE, "network")):
        for mean, column in ((45, score), (200, f"{score}@200")):
            yield Claim("4.1", f"Pile-up {mean} has little effect on the {name}",
                        "mistag rate / that without pile-up",
                        _rate_ratio(test, "light", (column, cut), (f"{score}@0", cut)), 0.8, 1.25)
    yield Claim("4.1", "The b jets' tail at f >= 1 survives pile-up 200",
                "b efficiency / that without pile-up",
                _rate_ratio(test, "b", (f"{CUT}@200", 1), (f"{CUT}@0", 1)), 0.85, 1.15)
    added = {mu: np.sum([test[f"hits_{k}@{mu}"] for k in (1, 2, 3, 4)], axis=0) for mu in (0, 200)}
    yield Claim("4.1", "The narrow cone keeps out most of the hits of pile-up 200",
                "pile-up's share of a light jet's hits",
                test.measure(lambda j: 1 - j.mean(added[0], "light") / j.mean(added[200], "light")),
                high=0.5)

    def change(passes: Callable[[Array], Array]) -> Measured:
        return test.measure(lambda j: _jumps(j, "b", "200", passes) - _jumps(j, "b", "0", passes))

    yield Claim("4.1", "Pile-up makes f = 0 rarer", "change in its share of b jets' gaps",
                change(lambda f: f == 0), high=0)
    yield Claim("4.1", "Pile-up makes f <= 0 commoner", "change in its share of b jets' gaps",
                change(lambda f: f <= 0), low=0)


def _network(results: Results) -> Iterator[Claim]:
    test, even = results.test, results.even
    yield Claim("4.2", "The network beats boosted trees", "difference in ROC area",
                even.measure(lambda j: j.auc(ANN) - j.auc("trees")), low=0)
    box = min(results.boxes, key=lambda passes: abs(even.mean(passes, "b") - 0.6))
    yield Claim("4.2", "The network beats optimised cuts", "mistag ratio near 60% efficiency",
                even.measure(lambda j: ratio(
                    j.rate(ANN, "light", j.cut_for(ANN, "b", j.mean(box, "b"))),
                    j.mean(box, "light"))), high=1)
    yield Claim("4.2", "Up to eight hidden layers give the same result as two",
                "largest difference in ROC area",
                even.measure(lambda j: max(abs(j.auc(f"depth-{n}") - j.auc(ANN)) for n in DEPTHS)),
                high=0.005)
    yield Claim("4.2", "The output of b jets peaks towards 1", "share above 0.75",
                test.measured_rate(ANN, "b", 0.75), low=0.5)
    yield Claim("4.2", "The output of light jets peaks towards 0", "share below 0.25",
                test.measure(lambda j: 1 - j.rate(ANN, "light", 0.25)), low=0.5)
    yield Claim("4.2", "Fiducial charm jets spread evenly over the output", "share above 0.5",
                test.measured_rate(ANN, "charm", 0.5), 0.4, 0.6)
    yield Claim("4.3", "S is near its maximum at an output of 0.9", "S there / the maximum",
                test.measure(lambda j: np.interp(TIGHT, *significance(j, ANN))
                             / significance(j, ANN)[1].max()), low=0.9)
    yield Claim("4.3", "At 0.9 the network tags no more b jets than the cut", "efficiency ratio",
                _rate_ratio(test, "b", (ANN, TIGHT), (CUT, 1)), high=1)
    yield Claim("4.3", "At 0.75 the network tags as many b jets as the cut", "efficiency ratio",
                _rate_ratio(test, "b", (ANN, LOOSE), (CUT, 1)), 0.9, 1.1)
    yield Claim("4.3", "At equal b efficiency the network mistags fewer light jets than the cut",
                "mistag ratio",
                even.measure(lambda j: ratio(matched_mistag(j, ANN), matched_mistag(j, CUT))),
                high=1)
    yield Claim("abstract", "It also mistags fewer charm jets", "mistag ratio",
                _rate_ratio(test, "all charm", (ANN, like_cut(test, ANN)), (CUT, 1)), high=1)


def _cross_checks(results: Results) -> Iterator[Claim]:
    test, flat, bare = results.test, results.flat, results.bare
    for kind, what in (("b", "efficiency"), ("light", "mistag rate")):
        yield Claim("5", f"Training on a flat 1-6 TeV spectrum leaves the {what} as it is",
                    "ratio at 0.75, for test jets above 1 TeV",
                    _rate_ratio(test.between(1000), kind, ("flat", LOOSE), (ANN, LOOSE)),
                    0.8, 1.25)
    yield Claim("5", "The two trainings behave alike at all energies",
                "mistag ratio at 0.75, for flat-spectrum jets above 3 TeV",
                _rate_ratio(flat.between(3000), "light", ("flat", LOOSE), (ANN, LOOSE)), 0.8, 1.25)

    def kept(score: str, kind: str, cut: float) -> Measured:
        return bare.measured_rate(score, kind, cut) / test.measured_rate(score, kind, cut)

    by_cut, by_network = kept(CUT, "light", 1), kept(ANN, "light", LOOSE)
    yield Claim("5", "Without passive material the cut's mistag rate falls",
                "rate without / with", by_cut, high=1)
    yield Claim("5", "So does the network's", "rate without / with, at 0.75", by_network, high=1)
    yield Claim("5", "The network's falls much more", "its ratio / the cut's",
                by_network / by_cut, high=0.8)
    yield Claim("5", "The network's b efficiency drops somewhat", "efficiency without / with",
                kept(ANN, "b", LOOSE), 0.8, 1)
    for score, cut, name in ((CUT, 1.0, "cut"), (ANN, TIGHT, "network")):
        yield Claim("5", f"The {name}'s efficiency falls above 1 TeV",
                    "efficiency above / below 1 TeV",
                    _by_energy(test, score, cut, 1000, math.inf), high=1)
    yield Claim("5", "Some 85% of B hadrons decay to charm hadrons", "share in Pythia",
                results.hadrons["to_charm"], 0.8, 0.9)
    four, five = ((s, flat.cut_for(s, "light", FLAT_MISTAG)) for s in ("flat", "flat@five"))
    yield Claim("5", "A fifth layer keeps up the efficiency of harder jets",
                "efficiency above 3 TeV with / without, for the same B hadrons at 5% mistag",
                _rate_ratio(flat.between(3000), "b", five, four), low=1)


def _inputs(anatomies: list[Anatomy]) -> Iterator[Claim]:
    def over_seeds(figure: Callable[[Anatomy], float]) -> Measured:
        return Measured.mean_of([figure(anatomy) for anatomy in anatomies])

    yield Claim("5", "Energy, mass and pT move the output ten times less than the jumps",
                "mean derivative by the first / by the second",
                over_seeds(lambda a: a.impact[a.rows("jet")].mean()
                           / a.impact[a.rows("jump", "max")].mean()), high=0.1)
    for words, starts, limits in (("The kinematic inputs have small", ("jet",), {"high": 0.5}),
                                  ("Layers 1 and 4 have large", ("hits_1", "hits_4"), {"low": 1})):
        sizes = [a.strength[a.rows(*starts)].mean() / np.delete(a.strength, a.rows(*starts)).mean()
                 for a in anatomies]
        yield Claim("5.1", f"{words} weights", "their size / the other inputs'",
                    Measured.mean_of(sizes), **limits)
    yield Claim("5.1", "The weights of layers 1 and 4 are almost fully anti-correlated",
                "correlation",
                over_seeds(lambda a: np.corrcoef(a.weights[a.rows("hits_1", "hits_4")])[0, 1]),
                high=-0.7)
    yield Claim("5.1", "Derivatives are large where weights are", "rank correlation over inputs",
                over_seeds(lambda a: spearmanr(a.impact, a.strength)[0]), low=0.5)


def _extensions(results: Results) -> Iterator[Claim]:
    test, even, seconds = results.test, results.even, results.trained.seconds
    yield Claim("5.1", "|N4 - N1| could be a powerful tagger alone", "its ROC area less the cut's",
                even.measure(lambda j: j.auc("outer_less_inner") - j.auc(CUT)), low=-0.05)
    yield Claim("5.2", "The cone of 0.04 holds about 85% of the B hadrons", "share",
                results.hadrons["in_cone"], 0.8, 0.9)
    yield Claim("5.2", "Three cones need four hidden layers", "ROC area with four, less with two",
                even.measure(lambda j: j.auc(MULTICONE) - j.auc("multicone-shallow")), low=0.002)
    wide = MULTICONE, test.cut_for(MULTICONE, "light", test.rate(ANN, "light", TIGHT))
    yield Claim("5.2", "Three cones gain at low jet energy",
                "efficiency ratio below 800 GeV, at equal overall mistag",
                _rate_ratio(test.between(0, 800), "b", wide, (ANN, TIGHT)), low=1)
    yield Claim("5.2", "They make no difference at the highest energy", "the same above 1.5 TeV",
                _rate_ratio(test.between(1500), "b", wide, (ANN, TIGHT)), 0.9, 1.1)
    plain = Measured.mean_of([seconds[name] for name in seconds if name.startswith("seed")])
    yield Claim("5.2", "They take far longer to train", "ratio of CPU times",
                Measured(seconds[MULTICONE], 0) / plain, low=5)
    yield Claim("6", "A charm output may recover charm tags",
                "fiducial charm efficiency at 5% mistag, with / without",
                _rate_ratio(test, "charm", *((s, test.cut_for(s, "light", 0.05))
                                             for s in ("charm_against_light", ANN))), low=1)
# fmt: on


def claims(results: Results) -> list[Claim]:
    """In the order of the paper."""
    return [
        *_hadrons_and_cut(results),
        *_pileup(results.test),
        *_network(results),
        *_cross_checks(results),
        *_inputs(results.anatomies),
        *_extensions(results),
    ]
