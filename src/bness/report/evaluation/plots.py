"""The figures of `bness evaluate`. Each comes with the numbers that it shows."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bness import __version__
from bness.events.flavours import CLASSES
from bness.performance.classes import ALL, FLIPPED
from bness.performance.efficiency import FEW_JETS
from bness.performance.evaluation import EDGES, ScoresByClass
from bness.performance.metrics import PointMetrics
from bness.plot_style import (
    COLOURS,
    ETA_LABEL,
    FLAVOUR_COLOURS,
    PT_LABEL,
    headed,
    log_x,
    plain,
    plot,
)
from bness.report.evaluation.curves import Curve, rate_curve, rejection_curve, rejection_ratio
from bness.report.page import save_figure

FORMAT_VERSION = 1
_EDGES = EDGES | {"pt": EDGES["pt"].clip(10)}
_AXIS_LABELS = {"pt": PT_LABEL, "eta": ETA_LABEL}


@dataclass(frozen=True)
class Drawing:
    """A figure, and its curves under a heading for each panel."""

    figure: Figure
    panels: Mapping[str, Sequence[Curve]]

    def headed(self, text: str) -> Self:
        headed(self.figure, text)
        return self

    def save(self, folder: Path, name: str, caption: str, notes: Sequence[str]) -> None:
        """Write ``NAME.pdf`` and ``NAME.json``."""
        folder.mkdir(exist_ok=True)
        save_figure(self.figure, folder / f"{name}.pdf", "pdf")
        numbers = {
            "format_version": FORMAT_VERSION,
            "bness_version": __version__,
            "figure": name,
            "caption": caption,
            "notes": list(notes),
            "panels": {
                title: [c.stored() for c in curves] for title, curves in self.panels.items()
            },
        }
        (folder / f"{name}.json").write_text(json.dumps(numbers, allow_nan=False))


def title_of(name: str) -> str:
    """A class in a legend."""
    special = {ALL: "all jets", FLIPPED: "flipped tagger"}
    return CLASSES[name].title if name in CLASSES else special.get(name, f"{name} jets")


def colour_of(name: str) -> str:
    """A class's colour. That of a user's own class is grey."""
    return FLAVOUR_COLOURS.get(name, "#717581")


def _band(axes: Axes, curve: Curve, colour: str) -> None:
    if len(curve.x) < FEW_JETS:
        _bars(axes, curve, colour)
        return
    axes.plot(curve.x, curve.y, color=colour, label=plain(curve.label))
    axes.fill_between(curve.x, curve.low, curve.high, color=colour, alpha=0.2, lw=0)


def _bars(axes: Axes, curve: Curve, colour: str) -> None:
    errors = np.abs([curve.y - curve.low, curve.high - curve.y])
    widths = curve.x - curve.more["x_low"] if "x_low" in curve.more else None
    axes.errorbar(
        curve.x, curve.y, errors, widths, fmt="o", lw=1.2, color=colour, label=plain(curve.label)
    )


@contextmanager
def _with_ratio(reference: str | None, x_label: str) -> Iterator[tuple[Figure, Any, Any]]:
    """A figure, its main axes, and below them those of the ratios, if there is a reference."""
    below = {"rows": 2, "height_ratios": (3, 1.2), "sharex": True}
    layout: dict[str, Any] = {} if reference is None else below
    with plot(**layout, fit_labels=False, squeeze=False) as (figure, panels):
        main = panels[0, 0]
        ratio = panels[-1, 0]
        yield figure, main, ratio
        ratio.set_xlabel(x_label)
        if reference is not None:
            drawn = any(len(line.get_xdata()) for line in ratio.lines)
            remark = f"to {plain(reference)}" if drawn else "Too few jets pass for a ratio"
            ratio.text(0.03, 0.9, remark, transform=ratio.transAxes, size=11, va="top")
            ratio.axhline(1, color="black", lw=0.8)
            ratio.margins(y=0.35)
            ratio.set_ylim(bottom=max(ratio.get_ylim()[0], 0))
            ratio.set_ylabel("Ratio", loc="center")
        for axes in panels.flat:
            axes.grid(alpha=0.4)
        if main.has_data():
            main.legend()


def rejection(
    scores: Mapping[str, ScoresByClass],
    yes_or_no: Mapping[str, bool],
    signal: str,
    background: str,
    reference: str | None,
) -> Drawing:
    """One background's rejection against the signal's efficiency, for every score."""
    curves = {
        name: rejection_curve(
            name, by_class.classes[signal], by_class.classes[background], yes_or_no[name]
        )
        for name, by_class in scores.items()
    }
    ratios = []
    with _with_ratio(reference, f"Efficiency for {title_of(signal)}") as (figure, main, below):
        for curve, colour in zip(curves.values(), cycle(COLOURS)):
            _band(main, curve, colour)
            if reference is not None:
                ratios.append(rejection_ratio(curve, curves[reference]))
                _band(below, ratios[-1], colour)
        top = max([5.0, *(curve.y.max() for curve in curves.values() if len(curve.y))])
        start = min([0.9, *(curve.x.min() for curve in curves.values() if len(curve.x))])
        main.set_xlim(max(np.floor(10 * start - 0.2) / 10, 0), 1)
        main.set(ylim=(1, 2 * top), ylabel=f"Rejection of {title_of(background)}")
        main.set_yscale("log")
    return Drawing(figure, {"rejection against efficiency": [*curves.values()], "ratio": ratios})


def rates_against_pt(
    scores: Mapping[str, ScoresByClass], cuts: Mapping[str, float], kind: str, reference: str | None
) -> Drawing:
    """The share of one class that passes each score's cut."""
    curves = {
        name: rate_curve(name, scores[name].binned["pt", kind], _EDGES["pt"], cut)
        for name, cut in cuts.items()
    }
    ratios = []
    with _with_ratio(reference, PT_LABEL) as (figure, main, below):
        for name, colour in zip(scores, cycle(COLOURS)):
            if name in curves:
                _bars(main, curves[name], colour)
            if name in curves and reference in curves:
                ratios.append(curves[name].over(curves[reference]))
                _bars(below, ratios[-1], colour)
        top = min(1.5 * main.get_ylim()[1], 1)
        main.set(ylabel=f"Tag rate of {title_of(kind)}", ylim=(0, top))
        if any(len(curve.x) for curve in curves.values()):
            log_x(below)
    return Drawing(figure, {"tag rate against pt": [*curves.values()], "ratio": ratios})


