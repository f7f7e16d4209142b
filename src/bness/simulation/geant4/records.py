"""The rows that pass between bness and its Geant4 process, in GeV and mm about the origin."""

import numpy as np

_MOTION = [(name, np.float64) for name in ("x", "y", "z", "px", "py", "pz")]

PRIMARY = np.dtype([("pdg", np.int64), ("charge", np.float64), *_MOTION, ("length", np.float64)])
"""A particle to inject. A finite length makes it a stand-in, which stops after that path."""

DEPOSIT = np.dtype([("layer", np.int8), ("pixel", np.int32), ("mev", np.float32)])
"""The energy left in one pixel, before any threshold."""

CHARGED = np.dtype(
    [("row", np.int32), ("pdg", np.int32), ("charge", np.int8), *_MOTION, ("end", np.float64)]
)
"""A charged particle as it was born, and the radius where it ended: infinite if it got out.

``row`` is its place among the event's primaries, or -1 if Geant4 made it.
"""

MIN_TRACK_ENERGY = 0.1
"""Charged particles with less kinetic energy are not reported."""
