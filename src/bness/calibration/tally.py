"""From a chunk of events to all that a calibration counts, in a form that adds up."""

from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import awkward as ak
import numpy as np

from bness.calibration.config import Config, Sample
from bness.calibration.counts import TOP, Table, class_of
from bness.calibration.objects import Reconstructed
from bness.calibration.scorer import Scorer
from bness.calibration.selection import CHANNELS, Selection, best_two, select
from bness.events.model import Events, Flavour, flat, name_of
from bness.support.arrays import Array
from bness.support.errors import BnessError

RANKED = "top_ranked"
RANKS = ("first", "second")
SCORE_SUM = "score_sum"
_RANKED_STEP = "The two highest-scored jets pass the jet cut (the paper's method only)"
_TRIGGER_STEP = "Trigger efficiency"

K = TypeVar("K")


def _added(one: dict[K, Any], other: dict[K, Any]) -> dict[K, Any]:
    return one | {key: one[key] + value if key in one else value for key, value in other.items()}


@dataclass(frozen=True)
class Tally:
    """Sums over the events of one sample. Arrays start with the axis of w and w^2.

    The keys' numbers are the jet energy scale's shift: 0, and for simulation perhaps 1 and -1.
    """

    total: Array
    cut_flows: dict[tuple[str, str], Array] = field(default_factory=dict)
    """By region and step."""
    yields: dict[tuple[str, int], Array] = field(default_factory=dict)
    """By selection and shift, with a column for each lepton channel."""
    tables: dict[tuple[str, int], Table] = field(default_factory=dict)
    """By selection of jets and shift. Bin 0 holds all jets, and the pT-eta grid follows."""
    histograms: dict[tuple[str, str], Array] = field(default_factory=dict)
    """By selection of jets and variable, with a row for each class of jet."""

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.total + other.total,
            _added(self.cut_flows, other.cut_flows),
            _added(self.yields, other.yields),
            _added(self.tables, other.tables),
            _added(self.histograms, other.histograms),
        )


def _sums(weights: Array, index: Array, size: int) -> Array:
    return np.array([np.bincount(index, w, size) for w in (weights, weights**2)], float)


def _total(weights: Array) -> Array:
    return np.array([weights.sum(), weights @ weights])


@dataclass(frozen=True)
class _Jets:
    """A chunk's jets at one energy scale, with the weights and trigger chances of their events."""

    found: Reconstructed
    classes: Array
    scores: Array
    weights: Array
    efficiency: Array


