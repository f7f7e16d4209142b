"""`bness evaluate`, from its arguments to its files."""

import logging
import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import TypeAlias, Unpack

from bness.events.fields import field_of
from bness.events.flavours import JetClass
from bness.io.formats.labels import parton_label_advice
from bness.io.inputs import Input, Inputs, describe, expand
from bness.io.log import ReadLog
from bness.io.options import CHUNK_EVENTS, ReadKeywords, ReadOptions
from bness.io.pipeline import map_events
from bness.performance.classes import ALL, FLIPPED, Classes
from bness.performance.evaluation import ScoresByClass
from bness.performance.metrics import Metrics, PointMetrics
from bness.performance.scores import Scores, auc, auc_error
from bness.performance.working_points import MAX_ETA, MIN_PT, Cuts, Rates, WorkingPoint, targets_of
from bness.report.evaluation.result import Evaluation
from bness.scoring.choice import ScorerChoice
from bness.scoring.scorer import Scorer
from bness.scoring.table import Acceptance
from bness.support import outputs
from bness.support.errors import BnessError, suggest
from bness.support.files import PathLike, whole_folder
from bness.support.options import Option
from bness.support.public import public
from bness.support.runner import Runner
from bness.taggers.base import Tagger
from bness.workflows.evaluate.counting import Comparison, SampleSums, is_yes_or_no, placed_points
from bness.workflows.evaluate.targets import estimators_of, has_column

Models: TypeAlias = Sequence[Tagger | PathLike] | Tagger | PathLike

_LONGEST_NAME = 30
_FIGURES = {
    f"figures/{stem}-*.{suffix}": kind
    for stem in ("rejection", "pt", "scores", "rates")
    for suffix, kind in (("pdf", outputs.FIGURE), ("json", outputs.FIGURE_NUMBERS))
}
_FILES = {"report.html": outputs.EVALUATION_REPORT, "metrics.json": outputs.METRICS} | _FIGURES

log = logging.getLogger("bness")


def _scorers(
    models: Models, scores: Sequence[str] | str, choice: ScorerChoice
) -> dict[str, Scorer]:
    """By the names that the user gave."""
    models = [models] if isinstance(models, str | os.PathLike | Tagger) else models
    models = list(dict.fromkeys(models))
    stored = list(dict.fromkeys([scores] if isinstance(scores, str) else scores))
    if not models and not stored:
        default = choice.scorer()
        return {default.name: default}
    names = [model.name if isinstance(model, Tagger) else str(model) for model in models] + stored
    if twice := [name for name in names if names.count(name) > 1]:
        raise BnessError(f"'{twice[0]}' names two of the models and stored scores.")
    scorers = [*map(choice.scorer, models), *(choice.scorer(score=name) for name in stored)]
    return dict(zip(names, scorers, strict=True))


def check_jets(sums: SampleSums, comparison: Comparison) -> None:
    scores = next(iter(sums.scores.values())).shown()
    classes = comparison.classes
    if not any(of_class.jets for of_class in scores.classes.values()):
        raise BnessError(f"{sums.file}: has no jets with {comparison.acceptance}.")
    if not scores.labelled and sums.left_out.keys() - {"unlabelled"}:
        names = ", ".join(kind.name for kind in classes.listed)
        raise BnessError(
            f"{sums.file}: has labelled jets, but none of the classes {names}. Name others with ",
            Option("signal"),
            " or ",
            Option("backgrounds", flag="background"),
            ".",
        )
    for name in (classes.signal.name, classes.backgrounds[0].name, ALL):
        of_class = scores.classes.get(name)
        if of_class and of_class.jets and not of_class.has_weight:
            raise BnessError(
                f"{sums.file}: the weights of {name} jets sum to {of_class.sums[0].sum():g}, "
                "so they have no efficiency."
            )
    for name, scorer in comparison.scorers.items():
        if scorer.stored and not len(sums.scores[name].values):
            raise BnessError(
                f"{sums.file}: its score {name} was never filled for jets with "
                f"{comparison.acceptance}."
            )


