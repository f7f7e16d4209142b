"""The transformer's training loop: a falling learning rate, validation and checkpoints."""

import json
import logging
import math
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bness.support.errors import BnessError
from bness.support.files import whole_file
from bness.support.runner import Progress
from bness.taggers.transformer.graph import to_onnx
from bness.taggers.transformer.training.batches import Batches
from bness.taggers.transformer.training.checks import Trial
from bness.taggers.transformer.training.steps import Learner

log = logging.getLogger("bness")

CHECKPOINT_VERSION = 3
_WARM_UP_STEPS = 30
_MIN_STAGES = 8
_MAX_TIMED_STAGES = 10
_MAX_STEPS_IN_STAGE = 800


@dataclass
class Run:
    """How far a training has come. With the learner's state, this is all that resuming needs."""

    key: str
    """Tells this training's jets and options from any other's."""
    step: int = 0
    seconds: float = 0.0
    best: bytes = b""
    """The graph with the lowest validation loss so far."""
    curve: list[dict[str, Any]] = field(default_factory=list)

    def save(self, path: Path, learner: Learner) -> None:
        header = {"version": CHECKPOINT_VERSION, "key": self.key, "step": self.step}
        with whole_file(path) as partial, partial.open("wb") as file:
            np.savez(
                file,
                *jax.tree.leaves(learner.state),
                header=json.dumps(header | {"curve": self.curve, "seconds": self.seconds}),
                best=np.frombuffer(self.best, np.uint8),
            )

    def resume(self, path: Path, learner: Learner) -> None:
        """Take up the checkpoint. One of another training is refused, since it holds work."""
        remedy = "Delete it to start afresh, or name another output."
        try:
            with path.open("rb") as file, np.load(file) as stored:
                header = json.loads(str(stored["header"]))
                if (header["version"], header["key"]) != (CHECKPOINT_VERSION, self.key):
                    raise BnessError(
                        f"{path}: is the checkpoint of a training with other jets, other options "
                        f"or another version of bness. {remedy}"
                    )
                present, layout = jax.tree.flatten(learner.state)
                leaves = [stored[f"arr_{k}"] for k in range(len(present))]
                self.best = stored["best"].tobytes()
        except BnessError:
            raise
        except (EOFError, KeyError, OSError, TypeError, ValueError, zipfile.BadZipFile):
            raise BnessError(f"{path}: is damaged, or is not a checkpoint. {remedy}") from None
        learner.state = jax.device_put(jax.tree.unflatten(layout, leaves))
        self.step = header["step"]
        self.curve = header["curve"]
        self.seconds = header["seconds"]
        log.warning("Resuming from %s, after %.2g epochs.", path, self.curve[-1]["epoch"])


def fit(
    learner: Learner,
    batches: Batches,
    rate: float,
    validate: Callable[[bytes], Trial],
    key: str,
    checkpoint: Path | None,
    progress: Progress,
    in_step: int,
    minutes: float | None = None,
) -> Run:
    """Train for ``batches.passes`` epochs, in stages that each end with a validation.

    Each step learns from `in_step` batches.
    A run that resumes from its checkpoint ends with the same weights as one that never stopped.
    With `minutes`, the rate falls with the clock wherever that is ahead of the epochs.
    """
    steps = math.ceil(batches.passes * len(batches) / in_step)
    stages = max(_MIN_STAGES, steps // _MAX_STEPS_IN_STAGE)
    if minutes:
        stages = min(stages, _MAX_TIMED_STAGES)
    run = Run(key)

    def done() -> float:
        return min(max(run.step / steps, run.seconds / (60 * minutes) if minutes else 0), 1)

    def end_stage(training_loss: float | None) -> None:
        graph = to_onnx(learner.settings, learner.weights)
        trial = validate(graph)
        if all(trial.loss < point["validation_loss"] for point in run.curve):
            run.best = graph
        epoch = round(batches.passes * run.step / steps, 3)
        point = {"epoch": epoch, "training_loss": training_loss, "validation_loss": trial.loss}
        run.curve.append(point | {"validation_auc": trial.auc})

    if checkpoint and checkpoint.exists():
        run.resume(checkpoint, learner)
    else:
        end_stage(None)
    stream = batches.starting_at(run.step * in_step)
    sums = np.zeros(2)
    started = time.monotonic() - run.seconds
    while (before := done()) < 1:
        warm_up = min(1.0, (run.step + 1) / min(_WARM_UP_STEPS, 1 + steps // 5))
        sums += learner.step(islice(stream, in_step), rate * warm_up * (1 - before))
        if not np.isfinite(sums).all():
            if checkpoint:
                checkpoint.unlink(missing_ok=True)
            raise BnessError("The training diverged, and no model was written. Lower its rate.")
        run.step += 1
        run.seconds = time.monotonic() - started
        if int(done() * stages) > int(before * stages):
            end_stage(round(float(sums[0] / sums[1]), 5))
            sums[:] = 0
            if checkpoint:
                run.save(checkpoint, learner)
        epoch = batches.passes * run.step / steps
        loss = run.curve[-1]["validation_loss"]
        progress("training", done(), f"epoch {epoch:.1f}, validation loss {loss:.4f}")
    return run
