"""A detector from the ``DetectorGeometry`` of a Delphes card's module ``TrackCovariance``.

The card is read as text and never run. Its lengths are in metres.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from bness.detector.description import Detector, load_detector
from bness.support.errors import BnessError
from bness.support.files import PathLike
from bness.support.settings import read_text, validated

_MM = 1000.0
_BARREL = 1
_DISK = 2
_GAS_X0 = 10.0
"""In metres. A sensor with a longer radiation length is a gas."""
_WIRES_IN_ROW = 8
_STEREO_GAP = 0.01
"""Single-sided strips that are closer than this, in metres, make one hit."""
_RING_GAP = 0.005
_OF_LEPTON_COLLIDERS = r"^\s*set\s+JetAlgorithm\s+(9|10|11)\b"
"""Delphes' Valencia, Durham and generalised e+e- algorithms."""
_HEADER = """\
# The field and the tracker's surfaces are those of a Delphes card. As in Delphes, its sensors
# miss no hit and merge none. Up to eight layers of wires make one row.
#
# All the rest is from the preset {preset}: check the beams, the jets and the cuts on tracks.
# There are no cluster counts or times of flight. `bness detectors lhc` explains each key.
"""


@dataclass(frozen=True)
class _Row:
    """One line of the geometry. ``low`` and ``high`` are z for a barrel, and radii for a disk."""

    shape: int
    low: float
    high: float
    place: float
    material: float
    is_gas: bool
    strips: tuple[tuple[float, float], ...]
    """The stereo angle and the resolution of each measurement."""


def _row(line: str, path: PathLike) -> _Row:
    try:
        shape, _, *words = line.split()
        low, high, place, thickness, x0, count, *measured, is_sensor = map(float, words)
        strips = list(zip(measured[:2], measured[2:], strict=True))[: int(count * is_sensor)]
        row = _Row(
            shape=int(shape),
            low=low,
            high=high,
            place=place,
            material=thickness / x0,
            is_gas=x0 > _GAS_X0,
            strips=tuple((angle, sigma) for angle, sigma in strips if sigma > 0),
        )
    except (ValueError, ZeroDivisionError, OverflowError):
        row = None
    if row is None or row.shape not in (_BARREL, _DISK) or not row.low < row.high:
        raise BnessError(
            f"{path}: a line of DetectorGeometry needs its type of 1 or 2, a label and eleven "
            f"numbers, of which the first two rise. This one is {line.strip()[:100]!r}."
        )
    return row


def _rows(module: str, path: PathLike) -> list[_Row]:
    """Of the disks, only those at +z."""
    geometry = re.search(r"set\s+DetectorGeometry\s*\{([^}]*)\}", module)
    if not geometry:
        raise BnessError(f"{path}: its module TrackCovariance sets no DetectorGeometry.")
    rows = [_row(line, path) for line in geometry[1].splitlines() if line.strip()]
    disks = {(row.low, row.high, row.place) for row in rows if row.shape == _DISK}
    for row in rows:
        is_barrel = row.shape == _BARREL
        if not (row.low == -row.high if is_barrel else (row.low, row.high, -row.place) in disks):
            where = f"barrel at r = {row.place:g}" if is_barrel else f"disk at z = {row.place:g}"
            raise BnessError(
                f"{path}: the {where} m is not the same on both sides of z = 0, as it must be."
            )
    return sorted((row for row in rows if row.place > 0), key=lambda row: (row.place, row.low))


def _field(card: str, module: str, path: PathLike) -> float:
    setting = re.search(r"set\s+Bz\s+([^\s;]+)", module)
    value = setting[1] if setting else ""
    if value.startswith("$"):
        assignments = re.findall(rf"set\s+{re.escape(value.strip('${}:'))}\s+([^\s;]+)", card)
        value = assignments[-1] if assignments else value
    try:
        return abs(float(value))
    except ValueError:
        raise BnessError(
            f"{path}: in the module TrackCovariance, Bz must be a number, or a variable that "
            f"this file sets to one. It is {value!r}."
        ) from None


def _resolutions(rows: Sequence[_Row]) -> tuple[float, float]:
    """In mm, across the beam and along the surface. A hit lies at least within its sensor."""
    information = np.eye(2) * 12 / (rows[0].high - rows[0].low) ** 2
    for angle, sigma in (strip for row in rows for strip in row.strips):
        direction = np.array([math.cos(angle), math.sin(angle)])
        information += np.outer(direction, direction) / sigma**2
    across, along = _MM * np.sqrt(np.diag(np.linalg.inv(information)))
    return float(across), float(along)


def _joins(group: Sequence[_Row], row: _Row) -> bool:
    """Whether a barrel that measures one direction makes a hit with those just inside it."""
    first = group[0]
    is_alike = len(first.strips) == len(row.strips) == 1 and first.is_gas == row.is_gas
    is_near = len(group) < _WIRES_IN_ROW if row.is_gas else row.place - first.place < _STEREO_GAP
    return is_alike and is_near and first.high == row.high


