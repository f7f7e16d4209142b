"""What the paper proposes and does not try: other cones, ratios, outputs and pixels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import expit, logit

from bness.detector.description import Detector
from bness.events.flavours import Flavour
from bness.events.model import Columns
from bness.simulation.geant4.showers import pixels_of
from bness.studies.jump import layouts
from bness.studies.jump.fitted import DIJETS, PT_EDGES, dijets_of
from bness.studies.jump.measuring import SEEDS, JumpJets, Measured, Table
from bness.studies.jump.networks import Recipe, scores
from bness.studies.jump.results import CUT, TIGHT, significance
from bness.studies.jump.samples import Samples
from bness.studies.jump.sampling import Run, sampled
from bness.support.arrays import Array
from bness.taggers.jump.tagger import PAPER_CONE, JumpSettings, jump_inputs
from bness.taggers.registry import load_model
from bness.workflows.train import train

CONES = (0.007, 0.01, 0.014, 0.02, 0.028, PAPER_CONE, 0.056)
CONE_AT_A_TEV = 0.03
"""The shrinking cone is the nearest of `CONES` to this over the jet's pT in TeV."""
_BARREL = 1.6
_QUICK_ONE_IN = 10
_FOUR_LAYERS = jump_inputs(JumpSettings())
_PAPER_RUNS = (
    Run("qcd-tev", 95, 7_000, other_b=0),
    Run("bb-tev", 96, 2_000, others=0, other_b=0),
)
_HARD_RUNS = (
    Run("flat-tev", 91, 1_200, other_b=0),
    Run("flat-bb-tev", 92, 1_200, others=0, other_b=0),
)
_FUTURE_RUNS = (
    Run("qcd-3tev", 93, 1_000, other_b=0),
    Run("bb-3tev", 94, 1_000, others=0, other_b=0),
)


def _in_cones(jets: JumpJets, place: Array | int) -> JumpJets:
    """With the inputs of one cone in place of the first's: for each jet, that at its place."""
    suffixes = ["", *(f"_cone{number}" for number in range(2, len(CONES) + 1))]
    chosen: Columns = {}
    for name in jets.columns:
        if f"{name}_cone2" in jets.columns:
            chosen[name] = np.choose(place, [jets[name + suffix] for suffix in suffixes])
    return jets.plus(chosen)


def _with_ratio(jets: JumpJets, last: int = 4) -> JumpJets:
    rise = jets[f"hits_{last}"] - jets["hits_1"]
    return jets.plus({"difference": np.abs(rise), "ratio": rise / np.maximum(jets["hits_1"], 1)})


def _shrinking(jets: JumpJets) -> Array:
    distance = np.log(CONE_AT_A_TEV * 1000 / jets["pt"])[:, None] - np.log(CONES)
    nearest: Array = np.abs(distance).argmin(axis=1)
    return nearest


def _area(score: str, jets: JumpJets) -> float:
    return jets.auc(score)


@dataclass(frozen=True)
class InBarrel:
    """Test jets in the barrel of ``pixel-full``, with the scores of networks on hit counts."""

    jets: JumpJets

    @classmethod
    def of(cls, source: Samples) -> Self:
        files = DIJETS["parametric training"].files(source)
        charm_models = {
            f"{name}-{seed}": train(files, None, "jump-ann", seed=seed, charm_output=has_charm)
            for name, has_charm in (("two outputs", False), ("three outputs", True))
            for seed in SEEDS
        }
        tests = DIJETS["fitted training"].files(source)
        geometry = pixels_of(layouts.with_library("pixel-full", 10)).geometry
        counted = dijets_of(tests, charm_models, geometry=geometry)
        examples, jets = (dijets_of(paths, {}, cones=CONES) for paths in (files, tests))
        of_charm = [*charm_models, *(k for k in counted.columns if k.startswith("charm_against"))]
        jets = jets.plus({name: counted[name] for name in of_charm})
        examples, jets = (one.only(np.abs(one["eta"]) < _BARREL) for one in (examples, jets))

        def fixed(_: JumpJets) -> int:
            return CONES.index(PAPER_CONE)

        judged: Columns = {}
        for name, place in (("fixed", fixed), ("shrinking", _shrinking)):
            training, test = (_in_cones(one, place(one)) for one in (examples, jets))
            judged[f"{name} ratio"] = _with_ratio(test)["ratio"]
            for seed in SEEDS:
                network = Recipe(_FOUR_LAYERS).fit(training.columns, seed)
                judged[f"{name}-{seed}"] = scores(network, test.columns)
        return cls(_with_ratio(_in_cones(jets, fixed(jets))).plus(judged))

    def _ranges(self) -> Iterator[tuple[str, JumpJets]]:
        for low, high in pairwise(PT_EDGES):
            inside = (self.jets["pt"] >= low) & (self.jets["pt"] < high)
            yield f"{low / 1000:g} to {high / 1000:g} TeV", self.jets.only(inside)

    def ratios(self) -> Table:
        """The ROC areas of three simple scores and of a network, in the paper's cone."""
        simple = {"|N4 - N1|": "difference", "the cut": CUT, "(N4 - N1) / N1": "ratio"}
        return {
            name: {label: jets.measure(partial(_area, score)) for label, score in simple.items()}
            | {"network": jets.over_seeds(lambda sample, seed: sample.auc(f"fixed-{seed}"))}
            for name, jets in self._ranges()
        }

    def first_layer(self) -> Table:
        """The mean hits there. A jump shows only while a b jet has fewer than a light jet."""
        kinds = {"fiducial b jets": "b", "light jets": "light"}
        return {
            name: {label: jets.measured_mean(jets["hits_1"], kind) for label, kind in kinds.items()}
            for name, jets in self._ranges()
        }

    def cones(self) -> Table:
        """What a shrinking cone adds to the ROC area."""

        def gain(jets: JumpJets, ending: str) -> float:
            return jets.auc(f"shrinking{ending}") - jets.auc(f"fixed{ending}")

        return {
            name: {
                "(N4 - N1) / N1": jets.measure(partial(gain, ending=" ratio")),
                "network": jets.over_seeds(lambda sample, seed: gain(sample, f"-{seed}")),
            }
            for name, jets in self._ranges()
        }

    def charm(self) -> Table:
        """What a charm output adds to the ROC areas against light jets."""

        def gain(kind: str, jets: JumpJets, seed: int) -> float:
            own = "charm_against_light@" if kind == "charm" else ""
            three = jets.auc(f"{own}three outputs-{seed}", kind)
            return three - jets.auc(f"two outputs-{seed}", kind)

        return {
            name: {
                f"fiducial {kind}": jets.over_seeds(partial(gain, kind)) for kind in ("charm", "b")
            }
            for name, jets in self._ranges()
        }


