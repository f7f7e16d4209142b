"""The plots of the joint fit: data against simulation before and after it, pulls, correlations."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bness.calibration.binning import CLASSES
from bness.calibration.result.joint import STATISTICS, Agreement, Estimate, JointFit
from bness.plot_style import COLOURS, plain, plot

_BEFORE = COLOURS[4]
_AFTER = COLOURS[1]
_COMPANY = ("no other tag", "one other tag", "more tags")
_MOST_TICKS = 24
_MOST_IMPACTS = 10


def bin_names(fit: JointFit) -> list[str]:
    """Each score bin, by the working point at which it starts."""
    starts = {k: plain(name) for name, k in reversed(fit.first_bins.items())}
    return [
        "none" if fit.exclusive else "fails",
        *(starts.get(k, str(k)) for k in range(1, fit.simulated.shape[2])),
    ]


def _draw(axes: Axes, ratio: Axes, agreement: Agreement, labels: Sequence[str]) -> None:
    data, error, before, after = (
        np.array(values[: len(labels)])
        for values in (agreement.data, agreement.data_error, agreement.before, agreement.after)
    )
    x = np.arange(len(labels))
    edges = np.arange(len(labels) + 1) - 0.5
    axes.errorbar(x, data, error, fmt="ko", lw=1, label="Data")
    ratios = [1.0]
    for model, label, colour, marker, shift in (
        (before, "Before the fit", _BEFORE, "s", -0.15),
        (after, "After the fit", _AFTER, "o", 0.15),
    ):
        axes.stairs(model, edges, baseline=None, color=colour, lw=1.8, label=label)
        seen = (model > 0) & (data > 0)
        values = data[seen] / model[seen]
        errors = error[seen] / model[seen]
        ratio.errorbar(x[seen] + shift, values, errors, fmt=marker, color=colour, lw=1)
        ratios += list(values[errors < 0.3])
    highest = max(np.max([data, before, after]), 1)
    axes.set(ylim=(0.5, 4 * highest**1.35), xlim=edges[[0, -1]], ylabel="Jets")
    axes.set_yscale("log")
    axes.legend(loc="upper center", ncols=3, fontsize=9.5, columnspacing=0.8, handlelength=1.2)
    reach = min(1.3 * np.abs(np.array(ratios) - 1).max() + 0.05, 2.5)
    ratio.axhline(1, color="0.4", lw=1)
    ratio.set(ylim=(max(1 - reach, 0), 1 + reach), ylabel="Data / sim.")
    step = 1 + len(labels) // _MOST_TICKS
    ratio.set_xticks(x[::step], labels[::step], rotation=90 if len(labels) > 5 else 0, fontsize=10)
    ratio.tick_params(axis="x", which="minor", bottom=False, top=False)
    axes.tick_params(axis="x", which="minor", bottom=False, top=False)


def region_agreement(fit: JointFit, region: str) -> Figure:
    """A region's jets by score bin and company, and by kinematic bin, each with its ratios."""
    views = fit.regions[region]
    names = bin_names(fit)
    filled = np.reshape(views["score"].data, (-1, len(names))).any(axis=1)
    groups = int(np.flatnonzero(filled).max(initial=0)) + 1
    kinematic = [str(k + 1) for k in range(len(views["bins"].data))]
    with plot(2, 2, sharex="col", height_ratios=(3, 1.4)) as (figure, grid):
        _draw(grid[0, 0], grid[1, 0], views["score"], names * groups)
        _draw(grid[0, 1], grid[1, 1], views["bins"], kinematic)
        for k in range(groups if groups > 1 else 0):
            for axes in grid[:, 0]:
                axes.axvline(k * len(names) - 0.5, color="0.7", lw=0.8)
            place = ((k + 0.5) / groups, 0.83)
            grid[0, 0].text(
                *place, _COMPANY[k], ha="center", size=10, transform=grid[0, 0].transAxes
            )
        grid[1, 0].set_xlabel("Category" if fit.exclusive else "Score bin, by its lowest cut")
        grid[1, 1].set_xlabel("Kinematic bin")
        for axes in grid[0]:
            axes.set_title(plain(region))
    return figure


