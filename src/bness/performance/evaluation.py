"""Everything that `bness evaluate` counts for one score."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bness.events.model import Columns
from bness.performance.scores import Scores, auc
from bness.performance.working_points import FLAVOURS, describe, efficiency_cuts
from bness.support.arrays import Array

EDGES = {
    "pt": np.array([0, 20, 30, 40, 55, 75, 100, 140, 200, 300, 500, 750, 1e3, 1.5e3, 2.5e3, 7e3]),
    "eta": np.array([-5, -4, -3, -2.5, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 2.5, 3, 4, 5]),
}
_VALUES_IN_BIN = 2**13


@dataclass(frozen=True)
class Evaluation:
    """Scores by class: ``b``, ``charm`` and ``light``, or ``all`` for jets without labels."""

    classes: dict[str, Scores]
    binned: dict[tuple[str, str], list[Scores]]
    """By variable and class, the scores in each bin of `EDGES`."""
    shipped_cuts: dict[str, float]
    """The model's own working points."""

    @classmethod
    def of(cls, scores: Array, jets: Columns, shipped_cuts: dict[str, float]) -> Self:
        """From flat jets with ``pt``, ``eta``, ``weight`` and perhaps ``flavour``."""
        members = (
            {name: jets["flavour"] == code for name, code in FLAVOURS.items()}
            if "flavour" in jets
            else {"all": np.ones(len(scores), bool)}
        )
        classes, binned = {}, {}
        for name, member in members.items():
            own, weights = scores[member], jets["weight"][member]
            classes[name] = Scores.of(own, weights)
            for variable, edges in EDGES.items():
                bins = np.digitize(jets[variable][member], edges[1:-1])
                binned[variable, name] = [
                    Scores.of(own[bins == k], weights[bins == k], _VALUES_IN_BIN)
                    for k in range(len(edges) - 1)
                ]
        return cls(classes, binned, shipped_cuts)

    def __add__(self, other: Self) -> Self:
        return replace(
            self,
            classes={name: own + other.classes[name] for name, own in self.classes.items()},
            binned={
                key: [a + b for a, b in zip(own, other.binned[key], strict=True)]
                for key, own in self.binned.items()
            },
        )

    @property
    def labelled(self) -> bool:
        return "b" in self.classes

    def cuts(self, targets: tuple[float, ...]) -> dict[str, float]:
        """Cuts for these b efficiencies; without labels, those that tag 10%, 1% and 0.1%."""
        if self.labelled:
            return efficiency_cuts(self.classes["b"], targets)
        jets = self.classes["all"]
        shares = [share for share in (0.1, 0.01, 0.001) if share * jets.jets >= 1] or [1.0]
        return {f"top {100 * share:g}%": jets.cut_nearest(share) for share in shares}

    def metrics(self, targets: tuple[float, ...]) -> dict[str, Any]:
        """The content of ``metrics.json`` for this score."""
        areas = {
            f"auc_{name}": auc(self.classes["b"], self.classes[name])
            if self.labelled and self.classes[name].has_weight
            else None
            for name in ("light", "charm")
        }
        return areas | {
            "jets": {name: scores.jets for name, scores in self.classes.items()},
            "working_points": [describe(*cut, self.classes) for cut in self.cuts(targets).items()],
            "model_working_points": [
                describe(*cut, self.classes) for cut in self.shipped_cuts.items()
            ],
        }
