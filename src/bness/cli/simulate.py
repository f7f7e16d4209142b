"""`bness simulate` and `bness install-geant4`."""

from pathlib import Path
from typing import Annotated

import typer

from bness.cli.options import shared_options
from bness.support.runner import Runner


def register(app: typer.Typer) -> None:
    @app.command()
    @shared_options
    def simulate(
        *,
        process: Annotated[
            str | None,
            typer.Option(metavar="P", help="A name, such as ttbar or qcd-tev, or a Pythia file."),
        ] = None,
        hepmc: Annotated[
            Path | None, typer.Option(metavar="FILE", help="Take the events from a HepMC file.")
        ] = None,
        detector: Annotated[
            str, typer.Option(metavar="D", help="lhc, cdf, pixel4, or a TOML file.")
        ],
        events: Annotated[
            int | None, typer.Option(metavar="N", help="How many. With --hepmc, all by default.")
        ] = None,
        seed: Annotated[
            int, typer.Option(metavar="S", help="Give independent samples different seeds.")
        ] = 0,
        output: Annotated[
            Path, typer.Option("--output", "-o", metavar="OUT.parquet", help="The file to write.")
        ],
        engine: Annotated[
            str | None,
            typer.Option(metavar="fast|geant4", help="By default geant4 if D has [pixels]."),
        ] = None,
        pileup: Annotated[
            float | None,
            typer.Option(metavar="MU", help="Mean number of other collisions, in place of D's."),
        ] = None,
        min_jet_pt: Annotated[
            float | None, typer.Option(metavar="GEV", help="The jet threshold, in place of D's.")
        ] = None,
        pythia: Annotated[
            list[str] | None,
            typer.Option(metavar="COMMAND", help="A further Pythia command. May be repeated."),
        ] = None,
        no_truth: Annotated[
            bool, typer.Option("--no-truth", help="Leave out the labels, as in collision data.")
        ] = False,
        runner: Runner,
    ) -> None:
        """Make events. A stopped run goes on when the same command is given again."""
        from bness.workflows.simulate import simulate

        made = simulate(
            process,
            detector,
            output,
            events=events,
            seed=seed,
            engine=engine,
            pileup=pileup,
            min_jet_pt=min_jet_pt,
            pythia=pythia or (),
            hepmc=hepmc,
            truth=not no_truth,
            runner=runner,
        )
        print(f"Simulated {made.events:,} events with {made.jets:,} jets.")
        if not made.jets:
            print("No jet passed the detector's threshold. --min-jet-pt lowers it.")
        if made.cross_section is not None:
            print(f"Cross-section: {made.cross_section:.4g} pb.")
        print(f"Wrote {output}")

    @app.command("install-geant4")
    def install_geant4() -> None:
        """Fetch Geant4's data sets from conda-forge (330 MB), unless they are there already."""
        from bness.simulation.geant4.data import install_geant4

        print(f"Geant4's data sets are in {install_geant4()}")
