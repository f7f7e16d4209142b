"""A pseudo-experiment to calibrate on: simulation, and "data" from a detector that is worse."""

import logging
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import resources
from itertools import chain
from pathlib import Path
from string import Template

import awkward as ak
import numpy as np

from bness.calibration.regions.definition import TOP, Z, presets
from bness.calibration.systematics import with_shifted_pt
from bness.detector.description import Detector, load_detector
from bness.detector.tracker import Tracker
from bness.events.model import Events, without_truth
from bness.events.parquet import write_chunks
from bness.io.reading import iterate
from bness.simulation.generators.processes import NO_UNDERLYING_EVENT, PROCESSES, Filter, Process
from bness.support.errors import BnessError
from bness.support.files import PathLike, check_outputs, whole_folder
from bness.support.options import Option
from bness.support.outputs import NEW_FILE
from bness.support.runner import Runner
from bness.taggers.default import DEFAULT_MODELS
from bness.workflows.simulate import sample

CONFIG = "calibration.toml"
DILEPTON = "top_dilepton"
W_CHARM = "w_charm"

_SKIM_PT = 15.0
_MUON = 13
_LEPTON_ETA = 1.3  # CDF's leptons end at 1.1, and the shower moves them a little.
_LHC_LEPTON_ETA = 2.6
_CHARM_HADRONS = (411, 421, 431, 4122)


@dataclass(frozen=True)
class Component:
    """One process of the pseudo-experiment."""

    process: Process
    stream: str
    """The region in whose data its events are recorded."""
    cross_section: float
    """In pb, which nature and the simulation share: Pythia's own after the filter, rounded."""
    simulated: float
    """The simulation's luminosity over the data's."""


def _quick(name: str, needs: Filter | None, *commands: str) -> Process:
    return replace(PROCESSES[name].plus(NO_UNDERLYING_EVENT, *commands), filter=needs)


_Z_JETS = _quick("z-jets", Filter(2, _LEPTON_ETA), "PhaseSpace:pTHatMin = 18", "23:mMin = 70")
_W_JETS = _quick("w-jets", Filter(1, _LEPTON_ETA, jets=5), "PhaseSpace:pTHatMin = 120")
_W_PLUS_TO_LEPTONS = ("24:onMode = off", "24:onPosIfAny = 11 13", "24:onNegIfAny = 1 2 3 4 5")

COMPONENTS = {
    "z_jets": Component(_Z_JETS, Z, 24.3, 1.5),
    # The cross-section is doubled, to stand for the W- decays to leptons too.
    "ttbar": Component(_quick("ttbar", Filter(1, _LEPTON_ETA), *_W_PLUS_TO_LEPTONS), TOP, 1.4, 2.0),
    "w_jets": Component(_W_JETS, TOP, 0.284, 1.5),
    "ttbar_dilepton": Component(
        _quick("ttbar", None, "24:onMode = off", "24:onIfAny = 11 13"), TOP, 0.278, 2.0
    ),
}


_LHC_Z_JETS = _quick(
    "z-jets", Filter(2, _LHC_LEPTON_ETA), "PhaseSpace:pTHatMin = 20", "23:mMin = 75"
)
_LHC_TTBAR = _quick("ttbar", Filter(1, _LHC_LEPTON_ETA), *_W_PLUS_TO_LEPTONS)
_LHC_W_JETS = _quick("w-jets", Filter(1, _LHC_LEPTON_ETA, jets=5), "PhaseSpace:pTHatMin = 120")
_LHC_DILEPTON = _quick(
    "ttbar",
    Filter(2, _LHC_LEPTON_ETA),
    *("24:onMode = off", "24:onPosIfAny = 11", "24:onNegIfAny = 13"),
)
_LHC_W_CHARM = _quick(
    "w-jets",
    Filter(1, _LHC_LEPTON_ETA, charm=True),
    "WeakBosonAndParton:qqbar2Wg = off",
    "PhaseSpace:pTHatMin = 25",
    *(f"{hadron}:{rule}" for hadron in _CHARM_HADRONS for rule in ("onMode = off", "onIfAny = 13")),
)


def _tracker_of(detector: Detector) -> Tracker:
    if detector.tracker is None:
        raise BnessError(f"detector {detector.name}: pseudo-data needs a [tracker] table.")
    return detector.tracker


