"""`bness train`: labelled events in, a model out."""

import hashlib
import pkgutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, Unpack

import awkward as ak

from bness import __version__
from bness.events.fields import is_truth
from bness.events.flavours import JetClass
from bness.events.metadata import Metadata
from bness.events.model import Events, missing_parts, name_of
from bness.io.inputs import InMemory, Input, Inputs, expand, local_files
from bness.io.log import ReadLog
from bness.io.options import ReadKeywords, ReadOptions
from bness.io.pipeline import map_events
from bness.support import outputs
from bness.support.errors import BnessError, require, suggest
from bness.support.files import PathLike, claimed, whole_file
from bness.support.options import Option
from bness.support.public import public
from bness.support.runner import Runner
from bness.taggers.base import Tagger
from bness.taggers.job import Job
from bness.taggers.model_file import IN_PYTHON, ModelFile
from bness.taggers.registry import KINDS, load_model, tagger_of

_FILES_IN_CARD = 20
_TRANSFORMERS = ("transformer", "particles", "origin")


class TrainKeywords(ReadKeywords, total=False):
    """The reading options, and the choices that only some kinds of tagger have."""

    # transformer
    reads: Literal["tracks", "hits", "both"]
    rate: float
    minutes: float
    batches: int
    retrain: bool
    min_pt: float
    cone: float
    max_d0: float
    max_z0: float
    max_tracks: int
    hit_layers: int
    geometry: dict[str, Any] | None
    hit_cone: float
    max_hits: int
    heads: int
    head_width: int
    blocks: int
    f_charm: float
    f_b: float
    f_tau: float
    track_outputs: bool
    track_weight: float
    finer: Sequence[str | JetClass]
    # particles and origin, which also take those of the transformer
    jet_kind: Literal["narrow", "ee", "large"]
    min_neutral: float
    max_others: int
    # bness
    track_layers: Sequence[int]
    jet_layers: Sequence[int]
    # jump
    hits_only: bool
    charm_output: bool
    cones: Sequence[float]
    hidden: Sequence[int]


def _unchanged(events: Events) -> Events:
    return events


def report_of(output: Path) -> Path:
    """Where a model that records its learning curves gets their plots."""
    return output.with_name(output.name + ".html")


def _kind_to_train(asked: str | None, start: Tagger | None) -> str:
    trainable = [name for name, kind in KINDS.items() if kind.trainer]
    if start and start.card.kind == IN_PYTHON:
        raise BnessError(f"{start.name}: is written in Python, and has no weights to fine-tune.")
    kind = asked or (start.card.kind if start else None)
    if kind is None:
        raise BnessError(
            "Name a kind with ",
            Option("tagger"),
            f" ({', '.join(trainable)}), or a model with ",
            Option("start", flag="from"),
            ".",
        )
    if kind not in trainable:
        raise BnessError(
            f"There is no training for the tagger '{kind}'. {suggest(kind, trainable)}"
        )
    if start and start.card.kind != kind and (start.card.kind, kind) != ("particles", "origin"):
        raise BnessError(
            f"{start.name}: is a {start.card.kind} model, so it cannot start a {kind}."
        )
    if KINDS[kind].has_network:
        require("jax", "train")
        require("optax", "train")
    return kind


def _refuse_truth(columns: Collection[str], known_to_reader: Collection[str] = ()) -> None:
    for column in columns:
        if is_truth(column) or column in known_to_reader:
            raise BnessError(
                f"{column} is truth, which no tagger may read: only a simulation knows it. "
                "If yours is measured, give it another name."
            )


def _identity(source: Input) -> object:
    if isinstance(source, InMemory):
        buffers = ak.to_buffers(ak.to_packed(source.events))[2].values()
        return [hashlib.sha256(buffer.tobytes()).hexdigest() for buffer in buffers]
    return source.name, [file.stat().st_size for file in local_files([source]) if file.is_file()]


def _request(job: Job, sources: list[Input], options: ReadOptions) -> str:
    """A digest of what a training was asked to do. The same request makes the same model again."""
    start = job.start and job.start.fingerprint
    texts = [
        Path(path).read_bytes()
        for path in (options.map, options.smear, options.select)
        if isinstance(path, str | Path) and Path(path).is_file()
    ]
    choices = job.kind, start, sorted(job.options.items()), job.seed, job.epochs
    described = repr((choices, options, texts, list(map(_identity, sources))))
    return hashlib.sha256(described.encode()).hexdigest()[:16]


def _made_by(request: str) -> outputs.Kind:
    """The models that a training may replace. Any other may have taken hours."""

    def is_made_again(card: dict[str, Any]) -> bool:
        provenance = card["provenance"]
        return provenance["request"] == request and "copied_from" not in provenance

    return outputs.model_whose_card("a model of the same events and options", is_made_again)


