"""Libraries of pile-up and of test muons, which are simulated once and then kept in the cache."""

import hashlib
import json
import logging
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from bness.events.model import Columns
from bness.simulation.fingerprint import simulation_fingerprint
from bness.support.errors import BnessError
from bness.support.files import cache_folder, whole_file

_EVENTS = {"pileup": "collisions for pile-up", "readout": "muons that test the readout"}


def kept_library(
    decisive: Sequence[object], count: int, simulate: Callable[[], Columns], kind: str = "pileup"
) -> Columns:
    """The arrays of so many events. `decisive` holds all else that decides them, as JSON."""
    key = json.dumps([simulation_fingerprint(), count, *decisive], sort_keys=True)
    path = cache_folder() / kind / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.npz"
    with (
        suppress(OSError, EOFError, ValueError, zipfile.BadZipFile),
        path.open("rb") as file,
        np.load(file) as stored,
    ):
        return dict(stored)
    logging.getLogger("bness").info(
        "Simulating %d %s, once. They are kept in %s.", count, _EVENTS[kind], path.parent
    )
    arrays = simulate()
    with suppress(OSError, BnessError), whole_file(path) as partial, partial.open("wb") as new:
        np.savez(new, **arrays)  # type: ignore[arg-type]
    return arrays
