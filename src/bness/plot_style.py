"""The look of every plot."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import mplhep
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from bness.events.flavours import CLASSES

FLAVOUR_COLOURS = {name: kind.colour for name, kind in CLASSES.items()} | {"all": "#000000"}
COLOURS = (
    *("#3f90da", "#bd1f01", "#ffa90e", "#832db6", "#94a4a2"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)
"""The colour-blind-safe sequence of arXiv:2107.02270."""
PT_LABEL = r"Jet $p_\mathrm{T}$ [GeV]"
ETA_LABEL = r"Jet $\eta$"

_SIZES = {
    "font.size": 13,
    "axes.labelsize": 14,
    "axes.titlesize": 13,
    "axes.linewidth": 1.1,
    "legend.fontsize": 11,
    "lines.linewidth": 1.8,
    "lines.markersize": 4.5,
    "xtick.labelsize": 12,
    "ytick.labelsize": 12,
    "xtick.major.size": 7,
    "ytick.major.size": 7,
    "xtick.minor.size": 3.5,
    "ytick.minor.size": 3.5,
}


@contextmanager
def styled() -> Iterator[None]:
    """mplhep's style, sized for a page. Figures are both made and saved inside it."""
    with matplotlib.style.context([mplhep.style.ROOT, _SIZES]):
        yield


class _Figure(Figure):
    """A figure that shows itself in a notebook, without pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """With the style's fonts, also when a user saves it."""
        with styled():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


@contextmanager
def plot(
    rows: int = 1,
    columns: int = 1,
    *,
    size: tuple[float, float] | None = None,
    fit_labels: bool = True,
    **layout: Any,
) -> Iterator[tuple[Figure, Any]]:
    """A figure and its axes, as `Figure.subplots` gives them, to draw on inside the block.

    Fitting the margins to the labels takes most of a figure's time. Without `fit_labels` there is
    room for the labels of the left and the bottom axes alone.
    """
    with styled():
        size = size or (5.8 * columns, 4.6 * rows if "height_ratios" not in layout else 5.6)
        figure = _Figure(figsize=size, layout="constrained" if fit_labels else None)
        yield figure, figure.subplots(rows, columns, **layout)
        if not fit_labels:
            width, height = figure.get_size_inches()
            margins = 0.95 / width, 0.7 / height, 1 - 0.2 / width, 1 - 0.15 / height
            figure.subplots_adjust(*margins, wspace=0.05, hspace=0.07)


def headed(figure: Figure, text: str) -> Figure:
    """A figure of fixed margins, with a line above it that names its sample and cuts."""
    with styled():
        figure.subplots_adjust(top=1 - 0.36 / figure.get_figheight())
        axes = figure.axes[0]
        line = text.replace("$", r"\$")
        axes.text(0, 1.015, line, transform=axes.transAxes, size=10, va="bottom", ha="left")
    return figure


def _label_plainly(axis: Axis) -> None:
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(ticker.NullFormatter())


def log_x(axes: Axes) -> None:
    """A logarithmic x axis, labelled 20, 50, 100 rather than in powers of ten."""
    axes.set_xscale("log")
    _label_plainly(axes.xaxis)


def log_y(axes: Axes) -> None:
    """The same for the y axis."""
    axes.set_yscale("log")
    _label_plainly(axes.yaxis)


def plain(text: str) -> str:
    """A user's text as a label, which Matplotlib will neither read as mathematics nor hide."""
    shown = text if len(text) <= 40 else "..." + text[-37:]
    escaped = shown.replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped
