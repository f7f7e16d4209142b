"""`bness tag`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bness.cli.options import MODEL_HELP, Inputs, Overwrite, shared_options
from bness.cli.points import Cuts, Signal, cuts_of
from bness.cli.terminal import print_skipped
from bness.support.runner import Runner

if TYPE_CHECKING:
    from bness.io.options import ReadOptions

_OUTPUT = "The form of the output"
_WEIGHTS = "Event weights"


def register(app: typer.Typer) -> None:
    @app.command()
    @shared_options
    def tag(
        inputs: Inputs,
        output: Annotated[
            str,
            typer.Option(
                "--output",
                "-o",
                metavar="OUT",
                help="A .parquet, .root, .h5 or .csv file; or a folder, which gets a file for "
                "each input and keeps those that an earlier run finished.",
            ),
        ],
        model: Annotated[str | None, typer.Option(metavar="M", help=MODEL_HELP)] = None,
        score: Annotated[
            str | None,
            typer.Option(
                metavar="NAME",
                help="A stored score, or an expression of several, in place of a model.",
            ),
        ] = None,
        signal: Signal = None,
        cut: Cuts = None,
        format: Annotated[
            str | None,
            typer.Option(
                metavar="KIND",
                help="The format in a folder: parquet, root, h5 or csv.",
                rich_help_panel=_OUTPUT,
            ),
        ] = None,
        per_track: Annotated[
            bool,
            typer.Option(
                "--per-track", help="Add the results for each track.", rich_help_panel=_OUTPUT
            ),
        ] = False,
        friend: Annotated[
            bool,
            typer.Option(
                "--friend",
                help="Write a ROOT tree with an entry for each event.",
                rich_help_panel=_OUTPUT,
            ),
        ] = False,
        into_delphes: Annotated[
            bool,
            typer.Option(
                "--into-delphes",
                help="Write a copy of a Delphes file with BTag filled.",
                rich_help_panel=_OUTPUT,
            ),
        ] = False,
        calibration: Annotated[
            Path | None,
            typer.Option(
                metavar="PATH",
                help="Add event weights from a calibration's folder, an official correctionlib "
                "file, or a TOML file of assumed factors.",
                rich_help_panel=_WEIGHTS,
            ),
        ] = None,
        correction: Annotated[
            str | None,
            typer.Option(
                metavar="NAME",
                help="The tagger in an official file, such as deepJet.",
                rich_help_panel=_WEIGHTS,
            ),
        ] = None,
        working_point: Annotated[
            list[str] | None,
            typer.Option(
                metavar="NAME",
                help="A point to weigh or to truth-tag, or for the next bit of a Delphes copy.",
                rich_help_panel=_WEIGHTS,
            ),
        ] = None,
        shape: Annotated[
            bool,
            typer.Option(
                "--shape",
                help="Add the weight for the score's whole distribution.",
                rich_help_panel=_WEIGHTS,
            ),
        ] = False,
        truth_tag: Annotated[
            int | None,
            typer.Option(
                metavar="N",
                help="Add each event's chance of N or more tags.",
                rich_help_panel=_WEIGHTS,
            ),
        ] = None,
        seed: Annotated[
            int,
            typer.Option(
                metavar="N",
                help="Seeds the draw of the truth-tagged jets.",
                rich_help_panel=_WEIGHTS,
            ),
        ] = 0,
        overwrite: Overwrite = False,
        *,
        options: "ReadOptions",
        runner: Runner,
    ) -> None:
        """Score every jet, and write a row for each."""
        from bness.workflows.tag.run import tag

        result = tag(
            inputs,
            output,
            model,
            score=score,
            signal=signal,
            cuts=cuts_of(cut),
            format=format,
            per_track=per_track,
            friend=friend,
            into_delphes=into_delphes,
            calibration=calibration,
            correction=correction,
            working_points=working_point or (),
            shape=shape,
            truth_tag=truth_tag,
            seed=seed,
            overwrite=overwrite,
            options=options,
            runner=runner,
        )
        print(result)
        print_skipped(result.skipped)
        if result.outputs == [Path(output).expanduser()]:
            print(f"Wrote {output}")
        else:
            print(f"Files written into {output}: {len(result.outputs):,}.")
