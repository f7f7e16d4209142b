"""From the options of a run to its checked recipe."""

import hashlib
import json
import logging
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TypedDict

from bness.detector.description import Detector, load_detector, presets
from bness.detector.jets import LARGE_RADIUS
from bness.reco.clustering import Algorithm
from bness.simulation.generators.commands import commands_in, files_named_in, included_by, number_of
from bness.simulation.generators.hepmc import HepMCSource, count_events
from bness.simulation.generators.lhe.file import LheFile
from bness.simulation.generators.lhe.matching import matching_for
from bness.simulation.generators.lhe.source import LheSource
from bness.simulation.generators.processes import Process, is_named, load_process
from bness.simulation.generators.source import PythiaSource, Source
from bness.simulation.generators.text import digest_of
from bness.simulation.recipe import Recipe
from bness.support.errors import BnessError
from bness.support.files import PathLike, existing
from bness.support.options import Option

_log = logging.getLogger("bness")

_LARGE_JETS_MIN_PT = 200.0
_PROBED_EVENTS = 20


class RunOptions(TypedDict, total=False):
    """The keywords of `make_recipe`. `bness.simulate` explains them."""

    events: int | None
    seed: int
    engine: str | None
    pileup: float | None
    min_jet_pt: float | None
    jets: str | None
    pythia: str | Iterable[str]
    lhe: PathLike | None
    hepmc: PathLike | None
    hepmc_weight: str | None
    decays: str
    tracking: str
    truth: bool


def _with_jets(detector: Detector, name: str) -> Detector:
    algorithm = Algorithm.named(name)
    rules = detector.jets
    if algorithm is None:
        raise BnessError(
            Option("jets"), f" takes a name such as antikt0.4 or durham2, not '{name}'."
        )
    if algorithm.radius is None:
        durham = {"algorithm": "durham", "count": algorithm.count, "radius": None, "large": None}
        return detector.changed(jets=durham)
    # At a lepton collider, a wide jet is still that of one parton.
    large = algorithm.radius >= LARGE_RADIUS and not detector.beams.are_leptons
    whole = large or detector.beams.are_leptons
    return detector.changed(
        jets={
            "algorithm": "antikt",
            "count": None,
            "radius": algorithm.radius,
            "large": large,
            "label_radius": algorithm.radius
            if whole
            else min(algorithm.radius, rules.label_radius),
            "min_pt": max(rules.min_pt, _LARGE_JETS_MIN_PT) if large else rules.min_pt,
        }
    )


def _suited_to(process: Process, detector: Detector) -> Detector:
    """The detector with the jets that the process is made for."""
    if process.boosted and not detector.jets.is_large:
        return _with_jets(detector, f"antikt{LARGE_RADIUS}")
    if detector.jets.algorithm == "durham" and detector.jets.count is None:
        return detector.changed(jets={"count": process.jets})
    return detector


def _with_beams_of(source: Source, detector: Detector) -> Detector:
    """The generator's beams replace the detector's, so that pile-up collides like them too."""
    collision = source.collision(detector.beams)
    if collision is None or collision.particles is None:
        return detector
    beams = detector.beams
    energy = collision.energy if collision.energy > 0 else beams.energy
    changed = detector.changed(beams={"particles": collision.particles, "energy": energy})
    is_changed = (collision.particles, round(energy)) != (beams.particles, round(beams.energy))
    if is_changed and (
        collision.particles != beams.particles or not isinstance(source, PythiaSource)
    ):
        _log.info(
            f"The beams are those of {source.name}: {collision.particles} at {energy:g} GeV, in "
            f"place of the detector's {beams.particles} at {beams.energy:g} GeV."
        )
    if changed.beams.are_leptons and detector.jets.large is None:
        return changed.changed(jets={"large": False})
    return changed