@dataclass(frozen=True)
class Counter:
    """Turns the events of one sample into a `Tally`. Data has no `sample`, and no weights."""

    config: Config
    scorer: Scorer
    cuts: Array
    score_edges: Array
    regions: tuple[str, ...]
    sample: Sample | None

    @property
    def edges(self) -> dict[str, Array]:
        """Of each histogram."""
        pt, eta = self.config.pt_edges, self.config.abs_eta_edges[-1]
        return {
            "score": self.score_edges,
            "pt": np.linspace(pt[0], pt[-1], 19),
            "eta": np.linspace(-eta, eta, 17),
            SCORE_SUM: 2 * self.score_edges,
        }

    def __call__(self, events: Events) -> Tally:
        config, regions = self.config, " and ".join(self.regions)
        settings = config.met_significance
        if TOP not in self.regions:
            settings = settings.model_copy(update={"column": None})
        found = Reconstructed.of(events, config.objects, settings, regions)
        weights, flavour, used = self._truth(events, found, regions)
        step = config.uncertainties.jet_energy_scale if self.sample else 0.0
        scaled = {0: found} | {k: found.with_jet_scale(1 + k * step) for k in (1, -1) if step}
        selections = {
            (region, shift): select(objects, config, region, used)
            for region in self.regions
            for shift, objects in scaled.items()
        }
        # Only the few events that some region takes need to be scored.
        wanted = np.any([selection.passed for selection in selections.values()], axis=0)
        scores = np.full(len(flavour), np.nan, np.float32)
        scores[wanted[found.jets["event"]]] = self.scorer(events[wanted])
        tally, classes = Tally(_total(weights)), class_of(flavour)
        for (region, shift), selection in selections.items():
            if (flavour[selection.jets] == Flavour.UNKNOWN).any():
                raise BnessError(
                    f"{name_of(events)}: has jets without a flavour label in the {region} region."
                )
            trigger = config.regions[region].trigger_efficiency or config.trigger_efficiency
            chances = [getattr(trigger, name) if self.sample else 1.0 for name in CHANNELS]
            jets = _Jets(
                scaled[shift], classes, scores, weights, np.take(chances, selection.channel)
            )
            self._count_region(tally, region, shift, selection, jets)
        return tally

    def _truth(self, events: Events, found: Reconstructed, regions: str) -> tuple[Array, ...]:
        """Event weights, jet flavours, and the events that belong to this sample."""
        used = np.ones(len(events), bool)
        if self.sample is None:
            return np.ones(len(events)), np.zeros(len(found.jets["pt"]), int), used
        if "flavour" not in events["jets"].fields:
            raise BnessError(
                f"{name_of(events)}: has no jet flavour labels, so it cannot be the simulation of "
                f"the {regions} region. Collision data goes under [data]."
            )
        weights = np.asarray(ak.to_numpy(events["weight"]), float)
        if not np.isfinite(weights).all():
            raise BnessError(f"{name_of(events)}: has an event weight that is NaN or infinite.")
        flavour = flat(events["jets"], ["flavour"])[0]["flavour"]
        if self.sample.b_jets is not None:
            used = (found.summed(1.0, flavour == Flavour.B) > 0) == self.sample.b_jets
        return weights, flavour, used

    def _count_region(
        self, tally: Tally, region: str, shift: int, selection: Selection, jets: _Jets
    ) -> None:
        triggered = jets.weights * jets.efficiency
        chosen = {region: np.flatnonzero(selection.passed)}
        views = {region: np.flatnonzero(selection.jets)}
        flow = {step: jets.weights[passed] for step, passed in selection.steps.items()}
        flow[_TRIGGER_STEP] = triggered[selection.passed]
        if region == TOP:
            pairs = best_two(jets.found, selection, self.config.top, jets.scores)
            chosen[RANKED] = jets.found.jets["event"][pairs[0]]
            flow[_RANKED_STEP] = triggered[chosen[RANKED]]
            if not shift:
                views |= dict(zip(RANKS, pairs, strict=True))
                self._fill(
                    tally, "first", SCORE_SUM, jets.scores[pairs].sum(axis=0), pairs[0], jets
                )
        for name, events in chosen.items():
            tally.yields[name, shift] = _sums(triggered[events], selection.channel[events], 2)
        for view, rows in views.items():
            tally.tables[view, shift] = self._table(rows, jets)
        if not shift:
            tally.cut_flows.update({(region, step): _total(w) for step, w in flow.items()})
            columns = jets.found.jets | {"score": jets.scores}
            for view, rows in views.items():
                for variable in ("score", "pt", "eta"):
                    self._fill(tally, view, variable, columns[variable][rows], rows, jets)

    def _fill(
        self, tally: Tally, view: str, variable: str, values: Array, rows: Array, jets: _Jets
    ) -> None:
        inner, event = self.edges[variable][1:-1], jets.found.jets["event"][rows]
        index = np.searchsorted(inner, np.nan_to_num(values, nan=-np.inf), "right")
        index += jets.classes[rows] * (len(inner) + 1)
        sums = _sums((jets.weights * jets.efficiency)[event], index, 3 * (len(inner) + 1))
        tally.histograms[view, variable] = sums.reshape(2, 3, -1)

    def _table(self, rows: Array, jets: _Jets) -> Table:
        columns, pt, eta = jets.found.jets, self.config.pt_edges, self.config.abs_eta_edges
        pt_bin = np.searchsorted(pt, columns["pt"][rows], "right") - 1
        eta_bin = np.searchsorted(eta, abs(columns["eta"][rows]), "right") - 1
        grid = [
            rows[(pt_bin == i) & (eta_bin == j)] for i, j in np.ndindex(len(pt) - 1, len(eta) - 1)
        ]
        shared = (self.cuts, jets.weights, jets.efficiency)
        return Table.stacked(
            [
                Table.of(columns["event"][own], jets.classes[own], jets.scores[own], *shared)
                for own in (rows, *grid)
            ]
        )
