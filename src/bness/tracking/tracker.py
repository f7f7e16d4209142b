"""From charged particles to measured tracks about a measured primary vertex."""

import math
from dataclasses import dataclass

import numpy as np

from bness.detector.description import Detector, tracker_of
from bness.detector.tracker import Background, Tracker
from bness.events.fields import HIT_COUNTS
from bness.events.model import ERRORS, HELIX, Columns, Origin
from bness.reco.helix import PION_MASS, wrap
from bness.reco.primary_vertex import BeamSpot, fit_primary_vertices
from bness.reco.tracks import moved_to
from bness.support.arrays import Array, offsets_of
from bness.tracking import finding
from bness.tracking.charged import Charged, helices_of
from bness.tracking.dice import Dice
from bness.tracking.geometry import surface_table
from bness.tracking.hits import Effects
from bness.tracking.identification import hadron_identification, lepton_flags

CORRELATED = (("d0", "phi"), ("d0", "qpt"), ("phi", "qpt"), ("z0", "cot"))
"""The pairs that a solenoid tracker correlates, in the order of `finding.COVARIANCES`."""
_FAKE_WIDTH = 8.0
"""How many stated errors a fake track's impact parameters are off by, on average."""
_FAKE_SHIFTS = (0.0, 0.02, 0.3, 0.0, 0.02)
"""How far a fake's helix is from that of the track that it borrows from."""
_D0 = HELIX.index("d0")
_Z0 = HELIX.index("z0")
_ALL_READ_OUT = np.ones((0, 0))
_NO_BACKGROUND = Background(hits_per_mm2=0.0, radius=1.0, falloff=0.0)


@dataclass(frozen=True)
class Measured:
    """Tracks about the origin, by event and hardest first, so that their order tells no truth."""

    tracks: Columns
    rows: Array
    """The row of the particle that each track follows. A fake borrows from that one's track."""
    hit_counts: Columns
    """The tracks' `HIT_COUNTS`."""


def reconstruct(
    charged: Charged,
    events: int,
    detector: Detector,
    rng: np.random.Generator,
    keep_particle: bool = False,
    keep_hit_counts: bool = False,
    readout: Array = _ALL_READ_OUT,
) -> tuple[Columns, Array, Columns]:
    """Flat tracks about the primary vertex, their offsets, and each event's fitted vertex.

    `charged` must be sorted by event. With `keep_particle`, the tracks have `Charged.particle`.
    `readout` is the chance that a hit is read out, by particle and row of `surface_table`.
    """
    measured = measure_with(charged, Dice.drawn(rng, len(charged.event)), detector, readout)
    tracks = dict(measured.tracks)
    if keep_hit_counts:
        tracks |= measured.hit_counts
    if keep_particle:
        tracks["particle"] = charged.particle[measured.rows]
    offsets = offsets_of(np.bincount(charged.event[measured.rows], minlength=events))
    tracks, vertex = about_primary_vertex(tracks, offsets, detector)
    return tracks, offsets, vertex


def about_primary_vertex(
    tracks: Columns, offsets: Array, detector: Detector
) -> tuple[Columns, Columns]:
    """Tracks that were about the origin, and each event's fitted vertex."""
    vertex = fit_primary_vertices(tracks, offsets, BeamSpot(width=detector.beams.sigma_xy))
    return moved_to(tracks, offsets, vertex, np.full(len(offsets) - 1, detector.field)), vertex


def measure(
    charged: Charged, detector: Detector, rng: np.random.Generator
) -> tuple[Columns, Array]:
    """Measured tracks about the origin, with their truth, and the event of each."""
    measured = measure_with(charged, Dice.drawn(rng, len(charged.event)), detector)
    return measured.tracks, charged.event[measured.rows]


