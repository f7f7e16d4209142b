"""`bness detectors NAME -o DIR`: a tracker's layout, material, hits and resolutions."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from bness import __version__
from bness.detector.delphes_card import detector_of_card
from bness.detector.description import Detector, is_card, load_detector, tracker_of, with_own_pixels
from bness.events.model import Columns
from bness.support import outputs
from bness.support.arrays import Array
from bness.support.display import Block, Displayed, TextTable
from bness.support.errors import BnessError
from bness.support.files import PathLike, whole_folder
from bness.support.public import public
from bness.tracking.lone_tracks import lone_tracks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bness.report.page import Page

Detectors: TypeAlias = Sequence[Detector | PathLike] | Detector | PathLike

MAX_DETECTORS = 100
_FILES = {"report.html": outputs.DETECTOR_REPORT, "numbers.json": outputs.DETECTOR_NUMBERS}
_PT = np.geomspace(0.2, 1000, 75)
_FIXED_PT = (1.0, 10.0, 100.0)
_FIXED_ETA = (0.0, 1.5)
_ETA_STEP = 0.02
_METHOD = (
    "The tracks are lone pions from the centre that miss no hit. A resolution is the error of the "
    "fit, with the detector's floors, and leaves out tails and the error of the primary vertex. "
    "A curve ends where the tracker would not keep the track."
)


def named_detectors(detectors: Detectors) -> list[tuple[str, Detector | PathLike]]:
    """Each under the name that the user gave."""
    is_single = isinstance(detectors, str | os.PathLike | Detector)
    given: list[Any] = [detectors] if is_single else list(detectors)  # type: ignore[arg-type]
    if not 1 <= len(given) <= MAX_DETECTORS:
        raise BnessError(f"Name from 1 to {MAX_DETECTORS} detectors, and not {len(given)}.")
    names = [one.name if isinstance(one, Detector) else str(one) for one in given]
    if twice := [name for name in names if names.count(name) > 1]:
        raise BnessError(
            f"Two of the detectors are called '{twice[0]}'. Name each once, and give a changed "
            "one a name of its own."
        )
    return list(zip(names, given, strict=True))


def _as_tracked(detector: Detector) -> Detector:
    """The detector whose ``[tracker]`` makes its tracks. Geant4's pixels replace its inner part."""
    tracker_of(detector, "a survey")
    return with_own_pixels(detector)


def _stored(columns: Columns) -> dict[str, list[float | None]]:
    return {
        k: [None if np.isnan(x) else x for x in column.tolist()] for k, column in columns.items()
    }


