"""The detector as ACTS's surfaces and volumes. Only the child process imports this."""

import cmath
import json
import math
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import acts
import acts.json

from bness.detector.sensors import PixelLayer
from bness.detector.surfaces import SILICON_X0, Ring
from bness.simulation.geant4.fitting.modules import Part

_SILICON = [SILICON_X0, 465.2, 28.0855, 14, 8.29e-5]
"""Its radiation and interaction lengths in mm, its A and Z, and its moles in a mm^3."""
_MARGIN = 0.05
"""In mm, between a volume's surfaces and its walls."""
_AXES = (acts.AxisDirection.AxisR, acts.AxisDirection.AxisZ)


def _shapes(part: Part) -> Iterator[tuple[str, str, list[float], list[float], list[float] | None]]:
    """Each module's kind of surface and of bounds, its bounds, its middle and its rotation."""
    surface = part.surface
    if isinstance(surface, Ring):
        bounds = [surface.inner_radius, surface.outer_radius, math.pi, 0.0]
        for side in (-1, 1):
            yield "Disc", "Radial", bounds, [0.0, 0.0, side * surface.z], None
    elif isinstance(layer := part.pixels, PixelLayer) and layer.staves:
        low, high = layer.edges
        bounds = [(low - high) / 2, -layer.half_length, (high - low) / 2, layer.half_length]
        for stave in range(layer.staves):
            turn = cmath.exp(2j * math.pi * stave / layer.staves)
            middle = (layer.radius + 1j * layer.normal * (low + high) / 2) * turn
            normal = layer.normal * turn
            rotation = [-normal.imag, 0, normal.real, normal.real, 0, normal.imag, 0, 1, 0]
            yield "Plane", "Rectangle", bounds, [middle.real, middle.imag, 0.0], rotation
    else:
        bounds = [surface.radius, surface.half_length, math.pi, 0.0]
        yield "Cylinder", "Cylinder", bounds, [0.0, 0.0, 0.0], None


def _surfaces(part: Part) -> list[Any]:
    """Python can give a surface its material only through ACTS's JSON."""
    slab = {"material": _SILICON, "thickness": part.surface.material * SILICON_X0}
    material = {"type": "homogeneous", "mapMaterial": True, "mappingType": "Default"}
    entries = [
        {
            "type": f"{kind}Surface",
            "geo_id": 0,
            "sensitive": part.measures,
            "transform": {"translation": middle, "rotation": rotation},
            "bounds": {"type": f"{outline}Bounds", "values": bounds},
            "material": material | {"data": [[slab]]},
        }
        for kind, outline, bounds, middle, rotation in _shapes(part)
    ]
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(entries, file)
        file.flush()
        options = acts.json.SurfaceJsonOptions()
        options.inputFile = file.name
        options.jsonEntryPath = []
        return list(acts.json.readSurfaceVectorFromJson(options))


class _Piece(NamedTuple):
    """Surfaces that share a volume, and their ranges of radius and of z."""

    ranges: tuple[tuple[float, float], tuple[float, float]]
    surfaces: list[Any]


def _pieces(part: Part, surfaces: list[Any]) -> list[_Piece]:
    radii, (_, z) = part.outline
    if isinstance(part.surface, Ring):
        return [_Piece((radii, (-z, -z)), surfaces[:1]), _Piece((radii, (z, z)), surfaces[1:])]
    return [_Piece((radii, (-z, z)), surfaces)]


def _apart(pieces: Sequence[_Piece], axis: int) -> list[list[_Piece]]:
    """The groups that empty space parts along an axis."""
    groups: list[list[_Piece]] = []
    end = -math.inf
    for piece in sorted(pieces, key=lambda piece: piece.ranges[axis]):
        low, high = piece.ranges[axis]
        if low > end + 4 * _MARGIN:
            groups.append([])
        groups[-1].append(piece)
        end = max(end, high)
    return groups


def _add(node: Any, pieces: Sequence[_Piece], name: str) -> None:
    """Cut the pieces apart, in radius or else in z, until each has a volume of its own."""
    for axis, direction in enumerate(_AXES):
        if len(groups := _apart(pieces, axis)) > 1:
            container = _container(node, name, direction)
            for number, group in enumerate(groups):
                _add(container, group, f"{name}.{number}")
            return
    layer = node.addLayer(name)
    layer.surfaces = [surface for piece in pieces for surface in piece.surfaces]
    layer.layerType = acts.LayerBlueprintNode.LayerType.Cylinder
    layer.envelope = acts.ExtentEnvelope(r=[_MARGIN] * 2, z=[_MARGIN] * 2)


def _container(node: Any, name: str, direction: Any) -> Any:
    container = node.addCylinderContainer(name, direction)
    container.attachmentStrategy = acts.VolumeAttachmentStrategy.Gap
    container.resizeStrategies = (acts.VolumeResizeStrategy.Gap,) * 2
    return container


def geometry_of(parts: Sequence[Part], context: Any) -> tuple[Any, list[Any]]:
    """ACTS's tracking geometry, and the surface of each module."""
    by_part = [_surfaces(part) for part in parts]
    pieces = [piece for pair in zip(parts, by_part, strict=True) for piece in _pieces(*pair)]
    root = acts.Blueprint(envelope=acts.ExtentEnvelope(r=[0, 10], z=[10, 10]))
    world = _container(root, "world", _AXES[0])
    innermost = min(piece.ranges[0][0] for piece in pieces)
    beam = acts.CylinderVolumeBounds(0, innermost / 2, 1.0)
    world.addStaticVolume(acts.Transform3.Identity(), beam, "beam")
    _add(world, pieces, "tracker")
    geometry = root.construct(acts.BlueprintOptions(), context, acts.logging.ERROR)
    return geometry, [surface for surfaces in by_part for surface in surfaces]
