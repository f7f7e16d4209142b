"""The study that follows the multiplicity-jump paper up: its premise, and its open ends."""

import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

from matplotlib.figure import Figure

from bness import __version__
from bness.plot_style import COLOURS, plot
from bness.report.page import Page, save_figure
from bness.studies.jump import open_ends
from bness.studies.jump.fitted import DIJETS, EFFICIENCIES, PT_EDGES, READS, Comparison
from bness.studies.jump.layouts import PILEUP
from bness.studies.jump.measuring import Table
from bness.studies.jump.report import QUICK_WARNING, plain, show_table
from bness.studies.jump.samples import Samples
from bness.support import outputs
from bness.support.errors import require
from bness.support.files import whole_folder
from bness.support.runner import Runner

FORMAT_VERSION = 1
_FIGURE = "rejection"
_HOLDS = {
    "report.html": outputs.STUDY_REPORT,
    "numbers.json": outputs.STUDY_NUMBERS,
    f"{_FIGURE}.pdf": outputs.FIGURE,
}


Tables: TypeAlias = Iterator[tuple[str, Table, str]]
"""Each table's key in ``numbers.json``, its content and its caption."""


def _rejection_tables(comparison: Comparison) -> Tables:
    for tracks in comparison.tests:
        for efficiency in EFFICIENCIES:
            yield (
                f"{tracks} tracks at {efficiency:.0%}",
                comparison.table(tracks, efficiency),
                f"Light rejection on {tracks} tracks, at {efficiency:.0%} of all b jets. A gain is "
                "the rejection of both over that of the tracks.",
            )


def _open_ends(source: Samples) -> Tables:
    barrel = open_ends.InBarrel.of(source)
    yield "ratios", barrel.ratios(), "ROC areas of fiducial b jets, within |eta| < 1.6."
    yield "first layer", barrel.first_layer(), "Mean hits in the first layer, for the same jets."
    yield (
        "shrinking cone",
        barrel.cones(),
        f"The ROC area in a cone of {open_ends.CONE_AT_A_TEV} TeV / pT, less that in the paper's.",
    )
    yield (
        "charm output",
        barrel.charm(),
        "The ROC area against light jets with a charm output, less that without.",
    )
    yield (
        "figure of merit",
        open_ends.merit(source),
        "For the shipped jump-ann in the paper's barrel, by the mix that its output stands for.",
    )
    yield (
        "fifth layer",
        open_ends.fifth_layer(source),
        "ROC areas above 2 TeV in the paper's barrel. The ratio is that of the last layer's gain "
        "to the first layer's hits.",
    )
    yield "100 TeV", open_ends.future_collider(source), "The same above 3 TeV at 100 TeV."


def _shown(page: Page, tables: Tables) -> dict[str, Table]:
    by_key = {}
    for key, table, caption in tables:
        show_table(page, table, caption)
        by_key[key] = table
    return by_key


def _rejections(tables: dict[str, Table]) -> Figure:
    middles = [(low * high) ** 0.5 / 1000 for low, high in pairwise(PT_EDGES)]
    with plot(1, 2, sharey=True) as (figure, panels):
        for axes, tracks in zip(panels, ("fitted", "parametric"), strict=True):
            _, *rows = tables[f"{tracks} tracks at {EFFICIENCIES[0]:.0%}"].values()
            for reads, colour in zip(READS, COLOURS, strict=False):
                values = [row[reads].value for row in rows]
                errors = [row[reads].error for row in rows]
                axes.errorbar(middles, values, errors, color=colour, marker="o", label=reads)
            axes.set(title=f"On {tracks} tracks", xlabel="Jet $p_T$ [TeV]", yscale="log")
        panels[0].set(ylabel=f"Light rejection at {EFFICIENCIES[0]:.0%} b")
        panels[0].legend(title="The network reads")
    return figure


def reproduce(
    output: Path, *, quick: bool, runner: Runner, samples: Path, overwrite: bool = False
) -> None:
    """Write the report, its figure and its numbers."""
    require("jax", "train")
    source = Samples(samples, runner, quick)
    with whole_folder(output, holds=_HOLDS, overwrite=overwrite) as folder:
        comparison = Comparison.of(source)
        page = Page("Tagging b quarks with hits and with fitted tracks")
        if quick:
            page.warning(QUICK_WARNING)
        kinds = ("all b", "all charm", "light")
        jets = {kind: int(comparison.tests["fitted"].members(kind).sum()) for kind in kinds}
        page.text(
            f"Pythia 8, Geant4 and ACTS in the detector pixel-full, with pile-up {PILEUP:g}. The "
            f"test has {jets['all b']:,} b jets and {jets['light']:,} light jets, flat in pT. "
            "Errors come from resampling events, and from three trainings."
        )
        page.heading("What the hits add")
        tables = _shown(page, _rejection_tables(comparison))
        figure = _rejections(tables)
        save_figure(figure, folder / f"{_FIGURE}.pdf", "pdf")
        page.figure(figure, "Each point is a range of pT in the tables.")
        page.heading("The paper's open ends")
        tables |= _shown(page, _open_ends(source))
        page.write(folder / "report.html")
        numbers = {
            "format_version": FORMAT_VERSION,
            "bness_version": __version__,
            "quick": quick,
            "events": {name: dijets.events for name, dijets in DIJETS.items()},
            "test_jets": jets,
            "findings": tables,
        }
        (folder / "numbers.json").write_text(json.dumps(plain(numbers), indent=1, allow_nan=False))
