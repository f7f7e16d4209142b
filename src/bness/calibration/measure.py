"""From counts to a finished `Calibration`."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from bness.calibration.controls import controls_of, disagreements, purity
from bness.calibration.count_file import CountFile
from bness.calibration.counts import TOP, Region, Z
from bness.calibration.fit import fit
from bness.calibration.paper import iterate
from bness.calibration.result import (
    Calibration,
    Curves,
    Factors,
    Method,
    Point,
    Result,
    Score,
    Unmeasured,
)
from bness.calibration.samples import Counted
from bness.calibration.solve import MIN_JETS, Unmeasurable, solve
from bness.calibration.tally import RANKS
from bness.support.arrays import Array
from bness.support.errors import BnessError

Solver: TypeAlias = Callable[[Region, Region, float | None, int], Factors]

METHODS: dict[str, tuple[Solver, str]] = {
    "direct": (solve, TOP),
    "fit": (fit, TOP),
    "paper": (iterate, "first"),
    "paper_second": (iterate, "second"),
}
"""Each method's solver, and the jets of the ttbar region that it counts."""


def _attempt(method: str, z: Region, top: Region, charm: float | None, min_jets: int) -> Result:
    try:
        return METHODS[method][0](z, top, charm, min_jets)
    except Unmeasurable as error:
        return Unmeasured(unmeasured=str(error))


def _usable(result: Result) -> Result:
    """A factor that is not above zero can weight no jet."""
    if isinstance(result, Factors):
        for name, value, error, region in (
            ("s_m", result.s_m, result.sigma_s_m, Z),
            ("s_e", result.s_e, result.sigma_s_e, TOP),
        ):
            if value < 0.01 * min(error, 1):
                cause = f"The {region} region has too few tagged jets: {name} is {value:.2f}."
                return Unmeasured(unmeasured=cause)
    return result


def from_count_file(
    counts: CountFile, method: Method, score: Score | None, cut: float | None
) -> Calibration:
    """One cut, and one bin for all jets."""
    z, top = counts.regions
    given = (z, top, counts.charm_relative_uncertainty, MIN_JETS)
    chosen = METHODS[method][0](*given)
    methods = {
        name: chosen if name == method else _attempt(name, *given)
        for name in ("direct", "fit", "paper")
    }
    point = Point(cut=cut, methods=methods, bins=[[_usable(chosen)]])
    return Calibration(
        score=score,
        method=method,
        pt_edges=[0.0, 1e5],
        abs_eta_edges=[0.0, 10.0],
        working_points={counts.working_point or "default": point},
        **chosen.model_dump(include={"s_m", "s_e", "sigma_s_m", "sigma_s_e", "correlation"}),
    )


def from_tallies(
    counted: Counted,
    score: Score,
    points: Mapping[str, float],
    edges: Mapping[str, Array],
    notes: list[str],
) -> Calibration:
    """The tables' cuts are those of `points`, and then the lower edges of the score's bins."""
    config = counted.config
    counted.check_filled()

    def result(method: str, cell: tuple[int, int]) -> Result:
        z, top = (counted.region(view, cell) for view in (Z, METHODS[method][1]))
        return _attempt(method, z, top, config.uncertainties.charm, config.bins.min_jets)

    shape = (len(config.pt_edges) - 1, len(config.abs_eta_edges) - 1)
    grid = 1 + np.arange(shape[0] * shape[1]).reshape(shape)
    working_points = {}
    for k, (name, cut) in enumerate(points.items()):
        methods = {method: result(method, (0, k)) for method in METHODS}
        bins = [[_usable(result(config.method, (cell, k))) for cell in row] for row in grid]
        working_points[name] = Point(cut=cut, methods=methods, bins=bins)
    chosen = {name: point.methods[config.method] for name, point in working_points.items()}
    causes = [
        f"  {name}: {r.unmeasured}" for name, r in chosen.items() if isinstance(r, Unmeasured)
    ]
    if len(causes) == len(chosen):
        raise BnessError("\n".join(["No working point can be measured.", *causes[:5]]))

    cuts = edges["score"][:-1]
    cells = [(0, len(points) + k) for k in range(len(cuts))]
    curves = Curves(
        cuts=cuts.tolist(),
        methods={
            method: [result(method, cell) for cell in cells]
            for method in METHODS
            if method != "fit"
        },
        purities={
            view: [purity(counted.region(view, cell)) for cell in cells]
            for view in (Z, TOP, *RANKS)
        },
    )
    controls = controls_of(counted, edges, curves)
    return Calibration(
        score=score,
        method=config.method,
        pt_edges=config.pt_edges,
        abs_eta_edges=config.abs_eta_edges,
        working_points=working_points,
        notes=[*notes, *disagreements(controls)],
        controls=controls,
    )
