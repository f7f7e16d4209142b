"""What every tagger shares: its checks, its statuses and the shape of its results."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from enum import IntFlag
from types import MappingProxyType
from typing import ClassVar

import awkward as ak
import numpy as np

from bness.events.fields import field_of
from bness.events.flavours import CLASSES, FLAVOURS, JetClass
from bness.events.metadata import Metadata
from bness.events.model import Columns, Events, flat, missing_parts, name_of, without_truth
from bness.performance.categories import Categories, columns_of, numbers_of
from bness.performance.estimates import Estimator
from bness.performance.working_points import WorkingPoint, aim_named
from bness.reco.jet_tracks import JetTracks
from bness.support.arrays import Array
from bness.support.display import Block, Displayed
from bness.support.errors import BnessError, suggest
from bness.support.settings import validated
from bness.taggers.digest import digest_of, methods_of
from bness.taggers.model_file import IN_PYTHON, Card, ModelFile

_WHAT_PROVIDES = {
    "tracks": "tracks with impact parameters and their errors",
    "hits": "pixel hits (from `bness simulate --engine geant4`, or the [hits] table of a map)",
}
_HIGHEST = np.finfo(np.float32).max


class Status(IntFlag):
    """Bits of the ``status`` column. A jet with nothing to remark on has 0.

    >>> import bness
    >>> bness.Status(10)
    <Status.NO_TRACKS|TRUNCATED: 10>
    """

    OUT_OF_RANGE = 1
    """The jet's pT or eta lies outside the model's training range."""
    NO_TRACKS = 2
    """No track passed the selection."""
    BAD_TRACKS = 4
    """A track in the cone had a NaN or an impossible error, and was dropped."""
    TRUNCATED = 8
    """The jet had more tracks or hits than the model takes."""
    NOT_JUDGED = 16
    """The tagger found nothing to judge the jet by, and gave it its lowest score."""
    BAD_JET = 32
    """The jet's own momentum is not a number. It has the lowest score."""


def track_status(tracks: JetTracks) -> Array:
    """The status bits that track selection gives each jet."""
    status: Array = (tracks.counts == 0) * Status.NO_TRACKS
    status |= tracks.has_bad_track * Status.BAD_TRACKS
    return status


@dataclass(frozen=True)
class Judgement:
    """What a tagger found in some events."""

    jets: Columns
    """A row for each jet: ``score``, ``status`` and the tagger's own columns."""
    tracks: ak.Array | None = None
    """For each jet, flat over events, records of its tracks: ``index`` in the event, and more."""
    bad_tracks: int = 0


def _several(events: Events | ak.Record) -> Events:
    """The events, or an array of the one event."""
    if isinstance(events, ak.Record):
        at = events.layout.at
        events = ak.Array(events.layout.array[at : at + 1], attrs=events.attrs)
    if not isinstance(events, ak.Array) or "jets" not in events.fields:
        raise TypeError(
            f"A tagger takes events, as bness.read gives them, and not {events!r:.60} "
            f"({type(events).__name__})."
        )
    return events


def _blank(pickled_class: bytes) -> object:
    return object.__new__(pickle.loads(pickled_class))


