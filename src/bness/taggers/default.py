"""Which shipped model suits which jets."""

import logging
from functools import cache

from bness.events.model import Events
from bness.events.setting import JET_KINDS, JetKind, Setting
from bness.taggers.base import Tagger
from bness.taggers.registry import DEFAULT_MODEL, shipped_models

log = logging.getLogger("bness")

DEFAULT_MODELS: dict[JetKind, str] = {
    "narrow": DEFAULT_MODEL,
    "ee": "origin-ee",
    "large": "particles-boosted",
}


def kind_of_jets(events: Events) -> JetKind | None:
    return Setting.of(events).jets


def trained_on(tagger: Tagger) -> JetKind | None:
    """The kind of jet that a model knows. A tagger of the user's own may have been made for any."""
    card = tagger.card
    kind: JetKind | None = card.settings.get("jet_kind")
    return kind or ("narrow" if card.name in shipped_models() else None)


@cache
def _say_once(message: str) -> None:
    log.warning("%s", message)


def remark_if_unlike(tagger: Tagger, kind: JetKind | None, once: bool = False) -> None:
    """Warn that a model is given jets of another kind than it knows."""
    known_kind = trained_on(tagger)
    if kind is None or known_kind is None or known_kind == kind:
        return
    message = (
        f"{tagger.name} was made for {JET_KINDS[known_kind]}, and these are {JET_KINDS[kind]}. "
        f"The model for them is {DEFAULT_MODELS[kind]}."
    )
    if once:
        _say_once(message)
    else:
        log.warning("%s", message)
