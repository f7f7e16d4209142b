"""Find b-quark jets in collider data.

Names load on first use, so that importing the package costs nothing.
"""

import pkgutil
from typing import Any

__version__ = "0.1.0"

_PUBLIC = {
    "BnessError": "support.errors",
    "ReadOptions": "readers.source",
    "Runner": "support.runner",
    "Status": "taggers.base",
    "calibrate": "workflows.calibrate",
    "calibrate_counts": "workflows.calibrate",
    "demo": "studies.demo",
    "efficiency_maps": "workflows.efficiency_maps",
    "evaluate": "workflows.evaluate",
    "event_weights": "calibration.weights",
    "export": "workflows.export",
    "from_arrays": "readers.arrays",
    "inspect": "workflows.inspection",
    "install_geant4": "simulation.geant4.data",
    "iterate": "readers.files",
    "load_calibration": "calibration.result",
    "load_detector": "detector.description",
    "load_model": "taggers.catalogue",
    "load_tmva": "taggers.tmva",
    "read": "readers.files",
    "remake": "studies.recipes",
    "reproduce": "studies.reproduce",
    "scale_factors": "calibration.factors",
    "shipped_models": "taggers.catalogue",
    "simulate": "workflows.simulate",
    "tag": "workflows.tag",
    "train": "workflows.train",
    "write": "events.parquet",
}
__all__ = sorted(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'bness' has no attribute '{name}'")
    return pkgutil.resolve_name(f"bness.{_PUBLIC[name]}:{name}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
