"""`bness reproduce`."""

from typing import Annotated

import typer

from bness.cli.models import Samples
from bness.cli.options import OutputFolder, Overwrite, shared_options
from bness.support.runner import Runner


def register(app: typer.Typer) -> None:
    @app.command()
    @shared_options
    def reproduce(
        paper: Annotated[
            str, typer.Argument(metavar="STUDY", help="cdf, multiplicity-jump or jump-follow-up.")
        ],
        output: OutputFolder,
        quick: Annotated[
            bool, typer.Option("--quick", help="Small samples, in under 10 minutes.")
        ] = False,
        samples: Samples = None,
        overwrite: Overwrite = False,
        *,
        runner: Runner,
    ) -> None:
        """Remake a paper's figures and tables."""
        from bness.studies.reproduce import reproduce

        reproduce(paper, output, quick=quick, samples=samples, overwrite=overwrite, runner=runner)
        print(f"Wrote {output / 'report.html'}")
