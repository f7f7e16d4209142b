"""Runs the parts of the study in the paper's order, and writes what they find."""

import csv
import json
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

from matplotlib.figure import Figure

from bness import __version__
from bness.events.model import Events
from bness.performance.tables import with_error
from bness.report.page import Page, save_figure
from bness.simulation.generators.processes import NO_UNDERLYING_EVENT, PROCESSES
from bness.studies.cdf import bias, controls, dijets, gap, secvtx, zz
from bness.studies.cdf import network_figures as figures
from bness.studies.cdf.control_figures import CAPTIONS, control_figures
from bness.studies.cdf.experiment import make_experiment
from bness.studies.cdf.findings import Finding, PaperTable
from bness.studies.cdf.regions import Regions
from bness.studies.cdf.variants import MEASURES, VARIANTS, Trainer, Variant, compare_variants
from bness.support import outputs
from bness.support.arrays import Array
from bness.support.errors import require
from bness.support.files import whole_folder
from bness.support.runner import Runner
from bness.taggers.cdf.tagger import Bness, jet_scores
from bness.taggers.job import rows_of
from bness.taggers.registry import load_model
from bness.workflows.simulate import sample

FORMAT_VERSION = 2
_HOLDS = {
    "report.html": outputs.STUDY_REPORT,
    "numbers.json": outputs.STUDY_NUMBERS,
    **dict.fromkeys(("figure-[01][0-9].pdf", "table-[23].pdf", "inputs.pdf"), outputs.FIGURE),
    "table-2.csv": outputs.text_starting("the study's Table 2", "Selection,Channel,Luminosity"),
    "table-3.csv": outputs.text_starting("the study's Table 3", "Quantity,Cut,Pseudo-data"),
}


@dataclass(frozen=True)
class Size:
    """How much a run simulates and trains."""

    name: str
    zz_events: tuple[int, int]
    """To train the variants and to test them."""
    dijet_events: int
    luminosity: float
    """As a share of the paper's."""
    detector_events: tuple[int, int]
    """Of Z + jet and ttbar, in each variant of the detector."""
    epochs: int
    variants: tuple[Variant, ...] = VARIANTS
    trainings: tuple[Variant, ...] = gap.TRAININGS
    detectors: int | None = None
    """Take only so many of `gap.detectors`."""
    seeds: int = 4
    """Of each of the `trainings`."""


FULL = Size(
    name="full",
    zz_events=(24_000, 12_000),
    dijet_events=12_000,
    luminosity=1.0,
    detector_events=(12_000, 2_500),
    epochs=40,
)
QUICK = Size(
    name="quick",
    zz_events=(5_000, 3_000),
    dijet_events=3_000,
    luminosity=0.1,
    detector_events=(2_000, 500),
    epochs=10,
    seeds=2,
)


