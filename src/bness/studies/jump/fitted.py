"""What pixel hits add to tracks that were found and fitted in those same hits.

Three transformers read the tracks, the hits, and both. Each learns first from jets with parametric
tracks, which cost less to simulate, and then from jets with ACTS's.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import Any, Self

import numpy as np

from bness.events.fields import HIT_COUNTS
from bness.events.flavours import Flavour
from bness.performance.efficiency import FEW_JETS
from bness.simulation.generators.processes import PROCESSES, Process
from bness.studies.jump.layouts import PILEUP, with_library
from bness.studies.jump.measuring import SEEDS, JumpJets, Measured, Table, ratio
from bness.studies.jump.samples import Samples
from bness.taggers.base import Tagger
from bness.taggers.registry import load_model
from bness.taggers.transformer.inputs.cuts import Reads
from bness.workflows.simulate import sample
from bness.workflows.train import train

DETECTOR = "pixel-full"
PT_EDGES = (500, 1000, 2000, 4000)
EFFICIENCIES = (0.7, 0.5)
"""Of all b jets. The first is the study's answer."""
READS: tuple[Reads, ...] = ("tracks", "hits", "both")

_FLAT = (PT_EDGES[0], PT_EDGES[-1])
_PROCESSES = {
    Flavour.LIGHT: replace(PROCESSES["flat-tev"], name="flat-qcd", flat=_FLAT),
    Flavour.B: replace(PROCESSES["flat-bb-tev"], name="flat-bb", flat=_FLAT),
    Flavour.CHARM: Process("flat-cc", ("HardQCD:hardccbar = on",), flat=_FLAT),
}
_QUICK_ONE_IN = 20
_UNMEASURED = Measured(np.nan, np.nan)
_NETWORK: dict[str, Any] = {"cone": 0.2, "min_pt": 1.0, "blocks": 2}
_PARAMETRIC_PACE: dict[str, Any] = {"epochs": 6}
_FITTED_PACE: dict[str, Any] = {"epochs": 4, "rate": 0.008, "retrain": True}


@dataclass(frozen=True)
class Dijets:
    """Events of QCD, of b dijets and of charm dijets, flat in pT."""

    events: tuple[int, int, int]
    seed: int
    tracking: str

    def files(self, source: Samples) -> list[Path]:
        detector = with_library(DETECTOR, 10 if source.quick else 200)
        one_in = _QUICK_ONE_IN if source.quick else 1
        return [
            sample(
                process,
                detector,
                source.folder,
                events=events // one_in,
                seed=self.seed + number,
                pileup=PILEUP,
                tracking=self.tracking,
                runner=source.runner,
            )
            for number, (process, events) in enumerate(
                zip(_PROCESSES.values(), self.events, strict=True)
            )
        ]


DIJETS = {
    "parametric training": Dijets((9000, 8000, 4000), seed=60, tracking="parametric"),
    "fitted training": Dijets((7000, 7000, 2000), seed=70, tracking="acts"),
    "parametric test": Dijets((3500, 2000, 1000), seed=80, tracking="parametric"),
    "fitted test": Dijets((3500, 2000, 1000), seed=80, tracking="acts"),
}
"""The two tests have the same collisions."""


def dijets_of(files: list[Path], models: dict[str, Tagger], **counting: Any) -> JumpJets:
    """The jets in the study's range of pT. Each flavour comes from its own run."""
    jets = JumpJets.of([[path] for path in files], models, **counting)
    is_wanted = jets["flavour"] == np.array(list(_PROCESSES))[jets["run"]]
    return jets.only(is_wanted & (jets["pt"] > PT_EDGES[0]) & (jets["pt"] < PT_EDGES[-1]))


def _kept(files: list[Path], folder: Path, start: Tagger | None, **how: Any) -> Tagger:
    """A trained network, which a later run finds in the folder."""
    decisive = repr(([path.name for path in files], start and start.fingerprint, how))
    path = folder / f"network-{hashlib.sha256(decisive.encode()).hexdigest()[:16]}.bness"
    if path.exists():
        return load_model(path)
    return train(files, path, "transformer", start=start, **how)


def networks(reads: Reads, seed: int, source: Samples) -> dict[str, Tagger]:
    """The network for parametric tracks, and what it becomes on fitted ones."""
    columns = [f"tracks.{name}" for name in ("silicon_hits", *HIT_COUNTS) if reads != "hits"]
    first = _kept(
        DIJETS["parametric training"].files(source),
        source.folder,
        start=None,
        reads=reads,
        columns=columns,
        seed=seed,
        **_NETWORK,
        **_PARAMETRIC_PACE,
    )
    files = DIJETS["fitted training"].files(source)
    second = _kept(files, source.folder, start=first, seed=seed, **_FITTED_PACE)
    return {"parametric": first, "fitted": second}


def rejection(jets: JumpJets, score: str, efficiency: float, kind: str = "light") -> float:
    """At an efficiency for all b jets, wherever their hadrons decay."""
    return ratio(1.0, jets.rate(score, kind, jets.cut_for(score, "all b", efficiency)))


def _rejection(reads: str, efficiency: float, jets: JumpJets, seed: int) -> float:
    return rejection(jets, f"{reads}-{seed}", efficiency)


def _gain(efficiency: float, kind: str, jets: JumpJets, seed: int) -> float:
    both, tracks = (rejection(jets, f"{k}-{seed}", efficiency, kind) for k in ("both", "tracks"))
    return ratio(both, tracks)


def _row(jets: JumpJets, efficiency: float) -> dict[str, Measured]:
    """A rejection that rests on under `FEW_JETS` is left out, and so is a gain that needs it."""
    highest = jets.members("light").sum() / FEW_JETS
    row: dict[str, Measured] = {
        reads: jets.over_seeds(partial(_rejection, reads, efficiency)) for reads in READS
    }
    too_high = {reads for reads in READS if not row[reads].value <= highest}
    row |= dict.fromkeys(too_high, _UNMEASURED)
    gain = jets.over_seeds(partial(_gain, efficiency, "light"))
    row["gain from hits"] = _UNMEASURED if too_high & {"tracks", "both"} else gain
    row["that against charm"] = jets.over_seeds(partial(_gain, efficiency, "all charm"))
    return row


@dataclass(frozen=True)
class Comparison:
    """The test jets of each tracker, with the scores ``READS-SEED`` of its own networks."""

    tests: dict[str, JumpJets]

    @classmethod
    def of(cls, source: Samples) -> Self:
        plans = list(product(READS, SEEDS))
        trained = {}
        for done, (reads, seed) in enumerate(plans, 1):
            trained[f"{reads}-{seed}"] = networks(reads, seed, source)
            source.runner.progress("training", done / len(plans), f"on {reads}")
        tests = {}
        for tracks in ("fitted", "parametric"):
            models = {name: pair[tracks] for name, pair in trained.items()}
            tests[tracks] = dijets_of(DIJETS[f"{tracks} test"].files(source), models)
        return cls(tests)

    def ranges(self, tracks: str) -> Iterator[tuple[str, JumpJets]]:
        """All jets, and those of each range of pT."""
        jets = self.tests[tracks]
        for low, high in (_FLAT, *pairwise(PT_EDGES)):
            inside = (jets["pt"] >= low) & (jets["pt"] < high)
            yield f"{low / 1000:g} to {high / 1000:g} TeV", jets.only(inside)

    def table(self, tracks: str, efficiency: float) -> Table:
        """The light rejections, and the factors by which the hits raise the tracks' rejections."""
        return {name: _row(jets, efficiency) for name, jets in self.ranges(tracks)}