def degraded(detector: Detector | PathLike) -> Detector:
    """The detector of CDF's pseudo-data: it loses a third of its tracks, and has wider tails."""
    nominal = load_detector(detector)
    tracker = _tracker_of(nominal)
    changes = {
        "efficiency": 2 / 3 * tracker.efficiency,
        "tail_fraction": min(1.0, 3 * tracker.tail_fraction),
        "tail_width": 1.2 * tracker.tail_width,
    }
    return nominal.changed(tracker=changes)


def misaligned(detector: Detector | PathLike) -> Detector:
    """That of the LHC's: it loses 15% of its tracks, and measures the others 15% worse."""
    nominal = load_detector(detector)
    tracker = _tracker_of(nominal)
    changes = {"efficiency": 0.85 * tracker.efficiency, "error_scale": 1.15 * tracker.error_scale}
    return nominal.changed(tracker=changes)


@dataclass(frozen=True)
class Experiment:
    """What the example of one collider is made of."""

    collider: str
    model: str
    working_points: str
    """As the config spells them."""
    components: Mapping[str, Component]
    luminosities: Mapping[str, float]
    """In 1/fb, by stream. The streams of common events are prescaled."""
    data_detector: Callable[[Detector], Detector]
    jet_scale: float = 1.0
    """The pT of the pseudo-data's jets over the simulation's."""


CDF = Experiment(
    collider="cdf",
    model="bness-cdf",
    working_points='[{ very_loose = -0.5 }, "L", "M"]',
    components=COMPONENTS,
    luminosities={Z: 0.6, TOP: 3.0},
    data_detector=degraded,
)
LHC = Experiment(
    collider="lhc",
    model=DEFAULT_MODELS["narrow"],
    working_points='["L", "85", "77", "70"]',
    components={
        "z_jets": Component(_LHC_Z_JETS, Z, 465.0, 2.0),
        # Both ttbar cross-sections are doubled, to stand for the opposite charges too.
        "ttbar": Component(_LHC_TTBAR, TOP, 133.0, 2.0),
        "w_jets": Component(_LHC_W_JETS, TOP, 34.0, 1.5),
        "ttbar_dilepton": Component(_LHC_DILEPTON, DILEPTON, 10.7, 2.0),
        # A tenth of all W+c events, which is how many have a muon from the charm hadron.
        "w_charm": Component(_LHC_W_CHARM, W_CHARM, 44.0, 2.0),
    },
    luminosities={Z: 0.008, TOP: 0.016, DILEPTON: 0.35, W_CHARM: 0.025},
    data_detector=misaligned,
    jet_scale=1.03,
)
EXPERIMENTS = {"ppbar": CDF, "pp": LHC}
"""By their beams."""


def _skimmed(path: Path, stream: str, muon_chance: float, kept: list[float]) -> Iterator[Events]:
    """The events that a lepton trigger would record. `kept` gains each chunk's weight."""
    least_leptons = presets()["lhc"][stream]["leptons"]
    for k, events in enumerate(iterate(path, chunk_size=4000)):
        leptons = events["leptons"][events["leptons", "pt"] > _SKIM_PT]
        muons = ak.to_numpy(ak.sum(abs(leptons["pdg"]) == _MUON, axis=1))
        seen = np.random.default_rng(k).random(len(events)) < muon_chance**muons
        events = events[seen & (ak.num(leptons) >= least_leptons)]
        kept.append(float(ak.sum(events["weight"])) / events.attrs["sum_of_weights"])
        events.attrs = {key: events.attrs[key] for key in ("labels", "detector")}
        yield events


def with_jet_scale(events: Events, scale: float) -> Events:
    """As a calorimeter that measures every jet too high by this factor would record them."""
    if scale == 1:
        return events
    events = ak.with_field(events, events["jets", "mass"] * np.float32(scale), ("jets", "mass"))
    return with_shifted_pt(events, "jets", events["jets", "pt"] * scale)


def _config_text(experiment: Experiment, numbers: Mapping[str, float]) -> str:
    def template(name: str) -> Template:
        return Template((resources.files("bness.studies") / name).read_text("utf-8"))

    texts = {key: f"{number:.5g}" for key, number in numbers.items()}
    return template("example.toml.in").substitute(
        collider=experiment.collider,
        model=experiment.model,
        working_points=experiment.working_points,
        tables=template(f"example-{experiment.collider}.toml.in").substitute(texts),
    )