@dataclass
class _Study:
    """A run under way: its report, its files and its numbers."""

    size: Size
    folder: Path
    samples: Path
    runner: Runner
    tagger: Bness
    page: Page
    findings: list[Finding] = field(default_factory=list)
    numbers: dict[str, object] = field(default_factory=dict)
    cuts: dict[str, float] = field(default_factory=dict)

    def scores(self, events: Events) -> Array:
        return self.tagger.judge(events, per_track=False).jets["score"]

    def figure(self, number: int, figure: Figure, caption: str) -> None:
        save_figure(figure, self.folder / f"figure-{number:02}.pdf", "pdf")
        self.page.figure(figure, f"Figure {number}. {caption}")

    def table(self, key: str, table: PaperTable) -> None:
        self.page.table(table.columns, table.rows, table.caption)
        self.numbers[key] = table.numbers

    def paper_table(self, number: int, table: PaperTable) -> None:
        save_figure(
            figures.table_figure(table.caption, table.columns, table.rows),
            self.folder / f"table-{number}.pdf",
            "pdf",
        )
        with (self.folder / f"table-{number}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([table.columns, *table.rows])
        self.table(f"table_{number}", table)

    def zz_file(self, use: str) -> Path:
        k = ("train", "test").index(use)
        process = PROCESSES["zz"].plus(NO_UNDERLYING_EVENT)
        events = self.size.zz_events[k]
        return sample(process, "cdf", self.samples, events=events, seed=11 + k, runner=self.runner)

    def dijet_files(self) -> list[Path]:
        return dijets.dijet_samples(self.size.dijet_events, self.samples, self.runner)

    def experiment(self) -> controls.Experiment:
        """It comes first, since it places the cuts."""
        self.samples.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.samples) as scratch:
            config = make_experiment(Path(scratch), self.size.luminosity, self.samples, self.runner)
            experiment = controls.Experiment.of(config, self.scores, self.runner)
        self.cuts = experiment.simulation.cuts
        self.page.text(
            f"A {self.size.name} run of FERMILAB-TM-2515-E-PPD with the model {self.tagger.name}, "
            "Pythia 8 and the fast simulation of the cdf detector. The paper's cuts at 0.0 and "
            f"0.85 belong to CDF's weights. Ours are loose ({self.cuts['loose']:.3f}) and tight "
            f"({self.cuts['tight']:.3f}), which pass the same 7.2% and 0.87% of the non-b jets in "
            "simulated Z + 1 jet events. Jets have pT > 20 GeV and |η| < 2."
        )
        return experiment

    def networks(self, test: zz.Prepared) -> None:
        jets = test.jet_inputs(self.tagger.track_network)
        jets = rows_of(
            jets | {"score": jet_scores(self.tagger.jet_network, jets)}, jets["measured"]
        )
        self.findings += zz.network_findings(jets) + zz.single_track_findings(jets, self.cuts)
        self.page.heading("The networks, in simulated ZZ events")
        names = ("From B", "Other")
        tracks = figures.distributions(
            figures.TRACK_PANELS, test.tracks, test.tracks["from_b"], names
        )
        self.figure(1, tracks, "The track network's inputs. The outer bins hold the overflow.")
        for number, panels, caption in (
            (2, figures.JET_PANELS, "The jet network's main inputs. A missing track scores -1."),
            (3, figures.SCORE_PANEL, "The jet network's output. A jet without tracks scores -1."),
        ):
            drawn = figures.distributions(panels, jets, jets["is_b"], ("b jets", "Other jets"))
            self.figure(number, drawn, caption)

    def calibration(self, experiment: controls.Experiment) -> None:
        shipped = {point.name: point.cut for point in self.tagger.card.working_points}
        self.findings += zz.isolated_track_findings(experiment.simulation.z.events)
        self.findings += controls.point_findings(experiment.simulation, shipped)
        self.findings += controls.yield_findings(experiment)
        self.findings += controls.channel_findings(experiment.simulation.top)
        self.findings += controls.appendix_findings(experiment)
        self.page.heading("Calibration, on pseudo-data").warning(
            "No collision data is used. Pseudo-data is the same simulation with a detector that "
            "loses more tracks and has wider tails, so its scale factors say nothing about CDF's. "
            "W + jets stands for all backgrounds of the top region."
        )
        self.paper_table(2, controls.table_2(experiment))
        self.paper_table(3, controls.table_3(experiment))
        self.table("assumptions", bias.assumption_table(experiment))
        self.table("methods", bias.method_table(experiment))
        for number, figure in control_figures(experiment):
            self.figure(number, figure, CAPTIONS[number])

    def secvtx(self, regions: Regions) -> None:
        scores = secvtx.secvtx_scores(regions.top.events)
        self.findings += secvtx.on_equal_terms(regions, scores)
        self.page.heading("Against SecVtx")
        self.table("secvtx_jets", secvtx.readings(regions, scores))
        self.table("secvtx_settings", secvtx.loosenings(regions))

    def gap(self, regions: Regions, trainer: Trainer) -> None:
        size = self.size
        self.page.heading("What moves the efficiency at the paper's mistag rates")
        trainings = gap.by_training(
            regions,
            dijets=self.dijet_files(),
            bness=self.scores,
            trainer=trainer,
            variants=size.trainings,
            seeds=size.seeds,
        )
        self.table("trainings", trainings)
        detectors = gap.by_detector(
            self.scores,
            most=size.detectors,
            events=size.detector_events,
            samples=self.samples,
            runner=self.runner,
        )
        self.table("detectors", detectors)

    def dijets(self) -> None:
        selections = dijets.b_jets(self.dijet_files(), self.scores, self.cuts["tight"])
        self.findings += dijets.dijet_findings(selections)
        self.page.heading("Efficiency in simulated b dijets")
        drawn = figures.efficiency_by_momentum(selections, dijets.EDGES)
        self.figure(
            12, drawn, "b efficiency at the tight cut. The paper shows the best-scored jet."
        )

    def variants(self, trainer: Trainer, test: zz.Prepared) -> None:
        outcomes = compare_variants(trainer, test, self.runner.progress, self.size.variants)
        self.numbers["variants"] = [asdict(outcome) for outcome in outcomes]
        groups: dict[str, list[tuple[str, float, float]]] = {}
        for outcome in outcomes:
            if outcome.group.endswith("inputs"):
                change = (
                    outcome.name,
                    100 * outcome.values["tight"],
                    100 * outcome.errors["tight"],
                )
                groups.setdefault(f"Without these {outcome.group}", []).append(change)
        chart = figures.changes_chart(groups, "Change in tight b efficiency [points]")
        save_figure(chart, self.folder / "inputs.pdf", "pdf")
        self.page.heading("What each input adds, and what larger layers add").text(
            "Each variant is trained anew on ZZ events, without some inputs or with other layers, "
            "and tested on other ZZ events. Its cuts are placed there, at the same mistag rates. "
            "Errors hold the scatter between training seeds and the test sample's statistics."
        ).figure(chart, "An input that others make up for costs little when it goes alone.")
        self.page.table(
            ("Changed", "Variant", "AUC", "b efficiency, loose", "b efficiency, tight"),
            [
                (
                    outcome.group,
                    outcome.name,
                    *(with_error(outcome.values[m], outcome.errors[m]) for m in MEASURES),
                )
                for outcome in outcomes
            ],
            "The first row holds values, and the others changes from it. Inputs are left out.",
        )

    def close(self) -> None:
        findings = sorted(self.findings, key=lambda finding: finding.section)
        self.page.heading("The paper's numbers beside ours").table(
            ("Section", "Quantity", "Paper", "Ours"),
            [
                (finding.section, finding.quantity, finding.paper, finding.ours)
                for finding in findings
            ],
            "Ours are from simulation, with statistical errors. Tables 2 and 3 hold the rest.",
        ).write(self.folder / "report.html")
        numbers = {
            "format_version": FORMAT_VERSION,
            "bness_version": __version__,
            "size": self.size.name,
            "model": {"name": self.tagger.name, "fingerprint": self.tagger.file.fingerprint},
            "cuts": self.cuts,
            "findings": [asdict(finding) for finding in findings],
        }
        text = json.dumps(numbers | self.numbers, indent=1, allow_nan=False)
        (self.folder / "numbers.json").write_text(text, encoding="utf-8")


