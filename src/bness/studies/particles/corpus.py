"""The training corpora: endless rows of short runs, each simulated when it is first asked for.

A model that has seen one detector learns its errors by heart. So each file draws its process, its
detector and its missing inputs anew.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np

from bness.detector.description import load_detector
from bness.events.model import Events
from bness.events.parquet import write_chunks
from bness.simulation.fingerprint import simulation_fingerprint
from bness.studies.particles import makers
from bness.studies.particles.trials import TRIALS
from bness.support.runner import Runner

TRACKS = "tracks"
"""The corpus of the taggers that read only tracks."""
MAKERS: dict[str, Callable[[np.random.Generator], Events]] = {
    "particles-ee": makers.electron_events,
    "particles-boosted": makers.boosted_events,
    "particles-lhc": makers.narrow_events,
    TRACKS: makers.track_events,
    **{name: trial.maker for name, trial in TRIALS.items()},
    "particle-flow": partial(makers.narrow_events, as_flow=True),
}
"""A file's seed depends on the place of its maker here."""
_SEED = 1402
_PRESETS = ("lhc", "cms", "hl-lhc", "fcc-ee", "ild", "cepc", "clic", "muon-collider")
"""Those that the files' detectors are drawn about."""


def _digest() -> str:
    """It changes with the simulation and the presets, so that no stale file is used."""
    presets = [load_detector(name).model_dump() for name in _PRESETS]
    return hashlib.sha256(json.dumps([simulation_fingerprint(), presets]).encode()).hexdigest()[:8]


def _file(model: str, folder: Path, index: int) -> Path:
    path = folder / f"{index:04}.parquet"
    if not path.exists():
        rng = np.random.default_rng([_SEED, list(MAKERS).index(model), index])
        write_chunks([MAKERS[model](rng)], path)
    return path


def corpus(
    model: str, samples: Path, numbers: Iterable[int], runner: Runner = Runner()
) -> list[Path]:
    """These files of one of the `MAKERS`. Those that `samples` lacks are simulated."""
    wanted = list(numbers)
    paths = []
    for path in runner.map(partial(_file, model, samples / f"{model}-{_digest()}"), wanted):
        paths.append(path)
        runner.progress("simulating the corpus", len(paths) / len(wanted), f"{len(paths)} files")
    return paths
