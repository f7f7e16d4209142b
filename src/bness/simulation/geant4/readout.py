"""From energy deposits to pixel hits: add the pile-up, then apply the threshold."""

import math

import numpy as np

from bness.detector.pixels import Pixels
from bness.events.model import Columns
from bness.reco.helix import delta_r2, wrap
from bness.reco.jit import kernel
from bness.simulation.geant4.library import Draws
from bness.simulation.geant4.showers import Showers
from bness.support.arrays import Array, offsets_of, parents_of

_PIXEL_BITS, _LAYER_BITS = 31, 5


def read_out(
    pixels: Pixels,
    sources: list[tuple[Showers, Draws]],
    collisions: Array,
    jets: Columns,
    jet_offsets: Array,
) -> tuple[Columns, Array]:
    """Flat ``layer``, ``eta`` and ``phi`` of the pixels that fire near a jet, and their offsets.

    Directions are from each event's hard collision to the middle of the pixel. Hits come in the
    order of the pixels, which says nothing of what made them.
    """
    layers = np.array([(one.radius, one.half_length, *one.shape) for one in pixels.layers])
    found = [
        _near_jets(
            (showers.deposits["layer"].astype(np.int64) << _PIXEL_BITS) + showers.deposits["pixel"],
            np.ascontiguousarray(showers.deposits["mev"]),
            showers.offsets,
            parents_of(draws.offsets),
            draws.collision,
            draws.angle,
            draws.flipped,
            layers,
            collisions,
            jet_offsets,
            jets["eta"],
            jets["phi"],
            pixels.stored_cone,
        )
        for showers, draws in sources
    ]
    address, mev, eta, phi = (np.concatenate(column) for column in zip(*found, strict=True))
    address, first, pixel = np.unique(address, return_index=True, return_inverse=True)
    fired = np.bincount(pixel, mev) >= pixels.threshold_mev
    event, layer = np.divmod(address[fired] >> _PIXEL_BITS, 2**_LAYER_BITS)
    hits = {"layer": layer, "eta": eta[first[fired]], "phi": phi[first[fired]]}
    return hits, offsets_of(np.bincount(event, minlength=len(collisions)))


@kernel
def _near_jets(
    place: Array,
    mev: Array,
    offsets: Array,
    events: Array,
    collision: Array,
    angle: Array,
    flipped: Array,
    layers: Array,
    vertices: Array,
    jet_offsets: Array,
    jet_eta: Array,
    jet_phi: Array,
    cone: float,
) -> tuple[Array, Array, Array, Array]:
    """Address, energy, eta and phi of the drawn collisions' deposits that lie near a jet.

    A collision's deposits are sorted by `place`, so the rings that a cone covers are one range.
    """
    addresses, energies, etas, phis = [0][:0], [0.0][:0], [0.0][:0], [0.0][:0]
    for d, event in enumerate(events):
        x0, y0, z0 = vertices[event, 0], vertices[event, 1], vertices[event, 2]
        start, off_axis = offsets[collision[d]], math.hypot(x0, y0)
        own, window = place[start : offsets[collision[d] + 1]], cone + 2 * off_axis / layers[0, 0]
        for j in range(jet_offsets[event], jet_offsets[event + 1]):
            for k in range(len(layers)):
                radius, half_length = layers[k, 0], layers[k, 1]
                around, along = int(layers[k, 2]), int(layers[k, 3])
                low, high = _rings(layers[k], z0, off_axis, jet_eta[j], cone, flipped[d])
                base, turn = k << _PIXEL_BITS, int(angle[d] / (2 * math.pi) * around + 0.5)
                for i in range(np.searchsorted(own, base + low * around), len(own)):
                    if own[i] >= base + high * around:
                        break
                    ring, cell = divmod(own[i] - base, around)
                    cell += turn - around if cell + turn >= around else turn
                    azimuth = 2 * math.pi * (cell + 0.5) / around
                    if abs(wrap(azimuth - jet_phi[j])) > window:
                        continue
                    row = along - 1 - ring if flipped[d] else ring
                    x, y = radius * math.cos(azimuth) - x0, radius * math.sin(azimuth) - y0
                    z = half_length * ((2 * row + 1) / along - 1) - z0
                    eta, phi = math.asinh(z / math.hypot(x, y)), math.atan2(y, x)
                    # Where cones overlap, the first of them takes the deposit.
                    for first in range(jet_offsets[event], j + 1):
                        if delta_r2(eta, phi, jet_eta[first], jet_phi[first]) < cone * cone:
                            if first == j:
                                pixel = base + row * around + cell
                                addresses.append((event << _LAYER_BITS + _PIXEL_BITS) + pixel)
                                energies.append(mev[start + i])
                                etas.append(eta)
                                phis.append(phi)
                            break
    return np.array(addresses), np.array(energies), np.array(etas), np.array(phis)


@kernel
def _rings(
    layer: Array, z0: float, off_axis: float, eta: float, cone: float, flipped: bool
) -> tuple[int, int]:
    """The range of a layer's rings that can lie in a cone, numbered as before the mirroring."""
    radius, half_length, along = layer[0], layer[1], int(layer[3])
    back, front = math.sinh(eta - cone), math.sinh(eta + cone)
    back, front = radius * back - off_axis * abs(back), radius * front + off_axis * abs(front)
    low = min(max(math.floor((z0 + back + half_length) / (2 * half_length) * along), 0), along)
    high = min(max(math.ceil((z0 + front + half_length) / (2 * half_length) * along), 0), along)
    return (along - high, along - low) if flipped else (low, high)
