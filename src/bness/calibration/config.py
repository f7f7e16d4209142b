"""The schema of ``calibration.toml``. The cuts' defaults are Table 1 of FERMILAB-TM-2515-E-PPD."""

from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, field_validator, model_validator

from bness.calibration.count_file import MAX_SAMPLES, Relative
from bness.calibration.counts import TOP, Z
from bness.calibration.result import Cut, Edges, Method
from bness.calibration.solve import MIN_JETS
from bness.support.files import PathLike
from bness.support.settings import Settings, read_toml, validated

MAX_BINS = 100
MAX_WORKING_POINTS = 20
_PT_EDGES = (40.0, 70.0, 200.0)


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


Threshold: TypeAlias = Annotated[float, Field(ge=0, le=1e6)]
Positive: TypeAlias = Annotated[float, Field(gt=0, le=1e30)]
Efficiency: TypeAlias = Annotated[float, Field(gt=0, le=1)]
FileName: TypeAlias = Annotated[str, Field(pattern=r"^[^\x00]+$", max_length=4000)]
Files: TypeAlias = Annotated[list[FileName], BeforeValidator(_as_list), Field(min_length=1)]


class Data(Settings):
    files: Files
    luminosity: Positive
    """In 1/fb."""
    map: FileName | None = None


class Sample(Settings):
    files: Files
    cross_section: Positive | None = None
    """In pb, after any filter that was applied before the files were written."""
    uncertainty: Relative
    regions: Annotated[list[Literal["z_plus_jet", "top"]], BeforeValidator(_as_list)] = Field(
        ["z_plus_jet", "top"], min_length=1
    )
    sum_of_weights: Positive | None = None
    """For skimmed files: the sum that `cross_section` refers to."""
    b_jets: bool | None = None
    """Use only the events with a b jet, or only those without. It splits W+jets in two."""
    map: FileName | None = None


class Trigger(Settings):
    electron: Efficiency = 1.0
    muon: Efficiency = 1.0

    @model_validator(mode="before")
    @classmethod
    def _one_for_both(cls, given: Any) -> Any:
        return dict.fromkeys(("electron", "muon"), given) if type(given) in (int, float) else given


class Cuts(Settings):
    """What both regions have. A region's own data and trigger replace the shared ones."""

    data: Data | None = None
    trigger_efficiency: Trigger | None = None
    min_lepton_pt: Threshold = 20.0
    min_jet_pt: Threshold = 20.0
    max_jet_eta: Positive = 2.0


class ZCuts(Cuts):
    max_delta_z0: Threshold = 50.0
    min_mass: Threshold = 75.0
    max_mass: Threshold = 105.0
    max_met: Threshold = 25.0
    min_z_pt: Threshold = 10.0
    counted_jet_pt: Threshold = 10.0
    jets: int = Field(default=1, ge=1, le=100)


class TopCuts(Cuts):
    min_met: Threshold = 20.0
    min_met_significance_muon: Threshold = 1.0
    min_met_significance_electron: Threshold = 3.0
    min_transverse_mass: Threshold = 28.0
    counted_jet_pt: Threshold = 15.0
    min_jets: int = Field(default=4, ge=1, le=100)
    min_sum_et: Threshold = 300.0


class Objects(Settings):
    """Which leptons and jets of a file count at all."""

    min_lepton_pt: Threshold = 10.0
    max_lepton_eta: Positive = 10.0
    max_jet_eta: Positive = 10.0
    lepton_jet_distance: Threshold = 0.4
    """A jet this close to a lepton is that lepton, as formats such as NanoAOD store it twice."""


class MetSignificance(Settings):
    """A column that holds it, or else the resolutions that it is computed from."""

    column: str | None = None
    jet_constant: Threshold = 1.0
    jet_linear: Threshold = 0.1
    jet_stochastic: Threshold = 0.0
    unclustered_stochastic: Positive = 0.5
    unclustered_et: Positive = 50.0
    """Stands in where a file has no ``met.unclustered``."""


