"""The kinds of tagger, and the shipped models."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from bness.support.errors import BnessError, suggest
from bness.support.files import PathLike, refuse_url
from bness.support.public import public
from bness.taggers.base import Tagger
from bness.taggers.model_file import ModelFile, read_model_file

DEFAULT_MODEL = "origin-lhc"
SUFFIX = ".bness"
PURPOSES = {
    "default": (DEFAULT_MODEL, "origin-ee", "particles-boosted"),
    "earlier defaults": ("particles-lhc", "particles-ee", "transformer-lhc"),
    "CDF's paper": ("bness-lhc", "bness-cdf"),
    "pixel hits": (
        "transformer-fitted",
        "transformer-tev",
        "jump-cut",
        "jump-ann",
        "jump-multicone",
        "jump-full",
    ),
    "classic taggers": ("jetprob", "secvtx", "soft-muon", "kit", "roma"),
}
"""The shipped models by what they are for, in the order in which they are shown."""


@dataclass(frozen=True)
class Kind:
    """Where the code of one kind of tagger is. It is imported only when it is used."""

    tagger: str
    """A `StoredTagger`, under ``bness.taggers``."""
    trainer: str | None
    """A function of an `EventStream` and a `Job` that returns a `ModelFile`, under the same."""
    recipe: str
    """The module under ``bness.studies`` whose ``remake`` makes the shipped models of this kind."""
    has_network: bool = True
    """Whether its training needs JAX."""


KINDS = {
    "transformer": Kind(
        "transformer.tagger:Transformer",
        "transformer.training.trainer:train",
        "recipes.transformer",
    ),
    "particles": Kind(
        "transformer.tagger:Transformer", "transformer.training.trainer:train", "particles.recipes"
    ),
    "origin": Kind(
        "transformer.origin:Origin", "transformer.training.trainer:train", "particles.origin"
    ),
    "bness": Kind("cdf.tagger:Bness", "cdf.training:train", "recipes.cdf"),
    "jump-cut": Kind(
        "jump.tagger:JumpCut", "jump.training:train", "recipes.jump", has_network=False
    ),
    "jump-ann": Kind("jump.tagger:JumpNetwork", "jump.training:train", "recipes.jump"),
    "jump-multicone": Kind("jump.tagger:JumpNetwork", "jump.training:train", "recipes.jump"),
    "secvtx": Kind("classic.secvtx:SecVtx", None, "recipes.classic", has_network=False),
    "soft-muon": Kind("classic.soft_muon:SoftMuon", None, "recipes.classic", has_network=False),
    "jetprob": Kind(
        "classic.jetprob:JetProb",
        "classic.training.jetprob:train",
        "recipes.classic",
        has_network=False,
    ),
    "kit": Kind("classic.kit:Kit", "classic.training.kit:train", "recipes.classic"),
    "roma": Kind("classic.roma:Roma", "classic.training.roma:train", "recipes.classic"),
}


@public
def shipped_models() -> dict[str, Path]:
    """The files of the shipped models, by name.

    >>> import bness
    >>> bness.shipped_models()["bness-lhc"].name
    'bness-lhc.bness'
    """
    folder = Path(str(resources.files("bness.taggers") / "shipped"))
    return {path.stem: path for path in sorted(folder.glob(f"*{SUFFIX}"))}


def tagger_of(file: ModelFile) -> Tagger:
    """The tagger that runs a stored model."""
    if file.card.kind not in KINDS:
        raise BnessError(f"holds a '{file.card.kind}' tagger, which this bness lacks. Upgrade it.")
    kind: Callable[[ModelFile], Tagger] = pkgutil.resolve_name(
        f"bness.taggers.{KINDS[file.card.kind].tagger}"
    )
    return kind(file)


@public
def load_model(model: Tagger | PathLike = DEFAULT_MODEL) -> Tagger:
    """A model, ready to be called on events.

    Args:
        model: The name of a shipped model, or the path of a model file. A `Tagger` comes back as
            it is.

    >>> import bness
    >>> bness.load_model("secvtx").cuts
    {'loose': 3.0, 'tight': 7.5, 'ultra_tight': 15.0}
    """
    if isinstance(model, Tagger):
        return model
    refuse_url(model)
    shipped = shipped_models()
    path = shipped.get(str(model), Path(model))
    if not path.suffix and not path.is_file():
        raise BnessError(
            f"'{model}' is neither a shipped model nor a file. {suggest(str(model), shipped)}"
        )
    file = read_model_file(path)
    try:
        return tagger_of(file)
    except BnessError as error:
        raise BnessError(f"{path}: {error}") from None
