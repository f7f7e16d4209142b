"""Makes a tight cut on each score of a large-R tagger pass QCD equally at every mass and pT.

Training already hides the mass of the signal. But QCD's own hardest cases, such as gluons that
split into b quarks, are commoner at some masses and angles. So each score is moved by the
place of its own tail (arXiv:1603.00027).
"""

import numpy as np

from bness.events.model import Columns
from bness.support.arrays import Array
from bness.taggers.particles.settings import Level, Levelled, ParticleSettings
from bness.taggers.transformer.attention import Attention
from bness.taggers.transformer.graph import to_onnx
from bness.taggers.transformer.inputs import input_names
from bness.taggers.transformer.settings import TransformerSettings
from bness.taggers.transformer.training.examples import Examples

_PASSING = 0.01
_JETS_IN_BIN, _MOST_JETS = 5000, 1_000_000
_MOST_BINS: dict[Levelled, int] = {"groomed_mass": 50, "size": 6, "prong_gap": 20}
_FEWEST_BINS, _ROUNDS = 4, 5


def tail_places(
    score: Array, values: Columns, bins: dict[str, int]
) -> dict[str, tuple[Array, Array]]:
    """For each variable, knots and heights. The lines through them add up to the score's tail."""
    cell, knots, heights = {}, {}, {}
    for name, column in values.items():
        edges = np.quantile(column, np.linspace(0, 1, bins[name] + 1)[1:-1])
        cell[name] = np.unique(np.digitize(column, edges), return_inverse=True)[1]
        knots[name] = np.array([np.median(column[cell[name] == k]) for k in np.unique(cell[name])])
        heights[name] = np.zeros(len(knots[name]))
    for name in [*values] * _ROUNDS:
        rest = score - sum(np.interp(values[k], knots[k], heights[k]) for k in values)
        tails = [np.quantile(rest[cell[name] == k], 1 - _PASSING) for k in range(len(knots[name]))]
        heights[name] += tails - np.mean(tails)
    return {name: (knots[name], heights[name]) for name in values}


def levelled(
    settings: TransformerSettings, weights: dict[str, Array], examples: Examples
) -> TransformerSettings:
    """The settings with the `levels` that these jets give. With too few, the old ones stay."""
    assert isinstance(settings, ParticleSettings)
    ordinary = np.flatnonzero(examples.jets["class"] == settings.names.index(settings.background))
    ordinary = ordinary[:: 1 + len(ordinary) // _MOST_JETS]
    if not settings.has_prongs or len(ordinary) < _FEWEST_BINS * _JETS_IN_BIN:
        return settings
    plain, names = settings.model_copy(update={"levels": ()}), input_names(settings)["jet"]
    chances = Attention(to_onnx(plain, weights), plain)(examples.inputs, ordinary)
    values: Columns = {k: examples.inputs.jets[ordinary, names.index(k)] for k in _MOST_BINS}
    bins = {str(k): min(most, len(ordinary) // _JETS_IN_BIN) for k, most in _MOST_BINS.items()}
    logs = {name: np.log(chances[f"p_{name}"] + 1e-12) for name in settings.names}
    places = {
        k: tail_places(own - logs[settings.background], values, bins) for k, own in logs.items()
    }
    levels = tuple(
        Level(
            input=name,
            knots=places[settings.background][name][0].tolist(),
            shifts={k: (-own[name][1]).round(4).tolist() for k, own in places.items()},
        )
        for name in _MOST_BINS
    )
    return settings.model_copy(update={"levels": levels})
