"""The pixel barrel as Geant4 volumes. Only the child process imports this."""

import math
import sys
from typing import Any

import geant4_pybind as g4

from bness.detector.pixels import PixelLayer, Pixels

_MATERIALS = {
    "air": "G4_AIR",
    "aluminium": "G4_Al",
    "beryllium": "G4_Be",
    "carbon": "G4_C",
    "copper": "G4_Cu",
    "silicon": "G4_Si",
    "vacuum": "G4_Galactic",
}
_TURN = 2 * math.pi


def _place(volume: Any, mother: Any) -> Any:
    return g4.G4PVPlacement(None, g4.G4ThreeVector(), volume, volume.GetName(), mother, False, 0)


class Barrel(g4.G4VUserDetectorConstruction):  # type: ignore[misc]
    """Each sensor is cut into rings along z, and each ring into pixels, which Geant4 scores."""

    def __init__(self, pixels: Pixels, field: float) -> None:
        super().__init__()
        self.pixels, self.field = pixels, field
        self.limits = g4.G4UserLimits(sys.float_info.max)
        """Shared by all volumes, so that a track can be given a length at which to stop."""
        self._cells: list[Any] = []
        self._owned: list[Any] = []

    def Construct(self) -> Any:
        world = self._tube(self.pixels.gas, 0.0, *self.pixels.envelope)
        for layer in self.pixels.layers:
            self._build(layer, world)
        return _place(world, None)

    def _tube(
        self, material: str, inner: float, outer: float, half_length: float, span: float = _TURN
    ) -> Any:
        solid = g4.G4Tubs("tube", inner, outer, half_length, -span / 2 if span < _TURN else 0, span)
        substance = g4.G4NistManager.Instance().FindOrBuildMaterial(_MATERIALS[material])
        volume = g4.G4LogicalVolume(solid, substance, material)
        volume.SetUserLimits(self.limits)
        return volume

    def _build(self, layer: PixelLayer, world: Any) -> None:
        first, inner, outer, last = layer.surfaces
        for low, high in ((first, inner), (outer, last)):
            if high > low:
                _place(
                    self._tube(self.pixels.passive_material, low, high, layer.half_length), world
                )
        around, along = layer.shape
        half_pitch = layer.half_length / along
        sensor = self._tube("silicon", inner, outer, layer.half_length)
        ring = self._tube("silicon", inner, outer, half_pitch)
        cell = self._tube("silicon", inner, outer, half_pitch, _TURN / around)
        _place(sensor, world)
        g4.G4PVReplica("ring", ring, sensor, g4.kZAxis, along, 2 * half_pitch)
        g4.G4PVReplica("pixel", cell, ring, g4.kPhi, around, _TURN / around)
        self._cells.append(cell)

    def ConstructSDandField(self) -> None:
        for number, (layer, cell) in enumerate(zip(self.pixels.layers, self._cells, strict=True)):
            around, along = layer.shape
            # A pixel's number is its ring times `around`, plus its place in the ring.
            scorer = g4.G4PSEnergyDeposit3D("energy", 1, along, around, 2, 1, 0)
            sensor = g4.G4MultiFunctionalDetector(f"layer{number}")
            g4.G4SDManager.GetSDMpointer().AddNewDetector(sensor)
            sensor.RegisterPrimitive(scorer)
            cell.SetSensitiveDetector(sensor)
            self._owned += [scorer, sensor]
        field = g4.G4UniformMagField(g4.G4ThreeVector(0, 0, self.field * g4.tesla))
        manager = g4.G4TransportationManager.GetTransportationManager().GetFieldManager()
        manager.SetDetectorField(field)
        manager.CreateChordFinder(field)
        self._owned.append(field)
