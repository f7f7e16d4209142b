"""The files of `bness evaluate`: its report, its metrics, and each figure with its numbers."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from bness.performance.classes import ALL, FLIPPED
from bness.performance.estimates import target_tables
from bness.performance.tables import READING_THE_ERRORS, rate_text
from bness.report.evaluation import plots
from bness.report.evaluation.plots import Drawing
from bness.report.evaluation.result import Evaluation
from bness.report.page import Page

FIGURES = "figures"
_FLIPPED = (
    "The flipped tagger sees the same jets with the signs of their lifetimes reversed. Its rate "
    "estimates the mistags that come from the detector's resolution alone, without those from "
    "strange hadrons and from interactions in material."
)


def _comparisons(result: Evaluation) -> Iterator[tuple[str, Drawing, str]]:
    first = result.first
    reference = result.reference
    yes_or_no = {name: metrics.yes_or_no for name, metrics in result.items()}
    ratio = "" if reference is None else f" Below, each is divided by {reference}."
    for kind in result.backgrounds:
        drawing = plots.rejection(result.scores, yes_or_no, first.signal, kind, reference)
        caption = f"Rejection of {plots.title_of(kind)}, with 68% intervals.{ratio}"
        yield f"rejection-{kind}", drawing, caption
    if reference is not None and result.backgrounds:
        cuts = {name: point.cut for name, point in result.headlines.items()}
        points = ", ".join(f"{name} at {point.title}" for name, point in result.headlines.items())
        for kind in (first.signal, result.backgrounds[0]):
            drawing = plots.rates_against_pt(result.scores, cuts, kind, reference)
            yield f"pt-{kind}", drawing, f"{points}, with 68% intervals.{ratio}"


def _details(result: Evaluation, name: str) -> Iterator[tuple[str, Drawing, str]]:
    scores = result.scores[name]
    readable = re.sub(r"[^A-Za-z0-9]+", "-", Path(name).name)[:60]
    stem = f"{list(result).index(name) + 1}-{readable}"
    yield f"scores-{stem}", plots.distributions(name, scores), "The score of each class of jet."
    if point := result.headlines.get(name):
        drawing = plots.trends(scores, point.cut, result.first.signal)
        caption = f"At the point {point.title} (score ≥ {point.cut:.4g}), with 68% intervals."
        yield f"rates-{stem}", drawing, caption


def _add_sample(page: Page, result: Evaluation) -> None:
    first = result.first
    counts = ", ".join(
        f"{jets:,} {'jets' if name == ALL else plots.title_of(name)}"
        for name, jets in first.jets.items()
    )
    left_out = " and ".join(f"{jets:,} {name}" for name, jets in first.jets_left_out.items())
    page.heading("Sample").text(result.sample)
    page.text(f"{counts}. The {left_out} jets are left out." if left_out else f"{counts}.")
    skipped = [f"Skipped {error}" for error in first.skipped_files.values()]
    for warning in (*first.notes, *skipped, *result.warnings()):
        page.warning(warning)


def _add_points(page: Page, result: Evaluation) -> None:
    page.heading("Working points").text(READING_THE_ERRORS)
    if any(FLIPPED in scores.classes for scores in result.scores.values()):
        page.text(_FLIPPED)
    placed = [(name, p) for name, metrics in result.items() for p in metrics.working_points]
    carried = [(name, p) for name, metrics in result.items() for p in metrics.model_working_points]
    for points, caption in (
        (placed, "Cuts placed on this sample. Ties can keep a target out of reach."),
        (carried, "The cuts that each model carries, which bness tag applies."),
    ):
        if points:
            table = result.points_table(points)
            page.table(table.columns, table.rows, caption)


def write_evaluation(result: Evaluation, folder: Path, page: Page) -> None:
    """Write ``metrics.json``, ``figures/`` and ``report.html``, which continues `page`."""
    (folder / "metrics.json").write_text(json.dumps(result.stored(), indent=1, allow_nan=False))

    def add(figures: Iterator[tuple[str, Drawing, str]]) -> None:
        for name, drawing, caption in figures:
            page.figure(drawing.headed(result.heading).figure, f"{caption} ({FIGURES}/{name}.pdf)")
            drawing.save(folder / FIGURES, name, caption, [result.sample, *result.first.notes])

    _add_sample(page, result)
    if result.backgrounds:
        page.heading("Rejection against efficiency")
        add(_comparisons(result))
        signal = result.first.signal
        kinds = result.backgrounds
        page.table(
            ["score", *(f"AUC, {signal} against {kind}" for kind in kinds)],
            [[name, *(result[name].auc_text(kind) for kind in kinds)] for name in result],
        )
    _add_points(page, result)
    for name in result:
        page.heading(name)
        add(_details(result, name))
        if rows := result[name].confusion:
            page.table(
                ["true class", *next(iter(rows.values()))],
                [[true, *map(rate_text, row.values())] for true, row in rows.items()],
                "The share of each class's jets for which a class has the largest probability.",
            )
        for target, table in target_tables(result[name].targets).items():
            page.table(table.columns, table.rows, f"How well it estimates {target}.")
    page.write(folder / "report.html")
