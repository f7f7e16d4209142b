"""The example's scale factors and event weights, against the truth of its pseudo-data.

Usage: closure.py SAMPLES SIZE... It simulates what the folder SAMPLES lacks.
"""

import sys
from pathlib import Path

import bness
from bness.studies.closure import Closure
from bness.studies.pseudo_data import CONFIG, make_example


def check(folder, size):
    if not (folder / CONFIG).exists():
        make_example(folder, size, keep_truth=True, runner=bness.Runner(2))
    calibration, closure = bness.calibrate(folder / CONFIG, folder / "results"), Closure.of(folder)
    print(f"Size {size:g}, events:", {name: len(events) for name, events in closure.truth.items()})
    for name, point in calibration.working_points.items():
        found = point.methods["direct"]
        s_e, s_m = closure.true_factors(found, point.cut)
        data, plain, weighted = closure.tags_per_event(calibration, name)
        print(
            f"{name}: s_e {found.s_e:.3f} +- {found.sigma_s_e:.3f}, true {s_e:.3f}",
            f"s_m {found.s_m:.2f} +- {found.sigma_s_m:.2f}, true {s_m:.2f}",
            f"chi2 {plain.chi2(data):.1f}, weighted {weighted.chi2(data):.1f}",
            f"with the weights' errors {weighted.chi2(data, with_shifts=True):.1f}",
            sep="; ",
        )


if __name__ == "__main__":
    for size in sys.argv[2:]:
        check(Path(sys.argv[1]) / f"size-{size}", float(size))
