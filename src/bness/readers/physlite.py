"""ATLAS DAOD_PHYSLITE, as a TTree or an RNTuple."""

from collections.abc import Collection
from pathlib import Path

import awkward as ak
import numpy as np

from bness.events.model import (
    CORRELATIONS,
    ERRORS,
    Columns,
    Events,
    Flavour,
    collection,
    make_events,
    records,
)
from bness.readers.root import RootTable
from bness.readers.source import ReadOptions, Source
from bness.reco.primary_vertex import BeamSpot, fit_primary_vertices
from bness.reco.tracks import moved_to
from bness.support.arrays import Array, parents_of
from bness.support.errors import suggest

FIELD = 2.0
_GEV = 1e-3
_VERTEX_XY_ERR, _VERTEX_Z_ERR = 0.008, 0.03
"""The file keeps no vertex covariance. These are typical of a hard collision in ATLAS."""
_LABEL = "HadronConeExclTruthLabelID"
_COVARIANCE = "definingParametersCovMatrix"
_OFF_DIAGONALS = {
    10: np.tril_indices(5, -1),
    6: (np.array([2, 3, 4, 4, 4, 4]), np.array([0, 1, 0, 1, 2, 3])),
}
"""Where the stored correlations of (d0, z0, phi, theta, q/p) go, by how many there are."""


