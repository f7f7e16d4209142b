"""Jets from particles, by FastJet, and which measured objects belong to which jet."""

import re
import warnings
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import awkward as ak
import numpy as np

from bness.events.model import Columns
from bness.reco.helix import delta_r2
from bness.reco.jit import filling_kernel, kernel
from bness.support.arrays import Array, offsets_of, parents_of
from bness.support.errors import require

MOMENTUM = ("px", "py", "pz", "E")
LEPTON_MIN_MOMENTUM = 10.0
ISOLATION_CONE = 0.4
MAX_ISOLATION = 0.15

_NAME = re.compile(r"antikt(?P<radius>[01]\.\d*[1-9]\d*|1(\.0+)?)|durham(?P<count>[1-9]\d?)")
_DRESSING_CONE = 0.1
_CONE_TIMES_MOMENTUM = 6.0
"""In GeV. A lepton of momentum p leaves a B hadron at an angle of at most 2.6 GeV / p."""
_ELECTRON = 11
_MUON = 13
_PHOTON = 22
_WHOLE_JET = 10.0
"""A radius at which Cambridge-Aachen joins all the constituents of any jet."""


@dataclass(frozen=True)
class Algorithm:
    """Anti-kt with a radius, or exclusive Durham with a count of jets."""

    radius: float | None = None
    count: int | None = None

    @classmethod
    def named(cls, text: str) -> Self | None:
        """The algorithm that a name such as ``antikt0.4`` or ``durham2`` stands for, if any.

        >>> Algorithm.named("durham4"), Algorithm.named("Jet")
        (Algorithm(radius=None, count=4), None)
        """
        if not (match := _NAME.fullmatch(text)):
            return None
        return cls(count=int(match["count"])) if match["count"] else cls(float(match["radius"]))

    def __str__(self) -> str:
        return f"durham{self.count}" if self.count else f"antikt{self.radius:g}"

    @property
    def attrs(self) -> dict[str, str | float]:
        """What events with such jets say of them."""
        if self.radius is None:
            return {"jet_algorithm": "durham"}
        return {"jet_algorithm": "antikt", "jet_radius": self.radius}


@dataclass(frozen=True)
class Clustered:
    """The jets of many events, hardest first in each."""

    jets: Columns
    """Flat ``pt``, ``eta``, ``phi`` and ``mass``."""
    offsets: Array
    jet_of: Array
    """The flat index of each particle's jet, or -1."""


def kinematics(momentum: Array) -> Columns:
    """``pt``, ``eta``, ``phi`` and ``mass`` from rows of px, py, pz, E."""
    import vector

    total: Any = vector.array(dict(zip(MOMENTUM, np.asarray(momentum, np.float64).T, strict=True)))
    return {"pt": total.pt, "eta": total.eta, "phi": total.phi, "mass": np.maximum(total.mass, 0)}


def momenta(objects: Columns) -> Array:
    """Rows of px, py, pz, E from ``pt``, ``eta``, ``phi`` and, where there is one, ``mass``."""
    import vector

    columns = {"mass": np.zeros(len(objects["pt"]))} | objects
    total: Any = vector.array(
        {k: columns[k].astype(np.float64) for k in ("pt", "eta", "phi", "mass")}
    )
    return np.column_stack([total.px, total.py, total.pz, total.energy])


def _fastjet() -> ModuleType:
    fastjet = require("fastjet", "sim")
    fastjet.ClusterSequenceArea.set_fastjet_banner_stream(None)
    return fastjet


def _as_lists(momentum: Array, counts: Array) -> ak.Array:
    columns = np.ascontiguousarray(momentum.T, np.float64)
    return ak.unflatten(ak.zip(dict(zip(MOMENTUM, columns, strict=True))), counts)


def _members(inputs: ak.Array, algorithm: Algorithm, min_pt: float) -> ak.Array:
    """For each event and jet, the places of its particles in the event."""
    fastjet = _fastjet()
    if algorithm.count is None:
        definition = fastjet.JetDefinition(fastjet.antikt_algorithm, algorithm.radius)
        return fastjet.ClusterSequence(inputs, definition).constituent_index(min_pt)
    durham = fastjet.JetDefinitionNoCast(fastjet.ee_kt_algorithm)
    return fastjet.ClusterSequence(inputs, durham).exclusive_jets_constituent_index(algorithm.count)


def cluster(
    momentum: Array, offsets: Array, algorithm: Algorithm, min_pt: float = 0.0
) -> Clustered:
    """Cluster rows of px, py, pz, E, which `offsets` divide into events.

    `min_pt` holds for anti-kt. An event with too few particles for Durham's count has no jets.
    """
    sizes = np.diff(offsets)
    enough = sizes >= (algorithm.count or 1)
    counts = np.zeros(len(sizes), np.int64)
    jet_of = np.full(len(momentum), -1)
    if enough.any():
        inputs = _as_lists(momentum[np.repeat(enough, sizes)], sizes[enough])
        members = _members(inputs, algorithm, min_pt)
        counts[enough] = ak.to_numpy(ak.num(members))
        jet = parents_of(offsets_of(ak.to_numpy(ak.num(ak.flatten(members)))))
        first = np.repeat(offsets[:-1], counts)
        jet_of[first[jet] + ak.to_numpy(ak.ravel(members)).astype(np.int64)] = jet
    sums = [np.bincount(jet_of + 1, part, counts.sum() + 1)[1:] for part in momentum.T]
    jets = kinematics(np.column_stack(sums))
    jet_offsets = offsets_of(counts)
    order = np.lexsort((-jets["pt"], parents_of(jet_offsets)))
    place = np.append(np.argsort(order), -1)
    return Clustered({name: jets[name][order] for name in jets}, jet_offsets, place[jet_of])


