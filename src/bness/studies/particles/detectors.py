"""A detector for each file of a corpus, drawn at random about the presets.

A ``clean`` one is like Delphes: its errors are Gaussian, and nothing happens in its material.
"""

from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from bness.detector.description import Detector, load_detector, tracker_of
from bness.detector.tracker import Tracker
from bness.studies.particles.processes import between

_CLEAN = {"fake_rate": 0.0, "interactions": 0.0, "hit_tail_fraction": 0.0, "merge_loss": 0.0}
_PIXELS_END = 200.0
_INNER_LAYERS = 3


def _surfaces(base: Detector, blur: float, material: float, clean: bool) -> dict[str, Any]:
    """The preset's layers and disks, with coarser pixels and more material."""
    tracker = tracker_of(base).model_dump()
    for surface in (*tracker["layers"], *tracker["disks"]):
        surface["material"] *= material
        is_pixel = surface.get("radius", surface.get("inner_radius")) < _PIXELS_END
        for key, value in surface.items():
            if is_pixel and key.startswith("resolution") and value:
                surface[key] = blur * value
            if clean and key.startswith("merge"):
                surface[key] = 0.0
        if clean:
            surface["efficiency"] = 1.0
    return {name: tracker[name] for name in ("layers", "disks")}


def _section(
    rng: np.random.Generator, *ranges: tuple[float, float], linear: float
) -> dict[str, float]:
    keys = ("min_energy", "cell", "resolution_stochastic")
    drawn = {key: between(rng, *ends) for key, ends in zip(keys, ranges, strict=True)}
    return drawn | {"resolution_linear": linear}


def _muons(rng: np.random.Generator, clean: bool) -> dict[str, float]:
    if clean:
        return {"min_pt": between(rng, 0.1, 2), "fake_rate": 0.0, "efficiency": 1.0}
    return {"min_pt": between(rng, 1, 6), "fake_rate": rng.uniform(0, 0.006)}


def _mismeasured(rng: np.random.Generator) -> dict[str, float]:
    """Real trackers state errors that are wrong, for the whole file and for each track."""
    return {
        "error_scale": between(rng, 0.8, 1.25),
        "error_spread": rng.uniform(0, 0.4),
        "tail_fraction": rng.uniform(0, 0.08),
        "fake_rate": between(rng, 0.001, 0.025),
    }


def electron_detector(rng: np.random.Generator, clean: bool, preset: str) -> Detector:
    """About a preset for lepton beams. Half keep its tracker's sizes, and the rest reach LEP's."""
    base = load_detector(preset)
    draw = partial(between, rng)
    varied = rng.random() < 0.5
    blur = draw(0.8, 4) if varied else 1.0
    material = draw(0.7, 4) if varied else 1.0
    tracker = _surfaces(base, blur, material, clean)
    if clean:
        tracker |= _CLEAN | {"efficiency": 1.0, "material_effects": "gaussian", "hit_chi2": None}
        tracker["background"] = None
    else:
        tracker |= {"efficiency": rng.uniform(0.93, 1), "error_scale": draw(0.95, 1.15)}
        tracker |= {"min_pt": draw(0.1, 0.5), "tail_fraction": rng.uniform(0, 0.03)}
        tracker |= _mismeasured(rng) if rng.random() < 0.25 else {}
    identification = tracker_of(base).model_dump()
    if varied and identification["cluster_counting"]:
        counting = identification["cluster_counting"]
        tracker["cluster_counting"] = counting | {"efficiency": draw(0.5, 1)}
        tracker["timing"] = identification["timing"] | {"resolution_ps": draw(10, 60)}
    calorimeter = {
        "photons": _section(rng, (0.03, 0.5), (0.004, 0.02), (0.025, 0.17), linear=0.007),
        "hadrons": _section(rng, (0.4, 1.2), (0.01, 0.05), (0.25, 0.55), linear=0.015),
    }
    return base.changed(
        field=draw(1.8, 4) if varied else base.field,
        beams={"particles": "ee", "sigma_xy": draw(0.0005, 0.012), "sigma_z": draw(0.2, 3)},
        tracker=tracker,
        muons=_muons(rng, clean),
        electrons={"efficiency": 1.0 if clean else rng.uniform(0.8, 1)},
        calorimeter={} if preset == "muon-collider" else calorimeter,
    )


def hadron_detector(
    rng: np.random.Generator, clean: bool, preset: str, min_pt: tuple[float, float] = (0.4, 1.0)
) -> Detector:
    """About a preset for the LHC, without pile-up. A real tracker ends in the range `min_pt`."""
    base = load_detector(preset)
    draw = partial(between, rng)
    material = draw(0.8, 2.2) if clean else draw(0.7, 2.4)
    tracker = _surfaces(base, draw(0.6, 2.4), material, clean) | {
        "efficiency": rng.uniform(0.75, 0.99),
        "floor_d0": draw(0.002, 0.012),
        "floor_z0": draw(0.005, 0.03),
    }
    if clean:
        tracker |= _CLEAN | {"ideal": True, "error_scale": 1.0, "tail_fraction": 0.0}
        tracker |= {"min_pt": draw(0.2, 0.7), "floor_pt": draw(0.006, 0.12)}
    else:
        tracker |= _mismeasured(rng) | {"min_pt": draw(*min_pt)}
        tracker["interactions"] = rng.uniform(0.4, 1.3)
    return base.changed(
        field=rng.uniform(2, 4),
        beams={"sigma_xy": draw(0.002 if clean else 0.006, 0.02)},
        tracker=tracker,
        muons=_muons(rng, clean),
        electrons={"efficiency": 1.0 if clean else rng.uniform(0.5, 0.95)},
        calorimeter={
            "photons": _section(rng, (0.3, 1.2), (0.012, 0.035), (0.04, 0.2), linear=0.01),
            "hadrons": _section(rng, (0.8, 4), (0.06, 0.14), (0.5, 1.5), linear=0.05),
        },
    )


