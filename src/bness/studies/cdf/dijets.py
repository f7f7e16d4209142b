"""Figure 12: the efficiency of the best-scored jet in simulated b dijets."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from bness.events.flavours import Flavour
from bness.events.model import Columns, flat
from bness.io.reading import iterate
from bness.simulation.generators.processes import NO_UNDERLYING_EVENT, PROCESSES
from bness.studies.cdf.findings import Finding, share
from bness.studies.cdf.regions import Scoring
from bness.studies.cdf.zz import MAX_ETA, MIN_PT
from bness.support.arrays import Array, parents_of
from bness.support.runner import Runner
from bness.taggers.classic.tracks import ranked
from bness.taggers.job import rows_of, stacked
from bness.workflows.simulate import sample

EDGES = {
    "pt": np.array([20, 30, 40, 50, 65, 80, 100, 125, 150, 200]),
    "eta": np.linspace(-MAX_ETA, MAX_ETA, 17),
}
BEST = "Best-scored jet"
PAPER_ENDS = ("0.38", "above 0.50")
_THRESHOLDS = (20, 45, 80, 130)
"""Of the hard scatter's pT. An equal share of the events starts at each, to fill the spectrum."""


def dijet_samples(events: int, folder: Path, runner: Runner) -> list[Path]:
    return [
        sample(
            PROCESSES["bb"].plus(NO_UNDERLYING_EVENT, f"PhaseSpace:pTHatMin = {pt}"),
            "cdf",
            folder,
            events=events // len(_THRESHOLDS),
            seed=pt,
            runner=runner,
        )
        for pt in _THRESHOLDS
    ]


def b_jets(paths: Iterable[Path], scoring: Scoring, cut: float) -> dict[str, Columns]:
    """The b jets that score best in their event, and all b jets, with ``tagged``."""
    pieces = []
    for events in iterate(list(paths)):
        jets, offsets = flat(events["jets"], ("pt", "eta", "flavour"))
        jets |= {"score": scoring(events), "event": parents_of(offsets)}
        jets = rows_of(jets, (jets["pt"] > MIN_PT) & (np.abs(jets["eta"]) < MAX_ETA))
        best = ranked(jets["score"], jets["event"], len(events), 1)
        jets |= {"best": np.isin(np.arange(len(jets["pt"])), best)}
        pieces.append(rows_of(jets, jets["flavour"] == Flavour.B))
    jets = stacked(pieces)
    jets["tagged"] = jets["score"] >= np.float32(cut)
    return {BEST: rows_of(jets, jets["best"]), "All b jets": jets}


def ends(jets: Columns) -> list[tuple[str, str, Array]]:
    """The two ends of Figure 12: a name, the paper's efficiency, and which jets lie there."""
    low, high = PAPER_ENDS
    return [("pT 20-30 GeV", low, jets["pt"] < 30), ("pT above 80 GeV", high, jets["pt"] > 80)]


def dijet_findings(selections: dict[str, Columns]) -> list[Finding]:
    """The two ends of Figure 12, and its fall with |eta|."""
    findings = []
    for name, jets in selections.items():
        abs_eta = np.abs(jets["eta"])
        parts = [*ends(jets), ("|η| < 1", "flat", abs_eta < 1), ("|η| > 1", "lower", abs_eta > 1)]
        for where, in_paper, chosen in parts:
            quantity = f"b dijets, {name.lower()}: tight efficiency, {where}"
            paper = in_paper if name == BEST else "not given"
            findings.append(Finding("6", quantity, paper, *share(jets["tagged"][chosen])))
    return findings
