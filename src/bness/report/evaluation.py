"""The plots and tables of `bness evaluate`."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bness.performance.evaluation import EDGES, Evaluation
from bness.performance.scores import LOWEST, Scores
from bness.report.numbers import with_error
from bness.report.page import Page
from bness.report.style import COLOURS, ETA_LABEL, FLAVOUR_COLOURS, PT_LABEL, log_x, plain, plot
from bness.support.arrays import Array

_MIN_JETS_IN_BIN = 10


def score_distributions(name: str, classes: Mapping[str, Scores]) -> Figure:
    """Each class's scores, normalised to one. The outer bins hold the overflow."""
    values = np.concatenate([scores.values for scores in classes.values()]).astype(float)
    values = values[np.abs(values) < -LOWEST / 2]
    low, high = np.quantile(values, [0, 0.999]) if len(values) else (0.0, 0.0)
    edges = np.linspace(low, high if high > low else low + 1, 41)
    with plot() as (figure, axes):
        for flavour, scores in classes.items():
            if scores.has_weight:
                inside = scores.values.astype(float).clip(edges[0], edges[-1])
                shares = (
                    np.histogram(inside, edges, weights=scores.sums[0])[0] / scores.sums[0].sum()
                )
                axes.stairs(
                    shares, edges, color=FLAVOUR_COLOURS[flavour], label=f"{flavour} jets", lw=1.8
                )
        axes.set(xlabel=f"Score of {plain(name)}", ylabel="Share of jets", yscale="log")
        axes.set_ylim(top=5)
        axes.legend(ncols=3, loc="upper center")
    return figure


def draw_rejection(axes: Any, b: Scores, background: Scores, label: str, colour: str) -> None:
    """Rejection against b efficiency, with a 68% band. It ends where no background jet passes."""
    cuts = np.unique([b.cut_nearest(target) for target in np.linspace(0.02, 1, 197)])
    efficiency, mistag = b.efficiency(cuts).value, background.efficiency(cuts)
    low, high = mistag.interval()
    shown = (mistag.value > 0) & (low > 0)
    # A tagger that judges only some jets has a gap before its last point, which no cut reaches.
    if len(cuts) > 1 and efficiency[0] - efficiency[1] > 0.1:
        shown[0] = False
    marker = "o" if shown.sum() < 10 else None
    axes.plot(efficiency[shown], 1 / mistag.value[shown], color=colour, label=label, marker=marker)
    axes.fill_between(
        efficiency[shown], 1 / high[shown], 1 / low[shown], color=colour, alpha=0.2, lw=0
    )


def rejection_curves(evaluations: Mapping[str, Evaluation]) -> Figure:
    """Light and charm rejection against b efficiency, for every score."""
    with plot(1, 2) as (figure, panels):
        for axes, flavour in zip(panels, ("light", "charm"), strict=True):
            for (name, found), colour in zip(evaluations.items(), cycle(COLOURS)):
                if found.classes[flavour].has_weight:
                    draw_rejection(
                        axes, found.classes["b"], found.classes[flavour], plain(name), colour
                    )
            axes.set(
                xlabel="b efficiency", ylabel=f"{flavour.capitalize()} rejection", yscale="log"
            )
            axes.set(xlim=(0, 1), ylim=(1, max(10, 2 * axes.get_ylim()[1])))
            axes.grid(alpha=0.4)
        if drawn := max((axes.lines for axes in panels), key=len):
            figure.legend(handles=drawn, loc="outside upper center", ncols=4)
    return figure


def _draw_trend(axes: Any, bins: list[Scores], edges: Array, cut: float, flavour: str) -> None:
    shown = [k for k, own in enumerate(bins) if own.jets >= _MIN_JETS_IN_BIN and own.has_weight]
    rates = [bins[k].efficiency(cut) for k in shown]
    value, low, high = np.array([(r.value, *r.interval()) for r in rates]).reshape(-1, 3).T
    value, left, right = value.clip(0, 1), edges[:-1][shown], edges[1:][shown]
    axes.errorbar(
        (left + right) / 2, value, np.abs([value - low, high - value]), (right - left) / 2,
        fmt="o", lw=1.2, color=FLAVOUR_COLOURS[flavour], label=f"{flavour} jets",
    )  # fmt: skip


def efficiency_trends(evaluation: Evaluation, cut: float) -> Figure:
    """Each class's efficiency at a cut, against pT and eta."""
    rows = [["b"], ["charm", "light"]] if evaluation.labelled else [["all"]]
    with plot(len(rows), 2, sharex="col", sharey="row", squeeze=False) as (figure, panels):
        figure.set_figheight(1 + 2.8 * len(rows))
        for flavours, row in zip(rows, panels, strict=True):
            for axes, (variable, edges) in zip(row, EDGES.items(), strict=True):
                edges = edges.clip(10) if variable == "pt" else edges
                for flavour in flavours:
                    _draw_trend(axes, evaluation.binned[variable, flavour], edges, cut, flavour)
                axes.grid(alpha=0.4)
            if flavours == ["b"]:
                row[0].set(ylabel="b efficiency", ylim=(0, 1))
            else:
                name = "Mistag rate" if evaluation.labelled else "Tag rate"
                row[0].set(ylabel=name, ylim=(1e-4, 5), yscale="log")
                row[1].legend(ncols=2, loc="upper center")
        panels[-1, 0].set_xlabel(PT_LABEL)
        panels[-1, 1].set_xlabel(ETA_LABEL)
        if any(len(line.get_xdata()) for line in panels[0, 0].lines):
            log_x(panels[-1, 0])
    return figure


def rate_text(point: Mapping[str, Any], flavour: str) -> str:
    """A working point's efficiency for b jets or unlabelled ones, or else its rejection."""
    if f"{flavour}_efficiency" not in point:
        return "no jets"
    if flavour in ("b", "all"):
        return with_error(point[f"{flavour}_efficiency"], point[f"{flavour}_efficiency_error"])
    if point[f"{flavour}_rejection"] is None:
        return f"> {1 / point[f'{flavour}_efficiency_limit']:.3g} (95% CL)"
    return with_error(point[f"{flavour}_rejection"], point[f"{flavour}_rejection_error"])


def headline_point(metrics: Mapping[str, Any]) -> Mapping[str, Any]:
    """The point nearest to 70%. A model that gets near none of the targets shows one of its own."""
    placed: list[Mapping[str, Any]] = metrics["working_points"]
    if "all" in metrics["jets"]:
        return placed[0]
    reached = [
        point
        for point in placed
        if abs(100 * point["b_efficiency"] - float(point["name"].replace("p", "."))) < 5
    ]
    points = reached or metrics["model_working_points"] or placed
    return min(points, key=lambda point: abs(point["b_efficiency"] - 0.7))


def add_evaluation(
    page: Page, evaluations: Mapping[str, Evaluation], metrics: Mapping[str, Any]
) -> Page:
    """Add the comparison of all scores to a page, and then a section for each."""
    first = next(iter(evaluations.values()))
    counts = ", ".join(f"{scores.jets:,} {name} jets" for name, scores in first.classes.items())
    page.text(counts.replace("all ", "") + ".")
    for name, found in metrics.items():
        if outside := found.get("jets_out_of_range"):
            page.warning(f"Jets outside the training range of {name}: {outside:,}.")
    columns = {"all": "Tag rate"}
    if first.labelled:
        columns = {"b": "b efficiency", "charm": "Charm rejection", "light": "Light rejection"}
        page.heading("Rejection against efficiency")
        page.figure(rejection_curves(evaluations), "The bands are 68% intervals on the rejection.")
        areas = [
            (
                name,
                *("no jets" if a is None else f"{a:.4f}" for a in (m["auc_light"], m["auc_charm"])),
            )
            for name, m in metrics.items()
        ]
        page.table(("Score", "AUC, b against light", "AUC, b against charm"), areas)

    page.heading("Working points")
    for key, caption in (
        ("working_points", "Cuts placed on this sample. Ties can keep a target out of reach."),
        ("model_working_points", "The cuts that each model carries, which bness tag applies."),
    ):
        rows = [
            (name, point["name"], f"{point['cut']:.4g}", *(rate_text(point, f) for f in columns))
            for name, found in metrics.items()
            for point in found[key]
        ]
        if rows:
            page.table(("Score", "Point", "Score ≥", *columns.values()), rows, caption)

    for name, evaluation in evaluations.items():
        point = headline_point(metrics[name])
        page.heading(name).figure(
            score_distributions(name, evaluation.classes), "Each class sums to one."
        )
        page.figure(
            efficiency_trends(evaluation, point["cut"]),
            f"At the point {point['name']} (score ≥ {point['cut']:.4g}), with 68% intervals.",
        )
    return page
