"""What `bness.tag` returns."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import awkward as ak

from bness.io.writers.delphes import Bit, bits_summary
from bness.performance.categories import Categories
from bness.performance.classes import FLIPPED
from bness.performance.efficiency import Rate
from bness.performance.metrics import PointMetrics, categories_table, points_table
from bness.performance.rate_sums import RateSums
from bness.performance.tables import rate_text
from bness.scoring.scorer import Scorer
from bness.scoring.table import Acceptance
from bness.support.display import Block, Displayed
from bness.support.errors import BnessError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REMARKS = {
    "OUT_OF_RANGE": "Jets outside the model's training range",
    "NO_TRACKS": "Jets with no selected track",
    "BAD_TRACKS": "Jets that lost a bad track",
    "bad_tracks": "Bad tracks dropped (a NaN, or an impossible error)",
    "TRUNCATED": "Jets with more tracks or hits than the model takes",
    "NOT_JUDGED": "Jets that could not be judged, and have the lowest score or none",
    "BAD_JET": "Jets with an impossible momentum, which have the lowest score",
    "extrapolated_jets": "Jets outside the factors' range, which take the nearest with twice its "
    "error",
}
_POINTS_OFF = 0.03
_MISTAG_FACTOR = 2.0


def _is_off(target: float, rate: float, jets: float) -> bool:
    """By more than the sample's noise, and by 3 points or by a factor of 2."""
    gap = abs(rate - target)
    noise = (target * (1 - target) / jets) ** 0.5
    factor_off = not 1 / _MISTAG_FACTOR < rate / target < _MISTAG_FACTOR
    return gap > max(_POINTS_OFF, noise) or (factor_off and gap > 3 * noise)


def _categories_off(categories: Categories, reached: Mapping[str, PointMetrics]) -> Iterator[str]:
    """A category aims at the efficiency of its class in it and in the earlier ones together."""
    efficiencies: dict[str, float] = {}
    for category in categories:
        signal = str(category.category_of)
        share = reached[category.name].rates.get(signal) if reached else None
        if share and category.target:
            efficiency = efficiencies[signal] = efficiencies.get(signal, 0.0) + share.value
            if _is_off(category.target, efficiency, share.trials):
                yield category.name


def far_above_their_names(scorer: Scorer, negative_tags: RateSums) -> dict[str, Rate]:
    """The flipped tagger's rate at each mistag point where it is clearly over twice the aim.

    Up to that much can come from the flipped b jets of a sample that is rich in them.
    """
    rates = {}
    for name, point in scorer.points.items():
        rate = negative_tags.rates(name).get(FLIPPED) if negative_tags.classes else None
        aim = point.target_mistag
        if rate and aim and rate.value - 2 * rate.error > _MISTAG_FACTOR * aim:
            rates[name] = rate
    return rates


def points_off(
    scorer: Scorer, reached: Mapping[str, PointMetrics], in_categories: Mapping[str, PointMetrics]
) -> list[str]:
    """The scorer's points that miss the efficiency or the mistag rate that they aim at."""
    classes = scorer.classes
    off = []
    for name, point in scorer.points.items():
        aimed_at = classes.signal if point.target_efficiency else classes.backgrounds[0]
        rate = reached[name].rates.get(aimed_at.name) if name in reached else None
        if point.target and rate and _is_off(point.target, rate.value, rate.trials):
            off.append(name)
    return [*off, *_categories_off(scorer.categories, in_categories)]


@dataclass(frozen=True, repr=False)
class Tagging(Displayed):
    """What a run of `tag` saw and wrote, and its jets if it wrote none.

    >>> import bness
    >>> from bness import demo_sample
    >>> result = bness.tag(bness.read(demo_sample())[:20], model="jetprob")
    >>> result.counts["events"], len(result.jets.score)
    (20, 20)
    """

    model: str
    """The name of the model or of the stored score."""
    counts: Counter[str]
    """``events``, ``jets`` and ``bad_tracks``; and jets by ``pass_`` column and `Status` name."""
    points: Mapping[str, PointMetrics]
    """The rates that each working point really reached, if the jets have labels."""
    off: Sequence[str] = ()
    """The model's points that miss the rate that they are named by."""
    remedy: str = ""
    """The call that places them on these jets."""
    outputs: Sequence[Path] = ()
    reused: Sequence[Path] = ()
    """Outputs that an earlier run had finished. `counts` and `points` include them."""
    skipped: Mapping[str, str] = field(default_factory=dict)
    """The bad files that were left out, each with its error."""
    notes: Sequence[str] = ()
    """What the reading had to assume."""
    bits: Sequence[Bit] = ()
    """Those of a Delphes copy's ``BTag``, each with its ``number`` and its ``point``."""
    signal: str = "b"
    """The class that the score is for."""
    label_advice: str | None = None
    """What the labels do to the rates, if they go by partons."""
    categories: Mapping[str, PointMetrics] = field(default_factory=dict)
    """The share of each class in each of the model's categories, if the jets have labels."""
    weighted: Mapping[str, PointMetrics] = field(default_factory=dict)
    """The `points` or the `categories` again, with the calibration's weights."""
    flipped_too_high: Mapping[str, Rate] = field(default_factory=dict)
    """Without labels: the flipped tagger's rate at each point that it is far above the aim of."""
    _events: ak.Array | None = None

    @property
    def events(self) -> ak.Array:
        """A record for each event, with its numbers, its weights and its `jets`."""
        if self._events is None:
            raise BnessError(
                "These jets were written to a file. To keep them in memory, call tag without an "
                "output."
            )
        return self._events

    @property
    def jets(self) -> ak.Array:
        """For each event, a list of jets with the columns of an output table."""
        return self.events["jets"]

    def plot(self) -> "Figure":
        """Each class's rate at each working point."""
        from bness.report.evaluation.plots import rates_at_points

        if not self.points:
            raise BnessError("There are no rates to plot without labelled jets and a cut.")
        return rates_at_points(self.model, list(self.points.values()))

    def _blocks(self) -> Iterator[Block]:
        counts = self.counts
        yield f"Tagged {counts['jets']:,} jets in {counts['events']:,} events with {self.model}."
        passing = {k.removeprefix("pass_"): n for k, n in counts.items() if k.startswith("pass_")}
        if passing:
            yield f"Passing: {', '.join(f'{n:,} at {name}' for name, n in passing.items())}."
        if remarks := [f"{text}: {counts[k]:,}." for k, text in _REMARKS.items() if counts[k]]:
            yield " ".join(remarks)
        if self.points:
            yield f"Reached on the labelled jets with {Acceptance()}:"
            yield points_table(list(self.points.values()))
        if self.categories:
            yield categories_table(list(self.categories.values()))
        if self.weighted:
            yield "With the calibration's weights:"
            table = (
                categories_table if self.weighted.keys() == self.categories.keys() else points_table
            )
            yield table(list(self.weighted.values()))
        if self.off:
            yield f"These jets do not give the rates that name the points {', '.join(self.off)}."
            if self.label_advice:
                yield self.label_advice
            yield f"To place the points on them, run: {self.remedy}"
        if self.flipped_too_high:
            rates = (f"{rate_text(rate)} at {name}" for name, rate in self.flipped_too_high.items())
            yield (
                f"The flipped tagger passes {', '.join(rates)}. So light jets probably pass far "
                "more often than these names say."
            )
            yield f"To place the mistag points on these jets, run: {self.remedy}"
        if self.bits:
            yield bits_summary(self.bits)
        if self.reused:
            yield f"Files kept from an earlier run: {len(self.reused):,}."
