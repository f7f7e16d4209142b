"""Hand-made events, from plain geometry that shares no code with the package."""

import awkward as ak
import numpy as np

from bness.events.model import collection, flat, make_events
from bness.support.arrays import offsets_of

PION, PROTON = 0.13957, 0.938272


def track(pt=5.0, eta=0.0, phi=0.0, charge=1, at=(0, 0, 0), field=2.0, **more):
    """The perigee of a particle that leaves the point `at` with this momentum."""
    x, y, z = at
    if field:
        radius = -pt / (0.299792458e-3 * field * charge)  # Positive if it turns left.
        centre = complex(x, y) + 1j * radius * np.exp(1j * phi)
        left = np.sign(radius) * centre / abs(centre)
        d0, phi0 = np.sign(radius) * abs(centre) - radius, np.angle(left / 1j)
        path = radius * np.angle(np.exp(1j * (phi - phi0)))
    else:
        d0, phi0 = y * np.cos(phi) - x * np.sin(phi), phi
        path = x * np.cos(phi) + y * np.sin(phi)
    perigee = {"d0": d0, "phi": phi0, "z0": z - path * np.sinh(eta)}
    errors = {"d0_err": 0.02, "z0_err": 0.05}
    return {"pt": pt, "eta": eta, "charge": charge} | perigee | errors | more


def jet_events(*jets, field=2.0, **jet):
    """An event for each list of tracks, with one jet that by default runs along +x."""
    names = {name for tracks in jets for one in tracks for name in one} or track().keys()
    columns = {n: np.array([one.get(n, 0) for tracks in jets for one in tracks]) for n in names}
    jet = {"pt": 50.0, "eta": 0.0, "phi": 0.0, "mass": 5.0} | jet
    return make_events(
        collection({k: np.full(len(jets), v) for k, v in jet.items()}, np.arange(len(jets) + 1)),
        field=np.float32(field),
        tracks=collection(columns, offsets_of(np.array([len(tracks) for tracks in jets]))),
    )


def b_like(field=2.0, at=(3, 0, 0)):
    """Four tracks from a decay."""
    momenta = [(8, 0.05, 0.08, 1), (6, -0.08, -0.1, -1), (3, 0.15, -0.15, 1), (4, -0.1, 0.17, 1)]
    return [track(*momentum, at=at, field=field) for momentum in momenta]


def two_body(mass, first, second, momentum, at, angle=1.2):
    """The tracks of a neutral particle that flies along +x and decays in the transverse plane."""
    rest = np.sqrt((mass**2 - (first + second) ** 2) * (mass**2 - (first - second) ** 2)) / 2 / mass
    tracks = []
    for sign, own in ((1, first), (-1, second)):
        along, across = sign * rest * np.cos(angle), sign * rest * np.sin(angle)
        along = (np.hypot(momentum, mass) * along + momentum * np.hypot(rest, own)) / mass
        tracks.append(track(np.hypot(along, across), 0, np.arctan2(across, along), sign, at))
    return tracks


def with_tracks(events, change):
    """The events after `change(columns, event of each track)` has returned new flat columns."""
    columns, offsets = flat(events["tracks"])
    event = np.repeat(np.arange(len(events)), np.diff(offsets))
    changed = change({name: column.copy() for name, column in columns.items()}, event)
    return ak.with_field(events, collection(changed, offsets), "tracks")


def core_width(values):
    return np.median(np.abs(values)) / 0.6745