def _pairs(scores: ScoresByClass, classes: Classes) -> dict[str, tuple[Scores, Scores]]:
    """The signal with each background, where both have jets."""
    filled = {name: jets for name, jets in scores.classes.items() if jets.has_weight}
    signal = filled.get(classes.signal.name)
    backgrounds = [kind.name for kind in classes.backgrounds if kind.name in filled]
    return {name: (signal, filled[name]) for name in backgrounds} if signal else {}


def metrics_of(
    name: str,
    sums: SampleSums,
    comparison: Comparison,
    asked: Sequence[WorkingPoint],
    read: ReadLog,
) -> Metrics:
    scores = sums.scores[name].shown()
    scorer = comparison.scorers[name]
    classes = comparison.classes
    signal = classes.signal.name
    yes_or_no = not scorer.tagger and is_yes_or_no(scores)
    carried = scorer.tagger.for_signal(signal).cuts if scorer.tagger else {}
    pairs = _pairs(scores, classes)
    no_areas = dict.fromkeys(kind.name for kind in classes.backgrounds)
    return Metrics(
        signal=signal,
        auc=no_areas | {name: auc(*pair) for name, pair in pairs.items()},
        auc_error={name: auc_error(*pair) for name, pair in pairs.items()},
        jets={kind: jets.jets for kind, jets in scores.classes.items() if kind != FLIPPED},
        working_points=placed_points(scores, classes, asked, yes_or_no),
        model_working_points=[
            replace(PointMetrics.measure(*point, scores.classes, signal), is_carried=True)
            for point in carried.items()
        ],
        selection=str(comparison.acceptance),
        yes_or_no=yes_or_no,
        targets={
            estimator.quantity: figures
            for estimator in estimators_of(scorer)
            if (figures := sums.estimates[name, estimator.quantity].metrics(estimator))
        },
        jets_left_out=dict(sums.left_out) if scores.labelled else {},
        confusion=sums.likeliest[name].by_class(),
        notes=[*read.notes, read.pooling] if read.pooling else read.notes,
        skipped_files=read.skipped,
        fingerprint=scorer.score.fingerprint,
        jets_out_of_range=sums.out_of_range[name] if scorer.tagger else None,
    )


def _heading(inputs: Sequence[Input], acceptance: Acceptance) -> str:
    name = Path(describe(inputs[:1])).name[-_LONGEST_NAME:]
    others = f" and {len(inputs) - 1:,} more" if len(inputs) > 1 else ""
    return f"{name}{others}: {acceptance}"


def _sample(inputs: Sequence[Input], read: ReadLog, acceptance: Acceptance, labelled: bool) -> str:
    files = describe([file for file in inputs if str(file) not in read.skipped])
    labels = list(dict.fromkeys(file.labels for file in read.read if file.labels))
    truth = "They have no labels, so only tag rates are shown."
    if labelled:
        truth = f"Labels: {'; '.join(labels) or 'as in the file'}."
        truth += f" {advice}" if (advice := parton_label_advice(labels)) else ""
    return f"Jets of {files} with {acceptance}, with their event weights. {truth}"


@contextmanager
def report_folder(
    output: PathLike, inputs: Sequence[object], overwrite: bool, more: Mapping[str, outputs.Kind]
) -> Iterator[Path]:
    """A scratch folder for an evaluation's files. Figures of an earlier one do not stay."""
    folder = Path(output).expanduser()
    with whole_folder(folder, inputs, holds={**_FILES, **more}, overwrite=overwrite) as scratch:
        yield scratch
        stale = [
            file
            for glob, kind in _FIGURES.items()
            for file in folder.glob(glob)
            if not (scratch / file.relative_to(folder)).exists() and kind.matches(file)
        ]
    for file in stale:
        file.unlink()


def files_in(scratch: Path, output: PathLike) -> list[Path]:
    """Where the files of a scratch folder will be."""
    names = sorted(file.relative_to(scratch) for file in scratch.rglob("*.*"))
    return [Path(output).expanduser() / name for name in names]


