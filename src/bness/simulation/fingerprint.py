"""Which simulation made a stored sample, so that no stale one passes for a new one."""

import hashlib
import json
from importlib.metadata import PackageNotFoundError, version

from bness import __version__

REVISION = 3
"""Raise it in a commit that changes the events of any engine, or the samples of any study."""
_LIBRARIES = ("pythia8mc", "fastjet", "pyhepmc", "geant4-pybind", "pyacts", "numpy")


def _version(library: str) -> str:
    try:
        return version(library)
    except PackageNotFoundError:
        return "absent"


def simulation_fingerprint() -> str:
    """Changes with the release, with `REVISION`, and with the version of a library that it runs.

    A detector is not part of it. Add its ``model_dump()``, which a changed preset changes.
    """
    versions = [__version__, REVISION, *map(_version, _LIBRARIES)]
    return hashlib.sha256(json.dumps(versions).encode()).hexdigest()[:20]
