"""Jets a second from the Geant4 engine on one core, from Pythia's start to the Parquet file.

The time is CPU time, Geant4's process and its start included. The pile-up library is simulated
once for each detector, before the clock starts.
"""

import os
import sys
import tempfile
from pathlib import Path

import bness
from bness.simulation.geant4.transport import stop

EVENTS = int(sys.argv[1]) if len(sys.argv) > 1 else 1000


def cpu_seconds() -> float:
    stop()  # A child's time counts once it has ended.
    return sum(os.times()[:4])


with tempfile.TemporaryDirectory() as scratch:
    output, rates = Path(scratch) / "events.parquet", []
    bness.simulate("qcd-tev", "pixel4", output, events=2, pileup=45)
    for pileup in (0, 45):
        start = cpu_seconds()
        made = bness.simulate("qcd-tev", "pixel4", output, events=EVENTS, pileup=pileup)
        rates.append(made.jets / (cpu_seconds() - start))
        print(f"geant4, qcd-tev, pile-up {pileup}: {rates[-1]:.0f} jets a second")
    print(f"geant4, rate with pile-up 45 over that without: {rates[1] / rates[0]:.2f}")