def _trained(job: Job, sources: list[Input], options: ReadOptions, runner: Runner) -> ModelFile:
    labels = set[str | None]()
    log = ReadLog()

    def stream(parts: Collection[str]) -> Iterator[Events]:
        wanted = {part.removesuffix("?") for part in parts}
        for events in map_events(_unchanged, sources, wanted, options, runner, "reading", log=log):
            metadata = Metadata.of(events)
            _refuse_truth(job.options.get("columns", ()), events.attrs.get("truth_columns", ()))
            if missing := missing_parts(events, wanted.intersection(parts) - {"truth"}):
                raise BnessError(f"{name_of(events)}: has no {missing[0]}, which {job.kind} needs.")
            if "tracks" in parts and metadata.unfit_tracks:
                raise BnessError(f"{name_of(events)}: {metadata.unfit_tracks}")
            labels.add(metadata.labels)
            yield events

    model: ModelFile = pkgutil.resolve_name(f"bness.taggers.{KINDS[job.kind].trainer}")(stream, job)
    names = [source.name for source in sources]
    provenance = {
        "bness_version": __version__,
        "files": names if len(names) <= _FILES_IN_CARD else [*names[:_FILES_IN_CARD], "..."],
        "labels": sorted(filter(None, labels)),
    }
    notes = {"notes": list(dict.fromkeys(log.notes))} if log.notes else {}
    return model.with_card(provenance=provenance | notes | model.card.provenance)


@public
def train(
    inputs: Inputs,
    output: PathLike | None = None,
    tagger: str | None = None,
    *,
    start: Tagger | PathLike | None = None,
    columns: Sequence[str] = (),
    classes: Sequence[str | JetClass] = (),
    targets: Sequence[str] = (),
    name: str | None = None,
    seed: int = 0,
    epochs: int | None = None,
    overwrite: bool = False,
    options: ReadOptions | None = None,
    runner: Runner = Runner(),
    **choices: Unpack[TrainKeywords],
) -> Tagger:
    """Train a tagger on labelled events, or fine-tune one.

    Args:
        inputs: Files, or events in memory.
        output: The model file to write. Without it nothing is written, and a long training
            cannot resume; ``model.file.save(path)`` stores the result later.
        tagger: The kind to train, such as ``"transformer"``. By default that of `start`.
        start: The model to fine-tune.
        columns: Further columns of the events that a transformer takes as inputs, such as
            ``"tracks.dndx"``, ``"jets.mass"`` or ``"neutrals.Eem"``.
        classes: All the classes that a transformer tells apart, with the signal first. Each is a
            name such as ``"strange"``, or ``"NAME=COLUMN:CODE"`` for a jet column of your own.
        targets: Columns that a transformer learns to estimate, each as ``"jets.NAME"``. It then
            gives ``NAME_estimate`` and ``NAME_error``.
        name: What outputs call the model. By default the name of `output`, or else of its kind.
        seed: Decides the validation events and the first weights.
        epochs: The most passes over the events.
        overwrite: Replace an `output` that the same call has not written.
        options: How to read the events.
        runner: Where the reading runs, and who hears of progress.
        **choices: Reading options, and the settings of this kind of tagger.

    >>> import bness
    >>> list(bness.train(bness.read(bness.demo_sample()), tagger="jetprob").cuts)
    ['loose', 'medium', 'tight']
    """
    keywords: dict[str, Any] = dict(choices)
    if unknown := sorted(keywords.keys() - TrainKeywords.__annotations__.keys()):
        hint = suggest(
            unknown[0], [*TrainKeywords.__annotations__, "columns", "classes", "targets", "epochs"]
        )
        raise TypeError(f"train() has no argument '{unknown[0]}'. {hint}")
    reading = {key: keywords.pop(key) for key in ReadKeywords.__annotations__ if key in keywords}
    starting_model = None if start is None else load_model(start)
    kind = _kind_to_train(tagger, starting_model)
    if starting_model and starting_model.card.signal:
        raise BnessError(
            f"{starting_model.name}: is a copy for {starting_model.card.signal} jets. Start from "
            "the model that it was copied from, and then place its points again."
        )
    if (epochs is not None and epochs < 1) or seed < 0:
        raise BnessError(
            Option("epochs"), " must be at least 1, and ", Option("seed"), " at least 0."
        )
    if (columns or classes or targets) and kind not in _TRANSFORMERS:
        raise BnessError(f"A {kind} has fixed inputs and outputs. A transformer can take your own.")
    columns = [columns] if isinstance(columns, str) else columns
    _refuse_truth(columns)
    targets = [targets] if isinstance(targets, str) else targets
    additions = {"columns": columns, "classes": classes, "targets": targets}
    keywords |= {key: given for key, given in additions.items() if given}
    sources = expand(inputs)
    path = None if output is None else Path(output).expanduser()
    name = name or (path.stem if path else f"my-{kind}")
    job = Job(
        kind=kind,
        name=name,
        start=starting_model,
        options=keywords,
        output=path,
        seed=seed,
        epochs=epochs,
        progress=runner.progress,
    )
    options = ReadOptions.of(options, **reading)
    request = _request(job, sources, options)
    with ExitStack() as claims:
        if path:
            files = local_files(sources)
            claims.enter_context(claimed(path, files, kind=_made_by(request), overwrite=overwrite))
            if kind in _TRANSFORMERS:
                report = report_of(path)
                claims.enter_context(
                    claimed(report, files, kind=outputs.TRAINING_REPORT, overwrite=overwrite)
                )
        model = _trained(job, sources, options, runner)
        model = model.with_card(provenance=model.card.provenance | {"request": request})
        trained = tagger_of(model)
        if path:
            _write(model, path, overwrite)
    return trained


def _write(model: ModelFile, path: Path, overwrite: bool) -> None:
    model.save(path, overwrite=True)  # The claim has judged what is there.
    if "learning" in model.card.provenance:
        from bness.report.learning import learning_page  # Matplotlib is slow to import.

        with whole_file(report_of(path), kind=outputs.TRAINING_REPORT, overwrite=overwrite) as page:
            learning_page(model.card).write(page)
