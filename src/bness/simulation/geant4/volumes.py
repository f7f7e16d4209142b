"""The detector as Geant4 volumes. Only the child process imports this."""

import cmath
import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import geant4_pybind as g4

from bness.detector.sensors import PixelDisk, PixelLayer
from bness.detector.surfaces import THINNEST_SHEET, Cylinder, Ring, Sensor
from bness.simulation.geant4.transport import Apparatus

_MATERIALS = {
    "air": "G4_AIR",
    "aluminium": "G4_Al",
    "beryllium": "G4_Be",
    "carbon": "G4_C",
    "copper": "G4_Cu",
    "silicon": "G4_Si",
    "vacuum": "G4_Galactic",
}
LONGEST_TRACK = 30_000.0
"""In mm. A slow electron would spiral for kilometres in vacuum, and take minutes to follow."""
_TURN = 2 * math.pi
_OVERLAP_POINTS = 300


class Truth:
    """The rows of `PIXEL_TRUTH` and `STRIP_HIT` of the event that Geant4 is simulating."""

    def __init__(self) -> None:
        self.particle = -1
        """The one that it is following."""
        self.pixels: set[tuple[int, int, int]] = set()
        self.strips: list[tuple[float, ...]] = []

    def in_pixel(self, layer: int, numbering: tuple[int, ...], step: Any) -> None:
        if self.particle >= 0:
            _, middle, inner, *depths = numbering
            first, second, third = map(
                step.GetPreStepPoint().GetTouchable().GetReplicaNumber, depths
            )
            self.pixels.add((layer, (first * middle + second) * inner + third, self.particle))

    def in_strips(self, sheet: int, step: Any) -> None:
        entry = step.GetPreStepPoint()
        if entry.GetCharge():
            place = entry.GetPosition()
            self.strips.append((sheet, self.particle, place.x, place.y, place.z))


class _Watcher(g4.G4VSensitiveDetector):  # type: ignore[misc]
    """Hands each step in a volume to a function."""

    def __init__(self, name: str, note: Callable[[Any], None]) -> None:
        super().__init__(name)
        self._note = note

    def ProcessHits(self, step: Any, _: Any) -> bool:
        self._note(step)
        return True


