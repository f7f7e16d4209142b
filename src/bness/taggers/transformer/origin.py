"""The origin taggers, whose graph starts from raw particles. Tagging runs the exported graph.

All that happens here is to give each jet its particles, and to batch jets that are alike.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from onnxruntime import InferenceSession

from bness.events.model import Columns, Events
from bness.nn.runtime import open_session
from bness.reco.jet_tracks import JetTracks
from bness.support.arrays import Array, count_in_lists, offsets_of
from bness.taggers.base import Judgement, track_status
from bness.taggers.transformer.attention import batches_of, kept, rounded_up
from bness.taggers.transformer.description import GRAPH
from bness.taggers.transformer.features import Features, input_names, numbers_of
from bness.taggers.transformer.inputs.constituents import hardest_first, neutrals_of, tracks_of
from bness.taggers.transformer.inputs.particles import may_attend
from bness.taggers.transformer.inputs.raw import (
    OWNERS,
    SEEN,
    angle_of,
    from_axis,
    raw_inputs,
    raw_name,
)
from bness.taggers.transformer.sets import Inputs, Sets
from bness.taggers.transformer.settings import TransformerSettings
from bness.taggers.transformer.tagger import Transformer

_FEWEST_JETS = 48
"""A call of the graph costs as much as some 40 jets, so smaller batches join the next."""
_OF_THE_EVENT = {"vertex_xy_err": "xy_err", "vertex_z_err": "z_err", "field": "field"}


@dataclass(frozen=True)
class RawJets:
    """The raw inputs of some events' jets. Particles that the graph would drop are left out."""

    settings: TransformerSettings
    tracks: JetTracks
    columns: dict[str, Columns]
    """By owner, and by the name of the input."""
    offsets: dict[str, Array]

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, events: Events, settings: TransformerSettings) -> Self:
        tracks = tracks_of(events, settings)
        jets = len(tracks.counts)
        neutrals = neutrals_of(events, settings)
        order = hardest_first(neutrals["jet"], neutrals["size"], neutrals["phi"])
        measured = {
            "jet": tracks.jets | {"row": np.arange(jets)},
            "track": tracks.tracks,
            "neutral": {name: column[order] for name, column in neutrals.items()},
        }
        given = {f"{owner}_{k}": x for owner in measured for k, x in measured[owner].items()}
        given |= {name: tracks.jets[key] for name, key in _OF_THE_EVENT.items()}
        given |= {f"vertex_{axis}": np.zeros(jets) for axis in "xyz"}
        for column in settings.columns:
            rows = measured[OWNERS[column.partition(".")[0]]]["row"]
            given[raw_name(column)] = numbers_of(events, column)[rows]
        columns: dict[str, Columns] = {owner: {} for owner in measured}
        for name in raw_inputs(settings, settings.columns):
            prefix, _, field = name.partition("_")
            owner = prefix if prefix in measured else "jet"
            if field != "mask":
                absent = np.full(len(measured[owner]["row"]), np.nan, np.float32)
                columns[owner][name] = given.get(name, absent).astype(np.float32, copy=False)
        neutral_offsets = offsets_of(np.bincount(neutrals["jet"], minlength=jets))
        return cls(settings, tracks, columns, {"track": tracks.offsets, "neutral": neutral_offsets})

    @cached_property
    def _blocks(self) -> dict[str, Array]:
        """[inputs, objects], with one more object that fills the empty slots."""
        blocks = {}
        for owner, columns in self.columns.items():
            rows = list(columns.values())
            blocks[owner] = np.ones((len(rows), len(rows[0]) + 1), np.float32)
            blocks[owner][:, :-1] = rows
        return blocks

    @cached_property
    def _counts(self) -> dict[str, Array]:
        return {owner: np.diff(offsets) for owner, offsets in self.offsets.items()}

    @cached_property
    @np.errstate(all="ignore")
    def attended(self) -> Array:
        """How many of each jet's tracks the graph will attend to."""
        tracks = self.tracks
        angle = angle_of(np, from_axis(tracks.members, tracks.tracks, tracks.jets))
        passing = count_in_lists(
            may_attend(np, tracks.tracks, angle, self.settings), tracks.offsets
        )
        return np.minimum(passing, self.settings.max_tracks)

    def feed(self, jets: Array, slots: int = 0) -> Columns:
        """The graph's inputs for the jets with these indices, with at least so many slots."""
        feed = dict(zip(self.columns["jet"], self._blocks["jet"].take(jets, axis=1), strict=True))
        for owner, offsets in self.offsets.items():
            counts = self._counts[owner][jets]
            places = np.arange(counts.max(initial=slots if owner == "neutral" else 0))
            mask = places < counts[:, None]
            rows = np.where(mask, offsets[jets, None] + places, -1)
            feed |= zip(self.columns[owner], self._blocks[owner].take(rows, axis=1), strict=True)
            feed[f"{owner}_mask"] = mask.astype(np.float32)
            slots -= len(places)
        return feed

    def run(self, session: InferenceSession, jets: Array) -> Iterator[tuple[Array, Columns]]:
        """Batches of some jets' indices, with their outputs.

        The graph pads to the longest jet of a batch, which changes no bit of any result.
        """
        settings = self.settings
        particles = self._counts["track"] + self._counts["neutral"]
        jets = jets[np.argsort(particles[jets], kind="stable")]
        attended = self.attended[jets]
        pooled = rounded_up(particles[jets] - attended, settings.groups["other"].padding_step)
        pooled = np.minimum(pooled, settings.max_others)
        names = [output.name.removeprefix(SEEN) for output in session.get_outputs()]
        for positions, filled in batches_of(attended, pooled, fewest=_FEWEST_JETS):
            outputs = session.run(None, self.feed(jets[filled], slots=int(pooled[filled].max())))
            rows = len(positions)
            yield jets[positions], {k: x[:rows] for k, x in zip(names, outputs, strict=True)}

    def attended_rows(self, jets: Array, outputs: Columns) -> tuple[Array, Array]:
        """[jets, slots]: the row in `tracks` of each slot of a batch, and whether it has one."""
        rows = self.tracks.offsets[jets, None] + outputs["track_slot"].astype(np.int64)
        return rows, outputs["track_mask"] > 0


