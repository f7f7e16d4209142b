"""How many jets of each flavour pass each cut, in bins of pT and |eta|."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import model_validator

from bness.events.model import Columns
from bness.performance.working_points import FLAVOURS
from bness.support.arrays import Array
from bness.support.settings import Settings

PT_EDGES = (0, 10, 15, 20, 25, 30, 40, 55, 75, 100, 140, 200, 300, 500, 750, 1000, 1500, 2500)
ETA_EDGES = (0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0)
"""Lower edges. The last bin of each has no upper one."""
_SHAPE = (len(FLAVOURS), len(ETA_EDGES), len(PT_EDGES))


class TagCounts(Settings):
    """Sums of weights by flavour (b, charm, light), |eta| and pT, flattened in that order."""

    total: list[float]
    total_w2: list[float]
    passed: dict[str, list[float]]
    """By working point."""

    @model_validator(mode="after")
    def _fills_the_bins(self) -> Self:
        for sums in (self.total, self.total_w2, *self.passed.values()):
            if len(sums) != np.prod(_SHAPE):
                raise ValueError(f"a table has {len(sums)} bins, not {np.prod(_SHAPE)}")
        return self

    @classmethod
    def of(cls, scores: Array, jets: Columns, cuts: Mapping[str, float]) -> Self:
        """From flat jets with ``pt``, ``eta``, ``flavour`` and ``weight``."""
        kind = np.select([jets["flavour"] == code for code in FLAVOURS.values()], range(3), -1)
        counted = (kind >= 0) & np.isfinite(jets["pt"] + jets["eta"])
        eta = np.digitize(np.abs(jets["eta"]), ETA_EDGES[1:])
        bins = (kind * _SHAPE[1] + eta) * _SHAPE[2] + np.digitize(jets["pt"], PT_EDGES[1:])

        def sums(weights: Array) -> list[float]:
            exact = np.bincount(bins[counted], weights[counted], int(np.prod(_SHAPE)))
            return [float(f"{value:.9g}") for value in exact]

        weight = jets["weight"].astype(np.float64)
        passed = {name: sums(weight * (scores >= np.float32(cut))) for name, cut in cuts.items()}
        return cls(total=sums(weight), total_w2=sums(weight**2), passed=passed)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            total=np.add(self.total, other.total).tolist(),
            total_w2=np.add(self.total_w2, other.total_w2).tolist(),
            passed={k: np.add(own, other.passed[k]).tolist() for k, own in self.passed.items()},
        )

    def table(self, point: str, flavour: str) -> Array:
        """The passing weight, the total and its square, each by |eta| and pT."""
        sums = np.reshape([self.passed[point], self.total, self.total_w2], (3, *_SHAPE))
        return sums[:, list(FLAVOURS).index(flavour)]
