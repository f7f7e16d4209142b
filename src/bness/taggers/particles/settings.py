"""What the model file of a tagger for whole jets says of it."""

from collections.abc import Callable
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator

from bness.nn.inputs import Backend, Tensor
from bness.support.arrays import Array
from bness.support.settings import Settings
from bness.taggers.transformer.settings import JETS_IN_BIN, TransformerSettings

JetKind = Literal["narrow", "ee", "large"]
Levelled = Literal["groomed_mass", "size", "prong_gap"]
_PT_BINS_OF_LARGE_JETS, _MOST_MASS_BINS = 5, 24


class Level(Settings):
    """What is added to each class's logit: straight lines between the knots of one jet input."""

    input: Levelled
    knots: list[float]
    shifts: dict[str, list[float]]

    @model_validator(mode="after")
    def _fits_its_knots(self) -> Self:
        lengths = {len(own) for own in (self.knots, *self.shifts.values())}
        if len(lengths) > 1 or not self.knots or (np.diff(self.knots) <= 0).any():
            raise ValueError("a level needs rising knots, and a shift at each")
        return self


class ParticleSettings(TransformerSettings):
    """`cone` is the radius of jets whose file does not state one."""

    pooled: ClassVar[str] = "other"
    pooled_width: ClassVar[int] = 32
    pooled_step: ClassVar[int] = 16
    optional: ClassVar[frozenset[str]] = frozenset({"neutrals"})

    reads: Literal["tracks"] = "tracks"
    jet_kind: JetKind = "narrow"
    """``ee`` measures by energies and angles. ``large`` follows a jet's two prongs."""
    min_neutral: NonNegativeFloat = 0.5
    """The least pT of a neutral, or for ``ee`` its least energy."""
    max_others: int = Field(24, ge=1, le=1024)
    levels: tuple[Level, ...] = ()
    """Training fills these in for large-R jets, so that a cut leaves QCD's mass spectrum alone."""

    @property
    def by_angle(self) -> bool:
        return self.jet_kind == "ee"

    @property
    def has_prongs(self) -> bool:
        return self.jet_kind == "large"

    @property
    def summary(self) -> str:
        jets = {"narrow": "narrow", "ee": "e+e-", "large": "large-R"}[self.jet_kind]
        return f"Attention over the tracks and neutrals of {jets} jets"

    @property
    def scores(self) -> dict[str, str]:
        return {k: output for k, output in super().scores.items() if output != "qcd_score"}

    def mix_against(self, signal: str) -> Array:
        """The score of a boosted decay is against QCD alone."""
        if self.background != "qcd":
            return super().mix_against(signal)
        return np.array([float(name == "qcd") for name in self.names])

    def shifted(self, xp: Backend, logits: Tensor, column: Callable[[str], Tensor]) -> Tensor:
        for level in self.levels:
            knots, none = np.array(level.knots, np.float32), [0.0] * len(level.knots)
            shifts = np.array([level.shifts.get(k, none) for k in self.names], np.float32).T
            risen = xp.clip((column(level.input) - knots[:-1]) / np.diff(knots), 0.0, 1.0)
            logits = logits + risen @ np.diff(shifts, axis=0) + shifts[0]
        return logits

    def balanced_in(self, jets: int) -> dict[str, int]:
        """Large jets are balanced in mass, so that a cut on the score leaves no peak in QCD."""
        size, eta = super().balanced_in(jets).values()
        if not self.has_prongs:
            return {"size": size, "abs_eta": eta}
        size = min(size, _PT_BINS_OF_LARGE_JETS)
        mass = np.clip(jets // (JETS_IN_BIN // 2 * size), min(8, 1 + jets // 500), _MOST_MASS_BINS)
        return {"size": size, "groomed_mass": int(mass)}
