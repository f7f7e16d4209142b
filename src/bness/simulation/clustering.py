"""Anti-kt jets from generator particles."""

import awkward as ak
import numpy as np

from bness.events.model import Columns
from bness.reco.ancestry import Particles
from bness.support.arrays import Array, offsets_of
from bness.support.errors import require

_INVISIBLE = (12, 14, 16, 1000022, 1000039)
_MAX_ETA = 5.0


def visible(particles: Particles) -> Array:
    """Final particles that a calorimeter or a muon chamber could see."""
    seen: Array = particles.final & ~np.isin(np.abs(particles.pdg), _INVISIBLE)
    return seen & (np.abs(particles.eta) < _MAX_ETA)


def cluster(
    particles: Particles, chosen: Array, radius: float, min_pt: float
) -> tuple[Columns, Array]:
    """Jets of the chosen particles, hardest first: flat pt, eta, phi and mass, and offsets."""
    fastjet = require("fastjet", "sim")
    fastjet._swig.ClusterSequence.set_fastjet_banner_stream(None)
    inputs = ak.unflatten(
        ak.zip(dict(zip(("px", "py", "pz", "E"), particles.momentum[chosen].T, strict=True))),
        np.bincount(particles.event[chosen], minlength=len(particles)),
    )
    definition = fastjet.JetDefinition(fastjet.antikt_algorithm, radius)
    jets = fastjet.ClusterSequence(inputs, definition).inclusive_jets(min_pt)
    jets = jets[ak.argsort(jets["px"] ** 2 + jets["py"] ** 2, ascending=False)]
    px, py, pz, energy = (ak.to_numpy(ak.flatten(jets[name])) for name in ("px", "py", "pz", "E"))
    pt = np.hypot(px, py)
    columns = {
        "pt": pt,
        "eta": np.arcsinh(pz / pt),
        "phi": np.arctan2(py, px),
        "mass": np.sqrt(np.maximum(energy**2 - pt**2 - pz**2, 0)),
    }
    return columns, offsets_of(ak.to_numpy(ak.num(jets)))
