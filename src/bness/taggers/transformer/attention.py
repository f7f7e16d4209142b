"""Runs a transformer on batches of jets with equal numbers of tracks, so that none is padded."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
from onnxruntime import InferenceSession

from bness.events.model import Columns
from bness.nn.runtime import open_session
from bness.support.arrays import Array
from bness.support.errors import BnessError
from bness.support.files import cache_folder, whole_file
from bness.taggers.transformer.features import are_blank, input_names
from bness.taggers.transformer.sets import Inputs
from bness.taggers.transformer.settings import TransformerSettings

Loaded = TypeVar("Loaded")

_SLOTS_IN_CALL = 4096
_JETS_STEP = 16
"""Batches are padded to a multiple of this, so that no jet's last bit depends on its neighbours."""


@cache
def _builders() -> bytes:
    """The code that builds graphs, so that no graph outlives a change to it."""
    here = Path(__file__).parent
    sources = [*here.rglob("*.py"), *(here.parents[1] / "nn").glob("*.py")]
    return b"".join(source.read_bytes() for source in sorted(sources))


def kept(
    key: bytes, suffix: str, build: Callable[[], bytes], load: Callable[[bytes], Loaded]
) -> Loaded:
    """What is built with `onnx`, from the cache folder: to import that takes half a second."""
    digest = hashlib.sha256(key + _builders()).hexdigest()
    path = cache_folder() / "graphs" / f"{digest[:32]}{suffix}"
    with suppress(OSError, ValueError, BnessError):
        return load(path.read_bytes())
    content = build()
    with suppress(OSError, BnessError), whole_file(path) as partial:
        partial.write_bytes(content)
    return load(content)


def _built(
    stored: bytes, settings: TransformerSettings, per_track: bool, with_logits: bool = False
) -> bytes:
    from bness.taggers.transformer.graph import for_tagging

    return for_tagging(settings, stored, per_track=per_track, with_logits=with_logits)


@lru_cache(maxsize=8)
def _kept(stored: bytes, description: str, per_track: bool) -> InferenceSession:
    def build() -> bytes:
        return _built(stored, TransformerSettings.model_validate_json(description), per_track)

    key = stored + repr((description, per_track)).encode()
    return kept(key, ".onnx", build=build, load=open_session)


def rounded_up(counts: Array | int, step: int) -> Array:
    return np.asarray(-(-counts // step) * step)


def _alike(shapes: Array, fewest: int) -> Iterator[Array]:
    """The positions of equal shapes, largest first. The next ones fill a group to `fewest`."""
    order = np.argsort(-shapes, kind="stable")
    ends = np.flatnonzero(np.diff(shapes[order], append=-1)) + 1
    start = 0
    while start < len(order):
        stop = max(ends[np.searchsorted(ends, start, "right")], start + fewest)
        stop = len(order) if len(order) - stop < fewest else stop
        yield order[start:stop]
        start = stop


def batches_of(tracks: Array, pooled: Array, fewest: int = 1) -> Iterator[tuple[Array, Array]]:
    """The positions of jets with equal numbers of slots, and the same with repeats as padding.

    A graph that can pad jets may ask for batches of the `fewest` jets or more.
    """
    for alike in _alike(tracks * (pooled.max(initial=0) + 1) + pooled, fewest):
        size = _JETS_STEP * max(1, _SLOTS_IN_CALL // _JETS_STEP // (int(tracks[alike[0]]) + 2))
        for start in range(0, len(alike), size):
            positions = alike[start : start + size]
            yield positions, np.resize(positions, int(rounded_up(len(positions), _JETS_STEP)))


class Attention:
    """The network whose weights are in a stored graph. Validation asks for it `with_logits`."""

    def __init__(
        self, stored: bytes, settings: TransformerSettings, with_logits: bool = False
    ) -> None:
        self.stored = stored
        self.settings = settings
        self.with_logits = with_logits
        self._sessions: dict[bool, InferenceSession] = {}
        self._is_kept = False

    @classmethod
    def of_model(cls, stored: bytes, settings: TransformerSettings) -> Self:
        """That of a finished model, which is checked at once and quick to open the next time."""
        attention = cls(stored, settings)
        attention._is_kept = True
        attention._session(per_track=False)
        return attention

    def _session(self, per_track: bool) -> InferenceSession:
        if per_track not in self._sessions:
            if self._is_kept:
                session = _kept(self.stored, self.settings.model_dump_json(), per_track)
            else:
                graph = _built(self.stored, self.settings, per_track, self.with_logits)
                session = open_session(graph)
            self._sessions[per_track] = session
        return self._sessions[per_track]

    def feed(self, batch: Columns) -> Columns:
        """The named inputs of the stored and the exported graph, from a batch of `Inputs`."""
        feed = {name: block for name, block in batch.items() if name.endswith("_mask")}
        for group, names in input_names(self.settings).items():
            columns = np.ascontiguousarray(np.moveaxis(batch[group], -1, 0))
            feed |= {f"{group}_{name}": column for name, column in zip(names, columns, strict=True)}
        return feed

    def run(self, outputs: list[str], batch: Columns, per_track: bool) -> list[Array]:
        """Some outputs of one batch."""
        return list(self._session(per_track).run(outputs, batch))

    def empty_columns(self, jets: int) -> Columns:
        """Room for all that it gives for each jet."""
        columns = {name: np.empty(jets, np.float32) for name in self.settings.jet_outputs}
        if self.with_logits:
            for head in self.settings.jet_heads:
                _, count = head.layers(self.settings.width)[head.name]
                count = head.logits_for_each_jet or count
                columns[f"{head.name} logits"] = np.empty((jets, count), np.float32)
        return columns

    def batches(
        self, inputs: Inputs, jets: Array, per_track: bool = False
    ) -> Iterator[tuple[Array, Columns]]:
        """Positions in `jets`, and the outputs of those."""
        settings = self.settings
        outputs = list(self.empty_columns(0))
        if per_track:
            outputs += [name for head in settings.track_heads for name in head.outputs]
        tracks = inputs.track_counts[jets]
        pooled = np.zeros_like(tracks)
        if group := settings.pooled:
            pooled = rounded_up(
                inputs.sets[group].counts[jets], settings.groups[group].padding_step
            )
        for positions, filled in batches_of(tracks, pooled):
            batch = inputs.batch(jets[filled], int(tracks[filled[0]]), int(pooled[filled[0]]))
            values = zip(outputs, self.run(outputs, batch, per_track), strict=True)
            yield positions, {name: column[: len(positions)] for name, column in values}

    def __call__(self, inputs: Inputs, jets: Array) -> Columns:
        """The outputs for the jets with these indices."""
        columns = self.empty_columns(len(jets))
        # Classes alone give all jets without tracks or hits the same outputs, so one is asked for.
        are_alike = are_blank(inputs, jets, self.settings)
        are_alike &= not self.settings.judges_blank_jets
        first = np.flatnonzero(are_alike)[:1]
        asked = np.concatenate([np.flatnonzero(~are_alike), first])
        for positions, outputs in self.batches(inputs, jets[asked]):
            for name, column in columns.items():
                column[asked[positions]] = outputs[name]
        for column in columns.values():
            column[are_alike] = column[first]
        return columns
