"""The study's page, its PDF figures and its numbers."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from bness import __version__
from bness.report.page import Page, save_figure
from bness.studies.jump import causes, figures
from bness.studies.jump.claims import claims
from bness.studies.jump.measuring import JumpJets, Measured, Table, ratio
from bness.studies.jump.realism import Scan
from bness.studies.jump.results import CUT, LOOSE, TIGHT, Results
from bness.studies.jump.results import matched_mistag as mistag
from bness.studies.jump.samples import RUNS, Samples
from bness.taggers.jump.tagger import PAPER_CONE

FORMAT_VERSION = 2
QUICK_WARNING = (
    "This is a quick run, and its statistics are small: the networks are undertrained and the "
    "errors are large. Make a full run for figures to quote."
)

_FIGURES: dict[str, tuple[Callable[[Results], figures.Drawn], str]] = {
    "figure-2": (
        figures.jumps_under_pileup,
        "Figure 2. The relative jump across each gap, for the same jets under pile-up 0 and 200. "
        "The last bin holds all larger jumps.",
    ),
    "figure-3": (
        figures.classifiers,
        "Figure 3. The network, boosted trees and cuts optimised by simulated annealing, all on "
        "the same inputs.",
    ),
    "figure-4": (
        figures.network_output,
        "Figure 4. The network's output, and the figure of merit S at each threshold.",
    ),
    "figure-5": (
        partial(figures.network_and_cut, threshold=TIGHT),
        "Figure 5. The network at the paper's tight threshold, and the cut.",
    ),
    "figure-6": (
        partial(figures.network_and_cut, threshold=LOOSE),
        "Figure 6. The same at the threshold where the paper's two taggers are equally efficient.",
    ),
    "figure-7": (
        figures.input_weights,
        "Figure 7. The weights from the inputs to the first hidden layer, and the derivatives of "
        "the output. They are converted to TMVA's units after the fit.",
    ),
    "figure-8": (figures.hit_difference, "Figure 8. The last bin holds all larger values."),
    "figure-9": (
        figures.three_cones,
        "Figure 9. One cone and three, each at an overall mistag rate of 3%.",
    ),
    "check-zprime": (figures.zprime, "Section 2. The cut in Z' events, without pile-up."),
    "check-passive-material": (
        figures.passive_material,
        "The barrel with and without its passive silicon. The network is not trained again.",
    ),
    "check-flat-spectrum": (
        figures.flat_spectrum,
        "Jets from the flat 1-6 TeV spectrum, at a mistag rate of 10% in each bin. Fiducial means "
        "a decay between the first and the fourth layer, for five layers too.",
    ),
}
_TAGGERS = {
    "jump-cut": CUT,
    "the paper's network": "paper-{}",
    "the paper's, with three cones": "cones-{}",
    "jump-ann": "ours-{}",
    "jump-ann, hits only": "hits only-{}",
    "jump-ann, charm output": "charm-output",
    "jump-multicone": "our cones-{}",
    "boosted trees": "trees",
    "shipped jump-ann": "shipped jump-ann",
    "shipped jump-multicone": "shipped jump-multicone",
}


def _comparison(results: Results, score: str) -> dict[str, Measured]:
    def measured(jets: JumpJets, figure: Callable[[JumpJets, str], float]) -> Measured:
        if "{}" in score:
            return jets.over_seeds(lambda sample, seed: figure(sample, score.format(seed)))
        return jets.measure(lambda sample: figure(sample, score))

    def over_cut(jets: JumpJets, name: str) -> float:
        return ratio(mistag(jets, name), mistag(jets, CUT))

    qcd = results.qcd
    return {
        "light mistag": measured(qcd, mistag),
        "mistag / the cut's": measured(qcd, over_cut),
        "the same for b dijets": measured(results.dijets.equalised(), over_cut),
        "ROC area": measured(qcd, JumpJets.auc),
        "all b efficiency": measured(qcd, partial(mistag, kind="all b")),
        "all charm mistag": measured(qcd, partial(mistag, kind="all charm")),
    }


def _hit_counts(dijets: JumpJets) -> Table:
    table = {}
    jets = dijets.where(dijets["rank"] < 2)
    for kind in ("b", "all b", "all charm", "light"):
        counts = {f"layer {k}": jets.measured_mean(jets[f"hits_{k}@0"], kind) for k in (1, 2, 3, 4)}
        passing = {"pass the cut": jets.measured_rate(f"{CUT}@0", kind, 1)}
        table["fiducial b" if kind == "b" else kind] = counts | passing
    return table


def _b_jets(results: Results) -> Table:
    return {
        name: {
            "fiducial": jets.measured_mean(jets["fiducial"], "all b"),
            "of those, pass the cut": jets.measured_rate(CUT, "b", 1),
            "B inside 0.04": jets.measured_mean(jets["hadron_dr"] <= PAPER_CONE, "all b"),
            "B to charm": jets.measured_mean(jets["to_charm"], "all b"),
            "B to D0 or D+": jets.measured_mean(jets["to_d_meson"], "all b"),
        }
        for name, jets in (
            ("QCD", results.qcd),
            ("b dijets", results.dijets),
            ("Z'", results.zprime),
        )
    }


def _tables(results: Results, scans: list[Scan], ideal: Table) -> Iterator[tuple[str, Table, str]]:
    """Each table's key in ``numbers.json``, its content and its caption."""
    yield (
        "taggers",
        {name: _comparison(results, score) for name, score in _TAGGERS.items()},
        "In QCD events, at the cut's fiducial b efficiency. For b dijets, b and light jets are "
        "weighted to one spectrum in pT and eta.",
    )
    yield "b_jets", _b_jets(results), "The b jets of each sample."
    yield (
        "hit_counts",
        _hit_counts(results.dijets),
        "Mean hits within 0.04 of the two leading jets, without pile-up. b jets are from b dijets.",
    )
    yield "pileup", causes.pileup(results.qcd), "Why pile-up matters: the share that the cut tags."
    yield (
        "inputs",
        causes.inputs(results),
        "The inputs' weights follow their units. Energy, mass and pT: their weights over the "
        "other inputs', and their derivatives over the jumps'.",
    )
    yield (
        "outer_layers",
        causes.outer_layers(results),
        "Layers 1 and 4: their weights over the other inputs', and the correlation of the two.",
    )
    yield (
        "cones",
        causes.cones(results),
        "Where three cones gain: fiducial b efficiency over that of one cone, at 3% mistag.",
    )
    yield "ideal_settings", ideal, "Hits in pixel-full with ideal settings, over those in pixel4."
    for scan in scans:
        yield (
            f"cut at {scan.name}",
            scan.cut_table(),
            f"The cut at {scan.name}: fiducial b efficiency and light mistag rate, as each step "
            "adds an effect. No later step builds on one in brackets. Where staves and the beam "
            "pipe have no step of their own, they come with the short barrel.",
        )
        yield (
            f"network at {scan.name}",
            scan.network_table(),
            f"Networks at {scan.name}: fiducial b efficiency at 5% mistag. Each step has its own.",
        )