class Volumes(g4.G4VUserDetectorConstruction):  # type: ignore[misc]
    """Each sensor is cut into rows, and each row into pixels, which Geant4 scores.

    A pixel's number is its row times the pixels around the beam, plus its place in the row. The
    rows of a disk run outwards, first at -z and then at +z.
    """

    def __init__(self, apparatus: Apparatus) -> None:
        super().__init__()
        self.apparatus = apparatus
        self.pixels = apparatus.pixels
        self.truth = Truth()
        self.limits = g4.G4UserLimits(sys.float_info.max, LONGEST_TRACK)
        """Shared by all volumes, so that a track can be given a length at which to stop."""
        self._cells: list[tuple[Any, tuple[int, ...]]] = []
        """Each sensor's pixel, with the sizes and the depths of the three copy numbers above it."""
        self._strips: dict[int, list[Any]] = {}
        """The volumes that record hits, by the number of their sheet."""
        self._placed: list[Any] = []
        self._owned: list[Any] = []

    def Construct(self) -> Any:
        pixels = self.pixels
        half_length = self.apparatus.envelope[1]
        world = self._tube(pixels.gas, 0.0, *self.apparatus.envelope)
        if pixels.beam_pipe_radius:
            pipe = self._tube("beryllium", 0.0, pixels.beam_pipe[1], half_length)
            self._place("beam pipe", pipe, world)
            self._place("vacuum", self._tube("vacuum", 0.0, pixels.beam_pipe[0], half_length), pipe)
        for number, layer in enumerate(pixels.layers, 1):
            build = self._staves if layer.staves else self._cylinder
            build(f"layer {number}", layer, world)
        for number, disk in enumerate(pixels.disks, 1):
            self._disks(f"disk {number}", disk, world)
        for number, sheet in enumerate(self.apparatus.sheets):
            self._sheet(number, sheet, world)
        return g4.G4PVPlacement(None, g4.G4ThreeVector(), world, "world", None, False, 0)

    def overlapping(self) -> list[str]:
        """The parts that Geant4 finds to reach into a neighbour, or out of what holds them."""
        faulty = (part for part in self._placed if part.CheckOverlaps(_OVERLAP_POINTS, 1e-6, False))
        return sorted({str(part.GetName()) for part in faulty})

    def _volume(self, solid: Any, material: str) -> Any:
        substance = g4.G4NistManager.Instance().FindOrBuildMaterial(_MATERIALS[material])
        volume = g4.G4LogicalVolume(solid, substance, material)
        volume.SetUserLimits(self.limits)
        return volume

    def _tube(
        self, material: str, inner: float, outer: float, half_length: float, span: float = _TURN
    ) -> Any:
        solid = g4.G4Tubs("tube", inner, outer, half_length, -span / 2 if span < _TURN else 0, span)
        return self._volume(solid, material)

    def _box(self, material: str, *sides: float) -> Any:
        return self._volume(g4.G4Box("box", *(side / 2 for side in sides)), material)

    def _place(
        self,
        name: str,
        volume: Any,
        mother: Any,
        xy: complex = 0,
        z: float = 0,
        angle: float = 0,
        copy: int = 0,
    ) -> None:
        rotation = g4.G4RotationMatrix()
        rotation.rotateZ(angle)
        where = g4.G4Transform3D(rotation, g4.G4ThreeVector(xy.real, xy.imag, z))
        self._placed.append(g4.G4PVPlacement(where, volume, name, mother, False, copy))

    def _cylinder(self, name: str, layer: PixelLayer, world: Any) -> None:
        first, inner, outer, last = (layer.radius + depth for depth in layer.depths)
        for low, high in ((first, inner), (outer, last)):
            if high > low:
                sheet = self._tube(self.pixels.passive_material, low, high, layer.half_length)
                self._place(name, sheet, world)
        around, along = layer.shape
        half_pitch = layer.half_length / along
        sensor = self._tube("silicon", inner, outer, layer.half_length)
        ring = self._tube("silicon", inner, outer, half_pitch)
        cell = self._tube("silicon", inner, outer, half_pitch, _TURN / around)
        self._place(name, sensor, world)
        g4.G4PVReplica("ring", ring, sensor, g4.kZAxis, along, 2 * half_pitch)
        g4.G4PVReplica("pixel", cell, ring, g4.kPhi, around, _TURN / around)
        self._cells.append((cell, (1, along, around, 2, 1, 0)))

    def _staves(self, name: str, layer: PixelLayer, world: Any) -> None:
        front, _, _, back = layer.depths
        low, high = layer.edges
        around, along = layer.shape
        width = high - low
        length = 2 * layer.half_length
        across = around // layer.staves
        stave = self._box(self.pixels.passive_material, back - front, width, length)
        sensor = self._box("silicon", layer.thickness, width, length)
        row = self._box("silicon", layer.thickness, width, length / along)
        cell = self._box("silicon", layer.thickness, width / across, length / along)
        self._place(name, sensor, stave, xy=-(front + back) / 2)
        g4.G4PVReplica("row", row, sensor, g4.kZAxis, along, length / along)
        g4.G4PVReplica("pixel", cell, row, g4.kYAxis, across, width / across)
        middle = layer.radius + layer.normal * complex(front + back, low + high) / 2
        for copy in range(layer.staves):
            turn = cmath.exp(1j * _TURN * copy / layer.staves)
            angle = cmath.phase(layer.normal * turn)
            self._place(name, stave, world, xy=middle * turn, angle=angle, copy=copy)
        self._cells.append((cell, (along, layer.staves, across, 1, 3, 0)))

    def _disks(self, name: str, disk: PixelDisk, world: Any) -> None:
        inner = disk.inner_radius
        outer = disk.outer_radius
        half = disk.thickness / 2
        around = disk.shape[0]
        rings = disk.shape[1] // 2
        pitch = (outer - inner) / rings
        _, middle, back = self.pixels.faces(disk)
        sensor = self._tube("silicon", inner, outer, half)
        wedge = self._tube("silicon", inner, outer, half, _TURN / around)
        cell = self._tube("silicon", inner, inner + pitch, half, _TURN / around)
        g4.G4PVReplica("wedge", wedge, sensor, g4.kPhi, around, _TURN / around)
        g4.G4PVReplica("pixel", cell, wedge, g4.kRho, rings, pitch, inner)
        for copy, side in enumerate((-1, 1)):
            self._place(name, sensor, world, z=side * disk.z, copy=copy)
            if back > middle:
                sheet = self._tube(self.pixels.passive_material, inner, outer, (back - middle) / 2)
                self._place(name, sheet, world, z=side * (middle + back) / 2)
        self._cells.append((cell, (2, rings, around, 2, 0, 1)))

    def _sheet(self, number: int, sheet: Cylinder | Ring, world: Any) -> None:
        """Silicon, whose face towards the collision is a skin that records hits."""
        (inner, outer), (front, back) = sheet.outline
        skin = THINNEST_SHEET / 2
        if isinstance(sheet, Cylinder):
            name = f"the tracker's layer at {inner:g} mm"
            pieces = [(inner, inner + skin, -back, back), (inner + skin, outer, -back, back)]
        else:
            name = f"the tracker's disk at z = {front:g} mm"
            spans = ((front, front + skin), (front + skin, back))
            pieces = [(inner, outer, side * a, side * b) for side in (-1, 1) for a, b in spans]
        volumes = []
        for low, high, start, stop in pieces:
            volumes.append(self._tube("silicon", low, high, abs(stop - start) / 2))
            self._place(name, volumes[-1], world, z=(start + stop) / 2)
        if isinstance(sheet, Sensor):
            self._strips[number] = volumes[::2]

    def _watch(self, volume: Any, note: Callable[[Any], None]) -> None:
        watcher = _Watcher(f"watcher{len(self._owned)}", note)
        g4.G4SDManager.GetSDMpointer().AddNewDetector(watcher)
        self.SetSensitiveDetector(volume, watcher)
        self._owned.append(watcher)

    def ConstructSDandField(self) -> None:
        for number, (cell, numbering) in enumerate(self._cells):
            scorer = g4.G4PSEnergyDeposit3D("energy", *numbering)
            sensor = g4.G4MultiFunctionalDetector(f"layer{number}")
            g4.G4SDManager.GetSDMpointer().AddNewDetector(sensor)
            sensor.RegisterPrimitive(scorer)
            cell.SetSensitiveDetector(sensor)
            self._owned += [scorer, sensor]
            if self.apparatus.sheets:
                self._watch(cell, partial(self.truth.in_pixel, number, numbering))
        for number, skins in self._strips.items():
            for skin in skins:
                self._watch(skin, partial(self.truth.in_strips, number))
        field = g4.G4UniformMagField(g4.G4ThreeVector(0, 0, self.apparatus.field * g4.tesla))
        manager = g4.G4TransportationManager.GetTransportationManager().GetFieldManager()
        manager.SetDetectorField(field)
        manager.CreateChordFinder(field)
        self._owned.append(field)
