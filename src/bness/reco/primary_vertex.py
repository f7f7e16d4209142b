"""The primary vertex and the beam spot, fitted from tracks that are given about the origin."""

import math
from dataclasses import dataclass

import numpy as np

from bness.events.model import Columns
from bness.reco.jit import inner_kernel, kernel
from bness.reco.linear import add_measurement, solve
from bness.reco.tracks import directions, usable
from bness.support.arrays import Array

_PT, _SIN, _COS, _COT, _D0, _Z0, _D0_WEIGHT, _Z0_WEIGHT = range(8)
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
    block = np.empty((8, offsets[-1]), np.float32)
    with np.errstate(all="ignore"):
        columns = (tracks["pt"], *directions(tracks), tracks["d0"], tracks["z0"])
        weights = (1 / tracks[name] ** 2 for name in ("d0_err", "z0_err"))
        for row, column in zip(block, (*columns, *weights), strict=True):
            row[:] = column
        # With no pT and no weight, a bad track takes no part.
        block[:, np.flatnonzero(~(usable(tracks) & np.isfinite(block.sum(axis=0))))] = 0
    seeds = np.full(len(offsets) - 1, np.nan) if seed_z is None else seed_z.astype(np.float64)
    cooling = _COOLING if beam.width < 0.05 else _SLOW_COOLING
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


@inner_kernel
def _seed(block: Array, start: int, stop: int, x: float, y: float, width: float) -> float:
    """The z0, among the hardest tracks from the beam line, with the most pT^2 near it.

    The other tracks' pT is set to 0.
    """
    pt, sin, cos = block[_PT][start:stop], block[_SIN][start:stop], block[_COS][start:stop]
    d0, d0_weight = block[_D0][start:stop], block[_D0_WEIGHT][start:stop]
    z0, z0_weight = block[_Z0][start:stop], block[_Z0_WEIGHT][start:stop]
    for i in range(len(pt)):
        miss = d0[i] + x * sin[i] - y * cos[i]
        pt[i] *= (miss * miss - _CHI2_CUT * width * width) * d0_weight[i] < _CHI2_CUT
    best_z, best, ceiling = 0.0, 0.0, np.float32(np.inf)
    for _ in range(_SEEDS):
        hardest, top = -1, np.float32(0)
        for i in range(len(pt)):
            if (top < pt[i]) & (pt[i] < ceiling):
                hardest, top = i, pt[i]
        if hardest < 0:
            break
        ceiling, total, mean, norm = top, 0.0, 0.0, 0.0
        centre, own = z0[hardest], 1.0 / z0_weight[hardest] + width * width
        for i in range(len(pt)):
            weight = np.float64(z0_weight[i])
            # The variance of the two tracks' distance is this over the weight.
            scaled = 1.0 + own * weight
            near = (pt[i] > 0) & ((z0[i] - centre) ** 2 * weight < 4.0 * scaled)
            weight = weight if near else np.float64(0)
            capped = pt[i] if pt[i] < 10.0 else 10.0
            # A vague z0 agrees with every collision, and must not win by that.
            total += capped * capped * weight / (weight + scaled)
            mean += z0[i] * weight
            norm += weight
        if total > best:
            best_z, best = mean / norm, total
    return best_z


@inner_kernel
def _add_tracks(
    block: Array,
    start: int,
    stop: int,
    at: tuple[float, float, float],
    cut: float,
    normal: Array,
    gradient: Array,
) -> None:
    """Add both impact parameters of each track, with a share that fades past chi-square `cut`."""
    sines, cosines, cots = block[_SIN][start:stop], block[_COS][start:stop], block[_COT][start:stop]
    d0, d0_weight = block[_D0][start:stop], block[_D0_WEIGHT][start:stop]
    z0, z0_weight = block[_Z0][start:stop], block[_Z0_WEIGHT][start:stop]
    x, y, z = at
    xx = xy = xz = yy = yz = zz = gx = gy = gz = 0.0
    for i in range(len(d0)):
        sin, cos = np.float64(sines[i]), np.float64(cosines[i])
        dx, dy = -cots[i] * cos, -cots[i] * sin
        across, along = d0[i] + x * sin - y * cos, z0[i] - z - dx * x - dy * y
        ratio = (across * across * d0_weight[i] + along * along * z0_weight[i]) / cut
        square = ratio * ratio
        share = 1.0 / (1.0 + square * square) if ratio < 4.0 else 0.0
        a, b = share * d0_weight[i], share * z0_weight[i]
        xx += a * sin * sin + b * dx * dx
        xy += b * dx * dy - a * sin * cos
        yy += a * cos * cos + b * dy * dy
        xz += b * dx
        yz += b * dy
        zz += b
        gx += b * dx * along - a * sin * across
        gy += b * dy * along + a * cos * across
        gz += b * along
    normal[0, 0], normal[0, 1], normal[0, 2] = xx, xy, xz
    normal[1, 1], normal[1, 2], normal[2, 2] = yy, yz, zz
    gradient[0], gradient[1], gradient[2] = gx, gy, gz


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
            _add_tracks(block, start, stop, (x, y, z), _CHI2_CUT * temperature, normal, gradient)
            add_measurement(normal, gradient, 1.0, 0.0, 0.0, x0 - x, width**-2)
            add_measurement(normal, gradient, 0.0, 1.0, 0.0, y0 - y, height**-2)
            add_measurement(normal, gradient, 0.0, 0.0, 1.0, 0.0, _NO_IDEA_OF_Z**-2)
            solve(normal, gradient, step, inverse)  # The constraints keep it regular.
            x, y, z = x + step[0], y + step[1], z + step[2]
        found[0, event], found[1, event], found[2, event] = x, y, z
        found[3, event] = math.sqrt(0.5 * (inverse[0, 0] + inverse[1, 1]))
        found[4, event] = math.sqrt(inverse[2, 2])
    return found
