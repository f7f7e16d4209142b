"""Runs events through ACTS in a child process."""

import os
from dataclasses import dataclass
from importlib.util import find_spec
from typing import NamedTuple

from bness.simulation.child_process import Program
from bness.simulation.geant4.fitting.modules import Part
from bness.support.arrays import Array
from bness.support.errors import require


@dataclass(frozen=True)
class Search:
    """The detector, and the tracks that are looked for in it."""

    parts: tuple[Part, ...]
    field: float
    min_pt: float
    max_eta: float
    min_hits: int


class Found(NamedTuple):
    """The tracks of one event."""

    parameters: Array
    """Rows of d0, z0, phi, theta and q/p, about the origin."""
    covariances: Array
    track: Array
    point: Array
    """With `track`: each hit of each track, as a row of the event's measurements."""


def check_acts() -> dict[str, str]:
    """ACTS's environment. It refuses, with the remedy, if the package is missing."""
    if find_spec("acts") is None:
        require("acts", "acts")
    return dict(os.environ)


_ACTS = Program("ACTS", f"{__package__}.child", check_acts, r"what\(\): +(.*)")


def find_tracks(search: Search, events: list[Array], first_event: int) -> list[Found]:
    """The tracks in each event's rows of `MEASUREMENT`."""
    names = [f"event {first_event + number}" for number in range(len(events))]
    return _ACTS.run(search, events, names)
