"""The recipes of `secvtx`, `jetprob`, `soft-muon`, `kit` and `roma`."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import awkward as ak
import numpy as np

from bness import __version__
from bness.events.model import Events, Flavour
from bness.performance.working_points import by_flavour
from bness.readers.files import iterate
from bness.studies.corpus import corpus
from bness.support.runner import Runner
from bness.taggers import jetprob, secvtx, soft_muon
from bness.taggers.catalogue import tagger_of
from bness.taggers.model_file import Card, ModelFile
from bness.training.jetprob import train as fit_resolution
from bness.training.job import Job, card_for, labelled_chunks, rows_of, stacked, working_points
from bness.workflows.train import train

CORPUS_FILES = 80
_POINTS = {"secvtx": secvtx.POINTS, "jetprob": jetprob.POINTS, "soft-muon": soft_muon.POINTS}
_UNTRAINED = {
    "secvtx": (
        "SecVtx-style search for one displaced vertex; needs no training",
        secvtx.SecVtxSettings(),
    ),
    "soft-muon": (
        "Soft-muon style: a muon's likelihood and momentum across the jet; needs no training",
        soft_muon.SoftMuonSettings(),
    ),
}


def _with_rates(model: ModelFile, cuts: Mapping[str, float], files: list[Path]) -> ModelFile:
    """The model with working points at fixed cuts, and the rates that they give on the files."""
    tagger, card, pieces = tagger_of(model), model.card, []
    for events, jets in labelled_chunks(lambda parts: iterate(files), tagger.needs, 0):
        if card.kind != "soft-muon" or "muon" in events["tracks"].fields:
            kept = {name: jets[name] for name in ("pt", "eta", "flavour", "weight")}
            pieces.append(kept | {"score": tagger.judge(events).jets["score"]})
    jets = stacked(pieces)
    jets = rows_of(jets, jets["flavour"] != Flavour.UNKNOWN)
    classes = by_flavour(jets["score"], jets["flavour"], jets["weight"])
    measured = card_for(
        Job(card.kind, card.name),
        jets,
        np.ones(len(jets["pt"]), bool),
        jets["score"],
        summary=card.summary,
        settings=card.settings,
        working_points=working_points(cuts, classes),
        ranges=card.ranges,
        provenance={"bness_version": __version__} | card.provenance,
    )
    return ModelFile(measured)


def _jetprob(files: list[Path]) -> ModelFile:
    """Fitted to light jets alone: the corpus has far more b jets than collision data have."""

    def light_jets(parts: Collection[str]) -> Iterator[Events]:
        for events in iterate(files):
            jets = events["jets"]
            yield ak.with_field(events, jets[jets["flavour"] == Flavour.LIGHT.value], "jets")

    return fit_resolution(light_jets, Job("jetprob", "jetprob"))


def remake(name: str, output: Path, *, runner: Runner, samples: Path) -> None:
    """Simulate what is missing from `samples`, fit what the model needs, and write it."""
    files = corpus(samples, runner, CORPUS_FILES)
    if name in _UNTRAINED:
        summary, settings = _UNTRAINED[name]
        card = Card(
            name=name, kind=name, summary=summary, settings=settings.model_dump(mode="json")
        )
        _with_rates(ModelFile(card), _POINTS[name], files).save(output)
    elif name == "jetprob":
        _with_rates(_jetprob(files), _POINTS[name], files).save(output)
    else:
        train(files, output, name, name=name, runner=runner)