def _layers(rows: Sequence[_Row]) -> Iterator[dict[str, Any]]:
    groups: list[list[_Row]] = []
    for row in rows:
        if groups and _joins(groups[-1], row):
            groups[-1].append(row)
        else:
            groups.append([row])
    for group in groups:
        across, along = _resolutions(group)
        sensor = {"resolution_rphi": across, "resolution_z": along, "silicon": not group[0].is_gas}
        yield _cylinder(group) | sensor


def _cylinder(rows: Sequence[_Row]) -> dict[str, Any]:
    return {
        "radius": _MM * float(np.mean([row.place for row in rows])),
        "half_length": _MM * rows[0].high,
        "material": sum(row.material for row in rows),
    }


def _disks(rows: Sequence[_Row]) -> list[dict[str, Any]]:
    """Rings that touch and are otherwise alike become one disk."""
    disks: list[dict[str, Any]] = []
    last = None
    for row in rows:
        is_alike = last and (last.place, last.material, last.strips) == (
            row.place,
            row.material,
            row.strips,
        )
        if last and is_alike and row.low < last.high + _RING_GAP:
            disks[-1]["outer_radius"] = _MM * max(row.high, last.high)
        else:
            disk = {"z": _MM * row.place, "inner_radius": _MM * row.low}
            disk |= {"outer_radius": _MM * row.high, "material": row.material}
            if row.strips:
                disk["resolution_rphi"], disk["resolution_r"] = _resolutions([row])
            disks.append(disk)
        last = row
    return disks


def _parted(disk: dict[str, Any], layers: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Delphes lets a disk pass through a barrel layer. Here it is a ring on either side."""
    low = disk["inner_radius"]
    high = disk["outer_radius"]
    radii = [layer["radius"] for layer in layers if layer["half_length"] > disk["z"]]
    edges = [low, *(radius for radius in radii if low < radius < high), high]
    return [disk | {"inner_radius": a, "outer_radius": b} for a, b in pairwise(edges)]


def _rounded(surface: dict[str, Any]) -> dict[str, Any]:
    return {k: float(f"{x:.5g}") if isinstance(x, float) else x for k, x in surface.items()}


def _surfaces(rows: Sequence[_Row], path: PathLike) -> dict[str, Any]:
    """The keys of ``[tracker]`` that hold the geometry."""
    barrels = [row for row in rows if row.shape == _BARREL]
    disks = [row for row in rows if row.shape == _DISK]
    if not barrels or barrels[0].strips:
        raise BnessError(
            f"{path}: the innermost barrel must be a beam pipe, which measures nothing."
        )
    pipe, *barrels = barrels
    layers = list(_layers([row for row in barrels if row.strips]))
    sensors = _disks([row for row in disks if row.strips])
    tables = {
        "layers": layers,
        "disks": [ring for disk in sensors for ring in _parted(disk, layers)],
        "passive_layers": [_cylinder([row]) for row in barrels if not row.strips],
        "passive_disks": _disks([row for row in disks if not row.strips]),
    }
    of_pipe = {"beam_pipe_radius": _MM * pipe.place, "beam_pipe_material": pipe.material}
    return _rounded(of_pipe) | {name: list(map(_rounded, table)) for name, table in tables.items()}


def _read(path: PathLike) -> tuple[Detector, str]:
    """The detector, and the preset that fills in what the card lacks."""
    card = re.sub(r"(?m)(^|;)\s*#.*$", "", read_text(path))
    modules = re.findall(r"(?ms)^\s*module\s+TrackCovariance\b(.*?)(?=^\s*module\s|\Z)", card)
    if len(modules) != 1:
        raise BnessError(
            f"{path}: has {len(modules)} modules TrackCovariance, and a detector needs exactly "
            "one. If the card takes it from another file with `source`, name that file."
        )
    preset = "fcc-ee" if re.search(_OF_LEPTON_COLLIDERS, card, re.MULTILINE) else "fcc-hh"
    content = load_detector(preset).model_dump()
    content["tracker"] |= _surfaces(_rows(modules[0], path), path)
    content["tracker"] |= {"cluster_counting": None, "timing": None, "background": None}
    content |= {"name": Path(path).stem, "field": _field(card, modules[0], path)}
    return validated(Detector, content, path), preset


def detector_of_card(path: PathLike) -> Detector:
    """The card's tracker, in the preset for lepton beams or hadron beams, as its jets suggest."""
    return _read(path)[0]


def detector_file_of_card(path: PathLike) -> str:
    """The same as the text of a detector file."""
    detector, preset = _read(path)
    content = {"format_version": detector.format_version}
    content |= detector.model_dump(mode="json", exclude_defaults=True)
    return _HEADER.format(preset=preset) + tomli_w.dumps(content)
