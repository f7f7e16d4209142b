"""`bness detectors` and `bness scan`."""

from pathlib import Path
from typing import Annotated

import typer

from bness.cli import simulate as simulating
from bness.cli.options import MODEL_HELP, OutputFolder, Overwrite, shared_options
from bness.cli.points import Backgrounds, Efficiencies, MaxEta, MinPt, Mistags, Signal
from bness.support.errors import BnessError, suggest
from bness.support.runner import Runner


def _detector_file(name: str) -> str:
    from bness.detector import delphes_card
    from bness.detector.description import is_card, presets

    known = presets()
    if is_card(name):
        return delphes_card.detector_file_of_card(name)
    if name not in known:
        raise BnessError(
            f"There is no detector preset '{name}'. {suggest(name, known)} "
            "For a report on a detector file, add -o DIR."
        )
    return known[name].read_text()


def register(app: typer.Typer) -> None:
    @app.command()
    def detectors(
        names: Annotated[
            list[str] | None,
            typer.Argument(
                metavar="[NAME]...", help="Presets, detector files, or Delphes cards (.tcl)."
            ),
        ] = None,
        output: Annotated[
            Path | None,
            typer.Option("--output", "-o", metavar="DIR", help="Write a report on them here."),
        ] = None,
        overwrite: Overwrite = False,
    ) -> None:
        """List, print or draw the detector presets.

        A Delphes card prints as a detector file. With -o, a report shows the trackers' layouts,
        material, hits and resolutions.
        """
        if output is None and not names:
            from bness.detector.description import presets

            print("\n".join(presets()))
        elif output is None and names and len(names) == 1:
            print(_detector_file(names[0]).rstrip())
        else:
            from bness.workflows.detectors.survey import survey

            result = survey(names or [], output, overwrite=overwrite)
            print(result)
            if result.outputs:
                print(f"Wrote {' and '.join(map(str, result.outputs))}")

    @app.command()
    @shared_options
    def scan(
        *,
        detectors: Annotated[
            list[str],
            typer.Argument(
                metavar="DETECTOR...", help="Presets or TOML files. The first is the reference."
            ),
        ],
        output: OutputFolder,
        vary: Annotated[
            str | None,
            typer.Option(
                metavar="KEY=V,V...", help="Such as 'tracker.layers[1].radius=12,14' or field=2,3."
            ),
        ] = None,
        process: simulating.Process = None,
        lhe: simulating.Lhe = None,
        hepmc: simulating.HepMC = None,
        events: Annotated[
            int | None, typer.Option(metavar="N", help="How many: 5,000, or all of a file.")
        ] = None,
        seed: simulating.Seed = 0,
        engine: simulating.Engine = None,
        pileup: simulating.Pileup = None,
        min_jet_pt: simulating.MinJetPt = None,
        jets: simulating.Jets = None,
        decays: simulating.Decays = "generator",
        tracking: simulating.Tracking = "parametric",
        pythia: simulating.Pythia = None,
        model: Annotated[str | None, typer.Option(metavar="M", help=MODEL_HELP)] = None,
        fine_tune: Annotated[
            bool,
            typer.Option("--fine-tune", help="Tune the model to each layout, on other collisions."),
        ] = False,
        signal: Signal = None,
        background: Backgrounds = None,
        min_pt: MinPt = 20.0,
        max_eta: MaxEta = 2.5,
        efficiency: Efficiencies = None,
        mistag: Mistags = None,
        overwrite: Overwrite = False,
        runner: Runner,
    ) -> None:
        """Compare detectors' tagging on the same collisions.

        The samples stay in the folder, so a scan that stopped or grew goes on from them.
        """
        from bness.detector.variants import key_and_values
        from bness.workflows.detectors.scan import scan

        result = scan(
            detectors,
            output,
            process=process,
            vary=None if vary is None else key_and_values(vary),
            model=model,
            fine_tune=fine_tune,
            signal=signal,
            backgrounds=background or (),
            min_pt=min_pt,
            max_eta=max_eta,
            efficiencies=efficiency or (),
            mistags=mistag or (),
            overwrite=overwrite,
            runner=runner,
            lhe=lhe,
            hepmc=hepmc,
            events=events,
            seed=seed,
            engine=engine,
            pileup=pileup,
            min_jet_pt=min_jet_pt,
            jets=jets,
            decays=decays,
            tracking=tracking,
            pythia=pythia or (),
        )
        print(result)
        print(f"Wrote {output / 'report.html'}, {output / 'metrics.json'} and {output / 'figures'}")
