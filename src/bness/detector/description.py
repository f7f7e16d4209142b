"""The schema of a detector file. `presets/lhc.toml` explains each key."""

from importlib import resources
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from bness.detector.pixels import Pixels
from bness.support.errors import BnessError, suggest
from bness.support.files import PathLike
from bness.support.settings import Settings, read_toml, validated

Fraction = Annotated[float, Field(ge=0, le=1)]

MAX_PILEUP = 1000
MAX_LAYERS = 60


class Beams(Settings):
    particles: Literal["pp", "ppbar", "ee"]
    energy: PositiveFloat
    sigma_xy: NonNegativeFloat
    sigma_z: NonNegativeFloat
    pileup: float = Field(default=0.0, ge=0, le=MAX_PILEUP)


class Jets(Settings):
    radius: float = Field(gt=0, le=1.5)
    min_pt: PositiveFloat
    max_eta: PositiveFloat
    label_radius: PositiveFloat = 0.3
    label_min_pt: NonNegativeFloat = 5.0
    resolution_constant: NonNegativeFloat = 0.0
    resolution_stochastic: NonNegativeFloat = 0.0
    resolution_linear: Fraction = 0.0
    resolution_pileup: NonNegativeFloat = 0.0
    resolution_angle: Fraction = 0.0


class Layer(Settings):
    radius: PositiveFloat
    half_length: PositiveFloat
    material: Fraction
    resolution_rphi: PositiveFloat
    resolution_z: PositiveFloat
    efficiency: Fraction = 1.0
    silicon: bool = True
    merge_rphi: NonNegativeFloat = 0.0
    merge_z: NonNegativeFloat = 0.0


class Tracker(Settings):
    layers: tuple[Layer, ...] = Field(min_length=3, max_length=MAX_LAYERS)
    beam_pipe_radius: PositiveFloat
    beam_pipe_material: Fraction
    min_pt: float = Field(ge=0.05)
    max_eta: float = Field(gt=0, le=5)
    min_hits: int = Field(ge=3)
    efficiency: Fraction
    silicon_efficiency: Fraction = 1.0
    min_silicon_hits: int = Field(3, ge=0)
    min_gas_hits: int = Field(0, ge=0)
    merge_loss: Fraction = 0.0
    floor_d0: NonNegativeFloat = 0.0
    floor_z0: NonNegativeFloat = 0.0
    floor_qpt: NonNegativeFloat = 0.0
    floor_pt: Fraction = 0.0
    tail_fraction: Fraction = 0.0
    tail_width: float = Field(3.0, ge=1)
    error_scale: PositiveFloat = 1.0
    fake_rate: Fraction = 0.0
    interactions: NonNegativeFloat = 1.0
    ideal: bool = False

    @model_validator(mode="after")
    def _is_buildable(self) -> Self:
        radii = [self.beam_pipe_radius, *(layer.radius for layer in self.layers)]
        for inner, outer in pairwise(radii):
            if outer <= inner:
                raise ValueError(
                    f"radii must rise from the beam pipe outwards, but {outer} follows {inner}"
                )
        if self.min_hits > len(self.layers):
            raise ValueError(f"min_hits is {self.min_hits}, but there are {len(radii) - 1} layers")
        return self


class Muons(Settings):
    min_pt: NonNegativeFloat
    max_eta: NonNegativeFloat
    efficiency: Fraction
    fake_rate: Fraction


class Electrons(Settings):
    max_eta: NonNegativeFloat
    efficiency: Fraction
    resolution_stochastic: NonNegativeFloat
    resolution_linear: Fraction


class Met(Settings):
    max_eta: PositiveFloat
    resolution_stochastic: NonNegativeFloat


class Detector(Settings):
    """A detector. The fast engine needs ``tracker``, and the Geant4 engine ``pixels``."""

    format_version: Literal[1] = 1
    name: str
    field: float = Field(gt=0, le=20)
    beams: Beams
    jets: Jets
    tracker: Tracker | None = None
    muons: Muons | None = None
    electrons: Electrons | None = None
    met: Met | None = None
    pixels: Pixels | None = None

    def changed(self, **sections: object) -> Self:
        """A checked copy with some keys replaced, as in ``changed(beams={"pileup": 50})``."""
        content = self.model_dump()
        for key, new in sections.items():
            content[key] = (content.get(key) or {}) | new if isinstance(new, dict) else new
        return validated(type(self), content, f"detector {self.name}")


def presets() -> dict[str, Path]:
    """The shipped detector files, by name."""
    folder = Path(str(resources.files("bness.detector") / "presets"))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_detector(detector: Detector | PathLike) -> Detector:
    """A preset by name, or a detector from a TOML file."""
    if isinstance(detector, Detector):
        return detector
    known = presets()
    path = known.get(str(detector), Path(detector))
    if not path.suffix and not path.is_file():
        raise BnessError(
            f"'{detector}' is neither a detector preset nor a file. {suggest(str(detector), known)}"
        )
    return validated(Detector, read_toml(path), path)
