"""The primary vertex and the beam spot, fitted from tracks that are given about the origin."""

import math
from dataclasses import dataclass

import numpy as np

from bness.events.model import Columns
from bness.reco.jit import kernel
from bness.reco.linear import add_measurement, solve
from bness.reco.tracks import usable
from bness.support.arrays import Array

_SEEDS = 6
_CHI2_CUT = 9.0
_NO_IDEA_OF_Z = 100.0
_COOLING = np.array([16.0, 4.0, 1.0, 1.0])
_SLOW_COOLING = np.array([4096.0, 1024.0, 256.0, 64.0, 16.0, 4.0, 2.0, 1.0, 1.0])


@dataclass(frozen=True)
class BeamSpot:
    """Where the beams cross, in the transverse plane. The default is an LHC-sized spot at 0."""

    x: float = 0.0
    y: float = 0.0
    width: float = 0.01
    height: float | None = None
    """Its size in y, if that is not `width`: the beams of electron colliders are flat."""


def fit_primary_vertices(
    tracks: Columns, offsets: Array, beam: BeamSpot, seed_z: Array | None = None
) -> Columns:
    """Each event's ``x, y, z, xy_err, z_err``, by an adaptive fit with the beam as a constraint.

    Among several collisions it starts from `seed_z`, or where that is NaN from the one whose
    tracks have the most pT^2.
    """
    good = usable(tracks)
    with np.errstate(all="ignore"):
        columns = (
            np.where(good, tracks["pt"], 0),
            np.sin(tracks["phi"]),
            np.cos(tracks["phi"]),
            np.sinh(tracks["eta"]),
            *(tracks[name] for name in ("d0", "z0", "d0_err", "z0_err")),
        )
    seeds = np.full(len(offsets) - 1, np.nan) if seed_z is None else seed_z.astype(np.float64)
    cooling = _COOLING if beam.width < 0.05 else _SLOW_COOLING
    block = np.array(columns, np.float32)
    width = max(beam.width, 1e-4)
    found = _fit(block, offsets, beam.x, beam.y, width, beam.height or width, seeds, cooling)
    return dict(zip(("x", "y", "z", "xy_err", "z_err"), found, strict=True))


def find_beam_spot(tracks: Columns, offsets: Array) -> BeamSpot:
    """The beam spot of these events, from vertices fitted without one.

    The answer is the default spot unless the events rule that out, so that a skim of a file
    gets the same vertices as the whole file.
    """
    free = fit_primary_vertices(tracks, offsets, BeamSpot(width=2.0))
    sharp = free["xy_err"] < 0.1
    if not sharp.any():
        return BeamSpot()
    points = np.column_stack([free["x"][sharp], free["y"][sharp]])
    centre = np.median(points, axis=0)
    scatter = float(np.median(np.abs(points - centre))) / 0.6745
    error = float(np.median(free["xy_err"][sharp]))
    # Among a handful of events, a B decay may have been taken for the collision.
    doubt = 1.0 / len(points)
    width = math.sqrt(max(scatter**2 - (1.5 * error) ** 2, 0))
    if np.abs(centre).max() < 0.01 + doubt and width < 0.015 + doubt:
        return BeamSpot()
    return BeamSpot(float(centre[0]), float(centre[1]), max(width, BeamSpot.width))


@kernel
def _seed(block: Array, start: int, stop: int, x: float, y: float, width: float) -> float:
    """The z0, among the hardest tracks from the beam line, with the most pT^2 near it."""
    best_z, best, ceiling = 0.0, 0.0, math.inf
    for _ in range(_SEEDS):
        hardest, pt = -1, 0.0
        for i in range(start, stop):
            if pt < block[0, i] < ceiling:
                miss = block[4, i] + x * block[1, i] - y * block[2, i]
                if miss * miss < _CHI2_CUT * (block[6, i] ** 2 + width * width):
                    hardest, pt = i, block[0, i]
        if hardest < 0:
            break
        ceiling, total, mean, norm = pt, 0.0, 0.0, 0.0
        for i in range(start, stop):
            variance = block[7, i] ** 2 + block[7, hardest] ** 2 + width * width
            if block[0, i] > 0 and (block[5, i] - block[5, hardest]) ** 2 < 4.0 * variance:
                miss = block[4, i] + x * block[1, i] - y * block[2, i]
                if miss * miss < _CHI2_CUT * (block[6, i] ** 2 + width * width):
                    # A vague z0 agrees with every collision, and must not win by that.
                    total += min(block[0, i], 10.0) ** 2 / (1.0 + variance)
                    mean += block[5, i] / block[7, i] ** 2
                    norm += 1.0 / block[7, i] ** 2
        if total > best:
            best_z, best = mean / norm, total
    return best_z


@kernel
def _fit(
    block: Array,
    offsets: Array,
    x0: float,
    y0: float,
    width: float,
    height: float,
    seeds: Array,
    cooling: Array,
) -> Array:
    found = np.empty((5, len(seeds)))
    normal, inverse = np.zeros((3, 3)), np.zeros((3, 3))
    gradient, step = np.zeros(3), np.zeros(3)
    for event in range(len(seeds)):
        start, stop = offsets[event], offsets[event + 1]
        x, y, z = x0, y0, seeds[event]
        if math.isnan(z):
            z = _seed(block, start, stop, x, y, width)
        for temperature in cooling:
            add_measurement(normal, gradient, 1.0, 0.0, 0.0, x0 - x, width**-2)
            add_measurement(normal, gradient, 0.0, 1.0, 0.0, y0 - y, height**-2)
            add_measurement(normal, gradient, 0.0, 0.0, 1.0, 0.0, _NO_IDEA_OF_Z**-2)
            for i in range(start, stop):
                if block[0, i] == 0:
                    continue
                sin, cos, cot = float(block[1, i]), float(block[2, i]), float(block[3, i])
                across = block[4, i] + x * sin - y * cos
                along = block[5, i] - z + cot * (x * cos + y * sin)
                w_across, w_along = 1.0 / block[6, i] ** 2, 1.0 / block[7, i] ** 2
                ratio = (across**2 * w_across + along**2 * w_along) / (_CHI2_CUT * temperature)
                if ratio < 4.0:
                    share = 1.0 / (1.0 + ratio**4)
                    add_measurement(normal, gradient, -sin, cos, 0.0, across, share * w_across)
                    add_measurement(
                        normal, gradient, -cot * cos, -cot * sin, 1.0, along, share * w_along
                    )
            solve(normal, gradient, step, inverse)  # The constraints keep it regular.
            x, y, z = x + step[0], y + step[1], z + step[2]
        found[0, event], found[1, event], found[2, event] = x, y, z
        found[3, event] = math.sqrt(0.5 * (inverse[0, 0] + inverse[1, 1]))
        found[4, event] = math.sqrt(inverse[2, 2])
    return found
