"""Trains the transformer from scratch, or fine-tunes one."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bness.events.fields import field_of
from bness.events.model import Columns
from bness.nn.fit import MIN_EXAMPLES_OF_A_CLASS
from bness.support.arrays import Array
from bness.support.errors import BnessError
from bness.taggers.cards import Validation, card_for
from bness.taggers.job import USUAL_CLASSES, VALIDATION_SHARE, EventStream, Job, NoImprovementError
from bness.taggers.model_file import ModelFile
from bness.taggers.transformer.attention import Attention
from bness.taggers.transformer.description import GRAPH, listed_inputs
from bness.taggers.transformer.graph import to_onnx, weights_of
from bness.taggers.transformer.settings import TransformerSettings
from bness.taggers.transformer.tagger import Transformer
from bness.taggers.transformer.training.batches import Batches
from bness.taggers.transformer.training.checks import Trial, overtraining
from bness.taggers.transformer.training.examples import Examples, gather, targets_of
from bness.taggers.transformer.training.fit import Run, fit
from bness.taggers.transformer.training.levelling import levelled
from bness.taggers.transformer.training.options import settings_for
from bness.taggers.transformer.training.start import (
    first_weights,
    fitted_to,
    inherited,
    pretrained_for,
    widened,
)
from bness.taggers.transformer.training.steps import Learner, Teacher
from bness.taggers.transformer.training.tempering import refuse_if_weaker, tempered

log = logging.getLogger("bness")

RATE = 0.015
_TUNING_RATE = 0.003
_JETS_SEEN = 8_000_000
"""Without --epochs, training goes on until it has used about this many jets..."""
_MAX_EPOCHS = 20
"""...or for this many epochs."""
_TUNING_JETS_SEEN = 200_000
_MAX_TUNING_EPOCHS = 6
_MAX_VALIDATION_JETS = 100_000
_JETS_IN_CURVE = 20_000
_ANCHOR = 4.0
"""While only a head is new, the starting model's probabilities count this much more than the
labels. That keeps a fifth of what the sample would change in the tagger."""


def _validation_mask(examples: Examples, settings: TransformerSettings, job: Job) -> Array:
    """Marks the validation jets, which are whole events.

    Only a class that the user did not add, and that no working point needs, may be absent.
    """
    jets = examples.jets
    classifier = settings.classifier
    share = min(VALIDATION_SHARE, _MAX_VALIDATION_JETS / len(jets["split_key"]))
    is_validation: Array = jets["split_key"] < share
    may_lack = job.start.classes if job.start else USUAL_CLASSES
    outer = {name for shares in classifier.inner.values() for name in shares}
    for place, kind in enumerate(classifier.classes):
        members = jets["fits"][:, place] if kind.name in outer else jets["class"] == place
        enough = (members & ~is_validation).sum() >= MIN_EXAMPLES_OF_A_CLASS
        enough &= (members & is_validation).sum() >= 2
        if not enough and (
            place == 0 or kind.name == classifier.background or kind not in may_lack
        ):
            raise BnessError(
                f"Too few examples to train the transformer: the input has {members.sum()} "
                f"{kind.name} jets. Give more events."
            )
    return is_validation


def _thinned(rows: Array, most: int) -> Array:
    return rows[:: -(-len(rows) // most)]


@dataclass(frozen=True)
class _Split:
    """The examples, divided into those for learning and those for judging."""

    examples: Examples
    targets: Columns
    is_validation: Array

    @cached_property
    def training(self) -> Array:
        return np.flatnonzero(~self.is_validation)

    @cached_property
    def validation(self) -> Array:
        return np.flatnonzero(self.is_validation)

    def trial(self, graph: bytes, settings: TransformerSettings, rows: Array) -> Trial:
        network = Attention(graph, settings, with_logits=True)
        return Trial.of(network, self.examples, self.targets, rows)

    def scored(self, trial: Trial, settings: TransformerSettings) -> Validation:
        """From a trial on all the validation jets."""
        classes = settings.classifier.classes
        return Validation.of(self.examples.jets, self.is_validation, trial.jets["score"], classes)


def _refuse_if_no_better(job: Job, run: Run, auc_may_fall: bool) -> None:
    first = run.curve[0]
    best = min(run.curve, key=lambda point: point["validation_loss"])
    auc_fell = best["validation_auc"] < first["validation_auc"] and not auc_may_fall
    if job.start and (best is first or auc_fell):
        last = run.curve[-1] if best is first else best
        raise NoImprovementError(
            f"Fine-tuning did not improve {job.start.name}, so no model was written. On the "
            f"validation jets, its loss went from {first['validation_loss']:.4f} to "
            f"{last['validation_loss']:.4f} and its AUC from {first['validation_auc']:.4f} to "
            f"{last['validation_auc']:.4f}.\nUse {job.start.name} as it is, or give more events."
        )
    if best is first:
        raise BnessError("The training learnt nothing from these jets, and no model was written.")


def checkpoint_of(output: Path) -> Path:
    """Where the training of a model file keeps its state until it has finished."""
    return output.with_name(output.name + ".checkpoint")


def _unavailable(stream: EventStream, start: TransformerSettings, job: Job) -> set[str]:
    """The targets of the starting model that the files lack, and that the user did not ask for."""
    lacking = set()
    for column in {column for head in start.heads[1:] for column in head.truth}:
        if not field_of(column) and column not in job.options.get("targets", ()):
            try:
                next(iter(stream({column})), None)
            except BnessError:  # Any other fault shows again when the events are read.
                log.warning("The input has no %s, so the model keeps what it knows of it.", column)
                lacking.add(column)
    return lacking


def _epochs(job: Job, jets: int, is_tuning: bool) -> int:
    wanted = _TUNING_JETS_SEEN if is_tuning else _JETS_SEEN
    most = _MAX_TUNING_EPOCHS if is_tuning else _MAX_EPOCHS
    return job.epochs or int(np.clip(round(wanted / jets), 1, most))


def _model(
    job: Job,
    settings: TransformerSettings,
    weights: Mapping[str, Array],
    split: _Split,
    provenance: dict[str, Any],
) -> ModelFile:
    """The finished network, with its overtraining check and its working points."""
    graph = to_onnx(settings, weights)
    classifier = settings.classifier
    unseen = split.trial(graph, settings, split.validation)
    seen = split.trial(graph, settings, _thinned(split.training, _MAX_VALIDATION_JETS))
    check = provenance["learning"]["overtraining"] = overtraining(seen, unseen, classifier.names)
    if check["overtrained"]:
        log.warning(
            "The model is overtrained: its loss is %.4f on training jets and %.4f on validation "
            "jets. Its working points come from the latter. Measure it on other files only.",
            check["training_loss"], check["validation_loss"],
        )  # fmt: skip
    validation = split.scored(unseen, settings)
    other_signals = {
        name: validation.points_for(name, unseen.jets[output])
        for name, output in classifier.scores.items()
        if output != "score" and name != classifier.background
    }
    card = card_for(
        job,
        validation,
        other_signals={k: points for k, points in other_signals.items() if points.working_points},
        summary=settings.summary,
        settings=settings.model_dump(mode="json"),
        inputs={GRAPH: listed_inputs(settings)},
        provenance=provenance,
    )
    return ModelFile(card, {GRAPH: graph})


def train(stream: EventStream, job: Job) -> ModelFile:
    """Train on all but the validation events, and keep the state that does best on those."""
    start = job.start if isinstance(job.start, Transformer) else None
    old = start.settings if start else None
    settings, pace = settings_for(stream, job, old)
    checkpoint = checkpoint_of(job.output) if job.output else None
    examples = gather(
        stream,
        settings,
        seed=job.seed,
        folder=checkpoint.parent if checkpoint else None,
        unavailable=_unavailable(stream, old, job) if old else (),
    )
    old_heads = {head.name for head in old.heads} if old else set()
    settings = fitted_to(settings, examples, old_heads)
    split = _Split(
        examples, targets_of(examples, settings), _validation_mask(examples, settings, job)
    )

    provenance: dict[str, Any] = {}
    has_new_head = any(head.name not in old_heads for head in settings.heads)
    is_tuning = start is not None and not pace.retrain
    is_same_tagger = is_tuning and old is not None and _tags_alike(old, settings)
    weights = first_weights(examples, settings, job.seed)
    teacher = None
    if start:
        weights = widened(
            weights_of(start.graph(GRAPH)), start.settings, settings, weights, examples
        )
        if is_tuning:
            anchor = _ANCHOR if is_same_tagger and has_new_head else 0.0
            teacher = Teacher(frozenset(old_heads), anchor, head_start=RATE / _TUNING_RATE)
    elif pretrained := pretrained_for(settings):
        weights = inherited(weights, settings, pretrained)
        provenance["started_from"] = f"{pretrained.name} ({pretrained.fingerprint})"

    rate = pace.rate or (_TUNING_RATE if is_tuning else RATE)
    epochs = _epochs(job, len(split.training), is_tuning)
    schedule = (rate, epochs, pace.batches, job.seed)
    key = repr((examples.digest, settings, schedule, start and start.fingerprint))
    run = fit(
        Learner(settings, weights, teacher),
        Batches(examples, split.training, split.targets, passes=epochs, seed=job.seed),
        rate=rate,
        validate=lambda graph: split.trial(
            graph, settings, _thinned(split.validation, _JETS_IN_CURVE)
        ),
        key=hashlib.sha256(key.encode()).hexdigest(),
        checkpoint=checkpoint,
        progress=job.progress,
        in_step=pace.batches,
        minutes=pace.minutes,
    )
    if checkpoint:
        checkpoint.unlink()
    _refuse_if_no_better(job, run, auc_may_fall=has_new_head or pace.retrain)

    def judged(tried: Mapping[str, Array]) -> tuple[float, Validation]:
        trial = split.trial(to_onnx(settings, tried), settings, split.validation)
        return trial.loss, split.scored(trial, settings)

    # What is new to a model, be it a class, a column or a head, has to be learnt in full.
    learnt = weights_of(run.best)
    if start and is_same_tagger and has_new_head:
        refuse_if_weaker(start, before=judged(weights)[1], after=judged(learnt)[1])
    elif start and is_same_tagger:
        share, learnt = tempered(start, weights, learnt, judged)
        provenance["fine_tuning"] = f"takes {share:.0%} of the change in the weights"
    provenance["learning"] = {
        "epochs": run.curve[-1]["epoch"] if pace.minutes else epochs,
        "rate": rate,
        "device": jax.default_backend(),
        "curve": run.curve,
    }
    return _model(job, levelled(settings, learnt, examples), learnt, split, provenance)


def _tags_alike(old: TransformerSettings, new: TransformerSettings) -> bool:
    return old.classifier.classes == new.classifier.classes and old.columns == new.columns
