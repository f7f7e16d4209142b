"""The recipes of `transformer-lhc`, `transformer-tev` and `transformer-fitted`."""

from pathlib import Path
from typing import Any

from bness.studies.jump.fitted import networks
from bness.studies.jump.layouts import PILEUP
from bness.studies.jump.samples import Samples
from bness.studies.particles.corpus import TRACKS, corpus
from bness.studies.recipes.jump import in_pixel4
from bness.studies.recipes.reference_points import lhc_ttbar, with_points_from
from bness.support.runner import Runner
from bness.workflows.train import train

_LHC_FILES = 250
_LHC_EPOCHS = 3
_TEV: dict[str, Any] = {"reads": "both", "epochs": 4, "cone": 0.2, "min_pt": 1.0, "blocks": 2}
_WEAK_POINTS = {
    "transformer-lhc": "It has seen only a parametric detector and Pythia's decays. Below 20 GeV, "
    "above 1 TeV and past pile-up 80 it has few or no examples. Its working points give their "
    "stated rates only in the detector that set them.",
    "transformer-tev": "It knows one ideal barrel, with no noise, gaps or end caps, at one "
    "pile-up. Its tracks come from a parametric model, and not from a fit to its hits.",
    "transformer-fitted": "It learnt from few jets, in one detector without misalignment and at "
    "one pile-up. Its working points are for a spectrum that is flat in pT.",
}


def remake(name: str, output: Path, *, runner: Runner, samples: Path) -> None:
    """Simulate what is missing from `samples`, train, and write the model."""
    if name == "transformer-lhc":
        files = corpus(TRACKS, samples, range(_LHC_FILES), runner)
        scratch = samples / f"{name}.bness"
        tagger = train(
            files, scratch, "transformer", epochs=_LHC_EPOCHS, overwrite=True, runner=runner
        )
        model = with_points_from(tagger, lhc_ttbar(samples, runner), "ttbar, detector lhc")
        summary = "Attention over a jet's tracks, trained over many LHC and e+e- detectors"
        trained_on = "the corpus: ttbar, Z', QCD, Z and ZH, each file in a detector of its own"
    elif name == "transformer-fitted":
        model = networks("both", 0, Samples(samples, runner, quick=False))["fitted"].file
        summary = "Attention over the fitted tracks and pixel hits of TeV jets, in pixel-full"
        trained_on = f"dijets of 0.5 to 4 TeV in pixel-full with ACTS, with pile-up {PILEUP:g}"
    else:
        runs = ("train", "flat_train", "more_flat_train")
        files = [path for run in runs for path in in_pixel4(run, samples, runner)]
        scratch = samples / f"{name}.bness"
        model = train(files, scratch, "transformer", overwrite=True, runner=runner, **_TEV).file
        summary = "Attention over the tracks and pixel hits of TeV jets"
        trained_on = f"QCD and b dijets of 0.7 to 6 TeV in pixel4, with pile-up {PILEUP:g}"
    origin = {
        "sample": trained_on,
        "remake": f"bness remake {name} -o {name}.bness",
        "weak_points": _WEAK_POINTS[name],
    }
    provenance = model.card.provenance | origin
    model.with_card(name=name, summary=summary, provenance=provenance).save(output)