@dataclass(frozen=True, repr=False)
class Survey(Displayed):
    """What some trackers do with lone tracks. It prints the figures of a central one.

    >>> import bness
    >>> d0 = bness.survey("cdf").tracks("cdf", pt=50.0, eta=0.0)["d0"]
    >>> round(float(d0[0]), 3)
    0.028
    """

    detectors: Mapping[str, Detector]
    outputs: Sequence[Path] = field(default_factory=list)
    """The files that were written."""

    def tracks(self, detector: str, pt: Array | float, eta: Array | float) -> Columns:
        """``silicon_hits``, ``gas_hits``, ``material``, and the resolutions of lone tracks.

        ``d0`` and ``z0`` are in mm, ``pt`` is relative, and the material is in radiation lengths.

        Args:
            detector: One of the survey's names.
            pt: In GeV: one value, or one for each track.
            eta: The same for the pseudorapidity.
        """
        return lone_tracks(pt, eta, self.detectors[detector])

    @property
    def _eta(self) -> Array:
        widest = max(tracker_of(detector).max_eta for detector in self.detectors.values())
        return np.arange(0, widest, _ETA_STEP)

    def _against_pt(self, name: str) -> dict[str, Columns]:
        return {f"|eta| = {eta:g}": self.tracks(name, _PT, eta) for eta in _FIXED_ETA}

    def _against_eta(self, name: str) -> dict[str, Columns]:
        return {f"{pt:g} GeV": self.tracks(name, pt, self._eta) for pt in _FIXED_PT}

    def plot(self) -> "Figure":
        """The resolutions against pT."""
        from bness.report import detectors as plots

        return plots.resolutions(_PT, {k: self._against_pt(k) for k in self.detectors}, "pt")

    def _table(self) -> TextTable:
        rows = []
        for name in self.detectors:
            tracks = self.tracks(name, np.array(_FIXED_PT), 0.0)
            resolutions = (1000 * tracks["d0"], 1000 * tracks["z0"], 100 * tracks["pt"])
            cells = (", ".join(f"{x:.3g}" for x in row).replace("nan", "-") for row in resolutions)
            hits = f"{tracks['silicon_hits'][-1]:g} + {tracks['gas_hits'][-1]:g}"
            rows.append([name, hits, f"{100 * tracks['material'][-1]:.1f}", *cells])
        headings = "silicon + gas hits", "material [%]", "d0 [um]", "z0 [um]", "pT [%]"
        return TextTable(["detector", *headings], rows)

    def _blocks(self) -> Iterator[Block]:
        yield "A central track. Its resolutions are at 1, 10 and 100 GeV."
        yield self._table()

    def add_curves(self, page: "Page") -> None:
        """Add the table and the plots that set the trackers side by side."""
        from bness.report import detectors as plots

        table = self._table()
        page.text(_METHOD)
        page.table(table.columns, table.rows, "A central track, at 1, 10 and 100 GeV.")
        stiff = {name: self.tracks(name, _FIXED_PT[-1], self._eta) for name in self.detectors}
        caption = "What a track of 100 GeV crosses, up to its last hit."
        page.figure(plots.material_and_hits(self._eta, stiff), caption)
        page.figure(self.plot(), "Resolutions against pT.")
        by_eta = {name: self._against_eta(name) for name in self.detectors}
        page.figure(plots.resolutions(self._eta, by_eta, "eta"), "Resolutions against eta.")

    def _write(self, folder: Path) -> None:
        from bness.report import detectors as plots
        from bness.report.page import Page

        page = Page("Trackers").heading("Layout")
        for name, detector in self.detectors.items():
            caption = f"{name}, in a field of {detector.field:g} T."
            page.figure(plots.layout(name, tracker_of(detector)), caption)
        self.add_curves(page.heading("Material, hits and resolutions"))
        page.write(folder / "report.html")
        curves = {
            name: {
                "against_pt": {k: _stored(one) for k, one in self._against_pt(name).items()},
                "against_eta": {k: _stored(one) for k, one in self._against_eta(name).items()},
            }
            for name in self.detectors
        }
        axes = {"pt": _PT.tolist(), "eta": self._eta.tolist()}
        numbers = {"format_version": 1, "bness_version": __version__, **axes, "detectors": curves}
        (folder / "numbers.json").write_text(json.dumps(numbers, allow_nan=False))


@public
def survey(
    detectors: Detectors, output: PathLike | None = None, *, overwrite: bool = False
) -> Survey:
    """Work out the material, hits and resolutions of some trackers. Nothing is simulated.

    Args:
        detectors: Presets, detector files, `Detector` values, or Delphes cards that have a
            module ``TrackCovariance``.
        output: A folder for ``report.html`` and ``numbers.json``.
        overwrite: Replace files in `output` that are not from an earlier survey.

    >>> import bness
    >>> list(bness.survey(["lhc", "cms"]).detectors)
    ['lhc', 'cms']
    """
    given = named_detectors(detectors)
    loaded = {
        name: detector_of_card(name) if is_card(one) else load_detector(one) for name, one in given
    }
    result = Survey({name: _as_tracked(detector) for name, detector in loaded.items()})
    if output is None:
        return result
    with whole_folder(output, list(loaded), holds=_FILES, overwrite=overwrite) as folder:
        result._write(folder)
    return replace(result, outputs=[Path(output).expanduser() / name for name in _FILES])