def distributions(name: str, scores: ScoresByClass) -> Drawing:
    """Each class's scores as shares of all its jets. The last bin holds the overflow."""
    values = scores.values.astype(float)
    low, high = np.quantile(values, [0, 0.999]) if len(values) else (0.0, 0.0)
    edges = np.linspace(low, high if high > low else low + 1, 41)
    histogram = scores.histogram(edges.tolist())
    curves = []
    with plot(fit_labels=False) as (figure, axes):
        for row, (kind, of_class) in zip(
            histogram.view(flow=True), scores.classes.items(), strict=True
        ):
            if not of_class.has_weight:
                continue
            total = of_class.sums[0].sum()
            weight, variance = (
                np.add.reduceat(sums, range(1, len(edges)))
                for sums in (row["value"], row["variance"])
            )
            shares = weight / total
            errors = np.sqrt(variance) / total
            axes.stairs(shares, edges, color=colour_of(kind), label=title_of(kind), lw=1.8)
            curves.append(
                Curve(
                    kind, (edges[:-1] + edges[1:]) / 2, shares, shares - errors, shares + errors,
                    weight, {"x_low": edges[:-1], "x_high": edges[1:]},
                )
            )  # fmt: skip
        axes.set(xlabel=f"Score of {plain(name)}", ylabel="Share of jets", yscale="log")
        axes.set_ylim(top=5 if len(curves) <= 3 else 20)
        axes.legend(ncols=3, loc="upper center", columnspacing=1)
    return Drawing(figure, {"share of jets against score": curves})


def trends(scores: ScoresByClass, cut: float, signal: str) -> Drawing:
    """Each class's rate at a cut, against pT and eta."""
    filled = [name for name, jets in scores.classes.items() if jets.has_weight]
    others = "Mistag rate" if scores.labelled else "Tag rate"
    rows = {
        "Efficiency": [name for name in filled if name == signal],
        others: [name for name in filled if name != signal],
    }
    rows = {label: kinds for label, kinds in rows.items() if kinds}
    curves: dict[str, list[Curve]] = {variable: [] for variable in _EDGES}
    with plot(len(rows), 2, sharex="col", sharey="row", squeeze=False, fit_labels=False) as (
        figure,
        panels,
    ):
        figure.set_figheight(1 + 2.8 * len(rows))
        for (label, kinds), row in zip(rows.items(), panels, strict=True):
            for axes, (variable, edges) in zip(row, _EDGES.items(), strict=True):
                for kind in kinds:
                    curve = rate_curve(title_of(kind), scores.binned[variable, kind], edges, cut)
                    _bars(axes, curve, colour_of(kind))
                    curves[variable].append(curve)
                axes.grid(alpha=0.4)
            if label == others:
                row[0].set(ylabel=label, ylim=(1e-4, 1), yscale="log")
            else:
                row[0].set(ylabel=label, ylim=(0, 1))
            row[1].legend(ncols=4, loc="best", columnspacing=0.6, handletextpad=0.3)
        for axes, variable in zip(panels[-1], _EDGES, strict=True):
            axes.set_xlabel(_AXIS_LABELS[variable])
        if any(len(curve.x) for curve in curves["pt"]):
            log_x(panels[-1, 0])
    return Drawing(figure, {f"tag rate against {name}": panel for name, panel in curves.items()})


def rates_at_points(name: str, points: Sequence[PointMetrics]) -> Figure:
    """Each class's rate at each of a score's working points, from the loosest on."""
    points = sorted(points, key=lambda point: point.cut)
    with plot(fit_labels=False) as (figure, axes):
        for kind in points[0].rates:
            rates = [point.rates[kind] for point in points]
            columns = np.transpose([(r.value, *r.interval, r.passing) for r in rates])
            _bars(axes, Curve(title_of(kind), np.arange(len(rates)), *columns), colour_of(kind))
        axes.set_xticks(range(len(points)), [plain(point.name) for point in points])
        axes.set(xlabel=f"Working point of {plain(name)}", ylabel="Tag rate", yscale="log")
        axes.set_ylim(top=1)
        axes.tick_params("x", which="minor", length=0)
        axes.grid(alpha=0.4)
        axes.legend(loc="lower left")
    return figure
