"""A Kalman filter for a track's offset from a reference helix, in one projection.

The offset is a parabola in the transverse path. Across the field all three of its terms are free.
Along the field it is a line, whose curvature is known to be 0.
"""

from typing import NamedTuple

from bness.reco.jit import exact_inner_kernel


class Estimate(NamedTuple):
    """An offset, its slope and its curvature, and their covariance."""

    offset: float
    slope: float
    bend: float
    v00: float
    v01: float
    v02: float
    v11: float
    v12: float
    v22: float


@exact_inner_kernel
def unknown(curved: bool) -> Estimate:
    """So wide that the first hits decide everything."""
    return Estimate(0.0, 0.0, 0.0, 1e6, 0.0, 0.0, 1.0, 0.0, 1e-6 if curved else 0.0)


@exact_inner_kernel
def moved(state: Estimate, step: float, kick2: float) -> Estimate:
    """The estimate after `step` mm, where material adds `kick2` to the slope's variance."""
    half = 0.5 * step * step
    c0 = state.v00 + step * state.v01 + half * state.v02
    c1 = state.v01 + step * state.v11 + half * state.v12
    c2 = state.v02 + step * state.v12 + half * state.v22
    v12 = state.v12 + step * state.v22
    return Estimate(
        state.offset + step * state.slope + half * state.bend,
        state.slope + step * state.bend,
        state.bend,
        c0 + step * c1 + half * c2,
        c1 + step * c2,
        c2,
        state.v11 + step * (state.v12 + v12) + kick2,
        v12,
        state.v22,
    )


@exact_inner_kernel
def updated(state: Estimate, hit: float, variance: float) -> Estimate:
    """The estimate after a measurement of the offset."""
    weight = 1.0 / (state.v00 + variance)
    weighted_residual = (hit - state.offset) * weight
    kept = variance * weight
    return Estimate(
        state.offset + state.v00 * weighted_residual,
        state.slope + state.v01 * weighted_residual,
        state.bend + state.v02 * weighted_residual,
        state.v00 * kept,
        state.v01 * kept,
        state.v02 * kept,
        state.v11 - state.v01 * state.v01 * weight,
        state.v12 - state.v01 * state.v02 * weight,
        state.v22 - state.v02 * state.v02 * weight,
    )