@contextmanager
def _without_notes_on_cross_sections() -> Iterator[None]:
    """Pythia's are not used, since each component brings its own."""

    def is_shown(record: logging.LogRecord) -> bool:
        return "cross-section" not in record.getMessage()

    log = logging.getLogger("bness")
    log.addFilter(is_shown)
    try:
        yield
    finally:
        log.removeFilter(is_shown)


@_without_notes_on_cross_sections()
def make_example(
    folder: PathLike,
    size: float = 1.0,
    *,
    seed: int = 0,
    detector: Detector | PathLike = "cdf",
    data_detector: Detector | PathLike | None = None,
    luminosities: Mapping[str, float] | None = None,
    components: Mapping[str, Component] | None = None,
    jet_scale: float | None = None,
    muon_chance: float = 1.0,
    cache: PathLike | None = None,
    keep_truth: bool = False,
    overwrite: bool = False,
    runner: Runner = Runner(),
) -> Path:
    """Write samples and a config that runs as it is, and return the config's path.

    The `detector`'s beams choose the `Experiment`, whose parts the next four arguments replace.
    `size` multiplies the luminosities. Other `components` must have the same names. Each isolated
    muon lets its event be recorded with `muon_chance`, in data and simulation alike.

    A run that was stopped goes on where it was. The full samples stay in `cache`, if one is named.
    `keep_truth` also writes the pseudo-data with its labels, under ``truth/``. The config may have
    been edited, so an earlier example is replaced only with `overwrite`.
    """
    folder = Path(folder).expanduser()
    nominal = load_detector(detector)
    if nominal.beams.particles not in EXPERIMENTS:
        raise BnessError(
            f"The example's control regions are for hadron colliders, and {nominal.name} has "
            f"{nominal.beams.particles} beams. Pass ",
            Option("detector", "lhc"),
            ".",
        )
    if not 0.01 <= size <= 1000:
        raise BnessError(Option("size"), f" must be from 0.01 to 1000, not {size:g}.")
    if seed < 0:
        raise BnessError(Option("seed"), f" must be at least 0, not {seed}.")
    experiment = EXPERIMENTS[nominal.beams.particles]
    luminosities = luminosities or experiment.luminosities
    components = components or experiment.components
    jet_scale = jet_scale or experiment.jet_scale
    real = load_detector(data_detector or experiment.data_detector(nominal))

    names = [f"{kind}/{name}.parquet" for kind in ("simulation", "truth") for name in components]
    names += [f"data/{stream}.parquet" for stream in luminosities]
    holds = dict.fromkeys([CONFIG, *names], NEW_FILE)
    check_outputs({folder / name: kind for name, kind in holds.items()}, (), overwrite)

    samples = Path(cache).expanduser() if cache else folder / ".bness-example"
    rng = np.random.default_rng(seed)
    numbers = {f"{stream}_luminosity": size * luminosities[stream] for stream in luminosities}
    simulated = {}
    recorded = {}
    for k, (name, part) in enumerate(components.items()):
        expected = 1000 * numbers[f"{part.stream}_luminosity"] * part.cross_section
        run = partial(sample, part.process, folder=samples, runner=runner)
        first_seed = 10 * seed + 2 * k
        simulated[name] = run(nominal, events=round(part.simulated * expected), seed=first_seed)
        recorded[name] = run(real, events=int(rng.poisson(expected)), seed=first_seed + 1)

    def labelled_data(name: str) -> Iterator[Events]:
        for events in _skimmed(recorded[name], components[name].stream, muon_chance, []):
            yield with_jet_scale(events, jet_scale)

    with whole_folder(folder, holds=holds, overwrite=overwrite) as scratch:
        for name, part in components.items():
            kept: list[float] = []
            skim = _skimmed(simulated[name], part.stream, muon_chance, kept)
            write_chunks(skim, scratch / "simulation" / f"{name}.parquet")
            numbers[f"{name}_cross_section"] = part.cross_section * sum(kept)
            if keep_truth:
                write_chunks(labelled_data(name), scratch / "truth" / f"{name}.parquet")
        for stream in luminosities:
            in_stream = [name for name, part in components.items() if part.stream == stream]
            chunks = chain.from_iterable(map(labelled_data, in_stream))
            write_chunks(map(without_truth, chunks), scratch / "data" / f"{stream}.parquet")
        (scratch / CONFIG).write_text(_config_text(experiment, numbers), encoding="utf-8")
    if not cache:
        shutil.rmtree(samples)
    return folder / CONFIG
