"""The statistics of the joint fit: its minimum, its covariance and its goodness.

The symbols are those of `docs/reference/calibration.md`:

    d    the counts of a term, by cell         x    the parameters
    nu   what the model expects of d           P    their prior covariance
    V    the covariance of d - nu              C    their covariance after the fit
    J    the derivatives of nu by x            A    (V + I)^-1
    F    the information, sum of J' A J        F_noise    the part of F that is only J's noise

The I adds one count's worth of variance to every cell, which keeps V invertible.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import eigh
from scipy.special import chdtrc

from bness.calibration.joint.parameters import Parameters
from bness.calibration.result.factors import Unmeasurable
from bness.calibration.result.joint import Goodness
from bness.support.arrays import Array

_MAX_ITERATIONS = 300
_UNDAMPED_ITERATIONS = 8
_LARGEST_STEP = 0.5
"""In any free parameter, since the model is linear in none of them."""
_SETTLED = 1e-3
"""The length of a last step, in standard deviations."""


@dataclass(frozen=True)
class Linearised:
    """A term at one x."""

    residual: Array
    """d - nu"""
    J: Array
    V: Array


class Term(Protocol):
    """Some counts, and what the model makes of them."""

    name: str
    d: Array

    def nu(self, x: Array) -> Array: ...

    def linearised(self, x: Array) -> Linearised:
        """With V from the simulation, so that the data's fluctuations do not weight themselves."""

    def noise_information(self, x: Array, A: Array) -> Array:
        """F_noise: what the simulation's fluctuations add to J' A J."""

    def pooled_covariance(self, x: Array) -> Array:
        """V from the data and the simulation together, which holds in sparse cells too."""


@dataclass(frozen=True)
class Minimum:
    x: Array
    C: Array
    inverse_H: Array
    """Its column for a nuisance parameter is how far x moves if that one's prior moves by 1.

    So H^-1 = H^-1 (F + P^-1) H^-1 splits into the outer products of those columns and a rest, which
    is statistical (Pinto et al., Eur. Phys. J. C 84 (2024) 593).
    """


def weight_matrix(V: Array) -> Array:
    """A = (V + I)^-1. Negative event weights can leave a direction with a negative variance."""
    variances, directions = np.linalg.eigh(V)
    return np.asarray(directions / (np.abs(variances) + 1) @ directions.T)


def cost(terms: Sequence[Term], weights: Sequence[Array], inverse_prior: Array, x: Array) -> float:
    """-2 ln L = sum of (d - nu)' A (d - nu) + x' P^-1 x"""
    total = x @ inverse_prior @ x
    for term, A in zip(terms, weights, strict=True):
        residual = term.d - term.nu(x)
        total += residual @ A @ residual
    return float(total)


def normal_equations(
    terms: Sequence[Linearised], weights: Sequence[Array], inverse_prior: Array, x: Array
) -> tuple[Array, Array]:
    """H = F + P^-1, and g = sum of J' A (d - nu) - P^-1 x. The Gauss-Newton step is H^-1 g."""
    information = inverse_prior.copy()
    gradient = -inverse_prior @ x
    for term, A in zip(terms, weights, strict=True):
        information += term.J.T @ A @ term.J
        gradient += term.J.T @ (A @ term.residual)
    return information, gradient


def covariance(F: Array, F_noise: Array, inverse_prior: Array, x: Array) -> Array:
    """C = H^-1 (H + 2 F_noise + F_noise M F_noise) H^-1, with H = F + P^-1 and M = x x' + H^-1.

    Chance differences between the simulated flavours' shapes look like information, and each
    further cell adds more. They hold x near 0, as a narrower prior would: the attenuation of
    Fuller, Measurement Error Models (1987), section 1.1. So the fit misses the true x by
    H^-1 (the counts' noise - (P^-1 + F_noise) x). C is the mean square of that, where M stands
    for the true x x'. With an exact simulation C = H^-1.

    >>> unit = np.eye(1)
    >>> [round(covariance(unit, noise * unit, unit, np.zeros(1)).item(), 3) for noise in (0, 1)]
    [0.5, 1.125]
    """
    H = F + inverse_prior
    inverse_H = np.linalg.inv(H)
    # F_noise is an estimate, and in no direction can it be more than all of F.
    whole = F + 1e-9 * np.diag(np.diag(H))
    shares, directions = eigh(F_noise, whole)
    directions = whole @ directions
    F_noise = directions * shares.clip(0, 1) @ directions.T
    M = np.outer(x, x) + inverse_H
    C = inverse_H @ (H + 2 * F_noise + F_noise @ M @ F_noise) @ inverse_H
    return np.asarray((C + C.T) / 2)


def damping(iteration: int) -> int:
    """What divides a step. V follows x, so full steps can circle the minimum for ever."""
    return 1 + (iteration >= _UNDAMPED_ITERATIONS) + iteration // 50


