"""Weighted pass rates, with errors that allow for negative weights."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from bness.support.arrays import Array

_ONE_SIGMA_TAIL = 0.158655


@dataclass(frozen=True)
class Efficiency:
    """A pass rate. The fields are numbers, or arrays with an element for each cut."""

    value: Array
    error: Array
    trials: Array
    """The number of unweighted jets that would give the same precision."""

    def interval(self) -> tuple[Array, Array]:
        """The 68% Clopper-Pearson interval. Unlike `error`, it has a width at 0 and at 1."""
        passed = np.clip(self.value, 0, 1) * self.trials
        failed = self.trials - passed
        low = np.where(passed > 0, betaincinv(passed, failed + 1, _ONE_SIGMA_TAIL), 0.0)
        high = np.where(failed > 0, betaincinv(passed + 1, failed, 1 - _ONE_SIGMA_TAIL), 1.0)
        return low, high

    def upper_limit(self, confidence: float = 0.95) -> float:
        """The highest rate under which no jet would pass with a chance of 1 - `confidence`.

        >>> round(efficiency(0, 0, 100, 100).upper_limit(), 4)
        0.0295
        """
        return -math.expm1(math.log1p(-confidence) / float(self.trials))


def efficiency(
    passed: Array | float, passed_w2: Array | float, total: Array | float, total_w2: Array | float
) -> Efficiency:
    """From the sums of weights and of squared weights, for the passing jets and for all."""
    value = np.asarray(passed / total)
    variance = (passed_w2 * (1 - value) ** 2 + (total_w2 - passed_w2) * value**2) / total**2
    variance, binomial = np.maximum(variance, 0), value * (1 - value)
    with np.errstate(all="ignore"):
        trials = np.where(binomial > 1e-12, binomial / variance, total**2 / total_w2)
    return Efficiency(value, np.sqrt(variance), trials)
