"""The settings of a training: the user's keywords, the usual ones, and the starting model's."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, PositiveFloat

from bness.events.flavours import CLASSES
from bness.events.model import Events, flat, name_of
from bness.events.setting import Setting
from bness.support.errors import BnessError
from bness.support.options import Option
from bness.support.settings import Settings, validated
from bness.taggers.geometry import layers_in
from bness.taggers.job import EventStream, Job
from bness.taggers.transformer.description import described
from bness.taggers.transformer.settings import TransformerSettings

_LIGHT = ("ud", "strange", "gluon")
_WHOLE_JETS = {"members": "constituents", "vertex_error": (0.005,) * 3, "always_angle_errors": True}
"""Two inputs that say more about the process and the file's format than about the jet are fixed."""
USUAL: dict[str, dict[str, Any]] = {
    "narrow": {
        "finer": _LIGHT,
        "finer_weight": 0.3,
        "min_pt": 0.25,
        "min_neutral": 0.4,
        "max_tracks": 24,
    },
    "ee": {
        "finer": _LIGHT,
        "cone": 1.0,
        "min_pt": 0.1,
        "min_neutral": 0.1,
        "max_d0": 1000.0,
        "max_z0": 1000.0,
        "max_tracks": 20,
        "max_others": 32,
    },
    "large": {
        "classes": ("hbb", "hcc", "top", "qq", "qcd"),
        "cone": 0.8,
        "min_pt": 1.0,
        "min_neutral": 1.0,
        "max_tracks": 20,
        "max_others": 32,
    },
}
"""The keywords of a tagger for each kind of whole jet, unless the user gives others."""
_FREE_IN_TUNING = {"f_charm", "f_b", "f_tau", "classes", "columns", "targets"}
_CUTS = {"min_pt", "min_neutral", "max_d0", "max_z0", "max_tracks", "max_others", "cone"}
"""No weight belongs to these, so a retraining may change them."""


class Pace(Settings):
    """The highest learning rate, the most time that learning may take, and how it starts."""

    rate: PositiveFloat | None = None
    minutes: PositiveFloat | None = None
    batches: int = Field(default=4, ge=1, le=1024)
    """Each step learns from this many, of about 1,000 tracks each. A long training wants more."""
    retrain: bool = False
    """Whether a starting model gives only the first weights of a full training."""


def usual_keywords(jet_kind: str) -> dict[str, Any]:
    """Those of a tagger for whole jets."""
    return _WHOLE_JETS | {"jet_kind": jet_kind} | USUAL.get(jet_kind, {})


def _has_finer_labels(events: Events) -> bool:
    jets, _ = flat(events["jets"], ["label"])
    return bool(jets) and all(CLASSES[name].select(jets).any() for name in _LIGHT)


def _for_whole_jets(stream: EventStream, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The kind of jet is that of the first events, unless the user names one."""
    first = next(iter(stream({"tracks", "neutrals?"})))
    usual = usual_keywords(keywords.get("jet_kind") or Setting.of(first).assumed_jets)
    if "classes" in keywords or not _has_finer_labels(first):
        usual["finer"] = ()
    return usual | {"reads": "tracks"}


def _for_pixels(stream: EventStream, start: TransformerSettings | None) -> dict[str, Any]:
    """What the first events show of their pixel detector."""
    first = next(iter(stream({"tracks?", "hits?"})), None)
    if first is None or "hits" not in first.fields:
        return {}
    layers = layers_in(first)
    if start and start.hit_layers != layers:
        raise BnessError(
            f"{name_of(first)}: has {layers} pixel layers, and the starting model has "
            f"{start.hit_layers}. Leave out ",
            Option("start", flag="from"),
            " to train from scratch.",
        )
    reads = {} if start else {"reads": "both" if "tracks" in first.fields else "hits"}
    return reads | {"hit_layers": layers, "geometry": first.attrs.get("geometry")}


def _refuse_changes(
    start: TransformerSettings, keywords: Mapping[str, Any], retrain: bool, what: str
) -> None:
    for name in sorted(keywords.keys() - _FREE_IN_TUNING - (_CUTS if retrain else set())):
        if described({name: keywords[name]}, start, what) != described({}, start, what):
            raise BnessError(
                f"The starting model does not have {name} = {keywords[name]}, and fine-tuning "
                "cannot change that. Leave out ",
                Option("start", flag="from"),
                " to train from scratch.",
            )


def settings_for(
    stream: EventStream, job: Job, start: TransformerSettings | None
) -> tuple[TransformerSettings, Pace]:
    """What the keywords leave open comes from the starting model, or from the first events."""
    keywords = dict(job.options)
    what = f"{job.kind} training options"
    paced = {name: keywords.pop(name) for name in Pace.model_fields if name in keywords}
    if job.start and job.start.card.kind != job.kind:
        paced["retrain"] = True
    pace = validated(Pace, paced, what)
    if start:
        _refuse_changes(start, keywords, retrain=pace.retrain, what=what)
    elif job.kind != "transformer":
        keywords = _for_whole_jets(stream, keywords) | keywords
    if job.kind == "origin":
        keywords["members"] = "raw"
    if keywords.get("reads", start and start.reads) != "tracks":
        keywords = _for_pixels(stream, start) | keywords
    return described(keywords, start, what), pace
