"""`bness tag`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bness.cli.options import MODEL_HELP, Inputs, shared_options
from bness.support.runner import Runner

if TYPE_CHECKING:
    from bness.readers.source import ReadOptions
    from bness.workflows.tag import Summary

_REMARKS = {
    "NO_TRACKS": "have no selected track",
    "BAD_TRACKS": "had a bad track dropped",
    "TRUNCATED": "have more tracks or hits than the model takes",
    "NOT_JUDGED": "could not be judged, and have the lowest score",
    "BAD_JET": "have an impossible momentum, and the lowest score",
}


def print_summary(summary: "Summary") -> None:
    statuses = {status.name: count for status, count in summary.statuses.items()}
    print(f"Tagged {summary.jets:,} jets in {summary.events:,} events with {summary.model}.")
    if summary.passed:
        print(
            "Passing: " + ", ".join(f"{n:,} at {name}" for name, n in summary.passed.items()) + "."
        )
    print(f"{statuses['OUT_OF_RANGE']:,} jets lie outside the model's training range.")
    for name, remark in _REMARKS.items():
        if statuses[name]:
            print(f"{statuses[name]:,} jets {remark}.")
    if summary.bad_tracks:
        print(f"{summary.bad_tracks:,} bad tracks were dropped (NaN, or an impossible error).")


def register(app: typer.Typer) -> None:
    @app.command()
    @shared_options
    def tag(
        inputs: Inputs,
        output: Annotated[
            Path,
            typer.Option(
                "--output", "-o", metavar="OUT", help="A .parquet, .root, .h5 or .csv file."
            ),
        ],
        model: Annotated[str | None, typer.Option(metavar="M", help=MODEL_HELP)] = None,
        *,
        options: "ReadOptions",
        runner: Runner,
    ) -> None:
        """Score every jet, and write a row for each."""
        from bness.taggers.catalogue import DEFAULT_MODEL
        from bness.workflows.tag import tag

        print_summary(tag(inputs, output, model or DEFAULT_MODEL, options=options, runner=runner))
        print(f"Wrote {output}")
