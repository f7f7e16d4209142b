"""Track columns as the two blocks that kernels take, and their move to another point.

``helix`` has a row for each of `HELIX` and a column for each track. ``spread`` has a row for
each of `ERRORS` and then of `CORRELATIONS`. What a file lacks is 0: exact, or uncorrelated.
"""

import math

import numpy as np

from bness.events.model import CORRELATIONS, ERRORS, Columns
from bness.reco.helix import closest_approach, curvature, transport, wrap
from bness.reco.jit import filling_kernel, inner_kernel
from bness.reco.members import Backend, Tensor
from bness.support.arrays import Array

SPREAD = ERRORS + CORRELATIONS
KINEMATICS = ("pt", "eta", "phi", "charge", "d0", "z0")


@np.errstate(all="ignore")
def cot_theta(eta: Tensor, xp: Backend = np) -> Tensor:
    """NumPy's own sinh is ten times slower."""
    rise = xp.exp(eta)
    return (rise - 1.0 / rise) / 2.0


def pack_helix(tracks: Columns) -> Array:
    """The ``helix`` block."""
    helix = np.empty((5, len(tracks["pt"])))
    helix[0] = tracks["d0"]
    helix[1] = tracks["phi"]
    helix[3] = tracks["z0"]
    with np.errstate(all="ignore"):
        helix[2] = tracks["charge"] / tracks["pt"]
        helix[4] = cot_theta(tracks["eta"])
    return helix


def pack_spread(tracks: Columns) -> Array:
    """The ``spread`` block."""
    spread = np.zeros((len(SPREAD), len(tracks["d0_err"])), np.float32)
    for row, name in zip(spread, SPREAD, strict=True):
        if name in tracks:
            row[:] = tracks[name]
    return spread


def usable(tracks: Columns) -> Array:
    """False for a track with a NaN, no charge, or errors that no measurement can have."""
    good: Array = (tracks["charge"] != 0) & (tracks["pt"] > 0)
    good &= (tracks["d0_err"] > 0) & (tracks["z0_err"] > 0)
    for name in tracks.keys() & {*KINEMATICS, *SPREAD}:
        good &= np.isfinite(tracks[name])
    for name in tracks.keys() & {"phi_err", "qpt_err", "cot_err"}:
        good &= tracks[name] >= 0
    for name in tracks.keys() & set(CORRELATIONS):
        good &= np.abs(tracks[name]) <= 1.001
    return good


@inner_kernel
def load_track(helix: Array, spread: Array, i: int, par: Array, cov: Array) -> None:
    """Copy track `i` into a parameter vector and a 5 by 5 covariance."""
    row = 5
    for a in range(5):
        par[a] = helix[a, i]
        error = float(spread[a, i])
        cov[a, a] = error * error
        for b in range(a + 1, 5):
            cov[a, b] = cov[b, a] = error * spread[b, i] * spread[row, i]
            row += 1


def moved_to(tracks: Columns, offsets: Array, points: Columns, field: Array) -> Columns:
    """Tracks about each event's point ``x, y, z``, which is given in their present frame.

    Errors follow where the tracks have angular errors. Without those, a move of a few mm along
    the beam and a fraction of a mm across it leaves them as they are.
    """
    position = np.column_stack([points[axis] for axis in "xyz"]).astype(np.float64)
    field = field.astype(np.float64)
    if "phi_err" not in tracks or "cot_err" not in tracks:
        moved = {
            name: tracks[name].astype(np.result_type(tracks[name], np.float32))
            for name in ("d0", "phi", "z0")
        }
        with np.errstate(all="ignore"):
            qpt = (tracks["charge"] / tracks["pt"]).astype(np.float32, copy=False)
        _shift(
            moved["d0"], moved["phi"], moved["z0"], qpt, *directions(tracks),
            offsets, position, field,
        )  # fmt: skip
        return tracks | moved
    helix = pack_helix(tracks)
    spread = pack_spread(tracks)
    _move(helix, spread, offsets, position, field, np.zeros((5, 5, 8)))
    errors = {name: row for name, row in zip(SPREAD, spread, strict=True) if name in tracks}
    return tracks | {"d0": helix[0], "phi": helix[1], "z0": helix[3]} | errors


def directions(tracks: Columns) -> tuple[Array, Array, Array]:
    """sin(phi), cos(phi) and cot(theta) in single precision, which NumPy computes far faster."""
    phi, eta = (tracks[name].astype(np.float32, copy=False) for name in ("phi", "eta"))
    with np.errstate(all="ignore"):
        return np.sin(phi), np.cos(phi), cot_theta(eta)


@filling_kernel
def _shift(
    d0: Array,
    phi: Array,
    z0: Array,
    qpt: Array,
    sin: Array,
    cos: Array,
    cot: Array,
    offsets: Array,
    position: Array,
    field: Array,
) -> None:
    for event in range(len(offsets) - 1):
        x = position[event, 0]
        y = position[event, 1]
        z = position[event, 2]
        for i in range(offsets[event], offsets[event + 1]):
            rho = curvature(float(qpt[i]), field[event])
            along = x * cos[i] + y * sin[i]
            across = y * cos[i] - x * sin[i] - d0[i]
            new_d0, path = closest_approach(rho, along, across)
            new_z0 = z0[i] + cot[i] * path - z
            if not math.isnan(new_d0 + new_z0):
                d0[i] = new_d0
                phi[i] = wrap(phi[i] + rho * path)
                z0[i] = new_z0


@filling_kernel
def _move(
    helix: Array, spread: Array, offsets: Array, position: Array, field: Array, scratch: Array
) -> None:
    """`scratch` is five blocks of 5 by 8 zeros."""
    par = scratch[0, 0]
    new = scratch[1, 0]
    cov = scratch[2]
    jacobian = scratch[3]
    half = scratch[4]
    for event in range(len(offsets) - 1):
        x = position[event, 0]
        y = position[event, 1]
        z = position[event, 2]
        for i in range(offsets[event], offsets[event + 1]):
            for a in range(5):
                par[a] = helix[a, i]
            transport(par, field[event], x, y, z, new, jacobian)
            if math.isnan(new[0] + new[3]):
                continue  # A bad track keeps its direction, so that its jet can report it.
            helix[0, i] = new[0]
            helix[1, i] = wrap(new[1])
            helix[3, i] = new[3]
            if not (spread[0, i] > 0 and spread[3, i] > 0):
                continue
            if not (spread[1, i] >= 0 and spread[2, i] >= 0 and spread[4, i] >= 0):
                continue
            if spread[1, i] + spread[2, i] + spread[4, i] == 0:
                continue  # Rounding would give exact angles tiny errors, and wild correlations.
            load_track(helix, spread, i, par, cov)
            _product(jacobian, cov, half)
            _product(jacobian, half, cov)
            row = 5
            for a in range(5):
                spread[a, i] = math.sqrt(cov[a, a])
                for b in range(a + 1, 5):
                    scale = math.sqrt(cov[a, a] * cov[b, b])
                    spread[row, i] = cov[a, b] / scale if scale > 0 else 0.0
                    row += 1


@inner_kernel
def _product(left: Array, right: Array, out: Array) -> None:
    """out = left @ right.T over the first five rows and columns."""
    for a in range(5):
        for b in range(5):
            total = 0.0
            for c in range(5):
                total += left[a, c] * right[b, c]
            out[a, b] = total