class Tagger(Displayed, ABC):
    """Gives each jet a score. Call it on events, or pass it wherever a model is taken.

    `load_model` and `train` return one. For a tagger of your own, write a subclass with a `score`
    method. It needs no model file.

    Args:
        name: A class attribute, like the next three. What outputs and reports call the tagger;
            by default the name of the class.
        needs: The parts of an event that it reads beside the jets, and any further columns of
            the file, such as ``"tracks.dndx"``.
        cuts: Its working points. A jet passes one if its score is at least the cut.
        lowest_score: The score of a jet that it cannot judge.

    >>> import awkward as ak, bness
    >>> class Largest(bness.Tagger):
    ...     cuts = {"tight": 5.0}
    ...     def score(self, events):
    ...         return ak.max(bness.jet_tracks(events).d0_significance, axis=-1)
    >>> Largest().details(bness.read(bness.demo_sample())[0]).fields
    ['score', 'status', 'pass_tight']
    """

    name: str
    needs: Set[str] = frozenset({"tracks"})
    optional: Set[str] = frozenset()
    """Those of `needs` that it can do without."""
    cuts: Mapping[str, float] = MappingProxyType({})
    lowest_score: float = -np.inf
    classes: tuple[JetClass, ...] = tuple(CLASSES[name] for name in FLAVOURS)
    """The classes of jet that it tells apart. ``score`` is for the first."""
    outer_class: Mapping[str, str] = MappingProxyType({})
    """For each of `classes` that lies inside another, that one. Its probability is part of that."""
    estimators: Sequence[Estimator] = ()
    """One for each column of the jets that it estimates."""
    cone: float = 0.4
    """How far from a jet's axis its tracks count."""
    categories: Categories = ()
    """The exclusive categories that `points` has placed."""
    _methods: ClassVar[dict[str, str]] = {}
    """Their source, as it was when the class was made."""

    def __init_subclass__(cls, **keywords: object) -> None:
        super().__init_subclass__(**keywords)
        cls.name = vars(cls).get("name", cls.__name__)
        cls.needs = frozenset([cls.needs] if isinstance(cls.needs, str) else cls.needs)
        if not cls.__module__.startswith("bness.taggers."):
            cls._methods = {**cls._methods, **methods_of(cls)}

    def __reduce__(self) -> tuple[object, ...]:
        """Travel to a worker with the class itself, which a notebook cannot give it otherwise."""
        import cloudpickle

        return _blank, (cloudpickle.dumps(type(self)),), self.__getstate__()

    @abstractmethod
    def score(self, events: Events) -> ak.Array | Array:
        """A number for each jet, shaped like ``events.jets`` or flat. Higher is more b-like.

        The events hold no truth. None or NaN stands for a jet that cannot be judged.
        """

    @property
    def file(self) -> ModelFile:
        """The model as it is stored. That of a tagger written in Python holds only a card."""
        content = {
            "name": self.name,
            "kind": IN_PYTHON,
            "summary": (type(self).__doc__ or "A tagger written in Python").strip().splitlines()[0],
            "settings": {"code": digest_of(self, Tagger, self._methods)},
            "working_points": [
                {"name": name, "cut": cut, **aim_named(name)} for name, cut in self.cuts.items()
            ],
            "categories": self.categories,
        }
        return ModelFile(validated(Card, content, self.name))

    @property
    def card(self) -> Card:
        """Its working points, its range and where it came from."""
        return self.file.card

    @property
    def fingerprint(self) -> str:
        """A digest of what decides its scores. A calibration holds only for one fingerprint."""
        return self.file.fingerprint

    def score_column(self, name: str) -> str:
        """The column of `details` that ranks the jets of a class."""
        if name != self.classes[0].name:
            known = [self.classes[0].name]
            raise BnessError(f"{self.name}: has no score for {name} jets. {suggest(name, known)}")
        return "score"

    def for_signal(self, name: str | None) -> "Tagger":
        """The same network, with its ``score`` and its working points for another of its classes.

        Args:
            name: One of `classes`. None leaves the tagger as it is.

        >>> import bness
        >>> bness.load_model("particles-ee").for_signal("charm").name
        'particles-ee-charm'
        """
        if name is not None:
            self.score_column(name)
        return self

    def check(self, events: Events) -> None:
        """Refuse events that this tagger cannot judge, and say what they lack."""
        metadata = Metadata.of(events)
        if missing := missing_parts(events, self.needs - self.optional):
            remedy = metadata.no_tracks if missing[0] == "tracks" else None
            raise BnessError(
                f"{name_of(events)}: has no {missing[0]}, and {self.name} needs "
                f"{_WHAT_PROVIDES.get(missing[0], missing[0])}. {remedy or ''}".rstrip()
            )
        if "tracks" in self.needs and metadata.unfit_tracks:
            raise BnessError(f"{name_of(events)}: {metadata.unfit_tracks}")

    def _judge(self, events: Events, per_track: bool) -> Judgement:
        """The tagger itself. Those of bness give more columns than `score` can."""
        counts = ak.to_numpy(ak.num(events["jets"]))
        given = self.score(without_truth(events[:])) if counts.sum() else np.zeros(0)
        scores = ak.Array(given if isinstance(given, ak.Array | np.ndarray | list) else [])
        if scores.ndim == 2 and ak.array_equal(ak.num(scores), counts, dtype_exact=False):
            scores = ak.flatten(scores)
        if scores.ndim != 1 or scores.fields or len(scores) != counts.sum():
            raise BnessError(
                f"{self.name}.score must give one number for each jet. For {counts.sum()} jets "
                f"in {len(events)} events it gave {given!r:.80}."
            )
        score = np.asarray(ak.fill_none(ak.values_astype(scores, np.float64), np.nan), np.float64)
        status = np.zeros(len(score), np.int16)
        return Judgement({"score": score.clip(max=_HIGHEST), "status": status})

    def judge(self, events: Events | ak.Record, per_track: bool = False) -> Judgement:
        """Flat results: ``score``, ``status``, a flag for each working point, then the rest.

        Results for single tracks cost time, and come only with `per_track`.
        """
        events = _several(events)
        self.check(events)
        judgement = self._judge(events, per_track)
        jets, _ = flat(events.layout["jets"], ("pt", "eta", "phi"))
        is_bad = ~(np.isfinite(jets["pt"] + jets["eta"] + jets["phi"]) & (jets["pt"] > 0))
        unscored = ~is_bad & ~np.isfinite(judgement.jets["score"])
        score = np.where(is_bad | unscored, self.lowest_score, judgement.jets["score"]).astype(
            np.float32
        )
        status = judgement.jets["status"] | is_bad * Status.BAD_JET | unscored * Status.NOT_JUDGED
        status |= self._out_of_range(jets) * Status.OUT_OF_RANGE
        columns = {"score": score, "status": status.astype(np.int16)}
        columns |= {f"pass_{name}": score >= np.float32(cut) for name, cut in self.cuts.items()}
        columns |= {name: value for name, value in judgement.jets.items() if name not in columns}
        if self.categories:
            signals = [str(category.category_of) for category in self.categories]
            numbers = numbers_of(self.categories, self.scores_by_class(columns, signals))
            columns |= columns_of(self.categories, numbers)
        for estimator in self.estimators:
            for name in estimator.outputs:
                columns[name] = np.where(is_bad, np.float32(np.nan), columns[name])
        return Judgement(columns, judgement.tracks, judgement.bad_tracks)

    def scores_by_class(self, columns: Columns, names: list[str]) -> Columns:
        """The score for each of some classes, from the results of `judge`. NaN passes no cut."""
        is_unscored = columns["status"] & (Status.BAD_JET | Status.NOT_JUDGED) > 0
        return {
            name: np.where(is_unscored, np.float32(np.nan), columns[self.score_column(name)])
            for name in names
        }

    def _out_of_range(self, jets: Columns) -> Array:
        return np.zeros(len(jets["pt"]), bool)

    def _remark_on(self, events: Events) -> None:
        """Warn a caller in Python of jets that it was not made for. Commands do so themselves."""

    def __call__(self, events: Events | ak.Record) -> ak.Array:
        """Scores, shaped like ``events.jets``, of many events or of one."""
        several = _several(events)
        self._remark_on(several)
        scores = self.judge(several, per_track=False).jets["score"]
        offsets = ak.index.Index64(flat(several.layout["jets"], ())[1])
        shaped = ak.Array(ak.contents.ListOffsetArray(offsets, ak.contents.NumpyArray(scores)))
        return shaped if several is events else shaped[0]

    def details(self, events: Events | ak.Record) -> ak.Array:
        """All results as records shaped like ``events.jets``, with each jet's ``tracks``."""
        several = _several(events)
        self._remark_on(several)
        judgement = self.judge(several, per_track=True)
        fields = dict(judgement.jets)
        if judgement.tracks is not None:
            fields["tracks"] = judgement.tracks
        shaped = ak.unflatten(ak.zip(fields, depth_limit=1), ak.num(several["jets"]))
        return shaped if several is events else shaped[0]

    def _why_it_cannot_flip(self) -> str | None:
        if "hits" in self.needs:
            return "it counts pixel hits, which have no lifetime sign"
        if "tracks" not in self.needs:
            return "it reads no tracks"
        columns = [name for name in self.needs if "." in name and not name.startswith("neutrals.")]
        if unknown := sorted(name for name in columns if field_of(name) is None):
            return f"bness cannot tell how its input {unknown[0]} changes with the lifetime sign"
        return None

    @property
    def can_flip(self) -> bool:
        """Whether it has a `flipped` form."""
        return self._why_it_cannot_flip() is None

    def flipped(self) -> "Tagger":
        """The same tagger, with the same cuts, for negative tags: decays behind the collision.

        A prompt jet passes it as often as it passes this tagger, and a b jet seldom does.
        """
        if reason := self._why_it_cannot_flip():
            raise BnessError(f"{self.name}: has no negative tags, since {reason}.")
        return Flipped(self)

    def _blocks(self) -> Iterator[Block]:
        return self.card.blocks()


