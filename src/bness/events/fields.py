"""The one table of the event model's fields, and the leaves of other formats that are truth."""

import re
from dataclasses import dataclass
from itertools import combinations

import numpy as np

HELIX = ("d0", "phi", "qpt", "z0", "cot")
"""Perigee parameters in the order of every covariance: qpt is charge / pT, cot is sinh(eta)."""
HIT_COUNTS = ("shared_hits", "missing_hits", "missing_inner_hits")
"""Further columns of the Geant4 engine's tracks. Maps may give columns of these names too."""


@dataclass(frozen=True)
class Field:
    """One number that each object of a collection has."""

    type: type = np.float32
    unit: str = ""
    is_truth: bool = False
    """Whether only a simulation knows it. No tagger may read such a field."""
    is_odd: bool = False
    """Whether it changes sign when the tracks are mirrored through the primary vertex."""
    tells_species: bool = False
    """Whether it is a positive measurement that few detectors make. NaN marks a missing one."""


_DIRECTION = {"pt": Field(unit="GeV"), "eta": Field(), "phi": Field(unit="rad")}
_HELIX_UNITS = dict(zip(HELIX, ("mm", "rad", "1/GeV", "mm", ""), strict=True))

FIELDS: dict[str, dict[str, Field]] = {
    "jets": {
        **_DIRECTION,
        "mass": Field(unit="GeV"),
        "softdrop_mass": Field(unit="GeV"),
        "id": Field(np.int16),
        "flavour": Field(np.int8, is_truth=True),
        "label": Field(np.int8, is_truth=True),
        "quark": Field(np.int8, is_truth=True),
        "decay_radius": Field(unit="mm", is_truth=True),
        "neutrino_pt": Field(unit="GeV", is_truth=True),
    },
    "tracks": {
        **_DIRECTION,
        "charge": Field(np.int8, is_odd=True),
        "d0": Field(unit="mm", is_odd=True),
        "z0": Field(unit="mm", is_odd=True),
        **{f"{name}_err": Field(unit=unit) for name, unit in _HELIX_UNITS.items()},
        **{f"corr_{first}_{second}": Field() for first, second in combinations(HELIX, 2)},
        "muon": Field(),
        "electron": Field(np.bool_),
        "silicon_hits": Field(np.int8),
        "jet_id": Field(np.int16),
        "dndx": Field(unit="1/mm", tells_species=True),
        "beta": Field(tells_species=True),
        "origin": Field(np.int8, is_truth=True),
        "truth_vertex": Field(np.int32, is_truth=True),
    },
    "neutrals": {**_DIRECTION, "photon": Field(np.bool_), "jet_id": Field(np.int16)},
    "hits": {
        "layer": Field(np.int8),
        "eta": Field(),
        "phi": Field(unit="rad"),
        "crossing": Field(np.int8),
    },
    "leptons": {
        **_DIRECTION,
        "charge": Field(np.int8),
        "pdg": Field(np.int8),
        "z0": Field(unit="mm"),
    },
    "met": {
        "pt": Field(unit="GeV"),
        "phi": Field(unit="rad"),
        "unclustered": Field(unit="GeV"),
        "significance": Field(),
    },
    "vertex": {name: Field(unit="mm") for name in ("x", "y", "z", "xy_err", "z_err")},
}
"""By part of an event, and by name. Maps and arrays take each field of the tracks by that name."""
IDENTIFICATION = tuple(name for name, field in FIELDS["tracks"].items() if field.tells_species)

_TRUTH_OF_ANY_PART = (
    r"(?i:.*truth.*)",  # ATLAS: HadronConeExclTruthLabelID, ftagTruthOriginLabel.
    r"(?i:(hadron|parton|tau|true)?_?flavou?r(algo|phys|_?label)?)",  # Delphes, CMS and ATLAS.
    r"[Gg]en[A-Z_].*",  # CMS: genJetIdx, genPartFlav.
    r"PDG|generatorStatus|simulatorStatus",  # EDM4hep.
    r"Particles?|fUniqueID|IsPU|HardEnergyFraction",  # Delphes' links to its generator record.
)
_TRUTH_OF_PARTICLES = r"PID|Mass|[XYZ]"
"""Delphes copies a particle's species and its place of birth from the generator."""
_TRUTH_LEAVES = {
    "jets": (
        r"TauWeight",  # Delphes' tau efficiency for the jet's true flavour.
        r"n[BC]Hadrons",  # CMS.
        r"Ghost([BCT]Quarks|[BC]Hadrons|[HWZ]Bosons|Taus|Partons).*",  # ATLAS.
    ),
    "tracks": (_TRUTH_OF_PARTICLES, r"T|VertexIndex"),
    "neutrals": (_TRUTH_OF_PARTICLES,),
}


def truth_fields(part: str) -> tuple[str, ...]:
    """The fields of one part that only a simulation knows.

    >>> truth_fields("tracks")
    ('origin', 'truth_vertex')
    """
    return tuple(name for name, field in FIELDS[part].items() if field.is_truth)


def field_of(column: str) -> Field | None:
    """The entry for a column such as ``tracks.dndx``, unless it is a file's own."""
    part, _, name = column.partition(".")
    return FIELDS.get(part, {}).get(name)


def is_truth(column: str) -> bool:
    """Whether a column is truth: in the event model, or by its name in a format that bness reads.

    Ntuples keep those names, often behind that of their collection, so they count in any file.

    >>> [is_truth(f"jets.{name}") for name in ("label", "Jet_hadronFlavour", "btagDeepFlavB")]
    [True, True, False]
    """
    if field := field_of(column):
        return field.is_truth
    part, _, name = column.partition(".")
    leaves = "|".join((*_TRUTH_OF_ANY_PART, *_TRUTH_LEAVES.get(part, ())))
    collection = r"((?i:\w*(jets?|tracks?|trks?|cands?))(Aux(Dyn)?)?[_./])?"
    return re.fullmatch(f"{collection}({leaves})", name) is not None