def softdrop_mass(
    momentum: Array, jet_of: Array, jets: int, radius: float, z_cut: float = 0.1, beta: float = 0.0
) -> Array:
    """The mass of each of `jets` jets after soft drop (arXiv:1402.2657), or 0 for an empty one.

    `jet_of` gives each row of px, py, pz, E its jet, or -1.
    """
    inside = np.flatnonzero(jet_of >= 0)
    inside = inside[np.argsort(jet_of[inside], kind="stable")]
    sizes = np.bincount(jet_of[inside], minlength=jets)
    mass = np.zeros(jets)
    if len(inside):
        fastjet = _fastjet()
        definition = fastjet.JetDefinition(fastjet.cambridge_algorithm, _WHOLE_JET)
        whole = fastjet.ClusterSequence(_as_lists(momentum[inside], sizes[sizes > 0]), definition)
        with warnings.catch_warnings(action="ignore"):  # It doubts exclusive jets of any kind.
            groomed = whole.exclusive_jets_softdrop_grooming(1, beta, z_cut, R0=radius)
        mass[sizes > 0] = np.maximum(ak.to_numpy(groomed["msoftdrop"]), 0)
    return mass


def nearest_jets(
    event: Array, objects: Columns, jets: Columns, offsets: Array, radius: float | None
) -> Array:
    """The flat index of the jet that each object would join if it were soft, or -1.

    Both need ``eta`` and ``phi``, and jets ``pt`` too. With a `radius` this is anti-kt's choice
    among the jets that near, which favours the harder one. With None it is Durham's: the jet at
    the least angle, however far. It reads only what is measured, so it gives away no truth.
    """
    columns = (objects["eta"], objects["phi"], jets["eta"], jets["phi"], jets["pt"])
    eta, phi, jet_eta, jet_phi, jet_pt = (np.asarray(column, np.float64) for column in columns)
    event = np.asarray(event, np.int64)
    offsets = np.asarray(offsets, np.int64)
    nearest = np.full(len(event), -1, np.int64)
    _nearest(event, eta, phi, offsets, jet_eta, jet_phi, jet_pt, float(radius or 0), nearest)
    return nearest


@filling_kernel
def _nearest(
    event: Array,
    eta: Array,
    phi: Array,
    offsets: Array,
    jet_eta: Array,
    jet_phi: Array,
    jet_pt: Array,
    radius: float,
    nearest: Array,
) -> None:
    for i in range(len(event)):
        least = np.inf
        for j in range(offsets[event[i]], offsets[event[i] + 1]):
            if radius:
                distance2 = delta_r2(eta[i], phi[i], jet_eta[j], jet_phi[j])
                distance = distance2 / jet_pt[j] ** 2 if distance2 < radius**2 else np.inf
            else:  # Minus the cosine of the angle, but for the object's own cosh(eta).
                along = np.cos(phi[i] - jet_phi[j]) + np.sinh(eta[i]) * np.sinh(jet_eta[j])
                distance = -along / np.cosh(jet_eta[j])
            if distance < least:
                least = distance
                nearest[i] = j


def isolated_leptons(
    particles: Columns, offsets: Array, by_angle: bool = False
) -> tuple[Array, Array]:
    """Masks of the isolated electrons and muons, and of those with the photons that they radiated.

    Remove the second before clustering. `particles` are the visible ones, with ``pt``, ``eta``,
    ``phi`` and the size of the PDG code as ``species``. A lepton needs 10 GeV, and under 15% of
    that from others within 0.4. Photons within 0.1 count as the lepton's own. These are pT and dR,
    or with `by_angle`, as suits lepton beams, momenta and angles. The cone then narrows to
    6 GeV / p, but not below 0.1, so that a hard lepton is found beside a jet too.
    """
    pt, eta, phi = (np.asarray(particles[name], np.float64) for name in ("pt", "eta", "phi"))
    hardness = pt * np.cosh(eta) if by_angle else pt
    species = np.asarray(particles["species"], np.int64)
    offsets = np.asarray(offsets, np.int64)
    return _isolated(offsets, species, hardness, eta, phi, by_angle)


@kernel
def _isolated(
    offsets: Array, species: Array, hardness: Array, eta: Array, phi: Array, by_angle: bool
) -> tuple[Array, Array]:
    isolated = np.zeros(len(hardness), np.bool_)
    dressed = np.zeros(len(hardness), np.bool_)
    for event in range(len(offsets) - 1):
        rows = range(offsets[event], offsets[event + 1])
        for i in rows:
            if species[i] not in (_ELECTRON, _MUON) or not hardness[i] > LEPTON_MIN_MOMENTUM:
                continue
            surrounding = 0.0
            dressing = [i]
            cone = ISOLATION_CONE
            if by_angle:
                cone = min(max(_CONE_TIMES_MOMENTUM / hardness[i], _DRESSING_CONE), cone)
            for j in rows:
                if by_angle:
                    along = np.cos(phi[i] - phi[j]) + np.sinh(eta[i]) * np.sinh(eta[j])
                    apart = np.arccos(min(along / (np.cosh(eta[i]) * np.cosh(eta[j])), 1.0))
                else:
                    apart = np.sqrt(delta_r2(eta[i], phi[i], eta[j], phi[j]))
                if species[j] == _PHOTON and apart < _DRESSING_CONE:
                    dressing.append(j)
                elif j != i and apart < cone:
                    surrounding += hardness[j]
            if surrounding < MAX_ISOLATION * hardness[i]:
                isolated[i] = True
                for j in dressing:
                    dressed[j] = True
    return isolated, dressed
