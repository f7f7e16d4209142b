"""What to simulate, and how that becomes chunks that any worker can make alone."""

import copy
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Self

import numpy as np

from bness.detector.description import Detector, load_detector, presets
from bness.detector.joined import repeats_pixels
from bness.events.model import Events, without_truth
from bness.events.setting import Setting
from bness.simulation.fast.engine import respond
from bness.simulation.fingerprint import simulation_fingerprint
from bness.simulation.geant4.engine import respond_to_pileups
from bness.simulation.geant4.fitting.finding import check_acts
from bness.simulation.geant4.transport import check_installation
from bness.simulation.generators.evtgen.decays import with_evtgen_decays
from bness.simulation.generators.evtgen.install import installed
from bness.simulation.generators.records import Generated, check_decays
from bness.simulation.generators.source import Source, Tally
from bness.simulation.generators.undecayed import with_remaining_decays
from bness.support.errors import BnessError, suggest
from bness.support.options import Option

CHUNK_EVENTS = {"fast": 1000, "geant4": 500}
"""By engine. Each chunk has its own seed, so another size would give other events."""
TRACKING = ("parametric", "acts")
DECAYS = ("generator", "evtgen")
MAX_EVENTS = 10**9


@dataclass(frozen=True)
class Chunk:
    """Some events of a run. Those of a file travel with it."""

    index: int
    size: int
    piece: Any = field(default=None, compare=False)


@dataclass(frozen=True)
class Made:
    """A finished chunk."""

    tally: Tally
    events: list[Events]
    """In each run's detector. The list is empty if matching left no event."""


def _has_own_pixels(detector: Detector) -> bool:
    """Whether ``[tracker]`` repeats pixel layers that were edited, and so may not match them."""
    pixels = detector.pixels
    if not (pixels and detector.tracker and repeats_pixels(detector.tracker, pixels)):
        return False
    of_presets = (load_detector(name).pixels for name in presets())
    return all(pixels.geometry != other.geometry for other in of_presets if other)


def _through_geant4(
    generated: Generated,
    detectors: Sequence[Detector],
    seed: np.random.SeedSequence,
    first: int,
    tracking: str,
) -> Iterator[Events]:
    """Neighbours in the list that differ only in their pile-up share their hard showers."""
    for _, alike in groupby(detectors, key=lambda one: one.changed(beams={"pileup": 0})):
        yield from respond_to_pileups(generated, list(alike), copy.deepcopy(seed), first, tracking)


