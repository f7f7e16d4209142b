"""Runs the recipe of an origin tagger, stage by stage.

Each stage ends in a model file, from which the next goes on. So a run can stop after any stage,
and go on at another machine with that one file.
"""

import logging
import time
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bness.io.reading import read
from bness.simulation.fingerprint import REVISION
from bness.studies.particles.corpus import corpus
from bness.studies.particles.hard_jets import hard_quark_jets, levelled_in_pt
from bness.studies.particles.recipes import RECIPES, stream_of, with_reference_points
from bness.studies.particles.stages import STAGED_RECIPES, StagedRecipe
from bness.studies.particles.trials import TRIALS
from bness.support.errors import BnessError
from bness.support.runner import Runner
from bness.taggers.base import Tagger
from bness.taggers.job import Job
from bness.taggers.model_file import ModelFile, read_model_file
from bness.taggers.registry import load_model, tagger_of
from bness.taggers.transformer.training.trainer import train

log = logging.getLogger("bness")

_LIBRARIES = ("bness", "jax", "optax", "pythia8mc")


def stage_file(name: str, folder: Path, number: int) -> Path:
    """Where the model is after so many stages."""
    return folder / f"{name}-stage-{number}.bness"


def _latest_stage(name: str, folder: Path, last: int) -> ModelFile | None:
    """The furthest model in the folder. Its card must list the first stages of this recipe."""
    for number in range(last, 0, -1):
        path = stage_file(name, folder, number)
        if path.exists():
            model = read_model_file(path)
            done = [entry["stage"] for entry in model.card.provenance.get("stages", [])]
            if done != [asdict(stage) for stage in STAGED_RECIPES[name].stages[:number]]:
                raise BnessError(f"{path}: was made by another recipe. Move it away.")
            return model
    return None


def _after_stage(name: str, before: ModelFile | None, folder: Path, runner: Runner) -> ModelFile:
    """Train the next stage, and keep its model in the folder."""
    recipe = STAGED_RECIPES[name]
    history = before.card.provenance["stages"] if before else []
    stage = recipe.stages[len(history)]
    output = stage_file(name, folder, len(history) + 1)
    start: Tagger | None = None
    if before:
        start = tagger_of(before)
    elif recipe.start:
        start = load_model(recipe.start)
    files = []
    for maker, count in stage.files.items():
        files += corpus(maker, folder, range(count), runner)
    pace = {"rate": stage.rate, "batches": stage.batches, "retrain": True}
    job = Job(
        kind="origin",
        name=name,
        start=start,
        options=pace if start else {**pace, **recipe.settings},
        output=output,
        epochs=stage.epochs,
        progress=runner.progress,
    )
    began = time.process_time()
    model = train(stream_of(files), job)
    provenance = dict(model.card.provenance)
    losses = [point["validation_loss"] for point in provenance["learning"]["curve"]]
    entry = {
        "stage": asdict(stage),
        "jets": provenance["jets"],
        "validation_loss": {"before": losses[0], "after": min(losses)},
        "cpu_minutes": round((time.process_time() - began) / 60),
        "versions": {library: version(library) for library in _LIBRARIES},
        "simulation": REVISION,
    }
    provenance["stages"] = [*history, entry]
    if before and "started_from" in before.card.provenance:
        provenance["started_from"] = before.card.provenance["started_from"]
    elif before:
        del provenance["started_from"]
    model = model.with_card(provenance=provenance)
    model.save(output)
    return model


def after_stages(name: str, folder: Path, count: int, runner: Runner = Runner()) -> ModelFile:
    """The model after the first `count` stages. Those that the folder holds are not run again."""
    model = _latest_stage(name, folder, count)
    if model:
        log.warning("Going on from stage %d of %s.", len(model.card.provenance["stages"]), name)
    while model is None or len(model.card.provenance["stages"]) < count:
        model = _after_stage(name, model, folder, runner)
    return model


def trial_rates(
    model: Tagger, recipe: StagedRecipe, samples: Path, runner: Runner = Runner()
) -> list[dict[str, Any]]:
    """A model's rates in each of the recipe's trials."""
    rows: list[dict[str, Any]] = []
    for name in recipe.trials:
        trial = TRIALS[name]
        events = read(corpus(name, samples, range(trial.files), runner))
        rows += trial.rates(model, recipe.trial_points, events)
    return rows


def remake(name: str, output: Path, *, runner: Runner, samples: Path) -> None:
    """Run the stages that `samples` lacks, place the working points, and write the model."""
    recipe = STAGED_RECIPES[name]
    model = after_stages(name, samples, len(recipe.stages), runner)
    model = with_reference_points(model, RECIPES[recipe.reference], samples, runner)
    if recipe.levelled_in:
        model = levelled_in_pt(model, hard_quark_jets(recipe.levelled_in, samples, runner))
        model = with_reference_points(model, RECIPES[recipe.reference], samples, runner)
    described = {
        "sample": recipe.sample,
        "weak_points": recipe.weak_points,
        "trials": trial_rates(tagger_of(model), recipe, samples, runner),
        "recipe": f"bness remake {name} -o {name}.bness",
    }
    model.with_card(name=name, provenance=model.card.provenance | described).save(output)