def measure_with(
    charged: Charged, dice: Dice, detector: Detector, readout: Array = _ALL_READ_OUT
) -> Measured:
    """The tracks of particles that are sorted by event, with these random numbers."""
    tracker = tracker_of(detector)
    helices, born = helices_of(charged, detector.field)
    if tracker.ideal:
        has_track, fits = _ideal_fits(charged, helices, dice, detector)
    else:
        has_track, fits = _fits(charged, helices, born, dice, detector, readout)
    real = np.flatnonzero(has_track & (dice.uniform("found") < tracker.efficiency))
    # A fake borrows the hits, and so the errors and rough direction, of a real track.
    rows = np.concatenate([real, real[dice.take(real).uniform("faked") < tracker.fake_rate]])
    fake = np.arange(len(rows)) >= len(real)
    fits = fits[rows]
    dice = dice.take(rows).fork(fake)

    floors = error_floors(tracker, helices[rows, 2])
    errors = np.sqrt(fits[:, finding.VARIANCES] + floors**2)
    shifts = fits[:, finding.SHIFTS] + floors * _normals(dice, "alignment", floors.sum(axis=0))
    shifts *= _inflation(tracker, dice)[:, None]
    shifts[fake] = _fake_shifts(errors[fake], dice.take(fake))
    d0, phi, qpt, z0, cot = (helices[rows] + shifts).T
    pt = 1 / np.abs(qpt)
    eta = np.arcsinh(cot)

    accepted = (pt > tracker.min_pt) & (np.abs(eta) < tracker.max_eta)
    kept = np.flatnonzero(accepted & (np.abs(d0) < (tracker.max_d0 or math.inf)))
    kept = kept[np.lexsort((-pt[kept], charged.event[rows[kept]]))]
    rows = rows[kept]
    fake = fake[kept]
    fits = fits[kept]
    dice = dice.take(kept)
    source = charged.take(rows)
    tracks = {
        "pt": pt[kept],
        "eta": eta[kept],
        "phi": wrap(phi[kept]),
        "charge": np.sign(qpt[kept]),
        "d0": d0[kept],
        "z0": z0[kept],
        **_stated(errors[kept], fits, tracker),
        "silicon_hits": fits[:, finding.SILICON_HITS].astype(np.int8),
        "origin": np.where(fake, Origin.FAKE, source.origin),
        "truth_vertex": np.where(fake, -1, source.truth_vertex),
    }
    tracks |= lepton_flags(tracks, np.where(fake, 0, np.abs(source.pdg)), dice, detector)
    tracks |= hadron_identification(
        source, helices=helices[rows], born=born[rows], dice=dice, detector=detector
    )
    counts = fits[:, [finding.SHARED_WITH_ANY, finding.HOLES, finding.INNER_HOLES]]
    return Measured(tracks, rows, dict(zip(HIT_COUNTS, counts.T.astype(np.int8), strict=True)))


def has_enough_hits(fits: Array, tracker: Tracker) -> Array:
    """Marks the fits with the hits that the tracker asks of a track."""
    silicon = fits[:, finding.SILICON_HITS]
    gas = fits[:, finding.GAS_HITS]
    is_enough: Array = (silicon + gas >= tracker.min_hits) & (gas >= tracker.min_gas_hits)
    is_enough &= (silicon == 0) | (silicon >= tracker.min_silicon_hits)
    return is_enough


def _fits(
    charged: Charged, helices: Array, born: Array, dice: Dice, detector: Detector, readout: Array
) -> tuple[Array, Array]:
    """Which particles leave a track, and each one's fit."""
    tracker = tracker_of(detector)
    full = tracker.material_effects == "full"
    hit_chi2 = tracker.hit_chi2 or math.inf
    soft = tracker.soft_particles * (1 + detector.beams.pileup)
    nuclear = tracker.nuclear_per_x0 * tracker.interactions
    beams = tracker.background or _NO_BACKGROUND
    fits = finding.find_tracks(
        offsets_of(np.bincount(charged.event)),
        helices=helices,
        born=born,
        end_radius=charged.end_radius.astype(np.float64),
        mass=charged.mass if full else np.full(len(born), PION_MASS),
        species=np.abs(charged.pdg).astype(np.int64),
        keys=dice.keys,
        with_silicon=dice.uniform("silicon") < tracker.silicon_efficiency,
        readout=readout,
        surfaces=surface_table(tracker),
        effects=Effects(full, nuclear, tracker.hit_tail_fraction, tracker.material_in_front),
        rules=finding.Rules(
            field=detector.field,
            hit_chi2=hit_chi2,
            min_hits=tracker.min_hits,
            min_silicon_hits=tracker.min_silicon_hits,
            soft_particles=soft,
            background=beams.hits_per_mm2 * beams.radius**beams.falloff,
            falloff=beams.falloff,
        ),
    )
    has_track = has_enough_hits(fits, tracker)
    has_track &= dice.uniform("shared") < (1 - tracker.merge_loss) ** fits[:, finding.SHARED_HITS]
    has_track &= dice.uniform("holes") < (1 - tracker.hole_loss) ** fits[:, finding.INNER_HOLES]
    return has_track & (fits[:, finding.VARIANCES] > 0).all(axis=1), fits


