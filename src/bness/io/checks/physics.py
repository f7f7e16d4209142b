"""Physics that any healthy file obeys, whatever its format.

A finding is a fault only where the file is plainly wrong, with too many jets for chance. Too few
jets to tell is no fault. Each check takes the sums of several stretches of events at once.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from bness.events.model import Events
from bness.io.checks import pulls
from bness.io.checks.counting import CENTRAL_PT, MAX_ETA, MAX_PHI, counted
from bness.io.checks.fields import BASIC_RULES, RULES
from bness.io.checks.sums import (
    FIRST_OF_PHI,
    FIRST_OF_PT,
    MEDIAN_SIZE,
    SIZES,
    added,
    quantile,
    range_name,
)
from bness.io.checks.verdict import TOO_FEW, Doubt, Verdict, units_advice
from bness.io.checks.verdict import Finding as Finding
from bness.support.arrays import Array
from bness.support.options import Option

Check: TypeAlias = Callable[[Array, Doubt], Verdict]

_MIN_TRACKS = 40
_MIN_JETS = 10


def core_width(values: Array) -> float:
    """The width of the negative side, which no lifetime feeds."""
    negative = -values[values <= 0]
    return float(np.median(negative) / MEDIAN_SIZE) if len(negative) else np.nan


def _rounded(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):,g}"


def _angle(name: str, angle: str, limit: float, sums: Array, doubt: Doubt) -> Verdict:
    odd = sums[f"{name}_odd_{angle}"]
    wrong = (2 * odd > sums[name]) & doubt.enough(odd, 1)
    text = f"most have |{angle}| over {limit:g}"
    fault = (
        f"most of the {name} have |{angle}| over {limit:g}. Angles are in radians, and padding "
        "needs a where in the map."
    )
    finding = Finding(f"{name}' {angle}", text, None, fault)
    return Verdict(wrong, lambda: finding if wrong[0] else None)


def _jet_scale(sums: Array, doubt: Doubt) -> Verdict:
    low, median, high = (quantile(sums["jet_pt"], share) for share in (0.1, 0.5, 0.9))
    # The jets of a 100 TeV collider are as hard as LHC jets in MeV, but still hold soft tracks.
    is_real = (quantile(sums["carried"], 0.5) > 0.05) & (sums["ordinary_tracks"] > 0)
    wrong = ((low > 4000) & (median > 7000) & ~is_real) | (high < 1.5)

    def words() -> Finding | None:
        if np.isnan(median[0]):
            return None
        guess = "probably in MeV" if high[0] > 1.5 else "in a larger unit than was declared"
        size = _rounded(median[0], 1)
        fault = (
            f"the median jet pT is {size} GeV, roughly, so momenta are {guess}. {units_advice()}"
        )
        return Finding("jet pT", f"median {_rounded(median[0], 2)} GeV", float(median[0]), fault)

    return Verdict(wrong & doubt.enough(sums["jets"], 1), words)


def _track_scale(sums: Array, doubt: Doubt) -> Verdict:
    share = quantile(sums["carried"], 0.5)
    jets = sums["carried"].sum(axis=-1)
    wrong = (share > 50) & doubt.enough(jets, 3) | (share < 0.005) & doubt.enough(jets, _MIN_JETS)

    def words() -> Finding | None:
        size = _rounded(share[0], 2)
        fault = f"tracks carry {size} times their jet's pT, so the two are in different units."
        text = f"{size} of the jet's (median)"
        return (
            Finding("track pT", text, float(share[0]), f"{fault} {units_advice()}")
            if jets[0]
            else None
        )

    return Verdict(wrong, words)


def _errors(sums: Array, doubt: Doubt) -> Verdict:
    count = sums["hard_tracks"]
    bad = sums["bad_tracks"]
    bad_there = sums["bad_in_range"]
    everywhere = (bad > 0.9 * count) & doubt.enough(bad, 5)
    there = (bad_there > 9 * sums["in_range"].sum(axis=1)) & doubt.enough(bad_there, _MIN_TRACKS)
    there[:, [0, FIRST_OF_PHI - 1]] = False  # Past the tracker's edge, tracks may have no errors.

    def words() -> Finding | None:
        which = f"{bad[0]:,} of {count[0]:,} tracks"
        text = f"{which} have zero or placeholder errors"
        share = bad[0] / max(count[0], 1)
        if there[0].any() and not everywhere[0]:
            which = f"nearly all tracks with {range_name(int(np.argmax(there[0] * bad_there[0])))}"
        fault = (
            f"{which} have errors that are zero, negative, NaN or placeholders. Check d0_err and "
            "z0_err, and that any correlation lies between -1 and 1. If d0 and z0 are true "
            f"values, leave the errors out and pass {Option('smear')} with the name of a detector."
        )
        return Finding("errors", text, float(share), fault) if count[0] else None

    return Verdict(everywhere | there.any(axis=-1), words)


def _sign(sums: Array, doubt: Doubt) -> Verdict:
    ahead = sums["ahead"]
    behind = sums["behind"]
    variance = sums["tail_variance"]

    def words() -> Finding | None:
        fault = (
            f"{behind[0]:,} tracks have a signed d0 significance below -3 and only {ahead[0]:,} "
            "above +3, so the sign of d0 is reversed. Turn d0_sign round in a map "
            f"({Option('map')})."
        )
        text = f"{ahead[0]:,} tracks above +3 sigma, {behind[0]:,} below -3"
        if (ahead[0] - behind[0]) ** 2 < 4 * max(variance[0], 1):
            text += " (too few to tell the sign)"
        finding = Finding("lifetime tail", text, float(ahead[0] / max(behind[0], 1)), fault)
        return finding if sums["leading"][0].any() else None

    return Verdict((behind > 1.15 * ahead) & doubt.beyond(behind - ahead, variance, 3.5), words)


def _lengths(sums: Array, doubt: Doubt) -> Verdict:
    """A B hadron's c tau is 0.46 mm in any detector, so the tail's size shows the length unit.

    Without labels the tail may be that of taus or of K_S, so the errors must agree with it. Jets
    of a long-lived particle have no prompt track, and do not count. In TeV jets the tail is wider,
    since B hadrons decay between the layers and their tracks take wrong hits.
    """
    excess = sums["tail_d0"].sum(axis=-1)
    signed = sums["tail_d0"] * np.sign(excess)[..., None]
    tails = quantile(signed.reshape(-1, SIZES), 0.5).reshape(excess.shape)
    is_clear = doubt.beyond(np.abs(excess), sums["tail_d0_variance"], 3)
    is_clear &= sums["with_prompt_and_tail"] > 0.3 * sums["with_tail"]
    of_any, of_b = np.where(is_clear, tails, np.nan).T
    tail = np.where(np.isnan(of_b), of_any, of_b)
    hard, soft = (quantile(sums[name], 0.5) for name in ("leading_error", "soft_error"))
    soft[~doubt.enough(sums["soft_error"].sum(axis=-1), 5)] = np.nan
    hard[~doubt.enough(sums["leading"].sum(axis=-1), 1)] = np.nan
    small = (hard < 2e-4) | (of_b < 0.07) | (tail < 0.1) & (soft < 0.0085)
    widest_tail = 1.5 * np.clip(quantile(sums["jet_pt"], 0.5) / 500, 1, 3)
    large = (hard > 2) | (tail > widest_tail) & (soft > np.where(np.isnan(of_b), 0.3, 0.08))

    def words() -> Finding | None:
        text = f"median d0 error {_rounded(1000 * hard[0], 2)} um for a jet's hardest track"
        if not np.isnan(tail[0]):
            text += f", median d0 in the tail {tail[0]:.2g} mm"
        size, unit = ("small", "larger") if small[0] else ("large", "smaller")
        fault = (
            f"it has {text}: too {size} for a vertex detector and B decays, so lengths are in a "
            f"{unit} unit than was declared. {units_advice()}"
        )
        return None if np.isnan(hard[0]) else Finding("lengths", text, float(hard[0]), fault)

    return Verdict(small | large, words)


def _uniformity(sums: Array, doubt: Doubt) -> Verdict:
    """Delphes 3.5.1 leaves no tail between -pi and -pi/2."""

    def by_quadrant(counts: Array) -> Array:
        summed: Array = counts.reshape(len(counts), 4, -1).sum(axis=-1)
        return summed

    def here_and_elsewhere(displaced: Array, total: Array) -> tuple[Array, Array]:
        rest = [counts.sum(axis=-1, keepdims=True) - counts for counts in (displaced, total)]
        return displaced / np.maximum(total, 1), rest[0] / np.maximum(rest[1], 1)

    tracks = by_quadrant(sums["in_range"][..., FIRST_OF_PHI:FIRST_OF_PT].sum(axis=1))
    here, rest = here_and_elsewhere(by_quadrant(sums["displaced"]), tracks)
    jets = sums["quadrant_jets"]
    expected = jets * here_and_elsewhere(sums["quadrant_tagged"], jets)[1]
    is_filled = tracks.min(axis=-1) >= _MIN_TRACKS
    empty = (here < 0.3 * rest) & doubt.beyond(expected - sums["quadrant_tagged"], expected, 4)

    def words() -> Finding | None:
        if not is_filled[0]:
            return Finding("tail in phi", TOO_FEW) if sums["leading"][0].any() else None
        k = int(np.argmin(here[0]))
        edges = ("-pi", "-pi/2", "0", "pi/2", "pi")
        fault = (
            f"{here[0, k]:.0%} of the tracks with phi from {edges[k]} to {edges[k + 1]} are "
            f"displaced, against {rest[0, k]:.0%} elsewhere, so b jets there look prompt. "
            "TrackCovariance of Delphes 3.5.1 does this to d0. If the file has the branch "
            f"Particle, pass {Option('smear', 'fcc-ee')}, which starts again from that generator "
            "record. Otherwise simulate again with a Delphes that has commit 1f22114."
        )
        text = "displaced by quadrant: " + ", ".join(f"{share:.1%}" for share in here[0])
        return Finding("tail in phi", text, here[0, k] / rest[0, k] if rest[0, k] else None, fault)

    return Verdict(is_filled & empty.any(axis=-1), words)


def thinning(sums: Array, doubt: Doubt) -> Verdict:
    """Only for a format that drops tracks. In others, jets without tracks are physics."""
    jets = sums["central_jets"]
    bare = sums["bare_jets"]
    sparse = sums["sparse_jets"]
    wrong = (bare > 0.1 * jets) & (sparse > 0.7 * jets) & doubt.beyond(2 * sparse - jets, jets, 3)

    def words() -> Finding | None:
        text = f"{bare[0]:,} of {jets[0]:,} central jets above {CENTRAL_PT:g} GeV keep no track"
        fault = (
            f"its tracks are thinned so far that {text}, and a track tagger would miss most b "
            "jets. Use the scores stored in the file, which were made with all tracks: "
            "`bness inspect` lists them, for `bness evaluate --score NAME`. Or take a derivation "
            "that keeps the tracks."
        )
        return Finding("thinning", text, float(bare[0] / jets[0]), fault) if jets[0] else None

    return Verdict(wrong, words)


_OF_FIELDS = [partial(rule.verdict, place) for place, rule in enumerate(RULES)]
CHECKS: tuple[Check, ...] = (
    *(
        partial(_angle, name, angle, limit)
        for name in ("jets", "tracks")
        for angle, limit in (("phi", MAX_PHI), ("eta", MAX_ETA))
    ),
    _jet_scale,
    _track_scale,
    _errors,
    *_OF_FIELDS[: len(BASIC_RULES)],
    pulls.beam_offset,
    pulls.d0_pulls,
    pulls.prompt_peak,
    pulls.z0_reference,
    pulls.z0_pulls,
    _sign,
    _lengths,
    _uniformity,
    *_OF_FIELDS[len(BASIC_RULES) :],
)
"""The most basic come first, since one fault often upsets the later checks too."""


def findings_of(sums: Array, checks: tuple[Check, ...] = CHECKS) -> Iterator[Finding]:
    """What each check says of the total of some sums."""
    total = added(sums)
    first_look = Doubt.at_looks(np.ones(1))
    for check in checks:
        verdict = check(total, first_look)
        finding = verdict.words()
        if finding and (finding.text != TOO_FEW or total["tracks"][0]):
            yield finding if verdict.wrong[0] else replace(finding, fault=None)


def findings(events: Events) -> Iterator[Finding]:
    """Every check that these events allow, on all of them together."""
    return findings_of(counted(events))
