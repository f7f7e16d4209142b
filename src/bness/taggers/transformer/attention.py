"""Runs a transformer on batches of jets with equal numbers of tracks, so that none is padded."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib import resources
from typing import Self

import numpy as np
from onnxruntime import InferenceSession

from bness.events.model import Columns
from bness.nn.runtime import open_session
from bness.support.arrays import Array
from bness.support.errors import BnessError
from bness.support.files import cache_folder, whole_file
from bness.taggers.transformer.inputs import are_blank, input_names
from bness.taggers.transformer.sets import Inputs
from bness.taggers.transformer.settings import TransformerSettings

_SLOTS_IN_CALL = 2048
_JETS_STEP = 16
"""Batches are padded to a multiple of this, so that no jet's last bit depends on its neighbours."""


def _built(stored: bytes, settings: TransformerSettings, per_track: bool) -> bytes:
    from bness.taggers.transformer.graph import for_tagging

    return for_tagging(settings, stored, per_track)


@lru_cache(maxsize=8)
def _kept(
    stored: bytes, family: type[TransformerSettings], described: str, per_track: bool
) -> InferenceSession:
    """The graph for tagging, from the cache folder: to build it takes most of a second."""
    digest = hashlib.sha256(stored + repr((described, per_track)).encode())
    own = family.__module__.rpartition(".")[0]
    for package in sorted({"bness.nn", "bness.taggers.transformer", own}):
        for source in sorted(resources.files(package).iterdir(), key=str):
            digest.update(source.read_bytes() if source.name.endswith(".py") else b"")
    path = cache_folder() / "graphs" / f"{digest.hexdigest()[:32]}.onnx"
    with suppress(OSError, BnessError):
        return open_session(path.read_bytes())
    graph = _built(stored, family.model_validate_json(described), per_track)
    with suppress(OSError, BnessError), whole_file(path) as partial:
        partial.write_bytes(graph)
    return open_session(graph)


class Attention:
    """The network whose weights are in a stored graph."""

    def __init__(self, stored: bytes, settings: TransformerSettings) -> None:
        self.stored, self.settings = stored, settings
        self._sessions: dict[bool, InferenceSession] = {}
        self._is_kept = False

    @classmethod
    def of_model(cls, stored: bytes, settings: TransformerSettings) -> Self:
        """That of a finished model, which is checked now and quick to open the next time."""
        attention = cls(stored, settings)
        attention._is_kept = True
        attention._session(per_track=False)
        return attention

    def _session(self, per_track: bool) -> InferenceSession:
        if per_track not in self._sessions:
            self._sessions[per_track] = (
                _kept(self.stored, type(self.settings), self.settings.model_dump_json(), per_track)
                if self._is_kept
                else open_session(_built(self.stored, self.settings, per_track))
            )
        return self._sessions[per_track]

    def feed(self, batch: Columns) -> Columns:
        """The named inputs of the stored and the exported graph, from a batch of `Inputs`."""
        feed = {name: block for name, block in batch.items() if name.endswith("_mask")}
        for group, names in input_names(self.settings).items():
            columns = np.ascontiguousarray(np.moveaxis(batch[group], -1, 0))
            feed |= {f"{group}_{name}": one for name, one in zip(names, columns, strict=True)}
        return feed

    def run(self, outputs: list[str], batch: Columns, per_track: bool) -> list[Array]:
        """Some outputs of one batch."""
        return list(self._session(per_track).run(outputs, batch))

    def batches(
        self, inputs: Inputs, jets: Array, per_track: bool = False
    ) -> Iterator[tuple[Array, Columns]]:
        """Positions in `jets`, and the outputs of those."""
        outputs = [*self.settings.jet_outputs, *(("origin", "same_vertex") if per_track else ())]
        tracks = inputs.track_counts[jets]
        pooled, step = inputs.sets.get(self.settings.pooled), self.settings.pooled_step
        hits = -(-pooled.counts[jets] // step) * step if pooled else 0 * tracks
        shape = hits * (self.settings.max_tracks + 1) + tracks
        for one in np.unique(shape):
            alike = np.flatnonzero(shape == one)
            widths = int(tracks[alike[0]]), int(hits[alike[0]])
            size = _JETS_STEP * max(1, _SLOTS_IN_CALL // _JETS_STEP // (widths[0] + 2))
            filled = np.resize(jets[alike], -(-len(alike) // _JETS_STEP) * _JETS_STEP)
            calls = [
                self.run(outputs, inputs.batch(filled[start : start + size], *widths), per_track)
                for start in range(0, len(alike), size)
            ]
            by_output = zip(outputs, zip(*calls, strict=True), strict=True)
            yield alike, {name: np.concatenate(parts)[: len(alike)] for name, parts in by_output}

    def __call__(self, inputs: Inputs, jets: Array) -> Columns:
        """The scores and probabilities of the jets with these indices."""
        columns = {name: np.empty(len(jets), np.float32) for name in self.settings.jet_outputs}
        blank = are_blank(inputs, jets, self.settings)
        # The graph gives all jets without tracks or hits the same outputs, so it is asked once.
        first = np.flatnonzero(blank)[:1]
        asked = np.concatenate([np.flatnonzero(~blank), first])
        for these, found in self.batches(inputs, jets[asked]):
            for name, column in columns.items():
                column[asked[these]] = found[name]
        for column in columns.values():
            column[blank] = column[first]
        return columns