class Physlite(Source):
    """PHYSLITE's ``AuxDyn`` columns, in mm and MeV."""

    format = "ATLAS PHYSLITE"

    @staticmethod
    def recognises(table: RootTable) -> bool:
        return any("JetsAuxDyn." in name or "ParticlesAuxDyn." in name for name in table.columns)

    def __init__(
        self, path: Path, options: ReadOptions, parts: Collection[str], table: RootTable
    ) -> None:
        super().__init__(path, options, parts)
        self.table, self.entries = table, table.entries
        self.field = FIELD if options.field is None else options.field
        if options.smear:
            raise self.fault("its tracks are measured already. Leave out --smear.")
        self.jets = self._container(options.jets or "AnalysisJets", "Jets", "pt")
        self.tracks = None
        if "tracks" in self.parts:
            self.tracks = self._container(options.tracks or "InDetTrackParticles", "Track", "phi")

    def _container(self, name: str, kind: str, leaf: str) -> str:
        suffix = f"AuxDyn.{leaf}"
        if name + suffix not in self.table:
            known = [c.removesuffix(suffix) for c in self.table.columns if c.endswith(suffix)]
            hint = suggest(name, [container for container in known if kind in container])
            raise self.fault(f"has no branch {name}{suffix}. {hint}")
        return name + "AuxDyn."

    def _per_event(self, leaf: str, start: int, stop: int) -> ak.Array | None:
        columns = (f"EventInfoAuxDyn.{leaf}", f"EventInfoAux.{leaf}")
        column = next((column for column in columns if column in self.table), None)
        return None if column is None else self.table.array(column, start, stop)

    def links(self, column: str, start: int, stop: int) -> tuple[Array, Array]:
        """Flat indices of element links within their event, -1 where broken, and their events."""
        links = self.table.array(column, start, stop)
        key, index = (
            links[next(field for field in links.fields if field.endswith(part))]
            for part in ("m_persKey", "m_persIndex")
        )
        event = np.repeat(np.arange(len(index)), ak.to_numpy(ak.num(index)))
        key, index = (ak.to_numpy(ak.flatten(part)).astype(np.int64) for part in (key, index))
        return np.where((key != 0) & (index < 2**31), index, -1), event

    def _covariance(self, prefix: str, start: int, stop: int) -> Array:
        """Matrices in ATLAS's parameters. A track that lacks one gets NaN."""

        def rows(leaf: str, width: int) -> tuple[Array, Array]:
            stored = ak.flatten(self.table.array(prefix + _COVARIANCE + leaf, start, stop))
            padded = ak.fill_none(ak.pad_none(stored, width, clip=True), np.nan)
            return ak.to_numpy(padded).astype(np.float64), ak.to_numpy(ak.num(stored))

        if prefix + _COVARIANCE in self.table:
            packed, _ = rows("", 15)
            matrix = np.empty((len(packed), 5, 5))
            i, j = np.tril_indices(5)
            matrix[:, i, j] = matrix[:, j, i] = packed
            return matrix
        variances, _ = rows("Diag", 5)
        matrix = np.tile(np.eye(5), (len(variances), 1, 1))
        if prefix + _COVARIANCE + "OffDiag" in self.table:
            stored, counts = rows("OffDiag", 10)
            for count, (i, j) in _OFF_DIAGONALS.items():
                these = np.flatnonzero(counts == count)[:, None]
                matrix[these, i, j] = matrix[these, j, i] = stored[these[:, 0], :count]
        errors = np.sqrt(variances)
        covariance: Array = matrix * errors[:, :, None] * errors[:, None, :]
        return covariance

    def _tracks_about_beam(self, prefix: str, start: int, stop: int) -> tuple[Columns, Array]:
        leaves = ("d0", "z0", "phi", "theta", "qOverP", "vz")
        raw, offsets = self.table.lists(prefix, leaves, start, stop)
        theta, q_over_p = raw["theta"].astype(np.float64), raw["qOverP"] / _GEV
        sin = np.sin(theta)
        # From (d0, z0, phi, theta, q/p in 1/MeV) to (d0, phi, q/pT in 1/GeV, z0, cot theta).
        jacobian = np.zeros((len(theta), 5, 5))
        jacobian[:, 0, 0] = jacobian[:, 1, 2] = jacobian[:, 3, 1] = 1
        jacobian[:, 2, 3] = -q_over_p * np.cos(theta) / sin**2
        jacobian[:, 2, 4] = 1 / (_GEV * sin)
        jacobian[:, 4, 3] = -1 / sin**2
        covariance = jacobian @ self._covariance(prefix, start, stop) @ jacobian.swapaxes(1, 2)
        errors = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        i, j = np.triu_indices(5, 1)
        tracks = {
            "pt": sin / np.abs(q_over_p),
            "eta": -np.log(np.tan(theta / 2)),
            "phi": raw["phi"],
            "charge": np.sign(np.nan_to_num(q_over_p)),
            "d0": raw["d0"],
            "z0": raw["z0"].astype(np.float64) + raw["vz"],
        }
        tracks |= dict(zip(ERRORS, errors.T, strict=True))
        correlations = covariance[:, i, j] / (errors[:, i] * errors[:, j])
        tracks |= dict(zip(CORRELATIONS, correlations.T, strict=True))
        link = "AnalysisMuonsAuxDyn.inDetTrackParticleLink"
        if link in self.table and prefix.startswith("InDetTrackParticles"):
            index, event = self.links(link, start, stop)
            linked = (index >= 0) & (index < np.diff(offsets)[event])
            tracks["muon"] = np.full(offsets[-1], -1.0)
            tracks["muon"][(offsets[event] + index)[linked]] = 1.0
        return tracks, offsets

    def _read_tracks(self, prefix: str, start: int, stop: int) -> dict[str, ak.Array]:
        with np.errstate(all="ignore"):
            tracks, offsets = self._tracks_about_beam(prefix, start, stop)
        vertex = fit_primary_vertices(tracks, offsets, BeamSpot())
        beam = {axis: self._per_event(f"beamPos{axis.upper()}", start, stop) for axis in "xy"}
        centre = {
            axis: np.zeros(len(offsets) - 1) if at is None else ak.to_numpy(at).astype(np.float64)
            for axis, at in beam.items()
        }
        if "PrimaryVerticesAuxDyn.z" in self.table:
            leaves = ("x", "y", "z", "vertexType")
            stored, starts = self.table.lists("PrimaryVerticesAuxDyn.", leaves, start, stop)
            primary = stored["vertexType"] == 1
            primary &= np.isfinite(stored["x"] + stored["y"] + stored["z"])
            event = parents_of(starts)[primary]
            for axis in "xy":
                if beam[axis] is None:  # The vertex is within microns of the beam line.
                    centre[axis][event] = stored[axis][primary]
                vertex[axis][event] = stored[axis][primary] - centre[axis][event]
            vertex["z"][event] = stored["z"][primary]
            vertex["xy_err"][event], vertex["z_err"][event] = _VERTEX_XY_ERR, _VERTEX_Z_ERR
        moved = moved_to(tracks, offsets, vertex, np.full(len(offsets) - 1, self.field))
        vertex |= {axis: vertex[axis] + centre[axis] for axis in "xy"}
        return {"tracks": collection(moved, offsets), "vertex": records(vertex)}

    def _read_jets(self, start: int, stop: int) -> ak.Array:
        label = [_LABEL] * (self.jets + _LABEL in self.table)
        leaves = ("pt", "eta", "phi", "m", *label, *self.options.scores)
        raw, offsets = self.table.lists(self.jets, leaves, start, stop)
        jets = {
            "pt": raw["pt"] * _GEV,
            "eta": raw["eta"],
            "phi": raw["phi"],
            "mass": raw["m"] * _GEV,
        }
        if label:
            jets["flavour"] = np.where(np.isin(raw[_LABEL], Flavour), raw[_LABEL], Flavour.UNKNOWN)
        if self.options.scores:
            jets["stored"] = records({name: raw[name] for name in self.options.scores})
        return collection(jets, offsets)

    def read(self, start: int, stop: int) -> Events:
        parts = self._read_tracks(self.tracks, start, stop) if self.tracks else {}
        jets = self._read_jets(start, stop)
        weights = self._per_event("mcEventWeights", start, stop)
        return make_events(
            jets,
            weight=1.0 if weights is None else ak.to_numpy(ak.fill_none(ak.firsts(weights), 1.0)),
            field=np.float32(self.field),
            run=self._per_event("runNumber", start, stop),
            event_number=self._per_event("eventNumber", start, stop),
            attrs={"labels": f"ATLAS's {_LABEL}"} if "flavour" in jets.fields else {},
            **parts,
        )
