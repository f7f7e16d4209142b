"""`bness simulate`, and the commands that install its optional parts."""

from pathlib import Path
from typing import Annotated

import typer

from bness.cli.options import Overwrite, shared_options
from bness.support.runner import Runner

Process = Annotated[
    str | None,
    typer.Option(metavar="P", help="A name, such as ttbar or qcd-tev, or a Pythia file."),
]
Lhe = Annotated[Path | None, typer.Option(metavar="FILE", help="Shower the events of an LHE file.")]
HepMC = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Take the events from a HepMC file.")
]
Seed = Annotated[int, typer.Option(metavar="S", help="Give independent samples different seeds.")]
Engine = Annotated[
    str | None,
    typer.Option(metavar="fast|geant4", help="By default geant4 if the detector has [pixels]."),
]
Pileup = Annotated[
    float | None,
    typer.Option(metavar="MU", help="Mean number of other collisions, in place of the detector's."),
]
MinJetPt = Annotated[
    float | None, typer.Option(metavar="GEV", help="The jet threshold, in place of the detector's.")
]
Jets = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Such as antikt0.8 or durham4, in place of the detector's."),
]
Decays = Annotated[
    str, typer.Option(metavar="generator|evtgen", help="What decays B and charm hadrons.")
]
Tracking = Annotated[
    str, typer.Option(metavar="parametric|acts", help="acts fits the tracks to Geant4's hits.")
]
Pythia = Annotated[
    list[str] | None,
    typer.Option(metavar="COMMAND", help="A further Pythia command. May be repeated."),
]
Events = Annotated[
    int | None, typer.Option(metavar="N", help="How many. From a file, all by default.")
]


def register(app: typer.Typer) -> None:
    @app.command()
    @shared_options
    def simulate(
        *,
        process: Process = None,
        lhe: Lhe = None,
        hepmc: HepMC = None,
        detector: Annotated[
            str, typer.Option(metavar="D", help="A preset (see `bness detectors`) or a TOML file.")
        ],
        events: Events = None,
        seed: Seed = 0,
        output: Annotated[
            Path, typer.Option("--output", "-o", metavar="OUT.parquet", help="The file to write.")
        ],
        engine: Engine = None,
        pileup: Pileup = None,
        min_jet_pt: MinJetPt = None,
        jets: Jets = None,
        decays: Decays = "generator",
        tracking: Tracking = "parametric",
        hepmc_weight: Annotated[
            str | None, typer.Option(metavar="NAME", help="A weight other than the nominal one.")
        ] = None,
        pythia: Pythia = None,
        no_truth: Annotated[
            bool, typer.Option("--no-truth", help="Leave out the labels, as in collision data.")
        ] = False,
        overwrite: Overwrite = False,
        runner: Runner,
    ) -> None:
        """Simulate collisions in a detector, and write the events.

        A stopped run goes on when the same command is given again.
        """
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
            jets=jets,
            lhe=lhe,
            hepmc=hepmc,
            hepmc_weight=hepmc_weight,
            decays=decays,
            tracking=tracking,
            truth=not no_truth,
            overwrite=overwrite,
            runner=runner,
        )
        print(made)

    @app.command("install-geant4")
    def install_geant4() -> None:
        """Fetch the data sets that the Geant4 engine needs.

        They come from conda-forge (330 MB), unless they are there already.
        """
        from bness.simulation.geant4.data import install_geant4

        print(f"Geant4's data sets are in {install_geant4()}")

    @app.command("install-evtgen")
    def install_evtgen() -> None:
        """Fetch EvtGen, which --decays evtgen needs.

        It comes from conda-forge (45 MB), unless it is there already.
        """
        from bness.simulation.generators.evtgen.install import install_evtgen

        print(f"EvtGen is in {install_evtgen()}")
