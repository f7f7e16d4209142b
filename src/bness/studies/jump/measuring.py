"""Scored test jets, and figures measured on them with bootstrap errors."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from bness.events.flavours import Flavour
from bness.events.model import Columns, Events, flat, weights_of
from bness.io.options import ReadOptions
from bness.io.pipeline import map_events
from bness.performance.efficiency import FEW_JETS, Rate
from bness.performance.scores import Scores, auc
from bness.performance.tables import rate_text, with_error
from bness.studies.jump.samples import Files
from bness.support.arrays import Array, parents_of
from bness.support.runner import Runner
from bness.taggers.base import Tagger
from bness.taggers.geometry import layers_in
from bness.taggers.job import equalised, rows_of, stacked
from bness.taggers.jump.tagger import JumpSettings, jump_features
from bness.taggers.jump.training import fiducial

REPLICAS = 50
SEEDS = (0, 1, 2)
"""Each network that is compared with another is trained with all of these."""

View: TypeAlias = Callable[[Events], Events]
"""What to make of events before their hits are counted."""
Counting: TypeAlias = dict[str, object]


@dataclass(frozen=True)
class Measured:
    """A figure and its statistical error. Arithmetic takes two figures as independent."""

    value: float
    error: float

    @classmethod
    def mean_of(cls, values: Sequence[float] | Array) -> Self:
        return cls(float(np.mean(values)), float(np.std(values, ddof=1) / math.sqrt(len(values))))

    def __sub__(self, other: "Measured") -> "Measured":
        return Measured(self.value - other.value, math.hypot(self.error, other.error))

    def __truediv__(self, other: "Measured") -> "Measured":
        if not other.value:
            return Measured(math.nan, math.nan)
        ratio = self.value / other.value
        return Measured(ratio, math.hypot(self.error, ratio * other.error) / abs(other.value))

    def __str__(self) -> str:
        return with_error(self.value, self.error) if math.isfinite(self.value) else "too few jets"


Table: TypeAlias = dict[str, dict[str, Measured]]
"""By row and column."""


class SmallRate(Measured):
    """A rate that so few jets pass that it is shown with an interval, or as a limit."""

    def __str__(self) -> str:
        return rate_text(Rate(self.value, self.error))


def _as_stored(events: Events) -> Events:
    return events


def _scored(runs: Files, models: Mapping[str, Tagger], counting: Counting, view: View) -> Columns:
    pieces = []
    first = 0
    options = ReadOptions(any_geometry=True)
    parts = {"hits"}.union(*(model.needs for model in models.values()))
    for number, paths in enumerate(runs):
        for events in map_events(
            view, inputs=paths, parts=parts, options=options, runner=Runner(), stage=""
        ):
            jets, offsets = flat(events["jets"])
            event = parents_of(offsets)
            settings = JumpSettings.model_validate({"layers": layers_in(events)} | counting)
            jets |= jump_features(events, settings)
            jets["fiducial"] = fiducial(jets, events.attrs["geometry"])
            jets["run"] = np.full(len(event), number)
            jets["weight"] = weights_of(events)[event]
            source = events["collision" if "collision" in events.fields else "entry"]
            jets["event"] = first + np.asarray(source)[event]
            for name, model in models.items():
                outputs = model.judge(events).jets
                jets[name] = outputs["score"]
                if "light_score" in outputs:
                    charm = outputs["charm_score"]
                    jets[f"charm_against_light@{name}"] = charm / (charm + outputs["light_score"])
            pieces.append(jets)
        first = 1 + max(piece["event"].max(initial=0) for piece in pieces)
    return stacked(pieces)


@dataclass(frozen=True)
class JumpJets:
    """Flat jets with the paper's inputs and a column of scores for each model.

    Classes are ``b`` and ``charm`` (fiducial), ``all b``, ``all charm`` and ``light``.
    """

    columns: Columns
    weights: Array

    @classmethod
    def of(
        cls,
        runs: Files,
        models: Mapping[str, Tagger] = {},
        view: View | None = None,
        **counting: object,
    ) -> Self:
        """The jets of some runs, with the inputs that `counting` asks of `JumpSettings`."""
        columns = _scored(runs, models, counting, view or _as_stored)
        return cls(columns, columns["weight"])

    def plus(self, more: Columns) -> Self:
        return replace(self, columns=self.columns | more)

    def of_run(self, number: int) -> Self:
        return self.only(self["run"] == number)

    def only(self, keep: Array) -> Self:
        """As `where`, but without the other rows, which makes each later figure quicker."""
        return type(self)(rows_of(self.columns, keep), self.weights[keep])

    def as_dijet_test(self) -> Self:
        """The b jets of the second run, and all other jets of the first."""
        return self.only((self["flavour"] == Flavour.B) == (self["run"] == 1))

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def beside(self, label: str, other: Self) -> Self:
        """With the columns of the same jets in another detector, as ``name@label``."""
        assert np.array_equal(self["pt"], other["pt"])
        return self.plus({f"{name}@{label}": column for name, column in other.columns.items()})

    def where(self, keep: Array) -> Self:
        return replace(self, weights=self.weights * keep)

    def between(self, low: float, high: float = math.inf) -> Self:
        """Jets in a range of energy."""
        return self.where((self["jet_energy"] >= low) & (self["jet_energy"] < high))

    def members(self, kind: str) -> Array:
        flavour = Flavour[kind.removeprefix("all ").upper()]
        chosen: Array = (self["flavour"] == flavour) & (self.weights > 0)
        return chosen & self["fiducial"] if kind in ("b", "charm") else chosen

    def equalised(self, signal: str = "b") -> Self:
        """Signal and light jets alone, weighted to one spectrum in pT and eta."""
        is_signal = self.members(signal)
        weights = np.zeros(len(self.weights))
        rows = is_signal | self.members("light")
        spectra = self["pt"][rows], np.abs(self["eta"][rows])
        weights[rows] = equalised(is_signal[rows], self.weights[rows], *spectra)
        return replace(self, weights=weights)

    def mean(self, values: Array, kind: str) -> float:
        """NaN for a class without jets."""
        rows = self.members(kind)
        return float(np.average(values[rows], weights=self.weights[rows])) if rows.any() else np.nan

    def rate(self, score: str, kind: str, cut: float) -> float:
        return self.mean(self[score] >= cut, kind)

    def scores(self, score: str, kind: str) -> Scores:
        rows = self.members(kind)
        return Scores.of(self[score][rows], self.weights[rows])

    def cut_for(self, score: str, kind: str, rate: float) -> float:
        return self.scores(score, kind).cut_nearest(rate) if self.members(kind).any() else math.nan

    def efficiency_at(self, score: str, mistag: float, kind: str = "b") -> float:
        """Where these jets' own light mistag rate has a given value."""
        if not self.members("light").any():
            return math.nan
        return self.rate(score, kind, self.cut_for(score, "light", mistag))

    def auc(self, score: str, kind: str = "b") -> float:
        """Against light jets."""
        if not (self.members(kind).any() and self.members("light").any()):
            return math.nan
        return auc(self.scores(score, kind), self.scores(score, "light"))

    def measure(self, figure: Callable[[Self], float]) -> Measured:
        """The error is the spread over copies of the sample whose events are drawn again."""
        rng = np.random.default_rng(0)
        event = self["event"]
        draws = (rng.poisson(size=event.max(initial=0) + 1)[event] for _ in range(REPLICAS))
        with np.errstate(all="ignore"):
            copies = np.array([figure(self.where(drawn)) for drawn in draws])
            finite = copies[np.isfinite(copies)]
            return Measured(float(figure(self)), float(finite.std()) if len(finite) else math.nan)

    def over_seeds(self, figure: Callable[[Self, int], float]) -> Measured:
        """The mean of a figure over `SEEDS`. Its error includes that from the trainings' spread."""
        mean = self.measure(lambda jets: float(np.mean([figure(jets, seed) for seed in SEEDS])))
        with np.errstate(all="ignore"):
            spread = Measured.mean_of([figure(self, seed) for seed in SEEDS]).error
        return Measured(mean.value, math.hypot(mean.error, spread))

    def measured_mean(self, values: Array, kind: str) -> Measured:
        """The error takes the jets of one event as a whole."""
        rows = self.members(kind)
        mean = self.mean(values, kind)
        if not rows.any():
            return Measured(math.nan, math.nan)
        by_event = np.bincount(self["event"][rows], self.weights[rows] * (values[rows] - mean))
        return Measured(mean, float(np.linalg.norm(by_event) / self.weights[rows].sum()))

    def measured_rate(self, score: str, kind: str, cut: float) -> Measured:
        if self.members(kind).any():
            rate = Rate.of(self.scores(score, kind).efficiency(cut))
            if rate.passing < FEW_JETS:
                return SmallRate(rate.value, rate.error)
        return self.measured_mean(self[score] >= cut, kind)


def ratio(top: float, bottom: float) -> float:
    """NaN where a small sample leaves nothing to divide by."""
    return top / bottom if bottom else math.nan
