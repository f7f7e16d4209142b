"""Truth from a generator record: where each particle came from, and each jet's flavour."""

from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Self

import numpy as np
from particle import pdgid

from bness.events.model import Columns, Flavour, Origin
from bness.reco.helix import delta_r2
from bness.reco.jit import kernel
from bness.support.arrays import Array, offsets_of, parents_of

_STRANGE = frozenset({130, 211, 310, 321, 3112, 3122, 3222, 3312, 3322, 3334})
"""Long-lived light hadrons, whose daughters are secondaries."""
_B, _CHARM, _TAU, _LONG_LIVED = 5, 4, 15, 3
_PROMPT, _FROM_B, _FROM_B_CHARM = int(Origin.PROMPT), int(Origin.B), int(Origin.B_CHARM)
_FROM_CHARM, _FROM_TAU, _SECONDARY = int(Origin.CHARM), int(Origin.TAU), int(Origin.SECONDARY)


@cache
def _species(code: int) -> tuple[float, int]:
    """A particle's charge, and which kind of weak decay it can have."""
    charge = float(pdgid.charge(code) or 0)
    size = abs(code)
    if size == 15:
        return charge, _TAU
    if size in _STRANGE:
        return charge, _LONG_LIVED
    if not pdgid.is_hadron(code) or (pdgid.is_meson(code) and size // 10 % 10 == size // 100 % 10):
        return charge, 0  # Quarkonium decays on the spot, and labels no jet.
    return charge, _B if pdgid.has_bottom(code) else _CHARM if pdgid.has_charm(code) else 0


@dataclass(frozen=True)
class Particles:
    """The generator records of some events, as flat arrays in GeV and mm."""

    offsets: Array
    pdg: Array
    final: Array
    """True for particles that the generator left undecayed."""
    mother: Array
    """Flat index of each particle's first mother, or -1."""
    momentum: Array
    """Rows of px, py, pz, E."""
    position: Array
    """Rows of x, y, z where each particle was made, relative to its event's collision."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def event(self) -> Array:
        """The event that each particle belongs to."""
        return parents_of(self.offsets)

    @cached_property
    def _properties(self) -> Array:
        codes, index = np.unique(self.pdg, return_inverse=True)
        return np.array([_species(int(code)) for code in codes]).reshape(-1, 2)[index]

    @property
    def charge(self) -> Array:
        return self._properties[:, 0]

    @cached_property
    def pt(self) -> Array:
        pt: Array = np.hypot(self.momentum[:, 0], self.momentum[:, 1])
        return pt

    @cached_property
    def eta(self) -> Array:
        eta: Array = np.arcsinh(self.momentum[:, 2] / np.maximum(self.pt, 1e-9))
        return eta

    @cached_property
    def phi(self) -> Array:
        phi: Array = np.arctan2(self.momentum[:, 1], self.momentum[:, 0])
        return phi

    @cached_property
    def weak(self) -> Array:
        """5, 4 or 15 for a ground-state B hadron, charm hadron or tau; 3 for K_S and the like.

        A hadron with a daughter of its own kind is excited, or has mixed, and gets 0.
        """
        kind = self._properties[:, 1].astype(np.int8)
        has_mother = self.mother >= 0
        heir = has_mother & (kind > _LONG_LIVED) & (kind == kind[self.mother])
        kind[self.mother[heir]] = 0
        return kind

    @cached_property
    def decay_position(self) -> Array:
        """Rows of x, y, z where each particle decayed; NaN if it has no daughter."""
        end = np.full_like(self.position, np.nan)
        has_mother = self.mother >= 0
        end[self.mother[has_mother]] = self.position[has_mother]
        return end

    @cached_property
    def lineage(self) -> tuple[Array, Array]:
        """Each particle's `Origin`, and the flat index of its nearest weak ancestor or -1."""
        return _trace(self.mother, self.weak)

    def where(self, keep: Array) -> Self:
        """Only the marked particles. One whose mother goes is left with none."""
        index = np.append(np.where(keep, np.cumsum(keep) - 1, -1), -1)
        kept = {f.name: getattr(self, f.name)[keep] for f in fields(self) if f.name != "offsets"}
        kept["mother"] = index[kept["mother"]]
        return type(self)(offsets_of(keep)[self.offsets], **kept)


@kernel
def _trace(mother: Array, weak: Array) -> tuple[Array, Array]:
    origin = np.zeros(len(mother), np.int8)
    parent = np.full(len(mother), -1, np.int64)
    for i in range(len(mother)):
        code, j = _PROMPT, mother[i]
        for _ in range(1000):  # Bounded, since a damaged record can hold a loop.
            if j < 0:
                break
            if weak[j] and parent[i] < 0:
                parent[i] = j
            if weak[j] == _LONG_LIVED:
                code = _SECONDARY
                break
            if weak[j] == _B:
                code = _FROM_B_CHARM if code == _FROM_CHARM else _FROM_B
                break
            if weak[j] == _CHARM:
                code = _FROM_CHARM
            elif weak[j] == _TAU and code == _PROMPT:
                code = _FROM_TAU
            j = mother[j]
        origin[i] = code
    return origin, parent


def labelling_particles(
    particles: Particles, jets: Columns, offsets: Array, radius: float, min_pt: float
) -> Array:
    """The flat index of the particle that labels each jet, or -1 for a light jet.

    Each ground-state heavy hadron and tau above `min_pt` goes to the nearest jet within `radius`.
    A jet takes its most energetic B hadron, or else charm hadron, or else tau.
    """
    candidates = np.flatnonzero((particles.weak > _LONG_LIVED) & (particles.pt > min_pt))
    rank = np.where(particles.weak[candidates] == _TAU, 0, particles.weak[candidates])
    rising = candidates[np.lexsort((particles.momentum[candidates, 3], rank))]
    nearest = _nearest_jets(
        particles.event[rising],
        particles.eta[rising],
        particles.phi[rising],
        offsets,
        jets["eta"].astype(np.float64),
        jets["phi"].astype(np.float64),
        radius,
    )
    best = np.full(offsets[-1], -1)
    np.maximum.at(best, nearest[nearest >= 0], np.flatnonzero(nearest >= 0))
    labelling: Array = np.append(rising, -1)[best]
    return labelling


def label_jets(
    particles: Particles, jets: Columns, offsets: Array, radius: float, min_pt: float
) -> Columns:
    """Each jet's ``flavour`` and transverse ``decay_radius``, by `labelling_particles`."""
    index = labelling_particles(particles, jets, offsets, radius, min_pt)
    labelled = index >= 0
    flavour = np.full(len(index), Flavour.LIGHT, np.int8)
    flavour[labelled] = particles.weak[index[labelled]]
    decay_radius = np.full(len(index), np.nan)
    decay_radius[labelled] = np.hypot(*particles.decay_position[index[labelled], :2].T)
    return {"flavour": flavour, "decay_radius": decay_radius}


def label_definition(radius: float, min_pt: float) -> str:
    """What `label_jets` means by a flavour, for ``attrs["labels"]``."""
    return f"leading ground-state hadron with pT > {min_pt:g} GeV within dR < {radius:g}"


@kernel
def _nearest_jets(
    event: Array,
    eta: Array,
    phi: Array,
    offsets: Array,
    jet_eta: Array,
    jet_phi: Array,
    radius: float,
) -> Array:
    nearest = np.full(len(event), -1, np.int64)
    for i in range(len(event)):
        least = radius * radius
        for j in range(offsets[event[i]], offsets[event[i] + 1]):
            distance = delta_r2(eta[i], phi[i], jet_eta[j], jet_phi[j])
            if distance < least:
                least, nearest[i] = distance, j
    return nearest
