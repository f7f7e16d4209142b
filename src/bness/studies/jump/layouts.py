"""The detectors of the study: the paper's barrel and its variants, and real ones step by step."""

import math
from typing import Any

from bness.detector.description import Detector, load_detector, tracker_of
from bness.detector.sensors import MAX_PIXELS
from bness.simulation.geant4.showers import pixels_of

PILEUP = 45.0
FIFTH_RADIUS = 250.0
FINE_MAX_ETA = 1.5

_FINE = {"pitch_phi": 0.025, "pitch_z": 0.05, "thickness": 0.05}
_FINE_REACH = math.sinh(FINE_MAX_ETA + 0.1)
_FINE_MARGIN = 150.0
"""In mm, for the spread of the collisions."""
_CYLINDERS = {"staves": 0, "tilt": 0.0, "overlap": 0.0}
_PERFECT = {"dead_fraction": 0.0, "noise": 0.0}
_NO_PIPE = {"beam_pipe_radius": 0.0, "beam_pipe_material": 0.0}
_COLLIDER_STAVES = (16, 32, 48, 64, 128, 192)


def with_library(name: str, library: int) -> Detector:
    """A preset whose pile-up is drawn from so many collisions."""
    return load_detector(name).changed(pixels={"library_events": library})


def for_hits(name: str, cone: float, library: int) -> Detector:
    """A preset under the paper's pile-up, without the tracks that no jump tagger reads."""
    changes = {"tracker": None, "beams": {"pileup": PILEUP}, "pixels": {"stored_cone": cone}}
    return with_library(name, library).changed(**changes)


def _with_layers(detector: Detector, **changes: Any) -> Detector:
    layers = [layer.model_dump() | changes for layer in pixels_of(detector).layers]
    return detector.changed(pixels={"layers": layers})


def without_passive_material(detector: Detector) -> Detector:
    """The sensors alone."""
    return _with_layers(detector, passive_inside=0.0, passive_outside=0.0)


def with_fifth_layer(detector: Detector, radius: float = FIFTH_RADIUS) -> Detector:
    """A further layer like the third, long enough for every jet."""
    layers = pixels_of(detector).layers
    fifth = layers[2].model_dump() | {"radius": radius, "half_length": 2000.0}
    return detector.changed(pixels={"layers": [*layers, fifth]})


def with_fine_pixels(detector: Detector) -> Detector:
    """Pixels of 25 x 50 x 50 microns in as much material, with a threshold in proportion.

    The layers end past `FINE_MAX_ETA`, and the outer ones have longer pixels, or they had too many.
    """
    pixels = pixels_of(detector)
    layers = []
    for layer in pixels.layers:
        length = min(layer.half_length, _FINE_REACH * layer.radius + _FINE_MARGIN)
        count = 2 * math.pi * layer.radius / _FINE["pitch_phi"] * 2 * length / _FINE["pitch_z"]
        changes = {
            "half_length": length,
            "pitch_z": _FINE["pitch_z"] * math.ceil(count / MAX_PIXELS),
            "passive_outside": layer.passive_outside + layer.thickness - _FINE["thickness"],
        }
        layers.append(layer.model_dump() | _FINE | changes)
    threshold = pixels.threshold_mev * _FINE["thickness"] / pixels.layers[0].thickness
    return detector.changed(pixels={"layers": layers, "threshold_mev": threshold})


def _paper_threshold(detector: Detector) -> Detector:
    threshold = pixels_of(load_detector("pixel4")).threshold_mev
    return detector.changed(pixels={"threshold_mev": threshold})


def with_ideal_settings(full: Detector) -> Detector:
    """Staves so narrow and straight that they are nearly cylinders, read out as in the paper.

    Flat staves that do not tilt need a gap of 1% between them.
    """
    flawless = _paper_threshold(full).changed(pixels=_PERFECT | _NO_PIPE)
    return _with_layers(flawless, staves=128, tilt=0.0, overlap=-0.01)


def at_100_tev(full: Detector) -> Detector:
    """The sensors and staves of `full`, in the six pixel layers and first disks of ``fcc-hh``."""
    fcc = load_detector("fcc-hh")
    pixels = pixels_of(full)
    tracker = tracker_of(fcc)
    layers = [
        pixels.layers[min(k, 1)].model_dump()
        | {"radius": place.radius, "half_length": place.half_length, "staves": staves}
        for k, (place, staves) in enumerate(zip(tracker.layers, _COLLIDER_STAVES, strict=False))
    ]
    disks = [
        pixels.disks[0].model_dump() | {"z": place.z, "inner_radius": 140.0, "outer_radius": 404.0}
        for place in tracker.disks[:3]
    ]
    return full.changed(
        name="pixel-100tev",
        field=fcc.field,
        beams=fcc.beams.model_dump() | {"pileup": PILEUP},
        jets={"min_pt": 1500.0},
        pixels={"layers": layers, "disks": disks, "beam_pipe_radius": tracker.beam_pipe_radius},
    )


def steps_to(full: Detector) -> dict[str, Detector]:
    """From an ideal barrel, long enough for every jet, to `full`. Each step adds one effect.

    Those in brackets are side steps, which the next does not build on.
    """
    pixels = pixels_of(full)
    disks = full.changed(pixels=_PERFECT)
    long = 8 * pixels.layers[-1].radius
    pipe = _with_layers(disks.changed(pixels={"disks": []}), half_length=long)
    staves = pipe.changed(pixels=_NO_PIPE)
    cylinders = _with_layers(staves, **_CYLINDERS)
    return {
        "ideal barrel": _paper_threshold(cylinders),
        "low threshold": cylinders,
        "tilted staves": staves,
        "(staves at 0.05 MeV)": _paper_threshold(staves),
        "beam pipe": pipe,
        "disks": disks,
        "dead pixels": full.changed(pixels={"noise": 0.0}),
        "noise": full,
        "(10 x dead pixels)": full.changed(pixels={"dead_fraction": 10 * pixels.dead_fraction}),
        "(40 x noise)": full.changed(pixels={"noise": 40 * pixels.noise}),
    }
