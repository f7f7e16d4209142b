"""The paper's two control regions in labelled events, and its operating points in them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeAlias

import awkward as ak
import numpy as np

from bness.calibration.regions.definition import TOP, MetSignificance, Objects, Region, Z, presets
from bness.calibration.regions.objects import Reconstructed
from bness.calibration.regions.selection import Selection, best_two, select
from bness.events.flavours import Flavour
from bness.events.model import Columns, Events, flat
from bness.io.reading import iterate
from bness.performance.scores import Scores
from bness.studies.cdf.findings import Measured, share
from bness.studies.recipes.cdf import PAPER_POINTS
from bness.support.arrays import Array

Scoring: TypeAlias = Callable[[Events], Array]
"""A flat score for each jet of some events."""
RANK_AT = {"tight": 1, "loose": 2}
"""The paper applies its tight cut to the best-scored jet of a top event, and its loose one to the
second."""


def _selection(
    events: Events, cuts: Region, widening: float = 1.0
) -> tuple[Reconstructed, Selection]:
    """`widening` multiplies the resolutions that the MET significance assumes."""
    usual = MetSignificance()
    resolutions = MetSignificance(
        jet_constant=widening * usual.jet_constant,
        jet_linear=widening * usual.jet_linear,
        unclustered_stochastic=widening * usual.unclustered_stochastic,
    )
    objects = Reconstructed.of(events, {"control": cuts}, Objects(), resolutions)
    return objects, select(objects, cuts, np.ones(len(events), bool))


@dataclass(frozen=True)
class Selected:
    """The events that pass one of Table 1's selections."""

    events: Events
    cuts: Region
    jets: Columns
    """For each jet: its ``event``, ``flavour``, ``is_b``, ``weight``, ``measured``, the ``process``
    by its file's name, and whether the event's hardest lepton is a ``muon``."""

    @classmethod
    def of(cls, region: str, weights: Mapping[Path, float]) -> Self:
        """From files, each with the weight of its events."""
        cuts = Region(**presets()["cdf"][region])
        pieces = []
        sources = list[Path]()
        for path in weights:
            for events in iterate(path):
                _, selection = _selection(events, cuts)
                pieces.append(ak.to_packed(events[selection.passed]))
                sources += [path] * len(pieces[-1])
        events = ak.concatenate(pieces)
        objects, selection = _selection(events, cuts)
        flavour = flat(events["jets"])[0]["flavour"]
        of_events = {
            "weight": np.array([weights[path] for path in sources]),
            "process": np.array([path.stem for path in sources]),
            "muon": selection.channel == 1,
        }
        jets = {name: column[objects.jets["event"]] for name, column in of_events.items()}
        jets["event"] = objects.jets["event"]
        jets |= {"flavour": flavour, "is_b": flavour == Flavour.B, "measured": selection.jets}
        return cls(events, cuts, jets)

    def still_selected(self, widening: float) -> Array:
        """Marks the jets whose events also pass if the MET significance has wider resolutions."""
        _, selection = _selection(self.events, self.cuts, widening)
        return np.asarray(selection.passed[self.jets["event"]])

    def scored(self, scoring: Scoring) -> Self:
        """With each jet's ``score``, and its ``rank``: 1 or 2 where the paper takes it, else 0."""
        scores = scoring(self.events)
        rank = np.zeros(len(scores), int)
        rank[best_two(*_selection(self.events, self.cuts), self.cuts, scores)] = [[1], [2]]
        return replace(self, jets=self.jets | {"score": scores, "rank": rank})


def rate(jets: Columns, chosen: Array, cut: float, score: str = "score") -> Measured:
    """The share of the chosen jets that pass a cut."""
    return share(jets[score][chosen] >= np.float32(cut), jets["weight"][chosen])


def non_b(jets: Columns) -> Scores:
    """The scores that mistag rates are counted in."""
    chosen = jets["measured"] & ~jets["is_b"]
    return Scores.of(jets["score"][chosen], jets["weight"][chosen])


def at_mistag(jets: Columns, chosen: Array, others: Scores, mistag: float) -> Measured:
    """The chosen jets' efficiency at the cut that passes this share of the `others`.

    Its error holds that of the cut, which few jets place.
    """
    spread = np.sqrt(mistag * (1 - mistag) / others.effective_jets)
    value, error = rate(jets, chosen, others.cut_at_most(mistag))
    low, _ = rate(jets, chosen, others.cut_at_most(max(mistag - spread, 0)))
    high, _ = rate(jets, chosen, others.cut_at_most(mistag + spread))
    if low is None or high is None or error is None:
        return None, None
    return value, float(np.hypot(error, (high - low) / 2))


@dataclass(frozen=True)
class Regions:
    """Both regions of one sample."""

    z: Selected
    top: Selected

    @classmethod
    def of(cls, z: Mapping[Path, float], top: Mapping[Path, float]) -> Self:
        return cls(Selected.of(Z, z), Selected.of(TOP, top))

    def scored(self, scoring: Scoring) -> Self:
        return type(self)(self.z.scored(scoring), self.top.scored(scoring))

    @property
    def cuts(self) -> dict[str, float]:
        """The cuts with the paper's mistag rates in the Z + 1 jet region, where it quotes them."""
        others = non_b(self.z.jets)
        return {point: others.cut_at_most(mistag) for point, mistag in PAPER_POINTS.items()}

    def ranked_b(self, point: str) -> Array:
        """The b jets that the paper's efficiency at a point refers to."""
        return np.asarray(self.top.jets["is_b"] & (self.top.jets["rank"] == RANK_AT[point]))

    def efficiencies(self) -> list[Measured]:
        """The paper's two efficiencies, tight and then loose, at cuts that are placed anew."""
        others = non_b(self.z.jets)
        return [
            at_mistag(self.top.jets, self.ranked_b(point), others, PAPER_POINTS[point])
            for point in RANK_AT
        ]
