"""Sections 4 to 6 and Appendix B on pseudo-data: Tables 2 and 3, and the numbers around them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow.parquet as pq

from bness.calibration.config import load_config
from bness.calibration.counting.tally import RANKED
from bness.calibration.regions.definition import TOP, Z
from bness.calibration.result import Calibration, Controls, Factors, Point, YieldFit
from bness.events.flavours import Flavour
from bness.events.model import Columns
from bness.performance.tables import with_error
from bness.studies.cdf.experiment import LUMINOSITY, MUON_CHANCE, NORMALISATION
from bness.studies.cdf.findings import Finding, Measured, PaperTable, share
from bness.studies.cdf.network_figures import score_edges
from bness.studies.cdf.regions import RANK_AT, Regions, Scoring, Selected, rate
from bness.support.arrays import Array
from bness.support.runner import Runner
from bness.workflows.calibrate import calibrate

_TABLE_2 = {
    (Z, "electron"): ("9512", "9640 ± 880"),
    (Z, "muon"): ("5575", "5540 ± 490"),
    (RANKED, "electron"): ("507", "542 ± 56"),
    (RANKED, "muon"): ("835", "862 ± 85"),
}
_TABLE_3 = {
    ("m", "loose"): ("0.0819", "0.0720", "14 ± 4.1"),
    ("m", "tight"): ("0.00997", "0.00869", "15 ± 21"),
    ("e", "loose"): ("0.622", "0.684", "-9.0 ± 8.7"),
    ("e", "tight"): ("0.652", "0.687", "-5.2 ± 6.2"),
}
METHOD_AT = {"loose": "paper_second", "tight": "paper"}
"""Table 3 takes the second jet at the loose cut, and the first at the tight one."""
_YIELD_ERRORS = {"ttbar": "6.78", "Wjj": "8.72"}
_TTBAR_SHARE = 0.55
_SCORE_BINS = 40
_MET_WIDENINGS = (1.0, 1.25, 1.5, 2.0)


@dataclass(frozen=True)
class Experiment:
    """The pseudo-experiment: what is measured in it, and what is true."""

    luminosity: float
    simulation: Regions
    """Its weights are numbers of events at the luminosity."""
    truth: Regions
    """The pseudo-data, with its labels."""
    calibration: Calibration

    @classmethod
    def of(cls, path: Path, bness: Scoring, runner: Runner) -> Self:
        """From the config of `make_experiment`. It is calibrated at cuts that are placed in it."""
        config = load_config(path)
        folder = path.parent
        luminosity = config.data_of(TOP).luminosity
        weights: dict[str, dict[Path, float]] = {Z: {}, TOP: {}}
        for name, sample in config.simulation.items():
            file = folder / str(sample.files[0])
            expected = 1000 * luminosity * (sample.cross_section or 0.0)
            weights[config.regions_of(name)[0]][file] = expected / pq.read_metadata(file).num_rows
        labelled = {
            region: {folder / "truth" / file.name: 1.0 for file in files}
            for region, files in weights.items()
        }
        simulation = Regions.of(weights[Z], weights[TOP]).scored(bness)
        truth = Regions.of(labelled[Z], labelled[TOP]).scored(bness)

        regions = {name: config.regions[name] for name in (Z, TOP)}
        samples = {
            name: sample.model_copy(update={"regions": config.regions_of(name)[:1]})
            for name, sample in config.simulation.items()
        }
        bins = config.bins.model_copy(update={"score_range": (score_edges(_SCORE_BINS)[0], 1.0)})
        changes = {"regions": regions, "simulation": samples, "bins": bins}
        points = {f"paper_{name}": cut for name, cut in simulation.cuts.items()}
        config = config.model_copy(update=changes | {"working_points": points})
        calibration = calibrate(config, folder=folder, runner=runner)
        return cls(luminosity, simulation, truth, calibration)

    @property
    def controls(self) -> Controls:
        assert self.calibration.controls is not None
        return self.calibration.controls

    def point(self, name: str) -> Point:
        """Its name in the calibration is another, since the model has a loose and a tight too."""
        return self.calibration.working_points[f"paper_{name}"]

    def true_rate(self, name: str, point: str, cut: float) -> Measured:
        """The pseudo-data's mistag rate ``m``, or the efficiency ``e`` of a point's ranked jets."""
        if name == "e":
            return rate(self.truth.top.jets, self.truth.ranked_b(point), cut)
        jets = self.truth.z.jets
        return rate(jets, jets["measured"] & ~jets["is_b"], cut)


def table_2(experiment: Experiment) -> PaperTable:
    """Selected events. Like the paper's, the error is that of the luminosity and the jet scale."""
    rows = []
    numbers = []
    luminosity = experiment.luminosity
    for (selection, channel), paper in _TABLE_2.items():
        yields = experiment.controls.yields[selection][channel]
        error = math.hypot(yields.luminosity, yields.jet_energy_scale)
        name = "Z + 1 jet" if selection == Z else "ttbar"
        ours = (f"{luminosity:g}", f"{yields.data:.0f}", with_error(yields.simulation, error))
        rows.append((name, channel, *ours, *paper))
        numbers.append(
            {"selection": name, "channel": channel, "luminosity_per_fb": luminosity}
            | {"pseudo_data": yields.data, "simulation": yields.simulation, "error": error}
            | {"statistical_error": yields.statistics}
        )
    return PaperTable(
        "Table 2. Selected events. The errors are from the luminosity and the jet energy scale. "
        "The muons' efficiency and the top region's cross-sections are matched to the paper.",
        (
            *("Selection", "Channel", "Luminosity [1/fb]", "Pseudo-data", "Simulation"),
            *("Paper: data", "Paper: simulation"),
        ),
        rows,
        numbers,
    )