def negative_tags(fit: JointFit, agreement: Agreement) -> Figure:
    """The jets that pass the flipped tagger."""
    with plot(2, 1, sharex="col", height_ratios=(3, 1.4)) as (figure, (axes, ratio)):
        _draw(axes, ratio, agreement, bin_names(fit)[1:])
        axes.set_title("Negative tags")
        of_cuts = "Bin of the flipped score, by its lowest cut"
        ratio.set_xlabel("Category of the flipped scores" if fit.exclusive else of_cuts)
    return figure


def _draw_pulls(axes: Axes, fitted: Mapping[str, Estimate]) -> None:
    y = -np.arange(len(fitted))
    values, errors = np.array([(pull.value, pull.error) for pull in fitted.values()]).T
    axes.axvspan(-2, 2, color="#fff3b0", lw=0)
    axes.axvspan(-1, 1, color="#b7e4c7", lw=0)
    axes.errorbar(values, y, xerr=errors, fmt="ko", lw=1.2)
    reach = max(3, 0.3 + (np.abs(values) + errors).max())
    axes.set_yticks(y, [plain(name) for name in fitted], fontsize=10)
    axes.tick_params(axis="y", which="both", left=False, right=False)
    axes.set(xlim=(-reach, reach), ylim=(-len(fitted) + 0.3, 0.7), xlabel="Pull [sigma]")


def pulls(fitted: Mapping[str, Estimate]) -> Figure:
    """Each nuisance parameter after the fit, in units of its uncertainty before it."""
    with plot(size=(8, 1.2 + 0.24 * len(fitted))) as (figure, axes):
        _draw_pulls(axes, fitted)
    return figure


def impacts(fit: JointFit, point: str) -> Figure:
    """For each flavour: the nuisance parameters that move its factor most, with their pulls."""
    errors = fit.breakdown(point, pooled=True)
    pull_of = dict(zip(fit.sources, fit.pulls.values(), strict=True))
    count = min(len(pull_of), _MOST_IMPACTS)
    y = -np.arange(count)
    size = 9, 3 * (0.9 + 0.24 * count)
    with plot(len(CLASSES), 2, size=size, sharey="row", width_ratios=(3, 2)) as (figure, grid):
        for f, (axes, of_pulls) in zip(reversed(range(len(CLASSES))), grid, strict=True):
            shifts = {source: errors[source][0, f] for source in pull_of}
            ranked = sorted(shifts, key=lambda source: -abs(shifts[source]))[:count]
            axes.barh(y, [shifts[source] for source in ranked], color=COLOURS[0])
            statistics = errors[STATISTICS][0, f]
            axes.axvspan(-statistics, statistics, color="0.9", lw=0, zorder=0)
            axes.axvline(0, color="0.4", lw=1)
            reach = 1.15 * max(statistics, abs(shifts[ranked[0]]))
            axes.set_xlim(-reach, reach)
            axes.set_xlabel(f"Shift of the {CLASSES[f]} factor at {plain(point)}")
            axes.locator_params(axis="x", nbins=5)
            _draw_pulls(of_pulls, {source: pull_of[source] for source in ranked})
            axes.tick_params(axis="y", which="both", left=False, right=False, labelsize=10)
    return figure


def correlations(fit: JointFit) -> Figure:
    """Of all factors."""
    errors = np.sqrt(np.diag(fit.covariance)).clip(1e-12)
    size = fit.values[0].size
    with plot() as (figure, axes):
        image = axes.imshow(
            fit.covariance / np.outer(errors, errors), cmap="RdBu_r", vmin=-1, vmax=1
        )
        centres = size * (np.arange(len(CLASSES)) + 0.5) - 0.5
        axes.set_xticks(centres, CLASSES)
        axes.set_yticks(centres, CLASSES, rotation=90, va="center")
        axes.tick_params(which="both", length=0)
        for border in centres[1:] - size / 2:
            axes.axhline(border, color="k", lw=0.8)
            axes.axvline(border, color="k", lw=0.8)
        figure.colorbar(image, label="Correlation")
    return figure
