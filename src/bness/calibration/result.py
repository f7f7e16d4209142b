"""What a calibration holds: the schema of ``calibration.json``."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AfterValidator, Field, NonNegativeFloat, model_validator

from bness import __version__
from bness.support.errors import BnessError, suggest
from bness.support.files import PathLike
from bness.support.settings import Settings, read_json, validated

FORMAT_VERSION = 1
FILE_NAME = "calibration.json"

Method: TypeAlias = Literal["direct", "fit", "paper"]
Cut: TypeAlias = Annotated[float, Field(ge=-1e30, le=1e30)]


def _rising(edges: list[float]) -> list[float]:
    if len(edges) < 2:
        raise ValueError("a bin needs two edges")
    for low, high in pairwise(edges):
        if high <= low:
            raise ValueError(f"edges must rise, but {high:g} follows {low:g}")
    return edges


Edges: TypeAlias = Annotated[list[Annotated[float, Field(ge=0, le=1e6)]], AfterValidator(_rising)]


class Score(Settings):
    """What was calibrated: a model, or else a column of the user's files."""

    name: str
    fingerprint: str | None = None

    def __str__(self) -> str:
        if self.fingerprint:
            return f"the model {self.name} (fingerprint {self.fingerprint})"
        return f"the stored score {self.name}"

    def is_same(self, other: "Score") -> bool:
        """A model is known by its content, whatever its name."""
        return self.fingerprint == other.fingerprint and bool(
            self.fingerprint or self.name.removeprefix("Jet_") == other.name.removeprefix("Jet_")
        )


class Shift(Settings):
    """How far the factors move when a source rises by one standard deviation."""

    s_m: float
    s_e: float


class Estimate(Settings):
    value: float
    error: float


class Factors(Settings):
    """The mistag and efficiency scale factors at one cut."""

    s_m: float
    s_e: float
    sigma_s_m: NonNegativeFloat
    sigma_s_e: NonNegativeFloat
    correlation: float
    sigma_charm: NonNegativeFloat
    """How far charm's factor may lie from `s_m`, which it takes."""
    m_mc: float
    """The simulation's non-b mistag rate in the Z+1 jet region."""
    e_mc: float
    """The simulation's b efficiency in the ttbar region."""
    m: float
    e: float
    sigma_m: float
    sigma_e: float
    shifts: dict[str, Shift]
    interval_s_m: tuple[float, float] | None = None
    """The fit's profile interval, as distances from `s_m`."""
    interval_s_e: tuple[float, float] | None = None
    parameters: dict[str, Estimate] | None = None
    """The fit's ``s_c``, and its constrained parameters in standard deviations."""


class Unmeasured(Settings):
    """Stands where the counts give no factors."""

    unmeasured: str


Result: TypeAlias = Factors | Unmeasured


class Point(Settings):
    """One working point. A jet is tagged if its score is at least `cut`."""

    cut: Cut | None = None
    methods: dict[str, Result]
    """For all jets of the regions: ``direct``, ``fit``, ``paper`` and ``paper_second``."""
    bins: list[list[Result]]
    """By the calibration's own method, indexed by pT and then by abs(eta)."""


class Curves(Settings):
    """Results against the cut."""

    cuts: list[float]
    methods: dict[str, list[Result]]
    purities: dict[str, list[float | None]]
    """The simulation's share of b jets among the tagged ones, in each selection of jets."""


class Comparison(Settings):
    """Data against simulation, in the steps of a cut flow or the bins of a histogram."""

    labels: list[str] | None = None
    edges: list[float] | None = None
    """The outer bins hold the overflow."""
    data: list[float]
    samples: dict[str, list[float]]
    error: list[float]
    """The statistical error of the samples' sum."""
    flavours: dict[str, list[float]] | None = None


class Yield(Settings):
    """Selected events in one lepton channel, with the simulation's errors by source."""

    data: float
    simulation: float
    statistics: float
    luminosity: float
    jet_energy_scale: float


class YieldFit(Settings):
    """Appendix B's fit to the sum of the two highest scores."""

    expected: dict[str, float]
    fitted: dict[str, Estimate]
    free: list[str]
    chi2: float
    ndof: int


class Controls(Settings):
    """What the control regions looked like."""

    cut_flows: dict[str, Comparison]
    yields: dict[str, dict[str, Yield]]
    """By selection and channel. ``top_ranked`` is the ttbar selection of the paper's method."""
    histograms: dict[str, dict[str, Comparison]]
    """By selection of jets (``z_plus_jet``, ``top``, ``first``, ``second``) and variable."""
    curves: Curves
    yield_fit: YieldFit | Unmeasured


class Calibration(Settings):
    """Scale factors for one score. One made from a count file has its factors at the top too."""

    format_version: int = FORMAT_VERSION
    bness_version: str = __version__
    score: Score | None = None
    method: Method = "direct"
    s_m: float | None = None
    s_e: float | None = None
    sigma_s_m: float | None = None
    sigma_s_e: float | None = None
    correlation: float | None = None
    pt_edges: Edges
    abs_eta_edges: Edges
    working_points: dict[str, Point] = Field(min_length=1)
    notes: list[str] = []
    controls: Controls | None = None

    @model_validator(mode="after")
    def _bins_match_edges(self) -> Self:
        shape = [len(self.abs_eta_edges) - 1] * (len(self.pt_edges) - 1)
        for name, point in self.working_points.items():
            if [len(row) for row in point.bins] != shape:
                raise ValueError(f"the bins of the working point {name} do not match the edges")
        return self

    def point_named(self, name: str | int | None) -> str:
        """A working point's name, checked. It may be left out if there is only one."""
        if name is None and len(self.working_points) == 1:
            return next(iter(self.working_points))
        if name is None:
            raise BnessError(f"Name a working point: {', '.join(self.working_points)}.")
        if str(name) not in self.working_points:
            raise BnessError(
                f"The calibration has no working point '{name}'. "
                + suggest(str(name), self.working_points)
            )
        return str(name)

    def check_score(self, score: Score, what: str = "it cannot be applied to") -> None:
        """Refuse any score but the one that was calibrated."""
        if self.score is None:
            raise BnessError(
                "The calibration does not say which score it is for. "
                'Add "model" or "score" to the count file, and calibrate again.'
            )
        if not self.score.is_same(score):
            raise BnessError(f"The calibration was measured for {self.score}, so {what} {score}.")


def load_calibration(calibration: Calibration | PathLike) -> Calibration:
    """A calibration from the folder that `calibrate` wrote, or from its ``calibration.json``."""
    if isinstance(calibration, Calibration):
        return calibration
    path = Path(calibration).expanduser()
    path = path / FILE_NAME if path.is_dir() else path
    content = read_json(path)
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise BnessError(f"{path}: is not a calibration that `bness calibrate` wrote.")
    if version > FORMAT_VERSION:
        raise BnessError(
            f"{path}: has calibration format {version}, and this bness reads up to "
            f"{FORMAT_VERSION}. Upgrade bness."
        )
    return validated(Calibration, content, path)
