"""Cuts on a score, and what they do to each flavour."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bness.events.model import Flavour
from bness.performance.scores import Scores
from bness.support.arrays import Array
from bness.support.errors import BnessError

FLAVOURS = {"b": Flavour.B, "charm": Flavour.CHARM, "light": Flavour.LIGHT}
EFFICIENCY_POINTS = (0.65, 0.70, 0.77, 0.85)
"""ATLAS's convention: named by b efficiency in percent."""
MISTAG_POINTS = {"L": 0.1, "M": 0.01, "T": 0.001}
"""CMS's convention: named by light mistag rate."""


def by_flavour(scores: Array, flavour: Array, weights: Array | None = None) -> dict[str, Scores]:
    """The scores of b, charm and light jets."""
    weights = np.ones(len(scores)) if weights is None else weights
    return {
        name: Scores.of(scores[flavour == code], weights[flavour == code])
        for name, code in FLAVOURS.items()
    }


def efficiency_cuts(b: Scores, targets: Iterable[float] = EFFICIENCY_POINTS) -> dict[str, float]:
    """The cuts nearest to these b efficiencies, in their order, named in percent."""
    cuts = {}
    for target in targets:
        if not 0 < target <= 1:
            raise BnessError(f"A b efficiency is a fraction such as 0.7, not {target:g}.")
        cuts[f"{100 * target:g}".replace(".", "p")] = b.cut_nearest(target)
    return cuts


def standard_cuts(classes: Mapping[str, Scores]) -> dict[str, float]:
    """Both experiments' points, but none that ties keep out of reach or few light jets define."""
    b, light = classes["b"], classes["light"]
    cuts = zip(efficiency_cuts(b).items(), EFFICIENCY_POINTS, strict=True)
    return {name: cut for (name, cut), aim in cuts if abs(b.efficiency(cut).value - aim) < 0.02} | {
        name: light.cut_at_most(rate)
        for name, rate in MISTAG_POINTS.items()
        if light.jets * rate >= 10
    }


def describe(name: str, cut: float, classes: Mapping[str, Scores]) -> dict[str, Any]:
    """Each class's efficiency at a cut, and the rejection of charm and light jets.

    Where no jet of a class passes, its rejection is None and a 95% limit stands in.
    """
    point: dict[str, Any] = {"name": name, "cut": cut}
    for flavour, scores in classes.items():
        if not scores.has_weight:
            continue
        rate = scores.efficiency(cut)
        value, error = float(rate.value), float(rate.error)
        low, high = rate.interval()
        point |= {
            f"{flavour}_efficiency": value,
            f"{flavour}_efficiency_error": error if 0 < value < 1 else float(high - low),
        }
        if flavour in ("charm", "light"):
            point[f"{flavour}_rejection"] = 1 / value if value > 0 else None
            if value > 0:
                point[f"{flavour}_rejection_error"] = error / value**2
            else:
                point[f"{flavour}_efficiency_limit"] = rate.upper_limit()
    return point