def _unsuited_beams(built: Detector, used: Detector, jets: str | None) -> tuple[str, ...]:
    """A note if the detector was built for another kind of collider. Senseless jets are refused."""
    if built.beams.are_leptons == used.beams.are_leptons:
        return ()
    suited = ", ".join(
        preset.name
        for preset in map(load_detector, presets())
        if preset.beams.are_leptons == used.beams.are_leptons and not preset.pixels
    )
    conflict = (
        f"The detector {built.name} is built for {built.beams.particles} beams, and these events "
        f"have {used.beams.particles} beams."
    )
    if used.jets.algorithm == "durham" and not used.beams.are_leptons and jets is None:
        raise BnessError(
            f"{conflict} Its Durham jets would take in the remnants of the protons. Choose a "
            f"detector that suits them ({suited}), or pass ",
            Option("jets", "antikt0.4"),
            ".",
        )
    return (f"{conflict} These presets suit them: {suited}.",)


def _digest_of_inputs(contents: list[object]) -> str | None:
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:16] if contents else None


def _from_lhe(path: Path, commands: tuple[str, ...], most: int | None) -> tuple[LheSource, int]:
    file = LheFile.open(path)
    count = sum(1 for _ in islice(file.events(), most))
    if not count:
        raise BnessError(f"{path}: has no events.")
    return LheSource(file, matching_for(file, commands), commands), count


def make_recipe(
    process: Process | PathLike | None = None,
    detector: Detector | PathLike = "lhc",
    *,
    events: int | None = None,
    seed: int = 0,
    engine: str | None = None,
    pileup: float | None = None,
    min_jet_pt: float | None = None,
    jets: str | None = None,
    pythia: str | Iterable[str] = (),
    lhe: PathLike | None = None,
    hepmc: PathLike | None = None,
    hepmc_weight: str | None = None,
    decays: str = "generator",
    tracking: str = "parametric",
    truth: bool = True,
) -> Recipe:
    """Check a run's options, which `bness.simulate` explains."""
    if [process, lhe, hepmc].count(None) != 2:
        raise BnessError(
            "Give either ",
            Option("process"),
            " for Pythia, or a file of events: ",
            Option("lhe"),
            " or ",
            Option("hepmc"),
            ".",
        )
    if hepmc is None and hepmc_weight is not None:
        raise BnessError(Option("hepmc_weight"), " has no effect without a HepMC file.")
    if events is not None and events < 1:
        raise BnessError(Option("events"), f" must be 1 or more, not {events:,}.")
    typed = pythia if isinstance(pythia, str) else "\n".join(pythia)
    commands = commands_in(typed, str(Option("pythia")))
    built = load_detector(detector)
    contents: list[object] = [*included_by(typed), *map(digest_of, files_named_in(commands))]
    if not isinstance(detector, Detector) and str(detector) not in presets():
        contents.append(built.model_dump(exclude_unset=True))
    source: Source
    if hepmc is not None:
        if commands:
            raise BnessError(
                Option("pythia"), " has no effect on the finished events of a HepMC file."
            )
        events = count_events(existing(hepmc), events)
        source = HepMCSource(existing(hepmc), hepmc_weight, min(events, _PROBED_EVENTS))
        contents.append(digest_of(source.path))
    elif lhe is not None:
        source, events = _from_lhe(existing(lhe), commands, events)
        contents.append(digest_of(source.file.path))
    elif process is not None:
        loaded = load_process(process, built.beams)
        source = PythiaSource(loaded.plus(*commands))
        events = events or number_of(source.process.commands, "Main:numberOfEvents")
        if not is_named(process):
            contents += [*loaded.commands, *map(digest_of, files_named_in(loaded.commands))]
    if events is None:
        raise BnessError("Say how many events to make with ", Option("events"), ".")
    used = _with_beams_of(source, built)
    if jets is not None:
        used = _with_jets(used, jets)
    elif isinstance(source, PythiaSource):
        used = _suited_to(source.process, used)
    if pileup is not None:
        used = used.changed(beams={"pileup": pileup})
    if min_jet_pt is not None:
        used = used.changed(jets={"min_pt": min_jet_pt})
    engine = engine or ("geant4" if used.pixels else "fast")
    return Recipe(
        source=source,
        detector=used,
        events=events,
        seed=seed,
        engine=engine,
        truth=truth,
        decays=decays,
        tracking=tracking,
        inputs=_digest_of_inputs(contents),
        notes=_unsuited_beams(built, used, jets),
    )
