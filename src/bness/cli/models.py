"""`bness models` and `bness remake`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bness.cli.options import MODEL_HELP, Overwrite, shared_options
from bness.cli.terminal import print_table
from bness.support.runner import Runner

if TYPE_CHECKING:
    from bness.taggers.base import Tagger

_SHOWN_ELSEWHERE = ("learning", "points_left_out")
_HEADINGS = {"remake": "a new model like it, with other weights"}

Samples = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Keep the simulated samples here, and reuse those there."),
]


def _print_stages(stages: Sequence[Mapping[str, Any]]) -> None:
    rows = [
        (
            number,
            f"{stage['jets']:,}",
            stage["stage"]["epochs"],
            stage["stage"]["rate"],
            stage["cpu_minutes"],
            "{before:.4f} to {after:.4f}".format(**stage["validation_loss"]),
            ", ".join(map(" ".join, stage["versions"].items())),
        )
        for number, stage in enumerate(stages, 1)
    ]
    print_table(("stage", "jets", "epochs", "rate", "CPU minutes", "validation loss", "with"), rows)


def _print_trials(trials: Sequence[Mapping[str, Any]]) -> None:
    def cell(rate: Sequence[float] | None) -> str:
        return f"{100 * rate[0]:.1f} ± {100 * rate[1]:.1f}" if rate else "-"

    names = list(dict.fromkeys(name for trial in trials for name in trial["rates"]))
    rows = [
        (trial["sample"], trial["point"], *(cell(trial["rates"].get(name)) for name in names))
        for trial in sorted(trials, key=lambda trial: trial["point"])
    ]
    print_table(("rates in % for", "at the point", *names), rows)


def _print_model(model: "Tagger") -> None:
    print(model)
    card = model.card
    provenance = dict(card.provenance)
    if "trials" in provenance:
        _print_trials(provenance.pop("trials"))
    if card.kind == "origin" and "stages" in provenance:  # Other cards tell theirs in a sentence.
        _print_stages(provenance.pop("stages"))
    facts = {"fingerprint": model.fingerprint, "classes": [one.name for one in model.classes]}
    facts |= {"needs": sorted(model.needs)} | provenance
    facts |= {f"inputs of {graph}": names for graph, names in card.inputs.items()}
    for name, fact in facts.items():
        if name not in _SHOWN_ELSEWHERE:
            text = ", ".join(map(str, fact)) if isinstance(fact, list) else fact
            heading = _HEADINGS.get(name, name.replace("_", " "))
            print(f"{heading}: {text}")


def _print_inputs(model: "Tagger") -> None:
    from bness.workflows.export.onnx_files import definitions

    if not model.file.graphs:
        print(f"{model.name} is made of cuts, and has no network.")
    for network in model.file.graphs:
        rows = [
            (k, one["unit"], one["definition"]) for k, one in definitions(model, network).items()
        ]
        print_table((f"input of {network}", "unit", "definition"), rows)


def register(app: typer.Typer) -> None:
    @app.command()
    def models(
        model: Annotated[str | None, typer.Argument(metavar="[M]", help=MODEL_HELP)] = None,
        inputs: Annotated[
            bool, typer.Option("--inputs", help="Define each input of the model's networks.")
        ] = False,
    ) -> None:
        """List the shipped models, or show one model's card."""
        from bness.taggers.model_file import read_model_file
        from bness.taggers.registry import DEFAULT_MODEL, PURPOSES, load_model, shipped_models

        if model is not None or inputs:
            (_print_inputs if inputs else _print_model)(load_model(model or DEFAULT_MODEL))
            return
        files = shipped_models()
        rows = [
            (name, purpose, read_model_file(files[name]).card.summary)
            for purpose, names in PURPOSES.items()
            for name in names
        ]
        print_table(("model", "purpose", "summary"), rows)

    @app.command()
    @shared_options
    def remake(
        name: Annotated[str, typer.Argument(metavar="NAME", help="A shipped model.")],
        output: Annotated[
            Path, typer.Option("--output", "-o", metavar="FILE", help="The model file to write.")
        ],
        samples: Samples = None,
        overwrite: Overwrite = False,
        *,
        runner: Runner,
    ) -> None:
        """Train a shipped model again, or one like it."""
        from bness.studies.recipes.registry import remake

        print(remake(name, output, samples=samples, overwrite=overwrite, runner=runner))
        print(f"Wrote {output}")
