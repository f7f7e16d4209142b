"""The plot that a calibration draws of itself."""

from collections.abc import Mapping
from itertools import cycle, product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bness.calibration.binning import Binning
from bness.calibration.result.factors import Factors, Point
from bness.events.flavours import CLASSES, FLAVOURS
from bness.plot_style import COLOURS, PT_LABEL, log_x, plain, plot


def _draw_flavour(axes: Axes, point: Point, flavour: str, binning: Binning) -> None:
    """A series for each range of eta. An unmeasured factor has an open marker."""
    low = np.array(binning.pt[:-1])
    high = np.array(binning.pt[1:])
    eta = binning.abs_eta
    is_log = low[0] > 0
    for column, colour in zip(range(len(eta) - 1), cycle(COLOURS)):
        values = np.full(len(low), np.nan)
        errors = values.copy()
        is_unmeasured = np.zeros(len(low), bool)
        for row, results in enumerate(point.bins):
            if isinstance(factors := results[column], Factors):
                values[row] = getattr(factors, flavour).value
                errors[row] = getattr(factors, flavour).error
                is_unmeasured[row] = flavour in (factors.unmeasured_flavours or ())
        place = 0.35 + 0.3 * (column + 0.5) / (len(eta) - 1)
        pt = low * (high / low) ** place if is_log else low + (high - low) * place
        axes.errorbar(
            pt,
            values,
            yerr=errors,
            xerr=[pt - low, high - pt],
            fmt="o",
            lw=1.2,
            color=colour,
            label=rf"${eta[column]:g} \leq |\eta| < {eta[column + 1]:g}$",
        )
        axes.plot(pt[is_unmeasured], values[is_unmeasured], "o", mec=colour, mfc="w", zorder=3)
    axes.axhline(1, color="0.4", lw=1)
    axes.set_ylim(bottom=max(axes.get_ylim()[0], 0))
    if is_log:
        log_x(axes)


def binned_factors(points: Mapping[str, Point], binning: Binning, edges_known: bool) -> Figure:
    """Each flavour's factors against pT, with a row of panels for each working point."""
    size = 12, 0.6 + 2.9 * len(points)
    with plot(len(points), len(FLAVOURS), size=size, sharex=True, squeeze=False) as (figure, grid):
        for (name, flavour), axes in zip(product(points, FLAVOURS), grid.flat, strict=True):
            _draw_flavour(axes, points[name], flavour, binning)
            axes.set_title(f"{CLASSES[flavour].title} at {plain(name)}")
        for axes in grid[:, 0]:
            axes.set_ylabel("Scale factor")
        for axes in grid[-1]:
            axes.set_xlabel(PT_LABEL if edges_known else "Kinematic bin")
        if binning.shape[1] > 1:
            figure.legend(
                *grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5
            )
    return figure