@public
def evaluate(
    inputs: Inputs,
    output: PathLike | None = None,
    models: Models = (),
    scores: Sequence[str] | str = (),
    *,
    signal: str | JetClass | None = None,
    backgrounds: Sequence[str | JetClass] | str = (),
    reference: str | None = None,
    min_pt: float = MIN_PT,
    max_eta: float = MAX_ETA,
    efficiencies: Rates = (),
    mistags: Rates = (),
    cuts: Cuts = (),
    overwrite: bool = False,
    options: ReadOptions | None = None,
    runner: Runner = Runner(),
    chunk_size: int = CHUNK_EVENTS,
    **reading: Unpack[ReadKeywords],
) -> Evaluation:
    """Compare models and stored scores on the same jets.

    Args:
        inputs: Files, or events in memory.
        output: A folder for ``report.html``, ``metrics.json`` and ``figures/``.
        models: Shipped models' names, model files or taggers. With no model and no score, the
            model that suits the jets is evaluated.
        scores: Scores stored in the files, or columns of the jets in memory.
        signal: The class to find; by default the first model's own, which is mostly ``b``.
        backgrounds: The classes to reject. Mistag rates are those of the first.
        reference: The model or score that ratio panels divide by; by default the first.
        min_pt: The jets' least pT, in GeV.
        max_eta: The limit on the jets' abs(eta).
        efficiencies: Signal efficiencies to place cuts at. If no point of any sort is asked
            for, they are 0.65, 0.7, 0.77 and 0.85.
        mistags: Mistag rates to place cuts at.
        cuts: Cuts on the score, in a list or by name.
        overwrite: Replace files in `output` that are not from an earlier evaluation.
        options: How to read the inputs.
        runner: Where the work runs.
        chunk_size: The most events that are read at once.
        **reading: Any field of `ReadOptions`.

    >>> import bness
    >>> from bness import demo_sample
    >>> result = bness.evaluate(demo_sample(), models="jetprob", efficiencies=0.6)
    >>> round(result.point("jetprob", "60").rates["b"].value, 2)
    0.6
    """
    files = expand(inputs)
    choice = ScorerChoice(files, ReadOptions.of(options, **reading))
    asked = targets_of(efficiencies, mistags, cuts)
    scorers = _scorers(models, scores, choice)
    names = list(scorers)
    if reference is not None and reference not in names:
        raise BnessError(
            Option("reference"), f" names no model or score here. {suggest(reference, names)}"
        )
    known = [kind for scorer in scorers.values() for kind in scorer.model_classes]
    classes = Classes.of(signal or next(iter(known), "b"), backgrounds, known)
    for scorer in scorers.values():
        scorer.column_for(classes.signal.name)  # It refuses a model that lacks the signal.
    estimated = {head.column for scorer in scorers.values() for head in estimators_of(scorer)}
    further = {name for name in estimated if not field_of(name)}  # Readers give the rest unasked.
    targets = {name for name in further if has_column(files, choice.options, name)}
    for name in sorted(further - targets):
        log.warning("The input has no %s, so its estimate is not measured.", name)
    comparison = Comparison(scorers, classes, Acceptance(min_pt, max_eta))
    parts = classes.parts.union(targets, *(scorer.needs for scorer in scorers.values()))

    def measure() -> Evaluation:
        read = ReadLog()
        chunks = map_events(
            comparison, files, parts, choice.options, runner, "evaluating", chunk_size, read
        )
        sums = reduce(operator.add, chunks)
        check_jets(sums, comparison)
        if read.pooling:
            log.warning(read.pooling)
        shown = {name: by_class.shown() for name, by_class in sums.scores.items()}
        return Evaluation(
            metrics={name: metrics_of(name, sums, comparison, asked, read) for name in names},
            scores=shown,
            sample=_sample(files, read, comparison.acceptance, shown[names[0]].labelled),
            heading=_heading(files, comparison.acceptance),
            reference=(reference or names[0]) if len(names) > 1 else None,
        )

    if output is None:
        return measure()
    from bness.report.evaluation.page import write_evaluation  # Matplotlib is slow to import.
    from bness.report.page import Page

    with report_folder(output, files, overwrite, {}) as folder:
        result = measure()
        write_evaluation(result, folder, Page("Tagger performance"))
        return replace(result, outputs=files_in(folder, output))
