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
            *(np.ascontiguousarray(showers.deposits[name]) for name in ("layer", "pixel", "mev")),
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
    layer: Array,
    pixel: Array,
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
    """Address, energy, eta and phi of the drawn collisions' deposits that lie near a jet."""
    addresses, energies, etas, phis = [0][:0], [0.0][:0], [0.0][:0], [0.0][:0]
    for d, event in enumerate(events):
        x0, y0, z0 = vertices[event, 0], vertices[event, 1], vertices[event, 2]
        window = cone + 2 * math.hypot(x0, y0) / layers[0, 0]
        for i in range(offsets[collision[d]], offsets[collision[d] + 1]):
            k = layer[i]
            radius, half_length = layers[k, 0], layers[k, 1]
            around, along = int(layers[k, 2]), int(layers[k, 3])
            ring, cell = divmod(pixel[i], around)
            cell += int(angle[d] / (2 * math.pi) * around + 0.5)
            cell -= around if cell >= around else 0
            azimuth = 2 * math.pi * (cell + 0.5) / around
            for j in range(jet_offsets[event], jet_offsets[event + 1]):
                if abs(wrap(azimuth - jet_phi[j])) > window:
                    continue
                row = along - 1 - ring if flipped[d] else ring
                x, y = radius * math.cos(azimuth) - x0, radius * math.sin(azimuth) - y0
                z = half_length * ((2 * row + 1) / along - 1) - z0
                eta, phi = math.asinh(z / math.hypot(x, y)), math.atan2(y, x)
                if delta_r2(eta, phi, jet_eta[j], jet_phi[j]) < cone * cone:
                    addresses.append(
                        ((event << _LAYER_BITS) + k << _PIXEL_BITS) + row * around + cell
                    )
                    energies.append(mev[i])
                    etas.append(eta)
                    phis.append(phi)
                    break
    return np.array(addresses), np.array(energies), np.array(etas), np.array(phis)
