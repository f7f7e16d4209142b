"""A run: its chunks are made by any workers, kept as they finish, and joined at the end."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from bness.detector.description import Detector
from bness.events.metadata import with_metadata
from bness.events.parquet import read_range
from bness.simulation.generators.lhe.source import LheSource
from bness.simulation.generators.processes import Process
from bness.simulation.generators.source import Tally
from bness.simulation.generators.text import scratch_folder
from bness.simulation.jets import algorithm_of
from bness.simulation.recipe import Chunk, Recipe
from bness.support import outputs
from bness.support.errors import BnessError
from bness.support.files import PathLike, claimed
from bness.support.public import public
from bness.support.runner import Runner
from bness.workflows.simulate.options import RunOptions, make_recipe
from bness.workflows.simulate.result import Simulation
from bness.workflows.simulate.store import Store

_log = logging.getLogger("bness")


@public
def simulate(
    process: Process | PathLike | None = None,
    detector: Detector | PathLike = "lhc",
    output: PathLike | None = None,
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
    overwrite: bool = False,
    runner: Runner = Runner(),
) -> Simulation:
    """Simulate events. A run that was stopped goes on from its finished chunks.

    Args:
        process: A name such as ``"ttbar"``, or a Pythia command file.
        detector: A preset, a TOML file or a `Detector`.
        output: The Parquet file to write. Without one, the events stay in memory.
        events: How many to make. From a file, the most to take; by default all.
        seed: The same seed gives the same events, with any number of workers.
        engine: ``"geant4"`` by default if the detector has a ``[pixels]`` table, else ``"fast"``.
        pileup: The mean number of other collisions, in place of the detector's.
        min_jet_pt: The jet threshold in GeV, in place of the detector's.
        jets: An algorithm such as ``"antikt0.8"`` or ``"durham4"``, in place of the detector's.
        pythia: Further Pythia commands, which override the process's own.
        lhe: A Les Houches file to shower, in place of `process`.
        hepmc: A HepMC file to take finished events from, in place of `process`.
        hepmc_weight: The name of the HepMC weight to take, in place of the nominal one.
        decays: ``"evtgen"`` lets EvtGen decay B and charm hadrons. See `install_evtgen`.
        tracking: ``"acts"`` fits the tracks to Geant4's hits, and needs the extra ``acts``.
        truth: False leaves out every label, as in collision data.
        overwrite: Replace `output` even if it is not an earlier output of this run.
        runner: Where the work runs.

    >>> import bness
    >>> made = bness.simulate("z-pole", "fcc-ee", events=5)
    >>> made.events, made.jets, made.read().attrs["jet_algorithm"]
    (5, 10, 'durham')
    """
    recipe = make_recipe(
        process,
        detector,
        events=events,
        seed=seed,
        engine=engine,
        pileup=pileup,
        min_jet_pt=min_jet_pt,
        jets=jets,
        pythia=pythia,
        lhe=lhe,
        hepmc=hepmc,
        hepmc_weight=hepmc_weight,
        decays=decays,
        tracking=tracking,
        truth=truth,
    )
    inputs = (process, detector, lhe, hepmc)
    if output is not None:
        return _run({Path(output).expanduser(): recipe}, runner, inputs, overwrite)[0]
    with scratch_folder() as scratch:
        path = scratch / "events.parquet"
        (simulation,) = _run({path: recipe}, runner, resumable=False)
        events_in_memory = with_metadata(read_range(path, 0, simulation.events), simulated=truth)
    return replace(simulation, path=None, _in_memory=events_in_memory)


def sample(
    process: Process | PathLike | None,
    detector: Detector | PathLike,
    folder: PathLike,
    *,
    runner: Runner = Runner(),
    **options: Unpack[RunOptions],
) -> Path:
    """The file in `folder` that holds exactly this run, which is simulated if it is not there."""
    return samples([make_recipe(process, detector, **options)], folder, runner)[0]


def _name_of(recipe: Recipe) -> str:
    stem = f"{Path(recipe.source.name).stem}-{recipe.events}-seed{recipe.seed}"
    return f"{stem}-pileup{recipe.detector.beams.pileup:g}-{recipe.fingerprint()[:10]}.parquet"


def samples(runs: Sequence[Recipe], folder: PathLike, runner: Runner = Runner()) -> list[Path]:
    """As `sample`, for runs that have the same hard collisions and differ in their detectors."""
    paths = [Path(folder).expanduser() / _name_of(run) for run in runs]
    if missing := {path: run for path, run in zip(paths, runs, strict=True) if not path.exists()}:
        _run(missing, runner)
    return paths


def _fill(
    runs: Sequence[Recipe], stores: Sequence[Store], runner: Runner, done: dict[Chunk, Tally]
) -> None:
    """Make the chunks that are not stored yet. `done` gets the tally of each chunk."""
    recipe = runs[0]
    stage = f"simulating {recipe.source.name}"
    waiting: deque[Chunk] = deque()
    simulated = 0
    resumed = 0

    def unfinished() -> Iterator[Chunk]:
        nonlocal resumed
        for chunk in recipe.chunks():
            without_piece = replace(chunk, piece=None)
            first, *others = (store.tally(chunk) for store in stores)
            if first and all(others):
                done[without_piece] = first
                resumed += chunk.size
            else:
                waiting.append(without_piece)
                yield chunk

    runner.progress(stage, 0.0, "")
    for result in runner.map(partial(recipe.make, runs=runs), unfinished()):
        chunk = waiting.popleft()
        for store, events in zip(stores, result.events or [None] * len(stores), strict=True):
            store.add(chunk, result.tally, events)
        done[chunk] = result.tally
        simulated += chunk.size
        fraction = min(simulated / (recipe.events - resumed), 0.99)
        runner.progress(stage, fraction, f"{simulated + resumed:,} events")
    if resumed:
        _log.info(f"{resumed:,} events come from an earlier run that was stopped.")
    runner.progress(stage, 1.0, f"{simulated + resumed:,} events")


def _joined(recipe: Recipe, store: Store, done: Mapping[Chunk, Tally]) -> Simulation:
    ordered = sorted(done.items(), key=lambda item: item[0].index)
    tallies = [tally for _, tally in ordered]
    if not (events := sum(tally.events for tally in tallies)):
        store.remove()
        raise BnessError(
            f"{recipe.source.name}: none of {recipe.events:,} events passed the shower."
        )
    weight = sum(tally.sum_of_weights for tally in tallies)
    cross_section = recipe.source.cross_section(tallies)
    matching = recipe.source.matching.name if isinstance(recipe.source, LheSource) else None
    totals: dict[str, object] = {"sum_of_weights": weight, "cross_section": cross_section}
    if matching:
        totals["matching"] = matching
    if notes := [*recipe.notes, *dict.fromkeys(note for tally in tallies for note in tally.notes)]:
        totals["notes"] = notes
    for note in notes:
        _log.warning(note)
    jets = store.join(ordered, totals)
    algorithm = str(algorithm_of(recipe.detector.jets))
    return Simulation(
        path=store.output,
        events=events,
        jets=jets,
        sum_of_weights=weight,
        cross_section=cross_section,
        jet_algorithm=algorithm,
        offered=recipe.events,
        matching=matching,
    )


def _run(
    runs: Mapping[Path, Recipe],
    runner: Runner,
    inputs: Iterable[object] = (),
    overwrite: bool = False,
    resumable: bool = True,
) -> list[Simulation]:
    """Write each run's events to its path. All have the same hard collisions."""
    with ExitStack() as stack:
        stores = []
        for path, run in runs.items():
            if path.suffix != ".parquet" and not path.is_dir():
                raise BnessError(
                    f"{path}: events are written as Parquet. End the name in .parquet."
                )
            kind = outputs.SIMULATED_EVENTS
            stack.enter_context(claimed(path, inputs, kind=kind, overwrite=overwrite))
            stores.append(Store(path, run, overwrite))
        done: dict[Chunk, Tally] = {}
        try:
            _fill(list(runs.values()), stores, runner, done)
        except BaseException:
            if done and resumable:
                _log.warning(
                    f"{sum(chunk.size for chunk in done):,} finished events are kept in "
                    f"{stores[0].folder}. The same command goes on from there."
                )
            raise
        return [_joined(run, store, done) for run, store in zip(runs.values(), stores, strict=True)]