def table_3(experiment: Experiment) -> PaperTable:
    """Rates and their differences, by the paper's method."""
    rows = []
    numbers = []
    for (kind, name), paper in _TABLE_3.items():
        point = experiment.point(name)
        factors = point.methods[METHOD_AT[name]]
        ours = ("unmeasured",) * 3
        quantity = "Mistag rate" if kind == "m" else "Tag efficiency"
        true, _ = experiment.true_rate(kind, name, experiment.simulation.cuts[name])
        entry: dict[str, object] = {"quantity": quantity, "point": name, "cut": point.cut}
        if isinstance(factors, Factors):
            keys = (kind, f"sigma_{kind}", f"{kind}_mc", f"s_{kind}", f"sigma_s_{kind}")
            values = [getattr(factors, key) for key in keys]
            data, error, simulation, factor, sigma = values
            difference = with_error(100 * (factor - 1), 100 * sigma)
            ours = (with_error(data, error), f"{simulation:.3g}", difference)
            names = ("pseudo_data", "error", "simulation", "scale_factor", "scale_factor_error")
            entry |= dict(zip(names, values, strict=True))
        else:
            entry["unmeasured"] = factors.unmeasured
        rows.append(
            (quantity, f"{name} ({point.cut:.3f})", ours[0], f"{true or 0:.3g}", *ours[1:], *paper)
        )
        numbers.append(entry | {"true": true})
    return PaperTable(
        "Table 3. Mistag rates and efficiencies. The efficiency is the first jet's at the tight "
        "cut, and the second jet's at the loose one.",
        (
            *("Quantity", "Cut", "Pseudo-data", "Its truth", "Simulation", "Difference [%]"),
            *("Paper: data", "Paper: simulation", "Paper: difference [%]"),
        ),
        rows,
        numbers,
    )


def _is_ttbar(jets: Columns) -> Array:
    return np.char.startswith(jets["process"], "ttbar")


def _events(jets: Columns, chosen: Array, scale: float) -> tuple[float, float]:
    weights = scale * jets["weight"][chosen]
    return float(weights.sum()), float(np.linalg.norm(weights))


def yield_findings(experiment: Experiment) -> Iterator[Finding]:
    """Table 2 at Pythia's own cross-sections, with and without the muons' losses."""
    z = experiment.simulation.z.jets
    top = experiment.simulation.top.jets
    scale = LUMINOSITY / experiment.luminosity
    first = top["rank"] == 1
    ours: Measured = _events(z, z["measured"] & z["muon"], scale / MUON_CHANCE**2)
    yield Finding("4", "Z to mu mu + 1 jet, with no muon lost", "5540 ± 490", *ours)
    for name, chosen, part, factor in (
        ("ttbar", _is_ttbar(top), _TTBAR_SHARE, NORMALISATION["ttbar"]),
        ("W + jets", ~_is_ttbar(top), 1 - _TTBAR_SHARE, NORMALISATION["w_jets"]),
    ):
        for channel, muon in (("electron", False), ("muon", True)):
            total = float(_TABLE_2[RANKED, channel][1].split()[0])
            ours = _events(top, first & chosen & (top["muon"] == muon), scale / factor)
            quantity = f"{name} in the top region, {channel}, at Pythia's cross-section"
            yield Finding("4", quantity, f"about {part * total:.0f}", *ours)
    ours = share(_is_ttbar(top)[first], top["weight"][first])
    yield Finding("6", "Share of ttbar in the top region (ours: matched)", "about 0.55", *ours)


