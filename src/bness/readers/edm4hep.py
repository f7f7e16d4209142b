"""EDM4hep, the event data model of Key4hep, in podio's old and new layouts."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from bness.events.model import Columns, Events, collection, make_events, records
from bness.readers import clustering, podio
from bness.readers.edm4hep_tracks import covariance_layout, read_states, tracks_of
from bness.readers.perigee import about_fitted_vertex, delta_r
from bness.readers.root import RootTable
from bness.readers.source import ReadOptions, Source
from bness.readers.table import kept, merged
from bness.reco.ancestry import Particles, label_definition, label_jets
from bness.reco.helix import GEV_PER_TESLA_MM
from bness.reco.primary_vertex import find_beam_spot
from bness.support.arrays import Array, parents_of

_PROBE_EVENTS = 200
_TRACKS = ("EFlowTrack", "SiTracks_Refitted", "MarlinTrkTracks", "SiTracks", "Tracks")
_PARTICLES = ("ReconstructedParticles", "PandoraPFOs", "ReconstructedParticle")
_VECTOR = {"momentum.x": "px", "momentum.y": "py", "momentum.z": "pz", "energy": "E"}
_LEPTON_MASSES = {11: 0.000511, 13: 0.10566}
_WIDE_JET = 1.0
"""How far from a stored or Durham jet, which has no fixed size, a hadron can label it."""
_LABEL_MIN_PT = 1.0


class Edm4hep(Source):
    """In mm and GeV, with tracks about the origin, and no jet labels."""

    format = "EDM4hep"

    @staticmethod
    def recognises(table: RootTable) -> bool:
        return any(podio.collections_with(table, f"{k}_begin") for k in ("trackStates", "tracks"))

    def __init__(
        self, path: Path, options: ReadOptions, parts: Collection[str], table: RootTable
    ) -> None:
        super().__init__(path, options, parts)
        self.table, self.entries = table, table.entries
        self.refuse_smearing()
        for name in options.scores:
            raise self.fault(f"has no score {name}: bness reads no stored scores from EDM4hep.")
        generated = podio.collections_with(table, "generatorStatus", "PDG")
        self.generated = podio.preferred(generated, ("Particle", "MCParticles", "MCParticle"))
        self._pick_jets()
        known = podio.collections_with(table, "trackStates_begin")
        known = [name for name in known if podio.track_states(table, name)]
        self.tracks = podio.preferred(known, _TRACKS)
        if options.tracks:
            self.tracks = self.choose(options.tracks, "track", known)
        self.field = options.field
        if self.tracks and "tracks" in self.parts:
            self._settle_tracks(self.tracks)
        weights = table.per_row("EventHeader.weight", 0, _PROBE_EVENTS)
        self.weighted = weights is not None and bool(weights.any())  # Many writers leave it 0.

    def _pick_jets(self) -> None:
        measured = podio.collections_with(self.table, "energy", "momentum.x", "charge")
        stored = [name for name in measured if "jet" in name.lower() and "gen" not in name.lower()]
        others = [name for name in measured if "jet" not in name.lower() and "Miss" not in name]
        self.particles = podio.preferred(others, _PARTICLES)
        fallback = podio.preferred(stored, ("Jet", "RefinedVertexJets"))
        self.jets = self.options.jets or fallback or clustering.DEFAULT_ALGORITHM
        asked = clustering.ALGORITHM.fullmatch(self.jets)
        self.clusters = asked is not None
        self.label_radius = float(asked["radius"]) if asked and asked["radius"] else _WIDE_JET
        if not asked:
            self.choose(self.jets, "jet", [*measured, clustering.DEFAULT_ALGORITHM, "durham2"])
        elif self.particles is None:
            raise self.fault("has neither jets nor reconstructed particles to cluster.")
        elif not self.options.jets:
            self.notes.append(
                f"The file has no jets: clustering {self.particles} with {self.jets}. "
                "--jets durham2, for one, asks for two exclusive jets."
            )
        self.conventions["jets"] = self.jets + f", clustered from {self.particles}" * self.clusters

    def _states(self, tracks: str, start: int, stop: int) -> tuple[Columns, Array]:
        prefix = podio.track_states(self.table, tracks)
        assert prefix is not None
        return read_states(self.table, tracks, prefix, start, stop)

    def _settle_tracks(self, name: str) -> None:
        states, offsets = self._states(name, 0, _PROBE_EVENTS)
        self.triangle = covariance_layout(states)
        if self.field is None:
            self.field = self._stored_field(states, offsets)
        if not self.field:
            raise self.fault("its track momenta need the magnetic field. Give it with --field.")
        self.beam = find_beam_spot(tracks_of(states, self.field, *self.triangle), offsets)
        self.conventions |= {
            "tracks": name,
            "d0": "+g, from the origin",
            "primary vertex": "fitted from the tracks",
        }

    def _stored_field(self, states: Columns, offsets: Array) -> float | None:
        """From the branch that Delphes adds, or else from the particles' pT and curvature."""
        stored = self.table.per_row("magFieldBz", 0, 1)
        if stored is not None and stored.any():
            return float(stored[0])
        angles = {"eta": np.arcsinh(states["tanLambda"]), "phi": states["phi"]}
        particles, rows = self._linked(angles, offsets, 0, _PROBE_EVENTS)
        if not len(rows):
            return None
        bend = np.median(particles["pt"] * np.abs(states["omega"][rows]))
        return round(float(bend) / GEV_PER_TESLA_MM, 2)

    def _vectors(self, name: str, start: int, stop: int, *more: str) -> tuple[Columns, Array]:
        present = [leaf for leaf in more if f"{name}.{leaf}" in self.table]
        raw, offsets = self.table.lists(name + ".", (*_VECTOR, *present), start, stop)
        found = {_VECTOR.get(leaf, leaf): column for leaf, column in raw.items()}
        return clustering.with_mass(found) | found, offsets

    def _particles(self, name: str, start: int, stop: int) -> tuple[Columns, Array]:
        more = ("charge", "mass", "type", "PDG", "tracks_begin", "tracks_end")
        found, offsets = self._vectors(name, start, stop, *more)
        species = np.abs(found.get("PDG", found.get("type", np.zeros(offsets[-1], int))))
        for code, mass in _LEPTON_MASSES.items():  # Delphes leaves the type 0, and sets the mass.
            is_one = (species == 0) & (found["charge"] != 0) & np.isclose(found["mass"], mass, 0.02)
            species = np.where(is_one, code, species)
        return found | {"species": species}, offsets

    def _linked(
        self, tracks: Columns, offsets: Array, start: int, stop: int
    ) -> tuple[Columns, Array]:
        """The particles that have one of these tracks, and its row.

        A link may be to another collection, so it counts only if the directions agree.
        """
        column = self.particles and podio.relation(self.table, self.particles, "tracks", 1)
        if not (self.particles and column):
            return {"species": np.zeros(0)}, np.zeros(0, np.int64)
        found, starts = self._particles(self.particles, start, stop)
        found, starts = kept(found, starts, found["tracks_end"] > found["tracks_begin"])
        links, edges = self.table.lists("", [column], start, stop)
        event, first = parents_of(starts), f"{self.particles}.tracks_begin"
        index = links[column][self.table.resolve(first, found["tracks_begin"], event, edges, start)]
        own = np.flatnonzero((index >= 0) & (index < np.diff(offsets)[event]))
        rows = offsets[event[own]] + index[own]
        agree = delta_r(found, own, tracks, rows) < 0.05
        return {name: values[own[agree]] for name, values in found.items()}, rows[agree]

    def _read_tracks(self, name: str, start: int, stop: int) -> dict[str, object]:
        assert self.field is not None
        states, offsets = self._states(name, start, stop)
        tracks = tracks_of(states, self.field, *self.triangle)
        particles, rows = self._linked(tracks, offsets, start, stop)
        species = np.zeros(offsets[-1])
        species[rows] = particles["species"]
        if self.particles:
            tracks |= {"muon": np.where(species == 13, 1.0, -1.0), "electron": species == 11}
        tracks, vertex = about_fitted_vertex(tracks, offsets, self.beam, self.field)
        return {"tracks": collection(tracks, offsets), "vertex": records(vertex)}

    def _generator_record(self, name: str, start: int, stop: int) -> Particles | None:
        if (column := podio.relation(self.table, name, "parents", 0)) is None:
            return None
        momentum, position = (
            [f"{part}.{axis}" for axis in "xyz"] for part in ("momentum", "vertex")
        )
        leaves = ("PDG", "generatorStatus", "mass", "parents_begin", "parents_end")
        raw, offsets = self.table.lists(name + ".", (*leaves, *momentum, *position), start, stop)
        links, edges = self.table.lists("", [column], start, stop)
        born, mother = raw["parents_end"] > raw["parents_begin"], np.full(offsets[-1], -1)
        event = parents_of(offsets)[born]
        first = self.table.resolve(
            f"{name}.parents_begin", raw["parents_begin"][born], event, edges, start
        )
        index = links[column][first]
        known = index >= 0  # A parent that the writer dropped has a negative index.
        rows = self.table.resolve(column, index[known], event[known], offsets, start)
        mother[np.flatnonzero(born)[known]] = rows
        p, x = (np.column_stack([raw[leaf] for leaf in part]) for part in (momentum, position))
        energy = np.sqrt(np.sum(p**2, axis=1) + raw["mass"] ** 2)
        status = raw["generatorStatus"]
        record = Particles(
            offsets, raw["PDG"], status == 1, mother, np.column_stack([p, energy]), x
        )
        # The beams and the hard process stay at the origin. Later prompt particles have moved.
        prompt = np.flatnonzero((record.lineage[1] < 0) & (status > 0))
        collision = np.zeros((len(record), 3))
        collision[record.event[prompt]] = x[prompt]
        x -= collision[record.event].astype(x.dtype)
        return record

    def _of_the_particles(self, start: int, stop: int) -> dict[str, tuple[Columns, Array]]:
        """The isolated ``leptons``, and the ``rest``."""
        if self.particles is None or not (self.clusters or self.parts & {"leptons", "met"}):
            return {}
        found, offsets = self._particles(self.particles, start, stop)
        isolated = clustering.isolated_leptons(found, offsets)
        leptons, starts = kept(found, offsets, isolated)
        named = {name: leptons[name] for name in ("pt", "eta", "phi", "charge")}
        named |= {"pdg": -leptons["charge"] * leptons["species"], "z0": np.zeros(starts[-1])}
        return {
            "all": (found, offsets),
            "leptons": merged((named, starts)),
            "rest": kept(found, offsets, ~isolated & np.isfinite(found["eta"] + found["E"])),
        }

    def read(self, start: int, stop: int) -> Events:
        wanted = self.tracks if "tracks" in self.parts else None
        parts = self._read_tracks(wanted, start, stop) if wanted else {}
        groups = self._of_the_particles(start, stop)
        if groups and "leptons" in self.parts:
            parts["leptons"] = collection(*groups["leptons"])
        if groups and "met" in self.parts:
            seen, edges = groups["all"]
            x, y = (-np.bincount(parents_of(edges), seen[k], stop - start) for k in ("px", "py"))
            parts["met"] = records({"pt": np.hypot(x, y), "phi": np.arctan2(y, x)})
        if self.clusters:
            jets, offsets = clustering.cluster(*groups["rest"], self.jets)
        else:
            jets, offsets = self._vectors(self.jets, start, stop)
        jets, attrs = {name: jets[name] for name in ("pt", "eta", "phi", "mass")}, {}
        if self.generated and (record := self._generator_record(self.generated, start, stop)):
            jets |= label_jets(record, jets, offsets, self.label_radius, _LABEL_MIN_PT)
            attrs["labels"] = label_definition(self.label_radius, _LABEL_MIN_PT)
        header = {
            leaf: self.table.per_row(f"EventHeader.{leaf}", start, stop)
            for leaf in ("weight", "runNumber", "eventNumber")
        }
        return make_events(
            collection(jets, offsets),
            weight=header["weight"] if self.weighted else 1.0,
            field=None if self.field is None else np.float32(self.field),
            run=header["runNumber"],
            event_number=header["eventNumber"],
            attrs=attrs,
            **parts,
        )