def _ideal_fits(
    charged: Charged, helices: Array, dice: Dice, detector: Detector
) -> tuple[Array, Array]:
    """Only d0, z0 and pT are off, by the errors of a prompt track, wherever a particle was born."""
    tracker = tracker_of(detector)
    fits = _prompt_fits(helices[:, 2], helices[:, 4], detector)
    smeared = np.isin(HELIX, ("d0", "qpt", "z0"))
    fits[:, finding.VARIANCES] *= smeared
    fits[:, finding.SHIFTS] = np.sqrt(fits[:, finding.VARIANCES]) * _normals(dice, "ideal", smeared)
    last = tracker.layers[-1].radius
    has_track = (np.hypot(*charged.position[:, :2].T) < last) & (charged.end_radius > last)
    return has_track & (fits[:, finding.SILICON_HITS] + fits[:, finding.GAS_HITS] >= 3), fits


def _prompt_fits(qpt: Array, cot: Array, detector: Detector) -> Array:
    tracker = tracker_of(detector)
    zero = np.zeros(len(qpt))
    surfaces = surface_table(tracker).copy()
    if not tracker.disks:  # Then the barrel stands in for end caps.
        surfaces["high"][surfaces["disk"] == 0] = np.inf
    helices = np.column_stack([zero, zero, qpt, zero, cot])
    return finding.fit_prompt_tracks(helices, surfaces, detector.field)


def prompt_errors(qpt: Array, cot: Array, detector: Detector) -> Columns:
    """The five errors of lone tracks from the detector's centre that miss no hit.

    >>> from bness import load_detector
    >>> errors = prompt_errors(np.array([1 / 50]), np.zeros(1), load_detector("cdf"))
    >>> round(float(errors["d0_err"][0]), 3)
    0.028
    """
    variances = _prompt_fits(qpt, cot, detector)[:, finding.VARIANCES]
    errors = np.sqrt(variances + error_floors(tracker_of(detector), qpt) ** 2)
    return dict(zip(ERRORS, errors.T, strict=True))


def error_floors(tracker: Tracker, qpt: Array) -> Array:
    """Rows of what misalignment and the like add to the errors."""
    floors = np.tile([tracker.floor_d0, 0.0, 0.0, tracker.floor_z0, 0.0], (len(qpt), 1))
    floors[:, HELIX.index("qpt")] = np.hypot(tracker.floor_qpt, tracker.floor_pt * qpt)
    return floors


def _normals(dice: Dice, purpose: str, wanted: Array) -> Array:
    """Rows of a unit Gaussian for each wanted helix parameter, and 0 for the others."""
    numbers = np.zeros((len(dice.keys), len(HELIX)))
    for k in np.flatnonzero(wanted):
        numbers[:, k] = dice.normal(f"{purpose} {HELIX[k]}")
    return numbers


def _inflation(tracker: Tracker, dice: Dice) -> Array:
    """Each track's true resolution over its stated error."""
    depth = np.log(np.maximum(tracker.tail_fraction / dice.uniform("tail"), 1.0))
    inflation: Array = tracker.error_scale * (1 + (tracker.tail_width - 1) * depth)
    if tracker.error_spread:
        inflation *= np.exp(tracker.error_spread * dice.normal("error spread"))
    return inflation


def _fake_shifts(errors: Array, dice: Dice) -> Array:
    widths = _FAKE_WIDTH * dice.exponential("fake width")[:, None] * errors
    shifts: Array = np.hypot(widths, _FAKE_SHIFTS) * _normals(dice, "fake", np.ones(len(HELIX)))
    return shifts


def _stated(errors: Array, fits: Array, tracker: Tracker) -> Columns:
    """The errors and correlations that the tracks carry."""
    if tracker.ideal:
        return {"d0_err": errors[:, _D0], "z0_err": errors[:, _Z0]}
    stated = dict(zip(ERRORS, errors.T, strict=True))
    for (a, b), covariance in zip(CORRELATED, fits[:, finding.COVARIANCES].T, strict=True):
        stated[f"corr_{a}_{b}"] = covariance / (stated[f"{a}_err"] * stated[f"{b}_err"])
    return stated