def channel_findings(top: Selected) -> Iterator[Finding]:
    """Top events with an electron for each with a muon, if no muon were lost.

    The paper cuts harder on the MET significance with an electron, and does not define it.
    """
    jets = top.jets
    is_first = np.diff(jets["event"], prepend=-1) > 0
    for widening in _MET_WIDENINGS:
        chosen = is_first & top.still_selected(widening)
        electrons, electrons_error = _events(jets, chosen & ~jets["muon"], 1.0)
        muons, muons_error = _events(jets, chosen & jets["muon"], 1 / MUON_CHANCE)
        quantity = f"Electron over muon top events, no muon lost, MET resolutions x {widening:g}"
        ours: Measured = None, None
        if electrons and muons:
            relative_error = math.hypot(electrons_error / electrons, muons_error / muons)
            ours = electrons / muons, relative_error * electrons / muons
        yield Finding("4", quantity, "0.63", *ours)


def point_findings(regions: Regions, shipped: dict[str, float]) -> Iterator[Finding]:
    """The paper's two operating points in simulation, and what the model's own cuts give."""
    z = regions.z.jets
    top = regions.top.jets
    others = z["measured"] & ~z["is_b"]
    b = top["measured"] & top["is_b"]
    for point, ours in zip(RANK_AT, regions.efficiencies(), strict=True):
        jet = "first" if RANK_AT[point] == 1 else "second"
        paper = _TABLE_3["e", point][1]
        yield Finding("6", f"bness {point}, {jet} jet in top events: efficiency", paper, *ours)
        ours = rate(top, b, regions.cuts[point])
        yield Finding("6", f"bness {point}, all jets in top events: efficiency", "not given", *ours)
        quantity = f"The model's own {point} cut, Z + 1 jet: mistag rate"
        yield Finding("5", quantity, _TABLE_3["m", point][1], *rate(z, others, shipped[point]))
    tight = z["score"] >= np.float32(regions.cuts["tight"])
    for name, chosen in (("", others), (" that pass tight", others & tight)):
        ours = share(z["flavour"][chosen] == Flavour.CHARM, z["weight"][chosen])
        yield Finding("5", f"Charm among the non-b jets of Z + 1 jet{name}", "not given", *ours)
    tagged = z["measured"] & (z["score"] >= 0.95)
    quantity = "b purity of Z + 1 jet at the highest cut (ours: 0.95)"
    yield Finding("5", quantity, "above 0.60", *share(z["is_b"][tagged], z["weight"][tagged]))


def appendix_findings(experiment: Experiment) -> Iterator[Finding]:
    """Appendix B's fit of the yields: its errors, and how near it comes to the truth."""
    fit = experiment.controls.yield_fit
    jets = experiment.truth.top.jets
    fitted = fit.fitted if isinstance(fit, YieldFit) else {}
    with_b = np.isin(jets["event"], jets["event"][jets["is_b"]])
    true = {"ttbar": jets["process"] == "ttbar", "Wjj": ~_is_ttbar(jets) & ~with_b}
    for name, paper in _YIELD_ERRORS.items():
        fitted_yield = fitted.get(name)
        events = np.count_nonzero(true[name] & (jets["rank"] == 1))
        relative = (
            100 * fitted_yield.error / fitted_yield.value
            if fitted_yield and fitted_yield.value > fitted_yield.error
            else None
        )
        yield Finding("B", f"Fitted error on the {name} yield [%]", paper, relative)
        ours = (
            (fitted_yield.value / events, fitted_yield.error / events)
            if fitted_yield and events
            else (None, None)
        )
        yield Finding("B", f"Fitted over true {name} yield", "not given", *ours)
