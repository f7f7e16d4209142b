"""From energy deposits to pixel hits: add pile-up and noise, then apply the threshold."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bness.detector.pixels import Pixels
from bness.detector.sensors import PixelDisk, PixelLayer
from bness.events.model import Columns
from bness.reco.helix import wrap
from bness.reco.jit import kernel
from bness.reco.neighbours import crossing_radii, near_a_jet
from bness.simulation.geant4.library import Draws
from bness.simulation.geant4.showers import Rows, Showers
from bness.support.arrays import Array, offsets_of, parents_of

_PIXEL_BITS = 31


def _middles(low: float, high: float, count: int) -> Array:
    middles: Array = low + (high - low) * (np.arange(count) + 0.5) / count
    return middles


@dataclass(frozen=True)
class Grid:
    """A pixel's x + iy is its cell's `plane` times its row's `scale`, and its z that of its row."""

    plane: Array
    covered: Array
    """For each cell, whether the next stave lies between it and the beam."""
    scale: Array
    z: Array
    mirrored: Array
    """For each row, the one at -z."""

    @classmethod
    def of(cls, sensor: PixelLayer | PixelDisk) -> Self:
        around, along = sensor.shape
        circle = np.exp(1j * _middles(0, 2 * np.pi, around))
        covered = np.zeros(around, bool)
        rows = np.arange(along)
        if isinstance(sensor, PixelDisk):
            radii = np.tile(_middles(sensor.inner_radius, sensor.outer_radius, along // 2), 2)
            z = np.repeat([-sensor.z, sensor.z], along // 2)
            return cls(
                plane=circle, covered=covered, scale=radii, z=z, mirrored=np.roll(rows, along // 2)
            )
        plane: Array = sensor.radius * circle
        if count := sensor.staves:
            first = sensor.radius + 1j * sensor.normal * _middles(*sensor.edges, around // count)
            plane = np.outer(np.exp(2j * np.pi * np.arange(count) / count), first).ravel()
            covered = np.tile(np.angle(first) > (1 - sensor.overlap) * np.pi / count, count)
        z = _middles(-sensor.half_length, sensor.half_length, along)
        return cls(
            plane=plane, covered=covered, scale=np.ones(along), z=z, mirrored=rows[::-1].copy()
        )

    def places(self, pixel: Array) -> tuple[Array, Array]:
        """The x + iy and the z of the middle of some pixels."""
        row, cell = np.divmod(pixel, len(self.plane))
        return self.plane[cell] * self.scale[row], self.z[row]

    def boxes(self, vertices: Array, eta: Array, cone: float) -> tuple[Array, Array, Array]:
        """The first row, the row past the last, and a half-width in phi, that hold each cone."""
        off_axis = np.hypot(*vertices[:, :2].T)
        radii = np.abs(self.plane)
        least = radii.min() * self.scale.min()
        most = radii.max() * self.scale.max()
        distances = np.array([least - off_axis, most + off_axis])
        back = vertices[:, 2] + (distances * np.sinh(eta - cone)).min(axis=0)
        front = vertices[:, 2] + (distances * np.sinh(eta + cone)).max(axis=0)
        low = np.searchsorted(self.z, back)
        high = np.searchsorted(self.z, front, "right")
        return low, high, cone + 2 * off_axis / least


class Fired(NamedTuple):
    """The pixels of one sensor that are read out, sorted by event and number."""

    event: Array
    pixel: Array
    mev: Array


@dataclass(frozen=True)
class Regions:
    """The parts of the detector that are read out: a cone about each jet."""

    collisions: Array
    jets: Columns
    jet_offsets: Array
    cone: float
    curvature: float = 0.0
    """The cones widen in phi with the radius, to hold the tracks that bend up to this much."""

    def bend(self, radius: Array | float) -> Array:
        """How far in phi such a track has gone there."""
        angle: Array = np.arcsin(np.minimum(0.5 * self.curvature * radius, 1.0))
        return angle

    def boxes(self, grid: Grid) -> tuple[Array, ...]:
        """The jets' offsets, and each one's first row, row past the last, phi and window."""
        vertices = self.collisions[parents_of(self.jet_offsets)]
        low, high, window = grid.boxes(vertices, self.jets["eta"], self.cone)
        window += self.bend(np.abs(grid.plane).max() * grid.scale.max())
        return self.jet_offsets, low, high, self.jets["phi"], window


def fired_pixels(
    pixels: Pixels, sources: list[tuple[Showers, Draws]], regions: Regions, rng: np.random.Generator
) -> list[Fired]:
    """For each sensor, the live pixels in the regions that pass the threshold."""
    by_layer = []
    for layer, sensor in enumerate(pixels.sensors):
        grid = Grid.of(sensor)
        boxes = regions.boxes(grid)
        deposits = []
        for showers, draws in sources:
            draw, pixel, rows = drawn(showers.deposits, draws, layer, grid, boxes)
            deposits.append((parents_of(draws.offsets)[draw], pixel, rows["mev"]))
        if pixels.noise:
            offsets, low, high, *_ = boxes
            around = len(grid.plane)
            deposits.append(
                _noise(pixels, around=around, offsets=offsets, low=low, high=high, rng=rng)
            )
        by_layer.append(above_threshold(deposits, layer, pixels))
    return by_layer


def stored_hits(pixels: Pixels, fired: list[Fired], regions: Regions) -> tuple[Columns, Array]:
    """The flat columns of the pixels in the stored cone of a jet, and their offsets.

    Directions are from each event's hard collision to the middle of the pixel. Hits come in the
    order of the pixels, which says nothing of what made them.
    """
    collisions = regions.collisions
    by_layer = []
    for layer, (event, pixel, _) in enumerate(fired):
        grid = Grid.of(pixels.sensors[layer])
        plane, z = grid.places(pixel)
        seen = plane - collisions[event, :2] @ (1, 1j)
        z0 = collisions[event, 2]
        eta = np.arcsinh((z - z0) / np.abs(seen))
        phi = np.angle(seen)
        hits = {"event": event, "layer": np.full(len(event), layer), "eta": eta, "phi": phi}
        if not pixels.is_plain_barrel:
            others = np.delete(crossing_radii(pixels.geometry, eta, z0), layer, axis=1)
            before = np.sum(others < np.abs(plane)[:, None], axis=1)
            hits["crossing"] = np.where(grid.covered[pixel % len(grid.plane)], -1, before)
        kept = near_a_jet(
            event,
            eta,
            phi,
            offsets=regions.jet_offsets,
            jet_eta=regions.jets["eta"],
            jet_phi=regions.jets["phi"],
            cone=pixels.stored_cone,
        )
        by_layer.append({name: column[kept] for name, column in hits.items()})
    hits = {
        name: np.concatenate([layer_hits[name] for layer_hits in by_layer]) for name in by_layer[0]
    }
    event = hits.pop("event")
    order = np.argsort(event, kind="stable")
    counts = np.bincount(event, minlength=len(collisions))
    return {name: column[order] for name, column in hits.items()}, offsets_of(counts)


def is_dead(layer: int, pixel: Array, fraction: float) -> Array:
    """A scattered choice of pixels that is the same in every event and run: a hash decides."""
    bits = pixel.astype(np.uint64) + np.uint64(layer + 1 << _PIXEL_BITS)
    for _ in range(3):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(32)
    dead: Array = bits < fraction * 2.0**64
    return dead


def address(event: Array, pixel: Array) -> Array:
    """One number for a pixel of a sensor in an event."""
    joined: Array = (event << _PIXEL_BITS) + pixel
    return joined


def above_threshold(
    deposits: list[tuple[Array, Array, Array]], layer: int, pixels: Pixels
) -> Fired:
    """The live pixels whose summed energy is enough, from each deposit's event, pixel and MeV."""
    event, pixel, mev = (np.concatenate(column) for column in zip(*deposits, strict=True))
    addresses, which = np.unique(address(event, pixel), return_inverse=True)
    event, pixel = np.divmod(addresses, 2**_PIXEL_BITS)
    mev = np.bincount(which, mev)
    is_read = (mev >= pixels.threshold_mev) & ~is_dead(layer, pixel, pixels.dead_fraction)
    return Fired(event[is_read], pixel[is_read], mev[is_read])


def _noise(
    pixels: Pixels, around: int, offsets: Array, low: Array, high: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Deposits that just pass the threshold, in the span of rows that each event's jets need."""
    events = np.flatnonzero(np.diff(offsets))
    first = np.minimum.reduceat(low, offsets[events]) * around
    last = np.maximum.reduceat(high, offsets[events]) * around
    which = parents_of(offsets_of(rng.poisson(pixels.noise * (last - first))))
    mev = np.full(len(which), pixels.threshold_mev)
    return events[which], rng.integers(first[which], last[which]), mev


def drawn(
    table: Rows, draws: Draws, layer: int, grid: Grid, boxes: tuple[Array, ...]
) -> tuple[Array, Array, Array]:
    """What the drawn collisions leave in a layer's boxes: the draw, the pixel and the row."""
    in_layer = table.rows["layer"] == layer
    rows = table.rows[in_layer]
    draw, pixel, row = _in_boxes(
        np.ascontiguousarray(rows["pixel"]),
        offsets_of(in_layer)[table.offsets],
        parents_of(draws.offsets),
        draws.collision,
        draws.angle,
        draws.flipped,
        np.angle(grid.plane),
        grid.mirrored,
        *boxes,
    )
    return draw, pixel, rows[row]


@kernel
def _in_boxes(
    pixel: Array,
    offsets: Array,
    events: Array,
    collision: Array,
    angle: Array,
    flipped: Array,
    azimuth: Array,
    mirrored: Array,
    jet_offsets: Array,
    low: Array,
    high: Array,
    jet_phi: Array,
    window: Array,
) -> tuple[Array, Array, Array]:
    """A collision's deposits are sorted by pixel, so the rows of a box are one range of them."""
    draws = [0][:0]  # Empty lists, written so that Numba knows their types.
    pixels = [0][:0]
    rows = [0][:0]
    around = len(azimuth)
    for draw, event in enumerate(events):
        start = offsets[collision[draw]]
        turn = int(angle[draw] / (2 * math.pi) * around + 0.5)
        its_pixels = pixel[start : offsets[collision[draw] + 1]]
        for j in range(jet_offsets[event], jet_offsets[event + 1]):
            first = low[j]
            last = high[j] - 1
            if last < first:
                continue
            if flipped[draw] and last - first < len(mirrored) - 1:
                ends = mirrored[first], mirrored[last]
                first = min(ends)
                last = max(ends)
            for i in range(np.searchsorted(its_pixels, first * around), len(its_pixels)):
                row, cell = divmod(its_pixels[i], around)
                if row > last:
                    break
                row = mirrored[row] if flipped[draw] else row
                cell = (cell + turn) % around
                # Where boxes overlap, the first of them takes the deposit.
                for k in range(jet_offsets[event], j + 1):
                    if (
                        low[k] <= row < high[k]
                        and abs(wrap(azimuth[cell] - jet_phi[k])) < window[k]
                    ):
                        if k == j:
                            draws.append(draw)
                            pixels.append(row * around + cell)
                            rows.append(start + i)
                        break
    return np.array(draws), np.array(pixels), np.array(rows)
