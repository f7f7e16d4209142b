"""What a new user and a notebook meet: the first run after an install, and calls on few events.

All times are CPU seconds on one core, and each pair is timed in turns. It needs
BNESS_REFERENCE_DATA.
"""

import logging
import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from tagging import best_time, one_core, timed

import bness

DELPHES = Path(os.environ["BNESS_REFERENCE_DATA"]) / "delphes"
IMPORTS = "import awkward, uproot, numba, onnxruntime, pyarrow"
TURNS = 3
EVENTS = 3000
EVENTS_IN_CALL = 20


def first_and_second(*arguments):
    """`bness tag` with no compiled kernel and no cached graph, and then again."""
    with tempfile.TemporaryDirectory() as folder:
        command = ("-m", "bness", "tag", *arguments, "-o", f"{folder}/jets.parquet")
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=folder, XDG_CACHE_HOME=folder):
            return timed(*command)[1], timed(*command)[1]


def first_runs(name, *options):
    turns = [
        (timed("-c", IMPORTS)[1], *first_and_second(DELPHES / name, *options)) for _ in range(TURNS)
    ]
    floor, first, second = np.median(turns, axis=0)
    print(
        f"tag {' '.join((name, *options))}: {first:.1f} s at first, which is {first / floor:.1f} "
        f"times the imports, and then {second:.1f} s"
    )


def small_calls():
    events = bness.read(DELPHES / "ttbar_pf.root")[:EVENTS]
    model = bness.load_model()

    def in_pieces():
        for start in range(0, EVENTS, EVENTS_IN_CALL):
            model(events[start : start + EVENTS_IN_CALL])

    turns = [(best_time(lambda: model(events), 1), best_time(in_pieces, 1)) for _ in range(5)]
    whole, pieces = np.min(turns, axis=0)
    print(f"Calls of {EVENTS_IN_CALL} events take {pieces / whole:.2f} times as long as one call")


if __name__ == "__main__":
    one_core()
    logging.disable(logging.WARNING)
    first_runs("ttbar_pileup.root")
    first_runs("stock_zprime.root", "--smear", "lhc")
    small_calls()
