"""The schema of a detector file. `presets/lhc.toml` explains each key."""

from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from bness.detector.jets import Fraction, Jets
from bness.detector.joined import joined, repeats_pixels
from bness.detector.pixels import Pixels
from bness.detector.tracker import Tracker
from bness.support.display import Block, Displayed, TextTable
from bness.support.errors import BnessError, suggest
from bness.support.files import PathLike, refuse_url
from bness.support.public import public
from bness.support.settings import Settings, read_toml, validated
from bness.support.versions import check_version

FORMAT_VERSION = 3
"""Later versions only added keys. Left out, each has the value that version 1 implied."""
MAX_PILEUP = 1000
_BEAM_PIPE = ("beam_pipe_radius", "beam_pipe_material")


class Section(Settings):
    """The part of a calorimeter that measures photons, or the part for neutral hadrons."""

    min_energy: NonNegativeFloat
    """A cell with less measured energy is not read out."""
    cell: float = Field(ge=0.001, le=0.5)
    """The size in eta and phi within which showers merge."""
    resolution_stochastic: NonNegativeFloat
    resolution_linear: Fraction


class Calorimeter(Settings):
    """What measures the neutral particles of jets."""

    max_eta: float = Field(gt=0, le=6)
    photons: Section
    hadrons: Section
    false_hadrons: Fraction = 0.0
    """The chance that a track's shower comes out high, and the excess is taken for a neutral."""
    puppi_pt: NonNegativeFloat = 0.0
    """Neutrals get weights as from PUPPI, which halve those of this pT on average."""
    summed_jets: bool = False
    """Whether a jet is the sum of its measured particles, or is smeared apart from them."""


class Beams(Settings):
    """What collides, and where."""

    particles: Literal["pp", "ppbar", "ee", "mumu", "ep"]
    energy: PositiveFloat
    sigma_xy: NonNegativeFloat
    sigma_z: NonNegativeFloat
    pileup: float = Field(default=0.0, ge=0, le=MAX_PILEUP)
    pileup_jet_share: Fraction = 0.0
    """Of the pT of a pile-up jet, what the detector's removal of pile-up leaves."""

    @property
    def are_leptons(self) -> bool:
        return self.particles in ("ee", "mumu")


class Muons(Settings):
    """Which tracks the muon chambers see."""

    min_pt: NonNegativeFloat
    max_eta: NonNegativeFloat
    efficiency: Fraction
    fake_rate: Fraction


class Electrons(Settings):
    """How electrons are recognised and measured."""

    max_eta: NonNegativeFloat
    efficiency: Fraction
    resolution_stochastic: NonNegativeFloat
    resolution_linear: Fraction


class Met(Settings):
    """How the missing transverse momentum is measured."""

    max_eta: PositiveFloat
    resolution_stochastic: NonNegativeFloat


