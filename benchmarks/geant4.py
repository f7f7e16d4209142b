"""Jets a second from the Geant4 engine on one core, from Pythia's start to the Parquet file.

    python benchmarks/geant4.py [EVENTS [DETECTOR...]]

The time is CPU time, Geant4's process and its start included. The pile-up library is simulated
once for each detector, before the clock starts.
"""

import os
import sys
import tempfile
from pathlib import Path

import bness
from bness.simulation.child_process import stop

EVENTS = int(sys.argv[1]) if len(sys.argv) > 1 else 500
DETECTORS = sys.argv[2:] or ["pixel4", "pixel-full"]


def cpu_seconds() -> float:
    stop()  # A child's time counts once it has ended.
    return sum(os.times()[:4])


with tempfile.TemporaryDirectory() as scratch:
    output = Path(scratch) / "events.parquet"
    for detector in DETECTORS:
        bness.simulate("qcd-tev", detector, output, events=2, pileup=45, overwrite=True)
        for pileup in (0, 45):
            start = cpu_seconds()
            options = {"events": EVENTS, "pileup": pileup, "overwrite": True}
            rate = bness.simulate("qcd-tev", detector, output, **options).jets / (
                cpu_seconds() - start
            )
            print(f"geant4, {detector}, qcd-tev, pile-up {pileup}: {rate:.0f} jets a second")