def run(size: Size, output: Path, runner: Runner, samples: Path, overwrite: bool = False) -> None:
    """The whole study at any size."""
    for module, extra in (("jax", "train"), ("pythia8mc", "sim")):
        require(module, extra)
    tagger = load_model("bness-cdf")
    page = Page("CDF's bness paper, reproduced in simulation")
    assert isinstance(tagger, Bness)
    with whole_folder(output, holds=_HOLDS, overwrite=overwrite) as folder:
        study = _Study(size, folder, samples, runner, tagger, page)
        experiment = study.experiment()
        test_file = study.zz_file("test")
        test = zz.Prepared.of(test_file, tagger.settings)
        trainer = Trainer(zz.Prepared.of(study.zz_file("train"), tagger.settings), size.epochs)
        study.findings += zz.detector_findings(test_file)
        study.networks(test)
        study.calibration(experiment)
        study.dijets()
        study.secvtx(experiment.simulation)
        study.gap(experiment.simulation, trainer)
        study.variants(trainer, test)
        study.close()


def reproduce(
    output: Path, *, quick: bool, runner: Runner, samples: Path, overwrite: bool = False
) -> None:
    """Write ``report.html``, ``numbers.json`` and a PDF for each figure and table."""
    run(QUICK if quick else FULL, output, runner, samples, overwrite)