def _rescaled_surfaces(
    tracker: Tracker, blur: float, z_blur: float, material: float, shrink: float
) -> dict[str, Any]:
    """A preset's surfaces, rescaled. `shrink` pulls the inner pixel layers towards the beam."""
    kinds = ("layers", "disks", "passive_layers", "passive_disks")
    tables = {kind: [part.model_dump() for part in getattr(tracker, kind)] for kind in kinds}
    for part in chain(*tables.values()):
        part["material"] *= material
        if part.get("merge_rphi"):  # Pixels.
            along = ("resolution_z", "resolution_z_inclined", "merge_z", "resolution_r", "merge_r")
            part |= {key: part[key] * blur for key in ("resolution_rphi", "merge_rphi")}
            part |= {key: part[key] * blur * z_blur for key in along if part.get(key)}
    for layer in tables["layers"][:_INNER_LAYERS]:
        layer["radius"] *= shrink
    pipe = {
        "beam_pipe_radius": tracker.beam_pipe_radius * shrink,
        "beam_pipe_material": tracker.beam_pipe_material * material,
    }
    return tables | pipe


def track_detector(family: str, rng: np.random.Generator) -> Detector:
    """Of the family ``hadron``, ``ideal`` or ``electron``, with only what track taggers read."""
    draw = partial(between, rng)
    preset = "fcc-ee" if family == "electron" else str(rng.choice(["lhc", "cms"]))
    base = load_detector(preset)
    beams: dict[str, object] = {"sigma_xy": draw(0.005, 0.02), "pileup_jet_share": 0.0}
    jets: dict[str, object] = {"min_pt": 15.0, "resolution_stochastic": draw(0.5, 1.2)}
    tracker: dict[str, object] = {
        "min_pt": draw(0.3, 1.0),
        "efficiency": rng.uniform(0.8, 0.99),
        "tail_fraction": rng.uniform(0, 0.04),
        "error_scale": draw(0.9, 1.15),
        "floor_d0": draw(0.002, 0.015),
        "floor_z0": draw(0.005, 0.04),
        "fake_rate": rng.uniform(0, 0.008),
        "interactions": rng.uniform(0.3, 1.3),
        "hole_loss": rng.uniform(0.05, 0.4),
        "cluster_counting": None,
        "timing": None,
    }
    blur = draw(0.6, 2.0)
    material = draw(0.5, 1.6)
    shrink = rng.uniform(0.85, 1.25)
    if family == "electron":
        beams = {"sigma_xy": draw(0.002, 0.01), "sigma_z": draw(0.2, 2)}
        jets = {"algorithm": "antikt", "radius": rng.uniform(0.4, 1.0), "large": False}
        jets |= {"min_pt": 10.0, "max_eta": 2.5, "resolution_stochastic": 0.4}
        shrink = rng.uniform(0.95, 1.5)
        tracker |= {"min_pt": draw(0.1, 0.4), "efficiency": 0.99, "floor_d0": 0.001}
        tracker |= {"floor_z0": 0.001, "tail_fraction": rng.uniform(0, 0.02), "fake_rate": 0.0}
    elif family == "ideal":
        tracker |= {"ideal": True, "fake_rate": 0.0, "error_scale": 1.0, "max_d0": None}
        tracker |= {"interactions": 0.0, "min_pt": draw(0.2, 1.0)}
        tracker |= {"floor_pt": draw(0.005, 0.12), "efficiency": rng.uniform(0.75, 0.99)}
        if rng.random() < 0.7:
            tracker["tail_fraction"] = 0.0
    elif rng.random() < 0.25:  # Analysis formats keep only the harder tracks.
        tracker["min_pt"] = draw(1.0, 6.0)
    if family != "electron" and rng.random() < (0.4 if family == "hadron" else 0.15):
        beams["pileup"] = draw(2, 80)
    tracker |= _rescaled_surfaces(
        tracker_of(base), blur, z_blur=draw(0.6, 1.4), material=material, shrink=shrink
    )
    muons = {"min_pt": draw(1, 6), "fake_rate": rng.uniform(0, 0.006)}
    if family == "ideal":
        muons = {"min_pt": draw(0.5, 3), "fake_rate": 0.0, "efficiency": 1.0}
    field = 2.0 if family == "electron" else rng.uniform(2, 4)
    parts = {"beams": beams, "jets": jets, "tracker": tracker, "muons": muons}
    return base.changed(name=family, field=field, calorimeter=None, **parts)
