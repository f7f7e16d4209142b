"""A selection's TOML file. `docs/reference/selections.md` explains each key."""

import re
from typing import Annotated, TypeAlias

from pydantic import AfterValidator, BeforeValidator, PositiveFloat

from bness.io.selection.luminosity import in_inverse
from bness.support.files import PathLike
from bness.support.settings import Settings, read_toml, validated
from bness.support.versions import check_version

FORMAT_VERSION = 1

Texts: TypeAlias = Annotated[
    list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


def _without_patterns(triggers: list[str]) -> list[str]:
    for trigger in triggers:
        if re.fullmatch(r"\s*\S*([*?]|\[(?!\d\]))\S*\s*", trigger):
            raise ValueError(f"'{trigger}' is a pattern. List each trigger by its whole name")
    return triggers


Triggers: TypeAlias = Annotated[Texts, AfterValidator(_without_patterns)]


class Overlap(Settings):
    """Objects whose nearby jets are dropped."""

    delta_r: PositiveFloat = 0.4
    eta: str = "leptons.eta"
    phi: str = "leptons.phi"
    cuts: Texts = []


class Sample(Settings):
    """Files that share a cross-section, in pb."""

    files: Texts
    cross_section: PositiveFloat | None = None
    sum_of_weights: PositiveFloat | None = None


class Declared(Settings):
    """The whole file."""

    format_version: int = FORMAT_VERSION
    luminosity_mask: str | None = None
    run_branch: str = "run"
    block_branch: str = "luminosityBlock"
    triggers: Triggers = []
    optional_triggers: Triggers = []
    events: Texts = []
    jets: Texts = []
    overlap: Annotated[
        list[Overlap], BeforeValidator(lambda given: [given] if isinstance(given, dict) else given)
    ] = []
    weights: Texts = []
    luminosity: Annotated[PositiveFloat, in_inverse("pb")] = 1.0
    samples: dict[str, Sample] = {}


def load_declared(path: PathLike) -> Declared:
    content = read_toml(path)
    check_version(content.get("format_version", FORMAT_VERSION), FORMAT_VERSION, "selection", path)
    return validated(Declared, content, path)
