"""The recipes of the jump taggers, and the whole events that the models for `pixel4` learn from."""

from pathlib import Path

from bness.studies.jump.layouts import PILEUP
from bness.studies.jump.realism import SHIPPED_FULL
from bness.studies.jump.samples import Samples
from bness.support.runner import Runner
from bness.workflows.simulate import sample
from bness.workflows.train import train

_RUNS = {
    "train": (("qcd-tev", 3, 76_000), ("bb-tev", 4, 30_000)),
    "flat_train": (("flat-tev", 23, 3_000), ("flat-bb-tev", 24, 3_000)),
    "more_flat_train": (("flat-tev", 43, 8_000), ("flat-bb-tev", 44, 8_000)),
}
"""Processes, seeds and numbers of events."""
_BLIND = "It sees no B hadron that decays inside the first layer or past the last."


def in_pixel4(name: str, samples: Path, runner: Runner) -> list[Path]:
    """A file of QCD events and one of b dijets, with tracks, and with Pythia's decays."""
    return [
        sample(process, "pixel4", samples, events=events, seed=seed, pileup=PILEUP, runner=runner)
        for process, seed, events in _RUNS[name]
    ]


def remake(name: str, output: Path, *, runner: Runner, samples: Path) -> None:
    """Simulate what is missing from `samples`, train, and write the model."""
    if name == SHIPPED_FULL:
        runs = Samples(samples, runner)("forward train")["main"]
        files = [path for run in runs for path in run]
        kind = "jump-ann"
        where = "boosted along the beam, in pixel-full, by EvtGen and Geant4"
        limits = (
            "The detector has no dead modules, misalignment, charge diffusion or Lorentz drift."
        )
    else:
        files = in_pixel4("train", samples, runner)
        kind = name
        where = "in pixel4, by Geant4"
        limits = "The barrel is ideal: no noise, gaps, overlaps, charge diffusion or end caps."
    model = train(files, output, kind, name=name, runner=runner)
    origin = {
        "sample": f"qcd-tev and bb-tev {where} with pile-up {PILEUP:g}",
        "remake": f"bness remake {name} -o {name}.bness",
        "weak_points": f"{_BLIND} {limits}",
    }
    summary = model.card.summary + (" in pixel-full" if name == SHIPPED_FULL else "")
    model.file.with_card(summary=summary, provenance=model.card.provenance | origin).save(output)
