"""The truth of jets, from what other formats store."""

from collections.abc import Iterable

import numpy as np

from bness.events.flavours import Flavour
from bness.events.model import Columns
from bness.io.formats.constituents import Flat
from bness.reco.ancestry import Particles, boosted_labels, light_labels
from bness.reco.clustering import momenta
from bness.support.arrays import Array, parents_of

PARTON_LABELS = "Delphes' parton flavour"
_CONTAINED = 0.8


def parton_label_advice(definitions: Iterable[str | None]) -> str | None:
    """What to say beside tag rates, if one of these ``attrs["labels"]`` is a Delphes card's."""
    if not any(PARTON_LABELS in (definition or "") for definition in definitions):
        return None
    return (
        "Some b jets of Delphes' Flavor hold no B hadron, so points seem less efficient and are "
        "placed too loose. A file with the branch Particle gets hadron labels."
    )


def flat_mothers(index: Array, offsets: Array) -> Array:
    """Indices within an event as flat ones. One that points nowhere becomes -1."""
    event = parents_of(offsets)
    inside = (index >= 0) & (index < np.diff(offsets)[event])
    return np.where(inside, index + offsets[event], -1)


def decay_labels(record: Columns, offsets: Array, jets: Flat) -> Array:
    """Of large jets. The record has ``pt``, ``eta``, ``phi``, ``mass``, ``pdg`` and ``mother``."""
    beams_too = {"eta": record["eta"].clip(-20, 20)}
    momentum = momenta({name: record[name] for name in ("pt", "phi", "mass")} | beams_too)
    mother = flat_mothers(record["mother"], offsets)
    unused = np.zeros((offsets[-1], 3))
    particles = Particles(offsets, record["pdg"], unused[:, 0] > 0, mother, momentum, unused)
    return boosted_labels(particles, *jets, _CONTAINED)


def finer_labels(flavour: Array, parton: Array) -> Array:
    """Of narrow jets: the flavour, with light jets split by the PDG code of their parton.

    >>> finer_labels(np.array([5, 0, 0, 0, 0]), np.array([21, -2, 3, 21, 0]))
    array([ 5,  1,  3, 21, -1])
    """
    return np.where(flavour == Flavour.LIGHT, light_labels(parton.astype(np.int64)), flavour)