class Uncertainties(Settings):
    luminosity: Relative = 0.0
    jet_energy_scale: float = Field(default=0.0, ge=0, le=0.5)
    f_b: Relative = Field(default=0.2, alias="f_B")
    charm: Relative | None = None


class Bins(Settings):
    pt: Edges | None = None
    abs_eta: Edges | None = None
    min_jets: int = Field(default=MIN_JETS, ge=1, le=10**12)
    score_range: tuple[Cut, Cut] | None = None


class Config(Settings):
    """A calibration from event files."""

    format_version: Literal[1] = 1
    model: FileName | None = None
    score: str | None = None
    working_points: dict[Annotated[str, Field(pattern=r"^\w+$")], Cut | None] | None = Field(
        None, min_length=1, max_length=MAX_WORKING_POINTS
    )
    method: Method = "direct"
    trigger_efficiency: Trigger = Trigger()
    data: Data | None = None
    simulation: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], Sample] = Field(
        max_length=MAX_SAMPLES
    )
    bins: Bins = Bins()
    uncertainties: Uncertainties = Uncertainties()
    z_plus_jet: ZCuts = ZCuts()
    top: TopCuts = TopCuts()
    objects: Objects = Objects()
    met_significance: MetSignificance = MetSignificance()

    @field_validator("working_points", mode="before")
    @classmethod
    def _names_or_cuts(cls, given: Any) -> Any:
        given = [given] if isinstance(given, str | int) else given
        if not isinstance(given, list):
            return given
        tables = (item if isinstance(item, dict) else {str(item): None} for item in given)
        return {name: cut for table in tables for name, cut in table.items()}

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.model is None) == (self.score is None):
            raise ValueError("give either model (a tagger) or score (a column of the files)")
        for name, sample in self.simulation.items():
            if sample.cross_section is None:
                raise ValueError(
                    f"simulation.{name} has no cross_section (in pb), so its share of the "
                    f"{' and '.join(sample.regions)} region is unknown"
                )
        for region, cuts in self.regions.items():
            if not (cuts.data or self.data):
                raise ValueError(f"the {region} region has no data. Add [data] or [{region}.data]")
            if not any(region in sample.regions for sample in self.simulation.values()):
                raise ValueError(f"the {region} region has no [simulation.NAME] sample")
        return self

    @model_validator(mode="after")
    def _bins_can_be_measured(self) -> Self:
        pt, eta = self.pt_edges, self.abs_eta_edges
        if (len(pt) - 1) * (len(eta) - 1) > MAX_BINS:
            raise ValueError(f"bins: there are more than the limit of {MAX_BINS}")
        if self.bins.score_range and self.bins.score_range[0] >= self.bins.score_range[1]:
            raise ValueError("bins.score_range must rise")
        for region, cuts in self.regions.items():
            if pt[0] < cuts.min_jet_pt or eta[-1] > min(cuts.max_jet_eta, self.objects.max_jet_eta):
                raise ValueError(
                    f"the bins start at pT {pt[0]:g} and end at |eta| {eta[-1]:g}, beyond the jets "
                    f"of the {region} region. Change the bins, or its min_jet_pt and max_jet_eta"
                )
        return self

    @property
    def regions(self) -> dict[str, Cuts]:
        return {Z: self.z_plus_jet, TOP: self.top}

    def data_of(self, region: str) -> Data:
        data = self.regions[region].data or self.data
        assert data is not None
        return data

    @property
    def pt_edges(self) -> list[float]:
        low = max(cuts.min_jet_pt for cuts in self.regions.values())
        return self.bins.pt or [
            low,
            *([edge for edge in _PT_EDGES if edge > 1.5 * low] or [3 * low]),
        ]

    @property
    def abs_eta_edges(self) -> list[float]:
        limits = (self.z_plus_jet.max_jet_eta, self.top.max_jet_eta, self.objects.max_jet_eta)
        return self.bins.abs_eta or [0.0, min(limits)]


def load_config(path: PathLike) -> Config:
    """Read a config. The file names in it start from its own folder."""
    return validated(Config, read_toml(path), path)
