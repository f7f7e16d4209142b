"""The leptons, jets and missing momentum that the control regions select on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import awkward as ak
import numpy as np

from bness.calibration.config import MetSignificance, Objects
from bness.events.model import Columns, Events, flat, name_of
from bness.support.arrays import Array, offsets_of, parents_of
from bness.support.errors import BnessError, suggest

_NEEDED = {"leptons": ("pt", "eta", "phi", "charge", "pdg"), "met": ("pt", "phi")}


def vectors(pt: Array, phi: Array) -> Array:
    """Transverse vectors, as complex numbers."""
    return np.asarray(pt * np.exp(1j * phi.astype(float)))


def _column(events: Events, name: str) -> Array:
    """A number for each event, from the event's own fields or from those of its ``met``."""
    known = {field: events[field] for field in events.fields}
    for field in events["met"].fields:
        known |= dict.fromkeys((field, f"met.{field}", f"MET_{field}"), events["met", field])
    known = {key: column for key, column in known.items() if column.ndim == 1 and not column.fields}
    if name not in known:
        raise BnessError(
            f"{name_of(events)}: has no column {name} for the top region's MET significance. "
            + suggest(name, known)
        )
    return np.asarray(ak.to_numpy(known[name]), float)


@dataclass(frozen=True)
class Reconstructed:
    """Flat jets and, for each event, its two hardest leptons and its missing momentum."""

    jets: Columns
    """``pt``, ``eta``, ``phi``, ``event``, and ``counted``: a jet in its own right."""
    leptons: Columns
    """Each has a row for the hardest and one for the next, with zeros where there is none."""
    n_leptons: Array
    met: Array
    unclustered: Array
    stored_significance: Array | None
    resolutions: MetSignificance

    @classmethod
    def of(cls, events: Events, rules: Objects, resolutions: MetSignificance, region: str) -> Self:
        for part, fields in _NEEDED.items():
            lacking = [part] if part not in events.fields else []
            for name in lacking or [f"{part}.{f}" for f in fields if f not in events[part].fields]:
                raise BnessError(
                    f"{name_of(events)}: has no {name} for the {region} region's cuts."
                )
        found, offsets = flat(events["leptons"], (*_NEEDED["leptons"], "z0"))
        found.setdefault("z0", np.zeros(offsets[-1]))
        event = parents_of(offsets)
        rows = np.flatnonzero(
            (found["pt"] > rules.min_lepton_pt) & (np.abs(found["eta"]) < rules.max_lepton_eta)
        )
        rows = rows[np.lexsort((-found["pt"][rows], event[rows]))]
        count = np.bincount(event[rows], minlength=len(events))
        rank = np.arange(2)[:, None]
        place = np.append(rows, -1)[np.where(rank < count, offsets_of(count)[:-1] + rank, -1)]
        leptons = {name: np.append(column, 0.0)[place] for name, column in found.items()}

        jets, offsets = flat(events["jets"], ("pt", "eta", "phi"))
        jets["event"] = event = parents_of(offsets)
        across = np.angle(np.exp(1j * (jets["phi"] - leptons["phi"][:, event])))
        near = np.hypot(jets["eta"] - leptons["eta"][:, event], across) < rules.lepton_jet_distance
        jets["counted"] = ~(near & (rank < count[event])).any(axis=0)
        jets["counted"] &= np.isfinite(jets["pt"] + jets["phi"])
        jets["counted"] &= np.abs(jets["eta"]) < rules.max_jet_eta

        met = {name: ak.to_numpy(events["met", name]) for name in events["met"].fields}
        unclustered = met.get("unclustered", np.full(len(events), resolutions.unclustered_et))
        stored = _column(events, resolutions.column) if resolutions.column else None
        missing = vectors(met["pt"], met["phi"])
        return cls(jets, leptons, count, missing, unclustered, stored, resolutions)

    def summed(self, values: Array | float, chosen: Array | bool = True) -> Array:
        """Each event's sum over its counted jets, or over the chosen ones among them."""
        kept = np.where(self.jets["counted"] & chosen, values, 0.0)
        return np.bincount(self.jets["event"], kept, len(self.met))

    def with_jet_scale(self, scale: float) -> Self:
        """The same events with every jet's pT scaled, and the missing momentum to match."""
        gain = (scale - 1) * vectors(self.jets["pt"], self.jets["phi"])
        met = self.met - self.summed(gain.real) - 1j * self.summed(gain.imag)
        return replace(self, jets=self.jets | {"pt": self.jets["pt"] * scale}, met=met)

    @cached_property
    def met_significance(self) -> Array:
        """v^T V^-1 v / (2 ln 10): -log10 of the chance that resolution alone gives such a MET.

        V holds each jet's pT resolution along its own direction, and the unclustered energy's
        in every direction. The paper cites its definition and does not print it.
        """
        if self.stored_significance is not None:
            return self.stored_significance
        given, pt, phi = self.resolutions, self.jets["pt"].astype(float), self.jets["phi"]
        variance = (given.jet_constant + given.jet_linear * pt) ** 2 + given.jet_stochastic**2 * pt
        soft = given.unclustered_stochastic**2 * np.maximum(self.unclustered, 1.0)
        xx = self.summed(variance * np.cos(phi) ** 2) + soft
        yy = self.summed(variance * np.sin(phi) ** 2) + soft
        xy = self.summed(variance * np.cos(phi) * np.sin(phi))
        x, y = self.met.real, self.met.imag
        chi2 = (x * x * yy - 2 * x * y * xy + y * y * xx) / (xx * yy - xy**2)
        return np.asarray(chi2 / (2 * np.log(10)))
