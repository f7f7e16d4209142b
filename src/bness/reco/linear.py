"""The 3 by 3 solve of both vertex fits. Numba's own would need LAPACK and compile for seconds."""

from bness.reco.jit import inlined
from bness.support.arrays import Array


@inlined
def add_measurement(
    normal: Array, gradient: Array, dx: float, dy: float, dz: float, residual: float, weight: float
) -> None:
    """Add one linear measurement, with derivatives (dx, dy, dz), to the normal equations."""
    normal[0, 0] += weight * dx * dx
    normal[0, 1] += weight * dx * dy
    normal[0, 2] += weight * dx * dz
    normal[1, 1] += weight * dy * dy
    normal[1, 2] += weight * dy * dz
    normal[2, 2] += weight * dz * dz
    gradient[0] += weight * dx * residual
    gradient[1] += weight * dy * residual
    gradient[2] += weight * dz * residual


@inlined
def solve(normal: Array, gradient: Array, solution: Array, inverse: Array) -> bool:
    """Solve and invert the normal equations, and clear them. False if they are singular."""
    a, b, c = normal[0, 0], normal[0, 1], normal[0, 2]
    d, e, f = normal[1, 1], normal[1, 2], normal[2, 2]
    determinant = a * (d * f - e * e) + b * (c * e - b * f) + c * (b * e - c * d)
    scale = 1.0 / determinant
    inverse[0, 0] = (d * f - e * e) * scale
    inverse[1, 1] = (a * f - c * c) * scale
    inverse[2, 2] = (a * d - b * b) * scale
    inverse[0, 1] = inverse[1, 0] = (c * e - b * f) * scale
    inverse[0, 2] = inverse[2, 0] = (b * e - c * d) * scale
    inverse[1, 2] = inverse[2, 1] = (b * c - a * e) * scale
    for i in range(3):
        solution[i] = (
            inverse[i, 0] * gradient[0] + inverse[i, 1] * gradient[1] + inverse[i, 2] * gradient[2]
        )
    for i in range(3):
        gradient[i] = normal[i, 0] = normal[i, 1] = normal[i, 2] = 0.0
    return bool(determinant > 1e-14 * (a + d) * (a + d) * (a + d + f))
