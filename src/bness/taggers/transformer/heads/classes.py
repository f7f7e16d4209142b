"""The head that every transformer has: which class a jet is of, and the scores that follow."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from bness.events.flavours import CLASSES, JetClass, background_of, jet_class
from bness.events.model import Columns
from bness.reco.members import Backend, Tensor, Tensors
from bness.support.arrays import Array
from bness.support.settings import Settings
from bness.taggers.transformer.heads.base import (
    Embeddings,
    Head,
    Sample,
    Surroundings,
    cross_entropy,
    one_hot,
)
from bness.taggers.transformer.heads.nesting import InnerClasses, Nesting, inner_classes

MAX_CLASSES = 100
"""A jet's place among the classes is stored in one byte."""
_WITHOUT_SCORE = ("light", "tau")
_FLOOR = 1e-12
_UNLIKELY = -10.0
"""The logit of all other classes, for a jet without tracks or hits. The network would give such a
jet the prior, which passes loose cuts."""
_ABSENT = -15.0
"""A log prior below this marks a class that the training files lack."""


def _by_name(given: Any) -> Any:
    listed = [given] if isinstance(given, str | JetClass) else given
    return [jet_class(kind) if isinstance(kind, str) else kind for kind in listed]


JetClasses = Annotated[
    tuple[JetClass, ...], Field(max_length=MAX_CLASSES), BeforeValidator(_by_name)
]


def discriminant(xp: Backend, signal: Tensor, rivals: Tensor) -> Tensor:
    """The log-ratio of one class's probability to a mix of the others'. It stays within +-28."""
    return xp.log((signal + _FLOOR) / (rivals + _FLOOR))


def log_priors(sample: Sample, place: Array, classes: int) -> Array:
    """For each jet, the log of each class's share of its cell. A place of -1 does not count.

    Added to the logits in the loss alone, these make the outputs those of equal classes with equal
    spectra (arXiv:2007.07314, eq. 10). Weights would do so too, but waste the commonest class.
    """
    known = place >= 0
    cells = int(sample.cell.max()) + 1
    bins = sample.cell[known] * classes + place[known]
    counted = np.bincount(bins, sample.jets["weight"][known], cells * classes)
    totals = counted.reshape(cells, classes) + 1e-9
    totals += 20 * totals.sum(axis=0) / totals.sum()
    shares = totals / totals.sum(axis=1, keepdims=True)
    priors: Array = np.log(shares).astype(np.float32)[sample.cell]
    return priors


class Level(Settings):
    """What is added to each class's logit: straight lines between the knots of one jet input."""

    input: str
    knots: list[float]
    shifts: dict[str, list[float]]

    @model_validator(mode="after")
    def _fits_its_knots(self) -> Self:
        lengths = {len(values) for values in (self.knots, *self.shifts.values())}
        if len(lengths) > 1 or not self.knots or (np.diff(self.knots) <= 0).any():
            raise ValueError("a level needs rising knots, and a shift at each")
        return self

    def added_to(self, xp: Backend, logits: Tensor, values: Tensor, names: list[str]) -> Tensor:
        """[jets, classes], for the classes with these names and `values` as [jets, 1]."""
        knots = np.array(self.knots, np.float32)
        no_shift = [0.0] * len(knots)
        shifts = np.array([self.shifts.get(name, no_shift) for name in names], np.float32).T
        risen = xp.clip((values - knots[:-1]) / np.diff(knots), 0.0, 1.0)
        return logits + risen @ np.diff(shifts, axis=0) + shifts[0]


