"""The process that runs Geant4, which holds one geometry for life."""

import math
import os
from collections.abc import Callable
from typing import Any

import geant4_pybind as g4
import numpy as np

from bness.simulation.child_process import parent
from bness.simulation.geant4.transport import (
    CHARGED,
    DEPOSIT,
    MIN_TRACK_ENERGY,
    PIXEL_TRUTH,
    STRIP_HIT,
    Transported,
)
from bness.simulation.geant4.volumes import LONGEST_TRACK, Volumes
from bness.support.arrays import Array

_MUON = 13


class _Gun(g4.G4VUserPrimaryGeneratorAction):  # type: ignore[misc]
    """Seeds each event and injects its particles."""

    def __init__(self) -> None:
        super().__init__()
        self.events: list[tuple[int, Array]] = []
        self.lengths: dict[int, float] = {}
        """How far each stand-in flies, by track number."""
        self.rows: list[int] = []
        """The row of each injected particle, by track number less one."""
        self._gun = g4.G4ParticleGun(1)
        self._table = g4.G4ParticleTable.GetParticleTable()

    def _species(self, pdg: int, charge: float, length: float) -> Any:
        """A muon stands in for a charged particle that Geant4 does not know or must not decay."""
        known = self._table.FindParticle(pdg) if math.isinf(length) else None
        if known is not None and not known.IsShortLived():
            return known
        return self._table.FindParticle(-_MUON if charge > 0 else _MUON) if charge else None

    def GeneratePrimaries(self, event: Any) -> None:
        seed, primaries = self.events[event.GetEventID()]
        g4.HepRandom.setTheSeed(seed)
        self.lengths.clear()
        self.rows.clear()
        for row, (pdg, charge, x, y, z, px, py, pz, length) in enumerate(primaries.tolist()):
            if (species := self._species(pdg, charge, length)) is None:
                continue
            momentum = math.hypot(px, py, pz) * g4.GeV
            mass = species.GetPDGMass()
            self._gun.SetParticleDefinition(species)
            self._gun.SetParticleEnergy(momentum**2 / (math.hypot(momentum, mass) + mass))
            self._gun.SetParticleMomentumDirection(g4.G4ThreeVector(px, py, pz))
            self._gun.SetParticlePosition(g4.G4ThreeVector(x, y, z))
            self._gun.GeneratePrimaryVertex(event)
            self.rows.append(row)
            if length < math.inf:
                self.lengths[len(self.rows)] = length


class _Tracks(g4.G4UserTrackingAction):  # type: ignore[misc]
    """Stops each stand-in where its hadron decayed, and notes the fast charged particles."""

    def __init__(self, gun: _Gun, volumes: Volumes) -> None:
        super().__init__()
        self.charged: list[tuple[float, ...]] = []
        self._gun = gun
        self._limits = volumes.limits
        self._truth = volumes.truth
        self._limited = False

    def PreUserTrackingAction(self, track: Any) -> None:
        if self._gun.lengths and (length := self._gun.lengths.pop(track.GetTrackID(), None)):
            self._limits.SetUserMaxTrackLength(length)
            self._limited = True
        self._truth.particle = -1
        is_fast = track.GetKineticEnergy() >= MIN_TRACK_ENERGY * g4.GeV
        if is_fast and not self._limited and abs(track.GetDefinition().GetPDGCharge()) == 1:
            self._truth.particle = len(self.charged)

    def PostUserTrackingAction(self, track: Any) -> None:
        if self._limited:
            self._limits.SetUserMaxTrackLength(LONGEST_TRACK)
            self._limited = False
        if self._truth.particle < 0:
            return
        energy = track.GetVertexKineticEnergy() / g4.GeV
        species = track.GetDefinition()
        charge = species.GetPDGCharge()
        row = -1 if track.GetParentID() else self._gun.rows[track.GetTrackID() - 1]
        p = math.sqrt(energy * (energy + 2 * species.GetPDGMass() / g4.GeV))
        start = track.GetVertexPosition()
        way = track.GetVertexMomentumDirection()
        end = math.inf if track.GetNextVolume() is None else track.GetPosition().perp()
        momentum = (p * way.x, p * way.y, p * way.z)
        self.charged.append(
            (row, species.GetPDGEncoding(), charge, start.x, start.y, start.z, *momentum, end)
        )


class _Reporter(g4.G4UserEventAction):  # type: ignore[misc]
    """Sends its account of each event to the parent."""

    def __init__(self, tracks: _Tracks, volumes: Volumes, answer: Callable[[object], None]) -> None:
        super().__init__()
        self._tracks = tracks
        self._volumes = volumes
        self._answer = answer

    def EndOfEventAction(self, event: Any) -> None:
        if event.IsAborted():
            os.abort()
        scored = event.GetHCofThisEvent()
        deposits = [
            (layer, pixel, energy / g4.MeV)
            for layer in range(len(self._volumes.pixels.sensors))
            for pixel, energy in scored.GetHC(layer)
        ]
        truth = self._volumes.truth
        self._answer(
            Transported(
                deposits=np.array(sorted(deposits), DEPOSIT),
                charged=np.array(self._tracks.charged, CHARGED),
                pixel_truth=np.array(sorted(truth.pixels), PIXEL_TRUTH),
                strip_hits=np.array(truth.strips, STRIP_HIT),
            )
        )
        self._tracks.charged.clear()
        truth.pixels.clear()
        truth.strips.clear()


def serve() -> None:
    """Build the detector, name its overlaps, and simulate until the parent closes the pipe."""
    requests, answer = parent()
    manager = g4.G4RunManagerFactory.CreateRunManager(g4.G4RunManagerType.SerialOnly)
    volumes = Volumes(next(requests))
    physics = g4.FTFP_BERT()
    physics.RegisterPhysics(g4.G4StepLimiterPhysics())
    manager.SetUserInitialization(volumes)
    manager.SetUserInitialization(physics)
    gun = _Gun()
    tracks = _Tracks(gun, volumes)
    reporter = _Reporter(tracks, volumes, answer)
    for action in (gun, tracks, reporter):
        manager.SetUserAction(action)
    manager.Initialize()
    manager.BeamOn(0)
    overlapping = ", ".join(volumes.overlapping())
    answer(f"Geant4 finds overlapping volumes: {overlapping}." if overlapping else None)
    for gun.events in requests:
        manager.BeamOn(len(gun.events))


if __name__ == "__main__":
    serve()