class Detector(Displayed, Settings):
    """A detector. The fast engine needs ``tracker``, and the Geant4 engine ``pixels``.

    Its attributes are the tables and keys of a detector file. `load_detector` makes one, and
    `changed` makes a variant.

    >>> import bness
    >>> detector = bness.load_detector("cms")
    >>> detector.field, len(detector.tracker.layers), len(detector.tracker.disks)
    (3.8, 14, 15)
    """

    format_version: Literal[1, 2, 3] = 3
    name: str
    field: float = Field(gt=0, le=20)
    beams: Beams
    jets: Jets
    tracker: Tracker | None = None
    calorimeter: Calorimeter | None = None
    muons: Muons | None = None
    electrons: Electrons | None = None
    met: Met | None = None
    pixels: Pixels | None = None

    @model_validator(mode="before")
    @classmethod
    def _shares_the_beam_pipe(cls, given: Any) -> Any:
        match given:
            case {"pixels": dict(pixels), "tracker": dict(tracker)}:
                pipe = {key: pixels[key] for key in _BEAM_PIPE if key in pixels}
                return given | {"tracker": pipe | tracker}
        return given

    @model_validator(mode="after")
    def _can_have_its_hits(self) -> Self:
        if self.tracker:
            tracker = tracker_of(self)
            sensors = len(tracker.layers) + len(tracker.disks)
            if tracker.min_hits > sensors:
                raise ValueError(
                    f"tracker: min_hits is {tracker.min_hits}, but there are {sensors} layers"
                )
        return self

    def changed(self, **sections: object) -> Self:
        """A checked copy with some keys replaced.

        Args:
            **sections: For each table to change, a dict of its new keys; or a new value for
                ``name`` or ``field``.

        >>> import bness
        >>> bness.load_detector("lhc").changed(beams={"pileup": 50}).beams.pileup
        50.0
        """
        content = self.model_dump()
        for key, new in sections.items():
            content[key] = (content.get(key) or {}) | new if isinstance(new, dict) else new
        return validated(type(self), content, f"detector {self.name}")

    def _blocks(self) -> Iterator[Block]:
        yield f"Detector {self.name}, in a field of {self.field:g} T"
        yield TextTable(("part", "description"), list(self._parts()))

    def _parts(self) -> Iterator[tuple[str, str]]:
        beams = self.beams
        jets = self.jets
        yield "beams", f"{beams.particles} at {beams.energy:,g} GeV, pile-up {beams.pileup:g}"
        kind = "Durham" if jets.radius is None else f"anti-kt {jets.radius:g}"
        yield "jets", f"{kind}, pT > {jets.min_pt:g} GeV, |eta| < {jets.max_eta:g}"
        if self.tracker:
            tracker = tracker_of(self)
            first = tracker.layers[0].radius
            last = tracker.layers[-1].radius
            yield "tracks", f"pT > {tracker.min_pt:g} GeV, |eta| < {tracker.max_eta:g}"
            yield "barrel", f"{len(tracker.layers)} layers, from {first:g} to {last:g} mm"
            if tracker.disks:
                reach = max(disk.z for disk in tracker.disks)
                yield "end caps", f"{len(tracker.disks)} disks each, out to z = {reach:g} mm"
            if tracker.cluster_counting:
                yield "cluster counting", f"{tracker.cluster_counting.clusters_per_mm:g} a mm"
            if tracker.timing:
                yield "time of flight", f"to {tracker.timing.resolution_ps:g} ps"
        if self.pixels:
            radii = ", ".join(f"{layer.radius:g}" for layer in self.pixels.layers)
            yield "Geant4 pixels", f"layers at {radii} mm"
            if places := ", ".join(f"{disk.z:g}" for disk in self.pixels.disks):
                yield "Geant4 disks", f"at z = {places} mm on each side"
        others = ("calorimeter", "muons", "electrons", "met")
        if present := [name for name in others if getattr(self, name)]:
            yield "other tables", ", ".join(present)


def tracker_of(detector: Detector, user: str = "the fast engine") -> Tracker:
    """The detector's whole tracker, which `user` needs. That includes the layers of its pixels."""
    if detector.tracker is None:
        raise BnessError(f"detector {detector.name}: {user} needs a [tracker] table.")
    if detector.pixels is None or repeats_pixels(detector.tracker, detector.pixels):
        return detector.tracker
    return joined(detector.tracker, detector.pixels)


def with_own_pixels(detector: Detector) -> Detector:
    """The detector as Geant4 has it, whose pixels also replace rows that repeat them."""
    if detector.pixels is None or detector.tracker is None:
        return detector
    return detector.model_copy(update={"tracker": joined(detector.tracker, detector.pixels)})


def presets() -> dict[str, Path]:
    """The shipped detector files, by name."""
    folder = Path(str(resources.files("bness.detector") / "presets"))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def is_card(detector: Detector | PathLike) -> bool:
    return not isinstance(detector, Detector) and Path(detector).suffix.lower() == ".tcl"


@public
def load_detector(detector: Detector | PathLike) -> Detector:
    """A detector, for `simulate` and for the reading option ``smear``.

    Args:
        detector: The name of a preset, such as ``"lhc"`` or ``"fcc-ee"``, or the path of a TOML
            file. `bness detectors` lists the presets. A `Detector` is returned as it is.

    >>> import bness
    >>> bness.load_detector("cdf").field
    1.4
    """
    if isinstance(detector, Detector):
        return detector
    refuse_url(detector)
    known = presets()
    path = known.get(str(detector), Path(detector))
    if not path.suffix and not path.is_file():
        raise BnessError(
            f"'{detector}' is neither a detector preset nor a file. {suggest(str(detector), known)}"
        )
    if is_card(path):
        raise BnessError(
            f"{path}: is a Delphes card. `bness detectors {path} > mine.toml` makes a detector "
            "file of its tracker. Check that file's beams and jets, and then name it here."
        )
    content = read_toml(path)
    check_version(content.get("format_version", FORMAT_VERSION), FORMAT_VERSION, "detector", path)
    return validated(Detector, content, path)