class Classifier(Head):
    """Its metrics are the efficiencies and the AUCs, which `bness evaluate` gives for any score."""

    kind: Literal["classes"] = "classes"
    classes: JetClasses = tuple(CLASSES[name] for name in ("b", "charm", "light", "tau"))
    f_charm: float = Field(default=0.2, ge=0, le=0.9)
    f_b: float = Field(default=0.3, ge=0, le=0.9)
    f_tau: float = Field(default=0.01, ge=0, le=0.1)
    only_against_background: bool = False
    """Whether each score is against the `background` alone, as a boosted decay's is against QCD."""
    inner: InnerClasses = {}
    """The classes that lie inside others, and are summed into them."""
    levels: tuple[Level, ...] = ()
    """They keep a cut from passing far more of the background at some masses or pTs than others."""

    @model_validator(mode="after")
    def _classes_differ(self) -> Self:
        if len(set(self.names)) < max(len(self.names), 2):
            raise ValueError(
                "list every class once, and two at least, the signal first. For one more than "
                "usual, list b, charm, light, tau and then yours"
            )
        return self

    @property
    def name(self) -> str:
        return "flavour"

    @property
    def names(self) -> list[str]:
        """Of the classes."""
        return [kind.name for kind in self.classes]

    @property
    def background(self) -> str:
        """The class of ordinary jets, to which one with neither tracks nor hits belongs."""
        return background_of(self.names)

    @property
    def scores(self) -> dict[str, str]:
        """The output that holds each class's log-ratio. Light and tau jets have none."""
        signal, *others = self.names
        without = {*_WITHOUT_SCORE, *([self.background] if self.only_against_background else [])}
        return {signal: "score"} | {name: f"{name}_score" for name in others if name not in without}

    def mix_against(self, signal: str) -> Array:
        """Each class's share in the background of one class's score.

        b, charm and tau jets have their fractions, and the other classes split the rest equally.
        An inner class counts only through those that it lies in.

        >>> Classifier().mix_against("b").round(2)
        array([0.  , 0.2 , 0.79, 0.01])
        """
        if self.only_against_background:
            return np.array([float(name == self.background) for name in self.names])
        fractions = {"b": self.f_b, "charm": self.f_charm, "tau": self.f_tau}
        fractions |= dict.fromkeys([signal, *self.inner], 0.0)
        mix: Array = np.array([fractions.get(name, np.nan) for name in self.names])
        free = np.isnan(mix)
        mix[free] = max(1 - np.nansum(mix), 0) / max(free.sum(), 1)
        return mix / max(float(mix.sum()), _FLOOR)

    def layers(self, width: int) -> dict[str, tuple[int, int]]:
        return {self.name: (2 * width, len(self.classes))}

    def logits(self, embeddings: Embeddings) -> Tensor:
        return embeddings.dense(self.name, embeddings.jet_embedding)

    @property
    def truth(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(f"jets.{kind.column}" for kind in self.classes))

    def fitted_to(self, sample: Sample) -> Self:
        """A class that these jets lack keeps the place that the starting model gave it."""
        jets = sample.jets
        absent = {name for k, name in enumerate(self.names) if not jets["fits"][:, k].any()}
        inherited = {
            name: shares
            for name, shares in self.inner.items()
            if name in absent and set(shares) <= set(self.names)
        }
        inner = inner_classes(self.names, jets["class"], jets["fits"], jets["weight"])
        return self.model_copy(update={"inner": inherited | inner})

    def targets(self, sample: Sample) -> Columns:
        place = sample.jets["class"].astype(np.int32)
        return {"class": place, "prior": log_priors(sample, place, len(self.classes))}

    def loss(self, xp: Backend, logits: Tensor, batch: Tensors) -> Tensor:
        truth = one_hot(xp, batch["class"], len(self.classes))
        return cross_entropy(xp, logits + batch["prior"], truth)

    def drift(self, xp: Backend, logits: Tensor, taught: Tensor, batch: Tensors) -> Tensor:
        """That of the classes that the files lack and, times the batch's ``anchor``, of all."""
        given = xp.clip(xp.softmax(logits), 1e-6, 1 - 1e-6)
        wanted = xp.softmax(taught)
        of_each_class = -wanted * xp.log(given) - (1.0 - wanted) * xp.log(1.0 - given)
        of_absent = xp.sum(of_each_class * (batch["prior"] < _ABSENT), 1)
        return of_absent + batch["anchor"] * cross_entropy(xp, logits, wanted)

    @property
    def outputs(self) -> dict[str, tuple[int | str, ...]]:
        return dict.fromkeys([*self.scores.values(), *(f"p_{name}" for name in self.names)], ())

    def output_values(self, logits: Tensor, surroundings: Surroundings) -> Tensors:
        xp = surroundings.xp
        nesting = Nesting(self.names, self.inner)
        for level in self.levels:
            logits = level.added_to(xp, logits, surroundings.jet_input(level.input), self.names)
        ordinary = nesting.commonest_in(self.background)
        of_blank_jet = [0.0 if name == ordinary else _UNLIKELY for name in self.names]
        exclusive = xp.softmax(xp.where(surroundings.has_evidence, logits, of_blank_jet))

        def summed(coefficients: Array) -> Tensor:
            return xp.sum(exclusive * coefficients, 1)

        likelihoods = {name: exclusive[:, k] for k, name in enumerate(self.names)}
        probabilities: Mapping[str, Tensor] = likelihoods
        if self.inner:
            likelihoods = {name: summed(nesting.likelihood(name)) for name in self.names}
            total = summed(np.sum([nesting.likelihood(name) for name in nesting.outer], axis=0))
            probabilities = {k: likelihoods[k] * nesting.abundance(k) / total for k in self.names}
        values = {}
        for name, output in self.scores.items():
            mix = dict(zip(self.names, self.mix_against(name), strict=True))
            values[output] = discriminant(xp, likelihoods[name], summed(nesting.rivals(name, mix)))
        return values | {f"p_{name}": probability for name, probability in probabilities.items()}