@dataclass(frozen=True)
class Recipe:
    """All that decides the events of a run."""

    source: Source
    detector: Detector
    events: int
    seed: int
    engine: str
    truth: bool = True
    decays: str = "generator"
    tracking: str = "parametric"
    inputs: str | None = None
    """A digest of what the user's files of events, commands and detector hold."""
    notes: tuple[str, ...] = ()
    """What a reader of the events should be told."""

    def __post_init__(self) -> None:
        if self.engine not in CHUNK_EVENTS:
            raise BnessError(
                f"There is no engine '{self.engine}'. {suggest(self.engine, CHUNK_EVENTS)}"
            )
        for name, choices in (("decays", DECAYS), ("tracking", TRACKING)):
            if (given := getattr(self, name)) not in choices:
                raise BnessError(Option(name), f" cannot be '{given}'. {suggest(given, choices)}")
        if self.tracking == "acts" and (self.engine == "fast" or not self.detector.tracker):
            raise BnessError(
                Option("tracking", "acts"),
                " fits tracks to Geant4's hits. It needs that engine, and a detector with both "
                "[pixels] and [tracker], such as the preset pixel-full.",
            )
        table, preset = ("tracker", "lhc") if self.engine == "fast" else ("pixels", "pixel4")
        if getattr(self.detector, table) is None:
            raise BnessError(
                f"detector {self.detector.name}: the {self.engine} engine needs a [{table}] "
                f"table, as in the preset {preset}."
            )
        if self.engine == "fast" and _has_own_pixels(self.detector):
            raise BnessError(
                f"detector {self.detector.name}: [tracker] has its own rows for the pixel layers, "
                "so the fast engine would ignore the changes to [pixels]. Delete those rows, or "
                "pass ",
                Option("engine", "geant4"),
                ".",
            )
        beams = self.detector.beams
        if beams.pileup and (beams.are_leptons or beams.particles == "ep"):
            raise BnessError(
                f"detector {self.detector.name}: lepton beams have no pile-up. Pass ",
                Option("pileup", 0),
                ".",
            )
        if not 1 <= self.events <= MAX_EVENTS:
            raise BnessError(
                Option("events"), f" must be from 1 to {MAX_EVENTS:,}, not {self.events:,}."
            )
        if self.seed < 0:
            raise BnessError(Option("seed"), f" must be 0 or more, not {self.seed}.")

    @property
    def attrs(self) -> dict[str, Any]:
        """What tells this run from another. A run with the same is taken for a remake of it."""
        return {
            "process": self.source.name,
            "detector": self.detector.name,
            "engine": self.engine,
            "seed": self.seed,
            "pythia_seed": self.source.seed,
            "pileup": self.detector.beams.pileup,
            "inputs": self.inputs,
        } | ({"tracking": self.tracking} if self.tracking == "acts" else {})

    @property
    def setting(self) -> Setting:
        """The generator's beams, the kind of jet and the detector."""
        detector = self.detector
        preset = detector.name if detector.name in presets() else None
        setting = Setting().with_beams(detector.beams.particles, "the generator collided them")
        if detector.jets.algorithm == "durham":
            setting = setting.with_jets("ee", "they are Durham jets")
        radius = f"they were clustered with a radius of {detector.jets.radius}"
        setting = setting.with_jets("large" if detector.jets.is_large else "narrow", radius)
        return setting.with_detector(preset, "the events were simulated in it")

    def fingerprint(self) -> str:
        """Equal for two recipes only if their chunks of equal index and size are the same."""
        decisive = [
            simulation_fingerprint(),
            self.source.digest(),
            self.detector.model_dump(),
            [self.seed, self.engine, self.truth, self.decays, self.tracking],
        ]
        return hashlib.sha256(json.dumps(decisive).encode()).hexdigest()[:20]

    def _sizes(self) -> Iterator[int]:
        step = CHUNK_EVENTS[self.engine]
        return (min(step, self.events - first) for first in range(0, self.events, step))

    def chunks(self) -> Iterator[Chunk]:
        """The run's chunks, in order."""
        pieces = self.source.pieces(self._sizes())
        for index, (size, piece) in enumerate(zip(self._sizes(), pieces, strict=True)):
            yield Chunk(index, size, piece)

    def make(self, chunk: Chunk, runs: Sequence[Self]) -> Made:
        """The chunk's events for some runs that have this one's collisions, which are made once."""
        seeds = np.random.SeedSequence([self.seed, chunk.index, self.source.seed or 0])
        for_generator, for_detector, for_decays, for_remaining = seeds.spawn(4)
        if self.engine == "geant4":
            check_installation()
        if self.tracking == "acts":
            check_acts()
        if self.decays == "evtgen":
            installed()
        rng = np.random.default_rng(for_generator)
        generated = self.source.generate(chunk.piece, chunk.size, self.detector.beams, rng)
        count = len(generated.weights)
        weight = float(generated.weights.sum())
        tally = Tally(
            offered=chunk.size,
            events=count,
            sum_of_weights=weight,
            cross_section=generated.cross_section,
            offered_weight=generated.offered_weight,
            accepted_weight=generated.accepted_weight,
            notes=generated.notes,
        )
        if not count:
            return Made(tally, [])
        particles = with_remaining_decays(generated.particles, np.random.default_rng(for_remaining))
        if self.decays == "evtgen":
            particles = with_evtgen_decays(particles, np.random.default_rng(for_decays))
        check_decays(particles, self.source.name)
        generated = replace(generated, particles=particles)
        if self.engine == "fast":
            samples = [
                respond(generated, r.detector, np.random.default_rng(for_detector)) for r in runs
            ]
        else:
            detectors = [run.detector for run in runs]
            first = chunk.index * CHUNK_EVENTS["geant4"]
            samples = list(
                _through_geant4(generated, detectors, for_detector, first, self.tracking)
            )
        for events, run in zip(samples, runs, strict=True):
            described = {"decays": self.decays, "setting": run.setting.stored()}
            events.attrs = dict(events.attrs) | run.attrs | described
        return Made(tally, samples if self.truth else [without_truth(events) for events in samples])
