"""The counts that the checks judge. They are whole numbers, so they add up alike in any order."""

import numpy as np

from bness.events.model import Columns
from bness.io.checks.fields import RULES
from bness.support.arrays import Array

BLOCK = 100
"""Counts are kept apart for each this many entries of a file, to find a bad stretch."""

ETA_EDGES = np.linspace(-2.5, 2.5, 11)
PHI_SECTORS = 8
PT_EDGES = np.array([1.0, 2.0, 5.0, 10.0, 20.0, 50.0])
FIRST_OF_PHI = len(ETA_EDGES) + 1
FIRST_OF_PT = FIRST_OF_PHI + PHI_SECTORS
RANGES = FIRST_OF_PT + len(PT_EDGES)
"""Ranges of eta come first, with both open ends, then those of phi, then those of pT."""

MEDIAN_SIZE = 0.6745
"""Of a unit Gaussian."""
MAX_WIDTH = 1.6
CORE = MEDIAN_SIZE * MAX_WIDTH
"""Half of the pulls lie within this if their width is at the limit."""

SIZES = 140
_DROPPED_BITS = 21
_FIRST_SIZE = int(np.float32(2**-14).view(np.int32)) >> _DROPPED_BITS
SIZE_EDGES = ((_FIRST_SIZE + np.arange(SIZES + 1, dtype=np.int32)) << _DROPPED_BITS).view(
    np.float32
)
"""The bins of every histogram of a size: four to each factor of 2, from 6e-5 to 2e6."""

_SHAPES: dict[str, int | tuple[int, ...]] = {
    **dict.fromkeys(("jets", "jets_odd_phi", "jets_odd_eta"), ()),
    **dict.fromkeys(("tracks", "tracks_odd_phi", "tracks_odd_eta"), ()),
    # Each jet's pT, the share of it that its tracks carry, and the jets with a track below 50 GeV.
    "jet_pt": SIZES,
    "carried": SIZES,
    "ordinary_tracks": (),
    # Jets that are hard and central, and those of them with no track, and with only a few.
    **dict.fromkeys(("central_jets", "bare_jets", "sparse_jets"), ()),
    # Tracks above 1 GeV, the bad ones among them, and those of these that are in jets.
    **dict.fromkeys(("hard_tracks", "bad_tracks"), ()),
    "bad_in_range": RANGES,
    # Good tracks in jets. The second row has those whose d0 pull would count in a balanced jet.
    "in_range": (2, RANGES),
    # Negative pulls in balanced jets: below CORE, 4 CORE and 16 CORE, and the rest.
    **dict.fromkeys(("d0_pulls", "z0_pulls"), (4, RANGES)),
    **dict.fromkeys(("d0_sizes", "z0_sizes"), SIZES),
    # Events with a jet of several tracks, and the d0 pulls of all their tracks.
    **dict.fromkeys(("busy_events", "any_tracks", "any_core", "any_shoulder"), ()),
    # Each jet's hardest track, and the side of the vertex that it clearly passes on.
    **dict.fromkeys(("leading", "left", "right"), PHI_SECTORS),
    # Events in which such a track is prompt in d0, and those in which it is so in z0 too.
    **dict.fromkeys(("prompt_events", "events_at_vertex"), ()),
    **dict.fromkeys(("leading_error", "soft_error"), SIZES),
    # The lifetime tail. Tracks of a jet vary together, so its variance is a sum over jets.
    **dict.fromkeys(("ahead", "behind", "tail_variance"), ()),
    # Its size, in jets that also have a prompt track: for any jet, and for b jets.
    "tail_d0": (2, SIZES),
    **dict.fromkeys(("tail_d0_variance", "with_tail", "with_prompt_and_tail"), 2),
    # Displaced tracks by phi, and the jets that have a track, or a displaced one, in each quadrant.
    "displaced": PHI_SECTORS,
    **dict.fromkeys(("quadrant_jets", "quadrant_tagged"), 4),
    # For each of `RULES`, how many it judged and how many of those were odd.
    "tallies": (len(RULES), 2),
}
SUMS = np.dtype([(name, np.int64, shape) for name, shape in _SHAPES.items()])


