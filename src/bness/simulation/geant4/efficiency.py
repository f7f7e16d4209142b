"""How often each pixel sensor reads out a particle that crosses it, measured with muons."""

from functools import lru_cache

import numpy as np

from bness.detector.pixels import Pixels
from bness.detector.sensors import PixelDisk, PixelLayer
from bness.events.model import Columns
from bness.simulation.geant4.readout import Grid
from bness.simulation.geant4.showers import Rows
from bness.simulation.geant4.transport import PRIMARY, Apparatus, transport
from bness.simulation.kept import kept_library
from bness.support.arrays import Array, parents_of

_MUONS = 2000
"""They are aimed at each sensor in turn, and count for all that they cross."""
_ETA_BINS = 6
_MUON_PT = 1000.0
"""In GeV. Such a muon flies straight."""
_EDGE = 0.1
"""The share of a sensor's range of eta, at its rim, where a muon may miss a tilted stave."""


def _eta_range(sensor: PixelLayer | PixelDisk) -> tuple[float, float]:
    """Where a line from the detector's centre is sure to meet the sensor."""
    if isinstance(sensor, PixelLayer):
        return 0.0, (1 - _EDGE) * float(np.arcsinh(sensor.half_length / sensor.extent[1]))
    low, high = np.arcsinh([sensor.z / sensor.outer_radius, sensor.z / sensor.inner_radius])
    return low + _EDGE * (high - low), high - _EDGE * (high - low)


def muons_for(pixels: Pixels, count: int = _MUONS) -> tuple[Array, Array]:
    """The eta and the `PRIMARY` row of muons that fly straight through the sensors."""
    rng = np.random.default_rng(0)
    ranges = np.resize([_eta_range(sensor) for sensor in pixels.sensors], (count, 2))
    eta = rng.uniform(*ranges.T)
    phi = rng.uniform(-np.pi, np.pi, count)
    rows = np.zeros(count, PRIMARY)
    rows["pdg"] = -13
    rows["charge"] = 1
    rows["length"] = np.inf
    rows["px"] = _MUON_PT * np.cos(phi)
    rows["py"] = _MUON_PT * np.sin(phi)
    rows["pz"] = _MUON_PT * np.sinh(eta)
    # Or all would start on the border between two pixels.
    rows["z"] = rng.uniform(-1, 1, count)
    return eta, rows


def deposits_of(muons: Array, apparatus: Apparatus) -> tuple[Array, Array]:
    """The `DEPOSIT` rows of the muons from `muons_for`, and the muon of each."""

    def simulated() -> Columns:
        shots = list(enumerate(muons[:, None], 1))
        answers = transport(apparatus, shots, ["a muon that tests the readout"] * len(muons))
        deposits, offsets = Rows.of([answer.deposits for answer in answers])
        return {"deposits": deposits, "muon": parents_of(offsets)}

    kept = kept_library(apparatus.built, len(muons), simulated, kind="readout")
    return kept["deposits"], kept["muon"]


def _on_the_line(sensor: PixelLayer | PixelDisk, pixel: Array, muons: Array) -> Array:
    """Which pixels belong to their muon's own cluster, and not to a delta ray's."""
    plane, z = Grid.of(sensor).places(pixel)
    place = np.column_stack([plane.real, plane.imag, z - muons["z"]])
    momentum = np.column_stack([muons["px"], muons["py"], muons["pz"]])
    distance = np.linalg.norm(np.cross(place, momentum), axis=1) / np.linalg.norm(momentum, axis=1)
    along = sensor.pitch_z if isinstance(sensor, PixelLayer) else sensor.pitch_r
    near: Array = distance < max(sensor.pitch_phi, along) + sensor.thickness
    return near


@lru_cache(maxsize=8)
def readout_efficiencies(pixels: Pixels, field: float) -> list[tuple[Array, Array]]:
    """For each sensor, some values of |eta|, and the chance there that a crossing gives a hit.

    It gives one if any pixel of its cluster passes the threshold and is alive. So the chance
    follows the thickness, the pitches, the staves' tilt and the gaps between them.
    """
    eta, muons = muons_for(pixels)
    deposits, muon = deposits_of(muons, Apparatus(pixels, field))
    curves = []
    for number, sensor in enumerate(pixels.sensors):
        fired = (deposits["layer"] == number) & (deposits["mev"] >= pixels.threshold_mev)
        in_cluster = _on_the_line(sensor, deposits["pixel"][fired], muons[muon[fired]])
        cluster_size = np.bincount(muon[fired][in_cluster], minlength=_MUONS)
        chance = 1 - pixels.dead_fraction**cluster_size
        low, high = _eta_range(sensor)
        crossing = np.flatnonzero((low <= eta) & (eta <= high))
        bins = np.array_split(crossing[np.argsort(eta[crossing])], _ETA_BINS)
        middles = np.array([eta[rows].mean() for rows in bins])
        curves.append((middles, np.array([chance[rows].mean() for rows in bins])))
    return curves