def _files(
    runs: tuple[Run, ...], detectors: dict[str, Detector], source: Samples
) -> list[dict[str, list[Path]]]:
    """For each run, its files in each detector."""
    one_in = _QUICK_ONE_IN if source.quick else 1
    return [
        sampled(replace(run, events=run.events // one_in), detectors, source.folder, source.runner)
        for run in runs
    ]


def merit(source: Samples) -> Table:
    """S at the paper's output of 0.9 over its maximum, as the training's mix changes."""
    barrel = layouts.for_hits("pixel4", PAPER_CONE, 10 if source.quick else 100)
    files = [run["barrel"] for run in _files(_PAPER_RUNS, {"barrel": barrel}, source)]
    jets = JumpJets.of(files, {"network": load_model("jump-ann")}).as_dijet_test()

    def share(light_for_each_b: int, sample: JumpJets) -> float:
        rescaled = expit(logit(sample["network"]) - np.log(light_for_each_b))
        cuts, merits = significance(sample.plus({"rescaled": rescaled}), "rescaled")
        if not len(cuts) or cuts[-1] < TIGHT:
            return np.nan
        return float(np.interp(TIGHT, cuts, merits) / merits.max())

    mixes = {f"1 b to {n} light": jets.measure(partial(share, n)) for n in (1, 2)}
    return {"S at 0.9 over its maximum": mixes}


def _pixel_table(
    runs: tuple[Run, ...], coarse: Detector, layer_counts: tuple[int, ...], source: Samples
) -> Table:
    """ROC areas above 2 TeV, for the same jets in a detector and in its twin with fine pixels."""
    detectors = {"the paper's pixels": coarse, "fine pixels": layouts.with_fine_pixels(coarse)}
    files = _files(runs, detectors, source)
    table: Table = {}
    for name in detectors:
        for layers in layer_counts:
            jets = JumpJets.of([run[name] for run in files], cones=CONES, layers=layers)
            jets = jets.as_dijet_test()
            is_wanted = (jets["pt"] > PT_EDGES[2]) & (jets["flavour"] != Flavour.CHARM)
            jets = jets.only(is_wanted & (np.abs(jets["eta"]) < layouts.FINE_MAX_ETA))
            row: dict[str, Measured] = {}
            for cone in (PAPER_CONE, 0.01):
                counted = _with_ratio(_in_cones(jets, CONES.index(cone)), layers)
                row[f"the cut in {cone}"] = counted.measure(partial(_area, CUT))
                row[f"the ratio in {cone}"] = counted.measure(partial(_area, "ratio"))
            table[f"{name}, {layers} layers"] = row
    return table


def fifth_layer(source: Samples) -> Table:
    """In the paper's barrel. Fiducial means a decay before the fifth layer, for four layers too."""
    barrel = layouts.for_hits("pixel4", CONES[-1], 10 if source.quick else 100)
    return _pixel_table(_HARD_RUNS, layouts.with_fifth_layer(barrel), (4, 5), source)


def future_collider(source: Samples) -> Table:
    """In an ideal barrel with the six pixel layers of ``fcc-hh``."""
    full = layouts.at_100_tev(layouts.for_hits("pixel-full", CONES[-1], 10 if source.quick else 20))
    return _pixel_table(_FUTURE_RUNS, layouts.steps_to(full)["ideal barrel"], (4, 6), source)
