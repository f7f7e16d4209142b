"""One geometry for both engines: the layers of ``[pixels]``, inside those of ``[tracker]``."""

from collections.abc import Iterable
from functools import lru_cache
from typing import TypeVar

from bness.detector.pixels import RADIATION_LENGTHS, Pixels
from bness.detector.sensors import PixelDisk, PixelLayer
from bness.detector.surfaces import Cylinder, Disk, Layer, Ring
from bness.detector.tracker import Tracker
from bness.support.settings import validated

Surface = TypeVar("Surface", bound=Cylinder | Ring)

_PIXEL_EFFICIENCY = 0.98
"""The chance that a track is given a hit that was read out."""


def repeats_pixels(tracker: Tracker, pixels: Pixels) -> bool:
    """Whether the tracker has rows of its own for the pixel layers."""
    return tracker.layers[0].radius < pixels.layers[1].radius


def outside(pixels: Pixels, surfaces: Iterable[Surface]) -> list[Surface]:
    """Those of a tracker's surfaces that lie past the pixels."""
    edge = pixels.layers[-1].extent[1]
    end = max([*(layer.half_length for layer in pixels.layers), *(d.z for d in pixels.disks)])

    def is_outside(surface: Surface) -> bool:
        (least_radius, _), (least_z, _) = surface.outline
        return least_radius > edge or least_z > end

    return list(filter(is_outside, surfaces))


def _as_layer(layer: PixelLayer, pixels: Pixels) -> Layer:
    passive = layer.passive_inside + layer.passive_outside
    material = layer.thickness / RADIATION_LENGTHS["silicon"]
    material += passive / RADIATION_LENGTHS[pixels.passive_material]
    keys = layer.model_dump(include={*Cylinder.model_fields, "pitch_phi", "pitch_z"})
    keys |= {"material": material, "efficiency": _PIXEL_EFFICIENCY}
    keys["noise"] = pixels.noise / (layer.pitch_phi * layer.pitch_z)
    return validated(Layer, keys, f"the pixel layer at {layer.radius:g} mm")


def _as_disk(disk: PixelDisk, pixels: Pixels) -> Disk:
    keys = disk.model_dump(include={*Ring.model_fields, "pitch_phi", "pitch_r"})
    noise = pixels.noise / (disk.pitch_phi * disk.pitch_r)
    return Disk(**keys, efficiency=_PIXEL_EFFICIENCY, noise=noise)


@lru_cache(maxsize=16)
def joined(tracker: Tracker, pixels: Pixels) -> Tracker:
    """The tracker with the pixels in place of all that it has there. Staves become cylinders."""
    layers = [_as_layer(layer, pixels) for layer in pixels.layers]
    disks = [_as_disk(disk, pixels) for disk in pixels.disks]
    keys = dict(tracker)
    keys["layers"] = layers + outside(pixels, tracker.layers)
    keys["disks"] = disks + outside(pixels, tracker.disks)
    keys["beam_pipe_radius"] = min(tracker.beam_pipe_radius, pixels.layers[0].extent[0])
    if pixels.beam_pipe_radius:
        keys |= pixels.model_dump(include={"beam_pipe_radius", "beam_pipe_material"})
    return validated(Tracker, keys, "[pixels] and [tracker] together")
