"""A transformer's settings, from the keywords of a training or from a model file of any version.

Before version 3, a model file held those keywords in place of groups and heads.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bness.support.errors import BnessError
from bness.support.settings import validated
from bness.taggers.model_file import Card
from bness.taggers.transformer.attention import kept
from bness.taggers.transformer.features import input_knees, input_names, known_inputs
from bness.taggers.transformer.heads.base import Head
from bness.taggers.transformer.heads.classes import Classifier
from bness.taggers.transformer.heads.finer import FinerClasses
from bness.taggers.transformer.heads.neutrinos import PtFactor
from bness.taggers.transformer.heads.origins import TrackOrigins
from bness.taggers.transformer.heads.quark import Antiquark, UpOrDown
from bness.taggers.transformer.heads.regression import Regression
from bness.taggers.transformer.heads.vertices import TrackVertices
from bness.taggers.transformer.inputs.cuts import Cuts
from bness.taggers.transformer.inputs.tracks import LINE_INPUTS
from bness.taggers.transformer.settings import Group, TransformerSettings

GRAPH = "transformer"
_CLASSIFIER_KEYWORDS = ("classes", "f_charm", "f_b", "f_tau", "inner", "levels")
_VERTEX_ERRORS = (0.5, 1.0, 4.5)
"""The least, usual and largest error of a version 1 model, over the mean of its training."""


def _empty_groups(cuts: Cuts) -> dict[str, Group]:
    groups = {"jet": Group(part="jets")}
    if "tracks" in cuts.parts:
        groups["track"] = Group(part="tracks")
    if "hits" in cuts.parts:
        groups["hit"] = Group(pooled_width=24, padding_step=32)
    if cuts.members != "cone":
        groups["other"] = Group(part="neutrals", pooled_width=32, padding_step=16)
    return groups


def _classifier(
    options: dict[str, Any], start: Classifier | None, cuts: Cuts, what: str
) -> Classifier:
    asked = {name: options.pop(name) for name in _CLASSIFIER_KEYWORDS if name in options}
    classifier = validated(Classifier, dict(start or {}) | asked, what)
    is_boosted = cuts.members == "constituents" and classifier.background == "qcd"
    return classifier.model_copy(update={"only_against_background": is_boosted})


def _still_fits(head: Head, classifier: Classifier) -> bool:
    """Finer classes give way to new classes that take their names or their place."""
    if not isinstance(head, FinerClasses):
        return True
    return head.within in classifier.names and not head.outputs.keys() & classifier.outputs.keys()


def _heads(
    options: dict[str, Any], start: TransformerSettings | None, cuts: Cuts, what: str
) -> tuple[Head, ...]:
    """Takes their keywords out of the options."""
    classifier = _classifier(options, start.classifier if start else None, cuts, what)
    inherited = start.heads[1:] if start else ()
    heads = {head.name: head for head in inherited if _still_fits(head, classifier)}
    finer = {"classes": options.pop("finer", ()), "loss_weight": options.pop("finer_weight", 1.0)}
    asked: list[Head] = []
    if finer["classes"]:
        asked.append(validated(FinerClasses, finer | {"within": classifier.background}, what))
    of_tracks = {"loss_weight": options.pop("track_weight")} if "track_weight" in options else {}
    if options.pop("track_outputs", not start) and "tracks" in cuts.parts:
        asked += [validated(head, of_tracks, what) for head in (TrackOrigins, TrackVertices)]
    if cuts.members == "raw":
        asked += [Antiquark(), PtFactor()]
    for head in asked:
        heads.setdefault(head.name, head)
    has_ud = any("p_ud" in head.outputs for head in (classifier, *heads.values()))
    heads = {k: head for k, head in heads.items() if has_ud or not isinstance(head, UpOrDown)}
    if cuts.members == "raw" and cuts.by_angle and has_ud:
        heads.setdefault(UpOrDown().name, UpOrDown())
    for target in options.pop("targets", ()):
        if isinstance(target, Head):
            heads[target.name] = target
        else:
            regression = validated(Regression, {"column": target}, what)
            heads.setdefault(regression.name, regression)
    return classifier, *heads.values()


def described(
    keywords: Mapping[str, Any], start: TransformerSettings | None = None, what: str = "settings"
) -> TransformerSettings:
    """A network with every input that its cuts allow, or else a `start` with additions.

    >>> settings = described({"reads": "hits", "targets": ["jets.decay_radius"]})
    >>> list(settings.groups), [head.kind for head in settings.heads]
    (['jet', 'hit'], ['classes', 'regression'])
    """
    options = dict(keywords)
    if "heads" in options:
        options["attention_heads"] = options.pop("heads")
    before = dict(start or {})
    given = before | options
    cuts = validated(Cuts, {name: given[name] for name in Cuts.model_fields if name in given}, what)
    heads = _heads(options, start, cuts, what)
    content = {"groups": _empty_groups(cuts)} | before | options | {"heads": heads}
    if start:
        content["columns"] = (*start.columns, *options.get("columns", ()))
    settings = validated(TransformerSettings, content, what)
    offered_before = known_inputs(start) if start else {}
    knees = input_knees(settings)
    for group, inputs in known_inputs(settings).items():
        new = [name for name in inputs if name not in offered_before.get(group, ())]
        knees[group] = {name: knee for name, knee in knees[group].items() if name in inputs}
        knees[group] |= {name: inputs[name].knee or 1.0 for name in new}
    return settings.with_knees(knees)


def listed_inputs(settings: TransformerSettings) -> list[str]:
    """The inputs of the network, as a card lists them."""
    return [f"{group}_{name}" for group, names in input_names(settings).items() for name in names]


def _refuse_unknown(settings: TransformerSettings, listed: Sequence[str]) -> None:
    offered = known_inputs(settings)
    known = {f"{group}_{name}" for group, inputs in offered.items() for name in inputs}
    known |= {f"track_{name}" for name in LINE_INPUTS}
    if unknown := [name for name in listed if name not in known]:
        raise BnessError(f"needs the input {unknown[0]}, which this bness lacks. Upgrade it.")
    if list(offered) != list(settings.groups):
        raise BnessError(f"its groups of inputs should be {', '.join(offered)}.")
    if unplaced := sorted(set(settings.columns) - settings.centres.keys()):
        raise BnessError(f"its settings lack the centre of {unplaced[0]}.")


def _from_keywords(card: Card) -> TransformerSettings:
    """Versions 1 and 2, with just the inputs that the card lists, in its order."""
    keywords = dict(card.settings)
    stored_knees = keywords.pop("knees", None) or {}
    if card.kind == "particles":
        keywords = {"members": "constituents", "jet_kind": "narrow"} | keywords
    settings = described(keywords, what="its settings")
    listed = card.inputs.get(GRAPH, [])
    _refuse_unknown(settings, listed)
    knees: dict[str, dict[str, float]] = {group: {} for group in settings.groups}
    for group, _, name in (full_name.partition("_") for full_name in listed):
        if usual := settings.groups[group].knees.get(name):
            knees[group][name] = stored_knees.get(group, {}).get(name, usual)
    return settings.with_knees(knees)


def _what_was_usual(knees: Mapping[str, float], graph: bytes) -> bytes:
    """What version 1 does not say: the vertex errors it knows, and if all tracks had angle errors.

    Its input scaling shows both, since that holds the mean of each input.
    """
    from bness.taggers.transformer.graph import weights_of  # `onnx` is slow to import.

    weights = weights_of(graph)
    gains = weights.get("jet_gain", ())
    scaling = zip(knees.items(), gains, weights.get("jet_shift", ()), strict=False)
    mean = {name: knee * np.expm1(-shift / gain) for (name, knee), gain, shift in scaling if gain}
    usual = {
        "vertex_error": [float(factor * mean.get("primary_err", 0)) for factor in _VERTEX_ERRORS],
        "always_angle_errors": bool(mean.get("has_angle_errors", 0) > 0.99),
    }
    return json.dumps(usual).encode()


def settings_of(card: Card, graph: bytes) -> TransformerSettings:
    """Those of a stored model."""
    if "groups" in card.settings:
        settings = validated(TransformerSettings, card.settings, "its settings")
        _refuse_unknown(settings, listed_inputs(settings))
        return settings
    settings = _from_keywords(card)
    knees = settings.groups["jet"].knees
    if settings.vertex_error is not None or "primary_err" not in knees:
        return settings
    key = graph + repr(knees).encode()
    usual = kept(key, ".json", build=lambda: _what_was_usual(knees, graph), load=json.loads)
    return settings.model_copy(update=usual | {"vertex_error": tuple(usual["vertex_error"])})