def size_bins(sizes: Array) -> Array:
    """The bins of `SIZE_EDGES`. A float's leading bits rise with its logarithm, and cost far less.

    >>> bins = size_bins(np.array([0.0, 1.1, 1e9]))
    >>> bins, SIZE_EDGES[bins[1] :][:2].tolist()
    (array([  0,  56, 139], dtype=int32), [1.0, 1.25])
    """
    leading = sizes.astype(np.float32, copy=False).view(np.int32) >> _DROPPED_BITS
    return np.asarray(np.clip(leading - _FIRST_SIZE, 0, SIZES - 1))


def ranges_of(tracks: Columns) -> tuple[Array, Array, Array]:
    """Which of the `RANGES` of eta, of phi and of pT each track is in."""
    step = float(ETA_EDGES[1] - ETA_EDGES[0])
    in_eta = np.clip((tracks["eta"] - float(ETA_EDGES[0])) / step + 1, 0, FIRST_OF_PHI - 1)
    turns = np.clip(tracks["phi"] / (2 * np.pi) + 1.5, 0, 4)
    in_phi = (turns * PHI_SECTORS).astype(np.int8) & PHI_SECTORS - 1
    in_pt = np.full(len(in_phi), FIRST_OF_PT, np.int8)
    for edge in PT_EDGES[1:].tolist():
        in_pt += tracks["pt"] > edge
    return in_eta.astype(np.int8), FIRST_OF_PHI + in_phi, in_pt


def added(*sums: Array) -> Array:
    """The total of some arrays of `SUMS`, as an array of one."""
    rows = [array.view(np.int64).reshape(len(array), -1) for array in sums]
    total: Array = (rows[0] if len(rows) == 1 else np.concatenate(rows)).sum(axis=0)
    return total.view(SUMS)


def quantile(counts: Array, share: float) -> Array:
    """Of each row's histogram of a size. NaN for an empty one.

    >>> counts = np.histogram(np.linspace(0, 10, 1000), SIZE_EDGES)[0]
    >>> quantile(np.array([counts, 0 * counts]), 0.3).round(1)
    array([ 3., nan])
    """
    below = counts.cumsum(axis=1)
    wanted = share * below[:, -1]
    row = np.arange(len(counts))
    k = np.argmax(below >= wanted[:, None], axis=1)
    with np.errstate(all="ignore"):
        within = 1 - (below[row, k] - wanted) / counts[row, k]
    return np.where(wanted > 0, SIZE_EDGES[k] + np.diff(SIZE_EDGES)[k] * within, np.nan)


def range_name(index: int) -> str:
    """One of `RANGES`, in words.

    >>> [range_name(k) for k in (0, 10, FIRST_OF_PHI, RANGES - 1)]
    ['eta below -2.5', 'eta from 2 to 2.5', 'phi from -3.14 to -2.36', 'pT above 50 GeV']
    """
    if index < FIRST_OF_PHI:
        name = "eta"
        unit = ""
        edges = np.array([-np.inf, *ETA_EDGES, np.inf])
    elif index < FIRST_OF_PT:
        name = "phi"
        unit = ""
        edges = np.linspace(-np.pi, np.pi, PHI_SECTORS + 1)
        index -= FIRST_OF_PHI
    else:
        name = "pT"
        unit = " GeV"
        edges = np.array([*PT_EDGES, np.inf])
        index -= FIRST_OF_PT
    low = edges[index]
    high = edges[index + 1]
    if np.isinf(low):
        return f"{name} below {high:g}"
    if np.isinf(high):
        return f"{name} above {low:g}{unit}"
    return f"{name} from {low:.3g} to {high:.3g}{unit}"
