"""Numbers as a report prints them."""

import math


def with_error(value: float, error: float) -> str:
    """A value rounded to the two leading digits of its error.

    >>> with_error(177.62, 16.83), with_error(0.70012, 0.00367)
    ('178 ± 17', '0.7001 ± 0.0037')
    """
    if not (math.isfinite(error) and error > 0):
        return f"{value:.4g}"
    digits = max(0, 1 - math.floor(math.log10(error)))
    return f"{value:.{digits}f} ± {error:.{digits}f}"