@lru_cache(maxsize=4)
def _inputs_session(description: str) -> InferenceSession:
    from bness.taggers.transformer.graph import inputs_from_raw

    return open_session(inputs_from_raw(TransformerSettings.model_validate_json(description)))


def features_from_raw(events: Events, settings: TransformerSettings) -> Features:
    """What training learns from. It comes out of the first part of the graph."""
    raw = RawJets.of(events, settings)
    count = len(raw.attended)
    widths = {group: len(names) for group, names in input_names(settings).items()}
    of_jets = np.empty((count, widths["jet"]), np.float32)
    of_tracks = np.empty((len(raw.tracks.jet), widths["track"]), np.float32)
    of_others = np.empty((count, settings.max_others, widths["other"]), np.float32)
    is_attended = np.zeros(len(of_tracks), bool)
    is_pooled = np.zeros(of_others.shape[:2], bool)
    status = np.zeros(count, np.int64)
    for jets, outputs in raw.run(_inputs_session(settings.model_dump_json()), np.arange(count)):
        of_jets[jets] = outputs["jet"]
        status[jets] = outputs["status"]
        rows, mask = raw.attended_rows(jets, outputs)
        of_tracks[rows[mask]] = outputs["track"][mask]
        is_attended[rows[mask]] = True
        slots = outputs["other"].shape[1]
        of_others[jets, :slots] = outputs["other"]
        is_pooled[jets, :slots] = outputs["other_mask"]
    tracks = raw.tracks.where(is_attended)
    sets = {
        "track": Sets(of_tracks[is_attended], tracks.offsets),
        "other": Sets(of_others[is_pooled], offsets_of(is_pooled.sum(axis=1))),
    }
    return Features(Inputs(of_jets, sets), status | track_status(tracks), tracks)


class Origin(Transformer):
    """Beside a jet's class, it gives its quark's sign and the share of its neutrinos."""

    def _open(self) -> None:
        self._session = _opened(self.graph(GRAPH))

    @cached_property
    def _session_with_tracks(self) -> InferenceSession:
        def build() -> bytes:
            from bness.taggers.transformer.graph import from_raw, weights_of

            return from_raw(self.settings, weights_of(self.graph(GRAPH)), per_track=True)

        key = self.graph(GRAPH) + self.settings.model_dump_json().encode()
        return kept(key, ".onnx", build=build, load=open_session)

    def _exported(self) -> bytes:
        return self.graph(GRAPH)

    def example_inputs(self, events: Events) -> Columns:
        raw = RawJets.of(events, self.settings)
        return raw.feed(np.arange(len(raw.attended)))

    def _judge(self, events: Events, per_track: bool) -> Judgement:
        settings = self.settings
        raw = RawJets.of(events, settings)
        per_track = per_track and bool(settings.track_heads)
        session = self._session_with_tracks if per_track else self._session
        count = len(raw.attended)
        jets = {name: np.empty(count, np.float32) for name in (*settings.jet_outputs, "status")}
        of_tracks = self._empty_track_columns(len(raw.tracks.jet)) if per_track else {}
        is_attended = np.zeros(len(raw.tracks.jet), bool)
        are_alike = (raw.attended == 0) & (not settings.judges_blank_jets)
        first = np.flatnonzero(are_alike)[:1]
        for these, outputs in raw.run(session, np.append(np.flatnonzero(~are_alike), first)):
            for name, column in jets.items():
                column[these] = outputs[name]
            if per_track:
                outputs = _hardest_tracks_first(outputs, settings)
                rows, mask = raw.attended_rows(these, outputs)
                is_attended[rows[mask]] = True
                for head in settings.track_heads:
                    for name, column in head.track_columns(outputs).items():
                        of_tracks[name][rows[mask]] = column[mask]
        for column in jets.values():
            column[are_alike] = column[first]
        status = jets.pop("status").astype(np.int64) | track_status(raw.tracks)
        tracks = None
        if per_track:
            attended = {name: column[is_attended] for name, column in of_tracks.items()}
            tracks = raw.tracks.where(is_attended).per_jet(attended)
        return Judgement(self.named(jets, status), tracks, raw.tracks.bad_tracks)


_opened = lru_cache(maxsize=8)(open_session)


def _hardest_tracks_first(outputs: Columns, settings: TransformerSettings) -> Columns:
    """The graph has them in the order of their worth."""
    order = np.lexsort((outputs["track_slot"], -outputs["track_mask"]), axis=1)
    axes = {name: axes for head in settings.track_heads for name, axes in head.outputs.items()}
    ordered = {}
    for name, after_jets in (
        axes | dict.fromkeys(("track_slot", "track_mask"), ("tracks",))
    ).items():
        ordered[name] = outputs[name]
        for axis in (k for k, size in enumerate(after_jets, 1) if size == "tracks"):
            others = [k for k in range(1, 1 + len(after_jets)) if k != axis]
            ordered[name] = np.take_along_axis(ordered[name], np.expand_dims(order, others), axis)
    return ordered