def minimise(terms: Sequence[Term], parameters: Parameters) -> Minimum:
    """Gauss-Newton steps from x = 0, each with V held at its starting point."""
    x = np.zeros(parameters.size)
    inverse_prior = parameters.inverse_prior()
    for iteration in range(_MAX_ITERATIONS):
        linearised = [term.linearised(x) for term in terms]
        if not all(np.isfinite(term.V).all() for term in linearised):
            break
        weights = [weight_matrix(term.V) for term in linearised]
        information, gradient = normal_equations(linearised, weights, inverse_prior, x)
        cost_before = cost(terms, weights, inverse_prior, x)
        try:
            step = np.linalg.solve(information, gradient)
        except np.linalg.LinAlgError:
            break
        length = np.sqrt(abs(step @ gradient))
        if not np.isfinite(cost_before + length):
            break
        step /= max(1, np.abs(step[parameters.free]).max() / _LARGEST_STEP)
        step /= damping(iteration)
        while length > _SETTLED and cost(terms, weights, inverse_prior, x + step) > cost_before:
            step /= 2
            length /= 2
        if length <= _SETTLED:
            noise = [term.noise_information(x, A) for term, A in zip(terms, weights, strict=True)]
            F = information - inverse_prior
            C = covariance(F, np.sum(noise, axis=0), inverse_prior, x)
            return Minimum(x, C, inverse_H=np.linalg.inv(information))
        x = x + step
    raise Unmeasurable(
        "The fit does not settle. Use fewer bins or working points, or more simulated events."
    )


def response(C: Array, inverse_prior: Array) -> Array:
    """R = I - C P^-1: how far each fitted parameter (row) follows each true one (column).

    It is the identity where the data decide, and 0 where the prior does.
    """
    return np.asarray(np.eye(len(C)) - C @ inverse_prior)


def tail_probability(chi2: float, mean: float, variance: float) -> float:
    """That of the scaled chi-squared distribution with these moments (Satterthwaite's).

    >>> round(tail_probability(18.307, mean=10, variance=20), 3)
    0.05
    """
    if mean < 1 or variance <= 0:  # The fit has a parameter for nearly every cell.
        return float(chdtrc(1, chi2))
    scale = variance / (2 * mean)
    return float(chdtrc(mean / scale, chi2 / scale))


def _goodness(chi2: float, mean: float, variance: float) -> Goodness:
    mean = max(mean, 0.0)
    return Goodness(chi2=chi2, ndof=mean, p_value=tail_probability(chi2, mean, variance))


def chi2_moments(
    terms: Sequence[Linearised], weights: Sequence[Array], is_nuisance: Array, C: Array
) -> list[tuple[float, float]]:
    """The mean and the variance of a right model's chi2 after the fit: in all, then by term.

    Take the residuals, times the root of A, and the nuisance parameters as one normal vector. Its
    covariance S is I - A for the cells, and I for the others. With Z its derivatives by x, the fit
    leaves the chi2 as the quadratic form of B = (I - Z C Z')^2 = I - Z E Z'. So the mean is tr(B S)
    and the variance 2 tr(B S B S). Both need only F[n] = Z' S^n Z, which has the size of C.

    A term's share has the mean tr(M) and the variance 2 tr(M M), where M is its block of
    (I - Z C Z') S (I - Z C Z').
    """
    F = [np.diag(is_nuisance.astype(float)) for _ in range(3)]
    trace_S = float(is_nuisance.sum())
    trace_SS = trace_S
    for term, A in zip(terms, weights, strict=True):
        S = np.eye(len(A)) - A
        weighted = A @ term.J
        F[0] += term.J.T @ weighted
        F[1] += term.J.T @ S @ weighted
        F[2] += term.J.T @ S @ S @ weighted
        trace_S += np.trace(S)
        trace_SS += np.sum(S * S)
    E = 2 * C - C @ F[0] @ C
    EF = E @ F[1]
    mean = trace_S - np.trace(EF)
    variance = 2 * (trace_SS - 2 * np.sum(E * F[2]) + np.sum(EF * EF.T))
    moments = [(float(mean), float(variance))]
    for term, A in zip(terms, weights, strict=True):
        S = np.eye(len(A)) - A
        JC = term.J @ C
        absorbed = A @ JC @ term.J.T
        M = S - absorbed @ S - S @ absorbed + A @ JC @ F[1] @ JC.T
        moments.append((float(np.trace(M)), float(2 * np.sum(M * M.T))))
    return moments


def goodness_of_fit(
    terms: Sequence[Term], parameters: Parameters, x: Array
) -> tuple[Goodness, dict[str, Goodness]]:
    """chi2 = sum of (d - nu)' A (d - nu) + the squares of the nuisance parameters, and by term.

    A comes from the pooled V, and one linear step takes x to the minimum for that. The wide priors
    stay out of the sum, since a factor that is far from 1 is no fault of the model.
    """
    linearised = [term.linearised(x) for term in terms]
    weights = [weight_matrix(term.pooled_covariance(x)) for term in terms]
    information, gradient = normal_equations(linearised, weights, parameters.inverse_prior(), x)
    C = np.linalg.inv(information)
    step = C @ gradient
    residuals = [term.residual - term.J @ step for term in linearised]
    shares = [float(r @ A @ r) for r, A in zip(residuals, weights, strict=True)]
    chi2 = sum(shares) + float(np.sum((x + step)[parameters.is_nuisance] ** 2))
    in_all, *by_term = chi2_moments(linearised, weights, parameters.is_nuisance, C)
    return _goodness(chi2, *in_all), {
        term.name: _goodness(share, *moments)
        for term, share, moments in zip(terms, shares, by_term, strict=True)
    }
