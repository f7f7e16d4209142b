"""What `bness.evaluate` returns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from bness.performance.classes import ALL, FLIPPED
from bness.performance.estimates import target_tables
from bness.performance.evaluation import ScoresByClass
from bness.performance.metrics import Metrics, PointMetrics, headline_points
from bness.performance.tables import rate_cells, rate_heading
from bness.support.display import Block, Displayed, TextTable
from bness.support.errors import BnessError, suggest
from bness.support.files import PathLike
from bness.support.public import public
from bness.support.settings import read_json

if TYPE_CHECKING:
    import hist
    from matplotlib.figure import Figure


def _chosen(name: str | None, known: Iterable[str], what: str) -> str:
    """`name`, or by default the first that is known."""
    names = list(known)
    if not names:
        raise BnessError(f"This evaluation has no {what}.")
    if name is not None and name not in names:
        raise BnessError(f"This evaluation has no {what} '{name}'. {suggest(name, names)}")
    return names[0] if name is None else name


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Displayed, Mapping[str, Metrics]):
    """The `Metrics` of each model or stored score by its name, with their histograms and plots.

    >>> import bness
    >>> from bness import demo_sample
    >>> result = bness.evaluate(bness.read(demo_sample())[:200], models="jetprob")
    >>> result["jetprob"].auc["light"] > 0.8
    True
    >>> result.histogram().axes.name
    ('flavour', 'score')
    """

    metrics: Mapping[str, Metrics]
    scores: Mapping[str, ScoresByClass]
    sample: str
    """A sentence on the jets."""
    reference: str | None = None
    """The score that ratio panels divide by. A single score has none."""
    outputs: Sequence[Path] = field(default_factory=list)
    """The files that were written."""
    heading: str = ""
    """The sample and the cuts, as each plot names them."""

    def __getitem__(self, name: str) -> Metrics:
        return self.metrics[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)

    @property
    def first(self) -> Metrics:
        """The first score's metrics. All share their jets, selection and notes."""
        return next(iter(self.metrics.values()))

    @property
    def headlines(self) -> dict[str, PointMetrics]:
        """Each score's point nearest to 70% at which this sample can measure its rejection."""
        return headline_points(self.metrics)

    @property
    def backgrounds(self) -> list[str]:
        """Those that a rejection curve can be drawn for."""
        return [name for name, area in self.first.auc.items() if area is not None]

    def point(self, score: str | None = None, name: str | None = None) -> PointMetrics:
        """A working point's rates.

        Args:
            score: A model or stored score; by default the first.
            name: A point placed on this sample, or else the model's; by default the headline.
        """
        score = _chosen(score, self, "score")
        metrics = self[score]
        points = {p.name: p for p in (*metrics.model_working_points, *metrics.working_points)}
        chosen = points[_chosen(name, points, "working point")]
        return self.headlines[score] if name is None else chosen

    def histogram(
        self, score: str | None = None, bins: int | Sequence[float] = 40
    ) -> "hist.Hist[hist.storage.Weight]":
        """Weighted jets, with the axes ``flavour`` and ``score``.

        Args:
            score: A model or stored score; by default the first.
            bins: A number of even bins, or their edges.
        """
        return self.scores[_chosen(score, self, "score")].histogram(bins)

    def pass_histogram(
        self, score: str | None = None, point: str | None = None, by: Literal["pt", "eta"] = "pt"
    ) -> "hist.Hist[hist.storage.Weight]":
        """Weighted jets, with the axes ``flavour``, ``pt`` or ``eta``, and ``passed``.

        Args:
            score: A model or stored score; by default the first.
            point: A working point's name; by default the headline.
            by: The second axis. Its outer bins are open.
        """
        cut = self.point(score, point).cut
        variable = _chosen(by, ("pt", "eta"), "axis")
        return self.scores[_chosen(score, self, "score")].pass_histogram(cut, variable)

    def plot(self, background: str | None = None, reference: str | None = None) -> "Figure":
        """Rejection against efficiency or, where the jets give no such curve, `plot_scores`.

        Args:
            background: The class to reject; by default light jets.
            reference: The score that the ratio panel divides by.
        """
        from bness.report.evaluation import plots

        if background is None and not self.backgrounds:
            return self.plot_scores()
        drawing = plots.rejection(
            self.scores,
            {name: metrics.yes_or_no for name, metrics in self.items()},
            self.first.signal,
            _chosen(background, self.backgrounds, "background"),
            self.reference if reference is None else _chosen(reference, self, "score"),
        )
        return drawing.headed(self.heading).figure

    def plot_scores(self, score: str | None = None) -> "Figure":
        """A score's distribution in each class.

        Args:
            score: A model or stored score; by default the first.
        """
        from bness.report.evaluation import plots

        score = _chosen(score, self, "score")
        return plots.distributions(score, self.scores[score]).headed(self.heading).figure

    def plot_rates(self, score: str | None = None, point: str | None = None) -> "Figure":
        """Each class's rate at a working point, against pT and eta.

        Args:
            score: A model or stored score; by default the first.
            point: A working point's name; by default the headline.
        """
        from bness.report.evaluation import plots

        scores = self.scores[_chosen(score, self, "score")]
        drawing = plots.trends(scores, self.point(score, point).cut, self.first.signal)
        return drawing.headed(self.heading).figure

    def points_table(self, points: Iterable[tuple[str, PointMetrics]]) -> TextTable:
        """A row for each of some scores' points."""
        first = self.first
        points = list(points)
        kinds = [first.signal, *first.auc] if first.has_signal else list(first.auc)
        if ALL in first.jets:
            kinds = [ALL, FLIPPED] if any(FLIPPED in p.rates for _, p in points) else [ALL]
        style = first.signal, first.has_signal
        return TextTable(
            ["score", "point", "cut", *(rate_heading(kind, *style) for kind in kinds)],
            [
                [name, point.title, f"{point.cut:.4g}", *rate_cells(point.rates, kinds, *style)]
                for name, point in points
            ],
        )

    def stored(self) -> dict[str, Any]:
        """The content of ``metrics.json``."""
        return {name: metrics.stored() for name, metrics in self.items()}

    def warnings(self) -> Iterator[str]:
        """What limits these results, beside the notes of the reading."""
        first = self.first
        if ALL not in first.jets and not first.has_signal:
            yield f"There are no {first.signal} jets, so only mistag rates are measured."
        for name, metrics in self.items():
            if metrics.jets_out_of_range:
                yield f"Jets outside the training range of {name}: {metrics.jets_out_of_range:,}."

    def _blocks(self) -> Iterator[Block]:
        if self.backgrounds:
            table = self.points_table(self.headlines.items())
            background = self.backgrounds[0]
            yield TextTable(
                ["score", f"AUC ({background})", *table.columns[3:]],
                [
                    [name, self[name].auc_text(background), *row[3:]]
                    for name, row in zip(self.headlines, table.rows, strict=True)
                ],
            )
        else:
            yield self.points_table(
                (name, point)
                for name, metrics in self.items()
                for point in (*metrics.model_working_points, *metrics.working_points)
            )
        for name, metrics in self.items():
            for target, table in target_tables(metrics.targets).items():
                yield f"How well {name} estimates {target}:"
                yield table
        yield from self.warnings()


@public
def load_metrics(path: PathLike) -> dict[str, Metrics]:
    """The metrics that `evaluate` stored, by model or score.

    Args:
        path: A ``metrics.json``, or its folder.

    >>> import bness, tempfile
    >>> from bness import demo_sample
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = bness.evaluate(bness.read(demo_sample())[:50], folder, "jetprob")
    ...     bness.load_metrics(folder)["jetprob"].signal
    'b'
    """
    path = Path(path).expanduser()
    content = read_json(path / "metrics.json" if path.is_dir() else path)
    try:
        return {name: Metrics.from_stored(metrics, path) for name, metrics in content.items()}
    except (AttributeError, KeyError, TypeError):
        raise BnessError(f"{path}: does not hold the metrics of `bness evaluate`.") from None