class Flipped(Tagger):
    """Runs a tagger on the `mirror_image` of events, which gives its negative tags."""

    def __init__(self, tagger: Tagger) -> None:
        self.tagger = tagger
        self.name = f"{tagger.name}-flipped"
        self.needs = tagger.needs
        self.cuts = dict(tagger.cuts)
        self.classes = tagger.classes
        self.lowest_score = tagger.lowest_score
        self.optional = tagger.optional

    @property
    def file(self) -> ModelFile:
        card = Card(
            name=self.name,
            kind=IN_PYTHON,
            summary=f"The negative tags of {self.tagger.name}",
            settings={"flipped": self.tagger.fingerprint},
            working_points=[WorkingPoint(name=name, cut=cut) for name, cut in self.cuts.items()],
            ranges=self.tagger.card.ranges,
        )
        return ModelFile(card)

    def score(self, events: Events) -> ak.Array:
        return self(events)

    def score_column(self, name: str) -> str:
        return self.tagger.score_column(name)

    def check(self, events: Events) -> None:
        self.tagger.check(events)

    def _why_it_cannot_flip(self) -> str:
        return "it is flipped already"

    def _judge(self, events: Events, per_track: bool) -> Judgement:
        # The vertex search is slow to import.
        from bness.reco.mirror import former_indices, mirror_image

        image, stays = mirror_image(events, self.tagger.cone)
        judgement = self.tagger.judge(image, per_track)
        if judgement.tracks is None:
            return judgement
        index = former_indices(judgement.tracks["index"], events, stays)
        return replace(judgement, tracks=ak.with_field(judgement.tracks, index, "index"))
