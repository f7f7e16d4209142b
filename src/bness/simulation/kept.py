"""Libraries of pile-up, which are simulated once and then kept in the user's cache."""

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


def kept_library(
    decisive: Sequence[object], count: int, simulate: Callable[[], Columns]
) -> Columns:
    """The arrays of so many collisions. `decisive` holds all else that decides them, as JSON."""
    key = json.dumps([simulation_fingerprint(), count, *decisive], sort_keys=True)
    path = cache_folder() / "pileup" / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.npz"
    with (
        suppress(OSError, EOFError, ValueError, zipfile.BadZipFile),
        path.open("rb") as file,
        np.load(file) as stored,
    ):
        return dict(stored)
    logging.getLogger("bness").info(
        "Simulating %d collisions for pile-up, once. They are kept in %s.", count, path.parent
    )
    arrays = simulate()
    with suppress(OSError, BnessError), whole_file(path) as partial, partial.open("wb") as new:
        np.savez(new, **arrays)  # type: ignore[arg-type]
    return arrays