def plain(content: object) -> object:
    """As JSON can hold it, with null for a figure that the sample was too small to give."""
    if isinstance(content, Measured):
        return plain(asdict(content))
    if isinstance(content, dict):
        return {key: plain(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [plain(value) for value in content]
    if isinstance(content, float | np.floating):
        return float(f"{content:.6g}") if np.isfinite(content) else None
    return content


def show_table(page: Page, table: Table, caption: str) -> None:
    rows = ([name, *map(str, row.values())] for name, row in table.items())
    page.table(["", *next(iter(table.values()))], rows, caption)


def _drawings(results: Results, scans: list[Scan]) -> Iterator[tuple[str, figures.Drawn, str]]:
    for name, (draw, caption) in _FIGURES.items():
        yield name, draw(results), caption
    for scan in scans:
        yield (
            f"check-eta-{scan.name.replace(' ', '').lower()}",
            figures.against_eta(scan),
            f"Rates against eta at {scan.name}. Each step adds an effect to those before it. Its "
            "network is trained on it, and mistags 5% of all its light jets.",
        )


def write_report(
    results: Results, scans: list[Scan], ideal: Table, source: Samples, folder: Path
) -> None:
    """Write ``report.html``, ``numbers.json`` and a PDF for each figure."""
    kinds = ("b", "all b", "all charm", "light")
    samples = {"QCD": results.qcd, "b dijets": results.dijets, "Z'": results.zprime}
    samples |= {"flat": results.flat} | {scan.name: scan.steps["noise"] for scan in scans}
    jets = {
        name: {kind: int(sample.members(kind).sum()) for kind in kinds}
        for name, sample in samples.items()
    }
    page = Page("Tagging b quarks without tracks (arXiv:1701.06832)")
    if source.quick:
        page.warning(QUICK_WARNING)
    page.text(
        f"Pythia 8, EvtGen and Geant4 in the detector pixel4, with pile-up 45 unless stated. The "
        f"training sample has {results.training_jets:,} jets. The independent test sample is QCD "
        f"events with no b jets added, of which {jets['QCD']['light']:,} light and "
        f"{jets['QCD']['all b']:,} b jets are simulated. {jets['QCD']['b']:,} of those are "
        "fiducial: their B hadron decays between the first and the last layer. Events with a B "
        "hadron are decayed several times, which the weights and the errors allow for."
    )
    checked = claims(results)
    page.heading("The paper's claims").table(
        ("section", "claim", "what we measure", "ours", "holds if", "holds"),
        [
            (
                claim.section,
                claim.statement,
                claim.quantity,
                str(claim.ours),
                claim.criterion,
                claim.verdict,
            )
            for claim in checked
        ],
        "The ranges are our reading of the words. A figure within three errors of the range's edge "
        "is undecided. A row is not judged if it repeats a sentence, or rests on units or a "
        "yardstick that the paper does not give. Several rows can test one passage, so they are "
        "not to be counted. Errors come from resampling events, and from three trainings.",
    )
    page.heading("Tables")
    tables = {}
    shown = {}
    for key, table, caption in _tables(results, scans, ideal):
        show_table(page, table, caption)
        tables[key] = table
    page.heading("Figures")
    for name, (figure, shown[name]), caption in _drawings(results, scans):
        save_figure(figure, folder / f"{name}.pdf", "pdf")
        page.figure(figure, caption)
    page.write(folder / "report.html")
    numbers = {
        "format_version": FORMAT_VERSION,
        "bness_version": __version__,
        "quick": source.quick,
        "events": {name: [run.events for run in source.runs(name)] for name in RUNS},
        "training_jets": results.training_jets,
        "test_jets": jets,
        **tables,
        "claims": [asdict(claim) | {"verdict": claim.verdict} for claim in checked],
        "figures": shown,
    }
    (folder / "numbers.json").write_text(json.dumps(plain(numbers), indent=1, allow_nan=False))
