"""The runs of a scan: one for each layout, all with the same collisions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from bness.detector.description import Detector, load_detector, tracker_of, with_own_pixels
from bness.detector.variants import with_value
from bness.simulation.generators.processes import Process
from bness.simulation.recipe import Recipe
from bness.support.errors import BnessError
from bness.support.files import PathLike
from bness.support.options import Option
from bness.workflows.detectors.survey import MAX_DETECTORS, Detectors, named_detectors
from bness.workflows.simulate.options import RunOptions, make_recipe


def _layouts(detectors: Detectors, vary: tuple[str, Sequence[Any]] | None) -> dict[str, Detector]:
    given = {name: load_detector(one) for name, one in named_detectors(detectors)}
    if vary is None:
        return given
    key, values = vary
    if not 1 <= len(given) * len(values) <= MAX_DETECTORS:
        raise BnessError(
            f"A scan takes from 1 to {MAX_DETECTORS} layouts, and not {len(given) * len(values)}."
        )
    if twice := [value for value in values if list(values).count(value) > 1]:
        raise BnessError(Option("vary"), f" gives {key} the value {twice[0]} twice.")
    return {
        f"{name}, {key.rpartition('.')[2]} = {value}": with_value(detector, key, value)
        for name, detector in given.items()
        for value in values
    }


def _with_beams_of(first: Detector, name: str, detector: Detector) -> Detector:
    """Each keeps its own luminous region and pile-up."""
    if detector.beams.are_leptons != first.beams.are_leptons:
        raise BnessError(
            f"{name}: is built for {detector.beams.particles} beams, and the first detector for "
            f"{first.beams.particles} beams. A scan puts the same collisions through all."
        )
    return detector.changed(beams=first.beams.model_dump(include={"particles", "energy"}))


def as_simulated(run: Recipe) -> Detector:
    """A run's detector, with the tracker that its engine uses."""
    if run.engine == "geant4":
        return with_own_pixels(run.detector)
    return run.detector.model_copy(update={"tracker": tracker_of(run.detector), "pixels": None})


def _refuse_equal_runs(runs: dict[str, Recipe], key: str) -> None:
    simulated = {name: as_simulated(run) for name, run in runs.items()}
    for (name, detector), (other_name, other) in combinations(simulated.items(), 2):
        if detector == other:
            raise BnessError(
                f"'{name}' and '{other_name}' would be the same run, so {key} has no effect. "
                "All layouts have the first one's beams, an option replaces a detector's key, "
                "and Geant4 takes the inner layers from [pixels]."
            )


def runs_of(
    detectors: Detectors,
    vary: tuple[str, Sequence[Any]] | None,
    process: Process | PathLike | None,
    options: RunOptions,
) -> dict[str, Recipe]:
    """By the name of the layout."""
    layouts = _layouts(detectors, vary)
    first = next(iter(layouts.values()))
    runs = {
        name: make_recipe(process, _with_beams_of(first, name, detector), **options)
        for name, detector in layouts.items()
    }
    if len({run.engine for run in runs.values()}) > 1:
        raise BnessError(
            "Only some detectors have [pixels] for Geant4, and a scan uses one engine. Pass ",
            Option("engine", "fast"),
            ", or scan the two kinds apart.",
        )
    if vary:
        _refuse_equal_runs(runs, key=vary[0])
    return runs


def for_training(run: Recipe) -> Recipe:
    """As many other collisions."""
    return replace(run, seed=run.seed + 1)
